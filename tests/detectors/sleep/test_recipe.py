from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import edgewarden
from edgewarden.detectors.sleep.platforms import PLATFORMS
from edgewarden.detectors.sleep.simulation.simulator import simulated_run
from edgewarden.detectors.sleep.training import dataset, recipe
from edgewarden.errors import InputError
from edgewarden.sources import Intake
from edgewarden.training.options import SimulateOptions


@pytest.fixture(autouse=True)
def few_networks(monkeypatch):
    monkeypatch.setattr(dataset, "NETWORKS", 60)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for seed in range(3):
        edgewarden.simulate("sleep", folder / f"{seed}.log", seed=seed, devices=8)
    return folder


def test_labelled_runs_are_held_out_whole(logs):
    model = edgewarden.train("sleep", logs, epochs=6)
    assert "by run" in model.origin.split
    assert model.origin.test.macro_f1 > 0.7


def test_hidden_records_never_reach_the_training_sets():
    run = simulated_run("barrage", SimulateOptions(), np.random.default_rng(0))
    late = run.records["time"].to_numpy() > 2_000
    run = replace(run, labels=np.where(late, -1, run.labels))
    altered = run.records.with_columns(transmit=pl.when(late).then(9_999).otherwise("transmit"))
    first, second = (
        dataset.training_sets([one], 0, 0)[0] for one in (run, replace(run, records=altered))
    )
    assert first.digest() == second.digest()


def test_an_unlabelled_log_gets_injected_attacks(tmp_path):
    edgewarden.simulate("sleep", tmp_path / "site.log", recipe="normal")
    (tmp_path / "labels.csv").unlink()
    model = edgewarden.train("sleep", tmp_path, epochs=6, intake=(intake := Intake()))
    assert "by mote" in model.origin.split
    assert "injected" in model.origin.split
    assert any("injected, not real" in note for note in intake.notes)
    assert edgewarden.detect(model, tmp_path) == []
    edgewarden.simulate("sleep", tmp_path / "attacked.log", base=tmp_path / "site.log")
    assert len(edgewarden.detect(model, tmp_path / "attacked.log")) >= 2


@pytest.mark.parametrize("span", ["2,normal,600,900", "2,udp_flood,600,1200"])
def test_one_marked_incident_leaves_the_rest_of_the_log_to_train_on(tmp_path, span):
    edgewarden.simulate("sleep", tmp_path / "site.log", recipe="normal", duration_s=1_800.0)
    (tmp_path / "labels.csv").write_text(f"device,label,start_s,end_s\n{span}\n")
    model = edgewarden.train("sleep", tmp_path, epochs=1)
    assert ("injected" in model.origin.split) == ("normal" in span)
    assert np.sum(model.origin.test.confusion) > 300


def test_a_site_with_brief_upsets_asks_for_more_evidence():
    run = simulated_run("udp_flood", SimulateOptions(duration_s=1_800.0), np.random.default_rng(0))
    brief = replace(run, records=run.records.filter(~pl.col("time").is_between(700, 1_200)))
    calibrated = recipe._calibrated(edgewarden.load("sleep"), [brief], None, Intake())
    assert len(edgewarden.detect("sleep", brief.records)) == 1
    assert edgewarden.detect(calibrated, brief.records) == []
    assert len(edgewarden.detect(calibrated, run.records)) == 1


@pytest.mark.parametrize(
    "choices",
    [
        {"arch": "tree"},
        {"arch": "mlp:8", "features": ("transmit", "listen"), "strategy": "direct", "epochs": 3},
        {
            "arch": "tree",
            "features": ("heard_rise", "transmit_rise", "sending", "listen_over_peers"),
        },
    ],
)
def test_other_models_run_through_the_same_commands(logs, choices):
    model = edgewarden.train("sleep", logs, **choices)
    assert len(model.features) == len(choices.get("features", range(10)))
    assert edgewarden.evaluate(model, logs / "0.log").accuracy > 0.8
    assert len(edgewarden.predict(model, logs / "0.log")) == 8 * 840
    assert edgewarden.detect(model, logs)


def test_what_cannot_be_learned_is_said(tmp_path, logs):
    edgewarden.simulate("sleep", tmp_path / "one.log", recipe="wormhole")
    with pytest.raises(InputError, match="No record is labelled udp_flood"):
        edgewarden.train("sleep", tmp_path, arch="tree")
    with pytest.raises(InputError, match="rssi is not one of the streaming features"):
        edgewarden.train("sleep", logs, features=("rssi",))
    (tmp_path / "short.log").write_text("Energest: 0 9000 482520 100 4000\n")
    with pytest.raises(InputError, match="no sleep to deny"):
        edgewarden.train("sleep", tmp_path / "short.log")


def test_false_alarms_are_counted_on_the_sites_own_platform(monkeypatch):
    run, used = simulated_run("normal", SimulateOptions(), np.random.default_rng(0)), []
    detector = recipe.SleepDetector
    monkeypatch.setattr(recipe, "SleepDetector", lambda *a: used.append(a[1]) or detector(*a))
    recipe._calibrated(edgewarden.load("sleep"), [run], None, Intake(platform="firefly"))
    assert set(used) == {PLATFORMS["firefly"]}
