"""An event as plain JSON, as an OCSF Detection Finding, or as words."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec

from edgewarden.detectors import describe
from edgewarden.gateway.events import Event
from edgewarden.incidents import CALENDAR_FROM_S, format_duration, json_time
from edgewarden.text import printable

OCSF_VERSION = "1.3.0"
DETECTION_FINDING, FINDINGS = 2004, 2
_ACTIVITIES = {"opened": (1, "Create"), "updated": (2, "Update"), "closed": (3, "Close")}
_STATUSES = {"opened": 1, "updated": 2, "closed": 4}  # New, In Progress, Resolved
_SEVERITIES = {"low": 2, "medium": 3, "high": 4}
_LEARNING_ANALYTIC = 4
VERSION = version("edgewarden")
NAMES_LISTED = 8
_PRODUCT = {"name": "Edgewarden", "vendor_name": "Edgewarden", "version": VERSION}


def as_line(event: Event, format: str) -> bytes:
    if format == "text":
        return f"{json_time(int(event.at))} {title(event)}: {summary(event)}".encode()
    return msgspec.json.encode(as_ocsf(event) if format == "ocsf" else event.as_json())


def title(event: Event) -> str:
    state = "ended" if event.event == "closed" else event.incident.severity
    return printable(f"[{event.site}] {state.upper()} {event.incident.title}")


def summary(event: Event) -> str:
    """The evidence, which for an incident that has ended must not read as the present."""
    incident = event.incident
    if incident.end is None:
        return printable(incident.evidence)
    lasted = format_duration(incident.end - incident.start)
    return printable(f"It lasted {lasted}. The last evidence: {incident.evidence}")


def listed(names: Sequence[str]) -> str:
    unlisted = len(names) - NAMES_LISTED
    return ", ".join(names[:NAMES_LISTED]) + (f" and {unlisted:,} more" if unlisted > 0 else "")


def as_ocsf(event: Event) -> dict[str, Any]:
    incident = event.incident
    activity_id, activity_name = _ACTIVITIES[event.event]
    threat = describe(incident.detector).threat(incident.threat)
    finding: dict[str, Any] = {
        "uid": incident.id,
        "title": incident.title,
        "desc": incident.evidence,
        "types": [name for name in (threat.name, threat.capec) if name],
        "analytic": {"name": incident.detector, "type_id": _LEARNING_ANALYTIC},
    }
    if event.url:
        finding["src_url"] = event.url
    if threat.technique:
        finding["attacks"] = [{"technique": threat.technique._asdict()}]
    span = {"start_time": incident.start, "end_time": incident.end}
    return {
        "class_uid": DETECTION_FINDING,
        "class_name": "Detection Finding",
        "category_uid": FINDINGS,
        "category_name": "Findings",
        "activity_id": activity_id,
        "activity_name": activity_name,
        "type_uid": DETECTION_FINDING * 100 + activity_id,
        "severity_id": _SEVERITIES[incident.severity],
        "status_id": _STATUSES[event.event],
        "confidence_score": round(100 * incident.score),
        "time": round(1000 * event.at),
        # A log's own clock is no date, and stays under `unmapped`.
        **{key: round(1000 * at) for key, at in span.items() if at and at >= CALENDAR_FROM_S},
        "message": incident.evidence,
        "metadata": {"version": OCSF_VERSION, "product": _PRODUCT, "uid": event.id},
        "finding_info": finding,
        "resources": [
            {"uid": id, "name": incident.names.get(id, id), "type": kind}
            for kind, ids in (("device", incident.devices), ("gateway", incident.gateways))
            for id in ids
        ],
        "unmapped": event.as_json(),
    }
