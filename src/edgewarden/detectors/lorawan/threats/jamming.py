"""A device that loses frames, or SNR, on a link that had margin and has not faded."""

from dataclasses import replace

from edgewarden.detectors.lorawan.alerts import charts
from edgewarden.detectors.lorawan.alerts.findings import (
    ACCEPTED,
    Episode,
    Finding,
    Grouping,
    leeway_s,
)
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.stream.link import RECENT_UPLINKS
from edgewarden.detectors.lorawan.stream.screens import SNR_FALL_DB
from edgewarden.detectors.lorawan.threats import Context, gateway_jamming
from edgewarden.incidents import Severity, Verdict, format_duration

THREAT = "jamming"
GROUPING = Grouping(
    "lost frames or signal at about the same time",
    "Look for a transmitter near the gateway with a spectrum scan, and check its antenna.",
    corroborating=True,
)
NOTABLE_DB = 3.0  # a smaller shift is ordinary fading, and is not mentioned
FIRM_FRAMES = 16  # fewer lost frames are not worth waking someone for, whatever took them
HOLE_SHARE = 0.9  # nor is what was nearly all lost in one gap, which is a silence
SEVERE_SHARE, SEVERE_FRAMES = 0.7, 50  # most of its data is gone, and not just for a moment


def _suspected(context: Context, slot: int, _: int) -> list[Verdict]:
    device = context.network.devices[slot]
    opinion = context.student.test(THREAT, device["jamming"], context.network.features)
    if opinion is None:
        return []
    known = context.groups.episode(THREAT, slot)
    episode = known or _onset(device)
    lost, sent = _loss_since(device, episode)
    severe = lost > SEVERE_SHARE * sent and lost >= SEVERE_FRAMES
    one_hole = device["mild_loss"]["worst"] > HOLE_SHARE * lost
    firm = opinion.firm and lost >= FIRM_FRAMES and not one_hole
    severity: Severity = "high" if firm and severe else "medium" if firm else "low"
    if known and not known.is_outranked_by(severity):
        return []
    finding = describe_device(context, slot, episode, ended=False)
    if finding is None:
        return []
    finding = replace(finding, severity=severity, score=opinion.score)
    return context.groups.raise_device(slot, finding, GROUPING)


def _passed(context: Context, slot: int, _: int) -> list[Verdict]:
    episode = context.groups.episode(THREAT, slot)
    final = describe_device(context, slot, episode, ended=True) if episode else None
    accepted = context.network.devices[slot]["mild_loss"]["accepted"]
    return context.groups.clear_device(THREAT, slot, ACCEPTED if accepted else "", final)


def _onset(device: Record) -> Episode:
    """When it began, with the device's counts and baselines as they were then."""
    heavy, mild, since = device["heavy_loss"], device["mild_loss"], device["jamming"]["since"]
    cusum = heavy if heavy["level"] > 0 and heavy["total"] >= mild["total"] / 2 else mild
    losing = cusum["rises"] > 1 or device["snr_shift"] > -NOTABLE_DB
    start = cusum["start"] if losing and cusum["steps"] else since
    if device["snr_shift"] <= -SNR_FALL_DB:  # a mean over several uplinks, which lags a step
        start = min(start, since - RECENT_UPLINKS * device["period_s"])
    marks = {
        "lost": device["lost"] - cusum["total"],
        "received": device["received"] - cusum["steps"],
        "loss": device["loss"],
        "snr_shift": 0.0 if losing else device["snr_shift"],
    }
    return Episode(float(start), marks={name: float(value) for name, value in marks.items()})


def _loss_since(counts: Record, episode: Episode) -> tuple[float, float]:
    lost = counts["lost"] - episode.marks["lost"]
    return lost, lost + counts["received"] - episode.marks["received"]


def describe_device(context: Context, slot: int, episode: Episode, ended: bool) -> Finding | None:
    device, marks = context.network.devices[slot], episode.marks
    peak = device["loss_peak"]  # the frames after it were its recovery
    lost, sent = _loss_since(peak if ended else device, episode)
    if not 0 <= lost <= sent:  # its baselines have begun again
        return None
    span = format_duration(max((peak["at"] if ended else device["last"]) - episode.start, 0.0))
    evidence = (
        f"It {'lost' if ended else 'has lost'} {lost:,.0f} of {sent:,.0f} frames "
        f"({lost / max(sent, 1):.0%}) in {span}; its usual loss is {marks['loss']:.0%}."
    )
    if not lost:
        evidence = "It lost no frame."
    snr_shift, rssi_shift = device["snr_shift"], device["rssi_shift"]
    if snr_shift <= -NOTABLE_DB and not ended:
        signal = f"Its SNR fell by {-snr_shift:.0f} dB while RSSI moved {rssi_shift:+z.0f} dB"
        noisier = rssi_shift - snr_shift >= NOTABLE_DB and rssi_shift > -NOTABLE_DB
        evidence += f" {signal}, as when the noise rises." if noisier else f" {signal}."
    elif marks["snr_shift"]:
        evidence += f" Its SNR had fallen by {-marks['snr_shift']:.0f} dB."
    elif rssi_shift > -NOTABLE_DB and device["rssi"] and not ended:
        evidence += " The frames that arrive are as strong as before."
    return Finding(
        threat=THREAT,
        start=episode.start,
        severity=episode.severity,
        score=0.0,
        evidence=evidence,
        advice="Check whether it was moved or covered, then scan for a transmitter near it.",
        chart=charts.snr_chart(device) if marks["snr_shift"] else charts.loss_chart(device),
        leeway_s=leeway_s(device),
        marks=marks,
    )


describe_gateway = gateway_jamming.describe_gateway
HANDLERS = {
    Trigger.JAMMING_SUSPECTED: _suspected,
    Trigger.JAMMING_PASSED: _passed,
    **gateway_jamming.HANDLERS,
}
