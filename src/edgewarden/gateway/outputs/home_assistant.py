"""The retained messages by which Home Assistant discovers a site, as one device."""

from typing import Any

import msgspec

from edgewarden.gateway.config import Site
from edgewarden.gateway.outputs.formats import VERSION
from edgewarden.gateway.storage.incidents import Incidents, Query
from edgewarden.incidents import SEVERITIES

DISCOVERY_PREFIX = "homeassistant"
STATE_LENGTH = 255  # Home Assistant's limit

_EVENT_KEYS = ("id", "title", "threat", "severity", "evidence", "url")
_EVENT_TEMPLATE = (
    "{{ {'event_type': value_json.event, "
    + ", ".join(f"'{key}': value_json.{key}" for key in _EVENT_KEYS)
    + "} | tojson }}"
)


def messages(site: Site, root: str, incidents: Incidents) -> dict[str, bytes]:
    """The site's description and its state, by topic."""
    device = f"edgewarden_{site.name.replace('.', '_')}"  # an object id may have no dot
    return {
        f"{DISCOVERY_PREFIX}/device/{device}/config": msgspec.json.encode(
            _description(site, root, device)
        ),
        f"{root}/summary": msgspec.json.encode(_summary(incidents)),
    }


def _description(site: Site, root: str, device: str) -> dict[str, Any]:
    components: dict[str, dict[str, Any]] = {
        "alarm": {
            "platform": "binary_sensor",
            "name": "Alarm",
            "device_class": "problem",
            "value_template": "{{ 'ON' if value_json.medium or value_json.high else 'OFF' }}",
        },
        "worst": {
            "platform": "sensor",
            "name": "Worst incident",
            "value_template": "{{ value_json.worst }}",
        },
        "incident": {
            "platform": "event",
            "name": "Incident",
            "state_topic": f"{root}/incidents",
            "event_types": ["opened", "updated", "closed"],
            "value_template": _EVENT_TEMPLATE,
        },
    }
    for severity in SEVERITIES:
        components[severity] = {
            "platform": "sensor",
            "name": f"Open {severity} incidents",
            "state_class": "measurement",
            "value_template": f"{{{{ value_json.{severity} }}}}",
        }
    return {
        "device": {
            "identifiers": [device],
            "name": f"Edgewarden {site.name}",
            "sw_version": VERSION,
            "configuration_url": site.page_url,
        },
        "origin": {"name": "Edgewarden", "sw_version": VERSION},
        "availability_topic": f"{root}/status",
        "state_topic": f"{root}/summary",
        "qos": 1,
        "components": {
            key: component | {"unique_id": f"{device}_{key}"}
            for key, component in components.items()
        },
    }


def _summary(incidents: Incidents) -> dict[str, Any]:
    counts: dict[str, int] = dict.fromkeys(SEVERITIES, 0)
    for alarm in incidents.alarms():
        counts[alarm.severity] += alarm.incidents
    # Muted incidents and false alarms come last, so with any other open, the first is not one.
    worst = incidents.search(Query(open=True), limit=1) if any(counts.values()) else []
    title = worst[0].incident.title[:STATE_LENGTH] if worst else "No incident"
    return {**counts, "worst": title}
