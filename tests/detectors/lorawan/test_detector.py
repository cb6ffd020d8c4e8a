"""The detector as a long-running part: batches, ticks, restarts, limits and other models."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from uplinks import MODEL, at, between, device, eui, incidents, network, settled, start

from edgewarden.detectors.lorawan.records import KIND, conform
from edgewarden.detectors.lorawan.simulation import campaign
from edgewarden.detectors.lorawan.simulation.fleet import simulate_fleet
from edgewarden.detectors.lorawan.stream.network import NetworkState
from edgewarden.errors import InputError


@pytest.fixture(scope="module")
def attacked():
    records, _ = campaign.attack(simulate_fleet(30, 2, seed=3), np.random.default_rng(3))
    stopped = between(30) & (pl.col("gateway") == records["gateway"].drop_nulls()[0])
    return records.filter(~stopped.fill_null(False))


@settings(max_examples=10)
@given(st.lists(st.floats(0, 1), max_size=8))
def test_cuts_ticks_and_restarts_change_nothing(attacked, shares):
    cuts = sorted({0, attacked.height, *(int(share * attacked.height) for share in shares)})
    detector, verdicts = start(), []
    for begin, end in pairwise(cuts):
        verdicts += detector.tick(attacked["time"][begin])
        verdicts += detector.feed(attacked[begin:end])
        saved, detector = detector.save(), start()
        detector.restore(saved)
    assert verdicts == start().feed(attacked)
    assert {"jamming", "battery_depletion", "silence"} <= {one.threat for one in verdicts}


def test_classes_come_from_the_model(attacked):
    class Reordered:
        def scores(self, x):
            return MODEL.predictor.scores(x)[:, [2, 0]]

    model = replace(MODEL, predictor=Reordered(), classes=("battery_depletion", "normal"))
    depletion = [one for one in incidents(attacked) if one.threat == "battery_depletion"]
    found = incidents(attacked, model)
    assert [one for one in found if one.threat == "battery_depletion"] == depletion != []
    assert all(one.scope != "device" for one in found if one.threat == "jamming")


def test_features_look_only_backwards(attacked):
    whole, _ = NetworkState().trace(attacked)
    part, _ = NetworkState().trace(attacked[:5000])
    assert np.array_equal(whole[:5000], part)


def invented(count, begin, end, gateway="gw1"):
    ids = [f"ff{number:014x}" for number in range(count)]
    times = np.linspace(at(begin), at(end), count)
    flood = {"time": times, "device": ids, "gateway": gateway or ids, "fcnt": 0, "label": "normal"}
    return conform(pl.DataFrame(flood))


@pytest.mark.parametrize("gateway", ["gw1", None])
def test_a_flood_of_invented_ids_evicts_no_baseline(gateway):
    victim = device(1).filter(~between(30, 34) | (pl.col("fcnt") % 5 == 0))
    newcomer = device(2).filter(between(24))
    detector = start(max_devices=50)
    found = settled(detector.feed(network(victim, newcomer, invented(6000, 12, 20, gateway))))
    assert [(one.threat, one.subject) for one in found] == [("jamming", eui(1))]
    devices = detector.devices()
    assert devices.height == detector.device_count == 50
    assert detector.over_limit > 5000
    assert devices.filter(~pl.col("learning")).height == 8


def test_a_table_full_of_baselines_says_that_it_refuses_more():
    detector = start(max_devices=6)
    detector.feed(network(device(1).filter(between(24))))
    assert eui(1) not in detector.devices()["device"]
    assert "the limit is 6 devices" in detector._intake.notes[0]


def test_a_retired_device_ends_its_incident_and_may_come_back_as_new():
    detector, records = start(), network(device(1).filter(~between(20, 40)))
    verdicts = detector.feed(records.filter(between(0, 30))) + detector.forget(eui(1), at(30))
    assert eui(1) not in detector.devices()["device"]
    (found,) = settled(verdicts + detector.feed(records.filter(between(30))))
    assert found.end == at(30)
    assert eui(1) in detector.devices()["device"]


def test_damaged_state_is_refused_and_the_present_state_kept():
    detector = start()
    detector.feed(network())
    saved = detector.save()
    for damaged in (b"", saved[:-9], saved[:-300] + bytes(200) + saved[-100:]):
        with pytest.raises(InputError, match="saved state"):
            detector.restore(damaged)
    assert detector.save() == saved


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_nonsense_gives_finite_features_and_no_crash(seed):
    rng, count = np.random.default_rng(seed), 3000

    def column(*values):
        return pl.Series(values, strict=False).gather(rng.integers(len(values), size=count))

    steps_s = rng.choice(
        [0, 0.5, 60, 60, 60, 4000, -5000, 1e6], count, p=[0.198] * 5 + [0.008, 0.001, 0.001]
    )
    wild = column(None, 0.0, -1.0, 3.0, -90.0, 80.0, 1e30, -1e30)
    records = pl.DataFrame(
        {
            "time": at(0) + steps_s.cumsum(),
            "kind": column(*["uplink"] * 30, *KIND.categories),
            "device": column("26011f01", eui(1), eui(2)),
            "gateway": column(None, "a", "b"),
            "fcnt": np.arange(count) * rng.integers(3) + rng.choice([0] * 50 + [-9, 2**40], count),
            "frequency_hz": column(None, 0, 868_100_000, 868_300_000, 2**62),
            "sf": column(None, 0, 7, 12, 99),
            "heard": column(None, 0, 500, -1),
            "heard_ok": column(None, 0, 600),
            **dict.fromkeys(("rssi_dbm", "snr_db", "battery_v", "battery_percent"), wild),
        }
    )
    assert np.isfinite(NetworkState().trace(conform(records))[0]).all()
    detector = start()
    assert all(0 <= one.score <= 1 for one in detector.feed(conform(records)))
    assert detector.measurements(conform(records))["frames"].min() >= 0


def test_a_lower_limit_drops_no_saved_device():
    before, after = start(), start(max_devices=2)
    before.feed(network())
    after.restore(before.save())
    assert after.devices().equals(before.devices())
    assert after.device_count == 6
