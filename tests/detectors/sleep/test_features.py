import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgewarden
from edgewarden.detectors.sleep.records import STATES
from edgewarden.detectors.sleep.simulation.simulator import simulated_run
from edgewarden.detectors.sleep.stream import averages, features
from edgewarden.detectors.sleep.stream.features import FEATURES, OWN_FEATURES, fresh_features
from edgewarden.detectors.sleep.stream.reports import (
    NOT_COUNTED,
    REPORT,
    STEPS_PER_S,
    UDP_RX,
    reports_of,
)
from edgewarden.training.options import SimulateOptions


@pytest.fixture(scope="module")
def records():
    return simulated_run("attacks", SimulateOptions(), np.random.default_rng(1)).records


def steady(transmit, period_s, motes=1):
    """Reports of these transmit duty cycles, from each of the motes in turn."""
    reports, elapsed = np.zeros(len(transmit), REPORT), 32_768 * period_s
    turns, reports["mote"] = np.divmod(np.arange(len(transmit)), motes)
    reports["time"], reports["packets"] = turns * period_s, NOT_COUNTED
    reports["period"] = reports["counted"] = period_s * STEPS_PER_S
    for name, duty in zip(STATES, (0.02, 0.98, np.array(transmit), 0.007), strict=True):
        reports[name] = duty * elapsed
    return reports


def named(reports):
    return dict(zip(FEATURES, fresh_features(reports).T, strict=True))


def one_mote(transmit, period_s):
    return named(steady(transmit, period_s))


def test_the_slow_average_follows_the_plain_formula():
    transmit = np.random.default_rng(0).uniform(0, 0.08, 300)
    average, expected = 0.0, []
    for seen, value in enumerate(transmit, 1):
        average += (value - average) * 5 / min(5 * seen, 185)
        expected.append(16 * np.log2(1 + average * 2**17 / 128))
    # The logarithm is linear between powers of two, and rounds down.
    assert one_mote(transmit, 5)["transmit_slow"] == pytest.approx(
        np.array(expected) - 1.2, abs=1.4
    )


@pytest.mark.parametrize("period_s", [1, 5, 60])
def test_a_step_shows_as_the_same_rise_at_any_period_and_leaves_the_baseline(period_s):
    rows = one_mote(np.repeat([0.002, 0.03], 900 // period_s), period_s)
    assert rows["transmit_rise"][900 // period_s - 1] == 0
    assert rows["transmit_rise"][-1] == pytest.approx(16 * np.log2(1 + 0.028 * 2**17 / 256), abs=2)
    assert rows["transmit_baseline"][-1] - rows["transmit_baseline"][0] <= 2


def test_a_lasting_change_becomes_the_baseline():
    assert one_mote(np.repeat([0.004, 0.008], [100, 6 * 720]), 5)["transmit_rise"][-1] == 0


@pytest.mark.parametrize(
    "change",
    [
        [(pl.col(STATES) * 1e6 / 32_768).cast(pl.Int64)],
        [pl.col("cpu") // 2, pl.col("lpm") + pl.col("cpu") // 2],
        [pl.col("time") + 1e6, pl.lit(None).alias("idle_listen")],
    ],
    ids=["tick rate", "half the CPU time", "uptime and idle listening"],
)
def test_the_labels_do_not_depend_on(change, records):
    model = edgewarden.load("sleep")
    before, after = (
        model.predict(fresh_features(reports_of(one)))
        for one in (records, records.with_columns(change))
    )
    assert (before > 0).sum() > 500
    assert (before == after).mean() > 0.995


@pytest.mark.parametrize("motes", [4, 300])
def test_a_mote_is_set_against_the_median_and_the_highest_of_its_peers(motes):
    duties = [0.01] * (motes // 2) + [0.02] * (motes // 2 - 1) + [0.0025]
    rows = named(steady(duties * 9, 60, motes))
    assert rows["has_peers"][-1] == 1
    assert rows["transmit_to_top"][-1] == pytest.approx(-3 * 16, abs=2)
    assert rows["transmit_to_peers"][-1] == pytest.approx(-2 * 16, abs=2)


def test_a_mote_that_loses_its_network_is_remembered_by_all_but_not_one_that_boots():
    reports = steady([0.001] * 4 * 150, 10, 4)
    reports["listen"][:8] = reports["listen"][80] = 10 * 32_768
    rows = named(reports)
    assert not rows["peers_lost"][:80].any()
    assert rows["peers_lost"][84:400].all()
    assert rows["peers_lost"][-1] == 0


@pytest.mark.parametrize("period_s", [4, 32])
def test_a_mote_that_stops_its_beacons_differs_from_one_that_sends_only_those(period_s):
    ends_s = np.arange(1, 960 // period_s + 1) * period_s
    beacons = np.diff(ends_s // 16, prepend=0) * 1.12e-3 / period_s
    rows = one_mote(np.where((ends_s > 480) & (ends_s <= 608), 0, 1.5 * beacons), period_s)
    usual = rows["unsent"][ends_s <= 480].max()
    assert rows["unsent"][ends_s == 608] > 2 * usual
    assert rows["unsent"][-1] <= usual < rows["unsent_peak"][-1]


def test_too_few_motes_have_no_peers():
    assert not fresh_features(steady([0.01, 0.02, 0.04] * 9, 60, 3))[:, len(OWN_FEATURES) :].any()


def test_packet_counts_are_rates_and_speak_only_for_their_own_report():
    reports = steady([0.001] * 3, 60)
    reports["packets"][:2] = 0
    reports["packets"][:2, UDP_RX], reports["counted"][1] = (60, 900), 900 * STEPS_PER_S
    assert named(reports)["udp_rx_rate_slow"].tolist() == pytest.approx([65, 65, 0], abs=1)


def test_scanning_leaves_the_baseline_of_listening_alone():
    reports = steady([0.001] * 60, 10)
    reports["listen"][:10] = reports["listen"][30:40] = 10 * 32_768
    rows = named(reports)
    assert rows["scanning"][39] > 32
    assert not rows["listen_over_least"].any()


@given(st.lists(st.tuples(*[st.integers(0, 2**33)] * 4, *[st.integers(-1, 10**6)] * 3), min_size=1))
def test_any_reports_keep_the_state_in_16_bits_and_the_features_in_8(values):
    words, heard_at = np.zeros((1, averages.WORD_COUNT), np.int32), np.zeros(1)
    for value in values:
        report = np.array([(0.0, 0, *value, 0)], REPORT)
        row = features.advance(words, heard_at, features.new_survey(), report)
        assert 0 <= words.min() <= words.max() <= averages.WORD_MAX
        assert 0 <= row.min() <= row.max() <= 256
