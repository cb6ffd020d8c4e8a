"""A change to an incident, as outputs send it and as other sites read it."""

from typing import Any, Literal

import msgspec

from edgewarden.detectors import describe
from edgewarden.incidents import Incident, titled

Kind = Literal["opened", "updated", "closed"]

# The `detector` and the threats of what the gateway raises about itself.
GATEWAY = "gateway"
OWN_THREATS = FEED_DOWN, OUTPUT_DOWN, DAMAGED_STATE, STALLED = (
    "feed_down",
    "output_down",
    "damaged_state",
    "stalled",
)


class Event(msgspec.Struct, frozen=True):
    event: Kind
    site: str
    revision: int
    at: float  # wall clock
    incident: Incident
    url: str = ""  # of its page
    instance: str = ""  # over MQTT, the state folder's identity: two sites may share a name

    @property
    def id(self) -> str:
        """The same when a delivery is repeated."""
        return f"{self.incident.id}-{self.revision}"

    def as_json(self) -> dict[str, Any]:
        own = {"event": self.event, "event_id": self.id, "site": self.site, "url": self.url}
        return self.incident.as_json() | own


def with_title(incident: Incident) -> Incident:
    """Release 0.1.0 stored and sent its incidents without one."""
    return incident if incident.title else titled(incident, describe(incident.detector))
