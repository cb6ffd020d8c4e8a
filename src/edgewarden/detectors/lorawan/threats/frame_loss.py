"""A strong link that has lost many frames from the start, or downlinks that do not arrive."""

import math

from edgewarden.detectors.lorawan.alerts import charts
from edgewarden.detectors.lorawan.alerts.bursts import BurstRule
from edgewarden.detectors.lorawan.alerts.findings import Episode, Finding, Grouping
from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.stream.signal import NEAR_RSSI_DBM
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Verdict

THREAT = "frame_loss"
GROUPING = Grouping(
    "lose many frames on strong links",
    "Check that the gateway listens on all the channels they use, then its backhaul.",
    chronic=True,
)
UNACKNOWLEDGED = BurstRule(
    THREAT,
    "downlinks",
    low_at=10,
    medium_at=math.inf,
    quiet_s=3 * HOUR_S,
    noun="unanswered downlink",
    evidence="It left {events}, though each asked for an acknowledgement.",
    advice="Check who is sending them and its receive window, then scan for a jammer near it.",
    grouping=Grouping(
        "stopped acknowledging downlinks at about the same time",
        "Check the gateway's transmitter, its duty cycle and the delay of its backhaul.",
    ),
)
NEAR_LOSS = 0.65  # beside a gateway, no ordinary cause takes this much from one device
DROWNED_FRAMES, DROWNED_SHARE = 2, 0.05  # of the frames received


def _lossy(context: Context, slot: int, with_peers: int) -> list[Verdict]:
    finding = _find(context.network.devices[slot], bool(with_peers), ended=False)
    return context.groups.raise_device(slot, finding, GROUPING)


def _recovered(context: Context, slot: int, _: int) -> list[Verdict]:
    episode = context.groups.episode(THREAT, slot)
    if episode and episode.cause:
        return []
    final = _find(context.network.devices[slot], with_peers=True, ended=True)
    return context.groups.clear_device(THREAT, slot, final=final)


def _unacknowledged(context: Context, slot: int, _: int) -> list[Verdict]:
    return context.bursts.add(UNACKNOWLEDGED, slot)


def describe_device(context: Context, slot: int, episode: Episode, ended: bool) -> Finding | None:
    device = context.network.devices[slot]
    return _find(device, with_peers=True, ended=ended) if device["lost"] else None


def _find(device: Record, with_peers: bool, ended: bool) -> Finding:
    lost, sent = int(device["lost"]), max(int(device["lost"] + device["received"]), 1)
    chart = charts.loss_chart(device, baseline=False)
    signal = f"RSSI {device['rssi']:.0f} dBm" if device["rssi"] else f"SNR {device['snr']:z.1f} dB"
    evidence = (
        f"It lost {lost:,} of {sent:,} frames ({lost / sent:.0%}) on a strong link ({signal})"
    )
    if ended:
        evidence += f", before its loss fell to {device['loss']:.0%}."
    else:
        evidence += ", and has no healthy past to compare with."
    advice = "Check that its channel plan matches the gateway's, then scan for interference."
    drowned = device["drowned"] >= max(DROWNED_FRAMES, DROWNED_SHARE * device["received"])
    if drowned:
        evidence += f" {device['drowned']:,} that arrived were strong but had a poor SNR, as under"
        evidence += " a jammer."
        advice = "Scan for a transmitter near it and near its gateway."
    near = NEAR_RSSI_DBM < device["rssi"] < 0
    unexplained = near and (drowned or (lost >= NEAR_LOSS * sent and not with_peers))
    return Finding(
        threat=THREAT,
        start=chart.times[0] - float(device["period_s"]),
        severity="medium" if unexplained else "low",
        score=lost / sent,
        evidence=evidence,
        advice=advice,
        chart=chart,
    )


BURSTS = (UNACKNOWLEDGED,)
HANDLERS = {
    Trigger.LOSSY: _lossy,
    Trigger.LOSS_RECOVERED: _recovered,
    Trigger.UNACKNOWLEDGED: _unacknowledged,
}
