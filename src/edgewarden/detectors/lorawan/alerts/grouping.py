"""Gathers the victims of one cause into one group, and gives a verdict when a group changes."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from edgewarden.detectors.lorawan.alerts.findings import Finding, Grouping
from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.gateway import CROWD
from edgewarden.detectors.lorawan.stream.layout import NOBODY
from edgewarden.detectors.lorawan.stream.network import Network
from edgewarden.incidents import Scope, Verdict

THE_GATEWAY = NOBODY  # among a group's members: the gateway itself, or one of its channels
TOGETHER_S = HOUR_S  # onsets this close are one event, give or take the devices' own periods
SPREADING_S = 2 * HOUR_S  # a cause that several victims already show may go on to claim more
BUSY_BITS = 60  # of the 64 that count a gateway's regular devices: about 180 devices
RECENT_GROUPS = 8  # of a gateway, that a new victim may join


class AlertGroup(msgspec.Struct):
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


class AlertGroups:
    def __init__(self, network: Network, groups: Sequence[AlertGroup] = ()) -> None:
        self._network = network
        # Each is keyed by a threat and a slot.
        self._at_gateway: dict[tuple[str, int], dict[str, AlertGroup]] = {}
        self._of_gateway: dict[tuple[str, int], AlertGroup] = {}
        self._of_device: dict[tuple[str, int], AlertGroup] = {}
        for group in groups:
            self._at_gateway.setdefault((group.threat, group.gateway), {})[group.key] = group
            if THE_GATEWAY in group.members:
                self._of_gateway[group.threat, group.gateway] = group
            for slot in group.members - {THE_GATEWAY}:
                self._of_device[group.threat, slot] = group

    def open(self) -> list[AlertGroup]:
        return [group for groups in self._at_gateway.values() for group in groups.values()]

    def raise_device(self, slot: int, finding: Finding, grouping: Grouping) -> list[Verdict]:
        """Open a group about a device, add it to one with the same cause, or update its own."""
        network = self._network
        device, gateway = network.device_id(slot), int(network.devices[slot]["primary"])
        group = self._of_device.get((finding.threat, slot))
        if group is None:
            group = self._same_cause(gateway, finding, grouping)
            group = group or self._open(gateway, device, finding)
            group.members.add(slot)
            group.victims += 1
            group.latest_start = max(group.latest_start, finding.start)
            self._of_device[finding.threat, slot] = group
            network.device_slots.hold(slot, 1)
        elif finding.chart and finding.chart.times[0] > finding.start:
            finding = replace(finding, chart=None)  # the earlier chart shows the onset
        if group.scope == "channel":  # which says more than any one of its victims
            finding = replace(finding, start=group.start, chart=None)
        elif group.victims == 1:
            group.evidence = f"{finding.evidence} {finding.advice}"
        else:
            group.scope, group.subject = "gateway", network.gateway_id(group.gateway)
            group.evidence = (
                f"{group.victims:,} devices{network.at_gateway(group.gateway)} {grouping.did}. "
                f"The latest is {device}. {finding.evidence} {grouping.advice}"
            )
            if group.victims >= CROWD and not grouping.chronic:
                finding = replace(finding, severity="high")
        return [self._verdict(group, finding, [device])]

    def raise_gateway(
        self, gateway: int, finding: Finding, channel: str = "", devices: Sequence[str] = ()
    ) -> list[Verdict]:
        """Open or update the group about a gateway, or about the `channel` of it that is named."""
        subject = channel or self._network.gateway_id(gateway)
        group = self._of_gateway.get((finding.threat, gateway))
        if group is None:
            group = self._open(gateway, subject, finding)
            group.members.add(THE_GATEWAY)
            self._of_gateway[finding.threat, gateway] = group
        group.scope, group.subject = "channel" if channel else "gateway", subject
        group.evidence = f"{finding.evidence} {finding.advice}"
        return [self._verdict(group, finding, devices)]

    def list_under(self, threat: str, gateway: int, slot: int) -> list[Verdict]:
        """Name a device in its gateway's group, which explains it."""
        group = self._of_gateway.get((threat, gateway))
        return [self._verdict(group, None, [self._network.device_id(slot)])] if group else []

    def clear_device(self, threat: str, slot: int, note: str = "") -> list[Verdict]:
        group = self._of_device.pop((threat, slot), None)
        if group:
            self._network.device_slots.hold(slot, -1)
        return self._leave(group, slot, note)

    def clear_gateway(self, threat: str, gateway: int, note: str = "") -> list[Verdict]:
        return self._leave(self._of_gateway.pop((threat, gateway), None), THE_GATEWAY, note)

    def _leave(self, group: AlertGroup | None, member: int, note: str) -> list[Verdict]:
        if group is None:
            return []
        group.members.remove(member)
        if group.members:
            return []
        del self._at_gateway[group.threat, group.gateway][group.key]
        self._network.gateway_slots.hold(group.gateway, -1)
        group.evidence = f"{note} {group.evidence}".strip()
        return [self._verdict(group, None, ())]

    def _open(self, gateway: int, subject: str, finding: Finding) -> AlertGroup:
        now, threat, start = self._network.now, finding.threat, finding.start
        key = f"{threat} {subject} {now:.3f}"
        group = AlertGroup(key, threat, gateway, "device", subject, start, now, start, set())
        self._at_gateway.setdefault((threat, gateway), {})[key] = group
        self._network.gateway_slots.hold(gateway, 1)
        return group

    def _same_cause(self, gateway: int, finding: Finding, grouping: Grouping) -> AlertGroup | None:
        own = self._of_gateway.get((finding.threat, gateway))
        if own and own.scope == "channel":
            return own
        recent = reversed(self._at_gateway.get((finding.threat, gateway), {}).values())
        # Among hundreds of devices, a few have trouble at any hour: there it takes more to tell.
        busy = int(self._network.gateways[gateway]["regulars"]).bit_count() >= BUSY_BITS
        for group, _ in zip(recent, range(RECENT_GROUPS), strict=False):
            spreading = len(group.members) > (CROWD if busy else 1)
            near_s = (SPREADING_S if spreading else TOGETHER_S) + finding.leeway_s
            together = group.start - near_s <= finding.start <= group.latest_start + near_s
            # A pair that does not even overlap in time is a coincidence.
            overlaps = spreading or finding.start <= group.raised
            if group.victims and (grouping.chronic or (together and overlaps)):
                return group
        return None

    def _verdict(
        self, group: AlertGroup, finding: Finding | None, devices: Sequence[str]
    ) -> Verdict:
        """Incidents add up their victims, so a verdict names only those that are new."""
        return Verdict(
            case=group.key,
            time=self._network.now,
            ongoing=bool(group.members),
            threat=group.threat,
            scope=group.scope,
            subject=group.subject,
            devices=tuple(devices),
            start=finding.start if finding else group.start,
            severity=finding.severity if finding else "low",
            score=finding.score if finding else 0.0,
            evidence=group.evidence,
            chart=finding.chart if finding else None,
        )
