"""An incident as the console's views take it, from the gateway and from a report."""

from collections.abc import Iterable
from typing import Any

from edgewarden.detectors import DETECTORS, describe
from edgewarden.incidents import Incident, json_time


def summary_json(incident: Incident) -> dict[str, Any]:
    """A row of a list, whose size does not grow with the number of devices."""
    keys = ("id", "title", "threat", "severity", "is_about_devices")
    words = {key: getattr(incident, key) for key in keys}
    times = {key: json_time(getattr(incident, key)) for key in ("start", "end", "as_of")}
    return words | times


def full_json(incident: Incident) -> dict[str, Any]:
    description = describe(incident.detector)
    return (
        summary_json(incident)
        | incident.as_json()
        | {
            "noun": description.noun("camera" if incident.scope == "camera" else "device"),
            "advice": description.threat(incident.threat).advice,
            "chart": incident.chart,
            "picture": "snapshot" if incident.snapshot else "chart" if incident.chart else None,
        }
    )


def threat_labels(threats: Iterable[str]) -> dict[str, str]:
    listed = {threat.name: threat for name in DETECTORS for threat in describe(name).threats}
    return {name: listed.get(name, describe("").threat(name)).label for name in threats}
