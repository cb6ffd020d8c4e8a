"""A gateway's receptions against what is due.

A CUSUM tests their count against a fall to a fifth. Steady devices that are overdue, frames that
only its neighbours heard and a rise in its noise can each add to that evidence, but at most
double it: none of them alone shows that the gateway as a whole hears less.
"""

import math

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream.bits import count_bits
from edgewarden.detectors.lorawan.stream.gateway_state import DUE_MINUTES, PROFILE_HOURS
from edgewarden.detectors.lorawan.stream.layout import ACCEPT_AFTER_S, LEARNING_UPLINKS, Record
from edgewarden.detectors.lorawan.stream.noise import HOLD_NATS as NOISY_NATS
from edgewarden.jit import device_function

KEPT = 0.2  # the share of its receptions that an impaired gateway is taken to keep
LEAST_DROP_S = 3 * MINUTE_S  # anything shorter is not worth waking for
LEAST_RATE_HZ = 10 / HOUR_S
SETTLED_S = 1.5 * HOUR_S
MEMORY_S, MEMORY_FRAMES = HOUR_S, 100.0  # of the usual rate: whichever is longer
UNDECIDED_FRAMES = 150.0  # a fall that is not plain after this many were due is a mild one
TALKATIVE_INTERVALS = 3.0  # so that no device makes more than a third of the count
SENDERS = 8  # with fewer, a partial fall may be their own doing
SURGE_MARGIN, SURGE_S = 1.2, 6 * HOUR_S  # what is due takes this long to grow by a factor of e
DAILY_MARGIN = 2.0  # no more is due than this many times what this hour brought on recent days

# Chance alone passes h nats about once in e^h receptions. The bar is this plus ln(a day's).
ALARM_NATS = 5.6
BUSY_HZ, QUIET_NATS = 400 / HOUR_S, 5.0  # less traffic is burstier: more nats for each factor of e
GAP_NATS = 10.0  # one gap is an outage, however long
NOTABLE_NATS, RECOVERING_NATS, CEILING_NATS = 4.0, 8.0, 15.0
HABIT_MARGIN, HABIT_MEMORY_S, FLAPPING_S = 1.5, 7 * DAY_S, 2 * HOUR_S

BEST_DELIVERY = 0.95  # collisions can take any frame


@device_function
def note_frame(gateway: Record, device_slot: int, now: float) -> bool:
    """Account for an intact reception. Returns whether it counts, as no talkative device's does."""
    drop = gateway.drop
    drop.recent.frames += 1
    apart_s = TALKATIVE_INTERVALS / max(drop.lasting_hz, LEAST_RATE_HZ / TALKATIVE_INTERVALS)
    for place in range(2):
        if drop.latest[place] == device_slot and 0 <= now - drop.latest_at[place] < apart_s:
            return False
    drop.latest[1], drop.latest_at[1] = drop.latest[0], drop.latest_at[0]
    drop.latest[0], drop.latest_at[0] = device_slot, now
    drop.profile[int(now // HOUR_S) % PROFILE_HOURS] += 1
    if not drop.alerting:
        gap_s = now - drop.counted_at
        drop.idle_s = max(gap_s, drop.idle_s * (1 - gap_s / HABIT_MEMORY_S))
    _add_gap(drop, now)
    drop.level += math.log(KEPT)
    drop.recent.counted += 1
    if drop.alerting:
        drop.level = min(drop.level, CEILING_NATS)
    elif drop.level <= 0 or drop.rate_hz * drop.recent.span_s > UNDECIDED_FRAMES:
        _learn_excursion(drop, now > gateway.began + SETTLED_S)
        restart(drop, now)
    return True


@device_function
def _add_gap(drop: Record, now: float) -> None:
    step = (1 - KEPT) * drop.rate_hz * (now - drop.counted_at)
    drop.level += step
    drop.worst, drop.peak = max(drop.worst, step), max(drop.peak, drop.level)
    drop.recent.span_s += now - drop.counted_at
    drop.counted_at = now


@device_function
def _learn_excursion(drop: Record, settled: bool) -> None:
    span_s = drop.recent.span_s
    memory_s = max(MEMORY_S, MEMORY_FRAMES * drop.usual.span_s / (drop.usual.counted + 1))
    _blend(drop.usual, memory_s / (memory_s + span_s), drop.recent, 1.0)
    rate_hz = drop.usual.counted / (drop.usual.span_s + 1)
    if settled and drop.usual.counted > MEMORY_FRAMES / 2 and drop.lasting_hz:
        rate_hz = min(rate_hz, drop.lasting_hz * (1 + span_s / SURGE_S))
    drop.lasting_hz = rate_hz
    drop.habit = max(drop.habit * (1 - span_s / HABIT_MEMORY_S), drop.evidence)


@device_function
def restart(drop: Record, now: float) -> None:
    """Begin an excursion of the CUSUM, and fix the rate that it expects."""
    drop.start = drop.counted_at = now
    drop.level = drop.peak = drop.worst = drop.evidence = drop.rate_hz = 0.0
    _blend(drop.recent, 0.0, drop.usual, 0.0)
    if drop.usual.counted >= LEARNING_UPLINKS:
        yesterday, before = _profile_hz(drop, now - DAY_S), _profile_hz(drop, now - 2 * DAY_S)
        daily_hz = min(yesterday, before) if yesterday < math.inf else 0.0
        drop.rate_hz = min(
            drop.usual.counted / (drop.usual.span_s + 1),
            max(SURGE_MARGIN * drop.lasting_hz, daily_hz),
            DAILY_MARGIN * max(yesterday, before),
        )


@device_function
def _profile_hz(drop: Record, time: float) -> float:
    """The rate in that hour or the next, whichever is lower."""
    hour = int(time // HOUR_S)
    counts = drop.profile[hour % PROFILE_HOURS], drop.profile[(hour + 1) % PROFILE_HOURS]
    return float(min(counts) / HOUR_S)


@device_function
def _blend(tally: Record, keep: float, other: Record, add: float) -> None:
    tally.span_s = keep * tally.span_s + add * other.span_s
    tally.frames = keep * tally.frames + add * other.frames
    tally.counted = keep * tally.counted + add * other.counted
    tally.damaged = keep * tally.damaged + add * other.damaged
    tally.due = keep * tally.due + add * other.due
    tally.overdue = keep * tally.overdue + add * other.overdue
    tally.shared = keep * tally.shared + add * other.shared
    tally.missed = keep * tally.missed + add * other.missed


@device_function
def pass_time(drop: Record, now: float, watched: bool) -> None:
    """Count the frames that have become overdue. Time that was not `watched` proves nothing."""
    minute = int(now // MINUTE_S)
    watched = watched and minute >= drop.minute > 0
    if minute == drop.minute and watched:
        return
    passed = minute - drop.minute if watched else DUE_MINUTES
    for back in range(min(passed, DUE_MINUTES)):
        at = (minute - back) % DUE_MINUTES
        drop.recent.due += watched * drop.due[at]
        drop.recent.overdue += watched * drop.due[at]
        drop.due[at] = 0
    hour = minute // 60
    for back in range(min(hour - drop.minute // 60, PROFILE_HOURS)):
        drop.profile[(hour - back) % PROFILE_HOURS] = 0.0
    if not watched:
        for back in range(min(hour - int(drop.counted_at // HOUR_S) + 1, PROFILE_HOURS)):
            drop.profile[(hour - back) % PROFILE_HOURS] = math.inf
    drop.minute = minute


@device_function
def notable_at(drop: Record) -> float:
    """From when the test is worth a look at every sweep, if nothing more is received."""
    if drop.alerting or drop.rate_hz < LEAST_RATE_HZ:
        return math.inf
    wait_s = (NOTABLE_NATS - drop.level) / ((1 - KEPT) * drop.rate_hz)
    return float(max(drop.start + LEAST_DROP_S, drop.counted_at + wait_s))


@device_function
def has_dropped(gateway: Record, now: float) -> bool:
    drop, noise = gateway.drop, gateway.noise
    pass_time(drop, now, True)
    idle_s = now - drop.counted_at
    step = (1 - KEPT) * drop.rate_hz * idle_s
    level, worst = drop.level + step, max(drop.worst, step)
    gap, rest = min(worst, GAP_NATS), max(level - worst, 0.0)
    usual, recent = drop.usual, drop.recent
    more = _missing_nats(recent.due, recent.overdue, usual.due, usual.overdue)
    more += _missing_nats(recent.shared, recent.missed, usual.shared, usual.missed)
    online = gateway.heard - drop.counted_at > max(LEAST_DROP_S - MINUTE_S, idle_s / 2)
    if online and (more > GAP_NATS or idle_s > HABIT_MARGIN * drop.idle_s):
        gap, rest = 0.0, level  # this gap is no outage: its statistics or damaged frames go on
    elif step > level / 2 and idle_s > MINUTE_S:
        return False  # it may be offline, or its devices may all send at once
    elif count_bits(gateway.senders) < SENDERS and noise.level < NOISY_NATS:
        return False
    evidence = gap + rest + min(more + noise.level, rest)
    drop.evidence = max(drop.evidence, evidence)
    rate_hz = max(drop.rate_hz, BUSY_HZ)
    bar = math.log(DAY_S * rate_hz) + ALARM_NATS + QUIET_NATS * math.log(rate_hz / drop.rate_hz)
    if drop.habit > bar:
        bar = HABIT_MARGIN * drop.habit
    goes_on = level > drop.peak - RECOVERING_NATS
    return bool(evidence > bar and goes_on and drop.start > gateway.began + SETTLED_S)


@device_function
def _missing_nats(
    frames: float, missing: float, usual_frames: float, usual_missing: float
) -> float:
    if usual_frames < LEARNING_UPLINKS:
        return 0.0
    delivery = min(max(1 - usual_missing / usual_frames, 0.0), BEST_DELIVERY)
    each_missing = math.log((1 - KEPT * delivery) / (1 - delivery))
    return max(missing * each_missing + (frames - missing) * math.log(KEPT), 0.0)


@device_function
def begin_alert(drop: Record, now: float) -> None:
    _add_gap(drop, now)
    drop.alerting = True


@device_function
def end_alert(drop: Record) -> None:
    """A level below zero keeps its figures for the closing words, until the next record."""
    drop.alerting, drop.level = False, -1.0


@device_function
def review_alert(drop: Record, now: float) -> None:
    """End an alert if receptions are back, or have been this few for long enough to be usual."""
    lasted = now - drop.start > ACCEPT_AFTER_S
    if drop.level > 0 and not lasted:
        return
    if lasted:
        _blend(drop.usual, 0.0, drop.recent, min(MEMORY_FRAMES / (drop.recent.counted + 1), 1.0))
    if drop.start - drop.ended < FLAPPING_S:
        drop.habit = max(drop.habit, drop.evidence)
    drop.ended = now
    end_alert(drop)
