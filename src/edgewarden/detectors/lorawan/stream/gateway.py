"""A gateway as a whole: its rhythm, its CRC failures, and what its devices have in common."""

import math

import numpy as np

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream.events import Event, report
from edgewarden.detectors.lorawan.stream.gateway_state import (
    CHANNEL_PLACES,
    DAMAGED,
    GATEWAY_HISTORY,
    NO_CHANNEL,
    GatewayStatus,
)
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS, Record
from edgewarden.detectors.lorawan.stream.link import STRONG_MARGIN_DB, margin_db
from edgewarden.detectors.lorawan.stream.rows import BAD_CRC, STATS, UPLINK
from edgewarden.jit import device_function

CROWD = 3  # with fewer devices, a gateway's or a channel's silence may be their own doing
INTERVAL_RECEPTIONS = 500.0
SILENT_INTERVALS = 20.0  # Poisson traffic pauses this long once in 500 million receptions
GATEWAY_PATIENCE_S = 10 * MINUTE_S  # the least wait before a silence is reported
SETTLED_S = HOUR_S  # what stops sooner than this was a test, and is not missed
PAUSE_MARGIN = 1.5
PAUSE_MEMORY_S = 7 * DAY_S

DEAF_RUN = 100.0  # damaged receptions in a row
DEAF_LONGEST_RUNS = 3.0  # and this many times its longest such run so far
RUN_FADING = 0.9999  # of that longest run, at each intact reception
DEAF_SPAN_S = 15 * MINUTE_S
INTACT_WORTH = 50.0  # so a gateway stays deaf while under 1 reception in 50 is intact

PEER_UPLINKS = 50.0
LEAST_GAP_VARIANCE = 0.04  # a perfect link's first gap is not infinitely surprising
CHANNEL_STEP_HZ = 25_000


@device_function
def hear(clock: Record, gateway: Record, slot: int, row: Record, device_slot: int) -> None:
    """Account for one record from a gateway."""
    gateway.nameless += not device_slot
    _note_reception(gateway, DAMAGED if row.kind == BAD_CRC else channel_place(row), clock)
    sweep_by(clock, clock.now + GATEWAY_PATIENCE_S)
    heard, intact = row.heard, row.heard_ok
    if row.kind != STATS:
        heard, intact = 1.0, 0.0 if row.kind == BAD_CRC else 1.0
    elif not 0 <= intact <= heard < 1e9:
        heard = intact = 0.0
    gateway.reports |= row.kind == STATS
    before, deaf = gateway.status, _note_crc(gateway, intact, heard - intact, clock.now)
    gateway.status = GatewayStatus.DEAF.value if deaf else GatewayStatus.UP.value
    if gateway.status != before:
        if before != GatewayStatus.UP:
            gateway.back_at = clock.now
            was_deaf = before == GatewayStatus.DEAF
            report(clock, Event.GATEWAY_HEARING if was_deaf else Event.GATEWAY_HEARD, slot, 0)
        if deaf:
            report(clock, Event.GATEWAY_DEAF, slot, 0)


@device_function
def note_device_frame(gateway: Record, device: Record, lost: int) -> None:
    """Add a frame of one of its devices to what the gateway knows of them all."""
    if device.uplinks >= LEARNING_UPLINKS:
        surplus = (lost > 0) - device.gap_rate
        gateway.surplus += surplus
        gateway.variance += max(device.gap_rate * (1 - device.gap_rate), LEAST_GAP_VARIANCE)
        gateway.peer_loss += (surplus - gateway.peer_loss) / PEER_UPLINKS
        if not math.isnan(device.snr_change):
            gateway.peer_snr_shift += (device.snr_change - gateway.peer_snr_shift) / PEER_UPLINKS
    if margin_db(device) >= STRONG_MARGIN_DB:
        gateway.strong_sent += lost + 1
        gateway.strong_lost += lost


@device_function
def silent_at(gateway: Record, clock: Record) -> float:
    """When this gateway's silence will need explaining, or infinity if it is not one to judge."""
    watched = gateway.nameless >= LEARNING_UPLINKS or count_bits(gateway.regulars) >= CROWD
    settled = gateway.heard >= max(gateway.began + SETTLED_S, clock.resumed)
    if gateway.status == GatewayStatus.SILENT or not (watched and settled):
        return math.inf
    patience_s = max(
        SILENT_INTERVALS * gateway.interval_s, PAUSE_MARGIN * gateway.pause_s, GATEWAY_PATIENCE_S
    )
    return float(gateway.heard + patience_s + clock.outage_s - gateway.outage_s)


@device_function
def sweep_by(clock: Record, due: float) -> None:
    """Sweeps fall on whole minutes, so that their times do not depend on ticks or batches."""
    if due < clock.next_sweep:
        clock.next_sweep = min(clock.next_sweep, (due // MINUTE_S + 1) * MINUTE_S)


@device_function
def channel_place(row: Record) -> int:
    known = row.kind == UPLINK and 0 < row.frequency_hz < 1e10
    return round(row.frequency_hz / CHANNEL_STEP_HZ) % CHANNEL_PLACES if known else NO_CHANNEL


@device_function
def bit(place: int) -> np.uint64:
    return np.uint64(1) << np.uint64(place & 63)


@device_function
def count_bits(bits: np.uint64) -> int:
    """In this form, LLVM makes it one instruction."""
    count = 0
    while bits:
        bits &= bits - np.uint64(1)
        count += 1
    return count


@device_function
def _note_reception(gateway: Record, mark: int, clock: Record) -> None:
    """Learn the gateway's rhythm. `mark` goes into its history."""
    now = clock.now
    if not gateway.receptions:
        gateway.began = gateway.deaf_since = now
    elif clock.outage_s == gateway.outage_s:
        pause_s = now - gateway.heard
        if gateway.status == GatewayStatus.SILENT:
            pause_s = min(pause_s, 2 * max(gateway.pause_s, GATEWAY_PATIENCE_S))
        share = 1 / min(float(gateway.receptions), INTERVAL_RECEPTIONS)
        gateway.interval_s += share * (pause_s - gateway.interval_s)
        gateway.pause_s = max(pause_s, gateway.pause_s * (1 - pause_s / PAUSE_MEMORY_S))
    at = gateway.receptions % GATEWAY_HISTORY
    gateway.history_at[at], gateway.history_mark[at] = now, mark
    gateway.receptions += 1
    gateway.heard, gateway.outage_s = now, clock.outage_s


@device_function
def _note_crc(gateway: Record, intact: float, damaged: float, now: float) -> bool:
    """Count receptions by their CRC. Returns whether the gateway is now deaf."""
    bar = max(DEAF_RUN, DEAF_LONGEST_RUNS * gateway.longest_run)
    gateway.intact += int(intact)
    gateway.damaged += int(damaged)
    gateway.deafness = min(max(gateway.deafness + damaged - INTACT_WORTH * intact, 0.0), 2 * bar)
    gateway.damaged_run += damaged
    if intact:
        gateway.longest_run = max(gateway.longest_run * RUN_FADING, min(gateway.damaged_run, bar))
        gateway.damaged_run, gateway.intact_at = 0.0, now
        if gateway.status != GatewayStatus.DEAF:
            gateway.deaf_since = now
    if gateway.status == GatewayStatus.DEAF:
        return bool(gateway.deafness > 0)
    return bool(gateway.damaged_run >= bar and now - gateway.deaf_since >= DEAF_SPAN_S)
