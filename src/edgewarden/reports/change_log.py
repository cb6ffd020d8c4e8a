"""The lines of an incident's "What changed", live and in a report."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from edgewarden.incidents import Incident, format_duration


class Milestone(NamedTuple):
    at: float  # on the incident's own clock
    kind: Literal["opened", "worse", "closed"]
    text: str


def milestones(before: Incident | None, after: Incident) -> Iterator[Milestone]:
    """Figures that move make no line, and new devices make one only when their number doubles."""
    if before is None:
        yield Milestone(after.raised, "opened", f"Raised as {after.severity}. {after.evidence}")
    elif _extent(after) != _extent(before):
        rise = f", of {after.severity} severity" * (after.severity != before.severity)
        text = f"Now “{after.title}”{rise}."
        yield Milestone(after.as_of or after.raised, "worse", text)
    if after.end is not None:
        lasted = format_duration(after.end - after.start)
        yield Milestone(after.end, "closed", f"Ended after {lasted}.")


def _extent(incident: Incident) -> tuple[str, str, int]:
    return incident.threat, incident.severity, len(incident.devices).bit_length()
