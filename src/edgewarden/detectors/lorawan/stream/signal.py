"""A device's signal at each gateway that hears it, against that pair's own past.

So a near gateway that misses a frame is not taken for a fall in the signal.
"""

import math

from edgewarden.detectors.lorawan.radio import snr_floor_db
from edgewarden.detectors.lorawan.stream.events import Trigger, report
from edgewarden.detectors.lorawan.stream.layout import (
    ACCEPT_AFTER_S,
    LEARNING_UPLINKS,
    NOBODY,
    Record,
)
from edgewarden.detectors.lorawan.stream.link import RECENT_UPLINKS, SIGNAL_UPLINKS
from edgewarden.detectors.lorawan.stream.state import LINKS, SEEN_FRAMES
from edgewarden.jit import device_function

NO_LINK = -1
SIGNAL_STEP_DB = 3.0  # the most that one frame pulls on a learned baseline
KNOWN_FRAMES = 8  # a link with fewer has no baseline to differ from
SPARE_SHARE = 0.2  # a link that hears less than this gives way to another gateway
PRIMARY_VOTES = 16
LEAST_MISSED = 0.1  # of the frames that others hear, by any gateway

# Fading moves a frame by 20 dB and a walk indoors by 45. A collision raises RSSI, but spoils SNR.
LEAP_DB, LEAP_SPREADS, CLEAN_SNR_DB = 50.0, 8.0, 5.0
LEAP_AFTER_FRAMES = 2
MOVED_LEAPS = 16  # this many in a row mean that the device is somewhere else now
NEAR_RSSI_DBM, DROWNED_SNR_DB = -80.0, 3.0  # so strong a frame has a lower SNR only in interference


@device_function
def note_reception(
    clock: Record, device: Record, slot: int, gateway: int, row: Record, first: bool
) -> None:
    """One gateway's reception of the newest frame. `first` if no other has come yet."""
    # Faulty gateways give an RSSI of 0 or more, and some that have no SNR give exactly 0.
    rssi = row.rssi_dbm if -200 < row.rssi_dbm < 0 else math.nan
    snr = row.snr_db if -40 < row.snr_db < 40 and row.snr_db != 0 else math.nan
    if first or _is_better(rssi, snr, device.best_rssi, device.best_snr):
        device.best_gateway, device.best_rssi, device.best_snr = gateway, rssi, snr
    at = _link_for(device, gateway)
    if at == NO_LINK:
        return
    link = device.links[at]
    if link.seen & 1 and not _is_better(rssi, snr, link.frame_rssi, link.frame_snr):
        return  # a second antenna, or a ghost on the next channel
    link.seen |= 1
    link.frame_rssi, link.frame_snr = rssi, snr
    if _is_leap(link):
        if not link.leaps:
            report(clock, Trigger.SIGNAL_LEAPT, slot, round(rssi - link.rssi))
    elif first and link.frames >= KNOWN_FRAMES and device.mild_loss.level > 0:
        _note_excursion(device, link, row.sf)


@device_function
def settle_frame(device: Record) -> None:
    """Learn from the receptions of the frame before, now that all of them have come."""
    if device.best_gateway == device.primary:
        device.primary_votes = min(device.primary_votes + 1, PRIMARY_VOTES)
    elif device.primary_votes > 0:
        device.primary_votes -= 1
    elif device.best_gateway:
        device.primary = device.best_gateway
    leapt, device.snr_change = False, math.nan
    for at in range(LINKS):
        link = device.links[at]
        if link.gateway:
            leapt |= link.seen & 1 == 1 and _is_leap(link)
            _settle_link(device, link)
    if not leapt:
        _settle_best(device)


@device_function
def shift_seen(device: Record, frames: int) -> None:
    """Make room for a frame that is so many after the newest."""
    frames = min(frames, SEEN_FRAMES)
    device.missed = (device.missed << frames) | ((1 << frames) - 2)
    for at in range(LINKS):
        device.links[at].seen <<= frames
    if device.mild_loss.level == 0:
        signal = device.excursion
        signal.frames = signal.rssi_change = signal.margin = 0


@device_function
def forget_links(device: Record) -> None:
    for at in range(LINKS):
        device.links[at].gateway = NOBODY


@device_function
def link_of(device: Record, gateway: int) -> int:
    for at in range(LINKS):
        if device.links[at].gateway == gateway:
            return at
    return NO_LINK


@device_function
def _link_for(device: Record, gateway: int) -> int:
    """The gateway's link, or a new one in place of a link that hears little."""
    at = link_of(device, gateway) if gateway else NO_LINK
    if at != NO_LINK or not gateway:
        return at
    least = math.inf if gateway == device.primary else SPARE_SHARE
    for other in range(LINKS):
        share = device.links[other].share if device.links[other].gateway else -1.0
        if share < least:
            at, least = other, share
    if at != NO_LINK:
        link = device.links[at]
        link.gateway, link.share = gateway, 1.0
        link.seen = link.frames = link.chances = link.leaps = 0
    return at


@device_function
def _is_better(rssi: float, snr: float, other_rssi: float, other_snr: float) -> bool:
    """SNR saturates on strong links and RSSI on weak ones; their sum ranks both."""
    if not math.isnan(rssi + snr + other_rssi + other_snr):
        return rssi + snr > other_rssi + other_snr
    if not math.isnan(rssi + other_rssi):
        return rssi > other_rssi
    return not snr <= other_snr and not math.isnan(snr)


@device_function
def _is_leap(link: Record) -> bool:
    bar_db = max(LEAP_DB, LEAP_SPREADS * link.spread)
    loud = link.frames >= LEAP_AFTER_FRAMES and link.frame_rssi - link.rssi > bar_db
    return bool(loud and not link.frame_snr < CLEAN_SNR_DB)


@device_function
def _note_excursion(device: Record, link: Record, sf: float) -> None:
    """Add up how the frames that arrive during a spell of loss differ from the usual."""
    signal, rssi_change = device.excursion, link.frame_rssi - link.rssi
    if not math.isnan(rssi_change):
        snr = link.snr if math.isnan(link.frame_snr) else link.frame_snr
        signal.frames += 1
        signal.rssi_change += rssi_change
        signal.margin += snr - snr_floor_db(sf if 5 <= sf <= 12 else device.sf)


@device_function
def _settle_link(device: Record, link: Record) -> None:
    heard = link.seen & 1
    if link.gateway == device.primary:
        surprise = -math.log(max(1 - link.share, LEAST_MISSED))
        device.bypass_nats = 0.0 if heard else device.bypass_nats + surprise
    link.chances = min(link.chances + 1, SIGNAL_UPLINKS)
    link.share += (heard - link.share) / link.chances
    if not heard or math.isnan(link.frame_rssi):
        return
    link.leaps = link.leaps + 1 if _is_leap(link) else 0
    # A link that began with a leap has its true level far below what it took for usual.
    began_wrong = link.frames < KNOWN_FRAMES and link.rssi - link.frame_rssi > LEAP_DB
    if link.leaps >= MOVED_LEAPS or began_wrong:
        link.frames = link.leaps = 0
    if link.leaps:
        return
    if not link.frames:
        link.rssi, link.spread, link.snr = link.frame_rssi, 0.0, 0.0
    rssi_change, snr_change = link.frame_rssi - link.rssi, link.frame_snr - link.snr
    if link.gateway == device.best_gateway and link.frames >= KNOWN_FRAMES:
        device.snr_change = snr_change
        if device.uplinks >= LEARNING_UPLINKS:
            device.rssi_shift += (rssi_change - device.rssi_shift) / RECENT_UPLINKS
            shift = 0.0 if math.isnan(snr_change) else snr_change
            device.snr_shift += (shift - device.snr_shift) / RECENT_UPLINKS
    link.frames = min(link.frames + 1, SIGNAL_UPLINKS)
    limit = SIGNAL_STEP_DB if link.frames > LEARNING_UPLINKS else math.inf
    # For as long as a fade would take to become normal, it goes on explaining loss.
    fading = device.faded_at > 0 and device.last - device.faded_at < ACCEPT_AFTER_S
    if not (fading and device.rssi_shift < -SIGNAL_STEP_DB):
        link.rssi += min(max(rssi_change, -limit), limit) / link.frames
        link.spread += (abs(rssi_change) - link.spread) / link.frames
    if not math.isnan(snr_change):
        link.snr += min(max(snr_change, -limit), limit) / link.frames if link.snr else snr_change


@device_function
def _settle_best(device: Record) -> None:
    """The usual best reception, whichever gateway has it, gives the device's margin."""
    share = 1 / min(device.uplinks + 1.0, SIGNAL_UPLINKS)
    limit = SIGNAL_STEP_DB if device.uplinks >= LEARNING_UPLINKS else math.inf
    if not math.isnan(device.best_rssi):
        change = min(max(device.best_rssi - device.rssi, -limit), limit)
        device.rssi = device.rssi + share * change if device.rssi else device.best_rssi
    if not math.isnan(device.best_snr):
        change = min(max(device.best_snr - device.snr, -limit), limit)
        device.snr = device.snr + share * change if device.has_snr else device.best_snr
        device.has_snr = True
        device.drowned += device.best_rssi > NEAR_RSSI_DBM and device.best_snr < DROWNED_SNR_DB
