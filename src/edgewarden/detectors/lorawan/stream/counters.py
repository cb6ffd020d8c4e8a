"""What a frame's counter says: whether it is a copy, a repeat, late, old, or another device's."""

from enum import Enum, auto

from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream import link
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS, Record
from edgewarden.detectors.lorawan.stream.signal import NO_LINK, link_of
from edgewarden.detectors.lorawan.stream.state import SEEN_FRAMES
from edgewarden.jit import device_function


class RecordStatus(Enum):
    """What a record is to its device."""

    FIRST = auto()
    NEXT = auto()  # a frame that continues its counter
    RESTART = auto()  # a frame that begins a new counter
    COPY = auto()  # of the newest frame, from another gateway or antenna
    LATE = auto()  # a frame that had been counted as lost
    REPEAT = auto()  # another transmission but no new frame: a retransmission or a join
    STRAY = auto()  # none of these: an old frame, another device's, or a server's event


COUNTER = 1 << 16  # only this much of a counter goes on air
NO_COUNTER = -1
COPY_WINDOW_S = 2.5  # a device may not repeat before its second receive window has closed
LATE_FRAMES, LATE_S = 256, 30.0  # another gateway's clock or backhaul may lag by many frames
# A counter may run this much faster than usual, and this far ahead, and still be the same one.
SPARE_PACE, SPARE_FRAMES, UNPACED_FRAMES = 8, 16, 256
FRESH_COUNTER = 16  # a counter below this has just begun
TAKEOVER_STRAYS = 3
# A device that wakes this often with a counter that has not got this far does not keep one.
STUCK_WAKES, STUCK_COUNTER, STUCK_AFTER_S = 3, 4, 20.0
RESUMED_PACE, RESUMED_FRAMES = 1.5, 2.0  # how far off its pace a counter that resumes may be
ROLLBACK_FRAMES = 64  # a lower counter that has run for this long is a restart after all
IN_STEP_BITS = 0b1111  # a gateway that heard one of these latest frames is not lagging
BACKLOG_S = HOUR_S  # after its return, a gateway may hand over old frames in any order


@device_function
def counter_of(row: Record) -> int:
    return int(row.fcnt) % COUNTER if 0 <= row.fcnt < 2**53 else NO_COUNTER


@device_function
def usable_counter(device: Record, row: Record, now: float) -> int:
    """The frame's counter, or NO_COUNTER where the device loses it at every wake."""
    fcnt = counter_of(row)
    if fcnt >= STUCK_COUNTER:
        if device.stuck_wakes >= STUCK_WAKES and device.addressed:  # it is another device's now
            link.relearn(device)
        device.stuck_wakes = 0
    elif device.uplinks < LEARNING_UPLINKS and now - device.last > STUCK_AFTER_S:
        device.stuck_wakes += device.stuck_wakes < STUCK_WAKES and 0 <= fcnt <= device.fcnt
    return NO_COUNTER if device.stuck_wakes >= STUCK_WAKES else fcnt


@device_function
def classify(device: Record, fcnt: int, gateway: int, now: float) -> RecordStatus:
    if not device.first_gateway:
        return RecordStatus.FIRST
    elapsed_s = now - device.last
    if fcnt == NO_COUNTER or device.fcnt == NO_COUNTER:
        return RecordStatus.COPY if 0 <= elapsed_s < COPY_WINDOW_S else RecordStatus.NEXT
    ahead = (fcnt - device.fcnt) % COUNTER
    elsewhere = gateway != device.first_gateway
    if ahead == 0 and (elsewhere or now - device.active < COPY_WINDOW_S):
        return RecordStatus.COPY
    if elapsed_s < 0 or (device.joined and fcnt < FRESH_COUNTER):
        return RecordStatus.RESTART
    if ahead == 0:
        return RecordStatus.REPEAT
    paced = device.uplinks > link.SETTLING_UPLINKS and device.period_s > 0
    reach = SPARE_PACE * elapsed_s / device.period_s + SPARE_FRAMES if paced else UNPACED_FRAMES
    if ahead <= min(reach, COUNTER / 4):
        return RecordStatus.NEXT
    behind = COUNTER - ahead
    if behind < SEEN_FRAMES and device.missed >> behind & 1:
        return RecordStatus.LATE
    sending = elapsed_s < SPARE_PACE * device.period_s  # or it may have restarted since
    its_own = behind < SEEN_FRAMES and sending and not device.addressed
    lagging = behind <= LATE_FRAMES and (elsewhere or elapsed_s < LATE_S)
    if fcnt >= FRESH_COUNTER and (its_own or lagging):
        return RecordStatus.STRAY
    # Follow one counter among old frames or under a shared address, until it has clearly stopped.
    device.strays += 1
    following = link.is_regular(device) and device.strays < TAKEOVER_STRAYS
    contested = device.addressed or device.rollback.frames > 0
    return RecordStatus.STRAY if following and contested else RecordStatus.RESTART


@device_function
def is_new_frame(reception: RecordStatus) -> bool:
    return reception in (RecordStatus.FIRST, RecordStatus.NEXT, RecordStatus.RESTART)


@device_function
def is_old_frame(device: Record, primary: Record, fcnt: int, gateway: int, now: float) -> bool:
    """Has this gateway delivered this counter before, and later ones since?"""
    behind, at = (device.fcnt - fcnt) % COUNTER, link_of(device, gateway)
    if min(fcnt, device.fcnt) < 0 or not 0 < behind < COUNTER / 4 or at == NO_LINK:
        return False
    if behind < SEEN_FRAMES:
        overtaken = behind <= RESUMED_FRAMES and now - device.last < LATE_S  # a slow retransmission
        return bool(device.links[at].seen >> behind & 1 and not overtaken)
    # Under an address, any counter that this device has not had is another device's.
    its_own = not device.addressed or behind <= device.received + device.lost
    in_step = device.links[at].seen & IN_STEP_BITS and now - primary.back_at > BACKLOG_S
    return bool(its_own and in_step)


@device_function
def note_rollback(device: Record) -> None:
    """An old counter has come: a replay if the present one goes on, and else a restart."""
    rollback = device.rollback
    if device.joined or not device.period_s or not (rollback.frames or _is_one_device(device)):
        return
    if not rollback.frames:
        rollback.at, rollback.fcnt, rollback.period_s = device.last, device.fcnt, device.period_s
        rollback.followed = 0
    rollback.frames += 1


@device_function
def _is_one_device(device: Record) -> bool:
    """Under an address, only one steady counter shows that no other device has it too."""
    alone = device.takeovers == 0 and device.late_at == 0 and device.fcnt >= STUCK_COUNTER
    paced = device.uplinks > link.SETTLING_UPLINKS and device.jitter < link.REGULAR_JITTER
    return bool(not device.addressed or (alone and paced))


@device_function
def resume(device: Record, fcnt: int, now: float) -> int:
    """Take up the counter from before a rollback if this frame fits it. Counts the old frames."""
    rollback = device.rollback
    due = (now - rollback.at) / rollback.period_s
    ahead = (fcnt - rollback.fcnt) % COUNTER
    fits = (ahead >= due / RESUMED_PACE - RESUMED_FRAMES) & _is_within(ahead, due)
    followed = device.last > rollback.at
    doubtful = device.addressed and (followed or not link.is_regular(device))
    fits &= ahead <= (RESUMED_FRAMES if doubtful else ROLLBACK_FRAMES)
    if followed:  # then a leap back to where it was is enough, if the lower counter cannot make it
        fits |= not device.addressed and ahead <= SPARE_FRAMES
        due = (now - device.last) / rollback.period_s
        fits &= not _is_within((fcnt - device.fcnt) % COUNTER, due)
    frames = rollback.frames if fits and not device.joined else 0
    if frames and followed:
        device.last, device.fcnt = rollback.at, rollback.fcnt
    rollback.followed += followed
    if fits or device.joined or rollback.followed > ROLLBACK_FRAMES or fcnt == NO_COUNTER:
        rollback.frames = 0
    return int(frames)


@device_function
def _is_within(frames: int, due: float) -> bool:
    return frames <= due * RESUMED_PACE + RESUMED_FRAMES
