"""A gateway as a whole: its rhythm, its CRC failures, and which state they all add up to."""

import math

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream import receptions, sensitivity
from edgewarden.detectors.lorawan.stream.bits import bit, count_bits
from edgewarden.detectors.lorawan.stream.drops import accept, pass_time
from edgewarden.detectors.lorawan.stream.events import Trigger, report
from edgewarden.detectors.lorawan.stream.gateway_state import (
    DAMAGED,
    GATEWAY_HISTORY,
    NO_CHANNEL,
    REPORT,
    GatewayStatus,
)
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS, NOBODY, Record
from edgewarden.detectors.lorawan.stream.link import (
    HOLD_NATS,
    LOSS_FLOOR,
    STRONG_MARGIN_DB,
    delivery,
    margin_db,
)
from edgewarden.detectors.lorawan.stream.noise import note_noise
from edgewarden.detectors.lorawan.stream.rows import BAD_CRC, OFFLINE, ONLINE, STATS
from edgewarden.jit import device_function

SWEEP_S = 15.0
CROWD = 3  # with fewer devices, a gateway's or a channel's silence may be their own doing
INTERVAL_RECEPTIONS = 500.0
SILENT_INTERVALS = 20.0  # Poisson traffic pauses this long once in 500 million receptions
GATEWAY_PATIENCE_S = 4 * MINUTE_S  # the least wait before a silence is reported: past a reboot
SETTLED_S = HOUR_S  # what stops sooner than this was a test, and is not missed
PAUSE_MARGIN = 1.5
PAUSE_MEMORY_S = 7 * DAY_S
BACKLOG_PACE, BACKLOG_MARGIN = 3.0, 2.0  # times its usual rate, and what the gap would have held

DEAF_RUN = 100.0  # damaged receptions in a row
DEAF_LONGEST_RUNS = 3.0  # and this many times its longest such run so far
RUN_FADING = 0.9999  # of that longest run, at each intact reception
DEAF_SPAN_S = 15 * MINUTE_S
INTACT_WORTH = 50.0  # so a gateway stays deaf while under 1 reception in 50 is intact
# Once a gateway is known to hear less, this much noise is taken for the cause. It takes more to
# overturn an incident that is already open.
JAMMED_NATS, PLAIN_RISE_DB, RECLASSIFY_NATS = 5.0, 20.0, 20.0

PEER_UPLINKS = 50.0
THINNED = 0.8  # of its usual delivery, what a device keeps with a channel or two jammed
GAP_NATS, LOSS_CEILING_NATS = 2.0, 25.0  # one long gap is an outage of that device


@device_function
def hear(
    clock: Record, gateway: Record, slot: int, row: Record, device_slot: int, familiar: bool
) -> None:
    """Account for one record from a gateway, or about its connection.

    Devices that are not `familiar` count as one, so that a flood of invented ids sets no baseline.
    """
    now = clock.now
    if row.kind == OFFLINE:
        gateway.offline_since = gateway.offline_since if gateway.offline_since else now
        sweep_by(clock, now + GATEWAY_PATIENCE_S)
        return
    gateway.offline_since = 0.0
    gateway.nameless += not device_slot
    mark = REPORT if row.kind in (STATS, ONLINE) else DAMAGED if row.kind == BAD_CRC else NO_CHANNEL
    watched = pass_time(gateway.drop, now, _note_rhythm(clock, gateway, mark))
    intact, damaged = _crc_counts(row)
    _note_crc(gateway, intact, damaged, now)
    sender, telling = device_slot if familiar else NOBODY, mark == DAMAGED
    if mark == DAMAGED:
        gateway.drop.recent.damaged += 1
    elif mark == NO_CHANNEL:
        gateway.frames += 1
        gateway.senders |= bit(sender)
        telling = watched and receptions.note_frame(gateway, sender, now)
        if telling:
            sensitivity.note_rssi(gateway, row.rssi_dbm)
    elif row.kind == STATS:
        gateway.reports = True
        receptions.note_report(clock, gateway, intact, watched)
    if telling and note_noise(gateway, row, sender, now):
        report(clock, Trigger.JAMMING_CHANGED, slot, 0)
    review_online(clock, gateway, slot)
    sweep_by(clock, min(now + GATEWAY_PATIENCE_S, receptions.notable_at(gateway.drop)))


@device_function
def review_online(clock: Record, gateway: Record, slot: int) -> None:
    """A fall that is its devices' doing is left to be reported as their silence."""
    if gateway.drop.alerting and sensitivity.hears_as_ever(gateway):
        gateway.interval_s = _interval_s(gateway)
        accept(gateway.drop)
    set_status(clock, gateway, slot, _online_status(gateway))


@device_function
def _online_status(gateway: Record) -> int:
    dropped = gateway.drop.alerting or gateway.reported.alerting
    if not (dropped or gateway.failing_crc):
        return GatewayStatus.UP.value
    noise, jammed = gateway.noise, gateway.noise.alerting
    if dropped and gateway.status == GatewayStatus.DEAF:
        jammed |= noise.level >= RECLASSIFY_NATS
    elif dropped:
        plain = noise.level > 0 and noise.raised_dbm - noise.floor_dbm > PLAIN_RISE_DB
        jammed |= plain or noise.level >= JAMMED_NATS or gateway.status == GatewayStatus.JAMMED
    return GatewayStatus.JAMMED.value if jammed else GatewayStatus.DEAF.value


@device_function
def set_status(clock: Record, gateway: Record, slot: int, status: int) -> None:
    if status != gateway.status:
        if gateway.status != GatewayStatus.UP:
            gateway.back_at = clock.now
            report(clock, _event_of(gateway.status), slot, 0)
        if status != GatewayStatus.UP:
            report(clock, _event_of(status), slot, 0)
        gateway.status = status


@device_function
def _event_of(status: int) -> Trigger:
    if status == GatewayStatus.SILENT:
        return Trigger.SILENCE_CHANGED
    return Trigger.DEAFNESS_CHANGED if status == GatewayStatus.DEAF else Trigger.JAMMING_CHANGED


@device_function
def note_device_frame(gateway: Record, device: Record, lost: int) -> None:
    """Add a frame of one of its devices to what the gateway knows of them all."""
    if device.uplinks >= LEARNING_UPLINKS:
        usual = min(delivery(device), 1 - LOSS_FLOOR)
        nats = lost * math.log((1 - THINNED * usual) / (1 - usual)) if lost else 0.0
        if device.mild_loss.level < HOLD_NATS and device.late_at == 0:  # or it has its own cause
            level = gateway.loss_level + min(nats, GAP_NATS) + math.log(THINNED)
            gateway.loss_level = min(max(level, 0.0), LOSS_CEILING_NATS)
        surplus = (lost > 0) - device.gap_rate
        gateway.peer_loss += (surplus - gateway.peer_loss) / PEER_UPLINKS
        if not math.isnan(device.snr_change):
            gateway.peer_snr_shift += (device.snr_change - gateway.peer_snr_shift) / PEER_UPLINKS
    if margin_db(device) >= STRONG_MARGIN_DB:
        gateway.strong_sent += lost + 1
        gateway.strong_lost += lost


@device_function
def silent_at(gateway: Record, clock: Record) -> float:
    """When this gateway's silence will need explaining, or infinity if it is not one to judge."""
    if gateway.status == GatewayStatus.SILENT or not gateway.receptions:
        return math.inf
    due = math.inf
    watched = gateway.nameless >= LEARNING_UPLINKS or count_bits(gateway.regulars) >= CROWD
    busy = count_bits(gateway.senders) >= receptions.SENDERS
    if (watched or busy) and gateway.heard >= max(gateway.began + SETTLED_S, clock.resumed):
        due = gateway.heard + _patience_s(gateway) + clock.outage_s - gateway.outage_s
    if gateway.offline_since:
        due = min(due, max(gateway.offline_since, clock.outage_until) + GATEWAY_PATIENCE_S)
    return float(due)


@device_function
def sweep_by(clock: Record, due: float) -> None:
    """Sweeps fall on a fixed grid, so that their times do not depend on ticks or batches."""
    if due < clock.next_sweep:
        clock.next_sweep = min(clock.next_sweep, (max(due, clock.now) // SWEEP_S + 1) * SWEEP_S)


@device_function
def _interval_s(gateway: Record) -> float:
    interval_s, recent = gateway.interval_s, gateway.drop.recent
    if gateway.drop.alerting and not gateway.reports:  # it is known to hear little
        interval_s = max(interval_s, recent.span_s / (recent.frames + recent.damaged + 1))
    return float(interval_s)


@device_function
def _patience_s(gateway: Record) -> float:
    by_chance_s = SILENT_INTERVALS * _interval_s(gateway)
    return float(max(by_chance_s, PAUSE_MARGIN * gateway.pause_s, GATEWAY_PATIENCE_S))


@device_function
def _note_rhythm(clock: Record, gateway: Record, mark: int) -> bool:
    """Learn the gateway's rhythm. Returns whether the time since its last record was ordinary."""
    now, gap_s = clock.now, clock.now - gateway.heard
    unbroken = gateway.receptions > 0 and gap_s >= 0 and clock.outage_s == gateway.outage_s
    if not gateway.receptions or now < gateway.began:
        gateway.began = gateway.deaf_since = now
    elif (
        gap_s > GATEWAY_PATIENCE_S
        and gap_s > _patience_s(gateway)
        and gateway.receptions > LEARNING_UPLINKS
    ):
        gateway.returned, gateway.drained = now, 0.0
        gateway.backlog = BACKLOG_MARGIN * gap_s / max(gateway.interval_s, 1e-3)
    if gap_s < 0:  # the clock has gone back
        gateway.back_at, gateway.backlog = min(gateway.back_at, now), 0.0
    draining = _is_draining(gateway, now)
    silent = gateway.status == GatewayStatus.SILENT
    if unbroken and not gateway.drop.alerting and not (draining and gateway.drained > 1):
        if silent:
            gap_s = min(gap_s, 2 * max(gateway.pause_s, GATEWAY_PATIENCE_S))
        share = 1 / min(float(gateway.receptions), INTERVAL_RECEPTIONS)
        gateway.interval_s += share * (gap_s - gateway.interval_s)
        gateway.pause_s = max(gap_s, gateway.pause_s * (1 - gap_s / PAUSE_MEMORY_S))
    at = gateway.receptions % GATEWAY_HISTORY
    gateway.history_at[at], gateway.history_mark[at] = now, mark
    gateway.receptions += 1
    gateway.heard, gateway.outage_s = now, clock.outage_s
    return bool(unbroken and not silent and not (draining and gateway.drained > 1))


@device_function
def _is_draining(gateway: Record, now: float) -> bool:
    """Whether it is handing over what it kept during a gap, whose pace says nothing of a device."""
    if gateway.drained >= gateway.backlog:
        return False
    if BACKLOG_PACE * (now - gateway.returned) > (gateway.drained + 1) * gateway.interval_s:
        gateway.backlog = 0.0
        return False
    gateway.drained += 1
    gateway.back_at = now
    return True


@device_function
def _crc_counts(row: Record) -> tuple[float, float]:
    """The intact and the damaged receptions that a record tells of."""
    if row.kind == BAD_CRC:
        return 0.0, 1.0
    if row.kind not in (STATS, ONLINE):
        return 1.0, 0.0
    if 0 <= row.heard_ok <= row.heard < 1e9:
        return row.heard_ok, row.heard - row.heard_ok
    return 0.0, 0.0


@device_function
def _note_crc(gateway: Record, intact: float, damaged: float, now: float) -> None:
    bar = max(DEAF_RUN, DEAF_LONGEST_RUNS * gateway.longest_run)
    gateway.intact += int(intact)
    gateway.damaged += int(damaged)
    gateway.deafness = min(max(gateway.deafness + damaged - INTACT_WORTH * intact, 0.0), 2 * bar)
    gateway.damaged_run += damaged
    if intact:
        gateway.longest_run = max(gateway.longest_run * RUN_FADING, min(gateway.damaged_run, bar))
        gateway.damaged_run, gateway.intact_at = 0.0, now
        if not gateway.failing_crc:
            gateway.deaf_since = now
    if gateway.failing_crc:
        gateway.failing_crc = gateway.deafness > 0
    else:
        gateway.failing_crc = gateway.damaged_run >= bar and now - gateway.deaf_since >= DEAF_SPAN_S
