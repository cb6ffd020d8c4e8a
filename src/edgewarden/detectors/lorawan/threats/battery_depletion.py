"""A device that is made to spend its energy."""

from edgewarden.detectors.lorawan.alerts import charts
from edgewarden.detectors.lorawan.alerts.findings import ACCEPTED, Finding, Grouping, leeway_s
from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.events import Event
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.stream.screens import RATE_NATS
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Verdict, format_duration

THREAT = "battery_depletion"
GROUPING = Grouping(
    "began to spend more energy at about the same time",
    "Check recent downlinks and joins for a command that you did not send.",
)
SEVERE_FACTOR = 10  # times the usual rate: a year's battery goes in weeks
NOTABLE_AIRTIME = 1.5  # times the usual


def _suspected(context: Context, slot: int, _: int) -> list[Verdict]:
    device = context.network.devices[slot]
    score = context.student.test(THREAT, device["depletion"], context.network.features)
    return (
        [] if score is None else context.groups.raise_device(slot, _find(device, score), GROUPING)
    )


def _passed(context: Context, slot: int, _: int) -> list[Verdict]:
    accepted = context.network.devices[slot]["rate"]["accepted"]
    return context.groups.clear_device(THREAT, slot, ACCEPTED if accepted else "")


def _find(device: Record, score: float) -> Finding:
    cusum, battery = device["rate"], device["battery"]
    unit, digits = ("%", 0) if battery["in_percent"] else (" V", 2)
    level = f"{battery['level']:.{digits}f}{unit}"
    usual = HOUR_S * (1 + float(device["usual_extras"])) / max(float(device["period_s"]), 1e-3)
    span_s = max(float(device["active"] - cusum["start"]), 1.0)
    high_rate, rate = cusum["level"] > RATE_NATS, HOUR_S * float(cusum["total"]) / span_s
    advice = "Check its recent downlinks for a command or setting that you did not send."
    if high_rate:
        evidence = (
            f"It transmitted {cusum['total']:.0f} times in {format_duration(span_s)}, "
            f"{rate:,.1f} an hour; its usual rate is {usual:,.1f}."
        )
        if device["joins"] > cusum["total"] / 4 and device["joined"]:
            evidence += " Many were joins."
            advice = "Check whether its join accepts reach it, and who else answers its joins."
        elif device["extras"] + device["recent_extras"] > device["usual_extras"] + 1:
            evidence += " Most repeated a frame that it had sent before."
            advice = "Check whether acknowledgements reach it: its downlinks may be jammed."
        if device["recent_airtime_s"] > NOTABLE_AIRTIME * device["airtime_s"]:
            evidence += f" A frame takes {device['recent_airtime_s'] / device['airtime_s']:.1f} "
            evidence += "times its usual airtime."
        if battery["weight"]:
            evidence += f" Its battery is at {level}."
    else:
        evidence = (
            f"Its battery fell to {level} in {battery['falls']} steps with no recovery; "
            f"its recent mean is {battery['mean']:.{digits}f}{unit}."
        )
    return Finding(
        threat=THREAT,
        start=float(cusum["start"] if high_rate else device["depletion"]["since"]),
        severity="high" if high_rate and rate > SEVERE_FACTOR * usual else "medium",
        score=score,
        evidence=evidence,
        advice=advice,
        chart=charts.rate_chart(device, usual) if high_rate else charts.battery_chart(battery),
        leeway_s=leeway_s(device),
    )


HANDLERS = {Event.DEPLETION_SUSPECTED: _suspected, Event.DEPLETION_PASSED: _passed}
