"""Accounts for each record of a device: its frames, their repeats, and the server's complaints."""

from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.detectors.lorawan.stream import counters, joins, link, rows, signal
from edgewarden.detectors.lorawan.stream.counters import (
    COPY_WINDOW_S,
    COUNTER,
    FRESH_COUNTER,
    NO_COUNTER,
    RecordStatus,
)
from edgewarden.detectors.lorawan.stream.events import Trigger, report
from edgewarden.detectors.lorawan.stream.gateway import note_device_frame
from edgewarden.detectors.lorawan.stream.gateway_state import GatewayStatus
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.stream.screens import screen_lasting_loss
from edgewarden.detectors.lorawan.stream.state import FRESH_SESSIONS, SEEN_FRAMES
from edgewarden.jit import device_function

UNFOLLOWED = -1  # a gateway for which there is no slot; NOBODY would mean that there was no frame
REBOOT_EARLY, REBOOT_LATE = 1.5, 6  # periods by which a rebooted device may be off its pace
HONEST_REPEATS = 2  # adaptive data rate may ask for every frame three times
VACANT_S = DAY_S / 4  # an address unused for this long may have been given to another device
SETUP_FRAMES = 64  # after a join, until the server has set its channels and data rate
PUNCTUAL_JITTER, ON_TIME = 0.1, 0.05  # of a period


@device_function
def receive(
    clock: Record, device: Record, slot: int, primary: Record, gateway: int, row: Record
) -> tuple[RecordStatus, int]:
    """Account for a record. Returns what it is, and the frames that count as lost before it."""
    if row.kind == rows.UPLINK:
        return _receive_uplink(clock, device, slot, primary, gateway, row)
    repeats = row.kind == rows.RETRANSMISSION and clock.now - device.active >= COPY_WINDOW_S
    if row.kind == rows.JOIN:
        repeats = joins.note_join(clock, device, slot, gateway, row)
    elif row.kind == rows.RESET:
        counters.note_rollback(device)
    elif row.kind == rows.MIC_FAILURE:
        report(clock, Trigger.MIC_FAILED, slot, 0)
    elif row.kind == rows.NONCE_REUSE:
        report(clock, Trigger.NONCE_REUSED, slot, 0)
    elif row.kind == rows.UNACKNOWLEDGED:
        report(clock, Trigger.UNACKNOWLEDGED, slot, 0)
    if repeats:
        _note_repeat(device, row.kind == rows.JOIN, clock.now)
    return RecordStatus.REPEAT if repeats else RecordStatus.STRAY, 0


@device_function
def is_sign_of_life(row: Record, reception: RecordStatus) -> bool:
    """A frame that the server refused, or an unanswered downlink, shows nothing of the device."""
    if row.kind == rows.JOIN:
        return reception == RecordStatus.REPEAT
    return row.kind not in (rows.MIC_FAILURE, rows.NONCE_REUSE, rows.UNACKNOWLEDGED)


@device_function
def _receive_uplink(
    clock: Record, device: Record, slot: int, primary: Record, gateway: int, row: Record
) -> tuple[RecordStatus, int]:
    now, through, lost = clock.now, gateway if gateway else UNFOLLOWED, 0
    fcnt = counters.usable_counter(device, row, now)
    clock.uncounted |= fcnt == NO_COUNTER
    old_frames = counters.resume(device, fcnt, now) if device.rollback.frames else 0
    if old_frames:
        report(clock, Trigger.COUNTER_RESUMED, slot, old_frames)
    # A feed that delivers a message twice gives it the same time.
    if not row.time <= device.last and counters.is_old_frame(device, primary, fcnt, gateway, now):
        counters.note_rollback(device)
    reception = counters.classify(device, fcnt, through, now)
    is_new = counters.is_new_frame(reception)
    if is_new:
        _note_session(clock, device, slot, reception, fcnt)
        lost = _begin_frame(clock, device, primary, reception, fcnt)
        screen_lasting_loss(clock, device, primary, slot, lost)
        device.first_gateway = through
        link.note_airtime(device, row, now)
    elif reception == RecordStatus.LATE:
        device.missed &= ~(1 << (device.fcnt - fcnt) % COUNTER)
        device.late_at = now
        link.retract_loss(device)
    elif reception == RecordStatus.REPEAT:
        _note_repeat(device, False, now)
    if is_new or reception == RecordStatus.COPY:
        signal.note_reception(clock, device, slot, gateway, row, is_new)
    return reception, lost


@device_function
def _note_session(
    clock: Record, device: Record, slot: int, reception: RecordStatus, fcnt: int
) -> None:
    """Remember an address that begins now: it may be a device that has joined again."""
    reassigned = reception == RecordStatus.RESTART and clock.now - device.last > VACANT_S
    begins = (reassigned or reception == RecordStatus.FIRST) and 0 <= fcnt < FRESH_COUNTER
    if begins and device.addressed:
        device.session = clock.now
        clock.fresh[clock.sessions % FRESH_SESSIONS] = slot
        clock.sessions += 1


@device_function
def _begin_frame(
    clock: Record, device: Record, primary: Record, reception: RecordStatus, fcnt: int
) -> int:
    now, lost = clock.now, 0
    if reception != RecordStatus.FIRST:
        signal.settle_frame(device)
    if reception == RecordStatus.NEXT:
        lost = _continue_counter(clock, device, primary, fcnt)
    else:
        restarted = reception == RecordStatus.RESTART
        device.in_setup = restarted and device.joined and link.is_regular(device)
        if device.addressed and restarted and not _has_rebooted(device, fcnt, now):
            device.takeovers += 1
            link.relearn(device)
            signal.forget_links(device)
        elif fcnt >= FRESH_COUNTER:
            link.drop_evidence(device)
        link.note_transmission(device, 1, now, True)
        signal.shift_seen(device, SEEN_FRAMES)
        device.missed = 0
    device.last, device.fcnt, device.joined = now, fcnt, False
    device.strays, device.repeats, device.extras, device.lone_joins = 0, 0.0, 0.0, 0
    device.in_setup &= fcnt < SETUP_FRAMES
    return lost


@device_function
def _continue_counter(clock: Record, device: Record, primary: Record, fcnt: int) -> int:
    now, lost = clock.now, 0
    ahead = (fcnt - device.fcnt) % COUNTER if min(fcnt, device.fcnt) >= 0 else 1
    frames = _frames_sent(device, ahead, now)
    working = primary.status == GatewayStatus.UP
    in_view = working and device.last > primary.back_at
    counted = in_view and device.last >= clock.outage_until and not device.in_setup
    if counted:
        lost = frames - 1
        note_device_frame(primary, device, lost)
        link.note_loss(device, lost, now)
    link.note_transmission(device, frames, now, in_view)
    if in_view:
        link.note_period(device, frames, now)
    signal.shift_seen(device, ahead)
    if not counted or frames < ahead:
        device.missed &= ~((1 << min(ahead, SEEN_FRAMES)) - 1)
    device.uplinks = min(device.uplinks + 1, 1 << 30)
    if not working and device.best_gateway != device.primary and device.best_gateway:
        # Only farther gateways hear it now, and what they lose is no attack.
        device.primary = device.best_gateway
        link.relearn(device)
    return lost


@device_function
def _frames_sent(device: Record, ahead: int, now: float) -> int:
    """Of the frames that the counter shows, those that were due to reach us.

    When a punctual device is on time, the rest were MAC answers, which some networks withhold.
    """
    if ahead == 1 or device.jitter > PUNCTUAL_JITTER or not link.is_regular(device):
        return ahead
    periods = (now - device.last) / device.period_s
    due = round(periods)
    return int(due if 0 < due < ahead <= 2 * due and abs(periods - due) < ON_TIME else ahead)


@device_function
def _has_rebooted(device: Record, fcnt: int, now: float) -> bool:
    """Is this new counter where the same device would be, had it begun again at its usual pace?"""
    if device.joined or not link.is_regular(device):
        return bool(device.joined)
    return bool(-REBOOT_EARLY < (now - device.last) / device.period_s - fcnt < REBOOT_LATE)


@device_function
def _note_repeat(device: Record, join: bool, now: float) -> None:
    device.repeats += not join
    suspect = join or device.repeats > HONEST_REPEATS
    device.extras += suspect
    link.note_transmission(device, 1, now, suspect)
