import gzip
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgewarden
from edgewarden.detectors import describe
from edgewarden.detectors.sleep import start
from edgewarden.detectors.sleep.records import CLASSES
from edgewarden.detectors.sleep.simulation.scenarios import THREATS
from edgewarden.detectors.sleep.simulation.simulator import simulated_run
from edgewarden.errors import InputError
from edgewarden.incidents import IncidentTracker
from edgewarden.sources import Intake
from edgewarden.training.options import SimulateOptions

SEEDS = range(8)


def simulate(recipe, seed=0, **choices):
    options = SimulateOptions(**{"duration_s": 1_800.0} | choices)
    return simulated_run(recipe, options, np.random.default_rng(seed))


def fresh():
    return start(edgewarden.load("sleep"), Intake())


def incidents(verdicts):
    changes = IncidentTracker(describe("sleep")).apply(verdicts)
    return list({change.incident.id: change.incident for change in changes}.values())


@pytest.fixture(scope="module")
def flood():
    return simulate("udp_flood")


@pytest.fixture
def mid_attack(flood):
    detector = fresh()
    (incident,) = incidents(detector.feed(flood.records.filter(pl.col("time") < 900)))
    return detector, incident


@pytest.mark.parametrize("threat", THREATS)
def test_an_attack_is_one_incident_that_names_it_and_its_victims(threat):
    right = 0
    for seed in SEEDS:
        run = simulate(threat, seed)
        victims = set(run.records["device"].filter(run.labels == CLASSES.index(threat)))
        found = incidents(fresh().feed(run.records))
        right += [
            (
                one.threat,
                victims <= set(one.devices),
                600 < one.raised < 780,
                1_200 < (one.end or 0) < 1_500,
            )
            for one in found
        ] == [(threat, True, True, True)]
    assert right >= 6


@pytest.mark.parametrize("recipe", ["normal", "busy", "lossy", "surge"])
def test_a_strained_network_is_not_under_attack(recipe):
    raised = sum(len(incidents(fresh().feed(simulate(recipe, seed).records))) for seed in SEEDS)
    assert raised <= len(SEEDS) * 10 * 0.5 / 24  # one in 24 mote-hours


def test_a_flood_that_began_before_the_watch_is_found(flood):
    (incident,) = incidents(fresh().feed(flood.records.filter(pl.col("time") > 700)))
    assert set(incident.devices) >= set(flood.records["device"].filter(flood.labels > 0))
    assert "against other motes'" in incident.evidence


def test_the_model_of_release_0_1_0_still_finds_a_flood(flood):
    (incident,) = edgewarden.detect(Path(__file__).with_name("model_1.ewm"), flood.records)
    assert incident.threat == "udp_flood"
    assert set(flood.records["device"].filter(flood.labels > 0)) <= set(incident.devices)


def test_the_extra_drain_is_what_the_counters_say(flood):
    (incident,) = incidents(fresh().feed(flood.records))
    power = edgewarden.predict("sleep", flood.records).filter(device=incident.subject)
    before, during = (
        power.filter(pl.col("time").is_between(*span))["power_mw"].mean()
        for span in ((200, 600), (605, 1_200))
    )
    assert incident.details["extra_mw"][incident.subject] == pytest.approx(
        during - before, rel=0.15
    )
    assert incident.details["battery_days"] == pytest.approx(2_500 * 3 / during / 24, rel=0.1)
    assert incident.chart.baseline == pytest.approx(before, rel=0.15)


@pytest.mark.parametrize(
    ("period_s", "duration_s"), [(1.0, 1_800.0), (60.0, 3_600.0), (300.0, 10_800.0)]
)
def test_an_attack_is_found_at_other_periods(period_s, duration_s):
    runs = [
        simulate("wormhole", seed, period_s=period_s, duration_s=duration_s) for seed in range(3)
    ]
    for run in runs:
        (incident,) = incidents(fresh().feed(run.records))
        assert set(incident.devices) & set(run.records["device"].filter(run.labels > 0))


def test_an_attack_that_outlasts_the_baseline_stays_one_open_incident():
    run = simulate("barrage", devices=4, period_s=15.0)
    calm, attacked = (
        run.records.filter(pl.col("time").is_between(*span)) for span in ((0, 604), (614, 1_204))
    )
    two_days = [attacked.with_columns(pl.col("time") + 600 * turn) for turn in range(288)]
    assert [one.end for one in incidents(fresh().feed(pl.concat([calm, *two_days])))] == [None]


@given(cuts=st.sets(st.integers(0, 3_600), max_size=6))
def test_any_cut_with_a_restart_gives_the_same_verdicts(flood, cuts):
    detector, verdicts = fresh(), []
    for first, last in pairwise(sorted({0, len(flood.records), *cuts})):
        verdicts += detector.feed(flood.records[first:last])
        saved, detector = detector.save(), fresh()
        detector.restore(saved)
    assert verdicts == fresh().feed(flood.records) != []


def test_forgetting_its_last_mote_ends_a_case(mid_attack):
    detector, incident = mid_attack
    assert incident.subject in detector.devices().filter(threat="udp_flood")["device"]
    verdicts = [verdict for name in incident.devices for verdict in detector.forget(name, 901)]
    assert [verdict.ongoing for verdict in verdicts] == [True] * (len(verdicts) - 1) + [False]
    assert not set(incident.devices) & set(detector.devices()["device"])


def test_a_mote_is_suspect_before_its_incident(flood):
    detector = fresh()
    assert detector.feed(flood.records.filter(pl.col("time") < 640)) == []
    victims = set(flood.records["device"].filter(flood.labels > 0))
    assert victims <= set(detector.devices().filter("suspect")["device"])


@pytest.mark.parametrize("limit", [10, 50])
def test_made_up_ids_push_out_no_known_mote(mid_attack, flood, limit):
    detector = start(edgewarden.load("sleep"), Intake(max_devices=limit))
    detector.restore(mid_attack[0].save())
    known = set(detector.devices()["device"])
    fakes = flood.records[:500].with_columns(device=pl.format("x{}", pl.int_range(500)), time=900.0)
    detector.feed(fakes)
    assert known <= set(detector.devices()["device"])
    assert detector.device_count <= limit
    assert detector.device_count + detector.over_limit == 510


def test_state_that_release_0_1_0_saved_in_a_flood_goes_on_to_end_that_case(flood):
    detector = fresh()
    detector.restore(gzip.decompress(Path(__file__).with_name("state_1.msgpack.gz").read_bytes()))
    assert len(detector.devices().filter(~pl.col("learning"), pl.col("last_seen") > 890)) == 10
    verdicts = detector.feed(flood.records.filter(pl.col("time") >= 900))
    assert len({verdict.case for verdict in verdicts}) == 1
    assert (verdicts[-1].threat, verdicts[-1].ongoing) == ("udp_flood", False)
    assert 590 < verdicts[-1].start < 660


def test_damaged_state_is_refused():
    with pytest.raises(InputError, match="saved state"):
        fresh().restore(fresh().save()[:-3])


@pytest.mark.parametrize(
    ("run", "threats"),
    [
        ("b01_flood", ["udp_flood"]),
        ("b17_wormhole_slow_traffic", ["wormhole"]),
        ("b18_barrage_11", ["barrage"]),
        ("a_udp_flood", ["udp_flood"]),
        ("a_wormhole", ["wormhole"]),
        ("a_barrage", ["barrage"]),
        ("b04_benign_reboot", []),
        ("b05_benign_busy_relay", []),
    ],
)
def test_the_shipped_model_on_runs_it_trained_on(data, run, threats):
    assert [one.threat for one in edgewarden.detect("sleep", data / "sleep/cooja" / run)] == threats
