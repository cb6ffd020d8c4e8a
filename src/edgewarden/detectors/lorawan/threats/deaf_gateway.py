"""A gateway that passes nothing on intact."""

from edgewarden.detectors.lorawan.alerts import gateway_charts
from edgewarden.detectors.lorawan.alerts.findings import SURE, Finding
from edgewarden.detectors.lorawan.stream.events import Event
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Verdict, format_duration

THREAT = "deaf_gateway"


def _deaf(context: Context, slot: int, _: int) -> list[Verdict]:
    gateway, now = context.network.gateways[slot], context.network.now
    past = f"{gateway['intact']:,} did before" if gateway["intact"] else "none ever has"
    finding = Finding(
        threat=THREAT,
        start=float(gateway["deaf_since"]),
        severity="high" if gateway["intact"] else "medium",
        score=SURE,
        evidence=(
            f"None of the gateway's last {gateway['damaged_run']:,.0f} receptions, over "
            f"{format_duration(now - gateway['deaf_since'])}, passed CRC; {past}."
        ),
        advice="Check its antenna and cable, then scan for a transmitter close to it.",
        chart=gateway_charts.intact_chart(gateway),
    )
    return context.groups.raise_gateway(slot, finding)


def _hearing(context: Context, slot: int, _: int) -> list[Verdict]:
    return context.groups.clear_gateway(THREAT, slot)


HANDLERS = {Event.GATEWAY_DEAF: _deaf, Event.GATEWAY_HEARING: _hearing}
