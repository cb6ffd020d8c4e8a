"""One reason for suspicion, about a device or a gateway, in words and numbers."""

from dataclasses import dataclass
from typing import NamedTuple

from edgewarden.detectors.lorawan.stream.layout import ACCEPT_AFTER_S, Record
from edgewarden.incidents import Chart, Severity, format_duration

SURE = 0.99  # the score of a test that needs no model; an incident is never proof
UNSURE_UPLINKS = 3  # the start of a device's trouble is known to about this many of its uplinks
LEAST_DELIVERY = 0.05
ACCEPTED = f"After {format_duration(ACCEPT_AFTER_S)}, this is taken as the new normal."


class Grouping(NamedTuple):
    """How several devices with one threat make one incident."""

    did: str  # what they did, as in "3 devices stopped"
    advice: str
    chronic: bool = False  # it has no onset to share, and more victims make it no more urgent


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


def leeway_s(device: Record) -> float:
    return float(UNSURE_UPLINKS * device["period_s"] / max(1 - device["loss"], LEAST_DELIVERY))
