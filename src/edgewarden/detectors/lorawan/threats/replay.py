"""An old frame or join request that is sent again."""

import math
from dataclasses import replace

from edgewarden.detectors.lorawan.alerts.bursts import BurstRule
from edgewarden.detectors.lorawan.alerts.findings import Grouping
from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Verdict

THREAT = "replay"
GROUPING = Grouping(
    "had old messages sent again at about the same time",
    "Look for a repeater or a recorder near the gateway.",
    corroborating=True,
)
# A random DevNonce repeats now and then by chance, so one or two are nothing.
REUSED_NONCES = BurstRule(
    THREAT,
    "nonce",
    low_at=3,
    medium_at=10,
    quiet_s=HOUR_S,
    noun="repeated join request",
    evidence="There came {events}, each with a DevNonce that it had used before.",
    advice="Check that it keeps its nonce over a restart, then look for a recorder near it.",
    grouping=GROUPING,
)
OLD_FRAMES = BurstRule(
    THREAT,
    "counter",
    low_at=1,
    medium_at=3,
    quiet_s=6 * HOUR_S,
    noun="old frame",
    evidence="Its counter went back and then resumed at its usual pace: {events} came again.",
    advice="Check that the server refuses old counters, then look for a recorder near it.",
    grouping=GROUPING,
)
# No MIC is checked in a gateway's own log, and two devices may have one address.
OLD_FRAMES_BY_ADDRESS = replace(
    OLD_FRAMES,
    cause="counter by address",
    medium_at=math.inf,
    advice="Check whether two devices share this address, then look for a recorder near it.",
    grouping=Grouping(GROUPING.did, GROUPING.advice),
)


def _nonce_reused(context: Context, slot: int, _: int) -> list[Verdict]:
    return context.bursts.add(REUSED_NONCES, slot)


def _counter_resumed(context: Context, slot: int, frames: int) -> list[Verdict]:
    addressed = context.network.devices[slot]["addressed"]
    return context.bursts.add(OLD_FRAMES_BY_ADDRESS if addressed else OLD_FRAMES, slot, frames)


BURSTS = (REUSED_NONCES, OLD_FRAMES, OLD_FRAMES_BY_ADDRESS)
HANDLERS = {Trigger.NONCE_REUSED: _nonce_reused, Trigger.COUNTER_RESUMED: _counter_resumed}
