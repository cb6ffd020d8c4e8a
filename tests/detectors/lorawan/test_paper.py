import struct

import msgspec
import numpy as np
import polars as pl
import pytest

import edgewarden
from edgewarden import InputError, Intake
from edgewarden.detectors.lorawan.paper.augmentation import augment
from edgewarden.detectors.lorawan.paper.columns import FEATURES, own_features
from edgewarden.detectors.lorawan.paper.detector import PaperDetector
from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.simulation.fleet import simulate_fleet
from edgewarden.sources import find_sources


@pytest.fixture(scope="module")
def fleet():
    return simulate_fleet(devices=60, days=2, seed=1)


@pytest.fixture(scope="module")
def table(fleet):
    return augment(fleet, seed=1)


@pytest.fixture(scope="module")
def model(table):
    return edgewarden.train("lorawan", table, strategy="direct")


def test_the_recipe_keeps_the_traffic_and_the_papers_shares(fleet, table):
    uplinks, normal = fleet.filter(kind="uplink"), table["label"] == "normal"
    assert table["device"].equals(uplinks["device"])
    assert table["rssi"].filter(normal).equals(uplinks["rssi_dbm"].filter(normal))
    shares = dict(table["label"].value_counts(normalize=True).iter_rows())
    assert shares == pytest.approx(
        {"normal": 0.9, "jamming": 0.05, "battery_depletion": 0.05}, abs=0.012
    )
    devices = table.filter(normal).group_by("device")
    assert devices.agg(pl.col("altitude").mean())["altitude"].is_between(1.9, 10.1).all()
    assert devices.agg(pl.col("battery_level").diff().max())["battery_level"].max() <= 0


def test_label_noise_changes_two_thirds_of_its_share(fleet):
    noisy = augment(fleet, seed=1, label_noise=0.03)
    assert (noisy.filter(event_step=0)["label"] != "normal").mean() == pytest.approx(
        0.02, abs=0.004
    )


def test_a_table_with_the_papers_columns_gets_the_papers_model(model):
    assert (model.features, model.parameters) == (FEATURES, 59)
    assert model.origin.test.macro_f1 > 0.98


def test_an_episode_is_one_incident(fleet, model):
    today = augment(fleet, seed=2)
    episodes = today.filter(event_step=1).select("device", "label", "time").rows()
    incidents = edgewarden.detect(model, today.drop("label"))
    found = {(one.subject, one.threat, one.start) for one in incidents}
    assert len(found & set(episodes)) >= 0.9 * len(episodes)
    assert len(incidents) <= len(episodes)


def test_columns_are_found_as_people_name_them(table, model):
    names = {"device": "Device Address", "rssi": "RSSI (dBm)", "battery_level": "Battery Level"}
    theirs = table.select("device", *FEATURES, "label").rename(names | {"label": "Class"})
    assert edgewarden.evaluate(model, theirs) == edgewarden.evaluate(model, table)


def test_a_missing_column_says_how_to_name_it(table, model):
    theirs = table.rename({"battery_level": "vbat_raw"}).drop("battery_drop_speed")
    with pytest.raises(InputError, match="--column battery=vbat_raw"):
        edgewarden.evaluate(model, theirs)
    named = edgewarden.evaluate(model, theirs, intake=Intake({"battery": "vbat_raw"}))
    assert named == edgewarden.evaluate(model, table)


def test_any_labelled_table_with_a_device_column_trains(table):
    own = table.select("device", "label", noise="rssi", charge="battery_level", site=pl.lit("x"))
    model = edgewarden.train("lorawan", own, strategy="direct")
    assert model.features == ("noise", "charge")
    assert model.origin.test.macro_f1 > 0.98


@pytest.mark.parametrize(
    ("header", "features"),
    [
        ("rssi,altitude,battery", FEATURES),
        ("rssi,battery_percent,x", ("rssi", "battery_level", "x")),
        ("line,x,x", ("x",)),
    ],
)
def test_the_features_that_a_table_offers(tmp_path, header, features):
    (tmp_path / "with_labels.csv").write_text(f"device,{header},label\na,-80,50,50,normal\n")
    assert own_features(find_sources(tmp_path), Intake()) == features


@pytest.mark.parametrize("name", ["device", "kind", "label"])
def test_text_is_no_feature(table, name):
    with pytest.raises(InputError, match=f"{name} is not a number"):
        edgewarden.train("lorawan", table, features=("rssi", name))


def test_empty_cells_are_left_out_and_counted(table, model):
    intake, holed = Intake(), table.with_columns(table["altitude"].clone().scatter([3, 9], None))
    assert edgewarden.evaluate(model, holed, intake=intake).rows == len(table) - 2
    assert intake.skipped.total() == 2


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_and_infinity_are_refused_with_their_line(table, tmp_path, value):
    table.with_columns(table["rssi"].clone().scatter(5, value)).write_csv(tmp_path / "t.csv")
    with pytest.raises(InputError, match=r"t\.csv line 7: rssi is"):
        edgewarden.train("lorawan", tmp_path / "t.csv")


def test_an_altitude_column_does_not_turn_a_log_into_the_papers_table(fleet, table):
    log = fleet.with_columns(label=pl.lit("normal"), altitude_m=5.0, battery_percent=90.0)
    assert own_features(find_sources(log), Intake()) is None
    assert own_features(find_sources(table), Intake()) == FEATURES


def test_training_says_which_features_it_chose(table):
    edgewarden.train("lorawan", table, strategy="direct", intake=(intake := Intake()))
    assert "by its rssi, altitude, battery_level" in intake.notes[0]


def test_the_classes_are_those_of_the_labels(table):
    two = table.filter(pl.col("label") != "jamming")
    model = edgewarden.train("lorawan", two, strategy="direct")
    assert model.classes == ("normal", "battery_depletion")
    assert {one.threat for one in edgewarden.detect(model, two)} == {"battery_depletion"}


def test_at_the_limit_only_a_device_with_no_evidence_makes_room(table, model):
    (victim, start), *_ = table.filter(event_step=1).select("device", "time").rows()
    records = pl.concat(read_records(find_sources(table.head(4000)), Intake()))
    records = records.filter(pl.col("time") >= start)
    whole, cut = (PaperDetector(model, Intake(max_devices=3)) for _ in range(2))
    verdicts = whole.feed(records)
    assert verdicts == [one for batch in records.iter_slices(97) for one in cut.feed(batch)]
    assert victim in {one.subject for one in verdicts}
    assert whole.device_count == 3 < whole.over_limit


def test_an_episode_that_the_first_release_saved_goes_on(model):
    # Its records, level and start for each threat, counts, flags, then the chart's 24 points.
    device = struct.pack("<q4d4q2B6x24d48f", 1, 0, 8, 0, 5.0, 0, 4, 0, 4, 0, 1, *[0.5] * 72)
    saved = {"episodes_version": 1, "rows": 9, "names": ["a"], "devices": device}
    detector = PaperDetector(model, Intake())
    detector.restore(msgspec.msgpack.encode(saved))
    detector.restore(detector.save())
    (ended,) = detector.forget("a", 20.0)
    assert (ended.threat, ended.start, ended.ongoing) == ("battery_depletion", 5.0, False)
    assert ended.evidence.startswith("4 of 4 uplinks")
