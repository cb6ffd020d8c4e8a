"""One device against its own past: loss, rate and airtime, updated frame by frame.

Each baseline stops learning while its CUSUM is high, so an attack does not become normal, and is
replaced by what the excursion saw once that has lasted ACCEPT_AFTER_S.
"""

import math

from edgewarden.detectors.lorawan.radio import DAY_S, airtime_s, snr_floor_db
from edgewarden.detectors.lorawan.stream.layout import ACCEPT_AFTER_S, LEARNING_UPLINKS, Record
from edgewarden.detectors.lorawan.stream.state import DEVICE_HISTORY
from edgewarden.jit import device_function

HOLD_NATS = 5.0  # above this, a baseline waits to see how the excursion ends
CEILING_NATS = 80.0
RECOVERED_NATS = 12.0  # a fall this far from the peak ends an excursion
VOLATILITY_NATS = 15.0  # the most that one excursion, which may be an attack, says about the link
VOLATILITY_UPLINKS = 1000.0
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
JUMP_FRAMES = 4  # a longer jump of the counter is weaker evidence than as many frames heard
MAX_EXTRAS, MAX_PERIODS = 8.0, 4  # the most that one frame pulls on the baselines of rate
SLOW_STEPS = 2.0  # of spreading factor above the usual; each doubles the airtime
SLOW_MARGIN_DB = 6.0  # at the usual data rate; with less, a slower one is called for
SLOW_FRAME_NATS, FAST_FRAME_NATS = 1.5, -2.0  # for nine frames in ten slow, against two
ABSORBED_FRAMES = 30.0  # the weight of a baseline that is taken from an excursion
STRONG_MARGIN_DB = 10.0  # the margin that adaptive data rate aims for
FRAIL_MARGIN_DB = 4.5  # with less, weather alone can take every frame
STRONG_RSSI_DBM = -100.0  # for logs with no SNR
USUAL_SF, USUAL_SIZE_BYTES = 7.0, 25.0  # for logs with neither

REGULAR_JITTER = 0.35  # Poisson traffic has 0.6
HEARTBEAT_INTERVALS = 4.0  # Poisson traffic soon leaves a longer pause than this


@device_function
def advance(cusum: Record, step: float, count: float, since: float) -> None:
    """Add one observation's log-likelihood ratio to a CUSUM. It covers the time from `since`."""
    if cusum.level == 0:
        if step <= 0:
            return
        cusum.start, cusum.accepted = since, False
    cusum.level = min(cusum.level + step, CEILING_NATS)
    cusum.peak = max(cusum.peak, cusum.level)
    cusum.steps += 1
    cusum.rises += count > 0
    cusum.total += count
    cusum.worst = max(cusum.worst, count)
    if cusum.level <= 0 or cusum.peak - cusum.level > RECOVERED_NATS:
        cusum.volatility += min(cusum.peak, VOLATILITY_NATS) ** 2
        reset(cusum)


@device_function
def reset(cusum: Record) -> None:
    cusum.level = cusum.peak = cusum.steps = cusum.rises = cusum.total = cusum.worst = 0.0


@device_function
def _has_lasted(cusum: Record, now: float) -> bool:
    cusum.accepted = cusum.steps >= ACCEPT_STEPS and now - cusum.start > ACCEPT_AFTER_S
    return bool(cusum.accepted)


@device_function
def drop_evidence(device: Record) -> None:
    reset(device.mild_loss)
    reset(device.heavy_loss)
    reset(device.rate)
    reset(device.slow)


@device_function
def relearn(device: Record) -> None:
    """Begin the baselines again: another device has the address, or the link is another one."""
    drop_evidence(device)
    device.uplinks = device.received = device.lost = device.gaps = device.drowned = 0
    device.loss_weight = device.pause_s = device.period_s = 0.0
    device.mild_loss.volatility = device.rate.volatility = 0.0
    device.snr_shift = device.rssi_shift = 0.0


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
            usual = max(1 - max(device.loss + doubt, LOSS_FLOOR), 0.001)
            mild_loss = 1 - MILD_DELIVERY * usual
            mild += capped * math.log(mild_loss / (1 - usual))
            heavy += capped * math.log((1 - HEAVY_DELIVERY * usual) / mild_loss)
        advance(device.mild_loss, mild, float(lost), device.last)
        advance(device.heavy_loss, heavy, float(lost), device.last)
    cusum = device.mild_loss
    cusum.volatility *= 1 - 1 / VOLATILITY_UPLINKS
    if cusum.level < HOLD_NATS:
        # A hole in a good link must not swamp its baseline. A poor link's long gaps are its nature.
        frames = 1 + min(float(lost), GAP_CAP / delivery(device))
        memory = LOSS_FRAMES / max(1 - device.loss, 0.1)
        device.loss_weight = min(device.loss_weight + frames, max(memory, frames))
        device.loss += (frames - 1 - frames * device.loss) / device.loss_weight
        device.gap_rate += ((lost > 0) - device.gap_rate) / min(device.uplinks + 1.0, LOSS_FRAMES)
    elif _has_lasted(cusum, now):
        accept_loss(device)


@device_function
def accept_loss(device: Record) -> None:
    """Take the loss of the present excursion as the usual."""
    cusum = device.mild_loss
    device.loss = cusum.total / (cusum.total + cusum.steps)
    device.gap_rate, device.loss_weight = cusum.rises / cusum.steps, ABSORBED_FRAMES
    reset(cusum)
    reset(device.heavy_loss)


@device_function
def retract_loss(device: Record) -> None:
    """A frame that was counted as lost has come after all."""
    if not device.lost:
        return
    device.lost -= 1
    device.received += 1
    device.recent_lost = max(device.recent_lost - 1 / RECENT_UPLINKS, 0.0)
    if device.mild_loss.level < HOLD_NATS:
        device.loss = max(device.loss - 1 / max(device.loss_weight, 1.0), 0.0)
    _retract(device.mild_loss)
    _retract(device.heavy_loss)


@device_function
def _retract(cusum: Record) -> None:
    """Take back one frame's share of the evidence."""
    if cusum.total > 1:
        cusum.level *= 1 - 1 / cusum.total
        cusum.peak, cusum.worst = cusum.level, min(cusum.worst, cusum.total - 1)
        cusum.total -= 1
        cusum.rises = min(cusum.rises, cusum.total)
        cusum.steps += 1
    else:
        reset(cusum)


@device_function
def note_transmission(device: Record, frames: int, now: float, suspect: bool) -> None:
    """Test a transmission, and the frames lost before it, against the usual rate."""
    elapsed_s = now - device.active
    if device.uplinks >= LEARNING_UPLINKS and device.period_s > 0 and elapsed_s >= 0:
        expected = elapsed_s * (1 + device.usual_extras) / device.period_s
        step = suspect * frames * math.log(RATE_FACTOR) - (RATE_FACTOR - 1) * expected
        advance(device.rate, step * min(1.0, JUMP_FRAMES / frames), float(frames), device.active)
    at = device.transmissions % DEVICE_HISTORY
    device.history_s[at] = round(min(max(elapsed_s, 0.0), 65_535.0)) if device.transmissions else 0
    device.history_lost[at] = min(frames - 1, 255)
    device.history_snr[at] = round(device.snr + device.snr_shift)
    device.history_sf[at] = round(device.sf)
    device.transmissions += 1
    device.sent += frames
    device.active = now


@device_function
def note_period(device: Record, frames: int, now: float) -> None:
    """Learn the time from one frame to the next, and how many repeats go with a frame."""
    cusum, interval_s = device.rate, (now - device.last) / frames
    extras = min(device.extras, MAX_EXTRAS)
    cusum.volatility *= 1 - 1 / VOLATILITY_UPLINKS
    device.recent_extras += (extras - device.recent_extras) / RECENT_UPLINKS
    if device.period_s == 0 or device.uplinks <= SETTLING_UPLINKS:
        device.period_s, device.jitter, device.pause_s = interval_s, 0.0, 0.0
    elif cusum.level < HOLD_NATS:
        share = 1 / min(device.uplinks + 1.0 - SETTLING_UPLINKS, PERIOD_UPLINKS)
        device.jitter += share * (min(abs(interval_s / device.period_s - 1), 1.0) - device.jitter)
        device.period_s += share * (
            min(interval_s, MAX_PERIODS * device.period_s) - device.period_s
        )
        device.usual_extras += share * (extras - device.usual_extras)
    elif _has_lasted(cusum, now):
        device.usual_extras = device.recent_extras
        device.period_s = (now - cusum.start) / cusum.total * (1 + device.usual_extras)
        reset(cusum)


@device_function
def note_airtime(device: Record, row: Record, now: float) -> None:
    """Test the newest frame's data rate against the usual one, which its signal would allow."""
    sf = row.sf if 5 <= row.sf <= 12 else USUAL_SF
    seconds = airtime_s(sf, row.size_bytes if 0 < row.size_bytes < 300 else USUAL_SIZE_BYTES)
    seen, cusum = device.uplinks + 1.0, device.slow
    device.history_sf[(device.transmissions - 1) % DEVICE_HISTORY] = sf
    device.recent_airtime_s += (seconds - device.recent_airtime_s) / min(seen, RECENT_UPLINKS)
    if device.uplinks >= LEARNING_UPLINKS and not device.in_setup:
        # This reception may be a far gateway's, so the best of the frame before counts too.
        snr = row.snr_db if row.snr_db > device.best_snr else device.best_snr
        spare_db = margin_db(device) if math.isnan(snr) else snr - snr_floor_db(device.sf)
        slow = sf >= device.sf + SLOW_STEPS and spare_db > SLOW_MARGIN_DB
        advance(cusum, SLOW_FRAME_NATS if slow else FAST_FRAME_NATS, 1.0 if slow else 0.0, now)
    cusum.volatility *= 1 - 1 / VOLATILITY_UPLINKS
    if cusum.level < HOLD_NATS:
        memory = SIGNAL_UPLINKS if sf > device.sf else RECENT_UPLINKS
        device.sf += (sf - device.sf) / min(seen, memory)
        device.airtime_s += (seconds - device.airtime_s) / min(seen, SIGNAL_UPLINKS)
    elif _has_lasted(cusum, now):
        device.sf, device.airtime_s = sf, device.recent_airtime_s
        reset(cusum)


@device_function
def delivery(device: Record) -> float:
    """The share of its frames that usually arrive. It is never 0."""
    return float(max(1 - device.loss, 0.01))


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
    interval_s = device.period_s / delivery(device)
    known = device.uplinks >= 2 * LEARNING_UPLINKS and device.uplinks * interval_s > DAY_S
    return bool(known and device.pause_s < HEARTBEAT_INTERVALS * interval_s)
