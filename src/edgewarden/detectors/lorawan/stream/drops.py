"""A CUSUM on a count of receptions, against a fall to a fifth, and the baseline that it learns."""

import math

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream.gateway_state import DUE_MINUTES, PROFILE_HOURS
from edgewarden.detectors.lorawan.stream.layout import ACCEPT_AFTER_S, LEARNING_UPLINKS, Record
from edgewarden.jit import device_function

KEPT = 0.2  # the share of its receptions that an impaired gateway is taken to keep
MEMORY_S, MEMORY_FRAMES = HOUR_S, 100.0  # of the usual rate: whichever is longer
SURGE_MARGIN, SURGE_S = 1.2, 6 * HOUR_S  # what is due takes this long to grow by a factor of e
DAILY_MARGIN = 2.0  # no more is due than this many times what this hour brought on recent days
# A fall that has raised no alert after this many frames were due, and this long, is a mild one.
UNDECIDED_FRAMES, UNDECIDED_S = 150.0, 10 * MINUTE_S
# An alert keeps only this much evidence, so that it ends soon after the fault. It keeps more after
# a long gap, so that the burst of frames which often follows does not end it.
CEILING_NATS, RECOVERY_S = 15.0, 5 * MINUTE_S
HABIT_MEMORY_S, FLAPPING_S = 7 * DAY_S, 2 * HOUR_S


@device_function
def count(drop: Record, frames: float, now: float, settled: bool) -> None:
    """Add the frames since the last count."""
    drop.profile[drop.minute // 60 % PROFILE_HOURS] += frames
    gap_s = _add_gap(drop, now)
    drop.level += frames * math.log(KEPT)
    drop.recent.counted += frames
    if drop.alerting:
        _review_alert(drop, now)
        return
    drop.idle_s = max(gap_s, drop.idle_s * (1 - gap_s / HABIT_MEMORY_S))
    span_s = drop.recent.span_s
    if drop.level <= 0 or (span_s > UNDECIDED_S and drop.rate_hz * span_s > UNDECIDED_FRAMES):
        _learn_excursion(drop, settled)
        _restart(drop, now)


@device_function
def pass_time(drop: Record, now: float, watched: bool) -> bool:
    """Bring the test up to now. Time that was not `watched`, as returned, proves nothing."""
    minute = int(now / MINUTE_S)
    watched = watched and 0 < drop.counted_at <= now and minute >= drop.minute
    if minute != drop.minute or not watched:
        turn_rings(drop, minute, watched)
    if drop.alerting and not watched:
        drop.counted_at = now
    elif not watched or drop.level < 0:
        _restart(drop, now)
    return watched


@device_function
def begin_alert(drop: Record, now: float) -> None:
    _add_gap(drop, now)
    drop.alerting, drop.accepted = True, False


@device_function
def end_alert(drop: Record) -> None:
    """A level below zero keeps its figures for the closing words, until time next passes."""
    if drop.alerting:
        drop.alerting, drop.level = False, -1.0


@device_function
def accept(drop: Record) -> None:
    """End an alert by taking its receptions as the usual ones."""
    _blend(drop.usual, 0.0, drop.recent, MEMORY_FRAMES / max(drop.recent.counted, MEMORY_FRAMES))
    drop.accepted = True
    end_alert(drop)


@device_function
def _review_alert(drop: Record, now: float) -> None:
    """End an alert if receptions are back, or have been this few for long enough to be usual."""
    longest_gap = min(drop.worst, (1 - KEPT) * drop.rate_hz * RECOVERY_S)
    drop.level = min(drop.level, max(CEILING_NATS, longest_gap))
    lasted = now - drop.start > ACCEPT_AFTER_S and drop.recent.counted > MEMORY_FRAMES
    if lasted and drop.level > 0:
        accept(drop)
    if drop.level <= 0:
        if drop.start - drop.ended < FLAPPING_S:
            drop.habit = max(drop.habit, drop.evidence)
        drop.ended = now
        end_alert(drop)


@device_function
def _add_gap(drop: Record, now: float) -> float:
    gap_s = now - drop.counted_at
    step = (1 - KEPT) * drop.rate_hz * gap_s
    drop.level += step
    drop.worst, drop.peak = max(drop.worst, step), max(drop.peak, drop.level)
    drop.recent.span_s += gap_s
    drop.counted_at = now
    return float(gap_s)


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
def _restart(drop: Record, now: float) -> None:
    """Begin an excursion of the CUSUM, and fix the rate that it expects."""
    drop.start = drop.counted_at = now
    drop.level = drop.peak = drop.worst = drop.evidence = drop.sensitivity = drop.rate_hz = 0.0
    _blend(drop.recent, 0.0, drop.usual, 0.0)
    if drop.usual.counted >= LEARNING_UPLINKS:
        yesterday, before = drop.earlier_hz[0], drop.earlier_hz[1]
        daily_hz = min(yesterday, before) if yesterday < math.inf else 0.0
        drop.rate_hz = min(
            drop.usual.counted / (drop.usual.span_s + 1),
            max(SURGE_MARGIN * drop.lasting_hz, daily_hz),
            DAILY_MARGIN * max(yesterday, before),
        )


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
def turn_rings(drop: Record, minute: int, watched: bool) -> None:
    """Count the frames that have become overdue, and begin each new hour of the profile."""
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
    for day in range(2):  # the rate at this hour or the next, whichever was lower
        then = hour - 24 * (day + 1)
        least = min(drop.profile[then % PROFILE_HOURS], drop.profile[(then + 1) % PROFILE_HOURS])
        drop.earlier_hz[day] = least / HOUR_S
    drop.minute = minute
