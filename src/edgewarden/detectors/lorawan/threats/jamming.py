"""A device that loses frames, or signal, on a link that had margin."""

from edgewarden.detectors.lorawan.alerts import charts
from edgewarden.detectors.lorawan.alerts.findings import ACCEPTED, Finding, Grouping, leeway_s
from edgewarden.detectors.lorawan.stream.events import Event
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.stream.link import RECENT_UPLINKS
from edgewarden.detectors.lorawan.stream.screens import SNR_FALL_DB
from edgewarden.detectors.lorawan.threats import Context, gateway_jamming
from edgewarden.incidents import Verdict

THREAT = "jamming"
GROUPING = Grouping(
    "lost frames or signal at about the same time",
    "Look for a transmitter near the gateway with a spectrum scan, and check its antenna.",
)
NOTABLE_DB = 3.0  # a smaller shift is ordinary fading, and is not mentioned
SEVERE_SHARE, SEVERE_FRAMES = 0.7, 50  # most of its data is gone, and not just for a moment


def _suspected(context: Context, slot: int, _: int) -> list[Verdict]:
    device = context.network.devices[slot]
    score = context.student.test(THREAT, device["jamming"], context.network.features)
    return (
        [] if score is None else context.groups.raise_device(slot, _find(device, score), GROUPING)
    )


def _passed(context: Context, slot: int, _: int) -> list[Verdict]:
    accepted = context.network.devices[slot]["mild_loss"]["accepted"]
    return context.groups.clear_device(THREAT, slot, ACCEPTED if accepted else "")


def _find(device: Record, score: float) -> Finding:
    heavy, mild, since = device["heavy_loss"], device["mild_loss"], device["jamming"]["since"]
    cusum = heavy if heavy["level"] > 0 and heavy["total"] >= mild["total"] / 2 else mild
    lost, sent = cusum["total"], cusum["total"] + cusum["steps"]
    snr, shift = device["snr"], device["snr_shift"]
    signal = (
        f"from {snr:z.1f} to {snr + shift:z.1f} dB while RSSI moved {device['rssi_shift']:+z.0f} dB"
    )
    if cusum["rises"] > 1 or shift > -NOTABLE_DB:
        start, chart = cusum["start"] if sent else since, charts.loss_chart(device)
        evidence = (
            f"It lost {lost:.0f} of its last {sent:.0f} frames ({lost / max(sent, 1):.0%}); "
            f"its usual loss is {device['loss']:.0%}."
        )
        if abs(shift) >= NOTABLE_DB:
            evidence += f" Its SNR went {signal}."
    else:
        start, chart = since, charts.snr_chart(device)
        evidence = f"Its SNR fell {signal}, as when the noise rises."
    if shift <= -SNR_FALL_DB:  # a mean over several uplinks, which shows a step that much later
        start = min(start, since - RECENT_UPLINKS * device["period_s"])
    return Finding(
        threat=THREAT,
        start=float(start),
        severity="high" if lost > SEVERE_SHARE * sent and lost >= SEVERE_FRAMES else "medium",
        score=score,
        evidence=evidence,
        advice="Check whether it was moved or covered, then scan for a transmitter near it.",
        chart=chart,
        leeway_s=leeway_s(device),
    )


HANDLERS = {
    Event.JAMMING_SUSPECTED: _suspected,
    Event.JAMMING_PASSED: _passed,
    **gateway_jamming.HANDLERS,
}
