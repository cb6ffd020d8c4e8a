"""What a detector says about itself, so that nothing above it needs to know it by name."""

from dataclasses import dataclass
from typing import NamedTuple


class Technique(NamedTuple):
    """An entry of MITRE ATT&CK, as OCSF cites it."""

    uid: str
    name: str


# ATT&CK has no technique for draining a battery; this one, from its ICS matrix, is the nearest.
DENIAL_OF_SERVICE = Technique("T0814", "Denial of Service")


@dataclass(frozen=True)
class Threat:
    name: str  # as in JSON and site files: "udp_flood"
    label: str  # as it starts a sentence: "UDP flood"
    advice: str = ""  # the first thing to check
    technique: Technique | None = None
    capec: str = ""


@dataclass(frozen=True)
class Description:
    name: str
    threats: tuple[Threat, ...] = ()
    device_noun: str = "device"
    record_noun: str = "record"
    options: tuple[str, ...] = ()  # those of `Intake` that only some detectors take

    def threat(self, name: str) -> Threat:
        """A user's model or another site's release may name a threat that is not listed."""
        unlisted = Threat(name, name.replace("_", " ").capitalize())
        return next((threat for threat in self.threats if threat.name == name), unlisted)

    def noun(self, scope: str) -> str:
        """The word for an incident's subject."""
        return self.device_noun if scope == "device" else scope
