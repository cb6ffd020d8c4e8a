import numpy as np
import pytest

import edgewarden
from edgewarden.detectors.sleep.readers.runs import read_runs
from edgewarden.detectors.sleep.records import STATES
from edgewarden.detectors.sleep.simulation.simulator import simulated_run
from edgewarden.errors import InputError
from edgewarden.sources import Intake, find_sources
from edgewarden.training.options import SimulateOptions

SMALL = {"devices": 5, "duration_s": 1_400.0, "seed": 3}


def run_in(path):
    (run,) = read_runs(find_sources(path), Intake())
    return run


@pytest.mark.parametrize("name", ["a.log", "a.log.gz", "a.csv", "a.parquet"])
def test_what_is_written_reads_back_with_its_labels(tmp_path, name):
    edgewarden.simulate("sleep", tmp_path / name, **SMALL)
    made = simulated_run("attacks", SimulateOptions(**SMALL), np.random.default_rng(3))
    read = run_in(tmp_path / name)
    assert read.records.select("device", *STATES).equals(made.records.select("device", *STATES))
    assert np.array_equal(read.labels, made.labels)
    assert set(read.labels) == {-1, 0, 1, 2, 3}


def test_two_logs_in_a_folder_keep_their_own_labels(tmp_path):
    for recipe in ("wormhole", "normal"):
        edgewarden.simulate("sleep", tmp_path / f"{recipe}.log", recipe=recipe, **SMALL)
    assert [run.labels.max() for run in read_runs(find_sources(tmp_path), Intake())] == [0, 2]
    (tmp_path / "site.log").write_bytes((tmp_path / "normal.log").read_bytes())
    assert run_in(tmp_path / "site.log").labels is None
    assert run_in((tmp_path / "wormhole.log").rename(tmp_path / "new.log")).labels.max() == 2


def test_attacks_on_your_own_log_change_only_their_victims(tmp_path):
    edgewarden.simulate("sleep", tmp_path / "own.log", recipe="normal")
    edgewarden.simulate("sleep", tmp_path / "attacked.log", base=tmp_path / "own.log")
    own, attacked = run_in(tmp_path / "own.log"), run_in(tmp_path / "attacked.log")
    extra = (attacked.records["listen"] - own.records["listen"]).to_numpy()
    assert not extra[attacked.labels == 0].any()
    assert all(extra[attacked.labels == label].mean() > 500 for label in (1, 2, 3))
    threats = [one.threat for one in edgewarden.detect("sleep", tmp_path / "attacked.log")]
    assert threats == ["udp_flood", "wormhole", "barrage"]


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"recipe": "jamming"}, "no recipe"),
        ({"devices": 1}, "2 to 200 motes"),
        ({"period_s": 0.2}, "The period"),
        ({"duration_s": 1e8}, "over the limit"),
        ({"label_noise": 0.1}, "label-noise"),
    ],
)
def test_impossible_choices_write_nothing(tmp_path, choices, message):
    with pytest.raises(InputError, match=message):
        edgewarden.simulate("sleep", tmp_path / "a.log", **choices)
    assert not list(tmp_path.iterdir())
