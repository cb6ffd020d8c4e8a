"""What is known of a gateway that hears less than it should, in words."""

import numpy as np

from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS, Record
from edgewarden.detectors.lorawan.stream.network import NetworkState
from edgewarden.detectors.lorawan.stream.receptions import NOTABLE_NATS
from edgewarden.incidents import Severity, format_duration

WIDESPREAD_AN_HOUR = 60  # receptions lost
NOTABLE_FRAMES, NOTABLE_RATIO = 3, 2.0  # less than this beyond the usual is not worth a sentence


def shown_drop(gateway: Record) -> Record | None:
    """The test of its receptions that tells of the trouble, or has only just stopped doing so."""
    tests = gateway["drop"], gateway["reported"]
    alerting = next((drop for drop in tests if drop["alerting"]), None)
    return (
        next((drop for drop in tests if drop["level"] < 0), None) if alerting is None else alerting
    )


def loss_onset(gateway: Record) -> float:
    return float(gateway["deaf_since"] if (drop := shown_drop(gateway)) is None else drop["start"])


def loss_severity(gateway: Record) -> Severity:
    if (drop := shown_drop(gateway)) is None:
        return "high" if gateway["intact"] else "medium"
    return "high" if HOUR_S * drop["rate_hz"] >= WIDESPREAD_AN_HOUR else "medium"


def is_lost_after_radio(gateway: Record) -> bool:
    """Whether its own statistics go on counting frames that no longer reach us."""
    own, passed = gateway["reported"], gateway["drop"]
    usual_hz = passed["usual"]["frames"] / (passed["usual"]["span_s"] + 1)
    counting = own["counted_at"] > passed["start"] and own["level"] < NOTABLE_NATS
    return bool(passed["alerting"] and counting and own["rate_hz"] > usual_hz / 2)


def loss_evidence(gateway: Record, now: float, start: float) -> str:
    """Its receptions against those that were due, and then whatever bears that out."""
    if (drop := shown_drop(gateway)) is None:
        span = format_duration(now - start)
        if gateway["intact"]:
            return f"For {span}, almost nothing passed CRC."
        return f"None of its {gateway['damaged']:,} receptions in {span} passed CRC."
    usual, recent = drop["usual"], drop["recent"]
    span_s = recent["span_s"] + now - drop["counted_at"]
    due = span_s * drop["rate_hz"] * usual["frames"] / max(usual["counted"], 1)
    sentences = [
        f"It received {recent['frames']:,.0f} of about {due:,.0f} frames that were due in "
        f"{format_duration(span_s)}."
    ]
    if _stands_out(drop, "missed", "shared"):
        sentences.append(
            f"It missed {recent['missed']:,.0f} of {recent['shared']:,.0f} frames that its "
            "neighbours heard and it usually would."
        )
    if _stands_out(drop, "overdue", "due"):
        sentences.append(f"Its steady devices were overdue {recent['overdue']:,.0f} times.")
    if _stands_out(drop, "damaged", "span_s"):
        sentences.append(f"Another {recent['damaged']:,.0f} failed CRC, far more than usual.")
    return " ".join(sentences)


def served_devices(network: NetworkState, slot: int, since: float) -> list[int]:
    """The learned devices that this gateway hears best, and that were still sending at `since`."""
    devices = network.devices[: len(network.device_slots.ids)]
    slots = np.flatnonzero(devices["primary"] == slot)
    sending = devices["heard"][slots] >= since - 2 * devices["period_s"][slots]
    return list(slots[sending & (devices["uplinks"][slots] >= LEARNING_UPLINKS)].tolist())


def _stands_out(drop: Record, count: str, among: str) -> bool:
    usual, recent = drop["usual"], drop["recent"]
    expected = recent[among] * usual[count] / max(usual[among], 1)
    return bool(recent[count] >= NOTABLE_RATIO * expected + NOTABLE_FRAMES)
