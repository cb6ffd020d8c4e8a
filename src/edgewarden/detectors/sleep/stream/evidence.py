"""Adds the model's scores up into evidence against each mote, and meters what it spends.

Evidence is a CUSUM in seconds: a report that is surely an attack adds its length, and one that
is surely normal takes as much away.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.records import CLASSES, NORMAL
from edgewarden.detectors.sleep.stream.reports import COUNTS, STEPS_PER_S, UDP_RX, Reports
from edgewarden.jit import device_function, kernel
from edgewarden.models.model import Floats

RAISING_EVIDENCE_S = 60.0  # the default; `train` raises it for a site that needs more
# The stages of evidence, as multiples of that: enough to join an open incident, to open one, and
# to open a second one. An attack congests the network, which makes its bystanders look attacked.
STAGES = (0.4, 1.0, 2.0)
JOINS, OPENS, OPENS_ANOTHER = 1, 2, 3
# The chance of an attack at which evidence neither grows nor shrinks. It is lower for a mote in
# an incident, so that one attack stays one incident. It is higher for one that does what it
# always did and has no packet counts to show, since it may be a busy relay or have a bad link.
_UNDECIDED, _UNDECIDED_IF_ALERTING, _UNDECIDED_IF_STEADY = 0.5, 0.25, 0.65
_BUSIER = 2.0  # times its usual sending, which under TSCH hardly shows in its power
# A report counts for this long at most, and a fifth of its length more: it takes two reports
# of a minute to open an incident, or one of five minutes.
_LONGEST_CREDIT_S, _CREDIT_PER_S = 30.0, 0.2
_TRUST_WHILE_NEW = 0.5  # the chatter of joining a network can pass for an attack
_LONGEST_GAP_S = 300.0  # of lost reports, for which a mote's own verdict may speak
DRAINED, _RAISED, _HEAVILY_DRAINED = 1.15, 1.3, 2.0  # times its usual power
_LONG_ATTACK_S = 3_600.0
_RECENT_S, _USUAL_S, _USUAL_IF_HEAVY_S, _WEEK_S = 50.0, 900.0, 6 * 3_600.0, 7 * 86_400.0
LEARNING_S = 150.0  # until then a mote's usual power is mostly that of joining the network

ALWAYS_ON_DUTY = 0.8  # of the radio or the CPU: it does not sleep
# Time awake beyond the usual is a second CUSUM. It allows a twentieth of the time, so a mote that
# keeps losing its network adds up, and one that rejoins once does not.
SLEEPLESS_S, _MOST_SLEEPLESS_S, _AWAKE_ALLOWANCE = 300.0, 330.0, 0.05
SILENT_S, SILENT_PERIODS = 600.0, 5

POWER, TRANSMIT, LISTEN, METERS = range(4)  # mW, and two duty cycles
CHART_POINTS, _CHART_STEP_S = 48, 30.0
_CLASSES = len(CLASSES)

MOTE = np.dtype(
    [
        *[(name, np.float64) for name in ("first_seen", "last_seen", "seen_s", "usual_s")],
        *[(name, np.float64) for name in ("period_s", "longest_period_s", "last_charted")],
        ("recent", np.float64, METERS),
        ("usual", np.float64, METERS),  # frozen while there is evidence
        ("weekly_mw", np.float64),  # the usual power, averaged over a week
        ("rates", np.float32, COUNTS),  # of recent packets, a second; below 0 if not counted
        ("evidence_s", np.float64),
        # Since the evidence last began to grow:
        ("onset", np.float64),
        ("votes_s", np.float64, _CLASSES),
        ("metered", np.float64, METERS + 1),  # each meter times seconds, then the seconds
        # The same, up to the last report that looked bad, and that report's figures:
        ("drained", np.float64, METERS + 1),
        ("attacked_rates", np.float32, COUNTS),
        ("score", np.float64),
        ("sleepless_s", np.float64),
        # Since that last began to grow, up to the last report that added to it:
        *[(name, np.float64) for name in ("woke", "last_awake", "awake_s", "awake_mj")],
        ("chart", np.float64, (2, CHART_POINTS)),  # a ring of times and of powers
        *[(name, np.int64) for name in ("charted", "stage")],
        *[(name, np.bool_) for name in ("alerting", "draining", "silent")],  # in such an incident
        *[(name, np.bool_) for name in ("cpu_sleeps", "alarmed")],
    ]
)
FLEET = np.dtype(
    [
        *[(name, np.float64) for name in ("now", "last_report", "review", "raising_s")],
        ("outage_end", np.float64),  # silence counts only from here
        ("full_until", np.float64),
    ]
)


@kernel
def accumulate(
    motes: NDArray[Any],
    fleets: NDArray[Any],
    start: int,
    reports: Reports,
    scores: Floats,
    state_mw: NDArray[np.float64],
) -> int:
    """Take in reports from `start`. Returns the first that may change an incident, or their count.

    That is one at which a mote's evidence or state crosses a limit, or a review falls due.
    """
    fleet = fleets[0]
    for row in range(start, len(reports)):
        report = reports[row]
        mote, now = motes[report.mote], report.time
        # Where the whole log pauses, no one mote is at fault.
        if now - fleet.last_report >= max(SILENT_S / 2, 2 * mote.longest_period_s):
            fleet.outage_end = max(fleet.outage_end, now)
        fleet.now = fleet.last_report = now
        spoken_for_s = report.counted / STEPS_PER_S
        if report.alarmed and mote.seen_s:
            spoken_for_s = max(spoken_for_s, min(now - mote.last_seen, _LONGEST_GAP_S))
        meters, awake = _meter(mote, report, state_mw)

        chance = 1.0 - scores[row, NORMAL]
        gain_s = _gain_s(mote, chance, spoken_for_s, meters)
        if mote.evidence_s == 0:
            mote.onset, mote.score = now - max(mote.period_s, spoken_for_s), 0.0
            for label in range(_CLASSES):
                mote.votes_s[label] = 0.0
        mote.evidence_s = min(max(mote.evidence_s + gain_s, 0.0), STAGES[-1] * fleet.raising_s)
        has_news = mote.silent | _note_wakefulness(mote, awake, meters[POWER])
        if mote.evidence_s == 0:
            is_usual = awake < _AWAKE_ALLOWANCE and not _is_always_on(meters)
            _rest(mote, is_usual and not mote.alerting)
            has_news |= mote.alerting
        else:
            for label in range(_CLASSES):
                mote.votes_s[label] += mote.period_s * scores[row, label]
            looks_bad = chance > _UNDECIDED or gain_s == 0
            has_news |= _note_evidence(mote, chance, looks_bad, fleet.raising_s)
        if has_news or now >= fleet.review:
            return row
    return len(reports)


@device_function
def _meter(mote: Any, report: Any, state_mw: NDArray[np.float64]) -> tuple[Any, float]:
    """Returns the report's meters, and the share of it that the mote was awake beyond its habit."""
    now, period_s = report.time, report.period / STEPS_PER_S
    per_tick = 1 / max(report.cpu + report.lpm, 1)
    cpu, transmit, listen = (
        report.cpu * per_tick,
        report.transmit * per_tick,
        report.listen * per_tick,
    )
    # Some platforms book all their time as CPU. It is taken as sleep until they show otherwise.
    mote.cpu_sleeps |= cpu < ALWAYS_ON_DUTY
    cpu *= mote.cpu_sleeps
    power = state_mw[0] * cpu + state_mw[1] * (1 - cpu) + state_mw[2] * transmit
    meters = (power + state_mw[3] * listen, transmit, listen)

    if not mote.seen_s:
        mote.first_seen = now
    mote.last_seen, mote.period_s, mote.alarmed = now, period_s, report.alarmed
    mote.longest_period_s = max(mote.longest_period_s, period_s)
    mote.seen_s += period_s
    mote.metered[METERS] += period_s
    share = period_s / min(mote.seen_s, period_s + _RECENT_S)
    for meter in range(METERS):
        mote.recent[meter] += (meters[meter] - mote.recent[meter]) * share
        mote.metered[meter] += meters[meter] * period_s
    for counter in range(COUNTS):
        rate, before = report.packets[counter] * STEPS_PER_S / report.counted, mote.rates[counter]
        mote.rates[counter] = rate if min(rate, before) < 0 else before + (rate - before) * share
    if abs(now - mote.last_charted) >= _CHART_STEP_S:
        mote.last_charted = mote.chart[0, mote.charted % CHART_POINTS] = now
        mote.chart[1, mote.charted % CHART_POINTS] = mote.recent[POWER]
        mote.charted += 1

    if mote.usual_s < LEARNING_S:
        return meters, 0.0
    return meters, cpu if cpu >= ALWAYS_ON_DUTY else max(listen - mote.usual[LISTEN] - transmit, 0)


@device_function
def _is_always_on(meters: Any) -> Any:
    return meters[TRANSMIT] + meters[LISTEN] >= ALWAYS_ON_DUTY


@device_function
def _gain_s(mote: Any, chance: float, spoken_for_s: float, meters: Any) -> Any:
    # A mote that scans for its network shows neither an attack nor the end of one.
    if _is_always_on(meters):
        return 0.0 if mote.alerting else -_AWAKE_ALLOWANCE * mote.period_s
    is_steady = (
        mote.usual_s >= LEARNING_S
        and mote.recent[POWER] < DRAINED * mote.usual[POWER]
        and mote.recent[TRANSMIT] < _BUSIER * mote.usual[TRANSMIT]
    )
    undecided = _UNDECIDED_IF_STEADY if is_steady and mote.rates[UDP_RX] < 0 else _UNDECIDED
    undecided = _UNDECIDED_IF_ALERTING if mote.alerting else undecided
    if chance > undecided:
        trust = _TRUST_WHILE_NEW if mote.seen_s < LEARNING_S else 1.0
        return trust * _credit_s(spoken_for_s) * (chance - undecided) / (1 - undecided)
    # The model's baseline accepts any load in the end, but the battery does not.
    is_drained = mote.usual_s and mote.recent[POWER] >= _HEAVILY_DRAINED * mote.usual[POWER]
    if mote.alerting and is_drained and mote.metered[METERS] >= _LONG_ATTACK_S:
        return 0.0
    return _credit_s(mote.period_s) * (chance - undecided) / undecided


@device_function
def _credit_s(seconds: float) -> float:
    return min(seconds, _LONGEST_CREDIT_S + _CREDIT_PER_S * seconds)


@device_function
def _note_evidence(mote: Any, chance: float, looks_bad: bool, raising_s: float) -> Any:
    """Returns whether a mote that is in no incident has reached a new stage."""
    if looks_bad:
        share = mote.period_s / min(mote.metered[METERS], mote.period_s + _RECENT_S)
        mote.score += (chance - mote.score) * share
        for meter in range(METERS + 1):
            mote.drained[meter] = mote.metered[meter]
        for counter in range(COUNTS):
            mote.attacked_rates[counter] = mote.rates[counter]
    before = mote.stage
    for stage in range(before, len(STAGES)):
        mote.stage += mote.evidence_s >= STAGES[stage] * raising_s
    return mote.stage > before and not mote.alerting


@device_function
def _note_wakefulness(mote: Any, awake: float, power_mw: float) -> Any:
    """Returns whether the mote has stopped sleeping, or has gone back to it."""
    gain_s = mote.period_s * (awake - _AWAKE_ALLOWANCE)
    if gain_s > 0:
        if not mote.sleepless_s:
            mote.woke, mote.awake_s, mote.awake_mj = mote.last_seen - mote.period_s, 0.0, 0.0
        mote.last_awake = mote.last_seen
        mote.awake_s += mote.period_s * awake
        mote.awake_mj += mote.period_s * (power_mw - mote.usual[POWER])
    elif mote.draining:
        gain_s = -mote.period_s
    mote.sleepless_s = min(max(mote.sleepless_s + gain_s, 0.0), _MOST_SLEEPLESS_S)
    if mote.draining:
        return mote.sleepless_s == 0
    if mote.alerting:  # its drain has a cause, and an incident
        mote.sleepless_s = 0.0
    return mote.sleepless_s >= SLEEPLESS_S


@device_function
def _rest(mote: Any, was_usual: bool) -> None:
    """There is no evidence left. What was metered under a passing doubt was usual after all."""
    seconds, mote.stage = mote.metered[METERS], 0
    if was_usual:
        # A young baseline leans on its later reports, to forget the joining of the network.
        share = 1 / (seconds + min(mote.usual_s / 3, _USUAL_S))
        if mote.usual_s >= LEARNING_S and mote.recent[POWER] >= _RAISED * mote.usual[POWER]:
            # This may be an attack that has yet to show, or the work of sending or relaying one.
            is_heavy = mote.recent[POWER] >= _HEAVILY_DRAINED * mote.usual[POWER]
            share = 1 / (seconds + (_USUAL_IF_HEAVY_S if is_heavy else _USUAL_S))
        mote.usual_s += seconds
        for meter in range(METERS):
            mote.usual[meter] += (mote.metered[meter] - mote.usual[meter] * seconds) * share
        weekly_mw = mote.weekly_mw or mote.usual[POWER]
        share = seconds / min(mote.usual_s, seconds + _WEEK_S)
        mote.weekly_mw = weekly_mw + (mote.usual[POWER] - weekly_mw) * share
    for meter in range(METERS + 1):
        mote.metered[meter] = 0.0
