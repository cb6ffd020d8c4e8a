import polars as pl

import edgewarden
from edgewarden.sources import Intake, find_sources
from edgewarden.studies import lorawan
from edgewarden.training.dense import Schedule, fit_dense
from edgewarden.training.distillation import targets_for
from edgewarden.training.metrics import macro_f1
from edgewarden.training.options import STRATEGIES, StudyOptions
from edgewarden.training.splits import split_by_group


def test_the_study_writes_every_table_and_figure(tmp_path):
    edgewarden.simulate("lorawan", tmp_path / "t.csv", recipe="paper", devices=30)
    options = StudyOptions(quick=True, epochs=3)
    lorawan.run(find_sources(tmp_path / "t.csv"), tmp_path / "out", options, Intake())
    page = (tmp_path / "out/report.html").read_text()
    assert all(f"Table {number}." in page for number in range(1, 7))
    assert page.count('src="data:image/svg') == 4
    assert "http" not in page.replace("http-equiv", "")
    sizes = pl.read_csv(tmp_path / "out/table2_architectures.csv")
    assert sizes["Parameters"].to_list() == sizes["Published"].to_list()
    assert len(pl.read_csv(tmp_path / "out/trials.csv")) == 2 * (2 * 10 + 6)


def test_the_smallest_student_keeps_up_with_its_teacher_on_real_traffic(data):
    days = find_sources(sorted((data / "lorawan/loed").iterdir())[:5])
    split = split_by_group(lorawan.paper_examples(days, Intake(), 42), 42, "device")

    def f1(hidden, targets, seed):
        network = fit_dense(split, hidden, targets, Schedule(), seed)
        return network, macro_f1(split.test.y, network.predict(split.test.x), 3)

    teacher, goal = f1((64, 32), targets_for("direct", split.train.y), 42)
    assert 0.88 < goal < 0.95
    for strategy in STRATEGIES:
        targets = targets_for(strategy, split.train.y, teacher.scores(split.train.x))
        assert min(f1((2,), targets, seed)[1] for seed in range(42, 47)) > goal - 0.01
