"""The part of `jamming` that only a whole gateway shows: a channel that carries nothing."""

import math

import numpy as np

from edgewarden.detectors.lorawan.alerts import gateway_charts
from edgewarden.detectors.lorawan.alerts.findings import ACCEPTED, SURE, Finding
from edgewarden.detectors.lorawan.stream.events import Event
from edgewarden.detectors.lorawan.stream.gateway_state import CHANNEL_PLACES
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Verdict

THREAT = "jamming"
SCORE_NATS = 3  # the evidence that takes a score most of the way to 1


def _blocked(context: Context, slot: int, _: int) -> list[Verdict]:
    """Tell of the channel that was blocked first, and list the devices that use any of them."""
    network, gateway = context.network, context.network.gateways[slot]
    places = [at for at in range(CHANNEL_PLACES) if int(gateway["blocked"]) >> at & 1]
    places.sort(key=lambda at: gateway["channels"][at]["start"])
    first, *others = (gateway["channels"][at] for at in places)
    usual = float(first["expected"] / max(first["chances"], 1))
    evidence = (
        f"{_mhz(first)} carried {first['hits']:,.0f} of the last {first['chances']:,.0f} uplinks "
        f"that could have used it; its usual share is {usual:.0%}."
    )
    if others:
        evidence += f" Also blocked: {', '.join(map(_mhz, others))}."
    finding = Finding(
        threat=THREAT,
        start=float(first["start"]),
        severity="high",
        score=min(1 - math.exp(-first["level"] / SCORE_NATS), SURE),
        evidence=evidence,
        advice="Scan that frequency near the gateway, and check for a change to its channel plan.",
        chart=gateway_charts.share_chart(gateway, places[0], usual),
    )
    devices = network.devices[: len(network.device_slots.ids)]
    uses = (devices["channels"] | devices["older_channels"]) & gateway["blocked"] != 0
    lately = devices["heard"] >= finding.start - 2 * devices["period_s"]
    victims = np.flatnonzero(uses & lately & (devices["primary"] == slot)).tolist()
    listed = [network.device_id(victim) for victim in victims]
    channel = _mhz(first) + network.at_gateway(slot)
    return context.groups.raise_gateway(slot, finding, channel, listed)


def _restored(context: Context, slot: int, accepted: int) -> list[Verdict]:
    return context.groups.clear_gateway(THREAT, slot, ACCEPTED if accepted else "")


def _mhz(channel: Record) -> str:
    return f"{channel['hz'] / 1e6:g} MHz"


HANDLERS = {Event.CHANNEL_BLOCKED: _blocked, Event.CHANNELS_RESTORED: _restored}
