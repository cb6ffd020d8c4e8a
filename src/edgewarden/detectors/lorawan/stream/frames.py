"""Receptions become uplinks: which are copies, repeats, restarts or another device's frames."""

from enum import Enum, auto

from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.detectors.lorawan.stream import link
from edgewarden.detectors.lorawan.stream.gateway import note_device_frame
from edgewarden.detectors.lorawan.stream.gateway_state import GatewayStatus
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.stream.rows import JOIN, STATUS, UPLINK
from edgewarden.detectors.lorawan.stream.screens import screen_lasting_loss
from edgewarden.detectors.lorawan.stream.state import FRESH_SESSIONS
from edgewarden.jit import device_function


class Reception(Enum):
    """What a record is to its device."""

    FIRST = auto()
    NEXT = auto()  # a frame that continues its counter
    RESTART = auto()  # a frame that begins a new counter
    COPY = auto()  # of the newest frame, from another gateway or antenna
    REPEAT = auto()  # another transmission but no new frame: a retransmission or a join
    STRAY = auto()  # none of these: a late frame, another device's, or a status report


COUNTER = 1 << 16  # only this much of a counter goes on air
NO_COUNTER = -1
UNFOLLOWED = -1  # a gateway for which there is no slot; NOBODY would mean that there was no frame
COPY_WINDOW_S = 2.5  # a device may not repeat before its second receive window has closed
LATE_FRAMES, LATE_S = 256, 30.0  # another gateway's clock or backhaul may lag by many frames
# A counter may run this much faster than usual, and this far ahead, and still be the same one.
SPARE_PACE, SPARE_FRAMES, UNPACED_FRAMES = 8, 16, 256
FRESH_COUNTER = 16  # a counter below this has just begun
TAKEOVER_STRAYS = 3
REBOOT_EARLY, REBOOT_LATE = 1.5, 6  # periods by which a rebooted device may be off its pace
HONEST_REPEATS = 2  # adaptive data rate may ask for every frame three times
VACANT_S = DAY_S / 4  # an address unused for this long may have been given to another device
CHANNEL_UPLINKS = 64  # a channel that a device has not used for twice as many is out of its plan


@device_function
def receive(
    clock: Record, device: Record, slot: int, primary: Record, gateway: int, row: Record
) -> tuple[Reception, int]:
    """Account for a record. Returns what it is, and the frames that count as lost before it."""
    reception, lost = Reception.STRAY, 0
    if row.kind == UPLINK:
        fcnt, through = counter_of(row), gateway if gateway else UNFOLLOWED
        reception = _classify(device, fcnt, through, clock.now)
        is_new = is_new_frame(reception)
        if is_new:
            _note_session(clock, device, slot, reception, fcnt)
            lost = _begin_frame(clock, device, primary, reception, fcnt)
            screen_lasting_loss(clock, device, primary, slot, lost)
            device.first_gateway = through
            link.note_airtime(device, row.sf, row.size_bytes)
        if is_new or reception == Reception.COPY:
            link.note_signal(device, gateway, row.rssi_dbm, row.snr_db, is_new)
    elif row.kind != STATUS and clock.now - device.active >= COPY_WINDOW_S:
        reception = Reception.REPEAT
    device.joined |= row.kind == JOIN
    return reception, lost


@device_function
def is_new_frame(reception: Reception) -> bool:
    return reception in (Reception.FIRST, Reception.NEXT, Reception.RESTART)


@device_function
def counter_of(row: Record) -> int:
    return int(row.fcnt) % COUNTER if 0 <= row.fcnt < 2**53 else NO_COUNTER


@device_function
def _classify(device: Record, fcnt: int, gateway: int, now: float) -> Reception:
    if not device.first_gateway:
        return Reception.FIRST
    elapsed_s = now - device.last
    if fcnt == NO_COUNTER or device.fcnt == NO_COUNTER:
        return Reception.COPY if 0 <= elapsed_s < COPY_WINDOW_S else Reception.NEXT
    ahead = (fcnt - device.fcnt) % COUNTER
    elsewhere = gateway != device.first_gateway
    if ahead == 0 and (elsewhere or now - device.active < COPY_WINDOW_S):
        return Reception.COPY
    if elapsed_s < 0 or (device.joined and fcnt < FRESH_COUNTER):
        return Reception.RESTART
    if ahead == 0:
        return Reception.REPEAT
    paced = device.uplinks > link.SETTLING_UPLINKS and device.period_s > 0
    reach = SPARE_PACE * elapsed_s / device.period_s + SPARE_FRAMES if paced else UNPACED_FRAMES
    if ahead <= min(reach, COUNTER / 4):
        return Reception.NEXT
    behind = COUNTER - ahead
    if fcnt >= FRESH_COUNTER and behind <= LATE_FRAMES and (elsewhere or elapsed_s < LATE_S):
        return Reception.STRAY
    # Follow one counter under a shared address, until it is clear that it has stopped.
    device.strays += 1
    following = device.addressed and link.is_regular(device) and device.strays < TAKEOVER_STRAYS
    return Reception.STRAY if following else Reception.RESTART


@device_function
def _note_session(
    clock: Record, device: Record, slot: int, reception: Reception, fcnt: int
) -> None:
    """Remember an address that begins now: it may be a device that has joined again."""
    reassigned = reception == Reception.RESTART and clock.now - device.last > VACANT_S
    if (
        (reassigned or reception == Reception.FIRST)
        and device.addressed
        and 0 <= fcnt < FRESH_COUNTER
    ):
        device.session = clock.now
        clock.fresh[clock.sessions % FRESH_SESSIONS] = slot
        clock.sessions += 1


@device_function
def _begin_frame(
    clock: Record, device: Record, primary: Record, reception: Reception, fcnt: int
) -> int:
    now, lost = clock.now, 0
    if reception == Reception.NEXT:
        link.settle_frame(device)
        frames = (fcnt - device.fcnt) % COUNTER if min(fcnt, device.fcnt) >= 0 else 1
        working = primary.status == GatewayStatus.UP
        if working and device.last >= max(clock.outage_until, primary.back_at):
            lost = frames - 1
            note_device_frame(primary, device, lost)
            link.note_loss(device, lost, now)
        link.note_transmission(device, frames, now, True)
        link.note_period(device, frames, now)
        device.uplinks = min(device.uplinks + 1, 1 << 30)
        if not working and device.best_gateway != device.primary:
            # Only farther gateways hear it now, and what they lose is no attack.
            device.primary = device.best_gateway
            link.relearn(device)
    else:
        restarted = reception == Reception.RESTART
        if device.addressed and restarted and not _has_rebooted(device, fcnt, now):
            device.takeovers += 1
            link.relearn(device)
        elif fcnt >= FRESH_COUNTER:
            link.drop_evidence(device)
        link.note_transmission(device, 1, now, True)
    device.last, device.fcnt = now, fcnt
    device.strays, device.repeats, device.extras, device.joined = 0, 0.0, 0.0, False
    if device.uplinks % CHANNEL_UPLINKS == CHANNEL_UPLINKS - 1:
        device.older_channels, device.channels = device.channels, 0
    return lost


@device_function
def _has_rebooted(device: Record, fcnt: int, now: float) -> bool:
    """Is this new counter where the same device would be, had it begun again at its usual pace?"""
    if device.joined or not link.is_regular(device):
        return bool(device.joined)
    return bool(-REBOOT_EARLY < (now - device.last) / device.period_s - fcnt < REBOOT_LATE)


@device_function
def note_repeat(device: Record, row: Record, now: float) -> None:
    join = row.kind == JOIN
    if join:
        device.joins = 1 + device.joins * DAY_S / (DAY_S + max(now - device.active, 0.0))
    device.repeats += not join
    suspect = join or device.repeats > HONEST_REPEATS
    device.extras += suspect
    link.note_transmission(device, 1, now, suspect)
