"""One device against its own past: loss, rate and signal, updated frame by frame.

Each baseline stops learning while its CUSUM is high, so an attack does not become normal, and is
replaced by what the excursion saw once that has lasted ACCEPT_AFTER_S.
"""

import math

from edgewarden.detectors.lorawan.radio import DAY_S, MINUTE_S, snr_floor_db
from edgewarden.detectors.lorawan.stream.state import (
    ACCEPT_AFTER_S,
    DEVICE_TRAIL,
    LEARNING_UPLINKS,
    Record,
)
from edgewarden.jit import device_function

HOLD_NATS = 5.0  # above this, a baseline waits to see how the excursion ends
CEILING_NATS = 80.0
RECOVERED_NATS = 12.0  # a fall this far from the peak ends an excursion
UNREST_NATS = 15.0  # the most that one excursion, which may be an attack, says about habit
UNREST_UPLINKS = 1000.0
SETTLING_UPLINKS = 3  # a session often opens with a burst or a wait that says nothing of its pace
ACCEPT_STEPS = 30  # too few to learn a new normal from, below this

LOSS_FRAMES = 300.0  # the memory of each baseline
PERIOD_UPLINKS = 64.0
SIGNAL_UPLINKS = 200.0
RECENT_UPLINKS = 8.0

LOSS_FLOOR = 0.04  # collisions can take this much from any link at any time
MILD_DELIVERY, HEAVY_DELIVERY = 0.55, 0.2  # the alternatives, as shares of the usual delivery
GAP_CAP = 15  # one long gap is an outage, however long
RATE_FACTOR = 3.0  # the alternative to the usual rate
SIGNAL_STEP_DB = 3.0  # the most that one frame pulls on a signal baseline
HOME_VOTES = 16
STRONG_MARGIN_DB = 10.0  # the margin that adaptive data rate aims for
FRAIL_MARGIN_DB = 4.5  # with less, weather alone can take every frame
STRONG_RSSI_DBM = -100.0  # for logs with no SNR

REGULAR_JITTER = 0.35  # Poisson traffic has 0.6
HEARTBEAT_INTERVALS = 4.0  # Poisson traffic soon leaves a longer pause than this
FALSE_SILENCE_S = 100 * DAY_S  # chance loss may look like a stop once in this long, per device
BURST_ALLOWANCE = 0.1  # real loss comes in runs: take it as this much nearer to total
FADE_ALLOWANCE = 0.8  # and a link at the edge of range can fade to a fraction of its delivery
DEVICE_PATIENCE_S = 30 * MINUTE_S  # the least wait before a silence is reported
PAUSE_MARGIN = 1.5
PAUSE_MEMORY_S = 7 * DAY_S


@device_function
def advance(run: Record, step: float, count: float, since: float) -> None:
    """Add one observation's log-likelihood ratio to a CUSUM. It covers the time from `since`."""
    if run.level == 0:
        if step <= 0:
            return
        run.start, run.accepted = since, False
    run.level = min(run.level + step, CEILING_NATS)
    run.peak = max(run.peak, run.level)
    run.steps += 1
    run.rises += count > 0
    run.total += count
    run.worst = max(run.worst, count)
    if run.level <= 0 or run.peak - run.level > RECOVERED_NATS:
        run.unrest += min(run.peak, UNREST_NATS) ** 2
        abandon(run)


@device_function
def abandon(run: Record) -> None:
    run.level = run.peak = run.steps = run.rises = run.total = run.worst = 0.0


@device_function
def _has_lasted(run: Record, now: float) -> bool:
    run.accepted = run.steps >= ACCEPT_STEPS and now - run.start > ACCEPT_AFTER_S
    return bool(run.accepted)


@device_function
def drop_evidence(device: Record) -> None:
    abandon(device.mild)
    abandon(device.heavy)
    abandon(device.rate)


@device_function
def relearn(device: Record) -> None:
    """Begin the baselines again: another device has the address, or the link is another one."""
    drop_evidence(device)
    device.uplinks = device.received = device.lost = device.gaps = 0
    device.loss_weight = device.pause_s = device.period_s = 0.0
    device.mild.unrest = device.rate.unrest = device.snr_shift = device.rssi_shift = 0.0


@device_function
def note_loss(device: Record, lost: int, now: float) -> None:
    """Test the frames lost before this one, as a geometric count, against the usual loss."""
    capped = min(lost, GAP_CAP)
    device.received += 1
    device.lost += lost
    device.gaps += lost > 0
    device.recent_lost += (capped - device.recent_lost) / RECENT_UPLINKS
    if device.uplinks >= LEARNING_UPLINKS:
        mild, heavy = math.log(MILD_DELIVERY), math.log(HEAVY_DELIVERY / MILD_DELIVERY)
        if lost:
            doubt = math.sqrt(device.loss * (1 - device.loss) / max(device.loss_weight, 1.0))
            delivery = max(1 - max(device.loss + doubt, LOSS_FLOOR), 0.001)
            mild_loss = 1 - MILD_DELIVERY * delivery
            mild += capped * math.log(mild_loss / (1 - delivery))
            heavy += capped * math.log((1 - HEAVY_DELIVERY * delivery) / mild_loss)
        advance(device.mild, mild, float(lost), device.last)
        advance(device.heavy, heavy, float(lost), device.last)
    run = device.mild
    run.unrest *= 1 - 1 / UNREST_UPLINKS
    if run.level < HOLD_NATS:
        # A hole in a good link must not swamp its baseline. A poor link's long gaps are its nature.
        frames = 1 + min(float(lost), GAP_CAP / max(1 - device.loss, 0.01))
        memory = LOSS_FRAMES / max(1 - device.loss, 0.1)
        device.loss_weight = min(device.loss_weight + frames, max(memory, frames))
        device.loss += (frames - 1 - frames * device.loss) / device.loss_weight
        device.gappy += ((lost > 0) - device.gappy) / min(device.uplinks + 1.0, LOSS_FRAMES)
    elif _has_lasted(run, now):
        device.loss, device.gappy = run.total / (run.total + run.steps), run.rises / run.steps
        abandon(run)
        abandon(device.heavy)


@device_function
def note_transmission(device: Record, frames: int, now: float, suspect: bool) -> None:
    """Test a transmission, and the frames lost before it, against the usual rate."""
    elapsed_s = now - device.active
    if device.uplinks >= LEARNING_UPLINKS and device.period_s > 0:
        expected = elapsed_s * (1 + device.usual_extras) / device.period_s
        step = suspect * frames * math.log(RATE_FACTOR) - (RATE_FACTOR - 1) * expected
        # A jump of the counter is weaker evidence than as many frames heard.
        advance(device.rate, step * min(1.0, 4 / frames), float(frames), device.active)
    at = device.transmissions % DEVICE_TRAIL
    device.trail_s[at] = round(min(max(elapsed_s, 0.0), 65_535.0)) if device.transmissions else 0
    device.trail_lost[at] = min(frames - 1, 255)
    device.trail_snr[at] = round(device.snr + device.snr_shift)
    device.transmissions += 1
    device.active = now


@device_function
def note_period(device: Record, frames: int, now: float) -> None:
    """Learn the time from one frame to the next, and how many repeats go with a frame."""
    run, interval_s = device.rate, (now - device.last) / frames
    run.unrest *= 1 - 1 / UNREST_UPLINKS
    device.recent_extras += (min(device.extras, 8.0) - device.recent_extras) / RECENT_UPLINKS
    if device.period_s == 0 or device.uplinks <= SETTLING_UPLINKS:
        device.period_s, device.jitter, device.pause_s = interval_s, 0.0, 0.0
    elif run.level < HOLD_NATS:
        share = 1 / min(device.uplinks + 1.0 - SETTLING_UPLINKS, PERIOD_UPLINKS)
        device.jitter += share * (min(abs(interval_s / device.period_s - 1), 1.0) - device.jitter)
        device.period_s += share * (min(interval_s, 4 * device.period_s) - device.period_s)
        device.usual_extras += share * (min(device.extras, 8.0) - device.usual_extras)
    elif _has_lasted(run, now):
        device.usual_extras = device.recent_extras
        device.period_s = (now - run.start) / run.total * (1 + device.usual_extras)
        abandon(run)


@device_function
def settle_frame(device: Record) -> None:
    """Learn from the best reception of the frame before, now that all of them have come."""
    if device.best_gateway == device.home:
        device.home_votes = min(device.home_votes + 1, HOME_VOTES)
    elif device.home_votes > 0:
        device.home_votes -= 1
    else:
        device.home = device.best_gateway
    share = 1 / min(device.uplinks + 1.0, SIGNAL_UPLINKS)
    limit = SIGNAL_STEP_DB if device.uplinks >= LEARNING_UPLINKS else math.inf
    recent = 1 / RECENT_UPLINKS if device.uplinks >= LEARNING_UPLINKS else 0.0
    if not math.isnan(device.best_rssi):
        change = device.best_rssi - device.rssi
        device.rssi += (share if device.rssi else 1.0) * min(max(change, -limit), limit)
        device.rssi_shift += recent * (change - device.rssi_shift)
    if not math.isnan(device.best_snr):
        change = device.best_snr - device.snr
        device.snr += share * min(max(change, -limit), limit)
        device.snr_shift += recent * (change - device.snr_shift)
        device.has_snr = True


@device_function
def margin_db(device: Record) -> float:
    """How far the usual signal is above what the gateway can decode."""
    if not device.has_snr:  # RSSI falls ever more slowly as it nears the noise
        above_db = device.rssi - STRONG_RSSI_DBM if device.rssi else -1.0
        return float(STRONG_MARGIN_DB + (above_db if above_db > 0 else above_db / 4))
    return float(device.snr - snr_floor_db(device.sf))


@device_function
def is_regular(device: Record) -> bool:
    """Does it keep a period, or at least never leave much longer than usual between uplinks?"""
    if device.uplinks < LEARNING_UPLINKS or device.period_s <= 0:
        return False
    if device.jitter < REGULAR_JITTER:
        return True
    interval_s = device.period_s / max(1 - device.loss, 0.01)
    known = device.uplinks >= 2 * LEARNING_UPLINKS and device.uplinks * interval_s > DAY_S
    return bool(known and device.pause_s < HEARTBEAT_INTERVALS * interval_s)


@device_function
def patience_s(device: Record) -> float:
    """The silence that neither this device's loss nor its past pauses would explain."""
    run = device.mild
    loss = device.loss
    if run.rises > 2:  # it is losing more than usual just now
        loss = max(loss, (run.total - run.worst) / (run.total - run.worst + run.steps))
    loss = min(loss + (BURST_ALLOWANCE + FADE_ALLOWANCE * loss**3) * (1 - loss), 0.999)
    missed = math.log(device.period_s / FALSE_SILENCE_S / (1 - loss)) / math.log(loss)
    by_chance_s = (max(missed, 3.0) + 0.5) * device.period_s
    margin = PAUSE_MARGIN if device.jitter < REGULAR_JITTER else PAUSE_MARGIN + 1
    return float(max(by_chance_s, margin * device.pause_s, DEVICE_PATIENCE_S))


@device_function
def note_pause(device: Record, pause_s: float) -> None:
    """Remember a silence that ended. A reported one teaches only a little more patience."""
    if device.status:
        pause_s = min(pause_s, 2 * patience_s(device))
    memory_s = max(PAUSE_MEMORY_S, 100.0 * device.period_s)
    device.pause_s = max(pause_s, device.pause_s * memory_s / (memory_s + pause_s))
