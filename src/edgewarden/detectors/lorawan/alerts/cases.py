"""Gathers the victims of one cause into one case, and gives a verdict when a case changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec

from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.gateways import CROWD
from edgewarden.detectors.lorawan.stream.network import Network
from edgewarden.incidents import Chart, Scope, Severity, Verdict

THE_GATEWAY = 0  # among a case's members: the gateway itself, or one of its channels
TOGETHER_S = HOUR_S  # onsets this close are one event, give or take the devices' own periods
SPREADING_S = 2 * HOUR_S  # a cause that several victims already show may go on to claim more
BUSY_BITS = 60  # of the 64 that count a gateway's regular devices: about 180 devices
RECENT_CASES = 8  # of a gateway, that a new victim may join

# What a group did, and what to check.
_GROUPS = {
    "jamming": (
        "lost frames or signal at about the same time",
        "Look for a transmitter near the gateway with a spectrum scan, and check its antenna.",
    ),
    "battery_depletion": (
        "began to spend more energy at about the same time",
        "Check recent downlinks and joins for a command that you did not send.",
    ),
    "silence": (
        "stopped at about the same time",
        "Check what they share: power, a site, or the gateway's antenna and its surroundings.",
    ),
    "frame_loss": (
        "lose many frames on strong links",
        "Check that the gateway listens on all the channels they use, then its backhaul.",
    ),
}


@dataclass(frozen=True, kw_only=True)
class Charge:
    """One reason for suspicion, about a device or a gateway."""

    threat: str
    start: float
    severity: Severity
    score: float
    finding: str  # a sentence with numbers
    advice: str  # what to check next
    chart: Chart | None
    leeway_s: float = 0.0  # how unsure `start` is


class Case(msgspec.Struct):
    key: str
    threat: str
    gateway: int
    scope: Scope
    subject: str
    start: float
    raised: float
    latest_start: float
    members: set[int]  # the slots of those still in trouble
    victims: int = 0
    evidence: str = ""


class Cases:
    def __init__(self, network: Network, cases: Sequence[Case] = ()) -> None:
        self._network = network
        self._by_gateway: dict[tuple[str, int], dict[str, Case]] = {}
        self._by_member: dict[tuple[str, int], Case] = {}  # a gateway's slot is negated
        for case in cases:
            self._by_gateway.setdefault((case.threat, case.gateway), {})[case.key] = case
            for member in case.members:
                self._by_member[case.threat, member or -case.gateway] = case

    def open(self) -> list[Case]:
        return [case for cases in self._by_gateway.values() for case in cases.values()]

    def charge_device(self, slot: int, gateway: int, charge: Charge) -> Verdict:
        """Open a case about a device, add it to one with the same cause, or update its own."""
        device = self._network.device_id(slot)
        case = self._by_member.get((charge.threat, slot))
        if case is None:
            case = self._same_cause(gateway, charge) or self._open(gateway, device, charge)
            case.members.add(slot)
            case.victims += 1
            case.latest_start = max(case.latest_start, charge.start)
            self._by_member[charge.threat, slot] = case
            self._network.device_slots.hold(slot, 1)
        elif charge.chart and charge.chart.times[0] > charge.start:
            charge = replace(charge, chart=None)  # the earlier chart shows the onset
        if case.scope == "channel":  # which says more than any one of its victims
            charge = replace(charge, start=case.start, chart=None)
        elif case.victims == 1:
            case.evidence = f"{charge.finding} {charge.advice}"
        else:
            case.scope, case.subject = "gateway", self._network.gateway_id(case.gateway)
            did, advice = _GROUPS[case.threat]
            case.evidence = (
                f"{case.victims:,} devices{self._network.at_gateway(case.gateway)} {did}. "
                f"The latest is {device}. {charge.finding} {advice}"
            )
            if case.victims >= CROWD and case.threat != "frame_loss":
                charge = replace(charge, severity="high")
        return self._verdict(case, charge, [device])

    def charge_gateway(
        self, gateway: int, scope: Scope, subject: str, charge: Charge, devices: Sequence[str] = ()
    ) -> Verdict:
        case = self._by_member.get((charge.threat, -gateway))
        if case is None:
            case = self._by_member[charge.threat, -gateway] = self._open(gateway, subject, charge)
            case.members.add(THE_GATEWAY)
        case.scope, case.subject = scope, subject
        case.evidence = f"{charge.finding} {charge.advice}"
        return self._verdict(case, charge, devices)

    def list_under(self, threat: str, gateway: int, slot: int) -> list[Verdict]:
        """Name a device in its gateway's case, which explains it."""
        case = self._by_member.get((threat, -gateway))
        return [self._verdict(case, None, [self._network.device_id(slot)])] if case else []

    def release_device(self, threat: str, slot: int, note: str = "") -> list[Verdict]:
        case = self._by_member.pop((threat, slot), None)
        if case:
            self._network.device_slots.hold(slot, -1)
        return self._release(case, slot, note)

    def release_gateway(self, threat: str, gateway: int, note: str = "") -> list[Verdict]:
        return self._release(self._by_member.pop((threat, -gateway), None), THE_GATEWAY, note)

    def _release(self, case: Case | None, member: int, note: str) -> list[Verdict]:
        if case is None:
            return []
        case.members.remove(member)
        if case.members:
            return []
        del self._by_gateway[case.threat, case.gateway][case.key]
        self._network.gateway_slots.hold(case.gateway, -1)
        case.evidence = f"{note} {case.evidence}".strip()
        return [self._verdict(case, None, ())]

    def _open(self, gateway: int, subject: str, charge: Charge) -> Case:
        now, threat = self._network.now, charge.threat
        key = f"{threat} {subject} {now:.3f}"
        case = Case(key, threat, gateway, "device", subject, charge.start, now, charge.start, set())
        self._by_gateway.setdefault((threat, gateway), {})[key] = case
        self._network.gateway_slots.hold(gateway, 1)
        return case

    def _same_cause(self, gateway: int, charge: Charge) -> Case | None:
        if charge.threat == "jamming" and (channel := self._by_member.get(("jamming", -gateway))):
            return channel
        recent = reversed(self._by_gateway.get((charge.threat, gateway), {}).values())
        # Among hundreds of devices, a few have trouble at any hour: there it takes more to tell.
        busy = int(self._network.gateways[gateway]["regulars"]).bit_count() >= BUSY_BITS
        for case, _ in zip(recent, range(RECENT_CASES), strict=False):
            spreading = len(case.members) > (CROWD if busy else 1)
            near_s = (SPREADING_S if spreading else TOGETHER_S) + charge.leeway_s
            together = case.start - near_s <= charge.start <= case.latest_start + near_s
            # A pair that does not even overlap in time is a coincidence.
            overlaps = spreading or charge.start <= case.raised
            if case.victims and (case.threat == "frame_loss" or (together and overlaps)):
                return case
        return None

    def _verdict(self, case: Case, charge: Charge | None, devices: Sequence[str]) -> Verdict:
        """Incidents add up their victims, so a verdict names only those that are new."""
        return Verdict(
            case=case.key,
            time=self._network.now,
            ongoing=bool(case.members),
            threat=case.threat,
            scope=case.scope,
            subject=case.subject,
            devices=tuple(devices),
            start=charge.start if charge else case.start,
            severity=charge.severity if charge else "low",
            score=charge.score if charge else 0.0,
            evidence=case.evidence,
            chart=charge.chart if charge else None,
        )
