"""Simulating, training and evaluating through the API, and the default model on real logs."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from uplinks import at, between, device, eui, incidents, network

import edgewarden
from edgewarden import Intake
from edgewarden.detectors.lorawan.simulation import attacks, campaign
from edgewarden.detectors.lorawan.simulation.episodes import Interval
from edgewarden.detectors.lorawan.simulation.fleet import simulate_fleet
from edgewarden.detectors.lorawan.training import recipe
from edgewarden.errors import InputError
from edgewarden.tables import write_table

ATTACKS = ("jamming", "battery_depletion")
QUICK = {"strategy": "direct", "epochs": 10}


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    path = tmp_path_factory.mktemp("field") / "fleet.parquet"
    edgewarden.simulate("lorawan", path)
    return path


@pytest.fixture
def small_training(monkeypatch):
    monkeypatch.setattr(recipe, "FLEET_DEVICES", 40)
    monkeypatch.setattr(recipe, "MIN_PASSES", 3)


@pytest.fixture(scope="module")
def fleet():
    return simulate_fleet(devices=40, days=3, seed=3)


@pytest.mark.parametrize("name", sorted(set(campaign.DEVICE_ATTACKS) - {"drain"}))
def test_the_default_model_names_most_victims_and_few_others(name, fleet):
    records, _ = campaign.attack(fleet, np.random.default_rng(0), [name])
    attacked = records.filter(pl.col("label") != "normal")
    victims, threat = set(attacked["device"]), attacked["label"][0]
    named = {id for one in incidents(records) if one.threat == threat for id in one.devices}
    assert len(named & victims) >= 0.75 * len(victims) > 0
    assert len(named - victims) <= 2


def test_forced_uplinks_keep_one_rising_counter():
    rows = device(1, loss=0)
    attacked = attacks.forced_uplinks(rows, Interval(at(24), at(26)), 5, np.random.default_rng(0))
    assert set(attacked["fcnt"].diff().drop_nulls()) == {1}
    assert attacked.height - rows.height == 4 * (rows.filter(between(24, 26)).height - 1)


def test_a_model_trained_on_labels_holds_on_another_fleet(simulated, tmp_path):
    model = edgewarden.train("lorawan", simulated, **QUICK)
    edgewarden.simulate("lorawan", tmp_path / "other.parquet", seed=7, devices=40)
    assert edgewarden.evaluate(model, tmp_path / "other.parquet").macro_f1 > 0.7


def test_a_prediction_is_made_once_for_a_frame_that_two_gateways_heard():
    rows = device(1)
    both = pl.concat([rows, rows.with_columns(gateway=pl.lit("gw2"))]).sort("time")
    assert edgewarden.predict("lorawan", both)["time"].to_list() == rows["time"].to_list()


def lossy_spells():
    """Four devices that now and then lose most frames for no bad reason."""
    spell = (pl.col("fcnt") % 5 != 0) & ((pl.col("time") - at(0)) / 3600 % 24 > 21)
    return network(*(device(n, 96, gateway=f"g{n}").filter(~spell) for n in range(4)), hours=96)


@pytest.mark.usefixtures("small_training")
def test_unlabelled_training_keeps_to_the_false_alarm_rate():
    records, intake = lossy_spells().drop("label"), Intake()
    assert len(edgewarden.detect("lorawan", records)) > 8
    model = edgewarden.train("lorawan", records, false_alarms=0.5, intake=intake, **QUICK)
    assert sum(one.threat in ATTACKS for one in edgewarden.detect(model, records)) <= 2
    assert any("attacks were injected" in note for note in intake.notes)
    forced = attacks.forced_uplinks(
        device(9), Interval(at(24), at(27)), 6, np.random.default_rng(0)
    )
    assert [one.threat for one in edgewarden.detect(model, network(forced))] == [ATTACKS[1]]


@pytest.mark.usefixtures("small_training")
def test_incidents_that_an_operator_confirmed_are_not_false_alarms(tmp_path):
    write_table(lossy_spells().drop("label"), tmp_path / "log.parquet")
    spans = [
        (eui(n), "jamming", at(h + 21), at(h + 25)) for n in range(4) for h in range(0, 96, 24)
    ]
    marks = [*spans, (eui(100), "silence", at(3), None)]
    columns = ["device", "label", "start_s", "end_s"]
    pl.DataFrame(marks, columns, orient="row").write_csv(tmp_path / "labels.csv")
    model = edgewarden.train("lorawan", tmp_path, false_alarms=0.5, **QUICK)
    assert sum(one.threat == "jamming" for one in edgewarden.detect(model, tmp_path)) >= 12


@pytest.mark.parametrize(
    ("records", "said"),
    [
        (network(hours=2).drop("label"), "nothing to learn from"),
        (network(), "No row is labelled jamming"),
        (network().with_columns(label=pl.lit("sinkhole")), "sinkhole"),
    ],
)
def test_training_says_what_is_missing(records, said):
    with pytest.raises(InputError, match=said):
        edgewarden.train("lorawan", records)


def test_too_little_traffic_to_attack_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="too little to attack"):
        edgewarden.simulate("lorawan", tmp_path / "a.csv", base=network(hours=1))
    assert not list(tmp_path.iterdir())


def test_the_real_us915_jammer(data):
    (found,) = edgewarden.detect("lorawan", data / "lorawan/jammer_us915")
    first_labelled = datetime(2023, 2, 8, 14, 16, tzinfo=UTC).timestamp()
    assert (found.threat, found.subject, len(found.devices)) == ("jamming", "905.3 MHz", 5)
    assert -17 * 60 <= found.raised - first_labelled <= 20 * 60


def test_the_real_eu868_jammers(data):
    for name, jammer, *_ in pl.read_csv(data / "lorawan/jammer_eu868.csv").iter_rows():
        found = edgewarden.detect("lorawan", data / "lorawan/jammer_eu868" / name)
        if jammer != "dynamic":
            assert [one.threat for one in found] == ["frame_loss"] * (jammer == "static"), name


def test_two_real_weeks_give_few_incidents_and_the_known_faults(data):
    found = edgewarden.detect("lorawan", data / "lorawan/loed")
    assert sum(one.threat in ATTACKS for one in found) <= 14
    assert sum(one.threat == "silence" for one in found) <= 5 * 14
    faults = {(one.threat, one.subject[-4:]) for one in found if one.scope == "gateway"}
    assert faults >= {("deaf_gateway", "1793"), ("silence", "1914"), ("silence", "2804")}


@pytest.mark.parametrize("log", ["chirpstack4", "campusiot/d1d1e80000000032_campusiot-2.ndjson.gz"])
def test_real_loss_and_an_ageing_battery_are_no_attack(data, log):
    found = edgewarden.detect("lorawan", data / "lorawan" / log)
    assert {one.subject for one in found if one.threat in ATTACKS} <= {"7894e80000054e0c"}


def test_the_real_purdue_jammer(data):
    found = edgewarden.detect("lorawan", data / "lorawan/jammer_purdue/indoor_2022-11-17.csv.gz")
    (jamming,) = (one for one in found if one.threat == "jamming")
    assert jamming.severity != "low"
    assert 0 < jamming.raised - datetime(2022, 11, 17, 20, 37, tzinfo=UTC).timestamp() < 265
