"""When an incident counts as worse, and how its tags raise or lower its severity."""

from bisect import bisect
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from edgewarden.gateway.config import TagSettings
from edgewarden.incidents import SEVERITIES, Incident, Severity

# People hear that an incident has spread when it reaches these many devices, not at each one.
SPREAD_STEPS = (2, 10, 100, 1_000, 10_000)

rank = SEVERITIES.index


class Extent(Struct, frozen=True):
    """The fields of an incident that say how bad it is."""

    threat: str
    severity: Severity
    devices: tuple[str, ...]


def is_worse(incident: Incident, past: Incident | Extent) -> bool:
    """Whether it has anything that `past` lacked: a severity, a threat, or one more device."""
    return has_escalated(incident, past) or not {*past.devices}.issuperset(incident.devices)


def has_escalated(incident: Incident, past: Incident | Extent) -> bool:
    """Whether it is worse by enough to tell people again."""
    return (
        rank(incident.severity) > rank(past.severity)
        or incident.threat != past.threat
        or bisect(SPREAD_STEPS, len(incident.devices)) > bisect(SPREAD_STEPS, len(past.devices))
    )


def tags_of(incident: Incident, *ids: str) -> set[str]:
    """The tags of these devices or gateways, or of all that the incident names, in lower case."""
    return {tag.lower() for id in ids or incident.tags for tag in incident.tags.get(id, ())}


def concerns_only(incident: Incident, is_chosen: Callable[[str], bool]) -> bool:
    """Whether it is about a chosen gateway, channel, camera or feed, or else about chosen
    devices and no others."""
    if incident.scope != "device" and is_chosen(incident.subject):
        return True
    if incident.scope == "channel" and any(map(is_chosen, incident.gateways)):
        return True
    victims = incident.details.get("victims") or incident.devices
    return bool(victims) and all(map(is_chosen, victims))


def with_tag_severity(incident: Incident, rules: Sequence[TagSettings]) -> Incident:
    """One tagged device raises an incident. It is lowered only if all its victims allow that."""
    if not (rules and incident.tags):
        return incident
    severity = incident.severity
    for ceiling in reversed(SEVERITIES[: rank(severity)]):
        capped = {rule.name.lower() for rule in rules if rank(rule.max_severity) <= rank(ceiling)}
        if concerns_only(incident, lambda id: bool(capped & tags_of(incident, id))):  # noqa: B023
            severity = ceiling
    tags = tags_of(incident)
    floors = [rule.min_severity for rule in rules if rule.name.lower() in tags]
    return replace(incident, severity=max([severity, *floors], key=rank))
