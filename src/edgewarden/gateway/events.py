"""A change to an incident, as outputs send it and as other sites read it."""

from typing import Any, Literal

import msgspec

from edgewarden.incidents import Incident

Kind = Literal["opened", "updated", "closed"]


class Event(msgspec.Struct, frozen=True):
    event: Kind
    site: str
    revision: int
    at: float  # wall clock
    incident: Incident

    @property
    def id(self) -> str:
        """The same when a delivery is repeated."""
        return f"{self.incident.id}-{self.revision}"

    @property
    def headline(self) -> str:
        incident = self.incident
        threat = incident.threat.replace("_", " ")
        return f"{threat} at {incident.scope} {incident.subject}"

    def as_json(self) -> dict[str, Any]:
        own = {"event": self.event, "event_id": self.id, "site": self.site}
        return self.incident.as_json() | own
