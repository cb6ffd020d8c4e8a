import polars as pl
import pytest

from edgewarden import InputError
from edgewarden.detectors.lorawan.paper.augmentation import augment
from edgewarden.detectors.lorawan.simulation.fleet import simulate_fleet
from edgewarden.sources import Intake, find_sources
from edgewarden.studies import lorawan
from edgewarden.training.dense import Schedule, fit_dense
from edgewarden.training.distillation import targets_for
from edgewarden.training.metrics import macro_f1
from edgewarden.training.options import STRATEGIES, StudyOptions
from edgewarden.training.splits import split_by_group

FLEET, QUICK = simulate_fleet(devices=30, days=1), StudyOptions(quick=True, epochs=3)


def test_the_study_writes_every_table_and_figure(tmp_path):
    lorawan.run(find_sources(FLEET), tmp_path / "out", QUICK, Intake())
    page = (tmp_path / "out/report.html").read_text()
    assert all(f"Table {number}." in page for number in range(1, 7))
    assert page.count('src="data:image/svg') == 4
    assert "http" not in page.replace("http-equiv", "")
    sizes = pl.read_csv(tmp_path / "out/table2_architectures.csv")
    assert sizes["Parameters"].to_list() == sizes["Published"].to_list()
    assert len(pl.read_csv(tmp_path / "out/trials.csv")) == 2 * (2 * 10 + 6)
    assert len(pl.read_csv(tmp_path / "out/trials_without_noise.csv")) == 2 * 2 * 10
    assert "quick form" in page
    assert "97.760 ± 0.012" in page
    verdicts = dict(
        pl.read_csv(tmp_path / "out/claims.csv").select("The paper says", "Here").rows()
    )
    assert verdicts["RSSI and battery level carry nearly everything"] == "holds"
    assert verdicts["Two units are too few to match the teacher"] == "does not hold"


def test_the_papers_own_names_and_two_classes_are_taken_as_they_are(tmp_path):
    names = {"normal": "Normal Communication", "jamming": "Jamming Attack"}
    table = augment(FLEET, 0).filter(pl.col("label").is_in(names))
    theirs = table.select(
        pl.col("device").alias("Device Address"),
        RSSI="rssi",
        Altitude="altitude",
        BL="battery_level",
        Class=pl.col("label").replace(names),
    )
    lorawan.run(find_sources(theirs), tmp_path, QUICK, Intake())
    overall = pl.read_csv(tmp_path / "table1_partitions.csv").row(-1, named=True)
    assert overall["Jamming"].startswith(f"{table.filter(label='jamming').height} (")
    assert overall["Battery"].startswith("0 (")
    assert not (tmp_path / "trials_without_noise.csv").exists()


def test_labels_are_never_replaced_for_want_of_a_column():
    table = augment(FLEET, 0).select("device", "rssi", "altitude", "label", cell="battery_level")
    with pytest.raises(InputError, match="--column battery="):
        lorawan.paper_examples(find_sources(table), Intake(), 0)


def test_the_smallest_student_keeps_up_with_its_teacher_on_real_traffic(data):
    days = find_sources(sorted((data / "lorawan/loed").iterdir())[:5])
    split = split_by_group(lorawan.paper_examples(days, Intake(), 42)[0], 42, "device")

    def f1(hidden, targets, seed):
        network = fit_dense(split, hidden, targets, Schedule(), seed)
        return network, macro_f1(split.test.y, network.predict(split.test.x), 3)

    teacher, goal = f1((64, 32), targets_for("direct", split.train.y), 42)
    assert 0.88 < goal < 0.95
    for strategy in STRATEGIES:
        targets = targets_for(strategy, split.train.y, teacher.scores(split.train.x))
        assert min(f1((2,), targets, seed)[1] for seed in range(42, 47)) > goal - 0.01
