"""Gathers the victims of one cause into one group, and gives a verdict when a group changes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice

import msgspec

from edgewarden.detectors.lorawan.alerts.findings import Episode, Finding, Grouping
from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.records import split_tags
from edgewarden.detectors.lorawan.stream.gateway import CROWD
from edgewarden.detectors.lorawan.stream.layout import NOBODY
from edgewarden.detectors.lorawan.stream.network import NetworkState
from edgewarden.incidents import Chart, Scope, Severity, Verdict

THE_GATEWAY = NOBODY  # among a group's members: the gateway itself, or one of its channels
TOGETHER_S = HOUR_S  # onsets this close are one event, give or take the devices' own periods
SPREADING_S = 2 * HOUR_S  # a cause that several victims already show may go on to claim more
SAME_ONSET_S = HOUR_S / 4  # of a gateway's trouble and its devices'
MAX_LEEWAY_S = 3 * HOUR_S  # an onset that is known less well is no sign of a common cause
ROLLOUT_STEP_S = 12 * HOUR_S  # from one device of a rollout to the next
SAME_INTERVAL = 0.2  # relative: what two devices that were given one setting may differ by
BUSY_BITS = 60  # of the 64 that count a gateway's regular devices: about 180 devices
RECENT_GROUPS = 8  # that a new victim may join
LISTED_AT_ONCE = 50  # past this many victims, new ones wait for a review to be listed together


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
    grouping: Grouping | None = None  # None where it is about the gateway, or 0.1.0 saved it
    episodes: dict[int, Episode] = {}  # of the members, the latest last
    firm: int = 0  # the victims whose own findings are worth waking someone for
    interval_s: float = 0.0  # at which every victim now sends, if they share one
    about_gateway: bool = False  # a finding about the gateway itself opened it
    elsewhere: bool = False  # some victims are at other gateways
    unlisted: list[str] = []  # victims that no verdict has named yet


class AlertGroups:
    def __init__(self, network: NetworkState, groups: Sequence[AlertGroup] = ()) -> None:
        self._network = network
        self._open = {group.key: group for group in groups}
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
        return list(self._open.values())

    def of_gateway(self, threat: str, gateway: int) -> AlertGroup | None:
        return self._of_gateway.get((threat, gateway))

    def episode(self, threat: str, slot: int) -> Episode | None:
        group = self._of_device.get((threat, slot))
        return group.episodes.get(slot) if group else None

    def raise_device(self, slot: int, finding: Finding, grouping: Grouping) -> list[Verdict]:
        """Open a group about a device, add it to one with the same cause, or update its own."""
        group = self._of_device.get((finding.threat, slot))
        if is_new := group is None:
            group = self._admit(slot, finding, grouping)
        assert group
        group.grouping = group.grouping or grouping
        episode = group.episodes.setdefault(slot, Episode(finding.start, finding.cause))
        if episode.cause == finding.cause:
            episode.marks = episode.marks or finding.marks
        group.firm += finding.severity != "low" and episode.severity == "low"
        if episode.is_outranked_by(finding.severity):
            episode.severity = finding.severity
        finding = self._for_group(group, slot, finding)
        group.evidence = finding.evidence
        if is_new and self._is_deferred(group, slot):
            return []
        return [self._verdict(group, finding, [slot])]

    def raise_gateway(
        self, gateway: int, finding: Finding, channel: str = "", devices: Sequence[str] = ()
    ) -> list[Verdict]:
        """Open or update the group about a gateway, or about the `channel` of it that is named."""
        subject = channel or self._network.gateway_id(gateway)
        group = self._of_gateway.get((finding.threat, gateway))
        if group is None:
            group = self._foreshadowed(gateway, finding) or self._new_group(
                gateway, subject, finding
            )
            group.members.add(THE_GATEWAY)
            self._of_gateway[finding.threat, gateway] = group
        group.about_gateway = True
        group.scope, group.subject = "channel" if channel else "gateway", subject
        finding = self._for_group(group, THE_GATEWAY, finding)
        group.evidence = finding.evidence
        return [self._verdict(group, finding, self._network.device_slots.slots_of(devices))]

    def list_under(self, threat: str, gateway: int, slot: int) -> list[Verdict]:
        """Name a device in its gateway's group, which explains it."""
        if (group := self._of_gateway.get((threat, gateway))) is None:
            return []
        group.victims += 1
        return [] if self._is_deferred(group, slot) else [self._verdict(group, None, [slot])]

    def list_waiting(self) -> list[Verdict]:
        """Name the victims that were put off, so that a large group is not sent for each one."""
        waiting = [group for group in self._open.values() if group.unlisted]
        verdicts = [self._verdict(group, None, self._unlisted(group)) for group in waiting]
        for group in waiting:
            group.unlisted = []
        return verdicts

    def restate(self, group: AlertGroup, member: int, finding: Finding | None) -> Verdict:
        """The group as it is now, told by one member's finding. Nothing is changed."""
        finding = finding and self._for_group(group, member, finding)
        slots = [*sorted(group.members - {THE_GATEWAY}), *self._unlisted(group)]
        verdict = self._verdict(group, finding, slots)
        # Severity is decided as records come, and not by who happens to look.
        evidence = finding.evidence if finding else ""
        return msgspec.structs.replace(verdict, evidence=evidence, severity="low", score=0.0)

    def clear_device(
        self, threat: str, slot: int, note: str = "", final: Finding | None = None
    ) -> list[Verdict]:
        """`final` tells of its whole episode, and words the incident if it is the last victim."""
        group = self._of_device.pop((threat, slot), None)
        if group:
            self._network.device_slots.hold(slot, -1)
        return self._leave(group, slot, note, final)

    def clear_gateway(
        self, threat: str, gateway: int, note: str = "", final: Finding | None = None
    ) -> list[Verdict]:
        return self._leave(self._of_gateway.pop((threat, gateway), None), THE_GATEWAY, note, final)

    def _admit(self, slot: int, finding: Finding, grouping: Grouping) -> AlertGroup:
        network = self._network
        gateway = int(network.devices[slot]["primary"])
        group = None if grouping.alone else self._same_cause(gateway, finding, grouping)
        group = group or self._rollout(gateway, finding)
        if group is None:
            group = self._new_group(gateway, network.device_id(slot), finding)
        elif group.scope == "device":
            group.scope, group.subject = "gateway", network.gateway_id(group.gateway)
        if not _same_interval(group, finding):
            group.interval_s = 0.0
        group.members.add(slot)
        group.victims += 1
        group.elsewhere |= gateway != group.gateway
        group.latest_start = max(group.latest_start, finding.start)
        self._of_device[finding.threat, slot] = group
        network.device_slots.hold(slot, 1)
        return group

    def _new_group(self, gateway: int, subject: str, finding: Finding) -> AlertGroup:
        now, threat, start = self._network.now, finding.threat, finding.start
        key = f"{threat} {subject} {now:.3f}"
        while key in self._open:  # a coarse clock can give two groups one time
            key += "+"
        group = AlertGroup(key, threat, gateway, "device", subject, start, now, start, set())
        group.interval_s = finding.interval_s
        self._open[key] = self._at_gateway.setdefault((threat, gateway), {})[key] = group
        self._network.gateway_slots.hold(gateway, 1)
        return group

    def _same_cause(self, gateway: int, finding: Finding, grouping: Grouping) -> AlertGroup | None:
        """The gateway's own group for this threat, or one whose victims began at the same time."""
        leeway_s = min(finding.leeway_s, MAX_LEEWAY_S)

        def explains(group: AlertGroup) -> bool:
            """A gateway's trouble is no cause of what began well before it."""
            return grouping.corroborating and finding.start + leeway_s >= group.start - SPREADING_S

        own = self._of_gateway.get((finding.threat, gateway))
        if own and explains(own):
            return own
        groups = self._at_gateway.get((finding.threat, gateway), {}).values()
        for group in islice(reversed(groups), RECENT_GROUPS):
            if group.about_gateway and explains(group):
                return group  # the gateway has recovered, but not yet all of its devices
            of_gateway = group.about_gateway or THE_GATEWAY in group.members
            if of_gateway or (group.grouping or grouping).did != grouping.did:
                continue
            spreading = len(group.members) > (CROWD if self._is_busy(gateway) else 1)
            near_s = (SPREADING_S if spreading else TOGETHER_S) + leeway_s
            together = abs(finding.start - group.start) <= near_s + spreading * SPREADING_S
            # A pair that does not even overlap in time is a coincidence.
            overlaps = spreading or finding.start <= group.raised
            if grouping.chronic or (together and overlaps):
                return group
        return None

    def _foreshadowed(self, gateway: int, finding: Finding) -> AlertGroup | None:
        """A group of devices that showed the gateway's trouble before the gateway itself did."""
        for group in reversed(self._at_gateway.get((finding.threat, gateway), {}).values()):
            corroborating = group.grouping and group.grouping.corroborating
            if corroborating and abs(finding.start - group.start) <= SAME_ONSET_S:
                return group
        return None

    def _rollout(self, gateway: int, finding: Finding) -> AlertGroup | None:
        """The group, at any gateway, whose devices have one after another taken this interval."""
        if not finding.interval_s:
            return None
        alike = [
            group
            for group in self._open.values()
            if _same_interval(group, finding)
            and abs(finding.start - group.latest_start) <= ROLLOUT_STEP_S
        ]
        enough = sum(len(group.members) for group in alike) > self._is_busy(gateway)
        return alike[-1] if enough else None

    def _is_busy(self, gateway: int) -> bool:
        """Among hundreds of devices, a few have trouble at any hour, so it takes more to tell."""
        return int(self._network.gateways[gateway]["regulars"]).bit_count() >= BUSY_BITS

    def _is_deferred(self, group: AlertGroup, slot: int) -> bool:
        if group.victims <= LISTED_AT_ONCE:
            return False
        group.unlisted.append(self._network.device_id(slot))
        self._network.request_review(self._network.now)
        return True

    def _unlisted(self, group: AlertGroup) -> list[int]:
        return self._network.device_slots.slots_of(group.unlisted)

    def _leave(
        self, group: AlertGroup | None, member: int, note: str, final: Finding | None
    ) -> list[Verdict]:
        if group is None:
            return []
        if final := final and self._for_group(group, member, final):
            group.evidence = final.evidence
            final = replace(final, severity="low", score=0.0)
        group.members.remove(member)
        group.episodes.pop(member, None)
        if group.members:  # the gateway's last chart is the group's, until its devices recover
            return [self._verdict(group, final, [])] if final and member == THE_GATEWAY else []
        del self._open[group.key], self._at_gateway[group.threat, group.gateway][group.key]
        self._network.gateway_slots.hold(group.gateway, -1)
        group.evidence = f"{note} {group.evidence}".strip()
        return [self._verdict(group, final, self._unlisted(group))]

    def _for_group(self, group: AlertGroup, member: int, finding: Finding) -> Finding:
        """One member's finding, with the whole group's words and severity."""
        if member == THE_GATEWAY or group.scope == "device":
            return replace(finding, evidence=f"{finding.evidence} {finding.advice}")
        if group.about_gateway or group.scope == "channel" or not group.grouping:
            # The gateway's own finding says more than any one of its victims.
            severity = _severity(group, finding) if group.grouping else finding.severity
            return replace(
                finding, evidence=group.evidence, start=group.start, chart=None, severity=severity
            )
        network, did, advice = self._network, group.grouping.did, group.grouping.advice
        if group.interval_s:
            did = "changed to the same rate, as in a rollout of new settings"
            advice = "Check that the change is one that you made."
        name = network.device_name(member)
        where = " at several gateways" if group.elsewhere else network.at_gateway(group.gateway)
        return replace(
            finding,
            evidence=f"{group.victims:,} devices{where} {did}. "
            f"One is {name}. {finding.evidence} {advice}",
            severity=_severity(group, finding),
            chart=finding.chart and _chart_of(name, finding.chart),
        )

    def _verdict(self, group: AlertGroup, finding: Finding | None, slots: Iterable[int]) -> Verdict:
        """Incidents add up their victims, so a verdict need name only those that are new."""
        network = self._network
        devices = {slot: network.device_id(slot) for slot in slots}
        at = {group.gateway, *(int(network.devices[slot]["primary"]) for slot in devices)}
        gateways = {slot: name for slot in sorted(at) if (name := network.gateway_slots.ids[slot])}
        names: dict[str, str] = {}
        tags: dict[str, tuple[str, ...]] = {}
        for ids, plates in ((devices, network.device_plates), (gateways, network.gateway_plates)):
            names |= {ids[slot]: plates.names[slot] for slot in ids if slot in plates.names}
            tags |= {
                ids[slot]: split_tags(plates.tags[slot]) for slot in ids if slot in plates.tags
            }
        place = network.gateway_plates.place(group.gateway)
        if group.scope == "device":
            place = next(map(network.device_plates.place, devices), "")
        of_devices = group.grouping and not group.about_gateway
        return Verdict(
            case=group.key,
            time=network.now,
            ongoing=bool(group.members),
            threat=group.threat,
            scope=group.scope,
            subject=group.subject,
            devices=tuple(devices.values()),
            start=finding.start if finding else group.start,
            severity=finding.severity if finding else "low",
            score=finding.score if finding else 0.0,
            evidence=group.evidence,
            chart=finding.chart if finding else None,
            names=names,
            tags=tags,
            gateways=tuple(gateways.values()),
            place=place,
            details={"affects": "devices"} if group.scope == "gateway" and of_devices else {},
        )


def _same_interval(group: AlertGroup, finding: Finding) -> bool:
    return math.isclose(group.interval_s, finding.interval_s, rel_tol=SAME_INTERVAL)


def _severity(group: AlertGroup, finding: Finding) -> Severity:
    """Several victims are more urgent than one, unless that is how they always were or were set."""
    assert group.grouping
    if group.grouping.chronic or group.interval_s:
        return finding.severity
    if group.firm >= CROWD:
        return "high"
    corroborated = group.grouping.corroborating and group.victims >= CROWD
    return "medium" if corroborated and finding.severity == "low" else finding.severity


def _chart_of(name: str, chart: Chart) -> Chart:
    """As in "Frames lost, sensor-28 (%)"."""
    quantity, bracket, unit = chart.quantity.partition(" (")
    return msgspec.structs.replace(chart, quantity=f"{quantity}, {name}{bracket}{unit}")
