"""Verdicts become incidents, which open, update and close."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, get_args

import msgspec
from msgspec.structs import replace

from edgewarden.description import Description
from edgewarden.text import counted, printable

Scope = Literal["device", "channel", "gateway", "network", "camera", "feed", "output"]
Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)

# No log's own clock has run for 20 years, and no sensor network is older than 1990.
CALENDAR_FROM_S = 631_152_000.0
CHART_POINTS = 120  # about the most that a chart keeps of its earlier part


class Chart(msgspec.Struct, frozen=True):
    """A short series that shows an incident's subject against its baseline."""

    quantity: str  # with its unit, such as "Frames lost (%)"
    times: tuple[float, ...]
    values: tuple[float, ...]
    baseline: float | None = None


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    """A detector's word on one case, given when the case starts, changes or ends."""

    case: str  # verdicts on the same case make one incident, until one is not `ongoing`
    time: float  # when this could be told, in the records' time
    ongoing: bool = True
    threat: str
    scope: Scope
    subject: str
    devices: tuple[str, ...]
    start: float  # when the trouble began
    severity: Severity
    score: float
    evidence: str  # a sentence with numbers, then what to check next
    chart: Chart | None = None
    snapshot: bytes | None = None  # JPEG
    names: dict[str, str] = {}  # id -> current name, of its devices and gateways
    tags: dict[str, tuple[str, ...]] = {}  # id -> its tags, each "key=value" or a word
    gateways: tuple[str, ...] = ()  # those that it is at
    place: str = ""  # for a person: "Cold store 2" or "51.5010, -0.1420"
    details: dict[str, Any] = {}  # more JSON keys, such as a drone's box


class Incident(msgspec.Struct, frozen=True, kw_only=True):
    """A suspicion with its reason. Times are seconds: since 1970, or on the input's own clock."""

    id: str
    detector: str
    threat: str
    scope: Scope
    subject: str
    devices: tuple[str, ...]
    start: float
    raised: float
    end: float | None
    severity: Severity
    score: float
    evidence: str
    title: str = ""  # one line for a person
    as_of: float | None = None  # the time of its figures
    names: dict[str, str] = {}
    tags: dict[str, tuple[str, ...]] = {}
    gateways: tuple[str, ...] = ()
    place: str = ""
    source: str = ""  # the recording or feed, where several are judged apart
    chart: Chart | None = None
    snapshot: bytes | None = None
    details: dict[str, Any] = {}

    @property
    def is_about_devices(self) -> bool:
        """Several devices' trouble may have a gateway as its subject, though that is sound."""
        return self.scope == "device" or self.details.get("affects") == "devices"

    def members(self, kind: Literal["device", "gateway"]) -> set[str]:
        """The ids on whose pages it is listed. A suspected attacker's is among them."""
        if kind == "device":
            return {*self.devices, *self.details.get("attackers", ())}
        return {*self.gateways, self.subject} if self.scope == "gateway" else {*self.gateways}

    def as_json(self) -> dict[str, Any]:
        """The documented keys. The chart and snapshot are for pages."""
        fields = msgspec.structs.asdict(self)
        del fields["chart"], fields["snapshot"], fields["details"]
        times = {key: json_time(fields[key]) for key in ("start", "raised", "end", "as_of")}
        return fields | times | {k: v for k, v in self.details.items() if k not in fields}


class Change(msgspec.Struct, frozen=True):
    kind: Literal["opened", "updated", "closed"]
    incident: Incident


class IncidentTracker:
    """The open incidents of one detector. The same verdicts always give the same ids."""

    def __init__(self, description: Description, source: str = "") -> None:
        self.description = description
        self.source = source
        self.open: dict[str, Incident] = {}  # by case

    def apply(self, verdicts: Iterable[Verdict]) -> list[Change]:
        """The changes that verdicts make. Between its opening and its end, a case gives one."""
        changes: list[Change] = []
        updates: dict[str, list[Verdict]] = {}
        for verdict in verdicts:
            case = verdict.case
            if case in self.open and verdict.ongoing:
                updates.setdefault(case, []).append(verdict)
            elif case in self.open:
                changes += self._update(case, updates.pop(case)) if case in updates else []
                changes.append(Change("closed", self._incident(verdict, self.open.pop(case))))
            elif verdict.ongoing:
                self.open[case] = self._incident(verdict, None)
                changes.append(Change("opened", self.open[case]))
        return changes + [change for update in updates.items() for change in self._update(*update)]

    def _update(self, case: str, verdicts: Sequence[Verdict]) -> list[Change]:
        """The last verdict brings all the victims. One at a time, thousands would take minutes."""
        steps = [replace(each, devices=(), names={}, tags={}) for each in verdicts[:-1]]
        last = replace(
            verdicts[-1],
            devices=tuple(device for each in verdicts for device in each.devices),
            names={id: name for each in verdicts for id, name in each.names.items()},
            tags={id: tags for each in verdicts for id, tags in each.tags.items()},
        )
        before = self.open[case]
        for verdict in (*steps, last):
            incident = self._incident(verdict, self.open[case])
            if replace(incident, as_of=self.open[case].as_of) != self.open[case]:
                self.open[case] = incident
        return [] if self.open[case] is before else [Change("updated", self.open[case])]

    def refreshed(self, verdicts: Iterable[Verdict]) -> list[Incident]:
        """Open incidents with current figures. Nothing is kept, so it may be asked at any time."""
        return [self._incident(v, self.open[v.case]) for v in verdicts if v.case in self.open]

    def drop_device(self, device: str) -> list[Change]:
        """Take a retired device off the open incidents that it shared with others."""
        changes = []
        for case, incident in self.open.items():
            if device in incident.devices:
                others = tuple(each for each in incident.devices if each != device)
                self.open[case] = titled(replace(incident, devices=others), self.description)
                changes.append(Change("updated", self.open[case]))
        return changes

    def replay(self, batches: Iterable[Iterable[Verdict]]) -> Iterator[Incident]:
        """Each incident once: as soon as it ends, or after the last batch if it is still open."""
        for verdicts in batches:
            yield from (one.incident for one in self.apply(verdicts) if one.kind == "closed")
        yield from self.open.values()

    def save(self) -> bytes:
        return msgspec.msgpack.encode(self.open)

    def restore(self, state: bytes) -> None:
        saved = msgspec.msgpack.decode(state, type=dict[str, Incident])
        self.open = {case: titled(incident, self.description) for case, incident in saved.items()}

    def _incident(self, verdict: Verdict, before: Incident | None) -> Incident:
        """The latest verdict describes the incident; victims and the worst severity add up."""
        name = f"{self.description.name}\0{self.source}\0{verdict.case}\0{verdict.time:.6f}"
        past = before or verdict
        devices = (
            tuple(sorted({*past.devices, *verdict.devices})) if verdict.devices else past.devices
        )
        start = float(min(past.start, verdict.start))
        incident = Incident(
            id=before.id if before else hashlib.sha256(name.encode()).hexdigest()[:16],
            detector=self.description.name,
            threat=verdict.threat,
            scope=verdict.scope,
            subject=verdict.subject,
            devices=devices,
            start=start,
            raised=before.raised if before else float(verdict.time),
            end=None if verdict.ongoing else float(verdict.time),
            severity=max(past.severity, verdict.severity, key=SEVERITIES.index),
            score=round(float(max(past.score, verdict.score)), 4),
            evidence=verdict.evidence or past.evidence,
            as_of=before.as_of if before and not verdict.evidence else float(verdict.time),
            names=past.names | verdict.names if verdict.names else past.names,
            tags=past.tags | verdict.tags if verdict.tags else past.tags,
            gateways=tuple(sorted({*past.gateways, *verdict.gateways})),
            place=verdict.place or past.place,
            source=self.source,
            chart=_from_onset(_spliced(past.chart, verdict.chart), start),
            snapshot=verdict.snapshot or past.snapshot,
            details=past.details | verdict.details,
        )
        return titled(incident, self.description)


def _spliced(earlier: Chart | None, later: Chart | None) -> Chart | None:
    """Detectors remember little, so the earlier chart keeps the onset and what came before it."""
    if not (earlier and later and later.times) or earlier.quantity != later.quantity:
        return later or earlier
    kept: list[tuple[float, float]] = []
    for time, value in zip(earlier.times, earlier.values, strict=True):
        spacing_s = (later.times[0] - earlier.times[0]) / CHART_POINTS
        if time < later.times[0] and (not kept or time - kept[-1][0] >= spacing_s):
            kept.append((time, value))
    times, values = zip(*kept, *zip(later.times, later.values, strict=True), strict=True)
    return replace(later, times=times, values=values)


def _from_onset(chart: Chart | None, start: float) -> Chart | None:
    """A chart that does not reach back to the onset begins there, at the usual level."""
    if not (chart and chart.times and chart.baseline is not None) or chart.times[0] <= start:
        return chart
    return replace(chart, times=(start, *chart.times), values=(chart.baseline, *chart.values))


def titled(incident: Incident, description: Description) -> Incident:
    """The incident with `as_of` and its title, as in "UDP flood at mote 6 and 2 more"."""
    subject = incident.names.get(incident.subject, incident.subject)
    noun = "the" if incident.scope == "network" else description.noun(incident.scope)
    place = f"{noun} {subject}"
    others = len(incident.devices) - (incident.subject in incident.devices)
    if others and incident.scope == "device":
        place += f" and {others:,} more"
    elif others and incident.is_about_devices:
        place = f"{counted(others, description.device_noun)} of {place}"
    elif others:
        place += f", affecting {counted(others, description.device_noun)}"
    where = "on" if incident.scope == "channel" else "at"
    title = printable(f"{description.threat(incident.threat).label} {where} {place}")
    return replace(incident, title=title, as_of=incident.as_of or incident.raised)


def tally(incidents: Sequence[Incident], description: Description) -> str:
    """As in "3 incidents: Silence (2), Jamming (1)."."""
    if not incidents:
        return "No incidents."
    threats = Counter(incident.threat for incident in incidents).most_common()
    counts = ", ".join(f"{description.threat(threat).label} ({n:,})" for threat, n in threats)
    return f"{counted(len(incidents), 'incident')}{f': {counts}' if threats[1:] else ''}."


def json_time(seconds: float | None) -> str | float | None:
    """RFC 3339 in UTC, or plain seconds where the input has only its own clock."""
    if seconds is None:
        return None
    if seconds < CALENDAR_FROM_S:
        return round(seconds, 3)
    moment = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    return moment.removesuffix("+00:00").removesuffix(".000") + "Z"


def format_time(seconds: float) -> str:
    if seconds < CALENDAR_FROM_S:
        return f"{seconds:,.1f} s"
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


def format_duration(seconds: float) -> str:
    """A span as a person would say it: "45 s", "18 min", "3.5 h", "12 days"."""
    if seconds < 90:
        return f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    if seconds < 48 * 3600:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 86400:,.0f} days"
