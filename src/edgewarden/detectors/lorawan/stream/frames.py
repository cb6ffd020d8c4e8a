"""Receptions become uplinks: which are copies, repeats, restarts or another device's frames."""

import math

from edgewarden.detectors.lorawan.radio import DAY_S, airtime_s
from edgewarden.detectors.lorawan.stream.links import (
    RECENT_UPLINKS,
    SIGNAL_UPLINKS,
    STRONG_MARGIN_DB,
    drop_evidence,
    is_regular,
    margin_db,
    note_loss,
    note_period,
    note_transmission,
    relearn,
    settle_frame,
)
from edgewarden.detectors.lorawan.stream.state import LEARNING_UPLINKS, UP, Record
from edgewarden.jit import device_function

FIRST, NEXT, RESTART, COPY, REPEAT, STRAY = range(6)  # what a reception is to its device

COUNTER = 1 << 16  # only this much of a counter goes on air
COPY_WINDOW_S = 2.5  # a device may not repeat before its second receive window has closed
LATE_FRAMES, LATE_S = 256, 30.0  # another gateway's clock or backhaul may lag by many frames
# A counter may run this much faster than usual, and this far ahead, and still be the same one.
SPARE_PACE, SPARE_FRAMES, UNPACED_FRAMES = 8, 16, 256
FRESH_COUNTER = 16  # a counter below this has just begun
TAKEOVER_STRAYS = 3
REBOOT_PERIODS = 6
HONEST_REPEATS = 2  # adaptive data rate may ask for every frame three times
USUAL_SIZE_BYTES = 25.0
PEER_UPLINKS = 50.0

HEALTHY_SHARE, LOSSY_SHARE = 0.25, 0.3
ALL_LOSSY_SHARE = 0.4  # the bar where its neighbours lose as much, as over a shared channel plan
LOSSY_FRAMES = 30


@device_function
def classify(device: Record, fcnt: int, gateway: int, now: float) -> int:
    """`fcnt` is -1 where the log has none."""
    if not device.first_gateway:
        return FIRST
    elapsed_s = now - device.last
    if fcnt < 0 or device.fcnt < 0:
        return COPY if 0 <= elapsed_s < COPY_WINDOW_S else NEXT
    ahead = (fcnt - device.fcnt) % COUNTER
    elsewhere = gateway != device.first_gateway
    if ahead == 0 and (elsewhere or now - device.active < COPY_WINDOW_S):
        return COPY
    if elapsed_s < 0 or (device.joined and fcnt < FRESH_COUNTER):
        return RESTART
    if ahead == 0:
        return REPEAT
    paced = device.uplinks > 3 and device.period_s > 0
    reach = SPARE_PACE * elapsed_s / device.period_s + SPARE_FRAMES if paced else UNPACED_FRAMES
    if ahead <= min(reach, COUNTER / 4):
        return NEXT
    behind = COUNTER - ahead
    if fcnt >= FRESH_COUNTER and behind <= LATE_FRAMES and (elsewhere or elapsed_s < LATE_S):
        return STRAY
    # Follow one counter under a shared address, until it is clear that it has stopped.
    device.strays += 1
    worth_following = device.addressed and is_regular(device)
    return STRAY if worth_following and device.strays < TAKEOVER_STRAYS else RESTART


@device_function
def begin_frame(
    device: Record, home: Record, verdict: int, fcnt: int, now: float, blind_until: float
) -> int:
    """Account for a new frame. Returns how many were lost before it, as far as that counts."""
    lost = 0
    if verdict == NEXT:
        settle_frame(device)
        frames = (fcnt - device.fcnt) % COUNTER if min(fcnt, device.fcnt) >= 0 else 1
        if device.last >= max(blind_until, home.back_at) and home.status == UP:
            lost = frames - 1
            _share_with_gateway(device, home, lost)
            note_loss(device, lost, now)
        note_transmission(device, frames, now, True)
        note_period(device, frames, now)
        device.uplinks = min(device.uplinks + 1, 1 << 30)
        if home.status != UP and device.best_gateway != device.home:
            # Only farther gateways hear it now, and what they lose is no attack.
            device.home = device.best_gateway
            relearn(device)
    else:
        if device.addressed and verdict == RESTART and not _has_rebooted(device, fcnt, now):
            device.takeovers += 1
            relearn(device)
        elif fcnt >= FRESH_COUNTER:
            drop_evidence(device)
        note_transmission(device, 1, now, True)
    device.last, device.fcnt = now, fcnt
    device.strays, device.repeats, device.extras, device.joined = 0, 0.0, 0.0, False
    return lost


@device_function
def _has_rebooted(device: Record, fcnt: int, now: float) -> bool:
    """Is this new counter where the same device would be, had it begun again at its usual pace?"""
    if device.joined or not is_regular(device):
        return bool(device.joined)
    return bool(-1.5 < (now - device.last) / device.period_s - fcnt < REBOOT_PERIODS)


@device_function
def note_extra(device: Record, join: bool, now: float) -> None:
    """Account for a transmission that is no new frame: a join, or a repeat."""
    if join:
        device.joins = 1 + device.joins * DAY_S / (DAY_S + max(now - device.active, 0.0))
    device.repeats += not join
    suspect = join or device.repeats > HONEST_REPEATS
    device.extras += suspect
    note_transmission(device, 1, now, suspect)


@device_function
def _share_with_gateway(device: Record, home: Record, lost: int) -> None:
    if device.uplinks >= LEARNING_UPLINKS:
        surplus = (lost > 0) - device.gappy
        home.surplus += surplus
        home.variance += max(device.gappy * (1 - device.gappy), 0.04)
        home.peer_loss += (surplus - home.peer_loss) / PEER_UPLINKS
        if not math.isnan(device.best_snr):
            shift = device.best_snr - device.snr
            home.peer_snr_shift += (shift - home.peer_snr_shift) / PEER_UPLINKS
    if margin_db(device) >= STRONG_MARGIN_DB:
        home.strong_sent += lost + 1
        home.strong_lost += lost


@device_function
def note_airtime(device: Record, sf: float, size_bytes: float) -> None:
    sf = sf if 5 <= sf <= 12 else 7.0
    seconds = airtime_s(sf, size_bytes if 0 < size_bytes < 300 else USUAL_SIZE_BYTES)
    seen = device.uplinks + 1.0
    device.sf += (sf - device.sf) / min(seen, SIGNAL_UPLINKS if sf > device.sf else RECENT_UPLINKS)
    device.airtime_s += (seconds - device.airtime_s) / min(seen, SIGNAL_UPLINKS)
    device.recent_airtime_s += (seconds - device.recent_airtime_s) / min(seen, RECENT_UPLINKS)


@device_function
def note_signal(device: Record, gateway: int, rssi: float, snr: float, first: bool) -> None:
    """Keep the best reception of the newest frame. Faulty gateways give an RSSI of 0 or more."""
    rssi = rssi if -200 < rssi < 0 else math.nan
    snr = snr if -40 < snr < 40 else math.nan
    # SNR saturates on strong links and RSSI on weak ones; their sum ranks both.
    worse = rssi <= device.best_rssi if math.isnan(snr) else snr <= device.best_snr
    if not math.isnan(rssi + snr + device.best_rssi + device.best_snr):
        worse = rssi + snr <= device.best_rssi + device.best_snr
    if first or not worse:
        device.best_gateway, device.best_rssi, device.best_snr = gateway, rssi, snr


@device_function
def has_always_lost(device: Record, home: Record) -> bool:
    """Has this strong link lost heavily from the start, in many gaps and not by a fluke?"""
    sent = device.lost + device.received
    if sent < LOSSY_FRAMES or device.lost < LOSSY_SHARE * sent or device.takeovers > 1:
        return False
    if device.gaps < max(3.0, 0.3 * device.received) or margin_db(device) < STRONG_MARGIN_DB:
        return False
    peers_sent = home.strong_sent - sent
    if peers_sent < LOSSY_FRAMES:
        return True
    # Where all lose a little less than the bar, one device will pass it by chance.
    peers = min(max((home.strong_lost - device.lost) / peers_sent, 0.0), 1.0)
    variance = peers * (1 - peers)
    all_lossy = (
        min(peers - 2 * math.sqrt(variance / peers_sent), device.lost / sent) >= ALL_LOSSY_SHARE
    )
    return bool(all_lossy or device.lost / sent - peers > 4 * math.sqrt(variance / sent))
