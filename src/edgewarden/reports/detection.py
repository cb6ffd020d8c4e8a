"""What `detect --report` writes: the console, with its data, in one file."""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, get_args

import msgspec
import polars as pl
from markupsafe import Markup

from edgewarden.detectors import describe
from edgewarden.detectors.display import Display, Kind, Series
from edgewarden.detectors.protocol import Detector
from edgewarden.incidents import SEVERITIES, Change, Incident, Severity
from edgewarden.models.model import Model
from edgewarden.output import whole_file
from edgewarden.reports import history
from edgewarden.reports.fleet import Fleet, FleetQuery
from edgewarden.reports.incident_json import full_json, threat_labels
from edgewarden.reports.pages import CONSOLE, data_url, render
from edgewarden.sources import Intake, Source
from edgewarden.text import counted, printable

# Each step divides the next, and is used while the period is at most this many of them.
STEPS_S = {15: 80, 60: 90, 300: 100, 900: 100, 3600: 800, 21_600: 800, 86_400: 10**6}
ROLLUP_ROWS = 150_000  # of one series; with more, its step grows
_IMPORT = re.compile(r'^import .* from "\./(.*)";\n', re.MULTILINE)


class _Recording:
    """The period and the roll-ups of one recording. Their steps grow with the period."""

    def __init__(self, display: Display) -> None:
        self.rollups = history.Rollups(display.history)
        self.rollups.steps |= {s: min(STEPS_S) for s in display.history if s.step_s <= 3600}
        self.period: tuple[float, float] | None = None

    def cover(self, times: pl.Series) -> None:
        if times.count():
            known = pl.Series([times.min(), times.max(), *(self.period or ())]).sort()
            self.period = known[0], known[-1]

    def add(self, measurements: pl.DataFrame) -> None:
        self.cover(measurements["time"])
        if self.period is None:
            return
        steps, span_s = self.rollups.steps, self.period[1] - self.period[0]
        needed_s = next((s for s, most in STEPS_S.items() if span_s <= s * most), max(STEPS_S))
        steps |= {series: max(step_s, needed_s) for series, step_s in steps.items()}
        self.rollups.add(measurements)
        if self.rollups.size > 10 * ROLLUP_ROWS:
            self.tables()

    def tables(self) -> dict[Series, pl.DataFrame]:
        steps, tables = self.rollups.steps, self.rollups.tables()
        for series in tables:
            for step_s in (each for each in STEPS_S if each > steps[series]):
                if len(tables[series]) > ROLLUP_ROWS:
                    steps[series] = step_s
                    tables[series] = history.merge(series, [tables[series].lazy()], step_s)
        return tables

    def as_json(self) -> dict[str, Any]:
        steps = self.rollups.steps
        kept = [history.series_json(s, table, steps[s]) for s, table in self.tables().items()]
        return {"now": self.period[1] if self.period else None, "history": kept}

    def activity(self, gateway: str) -> dict[str, Any] | None:
        """Over the whole period, in as many bars as the gateway's page has."""
        for series, table in self.tables().items():
            if series.kind == "gateway" and not series.parts and self.period:
                (first, last), step_s = self.period, self.rollups.steps[series]
                bar_s = step_s * (int((last - first) / step_s / history.ACTIVITY_BARS) + 1)
                bars = history.merge(series, [table.lazy().filter(id=gateway)], bar_s)
                return history.activity_json(series, bars, last, bar_s)
        return None


class DetectionReport:
    """Is told what `detect` does, a batch at a time, and then writes the page."""

    def __init__(self, path: Path, model: Model) -> None:
        self._path, self._model = path, model
        self._display = Display()
        self._recordings: dict[str, _Recording] = {}
        self._tables: dict[Kind, list[pl.DataFrame]] = defaultdict(list)
        self._changes: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._latest: dict[str, Incident] = {}

    def _recording(self, name: str, detector: Detector) -> _Recording:
        self._display = detector.display
        if name not in self._recordings:
            self._recordings[name] = _Recording(detector.display)
        return self._recordings[name]

    def add_batch(
        self, name: str, detector: Detector, batch: Any, changes: Iterable[Change]
    ) -> None:
        if detector.display.history:
            self._recording(name, detector).add(detector.measurements(batch))
        for change in changes:
            incident = change.incident
            if text := _news(self._latest.get(incident.id), incident):
                at = incident.as_of if incident.end is None else incident.end
                self._changes[incident.id].append({"at": at, "text": text})
            self._latest[incident.id] = incident

    def end_recording(self, name: str, detector: Detector) -> None:
        recording, devices = self._recording(name, detector), detector.devices()
        if recording.period is None and devices["last_seen"].count():
            recording.cover(devices["last_seen"].clone().append(pl.Series([0.0])))
        for kind, table in zip(get_args(Kind), (devices, detector.gateways()), strict=True):
            if len(table):
                self._tables[kind].append(table.with_columns(feed=pl.lit(name)))

    def write(
        self, incidents: Sequence[Incident], sources: Sequence[Source], intake: Intake
    ) -> None:
        by_impact = sorted(incidents, key=_impact, reverse=True)
        state = self._state(by_impact, sources, intake)
        data = {
            "state": state,
            "incidents": [self._incident(each) for each in by_impact],
            "recordings": {name: each.as_json() for name, each in self._recordings.items()},
            **{
                f"{kind}s": self._listings(kind, by_impact, state["now"]) for kind in get_args(Kind)
            },
        }
        script = _bundle("recorded.js")
        page = render(
            "detection.html",
            state=state,
            incidents=by_impact,
            console_style=Markup((CONSOLE / "console.css").read_text("utf-8")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            # Nothing but "<" can end the element that holds the data.
            data=Markup(msgspec.json.encode(data).decode().replace("<", r"\u003c")),
        )
        with whole_file(self._path) as draft:
            draft.write_text(page, encoding="utf-8", errors="replace")

    def _state(
        self, incidents: Sequence[Incident], sources: Sequence[Source], intake: Intake
    ) -> dict[str, Any]:
        periods = [each.period for each in self._recordings.values() if each.period]
        last = max((end for _, end in periods), default=None)
        states = [each.severity if each.end is None else "closed" for each in incidents]
        first = Path(sources[0].name).name
        more = f" and {counted(len(sources) - 1, 'more file')}" if sources[1:] else ""
        return {
            "site": printable(Path(sources[0].folder or sources[0].name).name),
            "timezone": "UTC",
            "now": last,
            "tally": {state: states.count(state) for state in (*SEVERITIES, "closed")},
            "threats": threat_labels(each.threat for each in incidents),
            "has_several_feeds": len(self._recordings) > 1,
            "has_gateways": bool(self._tables["gateway"]),
            "report": {
                "inputs": printable(first + more),
                "model": f"{self._model.detector} ({self._model.arch})",
                "first": min((start for start, _ in periods), default=None),
                "last": last,
                "duration_s": sum(end - start for start, end in periods),
                "recordings": len(self._recordings),
                "left_out": intake.skipped.total(),
                "account": [printable(sentence) for sentence in intake.account()],
            },
        }

    def _incident(self, incident: Incident) -> dict[str, Any]:
        more = {"feed": incident.source, "changes": self._changes[incident.id]}
        if incident.snapshot:
            more["snapshot_url"] = data_url(incident.snapshot, "image/jpeg")
        return full_json(incident) | more

    def _listings(self, kind: Kind, by_impact: Sequence[Incident], now: float) -> list[Any]:
        if not self._tables[kind]:
            return []
        troubled: dict[tuple[str, str], Severity] = {}
        for each in (each for each in reversed(by_impact) if each.end is None):
            gateways = () if each.is_about_devices else (each.subject, *each.gateways)
            ids = each.devices if kind == "device" else gateways
            troubled |= {(each.source, id): each.severity for id in ids}
        table = pl.concat(self._tables[kind], how="diagonal_relaxed")
        noun = describe(self._model.detector).noun(kind)
        fleet = Fleet(kind, noun, self._display.quantities(kind), table)
        listing = fleet.listing(FleetQuery(limit=len(table), sort="name"), troubled)
        rows = [{k: v for k, v in row.items() if v is not None} for row in listing.pop(f"{kind}s")]
        for row in rows if kind == "gateway" else ():
            row["activity"] = self._recordings[row["feed"]].activity(row[kind])
        return [listing | {"feed": "", "now": now, "rows": rows}]


def _impact(incident: Incident) -> tuple[bool, int, int, float]:
    severity = SEVERITIES.index(incident.severity)
    return incident.end is None, severity, len(incident.devices), incident.start


def _news(before: Incident | None, after: Incident) -> str:
    devices = counted(len(after.devices), describe(after.detector).device_noun)
    if before is None:
        return f"Raised as {after.severity}. {after.evidence}"
    if after.end is not None:
        return "Ended."
    if after.severity != before.severity:
        return f"Became {after.severity}, with {devices}."
    # A line each time that their number doubles keeps the list short.
    has_doubled = len(after.devices).bit_length() > len(before.devices).bit_length()
    return f"Spread to {devices}." if has_doubled else ""


def _bundle(entry: str) -> str:
    """The console's modules as one script, each after those that it imports."""
    modules = {path.name: path.read_text("utf-8") for path in CONSOLE.glob("*.js")}
    needs, wanted = {}, [entry]
    while wanted:
        name = wanted.pop()
        needs[name] = _IMPORT.findall(modules[name])
        wanted += [each for each in needs[name] if each not in needs]
    order = TopologicalSorter(needs).static_order()
    return "\n".join(_IMPORT.sub("", modules[name]) for name in order)
