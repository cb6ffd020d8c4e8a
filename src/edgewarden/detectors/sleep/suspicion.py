"""Adds the student's scores up into evidence against each mote, and meters what it spends.

Evidence is a CUSUM in seconds: a report that is surely an attack adds its length, and one that
is surely normal takes as much away.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.features import FEATURES, LOG_BITS, STEPS_PER_S, Reports
from edgewarden.detectors.sleep.records import CLASSES, NORMAL
from edgewarden.jit import kernel
from edgewarden.models.model import Floats

RAISING_EVIDENCE_S = 40.0  # the default; `train` raises it for a site that needs more
# The stages of evidence, as multiples of that: enough to join an open case, to open one, and to
# open a second one beside it.
STAGES = (0.5, 1.0, 2.0)
JOINS, OPENS, OPENS_ANOTHER = 1, 2, 3
_MOST_EVIDENCE = 2.5  # so a mote is cleared within two minutes of looking normal
_UNDECIDED = 0.5  # the chance of an attack at which evidence neither grows nor shrinks
_LONGEST_CREDIT_S = 30.0  # so that one report, however long, opens no case
_STEADY_CREDIT = 0.5  # a mote that draws what it always drew may be a busy relay
_DRAINED, _HEAVILY_DRAINED = 1.15, 2.0  # times its usual power
ALWAYS_ON_DUTY = 0.8  # such a radio has no sleep to be denied
_RECENT_S, _USUAL_S = 50.0, 900.0
LEARNING_S = 150.0  # until then a mote's usual power is mostly that of joining the network
SILENT_S, SILENT_PERIODS = 600.0, 3

# A surge is this share of all motes but one, the sink, sending at least twice what they did.
_SURGE_SHARE, _FEWEST_FOR_A_SURGE, _SURGE_CHECK_S = 0.75, 4, 5.0
_RISE, _BASELINE = FEATURES.index("transmit_rise"), FEATURES.index("transmit_baseline")
_RISEN_MARGIN = -(1 << LOG_BITS) // 2

POWER, TRANSMIT, LISTEN, METERS = range(4)  # mW, and two duty cycles
CHART_POINTS, _CHART_STEP_S = 48, 30.0
_CLASSES = len(CLASSES)

MOTE = np.dtype(
    [
        *[(name, np.float64) for name in ("last_seen", "period_s", "seen_s", "usual_s")],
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
        *[(name, np.int64) for name in ("charted", "stage", "in_case", "risen")],
    ]
)
FLEET = np.dtype([(name, np.float64) for name in ("checked", "surging", "review", "raising_s")])


@kernel
def weigh(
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
        period_s = max(reports[4, row], 1) / STEPS_PER_S
        per_tick = 1 / max(reports[0, row] + reports[1, row], 1)
        power = 0.0
        for state in range(len(state_mw)):
            power += state_mw[state] * reports[state, row] * per_tick
        meters = (power, reports[2, row] * per_tick, reports[3, row] * per_tick)
        mote.last_seen, mote.period_s = now, period_s
        mote.seen_s += period_s
        share = period_s / min(mote.seen_s, period_s + _RECENT_S)
        for meter in range(METERS):
            mote.recent[meter] += (meters[meter] - mote.recent[meter]) * share
        mote.risen = features[row, _RISE] - features[row, _BASELINE] >= _RISEN_MARGIN
        if abs(now - mote.chart[0, (mote.charted - 1) % CHART_POINTS]) >= _CHART_STEP_S:
            mote.chart[0, mote.charted % CHART_POINTS] = now
            mote.chart[1, mote.charted % CHART_POINTS] = mote.recent[POWER]
            mote.charted += 1

        chance = 0.0 if meters[LISTEN] >= ALWAYS_ON_DUTY else 1.0 - scores[row, NORMAL]
        gain_s = (chance - _UNDECIDED) / (1 - _UNDECIDED) * min(period_s, _LONGEST_CREDIT_S)
        drain = mote.recent[POWER] / mote.usual[POWER] if mote.usual_s >= LEARNING_S else 1.0
        if mote.in_case:
            # The student's baseline accepts any load in the end, but the battery does not.
            if drain >= _HEAVILY_DRAINED and meters[LISTEN] < ALWAYS_ON_DUTY:
                gain_s = max(gain_s, 0.0)
        elif gain_s > 0:
            if abs(now - fleet.checked) >= _SURGE_CHECK_S:
                fleet.checked, fleet.surging = now, _is_surging(motes, now)
            if fleet.surging:
                gain_s = -gain_s
            elif drain < _DRAINED:
                gain_s *= _STEADY_CREDIT

        if mote.evidence_s == 0 and gain_s > 0:
            mote.onset, mote.score = now - period_s, 0.0
            for label in range(_CLASSES):
                mote.votes_s[label] = 0.0
            for meter in range(METERS + 1):
                mote.metered[meter] = 0.0
        mote.evidence_s = min(max(mote.evidence_s + gain_s, 0.0), _MOST_EVIDENCE * fleet.raising_s)
        if mote.evidence_s > 0:
            for meter in range(METERS + 1):
                mote.metered[meter] += period_s * (meters[meter] if meter < METERS else 1.0)
                if gain_s >= 0:
                    mote.drained[meter] = mote.metered[meter]
            for label in range(_CLASSES):
                mote.votes_s[label] += period_s * scores[row, label]
            mote.score += (
                (chance - mote.score) * period_s / min(mote.metered[METERS], period_s + _RECENT_S)
            )
        elif meters[LISTEN] < ALWAYS_ON_DUTY:
            mote.usual_s += period_s
            # A young baseline leans on its later reports, to forget the joining of the network.
            share = period_s / min(period_s + (mote.usual_s - period_s) / 3, period_s + _USUAL_S)
            for meter in range(METERS):
                mote.usual[meter] += (meters[meter] - mote.usual[meter]) * share

        if mote.evidence_s == 0:
            mote.stage = 0
            if mote.in_case:
                return row
        elif not mote.in_case:
            before = mote.stage
            for stage in range(len(STAGES)):
                if mote.evidence_s >= STAGES[stage] * fleet.raising_s:
                    mote.stage = max(mote.stage, stage + 1)
            if mote.stage > before:
                return row
        if now >= fleet.review:
            return row
    return len(slots)


@kernel
def _is_surging(motes: NDArray[Any], now: float) -> bool:
    reporting = risen = 0
    for slot in range(len(motes)):
        mote = motes[slot]
        if mote.seen_s and now - mote.last_seen < max(SILENT_S, SILENT_PERIODS * mote.period_s):
            reporting += 1
            risen += mote.risen
    return reporting >= _FEWEST_FOR_A_SURGE and risen >= _SURGE_SHARE * (reporting - 1)
