"""The student's inputs: how far a mote's recent duty cycles stand above its own baseline.

Everything is an integer below 2^32, so that a mote can compute the same bits (`firmware/`).
Five channels are read from each report. Each has a fast, a mid and a slow average, and a
baseline, which is the lowest that the slow average has been. CPU time enters only as a ratio to
the mote's own, since it depends on the compiler and the processor.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.sleep.records import STATES
from edgewarden.jit import kernel
from edgewarden.models.model import Floats

DUTY_BITS = 17  # a duty cycle of 1 is 2^17, so a 16-bit word saturates at a half
ELAPSED_BITS = 15  # ticks are shifted down to this many bits, which leaves room for DUTY_BITS
WORD_MAX = 0xFFFF
WEIGHT_BITS = 12
LOG_BITS = 4  # 16 steps to an octave

STEPS_PER_S = 4  # time is counted in quarter seconds
LONGEST_PERIOD = 1_200 * STEPS_PER_S
TIME_CONSTANTS = (12 * STEPS_PER_S, 50 * STEPS_PER_S, 180 * STEPS_PER_S)  # fast, mid, slow
SETTLING = 150 * STEPS_PER_S  # until then the baseline is simply the slow average
# A baseline creeps up by a factor of e in 6 hours, and the floor in a day: slowly enough to
# outlast the raising of an incident, and fast enough to accept a lasting change of traffic.
CREEP_INTERVAL, BASELINE_CREEP_SHIFT, FLOOR_CREEP_SHIFT = 340 * STEPS_PER_S, 6, 8

# The channels:
TRANSMIT = 0
HEARD = 1  # listening beyond the channel checks and the mote's own wait for acknowledgements
CPU = 2
QUIET_CPU = 3  # CPU in reports with next to no sending: a flood's victim works, a bystander not
SENDING = 4  # the share of reports with any sending: retries come in bursts, replies steadily
CHANNELS = 5
ACK_WAIT_EIGHTHS = 3  # ContikiMAC listens for about 3/8 of the time that it transmits
QUIET_DUTY = 400  # 0.3%, less than most single frames cost in a 5 s report
LONG_PERIOD = 20 * STEPS_PER_S  # from here no report is that quiet, so below average will do
SENDING_DUTY, SENDING_SHIFT = 256, 7

# A mote's state is 16-bit words, all 0 at first: four for each channel, then these.
FAST, MID, SLOW, BASELINE, SPEEDS = range(5)
PEAK, PERIOD, LISTEN_FLOOR, WATCHED, WATCHED_QUIET, SINCE_CREEP, NOTHING, STATE_WORDS = range(
    CHANNELS * SPEEDS, CHANNELS * SPEEDS + 8
)
_CHANNEL_NAMES = ("transmit", "heard", "cpu", "quiet_cpu", "sending")
WORDS = (
    *(
        f"{name}_{speed}"
        for name in _CHANNEL_NAMES
        for speed in ("fast", "mid", "slow", "baseline")
    ),
    *("peak", "period", "listen_floor", "watched_all", "watched_quiet", "since_creep", "nothing"),
)
CPU_REFERENCE = QUIET_CPU * SPEEDS + BASELINE


def _level(channel: int, speed: int, unit: int) -> tuple[int, int, int]:
    return channel * SPEEDS + speed, NOTHING, unit


def _rise(channel: int, speed: int, unit: int) -> tuple[int, int, int]:
    return channel * SPEEDS + speed, channel * SPEEDS + BASELINE, unit


# A feature is log2(1 + max(word - other word, 0) / unit), and its unit is about its noise.
# A negative unit -n stands for the word CPU_REFERENCE shifted right by n, plus 1.
_DEFINITIONS = {
    "transmit_rise_fast": _rise(TRANSMIT, FAST, 256),
    "transmit_rise": _rise(TRANSMIT, MID, 256),
    "transmit_slow": _level(TRANSMIT, SLOW, 128),
    "transmit_baseline": _level(TRANSMIT, BASELINE, 128),
    "transmit_peak": (PEAK, NOTHING, 512),
    "heard_rise_fast": _rise(HEARD, FAST, 128),
    "heard_rise": _rise(HEARD, MID, 128),
    "heard_baseline": _level(HEARD, BASELINE, 64),
    "cpu_rise_fast": _rise(CPU, FAST, -3),
    "cpu_rise": _rise(CPU, MID, -3),
    "quiet_cpu_rise_fast": _rise(QUIET_CPU, FAST, -4),
    "quiet_cpu_rise": _rise(QUIET_CPU, MID, -4),
    "sending_fast": _level(SENDING, FAST, 16_384),
    "sending": _level(SENDING, MID, 16_384),
    "sending_baseline": _level(SENDING, BASELINE, 8_192),
    "period": (PERIOD, NOTHING, 5 * STEPS_PER_S),
}
FEATURES = tuple(_DEFINITIONS)
DEFINITIONS = np.array(list(_DEFINITIONS.values()))

Reports = NDArray[np.int64]  # (5, records): the ticks of `STATES`, then the period in steps
States = NDArray[np.int64]  # (motes, STATE_WORDS), each from 0 to WORD_MAX


def reports_of(records: pl.DataFrame) -> Reports:
    steps = np.floor(records["period_s"].to_numpy() * STEPS_PER_S + 0.5).astype(np.int64)
    return np.stack([*(records[name].to_numpy() for name in STATES), steps])


def mote_numbers(records: pl.DataFrame) -> tuple[list[str], NDArray[np.int64]]:
    """The motes in order of first appearance, and each record's place among them."""
    names = records["device"].unique(maintain_order=True).to_list()
    return names, records["device"].cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)


def mote_features(records: pl.DataFrame) -> Floats:
    """A row of `FEATURES` for each record of a run, in time order."""
    return fresh_features(mote_numbers(records)[1], reports_of(records))


def fresh_features(motes: NDArray[np.int64], reports: Reports) -> Floats:
    """The features of motes, numbered from 0, that have not been seen before."""
    return advance(np.zeros((motes.max(initial=0) + 1, STATE_WORDS), np.int64), motes, reports)


def advance(states: States, motes: NDArray[np.int64], reports: Reports) -> Floats:
    """Take each report into the state of its mote, and give the features that follow."""
    features = np.empty((len(motes), len(FEATURES)), np.float32)
    _advance(states, motes, reports, DEFINITIONS, features)
    return features


@kernel
def _advance(
    states: States,
    motes: NDArray[np.int64],
    reports: Reports,
    definitions: NDArray[np.int64],
    features: Floats,
) -> None:
    for row in range(len(motes)):
        state = states[motes[row]]
        elapsed, shift = reports[0, row] + reports[1, row], 0
        while elapsed >> shift >> ELAPSED_BITS:
            shift += 1
        cpu = _duty(reports[0, row], elapsed, shift)
        transmit = _duty(reports[2, row], elapsed, shift)
        listen = _duty(reports[3, row], elapsed, shift)
        period = min(max(reports[4, row], 1), LONGEST_PERIOD)

        first = state[WATCHED] == 0
        state[PERIOD] = period
        state[WATCHED] = min(state[WATCHED] + period, WORD_MAX)
        state[SINCE_CREEP] += period
        creeps = state[SINCE_CREEP] >= CREEP_INTERVAL
        floor = listen if first else state[LISTEN_FLOOR]
        if creeps:
            state[SINCE_CREEP] = 0
            floor += (floor >> FLOOR_CREEP_SHIFT) + 1
        if listen < floor:
            floor = (floor + listen) >> 1
        state[LISTEN_FLOOR] = floor = min(floor, WORD_MAX)
        usual = state[TRANSMIT * SPEEDS + SLOW] if period >= LONG_PERIOD else 0
        quiet = first or transmit <= max(QUIET_DUTY, usual)
        if quiet:
            state[WATCHED_QUIET] = min(state[WATCHED_QUIET] + period, WORD_MAX)

        heard = max(listen - floor - (ACK_WAIT_EIGHTHS * transmit >> 3), 0)
        values = (transmit, heard, cpu, cpu, min(transmit, SENDING_DUTY) << SENDING_SHIFT)
        weights = _weights(period, state[WATCHED])
        state[PEAK] = max(transmit, _approach(state[PEAK], 0, weights[MID]))
        for channel in range(CHANNELS):
            words, watched, own_weights = channel * SPEEDS, state[WATCHED], weights
            if channel == QUIET_CPU:
                watched = state[WATCHED_QUIET]
                own_weights = _weights(period, watched) if quiet else (0, 0, 0)
            for speed in range(BASELINE):
                average = state[words + speed]
                state[words + speed] = _approach(average, values[channel], own_weights[speed])
            baseline, slow = state[words + BASELINE], state[words + SLOW]
            if creeps:
                baseline += (baseline >> BASELINE_CREEP_SHIFT) + 1
            settling = watched <= max(SETTLING, period)
            state[words + BASELINE] = slow if settling else min(baseline, slow)

        for column in range(len(definitions)):
            word, other, unit = (
                definitions[column, 0],
                definitions[column, 1],
                definitions[column, 2],
            )
            if unit < 0:
                unit = (state[CPU_REFERENCE] >> -unit) + 1
            rise = max(state[word] - state[other], 0)
            features[row, column] = _log2(rise + unit) - _log2(unit)


@kernel
def _duty(ticks: int, elapsed: int, shift: int) -> int:
    return min((min(ticks, elapsed) >> shift << DUTY_BITS) // max(elapsed >> shift, 1), WORD_MAX)


@kernel
def _weights(period: int, watched: int) -> tuple[int, int, int]:
    """A report's share in each average. A young average is the plain mean of what it has seen."""
    fast, mid, slow = TIME_CONSTANTS
    whole = period << WEIGHT_BITS
    return (
        whole // min(watched, period + fast),
        whole // min(watched, period + mid),
        whole // min(watched, period + slow),
    )


@kernel
def _approach(average: int, value: int, weight: int) -> int:
    """The step is rounded up, or a slow average would stop short of its value."""
    step = (abs(value - average) * weight + (1 << WEIGHT_BITS) - 1) >> WEIGHT_BITS
    return average + step if value > average else average - step


@kernel
def _log2(value: int) -> int:
    """The place of the leading bit, then the LOG_BITS bits after it."""
    # A float32 holds exactly that: its exponent, then the top of its mantissa.
    return (np.float32(value).view(np.int32) >> 23 - LOG_BITS) - (127 << LOG_BITS)  # type: ignore[return-value]
