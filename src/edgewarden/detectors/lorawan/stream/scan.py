"""The one pass over records, which stops whenever it has found something for Python to judge.

Cheap screens run on every reception. The model is asked only about uplinks that a screen finds
notable, about one in a hundred, so any kind of model can serve. Because the pass stops,
Python sees the state exactly as it was at that record, wherever the batch ends.
"""

import math

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.detectors.lorawan.records import Kind
from edgewarden.detectors.lorawan.stream import frames, state
from edgewarden.detectors.lorawan.stream.battery import note_battery
from edgewarden.detectors.lorawan.stream.directory import admit, find, key_of
from edgewarden.detectors.lorawan.stream.features import write_features
from edgewarden.detectors.lorawan.stream.gateways import (
    GATEWAY_PATIENCE_S,
    accept_channels,
    bit,
    channel_place,
    note_channel,
    note_crc,
    note_reception,
)
from edgewarden.detectors.lorawan.stream.links import DEVICE_PATIENCE_S, is_regular, note_pause
from edgewarden.detectors.lorawan.stream.screens import screen, suspect
from edgewarden.detectors.lorawan.stream.silence import (
    BLOCK,
    is_full,
    note_jump,
    report,
    sweep,
    wake_by,
)
from edgewarden.detectors.lorawan.stream.state import LEARNING_UPLINKS, Record, Records
from edgewarden.jit import device_function, kernel
from edgewarden.models.model import Floats

Matrix = NDArray[np.float64]  # (columns, rows), with NaN for null

_PLAIN = ("time", "fcnt", "frequency_hz", "sf", "size_bytes", "rssi_dbm", "snr_db")
_COLUMNS = (
    pl.col(*_PLAIN, "battery_percent", "battery_v", "heard", "heard_ok"),
    pl.col("kind").to_physical(),
    key_of("device"),
    key_of("gateway"),
    pl.col("device", "gateway").str.len_bytes().name.suffix("_length"),
)
TIME, FCNT, HZ, SF, SIZE, RSSI, SNR, PERCENT, VOLTS, HEARD, HEARD_OK = range(11)
KIND, DEVICE, GATEWAY, DEVICE_LENGTH, GATEWAY_LENGTH = range(11, 16)
WIDTH = 16
UPLINK, JOIN, STATUS, BAD_CRC, STATS = (
    list(Kind).index(kind)
    for kind in (Kind.UPLINK, Kind.JOIN, Kind.STATUS, Kind.BAD_CRC, Kind.STATS)
)
ADDRESS_DIGITS = 8
VACANT_S = DAY_S / 4  # an address unused for this long may have been given to another device

PLAN_UPLINKS = 8  # enough to show most of the channels that a device hops over
CHANNEL_UPLINKS = 64  # a channel that a device has not used for twice as many is out of its plan
JUDGED, NOTABLE = 1, 2  # marks on the rows of a trace


def as_matrix(records: pl.DataFrame) -> Matrix:
    columns = records.select(_COLUMNS).to_numpy(writable=True)
    return np.ascontiguousarray(columns.T, np.float64)


@kernel
def scan(
    rows: Matrix,
    row: int,
    until: float,
    clocks: Records,
    students: Records,
    device_entries: Records,
    devices: Records,
    soonest: Records,
    gateway_entries: Records,
    gateways: Records,
    features: Floats,
    marks: NDArray[np.uint8],
) -> int:
    """Go on from `row`, then let time pass to `until`. Returns the next row, or -1 when done.

    With `marks`, this is a trace: every uplink gets its own row of `features`. Without, the one
    row of `features` describes the latest suspect.
    """
    clock, tracing = clocks[0], len(marks) > 0
    clock.found = 0
    while True:
        ended = row == rows.shape[1]
        if ended and until <= clock.now:
            return -1
        now = until if ended else rows[TIME, row]
        if math.isnan(now):  # a log with no times: only the order is known
            now, clock.untimed = clock.now + 10.0, True
        if now >= clock.wake or not -1 < now - clock.now < GATEWAY_PATIENCE_S:
            known = gateways[: gateway_entries[0].next + 1]
            if not ended:
                note_jump(clock, known, now)
            if not clock.rows:
                clock.wake = now + DAY_S
            while clock.wake <= now and not clock.untimed:
                named = clock.found
                sweep(clock, devices[: device_entries[0].next + 1], soonest, known)
                if clock.found > named or is_full(clock):
                    return row
        now = clock.now = max(now, clock.now)
        if ended:
            return -1
        clock.rows += 1
        kind, gateway, slot = int(rows[KIND, row]), 0, 0
        if kind == UPLINK or rows[GATEWAY_LENGTH, row] > 0:
            gateway = find(gateway_entries, rows[GATEWAY, row])
            if not gateway:
                gateway = admit(gateway_entries, rows[GATEWAY, row], now)
                gateways[gateway] = gateways[-1]
                report(clock, state.NEW_GATEWAY, gateway, row)
            if gateway:
                _count(gateway_entries[gateway], 1, now)
        if rows[DEVICE_LENGTH, row] > 0:
            slot = find(device_entries, rows[DEVICE, row])
            if not slot:
                slot = admit(device_entries, rows[DEVICE, row], now)
                devices[slot] = devices[-1]
                devices[slot].addressed = rows[DEVICE_LENGTH, row] == ADDRESS_DIGITS
                report(clock, state.NEW_DEVICE, slot, row)
        named = clock.found
        hz = rows[HZ, row]
        place = channel_place(hz) if kind == UPLINK and 0 < hz < 1e10 else state.NO_CHANNEL
        if gateway:
            gateways[gateway].nameless += not slot
            heard, intact = rows[HEARD, row], rows[HEARD_OK, row]
            _hear(clock, gateways[gateway], gateway, kind, place, heard, intact)
        if slot:
            device = devices[slot]
            fcnt = int(rows[FCNT, row]) % frames.COUNTER if 0 <= rows[FCNT, row] < 2**53 else -1
            verdict, lost = frames.STRAY, 0
            if kind == UPLINK:
                through = gateway if gateway else -1  # 0 would mean that there was no frame
                verdict = frames.classify(device, fcnt, through, now)
                if verdict <= frames.RESTART:
                    lost = _frame(clock, device, slot, gateways[device.home], verdict, fcnt)
                    device.first_gateway = through
                    frames.note_airtime(device, rows[SF, row], rows[SIZE, row])
                    _count(device_entries[slot], verdict == frames.NEXT, now)
                if verdict <= frames.COPY:
                    first = verdict != frames.COPY
                    frames.note_signal(device, gateway, rows[RSSI, row], rows[SNR, row], first)
                if gateway and place != state.NO_CHANNEL:
                    gateways[gateway].channels[place].hz = hz
                    frame = slot * frames.COUNTER + (fcnt if fcnt >= 0 else int(now) % 60_000)
                    _use_channel(clock, device, slot, gateways[gateway], gateway, place, frame)
            elif kind != STATUS and now - device.active >= frames.COPY_WINDOW_S:
                verdict = frames.REPEAT
            device.joined |= kind == JOIN
            if verdict == frames.REPEAT:
                frames.note_extra(device, kind == JOIN, now)
            drained = note_battery(device.battery, rows[PERCENT, row], rows[VOLTS, row], now)
            due = _alive(clock, device, slot)
            soonest[slot // BLOCK] = min(soonest[slot // BLOCK], due)
            sent = verdict <= frames.RESTART or verdict == frames.REPEAT
            if sent or drained:
                notable = screen(clock, device, gateways[device.home], slot, lost, drained)
                if tracing or notable:
                    write_features(device, gateways[device.home], features[row if tracing else 0])
                if tracing:
                    marks[row] = NOTABLE if notable else JUDGED
                elif notable:
                    suspect(clock, students[0], device, slot, features[0], notable)
        row += 1
        if clock.found > named or is_full(clock):
            return row


@device_function
def _count(entry: Record, worth: int, now: float) -> None:
    entry.heard, entry.worth = now, min(entry.worth + worth, LEARNING_UPLINKS)


@device_function
def _hear(
    clock: Record, gateway: Record, slot: int, kind: int, place: int, heard: float, intact: float
) -> None:
    """One record from a gateway. `heard` and `intact` are those of a statistics report."""
    now, before = clock.now, int(gateway.status)
    note_reception(gateway, state.DAMAGED if kind == BAD_CRC else place, now, clock.blind_s)
    wake_by(clock, now + GATEWAY_PATIENCE_S)
    if kind != STATS:
        heard, intact = 1.0, 0.0 if kind == BAD_CRC else 1.0
    elif not 0 <= intact <= heard < 1e9:
        heard = intact = 0.0
    gateway.reports |= kind == STATS
    gateway.status = note_crc(gateway, intact, heard - intact, now)
    if gateway.status != before:
        if before != state.UP:
            gateway.back_at = now
            report(clock, state.GATEWAY_BACK, slot, before)
        if gateway.status == state.DEAF:
            report(clock, state.GATEWAY_DEAF, slot, 0)


@device_function
def _frame(clock: Record, device: Record, slot: int, home: Record, verdict: int, fcnt: int) -> int:
    now = clock.now
    vacant = verdict == frames.FIRST or (verdict == frames.RESTART and now - device.last > VACANT_S)
    lost = frames.begin_frame(device, home, verdict, fcnt, now, clock.blind_until)
    if vacant and device.addressed and 0 <= fcnt < frames.FRESH_COUNTER:
        device.session = now
        clock.fresh[clock.sessions % state.FRESH_SESSIONS] = slot
        clock.sessions += 1
    if device.uplinks % CHANNEL_UPLINKS == CHANNEL_UPLINKS - 1:
        device.older_channels, device.channels = device.channels, 0
    if device.healthy:
        return lost
    if device.loss_weight >= frames.LOSSY_FRAMES and device.loss < frames.HEALTHY_SHARE:
        device.healthy = True
        if device.lossy:
            report(clock, state.HEALED, slot, 0)
    elif lost and not device.lossy and frames.has_always_lost(device, home):
        device.lossy = True
        report(clock, state.LOSSY, slot, 0)
    return lost


@device_function
def _use_channel(
    clock: Record,
    device: Record,
    slot: int,
    gateway: Record,
    gateway_slot: int,
    place: int,
    frame: int,
) -> None:
    if gateway.frame == frame:  # a second antenna, or a ghost on the next channel
        return
    gateway.frame = frame
    if is_regular(device):
        gateway.regulars |= bit(slot)
    used = device.channels | device.older_channels
    was_starved = gateway.starved != 0
    mature = device.transmissions >= PLAN_UPLINKS
    starved = note_channel(gateway, used if mature else np.uint64(0), place, slot, clock.now)
    device.channels |= bit(place)
    if starved >= 0:
        gateway.starved |= bit(starved)
        gateway.starved_since = clock.now
        report(clock, state.STARVED, gateway_slot, starved)
    elif was_starved:
        lasted = clock.now - gateway.starved_since > state.ACCEPT_AFTER_S
        if lasted:
            accept_channels(gateway)
        if not gateway.starved:
            report(clock, state.FED, gateway_slot, int(lasted))


@device_function
def _alive(clock: Record, device: Record, slot: int) -> float:
    """Note a sign of life. Returns when to check on the device next."""
    now = clock.now
    if device.heard and device.blind_s == clock.blind_s and device.status != state.UNHEARD:
        note_pause(device, max(now - device.heard, 0.0))
    if device.status == state.DOWN:
        report(clock, state.HEARD, slot, 0)
    device.heard, device.blind_s, device.status = now, clock.blind_s, state.UP
    if not is_regular(device):
        device.due = 0.0
        return math.inf
    device.due = now + max(3.0 * device.period_s, device.pause_s, DEVICE_PATIENCE_S)
    wake_by(clock, device.due)
    return float(device.due)
