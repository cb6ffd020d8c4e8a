"""Far more joins than usual, from many or unknown devices."""

import numpy as np

from edgewarden.detectors.lorawan.alerts import charts
from edgewarden.detectors.lorawan.alerts.findings import SURE, Finding
from edgewarden.detectors.lorawan.alerts.grouping import AlertGroup
from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.stream.joins import WINDOW_S
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Verdict, format_duration

THREAT = "join_flood"


def _began(context: Context, gateway: int, _: int) -> list[Verdict]:
    return context.groups.raise_gateway(gateway, _find(context.network.clock["joins"]))


def _ended(context: Context, gateway: int, _: int) -> list[Verdict]:
    final = _find(context.network.clock["joins"])
    return context.groups.clear_gateway(THREAT, gateway, final=final)


def describe_gateway(context: Context, slot: int, group: AlertGroup, ended: bool) -> Finding:
    return _find(context.network.clock["joins"])


def _find(joins: Record) -> Finding:
    total, known = int(joins["total"]), int(joins["known"])
    span_s, usual = joins["latest"] - joins["start"], joins["usual"] * HOUR_S / WINDOW_S
    per_hour = charts.in_order(joins["history"], joins["windows"] + 1) * HOUR_S / WINDOW_S
    times = joins["window_at"] + WINDOW_S * np.arange(1 - len(per_hour), 1)
    advice = "Look for a transmitter near the gateway, and limit the rate of joins at the server."
    if known > total / 2:
        advice = (
            "Check for a power cut or a server restart. If there was none, ask what reset them."
        )
    return Finding(
        threat=THREAT,
        start=float(joins["start"]),
        severity="medium",
        score=SURE,
        evidence=f"{total:,} joins came in {format_duration(span_s)}, {known:,} of them from "
        f"devices that had been heard before; the usual is {usual:,.0f} an hour.",
        advice=advice,
        chart=charts.chart("Joins an hour", times, per_hour, usual),
    )


HANDLERS = {Trigger.JOIN_FLOOD: _began, Trigger.JOIN_FLOOD_ENDED: _ended}
