"""The one pass over records, which stops whenever it has reported something for Python to judge.

Cheap screens run on every reception. The model is asked only about uplinks that a screen finds
notable, about one in a hundred, so any kind of model can serve. Because the pass stops,
Python sees the state exactly as it was at that record, wherever the batch ends.
"""

import math

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.detectors.lorawan.stream import (
    channels,
    due,
    frames,
    joins,
    sensitivity,
    server,
    silence,
)
from edgewarden.detectors.lorawan.stream.battery import note_battery, screen_battery
from edgewarden.detectors.lorawan.stream.counters import RecordStatus, is_new_frame
from edgewarden.detectors.lorawan.stream.events import Trigger, is_full, report
from edgewarden.detectors.lorawan.stream.features import write_features
from edgewarden.detectors.lorawan.stream.gateway import GATEWAY_PATIENCE_S, hear
from edgewarden.detectors.lorawan.stream.layout import NOBODY, Record, Records
from edgewarden.detectors.lorawan.stream.rows import JOIN, UPLINK
from edgewarden.detectors.lorawan.stream.screens import screen
from edgewarden.detectors.lorawan.stream.slots import admit, find, touch
from edgewarden.jit import device_function, kernel

DONE = -1
JUDGED, NOTABLE = 1, 2  # marks on the rows of a trace
ALIAS_S = 2 * DAY_S  # without the server's word for this long, a DevAddr is judged by itself again
UNTIMED_STEP_S = 10.0  # between the records of a log that has an order but no times


@kernel
def scan(
    rows: Records,
    at: int,
    until: float,
    clocks: Records,
    device_entries: Records,
    devices: Records,
    deadlines: NDArray[np.float64],
    gateway_entries: Records,
    gateways: Records,
    features: Records,
    marks: NDArray[np.uint8],
) -> int:
    """Go on from row `at`, then let time pass to `until`. Returns the next row, or DONE.

    With `marks`, this is a trace: every uplink gets its own row of `features`. Without, the one
    row of `features` describes the latest suspect.
    """
    clock, tracing = clocks[0], len(marks) > 0
    clock.reported = 0
    while True:
        ended = at == len(rows)
        if ended and until <= clock.now:
            return DONE
        now = until if ended else rows[at].time
        if math.isnan(now):
            now, clock.untimed = clock.now + UNTIMED_STEP_S, True
        jumped = not -1 < now - clock.now < GATEWAY_PATIENCE_S
        is_due = now >= clock.next_sweep or 0 < clock.review_at <= now
        if (jumped or is_due) and _sweep_to(clock, now, ended, devices, deadlines, gateways):
            return at
        clock.now = max(now, clock.now)
        if ended:
            return DONE
        row, gateway, slot = rows[at], NOBODY, NOBODY
        clock.rows += 1
        if row.has_device:
            slot = find(device_entries, row.device)
            if not slot:
                slot = admit(device_entries, clock.device_slots, row.device, clock.now)
                devices[slot] = devices[-1]
                devices[slot].addressed = row.device == row.address
                devices[slot].first_seen = clock.now
                report(clock, Trigger.NEW_DEVICE, slot, at)
            if row.device != row.address:
                _note_alias(clock, devices, find(device_entries, row.address))
            elif 0 < devices[slot].alias_until - clock.now <= ALIAS_S:
                at += 1  # the server's own message about this frame follows
                continue
        if not row.has_gateway and row.kind == UPLINK and math.isnan(row.rssi_dbm):
            gateway = int(devices[slot].primary)  # the server left its metadata out
        if not gateway and (row.kind == UPLINK or row.has_gateway):
            gateway = find(gateway_entries, row.gateway)
            if not gateway:
                gateway = admit(gateway_entries, clock.gateway_slots, row.gateway, clock.now)
                gateways[gateway] = gateways[-1]
                report(clock, Trigger.NEW_GATEWAY, gateway, at)
        _note_nameplate(
            clock, gateway_entries[gateway], row.gateway_plate, Trigger.GATEWAY_NAMED, gateway, at
        )
        _note_nameplate(
            clock, device_entries[slot], row.device_plate, Trigger.DEVICE_NAMED, slot, at
        )
        named = clock.reported  # a name alone can wait for the next stop
        server.note_traffic(clock, row)
        if gateway:
            touch(gateway_entries[gateway], True, clock.now)
            hear(clock, gateways[gateway], gateway, row, slot, devices[slot].uplinks > 0)
        if not 0 <= clock.now - clock.joins.window_at < joins.WINDOW_S:
            joins.close_windows(clock)
        if row.kind == JOIN:
            joins.count_join(clock, devices[slot], gateway, row)
        if slot:
            device = devices[slot]
            reception, lost = frames.receive(
                clock, device, slot, gateways[device.primary], gateway, row
            )
            if row.kind == UPLINK and is_new_frame(reception):
                touch(device_entries[slot], reception == RecordStatus.NEXT, clock.now)
                row.frames = 1 + lost
            if gateway and row.kind == UPLINK:
                if is_new_frame(reception) or reception == RecordStatus.COPY:
                    due.note_uplink(
                        gateways, gateway, device, reception != RecordStatus.COPY, clock.now
                    )
                    sensitivity.note_uplink(gateways[gateway], gateway, device, clock.now)
                channels.note_uplink(clock, device, slot, gateways[gateway], gateway, row)
            drained = note_battery(device.battery, row.battery_percent, row.battery_v, clock.now)
            screen_battery(clock, device.battery, slot, row.battery_low)
            if frames.is_sign_of_life(row, reception):
                block = slot // silence.BLOCK
                deadlines[block] = min(deadlines[block], silence.note_heard(clock, device, slot))
            if is_new_frame(reception) or reception == RecordStatus.REPEAT or drained:
                primary = gateways[device.primary]
                notable = screen(clock, device, primary, slot, lost, drained)
                if tracing or notable:
                    write_features(device, primary, features[at if tracing else 0])
                if tracing:
                    marks[at] = NOTABLE if notable else JUDGED
        at += 1
        if clock.reported > named or is_full(clock):
            return at


@device_function
def _note_alias(clock: Record, devices: Records, slot: int) -> None:
    """A log that has both gateways' frames and the server's uplinks tells of each device twice."""
    if slot:
        devices[slot].alias_until, devices[slot].due = clock.now + ALIAS_S, 0.0
        clock.aliased = True


@device_function
def _note_nameplate(
    clock: Record, entry: Record, key: float, event: Trigger, slot: int, at: int
) -> None:
    if key and slot and key != entry.nameplate:
        entry.nameplate = key
        report(clock, event, slot, at)


@device_function
def _sweep_to(
    clock: Record,
    now: float,
    is_tick: bool,
    devices: Records,
    deadlines: NDArray[np.float64],
    gateways: Records,
) -> bool:
    """Run the sweeps and the review that are due by `now`. Returns whether to stop for one."""
    if not is_tick:
        silence.note_jump(clock, now)
    if not clock.rows:
        clock.next_sweep = now + DAY_S
    if clock.review_at > now + DAY_S:  # the clock has stepped back
        clock.review_at = now
    until = min(now, clock.review_at) if clock.review_at else now
    while clock.next_sweep <= until and not clock.untimed:
        before = clock.reported
        silence.sweep(clock, devices, deadlines, gateways)
        if clock.reported > before or is_full(clock):
            return True
    if 0 < clock.review_at <= now:
        clock.now, clock.review_at = max(clock.review_at, clock.now), 0.0
        report(clock, Trigger.REVIEW, NOBODY, 0)
        return True
    return False
