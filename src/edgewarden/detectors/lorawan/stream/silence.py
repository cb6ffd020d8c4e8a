"""The passing of time: who is overdue, and which silences are our own."""

import math

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream.counters import NO_COUNTER
from edgewarden.detectors.lorawan.stream.drops import begin_alert, end_alert
from edgewarden.detectors.lorawan.stream.events import Trigger, is_full, report
from edgewarden.detectors.lorawan.stream.gateway import (
    PAUSE_MARGIN,
    PAUSE_MEMORY_S,
    SETTLED_S,
    review_online,
    set_status,
    silent_at,
    sweep_by,
)
from edgewarden.detectors.lorawan.stream.gateway_state import GatewayStatus
from edgewarden.detectors.lorawan.stream.layout import Record, Records
from edgewarden.detectors.lorawan.stream.link import REGULAR_JITTER, delivery, is_regular
from edgewarden.detectors.lorawan.stream.receptions import (
    has_dropped,
    notable_at,
)
from edgewarden.detectors.lorawan.stream.server import has_stalled
from edgewarden.detectors.lorawan.stream.state import DeviceStatus
from edgewarden.jit import device_function

BLOCK = 16  # devices share a lower bound on their deadlines, so a sweep skips most of them
MAX_HOLE_S = 7 * DAY_S  # a longer jump in time is a break in the log, or a wild timestamp
MAX_REWIND_S = HOUR_S
FALSE_SILENCE_S = 100 * DAY_S  # chance loss may look like a stop once in this long, per device
BURST_ALLOWANCE = 0.1  # real loss comes in runs: take it as this much nearer to total
FADE_ALLOWANCE = 0.8  # and a link at the edge of range can fade to a fraction of its delivery
DEVICE_PATIENCE_S, MISSED_FRAMES = 30 * MINUTE_S, 3.0  # the least wait before a silence is reported
PAUSE_MEMORY_PERIODS = 100.0
UNKNOWN_LOSS = 0.3  # assumed of a device with no counter
FRINGE_LOSS, FRINGE_PATIENCE_S = 0.6, 3 * DAY_S  # for one at the edge of range that has come back
LONG_PATIENCES = 3.0  # a silence this many times as long is reported again


@device_function
def note_heard(clock: Record, device: Record, slot: int) -> float:
    """Note a sign of life. Returns when to check on the device next."""
    now = clock.now
    if device.heard and device.outage_s == clock.outage_s and device.status != DeviceStatus.CUT_OFF:
        _note_pause(device, max(now - device.heard, 0.0))
    if device.status == DeviceStatus.SILENT:
        report(clock, Trigger.DEVICE_HEARD, slot, 0)
        device.returns = min(device.returns + 1, 255)
    device.heard, device.outage_s, device.status = now, clock.outage_s, DeviceStatus.UP.value
    if not is_regular(device):
        device.due = 0.0
        return math.inf
    device.due = now + max(MISSED_FRAMES * device.period_s, device.pause_s, DEVICE_PATIENCE_S)
    sweep_by(clock, device.due)
    return float(device.due)


@device_function
def note_jump(clock: Record, now: float) -> None:
    """A record far from the clock begins another log: what ended before it is not missed."""
    if now < clock.now - MAX_REWIND_S:
        clock.now = clock.next_sweep = clock.outage_until = now
        clock.resumed = min(clock.resumed, now)
    elif now > clock.now + MAX_HOLE_S:
        clock.outage_s += max(now - max(clock.now, clock.outage_until), 0.0)
        clock.resumed, clock.outage_until = now, max(clock.outage_until, now)


@device_function
def sweep(
    clock: Record, devices: Records, deadlines: NDArray[np.float64], gateways: Records
) -> None:
    """Check all that is due at `clock.next_sweep`. If the events fill up, the next call goes on."""
    now = clock.now = clock.next_sweep
    soonest, slots = now + DAY_S, clock.device_slots.used + 1
    for slot in range(1, clock.gateway_slots.used + 1):
        if is_full(clock):
            return
        if not clock.stalled:
            soonest = min(soonest, _check_gateway(clock, gateways, slot))
    if clock.stalled:  # which explains every silence, until the next record
        clock.next_sweep = math.inf
        return
    for block in range((slots + BLOCK - 1) // BLOCK):
        if deadlines[block] <= now:
            earliest = math.inf
            for slot in range(block * BLOCK, min((block + 1) * BLOCK, slots)):
                device = devices[slot]
                if 0 < device.due <= now:
                    if is_full(clock):
                        return
                    device.due = _check_device(clock, device, slot, gateways)
                if device.due:
                    earliest = min(earliest, device.due)
            deadlines[block] = earliest
        soonest = min(soonest, deadlines[block])
    clock.next_sweep = math.inf
    sweep_by(clock, soonest)


@device_function
def _check_gateway(clock: Record, gateways: Records, slot: int) -> float:
    """Report a gateway if it has stopped or hears too little. Returns when to check again."""
    gateway, now = gateways[slot], clock.now
    if gateway.status == GatewayStatus.SILENT:
        return math.inf
    silent = silent_at(gateway, clock)
    notable = notable_at(gateway.drop) if gateway.outage_s == clock.outage_s else math.inf
    dropped = notable <= now < silent and has_dropped(gateway, now)
    if not (silent <= now or dropped):
        return min(silent, notable)
    if not has_stalled(clock, gateways, slot):
        if dropped:
            begin_alert(gateway.drop, now)
            review_online(clock, gateway, slot)
        else:
            end_alert(gateway.drop)
            end_alert(gateway.reported)
            set_status(clock, gateway, slot, GatewayStatus.SILENT.value)
    return float(now)


@device_function
def _check_device(clock: Record, device: Record, slot: int, gateways: Records) -> float:
    """Report a device if it is overdue. Returns when to check again, or 0."""
    if device.status == DeviceStatus.SILENT:
        report(clock, Trigger.DEVICE_SILENT, slot, 1)
    if device.status in (DeviceStatus.SILENT, DeviceStatus.REJOINED):
        return 0.0
    span_s = device.uplinks * device.period_s / delivery(device)
    if not is_regular(device) or span_s < SETTLED_S or device.heard < clock.resumed:
        return 0.0
    patience_s, primary = _patience_s(device), gateways[device.primary]
    due = max(device.heard + clock.outage_s - device.outage_s, primary.back_at) + patience_s
    if due > clock.now:
        return float(due)
    if primary.status != GatewayStatus.UP:
        if device.status == DeviceStatus.UP:
            device.status = DeviceStatus.CUT_OFF.value
            report(clock, Trigger.DEVICE_CUT_OFF, slot, int(device.primary))
        return float(clock.now + patience_s)
    gateway_due = silent_at(primary, clock)
    if primary.heard < device.heard + 2 * device.period_s and gateway_due < math.inf:
        return gateway_due  # nothing else has come through its gateway either
    if device.primary and has_stalled(clock, gateways, device.primary):
        return float(clock.now + patience_s)
    device.status = DeviceStatus.SILENT.value
    report(clock, Trigger.DEVICE_SILENT, slot, 0)
    return float(clock.now + (LONG_PATIENCES - 1) * patience_s)


@device_function
def _patience_s(device: Record) -> float:
    """The silence that neither this device's loss nor its past pauses would explain."""
    cusum, loss = device.mild_loss, device.loss
    if device.fcnt == NO_COUNTER:
        loss = UNKNOWN_LOSS
    elif cusum.rises > 2:  # it is losing more than usual just now
        loss = max(loss, (cusum.total - cusum.worst) / (cusum.total - cusum.worst + cusum.steps))
    loss = min(loss + (BURST_ALLOWANCE + FADE_ALLOWANCE * loss**3) * (1 - loss), 0.999)
    missed = math.log(device.period_s / FALSE_SILENCE_S / (1 - loss)) / math.log(loss)
    by_chance_s = (max(missed, MISSED_FRAMES) + 0.5) * device.period_s
    margin = PAUSE_MARGIN if device.jitter < REGULAR_JITTER else PAUSE_MARGIN + 1
    comes_back = device.returns and device.loss >= FRINGE_LOSS
    least_s = FRINGE_PATIENCE_S if comes_back else DEVICE_PATIENCE_S
    return float(max(by_chance_s, margin * device.pause_s, least_s))


@device_function
def _note_pause(device: Record, pause_s: float) -> None:
    """Remember a silence that ended. A reported one teaches only a little more patience."""
    if device.status != DeviceStatus.UP:
        pause_s = min(pause_s, 2 * _patience_s(device))
    memory_s = max(PAUSE_MEMORY_S, PAUSE_MEMORY_PERIODS * device.period_s)
    device.pause_s = max(pause_s, device.pause_s * memory_s / (memory_s + pause_s))
