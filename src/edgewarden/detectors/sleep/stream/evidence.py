"""Adds the student's scores up into evidence against each mote, and meters what it spends.

Evidence is a CUSUM in seconds: a report that is surely an attack adds its length, and one that
is surely normal takes as much away.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.records import CLASSES, NORMAL, UDP_FLOOD
from edgewarden.detectors.sleep.stream.features import (
    DEFINITIONS,
    FEATURES,
    LOG_BITS,
    STEPS_PER_S,
    Reports,
)
from edgewarden.jit import kernel
from edgewarden.models.model import Floats

RAISING_EVIDENCE_S = 60.0  # the default; `train` raises it for a site that needs more
# The stages of evidence, as multiples of that: enough to join an open case, to open one that
# other motes bear out, and to open one regardless.
STAGES = (0.3, 1.0, 2.0)
JOINS, OPENS, OPENS_ALONE = 1, 2, 3
_MOST_EVIDENCE = 2.0  # so a mote is cleared within two minutes of looking normal
# The chance of an attack at which evidence neither grows nor shrinks. A mote that draws what it
# always drew may be a busy relay or have a lossy link, so there the student must be surer.
# While a case is open, a drained mote needs less to be listed in it. So does a flood's victim,
# which is hardly drained, while a case or a talker shows where the flood may come from.
_UNDECIDED, _UNDECIDED_IF_STEADY, _UNDECIDED_UNDER_ATTACK = 0.3, 0.7, 0.15
# A report counts for this long at most, and a fifth of its length more: it takes two reports
# of a minute to open a case, or one of five minutes.
_LONGEST_CREDIT_S, _CREDIT_PER_S = 30.0, 0.2
DRAINED, _PLAINLY_DRAINED, _HEAVILY_DRAINED = 1.15, 1.5, 2.0  # times its usual power
ALWAYS_ON_DUTY = 0.8  # such a radio has no sleep to be denied
_LONG_ATTACK_S = 3_600.0
_RECENT_S, _USUAL_S = 50.0, 900.0
LEARNING_S = 150.0  # until then a mote's usual power is mostly that of joining the network
SILENT_S, SILENT_PERIODS = 600.0, 3

# A surge is this share of all motes but one, the sink, sending this many times what they did.
_SURGE_SHARE, _SURGE_FACTOR = 0.75, 1.8
_BEYOND_A_SURGE = 2.0  # it excuses a mote whose own rise is at most this many times the network's
_TALKER_DUTY = 0.1  # a talker sends this much, and more than all the others could have given it
_SURVEY_S, _FEWEST_TO_SURVEY = 5.0, 4
_NO_SLOT = -1
_RISE, _BASELINE = FEATURES.index("transmit_rise"), FEATURES.index("transmit_baseline")
_RISE_UNIT, _BASELINE_UNIT = DEFINITIONS[[_RISE, _BASELINE], 2].tolist()

POWER, TRANSMIT, LISTEN, METERS = range(4)  # mW, and two duty cycles
CHART_POINTS, _CHART_STEP_S = 48, 30.0
_CLASSES = len(CLASSES)

MOTE = np.dtype(
    [
        *[
            (name, np.float64)
            for name in ("last_seen", "last_charted", "period_s", "seen_s", "usual_s")
        ],
        ("recent", np.float64, METERS),
        ("usual", np.float64, METERS),  # frozen while there is evidence
        ("evidence_s", np.float64),
        # Since the evidence last began to grow:
        ("onset", np.float64),
        ("votes_s", np.float64, _CLASSES),
        ("metered", np.float64, METERS + 1),  # each meter times seconds, then the seconds
        ("drained", np.float64, METERS + 1),  # the same, up to the last report that looked bad
        ("score", np.float64),
        ("chart", np.float64, (2, CHART_POINTS)),  # a ring of times and of powers
        *[(name, np.float64) for name in ("transmit_rise", "transmit_baseline")],  # features
        *[(name, np.int64) for name in ("charted", "stage", "alerting")],
    ]
)
FLEET = np.dtype(
    [
        *[(name, np.float64) for name in ("checked", "surge", "review", "raising_s", "full_until")],
        *[(name, np.int64) for name in ("sink", "has_talker")],
    ]
)


@kernel
def accumulate(
    motes: NDArray[Any],
    fleets: NDArray[Any],
    start: int,
    slots: NDArray[np.int64],
    times: NDArray[np.float64],
    reports: Reports,
    features: Floats,
    scores: Floats,
    state_mw: NDArray[np.float64],
) -> int:
    """Take in reports from `start`. Returns the first that a case must hear of, or their count.

    That is a mote reaching a new stage, a mote in a case being cleared, or a review falling due.
    """
    fleet = fleets[0]
    for row in range(start, len(slots)):
        mote, now = motes[slots[row]], times[row]
        per_tick = 1 / max(reports[0, row] + reports[1, row], 1)
        power = 0.0
        for state in range(len(state_mw)):
            power += state_mw[state] * reports[state, row] * per_tick
        meters = (power, reports[2, row] * per_tick, reports[3, row] * per_tick)
        _meter(mote, now, max(reports[4, row], 1) / STEPS_PER_S, meters)
        mote.transmit_rise, mote.transmit_baseline = features[row, _RISE], features[row, _BASELINE]

        sleeps = meters[TRANSMIT] + meters[LISTEN] < ALWAYS_ON_DUTY
        chance = 1.0 - scores[row, NORMAL] if sleeps else 0.0
        under_attack, if_steady = fleet.review < np.inf, _UNDECIDED_IF_STEADY
        doubtful = chance > _UNDECIDED_UNDER_ATTACK and not mote.alerting
        if doubtful and abs(now - fleet.checked) >= _SURVEY_S:
            _survey(motes, fleet, now)
        if doubtful and 2 * scores[row, UDP_FLOOD] > chance:
            if slots[row] == fleet.sink:  # a busy network's reports flood it all the time
                if_steady = 1.0
            elif under_attack or fleet.has_talker:
                if_steady = _UNDECIDED_UNDER_ATTACK
        gain_s = _gain_s(mote, chance, sleeps, under_attack, if_steady)
        if doubtful and _transmit_factor(mote) <= _BEYOND_A_SURGE * fleet.surge:
            gain_s = -abs(gain_s)
        if mote.evidence_s == 0:
            mote.onset, mote.score = now - mote.period_s, 0.0
            for label in range(_CLASSES):
                mote.votes_s[label] = 0.0
        mote.evidence_s = min(max(mote.evidence_s + gain_s, 0.0), _MOST_EVIDENCE * fleet.raising_s)

        if mote.evidence_s == 0:
            _rest(mote, sleeps and not mote.alerting)
            if mote.alerting:
                return row
        else:
            for label in range(_CLASSES):
                mote.votes_s[label] += mote.period_s * scores[row, label]
            if gain_s >= 0:
                share = mote.period_s / min(mote.metered[METERS], mote.period_s + _RECENT_S)
                mote.score += (chance - mote.score) * share
                for meter in range(METERS + 1):
                    mote.drained[meter] = mote.metered[meter]
            before = mote.stage
            for stage in range(before, len(STAGES)):
                mote.stage += mote.evidence_s >= STAGES[stage] * fleet.raising_s
            if mote.stage > before and not mote.alerting:
                return row
        if now >= fleet.review:
            return row
    return len(slots)


@kernel
def _meter(mote: Any, now: float, period_s: float, meters: tuple[float, float, float]) -> None:
    mote.last_seen, mote.period_s = now, period_s
    mote.seen_s += period_s
    mote.metered[METERS] += period_s
    share = period_s / min(mote.seen_s, period_s + _RECENT_S)
    for meter in range(METERS):
        mote.recent[meter] += (meters[meter] - mote.recent[meter]) * share
        mote.metered[meter] += meters[meter] * period_s
    if abs(now - mote.last_charted) >= _CHART_STEP_S:
        mote.last_charted = mote.chart[0, mote.charted % CHART_POINTS] = now
        mote.chart[1, mote.charted % CHART_POINTS] = mote.recent[POWER]
        mote.charted += 1


@kernel
def _gain_s(mote: Any, chance: float, sleeps: bool, under_attack: bool, if_steady: float) -> Any:
    drain = mote.recent[POWER] / mote.usual[POWER] if mote.usual_s >= LEARNING_S else 1.0
    undecided = _UNDECIDED if mote.alerting or drain >= DRAINED else if_steady
    if under_attack and not mote.alerting and drain >= _PLAINLY_DRAINED:
        undecided = _UNDECIDED_UNDER_ATTACK
    credit_s = min(mote.period_s, _LONGEST_CREDIT_S + _CREDIT_PER_S * mote.period_s)
    gain_s = credit_s * (chance - undecided) / (1 - undecided if chance > undecided else undecided)
    if not mote.alerting or gain_s >= 0:
        return gain_s
    # The student's baseline accepts any load in the end, but the battery does not.
    if sleeps and drain >= _HEAVILY_DRAINED and mote.metered[METERS] >= _LONG_ATTACK_S:
        return 0.0
    return gain_s if drain >= _PLAINLY_DRAINED else 2 * gain_s


@kernel
def _rest(mote: Any, was_ordinary: bool) -> None:
    """There is no evidence left. What was metered under a passing doubt was usual after all."""
    seconds, mote.stage = mote.metered[METERS], 0
    if was_ordinary:
        # A young baseline leans on its later reports, to forget the joining of the network.
        share = 1 / (seconds + min(mote.usual_s / 3, _USUAL_S))
        mote.usual_s += seconds
        for meter in range(METERS):
            mote.usual[meter] += (mote.metered[meter] - mote.usual[meter] * seconds) * share
    for meter in range(METERS + 1):
        mote.metered[meter] = 0.0


@kernel
def _transmit_factor(mote: Any) -> Any:
    """How many times its baseline the mote transmits, from the features' logarithms."""
    rise = _RISE_UNIT * (2 ** (mote.transmit_rise / 2**LOG_BITS) - 1)
    return 1 + rise / (_BASELINE_UNIT * 2 ** (mote.transmit_baseline / 2**LOG_BITS))


@kernel
def _survey(motes: NDArray[Any], fleet: Any, now: float) -> None:
    """Compare the motes' sending, to find the sink, a talker, and the factor of a surge or 0."""
    reporting, risen, reciprocals = 0, 0, 0.0
    sink, least, most, total = _NO_SLOT, np.inf, 0.0, 0.0
    for slot in range(len(motes)):
        mote = motes[slot]
        if mote.seen_s and now - mote.last_seen < max(SILENT_S, SILENT_PERIODS * mote.period_s):
            sent, factor = mote.recent[TRANSMIT], _transmit_factor(mote)
            reporting, most, total = reporting + 1, max(most, sent), total + sent
            if sent < least:
                sink, least = slot, sent
            if factor >= _SURGE_FACTOR:
                risen, reciprocals = risen + 1, reciprocals + 1 / factor
    fleet.checked, fleet.sink, fleet.has_talker, fleet.surge = now, _NO_SLOT, 0, 0.0
    if reporting >= _FEWEST_TO_SURVEY:
        fleet.sink, fleet.has_talker = sink, most > max(_TALKER_DUTY, total - most)
        if risen >= _SURGE_SHARE * (reporting - 1):
            fleet.surge = risen / reciprocals  # a harmonic mean, which a few victims hardly move
