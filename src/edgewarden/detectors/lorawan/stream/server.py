"""When everything stops at once, the fault is the network server's and no gateway's."""

from edgewarden.detectors.lorawan.radio import MINUTE_S
from edgewarden.detectors.lorawan.stream.events import Trigger, report
from edgewarden.detectors.lorawan.stream.gateway_state import GatewayStatus
from edgewarden.detectors.lorawan.stream.layout import NOBODY, Record, Records
from edgewarden.detectors.lorawan.stream.rows import OFFLINE, ONLINE, STATS
from edgewarden.jit import device_function

MISSED_ELSEWHERE = 4.0  # receptions that other gateways should have had: 1 chance in 50 of none
LEAST_STALL_S = MINUTE_S


@device_function
def note_traffic(clock: Record, row: Record) -> None:
    """Statistics are no traffic: they may reach us past a server that has stopped."""
    if row.kind in (STATS, ONLINE, OFFLINE):
        return
    if clock.stalled:
        report(clock, Trigger.SERVER_CHANGED, int(clock.stalled), 0)
        clock.stalled = NOBODY
        clock.outage_s += max(clock.now - max(clock.traffic_at, clock.outage_until), 0.0)
        clock.outage_until = max(clock.outage_until, clock.now)
        clock.next_sweep = clock.now
    clock.traffic_at = clock.now


@device_function
def has_stalled(clock: Record, gateways: Records, slot: int) -> bool:
    """Report the server, if the other gateways stopped along with this one or its device."""
    if clock.stalled:
        return True
    quiet_s = clock.now - max(clock.traffic_at, clock.outage_until)
    if quiet_s < LEAST_STALL_S or not clock.traffic_at:
        return False
    missed = 0.0
    for other in range(1, clock.gateway_slots.used + 1):
        gateway, usual = gateways[other], gateways[other].drop.usual
        working = gateway.status == GatewayStatus.UP and gateway.heard > clock.traffic_at - quiet_s
        if other != slot and working:
            missed += quiet_s * (usual.frames + usual.damaged) / (usual.span_s + 1)
    if missed >= MISSED_ELSEWHERE:
        clock.stalled, clock.stall_began = slot, clock.traffic_at
        report(clock, Trigger.SERVER_CHANGED, slot, 0)
    return bool(clock.stalled)
