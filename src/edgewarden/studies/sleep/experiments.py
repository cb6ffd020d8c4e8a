"""Trains and tests every model under every protocol."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import msgspec
import numpy as np

from edgewarden.detectors.sleep import paper
from edgewarden.detectors.sleep.inputs import rows_of_run
from edgewarden.detectors.sleep.records import CLASSES, INTERVAL_COUNTERS
from edgewarden.detectors.sleep.stream.features import FEATURES
from edgewarden.detectors.sleep.training.dataset import fit_student
from edgewarden.models.model import Floats, Metrics, Predictor
from edgewarden.studies.sleep import protocols
from edgewarden.studies.sleep.protocols import Corpus, Plan, Rows
from edgewarden.studies.sleep.result_cache import ResultCache, Task
from edgewarden.training.distillation import Targets
from edgewarden.training.fitting import NEURAL_ARCHS
from edgewarden.training.metrics import measure
from edgewarden.training.options import StudyOptions, TrainOptions
from edgewarden.training.tuning.archs import Settings, best_settings, fit_settings, fold_count
from edgewarden.training.tuning.folds import Fold
from edgewarden.training.tuning.spaces import PAPER_SETTINGS

Experiment = Literal[
    "paper's split",
    "cross-validation",
    "temporal",
    "temporal, no cumulative",
    "unseen runs",
    "unseen runs, no cumulative",
]

STUDENT = "student"
BARE_STUDENT = "bare student"  # with no simulated networks, so on the same data as the seven
TRIALS = 30
# The paper's own tests learn from every record. The rest learn from samples of these sizes.
SAMPLE_ROWS, QUICK_ROWS = 10_000, 5_000
WINDOWS_PER_ROW = 0.3  # the LSTM's samples are smaller, as only every fourth report ends a window
FEW_FOLDS = 3  # of a search, and of the quick form
FEW_TREES = 40  # of a searched forest, and of the quick form: more only steady its vote
LSTM_TRIAL_EPOCHS = 15  # at most: its epochs cost several times the ANN's
# A sample cannot show what suits all the records, so a search leaves these as the paper has them.
UNSEARCHED = ("batch_size", "epochs", "ccp_alpha")
QUICK_SETTINGS: dict[str, Settings] = {
    "forest": {"n_estimators": FEW_TREES},
    "ann": {"epochs": 20},
    "lstm": {"epochs": 5},
}


class _Scored(msgspec.Struct):
    scores: bytes
    parameters: int
    model_bytes: int


@dataclass(frozen=True, eq=False)
class Outcome:
    """One trained model on its test rows."""

    rows: Rows
    scores: Floats
    parameters: int
    model_bytes: int


@dataclass(frozen=True, eq=False)
class Job:
    plan: Plan
    seed: int
    settings: Settings
    counters: tuple[str, ...] = paper.FEATURES


@dataclass(frozen=True, eq=False)
class Results:
    corpus: Corpus
    trials: int  # of each search, or 0 if the settings are the paper's
    settings: dict[str, Settings]  # of each of the paper's models that was run
    outcomes: dict[tuple[Experiment, str], list[Outcome]]  # one for each fold

    def models(self, experiment: Experiment) -> list[str]:
        return [arch for name, arch in self.outcomes if name == experiment]

    def each(self, experiment: Experiment, arch: str) -> list[Metrics]:
        outcomes = self.outcomes.get((experiment, arch), [])
        return [measure(self.corpus.y[one.rows], one.scores, CLASSES) for one in outcomes]

    def pooled(self, experiment: Experiment, arch: str) -> tuple[Rows, Floats]:
        outcomes = self.outcomes[experiment, arch]
        rows, scores = zip(*((one.rows, one.scores) for one in outcomes), strict=True)
        return np.concatenate(rows), np.concatenate(scores)

    def overall(self, experiment: Experiment, arch: str) -> Metrics:
        rows, scores = self.pooled(experiment, arch)
        return measure(self.corpus.y[rows], scores, CLASSES)


class Experiments:
    def __init__(self, corpus: Corpus, options: StudyOptions, cache: ResultCache) -> None:
        self._corpus, self._options, self._cache = corpus, options, cache
        self._trials = options.tune if options.tune is not None else 0 if options.quick else TRIALS
        self._temporal = protocols.temporal_plan(corpus)
        self._unseen = protocols.unseen_run_plans(corpus, options.seed)
        self._digest = corpus.examples(paper.FEATURES).digest() + _digest(corpus.mote_of)

    def run(self, archs: Sequence[str]) -> Results:
        settings = self._settings(archs)
        work = {
            (experiment, arch): jobs
            for arch in archs
            for experiment, jobs in self._jobs(arch, settings[arch]).items()
        }
        seed, temporal, unseen = self._options.seed, self._temporal, self._unseen
        work["temporal, no cumulative", STUDENT] = [self._job(temporal, seed, {})]
        work["temporal, no cumulative", BARE_STUDENT] = [self._job(temporal, seed, {"networks": 0})]
        work["unseen runs, no cumulative", STUDENT] = [self._job(one, seed, {}) for one in unseen]
        tasks = [self._task(arch, job) for (_, arch), jobs in work.items() for job in jobs]
        scored = iter(self._cache.results(tasks, _Scored, f"Training {len(tasks)} models"))
        outcomes = {
            key: [_outcome(job, next(scored)) for job in jobs] for key, jobs in work.items() if jobs
        }
        return Results(self._corpus, self._trials, settings, outcomes)

    def _settings(self, archs: Sequence[str]) -> dict[str, Settings]:
        found = [PAPER_SETTINGS[arch] for arch in archs]
        if self._trials:
            searches = [self._search(arch) for arch in archs]
            found = self._cache.results(searches, Settings, "Searching for settings")
        return {arch: best | self._fixed(arch) for arch, best in zip(archs, found, strict=True)}

    def _search(self, arch: str) -> Task:
        seed, fixed = self._options.seed, self._fixed(arch)
        if arch == "forest":
            fixed.setdefault("n_estimators", FEW_TREES)
        if arch == "lstm":
            fixed["epochs"] = min(fixed["epochs"], LSTM_TRIAL_EPOCHS)
        plan = self._fitted_to(arch, self._own_plan(arch), SAMPLE_ROWS)
        options = TrainOptions(tune=self._trials, storage=self._options.storage, seed=seed)
        inputs = (self._digest, arch, _digest(plan.train), fixed, self._trials, seed)
        return Task(inputs, partial(_searched, self._corpus, arch, plan, fixed, options))

    def _fixed(self, arch: str) -> Settings:
        fixed = {name: value for name, value in PAPER_SETTINGS[arch].items() if name in UNSEARCHED}
        if self._options.quick:
            fixed |= QUICK_SETTINGS.get(arch, {})
        epochs = self._options.epochs
        return fixed | {"epochs": epochs} if epochs and arch in NEURAL_ARCHS else fixed

    def _own_plan(self, arch: str) -> Plan:
        if arch == "lstm":
            return protocols.chronological_plan(self._corpus)
        return protocols.random_plan(self._corpus, self._options.seed)

    def _jobs(self, arch: str, settings: Settings) -> dict[Experiment, list[Job]]:
        seed, own = self._options.seed, self._fitted_to(arch, self._own_plan(arch))
        folded = self._fitted_to(arch, own, SAMPLE_ROWS) if arch == "ann" else own
        count = FEW_FOLDS if self._options.quick else fold_count(arch)
        folds = _folds(self._corpus, arch, folded, count, seed)
        checks = [Plan(folded.train[a], folded.validation, folded.train[b]) for a, b in folds]
        temporal = self._job(self._fitted_to(arch, self._temporal), seed, settings)
        # A search has seen rows of the runs held out, so here the published settings stay.
        published = PAPER_SETTINGS[arch] | self._fixed(arch)
        unseen = [
            self._job(self._fitted_to(arch, plan, SAMPLE_ROWS), seed, published)
            for plan in self._unseen
        ]
        return {
            "paper's split": [self._job(own, seed, settings)],
            "cross-validation": [self._job(one, seed, settings) for one in checks],
            "temporal": [temporal],
            "temporal, no cumulative": [replace(temporal, counters=INTERVAL_COUNTERS)],
            "unseen runs": unseen,
            "unseen runs, no cumulative": [replace(j, counters=INTERVAL_COUNTERS) for j in unseen],
        }

    def _job(self, plan: Plan, seed: int, settings: Settings) -> Job:
        test = self._sample(plan.test, QUICK_ROWS) if self._options.quick else plan.test
        return Job(replace(plan, test=test), seed, settings)

    def _fitted_to(self, arch: str, plan: Plan, limit: float = math.inf) -> Plan:
        """Only the networks stop early. The others learn from the validation rows too."""
        train, validation = plan.train, plan.validation
        limit = QUICK_ROWS if self._options.quick else limit
        if arch == "lstm":
            train, validation = map(self._corpus.window_ends, (train, validation))
            limit *= WINDOWS_PER_ROW
        elif arch not in NEURAL_ARCHS:
            train = np.union1d(train, validation)
        return Plan(self._sample(train, limit), self._sample(validation, limit / 4), plan.test)

    def _sample(self, rows: Rows, limit: float) -> Rows:
        if len(rows) <= limit:
            return rows
        random = np.random.default_rng(self._options.seed)
        return np.sort(random.choice(rows, round(limit), replace=False))

    def _task(self, arch: str, job: Job) -> Task:
        places = [_digest(rows) for rows in (job.plan.train, job.plan.validation, job.plan.test)]
        inputs = (self._digest, arch, places, job.seed, job.settings, job.counters)
        if arch in paper.ARCHS:
            return Task(inputs, partial(_paper, self._corpus, arch, job))
        return Task(inputs, partial(_student, self._corpus, job))


def _folds(corpus: Corpus, arch: str, plan: Plan, count: int, seed: int) -> list[Fold]:
    """None for the LSTM, which the paper scores on its one split in time."""
    return [] if arch == "lstm" else protocols.stratified_folds(corpus, plan.train, count, seed)


def _searched(
    corpus: Corpus, arch: str, plan: Plan, fixed: Settings, options: TrainOptions
) -> Settings:
    split = corpus.split(paper.features_for(arch), plan)
    folds = _folds(corpus, arch, plan, FEW_FOLDS, options.seed)
    return best_settings(arch, split, Targets(split.train.y), folds, fixed, options)[0]


def _paper(corpus: Corpus, arch: str, job: Job) -> _Scored:
    split = corpus.split(paper.features_for(arch, job.counters), job.plan)
    predictor = fit_settings(arch, split, Targets(split.train.y), job.settings, job.seed)
    return _scored(predictor, split.test.x)


def _student(corpus: Corpus, job: Job) -> _Scored:
    """Its recipe gets each training run only up to where the test begins."""
    runs, known = [], np.union1d(job.plan.train, job.plan.validation)
    for index in np.unique(corpus.run_of[known]):
        run, first = corpus.runs[index], np.searchsorted(corpus.run_of, index)
        end = known[corpus.run_of[known] == index].max() + 1
        runs.append(replace(run, records=run.records[: end - first], labels=corpus.y[first:end]))
    x = np.concatenate([rows_of_run(run.records, FEATURES) for run in corpus.runs])
    return _scored(fit_student(runs, job.seed, **job.settings), x[job.plan.test])


def _outcome(job: Job, scored: _Scored) -> Outcome:
    scores = np.frombuffer(scored.scores, np.float32).reshape(-1, len(CLASSES))
    return Outcome(job.plan.test, scores, scored.parameters, scored.model_bytes)


def _scored(predictor: Predictor, x: Floats) -> _Scored:
    size = sum(tensor.nbytes for tensor in predictor.tensors().values())
    return _Scored(predictor.scores(x).tobytes(), predictor.parameters, size)


def _digest(rows: Rows) -> str:
    return hashlib.sha256(rows.tobytes()).hexdigest()
