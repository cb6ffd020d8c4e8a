import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewarden.detectors.drone.video.frames import FrameClock

PERIOD_S = 0.04
TRUE_S = np.arange(200) * PERIOD_S
NUMBERS = np.arange(200)


def timed(stamps):
    clock = FrameClock(PERIOD_S)
    return np.array([clock.advance(stamp) for stamp in stamps])


@pytest.mark.parametrize(
    "stamps",
    [
        TRUE_S + 500,
        TRUE_S + 3600 * (NUMBERS % 50 == 49),
        TRUE_S + 3600 * (NUMBERS % 50 >= 47),
        TRUE_S + 3600 * (NUMBERS == 0),
        TRUE_S - 3600 * (NUMBERS % 50 == 49),
        TRUE_S + PERIOD_S * (NUMBERS % 5 == 3),
        TRUE_S % 4,
        TRUE_S * math.nan,
        TRUE_S * 0,
    ],
    ids=["late start", "stray", "strays", "first", "early", "repeated", "joined", "none", "stuck"],
)
def test_bad_stamps_do_not_move_the_clock(stamps):
    assert timed(stamps) == pytest.approx(TRUE_S, abs=5 * PERIOD_S)


def test_a_true_gap_is_believed():
    stamps = TRUE_S + 600 * (NUMBERS >= 100)
    assert timed(stamps)[110:] == pytest.approx(stamps[110:])


@given(st.lists(st.floats(-1e6, 1e6) | st.just(math.nan), min_size=2))
def test_time_never_goes_back(stamps):
    assert (np.diff(timed(stamps)) >= 0).all()
