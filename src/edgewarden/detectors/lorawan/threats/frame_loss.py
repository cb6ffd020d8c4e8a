"""A strong link that has lost many frames from the start."""

from edgewarden.detectors.lorawan.alerts import charts
from edgewarden.detectors.lorawan.alerts.findings import Finding, Grouping
from edgewarden.detectors.lorawan.stream.events import Event
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Verdict

THREAT = "frame_loss"
GROUPING = Grouping(
    "lose many frames on strong links",
    "Check that the gateway listens on all the channels they use, then its backhaul.",
    chronic=True,
)


def _lossy(context: Context, slot: int, _: int) -> list[Verdict]:
    device = context.network.devices[slot]
    lost, sent = int(device["lost"]), int(device["lost"] + device["received"])
    chart = charts.loss_chart(device, baseline=False)
    signal = f"RSSI {device['rssi']:.0f} dBm" if device["rssi"] else f"SNR {device['snr']:z.1f} dB"
    finding = Finding(
        threat=THREAT,
        start=chart.times[0] - float(device["period_s"]),
        severity="low",
        score=lost / sent,
        evidence=(
            f"It lost {lost:,} of {sent:,} frames ({lost / sent:.0%}) on a strong link ({signal}), "
            "and has no healthy past to compare with."
        ),
        advice="Check that its channel plan matches the gateway's, then scan for interference.",
        chart=chart,
    )
    return context.groups.raise_device(slot, finding, GROUPING)


def _recovered(context: Context, slot: int, _: int) -> list[Verdict]:
    return context.groups.clear_device(THREAT, slot)


HANDLERS = {Event.LOSSY: _lossy, Event.LOSS_RECOVERED: _recovered}
