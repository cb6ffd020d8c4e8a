"""The passing of time: who is overdue, and which silences are our own."""

import math

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream.gateways import GATEWAY_PATIENCE_S, SETTLED_S, silent_at
from edgewarden.detectors.lorawan.stream.links import is_regular, patience_s
from edgewarden.detectors.lorawan.stream.state import (
    CUT_OFF,
    DOWN,
    GATEWAY_SILENT,
    MAX_FINDINGS,
    SILENT,
    UNHEARD,
    UP,
    Record,
    Records,
)
from edgewarden.jit import device_function

BLOCK = 16  # devices share a lower bound on their deadlines, so a sweep skips most of them
MAX_HOLE_S = 7 * DAY_S  # a longer jump in time is a break in the log, or a wild timestamp
MAX_REWIND_S = HOUR_S


@device_function
def report(clock: Record, what: int, slot: int, detail: int) -> None:
    found = clock.findings[clock.found]
    found[0], found[1], found[2] = what, slot, detail
    clock.found += 1


@device_function
def is_full(clock: Record) -> bool:
    """Whether one more record might find more than there is room for."""
    return bool(clock.found > MAX_FINDINGS - 16)


@device_function
def wake_by(clock: Record, due: float) -> None:
    """Sweeps fall on whole minutes, so that their times do not depend on ticks or batches."""
    if due < clock.wake:
        clock.wake = min(clock.wake, (due // MINUTE_S + 1) * MINUTE_S)


@device_function
def note_jump(clock: Record, gateways: Records, now: float) -> None:
    """A hole that silences several gateways at once, with no tick in it, is the log's own."""
    if now < clock.now - MAX_REWIND_S:
        clock.now = clock.wake = clock.blind_until = now
        clock.resumed = min(clock.resumed, now)
    elif now > clock.now + GATEWAY_PATIENCE_S:
        overdue = 0
        for slot in range(1, len(gateways)):
            overdue += silent_at(gateways[slot], clock) < now
        if now > clock.now + MAX_HOLE_S:
            clock.resumed = now
        if overdue > 1 or clock.resumed == now:
            clock.blind_s += max(now - max(clock.now, clock.blind_until), 0.0)
            clock.blind_until = max(clock.blind_until, now)


@device_function
def sweep(clock: Record, devices: Records, soonest: Records, gateways: Records) -> None:
    """Check all that is due at `clock.wake`. If the findings fill up, the next call goes on."""
    now = clock.now = clock.wake
    wake = now + DAY_S
    for slot in range(1, len(gateways)):
        due = silent_at(gateways[slot], clock)
        if due > now:
            wake = min(wake, due)
        elif is_full(clock):
            return
        else:
            report(clock, GATEWAY_SILENT, slot, int(gateways[slot].status))
            gateways[slot].status = DOWN
    for block in range((len(devices) + BLOCK - 1) // BLOCK):
        if soonest[block] <= now:
            earliest = math.inf
            for slot in range(block * BLOCK, min((block + 1) * BLOCK, len(devices))):
                device = devices[slot]
                if 0 < device.due <= now:
                    if is_full(clock):
                        return
                    device.due = _check(clock, device, slot, gateways[device.home])
                if device.due:
                    earliest = min(earliest, device.due)
            soonest[block] = earliest
        wake = min(wake, soonest[block])
    clock.wake = math.inf
    wake_by(clock, wake)


@device_function
def _check(clock: Record, device: Record, slot: int, home: Record) -> float:
    """Report a device if it is overdue. Returns when to check again, or 0."""
    span_s = device.uplinks * device.period_s / max(1 - device.loss, 0.01)
    if not is_regular(device) or span_s < SETTLED_S or device.heard < clock.resumed:
        return 0.0
    patience = patience_s(device)
    due = max(device.heard + clock.blind_s - device.blind_s, home.back_at) + patience
    if due > clock.now:
        return float(due)
    if home.status != UP:
        if device.status == UP:
            device.status = UNHEARD
            report(clock, CUT_OFF, slot, int(device.home))
        return float(clock.now + patience)
    gateway_due = silent_at(home, clock)
    if home.heard < device.heard + 2 * device.period_s and gateway_due < math.inf:
        return gateway_due  # nothing else has come through its gateway either
    device.status = DOWN
    report(clock, SILENT, slot, 0)
    return 0.0
