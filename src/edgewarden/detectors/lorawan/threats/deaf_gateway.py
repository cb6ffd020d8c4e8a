"""A gateway that is online, but hears far less than usual or nothing intact."""

from dataclasses import replace

from edgewarden.detectors.lorawan.alerts import gateway_charts
from edgewarden.detectors.lorawan.alerts.findings import ACCEPTED, SURE, Finding
from edgewarden.detectors.lorawan.alerts.gateway_findings import (
    is_lost_after_radio,
    loss_evidence,
    loss_onset,
    loss_severity,
    served_devices,
    shown_drop,
)
from edgewarden.detectors.lorawan.alerts.grouping import AlertGroup
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.stream.gateway_state import GatewayStatus
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.stream.sensitivity import DECISIVE_NATS
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Verdict

THREAT = "deaf_gateway"
DEVICES_STOPPED = "It hears its other devices as well as ever, so the missing ones have stopped."


def _finding(gateway: Record, now: float, start: float, ended: bool) -> Finding:
    state = "was online but heard" if ended else "is online but hears"
    evidence = f"The gateway {state} little or nothing. {loss_evidence(gateway, now, start)}"
    advice = "Check its antenna and cable, then whether the devices around it have lost power."
    if is_lost_after_radio(gateway):
        evidence += " Its own statistics count as many frames as usual."
        advice = (
            "Check its packet forwarder and filters, then whether your devices have lost power."
        )
    return Finding(
        threat=THREAT,
        start=start,
        severity=loss_severity(gateway),
        score=SURE,
        evidence=evidence,
        advice=advice,
        chart=gateway_charts.loss_chart(gateway, now),
    )


def describe_gateway(context: Context, slot: int, group: AlertGroup, ended: bool) -> Finding:
    return _finding(context.network.gateways[slot], context.network.now, group.start, ended)


def _changed(context: Context, slot: int, _: int) -> list[Verdict]:
    network, gateway = context.network, context.network.gateways[slot]
    if gateway["status"] != GatewayStatus.DEAF:
        group = context.groups.of_gateway(THREAT, slot)
        final = describe_gateway(context, slot, group, ended=True) if group else None
        if final and (drop := shown_drop(gateway)) is not None and drop["accepted"]:
            if drop["sensitivity"] < DECISIVE_NATS:
                return context.groups.clear_gateway(THREAT, slot, ACCEPTED)
            evidence = f"{DEVICES_STOPPED} {loss_evidence(gateway, network.now, final.start)}"
            final = replace(final, evidence=evidence, advice="Check their power.")
        return context.groups.clear_gateway(THREAT, slot, final=final)
    finding = _finding(gateway, network.now, loss_onset(gateway), False)
    served = map(network.device_id, served_devices(network, slot, finding.start))
    return context.groups.raise_gateway(slot, finding, devices=list(served))


HANDLERS = {Trigger.DEAFNESS_CHANGED: _changed}
