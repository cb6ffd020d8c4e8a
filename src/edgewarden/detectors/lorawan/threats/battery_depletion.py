"""A device that is made to spend its energy: on more uplinks, on slower ones, or on joins."""

from dataclasses import replace

from edgewarden.detectors.lorawan.alerts import charts
from edgewarden.detectors.lorawan.alerts.bursts import BurstRule
from edgewarden.detectors.lorawan.alerts.findings import (
    ACCEPTED,
    Episode,
    Finding,
    Grouping,
    battery_level,
    leeway_s,
)
from edgewarden.detectors.lorawan.radio import HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream.due import STEADY_JITTER
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.stream.link import HOLD_NATS
from edgewarden.detectors.lorawan.stream.screens import RATE_NATS
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Chart, Severity, Verdict, format_duration

THREAT = "battery_depletion"
GROUPING = Grouping(
    "began to spend more energy at about the same time",
    "Check recent downlinks and joins for a command that you did not send.",
)
CHECK_DOWNLINKS = "Check its recent downlinks for a command or setting that you did not send."
CHECK_JOINS = "Check whether its join accepts reach it, and who else answers its joins."
# The kernel counts joins in tens, so this asks for 60 an hour. The standard's back-off allows 25.
JOIN_STORM = BurstRule(
    THREAT,
    "joins",
    low_at=60,
    medium_at=200,
    quiet_s=10 * MINUTE_S,
    noun="join request",
    evidence="It sent {events}, with no uplink between them.",
    advice=CHECK_JOINS,
    grouping=Grouping(
        "began to join over and over at about the same time",
        "Check the join server, and that the gateway sends its join accepts.",
    ),
)
RATE, SLOW, DRAIN = "rate", "slow", "drain"  # the first two are also the names of their CUSUMs
SEVERE_FACTOR = 10  # times the usual rate: a year's battery goes in weeks
LONG_BURST, LONG_BURST_S = 120, 6 * HOUR_S  # transmissions more than usual, or time
NOTABLE_AIRTIME = 1.5  # times the usual
# The latest intervals, and how alike a new setting makes them.
STEADY_UPLINKS, STEADY_RATIO = 8, 1.3


def _suspected(context: Context, slot: int, _: int) -> list[Verdict]:
    device = context.network.devices[slot]
    opinion = context.student.test(THREAT, device["depletion"], context.network.features)
    if opinion is None:
        return []
    ended = _end(context, slot, SLOW)  # which this is worse than
    known = context.groups.episode(THREAT, slot)
    cause = RATE if device["rate"]["level"] > RATE_NATS else DRAIN
    episode = known if known and known.marks else _onset(device, cause)
    is_rate = episode.cause == RATE
    severity = _rate_severity(device, episode) if is_rate else "medium"
    if known and not known.is_outranked_by(severity):
        return []
    # An incident that began as a join storm goes on counting joins.
    storm = context.bursts.describe(known.cause, slot) if known else None
    finding = replace(
        storm or describe_device(context, slot, episode, ended=False),
        severity=severity,
        score=opinion.score,
        interval_s=_new_interval_s(device) if is_rate else 0.0,
    )
    return ended + context.groups.raise_device(slot, finding, GROUPING)


def _rate_severity(device: Record, episode: Episode) -> Severity:
    """A device that reports events sends bursts anyway, so one must last before it wakes anyone."""
    sent, span_s = _sent_since(device, episode, ended=False)
    usual = episode.marks["rate"] * span_s / HOUR_S
    bursty = device["jitter"] >= STEADY_JITTER or device["rate"]["volatility"] > HOLD_NATS**2
    if bursty and sent - usual < LONG_BURST and span_s < LONG_BURST_S:
        return "low"
    return "high" if sent > SEVERE_FACTOR * usual else "medium"


def _slowdown_suspected(context: Context, slot: int, _: int) -> list[Verdict]:
    device = context.network.devices[slot]
    opinion = context.student.test(THREAT, device["slowdown"], context.network.features)
    if opinion is None or context.groups.episode(THREAT, slot) or device["depletion"]["samples"]:
        return []
    finding = describe_device(context, slot, _onset(device, SLOW), ended=False)
    finding = replace(finding, severity="medium", score=opinion.score)
    return context.groups.raise_device(slot, finding, GROUPING)


def _passed(context: Context, slot: int, _: int) -> list[Verdict]:
    if context.groups.episode(THREAT, slot) is None:  # 0.1.0 kept none for its incidents
        return context.groups.clear_device(THREAT, slot)
    return _end(context, slot, RATE) + _end(context, slot, DRAIN)


def _slowdown_passed(context: Context, slot: int, _: int) -> list[Verdict]:
    return _end(context, slot, SLOW)


def _end(context: Context, slot: int, cause: str) -> list[Verdict]:
    """End the device's episode if it has this cause."""
    episode = context.groups.episode(THREAT, slot)
    if episode is None or episode.cause != cause:
        return []
    accepted = cause != DRAIN and context.network.devices[slot][cause]["accepted"]
    final = describe_device(context, slot, episode, ended=True)
    return context.groups.clear_device(THREAT, slot, ACCEPTED if accepted else "", final)


def _joining(context: Context, slot: int, joins: int) -> list[Verdict]:
    return context.bursts.add(JOIN_STORM, slot, joins)


def _onset(device: Record, cause: str) -> Episode:
    """When it began, with the device's counts and baselines as they were then."""
    start, count = {
        RATE: (device["rate"]["start"], device["rate"]["total"]),
        SLOW: (device["slow"]["start"], device["slow"]["steps"]),
        DRAIN: (device["depletion"]["since"], 0),
    }[cause]
    marks = {
        "sent": device["sent"] - count,
        "rate": HOUR_S * (1 + device["usual_extras"]) / max(device["period_s"], 1e-3),
        "airtime_s": device["airtime_s"],
        "recent_airtime_s": device["recent_airtime_s"],
        "sf": device["sf"],
        "battery": device["battery"]["mean"],
    }
    return Episode(float(start), cause, {name: float(value) for name, value in marks.items()})


def _sent_since(device: Record, episode: Episode, ended: bool) -> tuple[float, float]:
    """The transmissions of an episode, and the seconds that they took."""
    peak = device["rate_peak"]  # those after it were its recovery
    sent, until = (peak["sent"], peak["at"]) if ended else (device["sent"], device["active"])
    return float(sent - episode.marks["sent"]), max(float(until) - episode.start, 1.0)


def _new_interval_s(device: Record) -> float:
    """The steady interval at which it now sends new frames, or 0 if there is none."""
    intervals_s = sorted(charts.intervals_s(device)[-STEADY_UPLINKS:])
    steady = intervals_s[-2] <= STEADY_RATIO * intervals_s[1] and not _is_repeating(device)
    return float(intervals_s[len(intervals_s) // 2]) if steady else 0.0


def _is_repeating(device: Record) -> bool:
    return bool(device["extras"] + device["recent_extras"] > device["usual_extras"] + 1)


def describe_device(context: Context, slot: int, episode: Episode, ended: bool) -> Finding:
    device = context.network.devices[slot]
    words = {RATE: _faster, SLOW: _slower, DRAIN: _drained}[episode.cause]
    evidence, advice, chart = words(device, episode, ended)
    if episode.cause != DRAIN and device["battery"]["weight"]:
        evidence += f" Its battery is at {battery_level(device['battery'])}."
    return Finding(
        threat=THREAT,
        cause=episode.cause,
        start=episode.start,
        severity=episode.severity,
        score=0.0,
        evidence=evidence,
        advice=advice,
        chart=chart,
        leeway_s=leeway_s(device),
        marks=episode.marks,
    )


def _faster(device: Record, episode: Episode, ended: bool) -> tuple[str, str, Chart]:
    (sent, span_s), usual = _sent_since(device, episode, ended), episode.marks["rate"]
    span = format_duration(span_s)
    evidence = (
        f"It {'transmitted' if ended else 'has transmitted'} {sent:,.0f} times in {span}, "
        f"{HOUR_S * sent / span_s:,.1f} an hour; its usual rate is {usual:,.1f}."
    )
    advice = CHECK_DOWNLINKS
    if device["joins"] > sent / 4:
        evidence += " Many were joins."
        advice = CHECK_JOINS
    elif _is_repeating(device):
        evidence += " Most repeated a frame that it had sent before."
        advice = "Check whether acknowledgements reach it: its downlinks may be jammed."
    if (longer := device["recent_airtime_s"] / episode.marks["airtime_s"]) > NOTABLE_AIRTIME:
        evidence += f" A frame takes {longer:.1f} times its usual airtime."
    return evidence, advice, charts.rate_chart(device, usual)


def _slower(device: Record, episode: Episode, ended: bool) -> tuple[str, str, Chart]:
    (sent, span_s), usual_s = _sent_since(device, episode, False), episode.marks["airtime_s"]
    slow_s = max(device["recent_airtime_s"], episode.marks["recent_airtime_s"])
    span = format_duration(span_s)
    evidence = (
        f"For {sent:,.0f} frames, over {span}, it {'used' if ended else 'has used'} a slow data "
        f"rate that its signal did not call for. A frame {'took' if ended else 'takes'} "
        f"{slow_s / usual_s:.0f} times its usual airtime."
    )
    advice = "Check that downlinks reach it, and for an ADR command that your server did not send."
    return evidence, advice, charts.sf_chart(device, episode.marks["sf"])


def _drained(device: Record, episode: Episode, ended: bool) -> tuple[str, str, Chart]:
    battery = device["battery"]
    before = battery_level(battery, episode.marks["battery"])
    evidence = (
        f"Its battery fell step by step from about {before} to {battery_level(battery)}, "
        "with no more uplinks than usual."
    )
    chart = charts.battery_chart(battery, device["heard"], episode.marks["battery"])
    return evidence, CHECK_DOWNLINKS, chart


BURSTS = (JOIN_STORM,)
HANDLERS = {
    Trigger.DEPLETION_SUSPECTED: _suspected,
    Trigger.DEPLETION_PASSED: _passed,
    Trigger.SLOWDOWN_SUSPECTED: _slowdown_suspected,
    Trigger.SLOWDOWN_PASSED: _slowdown_passed,
    Trigger.JOINING: _joining,
}
