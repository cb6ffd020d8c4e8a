"""The single frames that a gateway is due: a steady device's next, and its neighbours'."""

from edgewarden.detectors.lorawan.radio import MINUTE_S
from edgewarden.detectors.lorawan.stream.gateway_state import DUE_MINUTES
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS, NOBODY, Record, Records
from edgewarden.detectors.lorawan.stream.state import LINKS
from edgewarden.jit import device_function

STEADY_JITTER, STEADY_LOSS = 0.15, 0.3
LATE_JITTERS, LATE_S = 3.0, 5.0  # past its period, when a frame is overdue
USUAL_SHARE = 0.7  # of a device's frames, for a gateway to be expected to hear the next


@device_function
def note_uplink(gateways: Records, slot: int, device: Record, first: bool, now: float) -> None:
    """One gateway's reception of the newest frame. `first` if no other has come yet."""
    if first:
        device.awaited, device.unshared = 0, NOBODY
    elif device.unshared not in (NOBODY, slot):
        gateways[device.unshared].drop.recent.shared += 1
        device.unshared = NOBODY
    for at in range(LINKS):
        link = device.links[at]
        drop = gateways[link.gateway].drop
        if first and link.gateway and link.share >= USUAL_SHARE and link.frames >= LEARNING_UPLINKS:
            if link.gateway == slot:
                device.unshared = slot
            else:  # missed, unless its copy follows
                device.awaited |= 1 << at
                drop.recent.shared += 1
                drop.recent.missed += 1
        elif link.gateway == slot and device.awaited >> at & 1:
            device.awaited ^= 1 << at
            tally = drop.recent if drop.recent.missed else drop.usual
            tally.missed -= 1
    _expect_next(gateways[slot].drop, slot, device, now)


@device_function
def _expect_next(drop: Record, slot: int, device: Record, now: float) -> None:
    """Tick off the frame that the device owed this gateway, and note when the next is due."""
    if device.owes == slot:
        at, device.owes = device.owed_minute % DUE_MINUTES, NOBODY
        if device.owed_minute > drop.minute and drop.due[at]:
            drop.due[at] -= 1
            drop.recent.due += device.owed_minute * MINUTE_S - now < device.period_s  # or a copy
    steady = device.jitter < STEADY_JITTER and device.loss < STEADY_LOSS
    if device.primary == slot and steady and device.uplinks >= LEARNING_UPLINKS:
        late = now + device.period_s * (1 + LATE_JITTERS * device.jitter) + LATE_S
        minute = int(late / MINUTE_S) + 1
        if minute - drop.minute < DUE_MINUTES:
            device.owes, device.owed_minute = slot, minute
            drop.due[minute % DUE_MINUTES] += 1
