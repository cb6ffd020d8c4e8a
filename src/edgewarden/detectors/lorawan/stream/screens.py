"""Which uplinks are worth the model's opinion, and when a suspicion has passed."""

import math

from edgewarden.detectors.lorawan.stream.battery import battery_fall
from edgewarden.detectors.lorawan.stream.drops import FLAPPING_S
from edgewarden.detectors.lorawan.stream.events import Trigger, report
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.stream.link import (
    FRAIL_MARGIN_DB,
    STRONG_MARGIN_DB,
    accept_loss,
    margin_db,
)
from edgewarden.detectors.lorawan.stream.signal import NO_LINK, link_of
from edgewarden.detectors.lorawan.stream.state import SEEN_FRAMES
from edgewarden.jit import device_function

# Each screen is well below what deserves an incident.
MILD_NATS, HEAVY_NATS, RATE_NATS, SLOW_NATS = 8.0, 3.0, 20.0, 18.0
SECOND_GAP_FRAMES = 8  # one hole is an outage, even with a small one beside it
SNR_FALL_DB = 6.0
BATTERY_FALL = 0.1
EVERY_SAMPLE = 32  # the model is asked this often in a row, and then ever more rarely

FADE_DB, FADE_SPREADS = 4.0, 2.0  # a mean fall in RSSI beyond this, and chance, is fading
DOUBT_NATS = 2.0  # one frame that only other gateways heard, where that is rare
BYPASS_NATS = 6.0  # three frames in a row that only other gateways heard, or more if they often do

HEALTHY_SHARE, LOSSY_SHARE = 0.25, 0.3  # of the frames sent
ALL_LOSSY_SHARE = 0.4  # the bar where its neighbours lose as much, as over a shared channel plan
LOSSY_FRAMES = 30
LOSSY_GAPS, LOSSY_GAP_RATE = 3.0, 0.3  # fewer gaps are outages
LOSSY_SIGMAS, ALL_LOSSY_SIGMAS = 4, 2


@device_function
def screen(
    clock: Record, device: Record, primary: Record, slot: int, lost: int, drained: bool
) -> bool:
    """Report the threats about which this transmission is worth the model's opinion, if any."""
    jamming = _screen_jamming(clock, device, primary, slot, lost)
    depletion = _screen_depletion(clock, device, slot, drained)
    if device.slow.level == 0 and _dismiss(device.slowdown):
        report(clock, Trigger.SLOWDOWN_PASSED, slot, 0)
    slowed = SLOW_NATS < device.slow.level == device.slow.peak and _sample(
        device.slowdown, clock.now
    )
    if slowed:
        report(clock, Trigger.SLOWDOWN_SUSPECTED, slot, 0)
    return bool(jamming or depletion or slowed)


@device_function
def _screen_jamming(clock: Record, device: Record, primary: Record, slot: int, lost: int) -> bool:
    mild, heavy = device.mild_loss, device.heavy_loss
    repeated = mild.rises > 2 or mild.total - mild.worst > SECOND_GAP_FRAMES
    losing = lost > 0 and repeated and (mild.level > MILD_NATS or heavy.level > HEAVY_NATS)
    if losing and _has_weakened(device):
        accept_loss(device)
        device.faded_at, losing = clock.now, False
    # Its latest gaps may yet be filled by late frames, or turn out to be its gateway's.
    reordered = device.late_at > 0 and clock.now - device.late_at < SEEN_FRAMES * device.period_s
    losing &= not reordered and device.bypass_nats < DOUBT_NATS
    noisy = device.snr_shift < -SNR_FALL_DB and primary.peer_snr_shift < -SNR_FALL_DB / 3
    noisy &= device.rssi_shift - device.snr_shift > SNR_FALL_DB / 2
    if noisy or (0 < mild.level == mild.peak and (losing or not device.jamming.alerting)):
        _mark(device.loss_peak, device)
    calm = mild.level == 0 and heavy.level == 0 and device.snr_shift > -SNR_FALL_DB / 2
    if calm and not _may_recur(device, clock.now) and _dismiss(device.jamming):
        report(clock, Trigger.JAMMING_PASSED, slot, 0)
    notable = (losing or noisy) and margin_db(device) > FRAIL_MARGIN_DB
    notable = notable and _sample(device.jamming, clock.now)
    if notable:
        report(clock, Trigger.JAMMING_SUSPECTED, slot, 0)
    return bool(notable)


@device_function
def _may_recur(device: Record, now: float) -> bool:
    """Loss that comes and goes is one incident: it ends after a pause as long as it has lasted."""
    worst_at = device.loss_peak.at
    hold_s = min(worst_at - device.jamming.since, FLAPPING_S)
    held = device.jamming.alerting and not device.mild_loss.accepted
    return bool(held and 0 <= now - worst_at < hold_s)


@device_function
def _has_weakened(device: Record) -> bool:
    """Is its loss explained by a signal that has faded, or by its best gateway dropping out?"""
    signal, at = device.excursion, link_of(device, device.primary)
    if device.bypass_nats > BYPASS_NATS:
        return True
    if signal.frames < 2 or at == NO_LINK:
        return False
    chance_db = FADE_SPREADS * device.links[at].spread / math.sqrt(signal.frames)
    faded = signal.rssi_change / signal.frames < -(FADE_DB + chance_db)
    return bool(faded and signal.margin / signal.frames < STRONG_MARGIN_DB)


@device_function
def _screen_depletion(clock: Record, device: Record, slot: int, drained: bool) -> bool:
    rate, falling = device.rate, battery_fall(device.battery) > BATTERY_FALL
    rising = rate.level > RATE_NATS and rate.level == rate.peak and not clock.untimed
    if rising:
        _mark(device.rate_peak, device)
    if rate.level == 0 and not falling and _dismiss(device.depletion):
        report(clock, Trigger.DEPLETION_PASSED, slot, 0)
    notable = (rising or (drained and falling)) and _sample(device.depletion, clock.now)
    if notable:
        report(clock, Trigger.DEPLETION_SUSPECTED, slot, 0)
    return bool(notable)


@device_function
def _mark(peak: Record, device: Record) -> None:
    peak.at, peak.sent = device.active, device.sent
    peak.lost, peak.received = device.lost, device.received


@device_function
def _dismiss(suspicion: Record) -> bool:
    """Returns whether it had become an alert."""
    alerting = bool(suspicion.alerting)
    suspicion.level, suspicion.samples, suspicion.alerting = 0.0, 0, False
    return alerting


@device_function
def _sample(suspicion: Record, now: float) -> bool:
    """Whether to ask the model."""
    if not suspicion.samples:
        suspicion.since = now
    suspicion.samples += 1
    stride = 1 + suspicion.samples // EVERY_SAMPLE
    return bool(suspicion.samples % (stride * stride) == 0)


@device_function
def screen_lasting_loss(
    clock: Record, device: Record, primary: Record, slot: int, lost: int
) -> None:
    """Loss on a device that has no healthy past to compare with. This needs no model."""
    if device.healthy:
        return
    if device.loss_weight >= LOSSY_FRAMES and device.loss < HEALTHY_SHARE:
        device.healthy = True
        if device.lossy:
            report(clock, Trigger.LOSS_RECOVERED, slot, 0)
    elif lost and not device.lossy and _has_always_lost(device, primary):
        device.lossy = True
        peers_lose = primary.strong_lost - device.lost > HEALTHY_SHARE * primary.strong_sent
        report(clock, Trigger.LOSSY, slot, int(peers_lose))


@device_function
def _has_always_lost(device: Record, primary: Record) -> bool:
    """Has this strong link lost heavily from the start, in many gaps and not by a fluke?"""
    sent = device.lost + device.received
    if sent < LOSSY_FRAMES or device.lost < LOSSY_SHARE * sent or device.takeovers > 1:
        return False
    few_gaps = device.gaps < max(LOSSY_GAPS, LOSSY_GAP_RATE * device.received)
    if few_gaps or margin_db(device) < STRONG_MARGIN_DB:
        return False
    peers_sent = primary.strong_sent - sent
    if peers_sent < LOSSY_FRAMES:
        return True
    # Where all lose a little less than the bar, one device will pass it by chance.
    own = device.lost / sent
    peers = min(max((primary.strong_lost - device.lost) / peers_sent, 0.0), 1.0)
    variance = peers * (1 - peers)
    peers_at_least = peers - ALL_LOSSY_SIGMAS * math.sqrt(variance / peers_sent)
    all_lossy = min(peers_at_least, own) >= ALL_LOSSY_SHARE
    return bool(all_lossy or own - peers > LOSSY_SIGMAS * math.sqrt(variance / sent))
