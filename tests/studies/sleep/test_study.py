import os
from functools import partial
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from joblib import cpu_count, parallel_config

import edgewarden
from edgewarden.detectors.sleep.readers.runs import read_runs
from edgewarden.detectors.sleep.records import CLASSES, INTERVAL_COUNTERS
from edgewarden.detectors.sleep.training import dataset
from edgewarden.errors import InputError
from edgewarden.sources import Intake, find_sources
from edgewarden.studies import sleep as study
from edgewarden.studies.sleep import experiments, protocols, tables
from edgewarden.studies.sleep.result_cache import ResultCache, Task
from edgewarden.training.options import StudyOptions

QUICK = StudyOptions(quick=True, epochs=1)


def write_run(folder, name, attack, reports=120):
    """Two motes. The attack raises one counter of the second, so it is easy to learn."""
    random, motes = np.random.default_rng(attack), []
    for mote, label in enumerate((0, attack)):
        cpu, transmit, listen = (
            random.integers(1_000, 2_000, reports) + 9_000 * (label == k) for k in (1, 2, 3)
        )
        ticks = (cpu, 163_840 - cpu, transmit, listen, listen // 2)
        columns = dict(zip(INTERVAL_COUNTERS, ticks, strict=True))
        columns |= {f"all_{key}": values.cumsum() for key, values in columns.items()}
        keys = {"mote": mote, "time": 5.0 * np.arange(reports), "label": CLASSES[label]}
        motes.append(pl.DataFrame(columns | keys))
    pl.concat(motes).write_csv(folder / f"{name}.csv")


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for attack in (1, 2, 3):
        write_run(folder, f"long{attack}", attack)
        write_run(folder, f"short{attack}", attack, reports=50)
    return find_sources(folder)


@pytest.fixture(scope="module")
def corpus(sources):
    return protocols.Corpus(read_runs(sources, Intake()))


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(experiments, "fit_student", partial(dataset.fit_student, networks=8))
    monkeypatch.setitem(experiments.QUICK_SETTINGS, "forest", {"n_estimators": 3})
    monkeypatch.setitem(experiments.QUICK_SETTINGS, "ann", {"units_0": 8, "units_1": 8})
    monkeypatch.setitem(experiments.QUICK_SETTINGS, "lstm", {"units_1": 4, "units_2": 4})
    with parallel_config("sequential"):  # other processes would not see the patches
        yield


def test_the_papers_protocols_split_the_long_runs_as_it_says(corpus):
    random, temporal = protocols.random_plan(corpus, 0), protocols.temporal_plan(corpus)
    chronological = protocols.chronological_plan(corpus)
    assert np.bincount(corpus.y[random.test]).tolist() == [90, 30, 30, 30]
    assert len(temporal.test) == 240
    for plan in (random, temporal, chronological):
        parts = (plan.train, plan.validation, plan.test)
        assert not any(set(a) & set(b) for a, b in combinations(parts, 2))
        assert set(corpus.run_of[np.concatenate(parts)]) == {0, 1, 2}
    for plan in (temporal, chronological):
        train, validation, test = map(corpus.progress, (plan.train, plan.validation, plan.test))
        assert train.max() < validation.min() <= validation.max() < test.min()


def test_each_run_is_tested_once_by_models_that_saw_none_of_it(corpus):
    plans = protocols.unseen_run_plans(corpus, 0)
    assert sorted(np.concatenate([plan.test for plan in plans])) == list(range(len(corpus.y)))
    for plan in plans:
        seen = np.union1d(plan.train, plan.validation)
        assert not set(corpus.run_of[seen]) & set(corpus.run_of[plan.test])
        assert set(corpus.y[seen]) == {0, 1, 2, 3}


def test_a_correlation_ratio_is_the_share_of_variance_between_classes():
    x = np.array([[1, 0, 5, 0], [1, 2, 5, 2], [3, 0, 5, 2], [3, 2, 5, 4]], np.float32)
    assert tables.correlation_ratios(x, np.array([0, 0, 2, 2])).tolist() == [1, 0, 0, 0.5]


def test_work_is_shared_among_processes_and_done_once(tmp_path):
    cache = ResultCache(tmp_path)
    powers = [Task(k, partial(pow, 2, k)) for k in range(5)]
    *found, worker = cache.results([*powers, Task("worker", os.getpid)], int, "")
    assert found == [1, 2, 4, 8, 16]
    assert (worker != os.getpid()) == (cpu_count() > 1)
    assert cache.results([Task(3, os.abort), Task(5, partial(pow, 2, 5))], int, "") == [8, 32]


def test_a_search_reads_no_test_record(corpus, small, tmp_path, monkeypatch):
    searched, best_settings = [], experiments.best_settings

    def watched(arch, split, targets, folds, fixed, options):
        searched.append(split.train)
        return best_settings(arch, split, targets, folds, fixed, options)

    monkeypatch.setattr(experiments, "best_settings", watched)
    monkeypatch.setattr(
        experiments, "fit_student", lambda *_, **__: edgewarden.load("sleep").predictor
    )
    for name, value in (("TRIALS", 2), ("SAMPLE_ROWS", 100), ("FEW_TREES", 2)):
        monkeypatch.setattr(experiments, name, value)
    monkeypatch.setitem(experiments.PAPER_SETTINGS["forest"], "n_estimators", 50)
    results = experiments.Experiments(corpus, StudyOptions(), ResultCache(tmp_path)).run(["forest"])
    (sample,), (outcome,) = searched, results.outcomes["paper's split", "forest"]
    tested = corpus.examples(sample.features).x[outcome.rows]
    assert len(sample) == 100
    assert not set(map(bytes, sample.x)) & set(map(bytes, tested))
    assert (results.trials, results.settings["forest"]["n_estimators"]) == (2, 2)
    assert len(results.outcomes["cross-validation", "forest"]) == 10


@pytest.mark.deep
def test_an_interrupted_study_resumes_and_writes_every_table(sources, small, tmp_path, monkeypatch):
    fits, student_saw = [], []
    fit_settings, fit_student = experiments.fit_settings, experiments.fit_student

    def interrupted_once(arch, split, targets, settings, seed):
        fits.append((arch, seed))
        if len(fits) == 20:
            raise KeyboardInterrupt
        return fit_settings(arch, split, targets, settings, seed)

    def watched(runs, seed, networks=8):
        student_saw.append([len(run.records) for run in runs])
        return fit_student(runs, seed, networks=networks)

    monkeypatch.setattr(experiments, "fit_settings", interrupted_once)
    monkeypatch.setattr(experiments, "fit_student", watched)
    with pytest.raises(KeyboardInterrupt):
        study.run(sources, tmp_path, QUICK, Intake())
    assert not (tmp_path / "report.html").exists()
    study.run(sources, tmp_path, QUICK, Intake())

    assert len(fits) == 6 * 12 + 9 + 1  # only the interrupted model was begun twice
    assert student_saw[:2] == [[160] * 3] * 2  # the last third of a run is not even shown to it
    assert [len(runs) for runs in student_saw[2:]] == [4] * 3
    written = {path.stem: pl.read_csv(path) for path in tmp_path.glob("*.csv")}
    rows = {"table3": 10, "table4": 7, "table5": 7, "table6": 8, "table7": 9, "unseen_runs": 15}
    assert {name: len(written[name]) for name in rows} == rows
    forest = written["table7"].row(4, named=True)
    assert (forest["No cumulative"], forest["No cumulative, paper"]) == (1.0, 0.677)
    assert written["temporal_confusion"].select(pl.sum_horizontal(CLASSES).sum()).item() == 8 * 240
    verdicts = dict(written["claims"].select("The paper says", "Here").rows())
    assert verdicts["Logistic regression and the tree fit a mote, in 10 KB"] == "holds"
    assert verdicts["The LSTM keeps 91% without them"] == "does not hold"  # after one epoch
    assert written["bandwidth"].row(2)[1:] == (48, 300, 13.5, 13.5)
    shipped = sum(array.nbytes for array in edgewarden.load("sleep").predictor.tensors().values())
    assert written["model_sizes"]["KB"][-1] == pytest.approx(shipped / 1000, abs=0.01)
    assert (tmp_path / "report.html").read_text().count("<img") == 3
    assert not (tmp_path / ".unfinished").exists()


@pytest.mark.deep
def test_a_tuned_study_of_one_run_says_what_it_left_out(sources, small, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "installed", lambda extra: False)
    study.run(sources[:1], tmp_path, StudyOptions(quick=True, tune=2), Intake())
    page = (tmp_path / "report.html").read_text()
    for words in ("the best of 2 trials", "LSTM were left out", "needs 3 runs or more"):
        assert words in page
    assert pl.read_csv(tmp_path / "table5.csv")["wormhole"].is_null().all()
    assert pl.read_csv(tmp_path / "claims.csv")["Here"].to_list().count("not tested") == 4


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda table: table.drop("label"), "has no labels"),
        (lambda table: table.drop("all_cpu"), "ten counters"),
        (lambda table: table.with_columns(label=pl.lit("normal")), "two labels or more"),
        pytest.param(
            lambda table: table.filter(pl.col("time") < 150),
            "too short for the LSTM",
            marks=pytest.mark.deep,
        ),
        (lambda table: table.with_columns(time=0), "one moment"),
    ],
)
def test_data_that_cannot_be_studied_is_refused(sources, tmp_path, damage, message):
    damage(pl.read_csv(sources[0].path)).write_csv(tmp_path / "run.csv")
    with pytest.raises(InputError, match=message):
        study.run(find_sources(tmp_path / "run.csv"), tmp_path / "study", QUICK, Intake())
    assert not (tmp_path / "study").exists()
