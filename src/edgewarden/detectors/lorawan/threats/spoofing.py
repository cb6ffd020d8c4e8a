"""Frames that are not the device's own, or not from where it is."""

from edgewarden.detectors.lorawan.alerts.bursts import BurstRule
from edgewarden.detectors.lorawan.alerts.findings import Grouping
from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Verdict

THREAT = "spoofing"
MIC_FAILURES = BurstRule(
    THREAT,
    "mic",
    low_at=5,
    medium_at=15,
    quiet_s=HOUR_S,
    noun="MIC failure",
    evidence="The server counted {events}, on frames that claimed to be from it.",
    advice="Check that its keys match the server's, then who else may use its address.",
    grouping=Grouping(
        "failed the MIC check at about the same time",
        "Check for a change to the server's keys, then look for a transmitter near the gateway.",
        corroborating=True,
    ),
)
# One leap may be a device that was carried to the gateway. A second means that it was back between.
SIGNAL_LEAPS = BurstRule(
    THREAT,
    "leap",
    low_at=1,
    medium_at=2,
    quiet_s=6 * HOUR_S,
    noun="leap",
    evidence="Its signal made {events}, the latest to {detail} dB above what that gateway usually "
    "hears from it: more than fading can do.",
    advice="Unless it was moved, look for a transmitter that relays its frames beside the gateway, "
    "and check its data rate.",
    grouping=Grouping(
        "were suddenly heard far too strongly",
        "Unless the gateway was moved, look for a transmitter beside it that relays their frames.",
    ),
)


def _mic_failed(context: Context, slot: int, _: int) -> list[Verdict]:
    return context.bursts.add(MIC_FAILURES, slot)


def _leapt(context: Context, slot: int, decibels: int) -> list[Verdict]:
    return context.bursts.add(SIGNAL_LEAPS, slot, detail=decibels)


BURSTS = (MIC_FAILURES, SIGNAL_LEAPS)
HANDLERS = {Trigger.MIC_FAILED: _mic_failed, Trigger.SIGNAL_LEAPT: _leapt}
