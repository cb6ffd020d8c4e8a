import numpy as np
import polars as pl
import pytest

import edgewarden
from edgewarden.detectors.lorawan.records import SCHEMA
from edgewarden.detectors.lorawan.simulation import campaign
from edgewarden.detectors.lorawan.simulation.fleet import simulate_fleet

LABELS = {
    "jamming": ("channel", "noise", "reactive"),
    "battery_depletion": (
        "uplinks",
        "retransmissions",
        "rejoins",
        "drain",
        "join_storm",
        "slow_rate",
    ),
    "replay": ("replay", "join_replay"),
    "spoofing": ("spoofing", "wormhole"),
    "deaf_gateway": ("antenna",),
    "join_flood": ("join_flood",),
    "low_battery": ("low_battery",),
    "normal": ("outage",),
}


@pytest.fixture(scope="module")
def fleet():
    return simulate_fleet(devices=20, days=1.5, seed=3).with_columns(label=pl.lit("normal"))


def test_gateways_overlap_and_everything_has_a_name(fleet):
    uplinks = fleet.filter(kind="uplink")
    assert set(uplinks.group_by("device", "time").len()["len"]) == {1, 2, 3}
    assert uplinks["name"].n_unique() == 20
    assert set(uplinks["gateway_name"]) == {"gateway-1", "gateway-2", "gateway-3"}


@pytest.mark.parametrize("kind", campaign.ATTACKS)
def test_a_recipe_changes_the_records_and_labels_its_own_threat(fleet, kind):
    attacked, episodes = campaign.attack(fleet, np.random.default_rng(0), [kind])
    (label,) = (label for label, kinds in LABELS.items() if kind in kinds)
    assert set(episodes) == {kind}
    assert set(attacked["label"]) == {"normal", label}
    assert attacked["time"].is_sorted()
    assert attacked.drop("label").schema == SCHEMA
    assert not attacked.drop("label").sort(pl.all()).equals(fleet.drop("label").sort(pl.all()))


@pytest.mark.parametrize("kind", ["join_storm", "retransmissions", "replay", "wormhole", "drain"])
def test_a_chart_runs_from_the_onset_to_the_end(fleet, kind):
    attacked = campaign.attack(fleet, np.random.default_rng(0), [kind])[0].drop("label")
    found = edgewarden.detect("lorawan", attacked)
    assert found
    for incident in found:
        times, until = incident.chart.times, incident.end or attacked["time"].max()
        assert incident.as_of == until
        assert list(times) == sorted(times)
        assert times[0] <= incident.start
        assert times[-1] > until - (until - incident.start) / 4


@pytest.mark.parametrize(("recipe", "labels"), [("none", 1), ("join_flood", 2)])
def test_a_recipe_is_laid_over_a_log(tmp_path, fleet, recipe, labels):
    edgewarden.simulate("lorawan", tmp_path / "f.parquet", base=fleet.drop("label"), recipe=recipe)
    assert pl.read_parquet(tmp_path / "f.parquet")["label"].n_unique() == labels
