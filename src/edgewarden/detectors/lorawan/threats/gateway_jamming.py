"""The part of `jamming` that only a whole gateway shows: its noise, or a blocked channel."""

import math

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.alerts import gateway_charts
from edgewarden.detectors.lorawan.alerts.findings import ACCEPTED, SURE, Finding
from edgewarden.detectors.lorawan.alerts.gateway_findings import (
    loss_evidence,
    loss_onset,
    loss_severity,
    served_devices,
    shown_drop,
)
from edgewarden.detectors.lorawan.alerts.grouping import AlertGroup
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.stream.gateway_state import GatewayStatus
from edgewarden.detectors.lorawan.stream.layout import ACCEPT_AFTER_S, Record
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Severity, Verdict, format_duration

THREAT = "jamming"
STRONG_RISE_DB = 10.0  # this takes all the margin that adaptive data rate leaves a device
SCORE_NATS = 3  # the evidence that takes a score most of the way to 1


def _changed(context: Context, slot: int, _: int) -> list[Verdict]:
    network, gateway = context.network, context.network.gateways[slot]
    if gateway["status"] == GatewayStatus.JAMMED or gateway["noise"]["alerting"]:
        finding, channel = _noise_finding(gateway, network.now), ""
        victims = served_devices(network, slot, finding.start)
    elif gateway["blocked_channels"].any():
        places = _blocked_places(gateway)
        finding = _channel_finding(gateway, places)
        channel = _mhz(gateway["channel_tests"][places[0]]) + network.at_gateway(slot)
        served = network.devices[victims := served_devices(network, slot, finding.start)]
        uses = (served["hops"] | served["older_hops"]) & gateway["blocked_channels"]
        victims = np.compress(uses.any(axis=1), victims).tolist()
    else:
        group = context.groups.of_gateway(THREAT, slot)
        if group is None or network.now - group.start > ACCEPT_AFTER_S:
            return context.groups.clear_gateway(THREAT, slot, ACCEPTED)
        final = describe_gateway(context, slot, group, ended=True)
        return context.groups.clear_gateway(THREAT, slot, final=final)
    listed = [network.device_id(victim) for victim in victims]
    return context.groups.raise_gateway(slot, finding, channel, listed)


def describe_gateway(context: Context, slot: int, group: AlertGroup, ended: bool) -> Finding | None:
    gateway = context.network.gateways[slot]
    if group.scope != "channel":
        return _noise_finding(gateway, context.network.now)
    places = _blocked_places(gateway)
    if ended:  # the last channel to recover, which is the subject, still has its counts
        named = [group.subject.startswith(_mhz(channel)) for channel in gateway["channel_tests"]]
        places = np.flatnonzero(named)
    return _channel_finding(gateway, places) if len(places) else None


def _noise_finding(gateway: Record, now: float) -> Finding:
    noise, start = gateway["noise"], float(gateway["noise"]["start"])
    strong = noise["raised_dbm"] - noise["floor_dbm"] >= STRONG_RISE_DB
    severity: Severity = "medium" if strong or noise["costly"] else "low"
    if shown_drop(gateway) is not None or gateway["failing_crc"]:
        start, severity = loss_onset(gateway), loss_severity(gateway)
        effect = loss_evidence(gateway, now, start)
    else:
        effect = (
            f"It received {gateway['frames'] - noise['frames_before']:,} of about "
            f"{noise['rate_before_hz'] * (now - start):,.0f} frames that were due in "
            f"{format_duration(now - start)}."
        )
    return Finding(
        threat=THREAT,
        start=start,
        severity=severity,
        score=_score(noise["level"]),
        evidence=(
            f"The noise at the gateway rose from {noise['floor_dbm']:.0f} to "
            f"{noise['raised_dbm']:.0f} dBm. {effect}"
        ),
        advice="Look for a transmitter near the gateway with a spectrum scan.",
        chart=gateway_charts.loss_chart(gateway, now),
    )


def _blocked_places(gateway: Record) -> NDArray[np.intp]:
    """In the order in which they were blocked."""
    bits = np.unpackbits(
        gateway["blocked_channels"].astype("<u8").view(np.uint8), bitorder="little"
    )
    places = np.flatnonzero(bits)
    return places.take(np.argsort(gateway["channel_tests"]["start"][places], kind="stable"))


def _channel_finding(gateway: Record, places: NDArray[np.intp]) -> Finding:
    first, *others = gateway["channel_tests"][places]
    usual = float(first["expected"] / max(first["chances"], 1))
    evidence = (
        f"{_mhz(first)} carried {first['hits']:,.0f} of {first['chances']:,.0f} uplinks "
        f"that could have used it; its usual share is {usual:.0%}."
    )
    if others:
        evidence += f" Also blocked: {', '.join(map(_mhz, others))}."
    return Finding(
        threat=THREAT,
        start=float(first["start"]),
        severity="high",
        score=_score(first["level"]),
        evidence=evidence,
        advice="Scan that frequency near the gateway, and check for a change to its channel plan.",
        chart=gateway_charts.share_chart(gateway, places[0], usual),
    )


def _score(nats: float) -> float:
    return min(1 - math.exp(-nats / SCORE_NATS), SURE)


def _mhz(channel: Record) -> str:
    return f"{channel['hz'] / 1e6:g} MHz"


HANDLERS = {Trigger.JAMMING_CHANGED: _changed}
