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
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.stream.screens import RATE_NATS, SLOW_NATS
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
RATE, SLOW, DRAIN = "rate", "slow", "drain"  # the causes that the model judges
SEVERE_FACTOR = 10  # times the usual rate: a year's battery goes in weeks
NOTABLE_AIRTIME = 1.5  # times the usual
STEADY_UPLINKS, STEADY_RATIO = (
    8,
    1.3,
)  # the latest intervals, and how alike a new setting makes them


def _suspected(context: Context, slot: int, _: int) -> list[Verdict]:
    device = context.network.devices[slot]
    opinion = context.student.test(THREAT, device["depletion"], context.network.features)
    if opinion is None:
        return []
    known = context.groups.episode(THREAT, slot)
    episode = known if known and known.marks else _onset(device)
    sent, span_s = _sent_since(device, episode, ended=False)
    severe = (
        episode.cause == RATE and HOUR_S * sent / span_s > SEVERE_FACTOR * episode.marks["rate"]
    )
    severity: Severity = "high" if severe else "medium" if opinion.firm else "low"
    if known and not known.is_outranked_by(severity):
        return []
    finding = describe_device(context, slot, episode, ended=False)
    interval_s = _new_interval_s(device) if episode.cause == RATE else 0.0
    finding = replace(finding, severity=severity, score=opinion.score, interval_s=interval_s)
    return context.groups.raise_device(slot, finding, GROUPING)


def _passed(context: Context, slot: int, _: int) -> list[Verdict]:
    device, episode = context.network.devices[slot], context.groups.episode(THREAT, slot)
    if episode and episode.cause == JOIN_STORM.cause:
        return []
    final = episode and describe_device(context, slot, episode, ended=True)
    accepted = device["slow" if episode and episode.cause == SLOW else "rate"]["accepted"]
    return context.groups.clear_device(THREAT, slot, ACCEPTED if accepted else "", final)


def _joining(context: Context, slot: int, joins: int) -> list[Verdict]:
    return context.bursts.add(JOIN_STORM, slot, joins)


def _onset(device: Record) -> Episode:
    """When and how it began, with the device's counts and baselines as they were then."""
    rate, slow = device["rate"], device["slow"]
    if rate["level"] > RATE_NATS:
        cause, start, count = RATE, rate["start"], rate["total"]
    elif slow["level"] > SLOW_NATS:
        cause, start, count = SLOW, slow["start"], slow["steps"]
    else:
        cause, start, count = DRAIN, device["depletion"]["since"], 0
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
    peak = device["energy_peak"]  # those after it were its recovery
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
    (sent, span_s), usual_s = _sent_since(device, episode, ended), episode.marks["airtime_s"]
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
    return evidence, CHECK_DOWNLINKS, charts.battery_chart(battery)


BURSTS = (JOIN_STORM,)
HANDLERS = {
    Trigger.DEPLETION_SUSPECTED: _suspected,
    Trigger.DEPLETION_PASSED: _passed,
    Trigger.JOINING: _joining,
}
