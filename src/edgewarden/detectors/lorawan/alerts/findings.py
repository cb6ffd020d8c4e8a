"""One reason for suspicion, about a device or a gateway, in words and numbers."""

from dataclasses import dataclass, field

import msgspec

from edgewarden.detectors.lorawan.stream.layout import ACCEPT_AFTER_S, Record
from edgewarden.incidents import SEVERITIES, Chart, Severity, format_duration

SURE = 0.99  # the score of a test that needs no model; an incident is never proof
UNSURE_UPLINKS = 3  # the start of a device's trouble is known to about this many of its uplinks
LEAST_DELIVERY = 0.05
ACCEPTED = f"After {format_duration(ACCEPT_AFTER_S)}, this is taken as the new normal."


class Grouping(msgspec.Struct, frozen=True):
    """How several devices with one threat make one incident."""

    did: str  # what they did, as in "3 devices stopped"
    advice: str
    chronic: bool = False  # it has no onset to share, and more victims make it no more urgent
    corroborating: bool = (
        False  # several doubtful victims, or the gateway's own, confirm each other
    )
    alone: bool = False  # each device has an incident of its own


class Episode(msgspec.Struct):
    """One device's part in an incident."""

    start: float
    cause: str = ""
    marks: dict[str, float] = {}  # counts and baselines at its start, to measure from
    severity: Severity = "low"

    def is_outranked_by(self, severity: Severity) -> bool:
        return SEVERITIES.index(severity) > SEVERITIES.index(self.severity)


@dataclass(frozen=True, kw_only=True)
class Finding:
    threat: str
    start: float
    severity: Severity
    score: float
    evidence: str  # a sentence with numbers
    advice: str  # what to check next
    chart: Chart | None
    leeway_s: float = 0.0  # how unsure `start` is
    cause: str = ""  # where a threat has several
    marks: dict[str, float] = field(default_factory=dict)  # to be kept in the device's episode
    interval_s: float = 0.0  # at which the device has begun to send, if that is the finding


def leeway_s(device: Record) -> float:
    return float(UNSURE_UPLINKS * device["period_s"] / max(1 - device["loss"], LEAST_DELIVERY))


def battery_level(battery: Record, level: float | None = None) -> str:
    """The battery's level, or another in the same unit."""
    level = battery["level"] if level is None else level
    return f"{level:.0f}%" if battery["in_percent"] else f"{level:.2f} V"
