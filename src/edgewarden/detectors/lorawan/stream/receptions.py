"""A gateway's receptions against what is due.

A CUSUM tests their count against a fall to a fifth. Steady devices that are overdue, frames that
only its neighbours heard and a rise in its noise can each add to that evidence, but at most
double it: none of them alone shows that the gateway as a whole hears less.
"""

import math

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream import drops
from edgewarden.detectors.lorawan.stream.bits import count_bits
from edgewarden.detectors.lorawan.stream.drops import KEPT
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS, Record
from edgewarden.detectors.lorawan.stream.noise import HOLD_NATS as NOISY_NATS
from edgewarden.detectors.lorawan.stream.noise import frame_rate_hz
from edgewarden.jit import device_function

LEAST_DROP_S = 3 * MINUTE_S  # anything shorter is not worth waking for
LEAST_RATE_HZ = 10 / HOUR_S
SETTLED_S = 1.5 * HOUR_S
TALKATIVE_INTERVALS = 3.0  # so that no device makes more than a third of the count
SENDERS = 8  # with fewer, a partial fall may be their own doing
BEST_DELIVERY = 0.95  # collisions can take any frame
REPORTS_S = 15 * MINUTE_S  # statistics that are further apart have a hole between them
UNSEEN_RATIO = 2.0  # statistics are tested where they count this many times what reaches us

# Chance alone passes h nats about once in e^h receptions. The bar is this plus ln(a day's).
ALARM_NATS = 5.6
BUSY_HZ, QUIET_NATS = 400 / HOUR_S, 5.0  # less traffic is burstier: more nats for each factor of e
HABIT_MARGIN = 1.5
GAP_NATS = 10.0  # one gap is an outage, however long
NOTABLE_NATS, RECOVERING_NATS = 4.0, 8.0


@device_function
def note_frame(gateway: Record, device_slot: int, now: float) -> bool:
    """Account for an intact reception. Returns whether it counts, as no talkative device's does."""
    drop, latest = gateway.drop, gateway.latest
    drop.recent.frames += 1
    apart_s = TALKATIVE_INTERVALS / max(drop.lasting_hz, LEAST_RATE_HZ / TALKATIVE_INTERVALS)
    for place in range(2):
        if latest[place] == device_slot and 0 <= now - gateway.latest_at[place] < apart_s:
            return False
    latest[1], gateway.latest_at[1] = latest[0], gateway.latest_at[0]
    latest[0], gateway.latest_at[0] = device_slot, now
    drops.count(drop, 1.0, now, now > gateway.began + SETTLED_S)
    return True


@device_function
def note_report(clock: Record, gateway: Record, intact: float, watched: bool) -> None:
    """Test the gateway's own count, which includes the frames of other people's devices."""
    drop, now = gateway.reported, clock.now
    unbroken = watched and max(now - REPORTS_S, clock.outage_until) <= drop.counted_at
    intact = max(intact, gateway.frames - gateway.frames_at_report)
    gateway.frames_at_report = gateway.frames
    if not drops.pass_time(drop, now, unbroken):
        return
    before = drop.level
    drop.recent.frames += intact
    drops.count(drop, intact, now, now > gateway.began + SETTLED_S)
    adds = drop.rate_hz > max(UNSEEN_RATIO * frame_rate_hz(gateway), LEAST_RATE_HZ)
    goes_on = drop.level > before and now - drop.start >= LEAST_DROP_S
    if adds and goes_on and not drop.alerting and _passes_bar(gateway, drop, drop.level):
        drops.begin_alert(drop, now)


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
    drops.turn_rings(drop, int(now / MINUTE_S), now >= drop.counted_at)
    idle_s = now - drop.counted_at
    step = (1 - KEPT) * drop.rate_hz * idle_s
    level, worst = drop.level + step, max(drop.worst, step)
    gap, rest = min(worst, GAP_NATS), max(level - worst, 0.0)
    usual, recent = drop.usual, drop.recent
    more = missing_nats(recent.due, recent.overdue, usual.due, usual.overdue)
    more += missing_nats(recent.shared, recent.missed, usual.shared, usual.missed)
    online = gateway.heard - drop.counted_at > max(LEAST_DROP_S - MINUTE_S, idle_s / 2)
    if online and (more > GAP_NATS or idle_s > HABIT_MARGIN * drop.idle_s):
        gap, rest = 0.0, level  # this gap is no outage: its statistics or damaged frames go on
    elif step > level / 2 and idle_s > MINUTE_S:
        return False  # it may be offline, or its devices may all send at once
    elif count_bits(gateway.senders) < SENDERS and noise.level < NOISY_NATS:
        return False
    evidence = gap + rest + min(more + noise.level, rest)
    return _passes_bar(gateway, drop, evidence) and level > drop.peak - RECOVERING_NATS


@device_function
def _passes_bar(gateway: Record, drop: Record, evidence: float) -> bool:
    drop.evidence = max(drop.evidence, evidence)
    rate_hz = max(drop.rate_hz, BUSY_HZ)
    bar = math.log(DAY_S * rate_hz) + ALARM_NATS + QUIET_NATS * math.log(rate_hz / drop.rate_hz)
    if drop.habit > bar:
        bar = HABIT_MARGIN * drop.habit
    return bool(evidence > bar and drop.start > gateway.began + SETTLED_S)


@device_function
def missing_nats(frames: float, missing: float, usual_frames: float, usual_missing: float) -> float:
    if usual_frames < LEARNING_UPLINKS:
        return 0.0
    delivery = min(max(1 - usual_missing / usual_frames, 0.0), BEST_DELIVERY)
    each_missing = math.log((1 - KEPT * delivery) / (1 - delivery))
    return max(missing * each_missing + (frames - missing) * math.log(KEPT), 0.0)
