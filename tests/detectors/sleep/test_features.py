import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgewarden
from edgewarden.detectors.sleep.records import STATES
from edgewarden.detectors.sleep.simulation.simulator import simulated_run
from edgewarden.detectors.sleep.stream import features
from edgewarden.detectors.sleep.stream.features import FEATURES, fresh_features, mote_features
from edgewarden.training.options import SimulateOptions


@pytest.fixture(scope="module")
def records():
    return simulated_run("attacks", SimulateOptions(), np.random.default_rng(1)).records


def one_mote(transmit, period_s):
    elapsed, ones = 32_768 * period_s, np.ones(len(transmit))
    duties = np.array([0.02 * ones, 0.98 * ones, transmit, 0.007 * ones])
    reports = np.vstack([duties * elapsed, period_s * features.STEPS_PER_S * ones])
    rows = fresh_features(np.zeros(len(ones), np.int64), reports.astype(np.int64))
    return dict(zip(FEATURES, rows.T, strict=True))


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
        model.predict(mote_features(one)) for one in (records, records.with_columns(change))
    )
    assert (before > 0).sum() > 500
    assert (before == after).mean() > 0.995


@given(st.lists(st.tuples(*[st.integers(0, 2**33)] * 4, st.integers(0, 10**6)), min_size=1))
def test_any_reports_keep_the_state_in_16_bits_and_the_features_in_8(reports):
    states = np.zeros((1, features.STATE_WORDS), np.int64)
    for report in reports:
        row = features.advance(states, np.zeros(1, np.int64), np.array(report)[:, None].copy())
        assert 0 <= states.min() <= states.max() <= features.WORD_MAX
        assert 0 <= row.min() <= row.max() <= 256
