"""What `detect --report` writes: the console, with its data, in one file."""

import base64
import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, get_args

import msgspec
import polars as pl
from markupsafe import Markup

from edgewarden.detectors import describe
from edgewarden.detectors.display import Display, Kind
from edgewarden.detectors.protocol import Detector
from edgewarden.incidents import SEVERITIES, Change, Incident, Severity
from edgewarden.models.model import Model
from edgewarden.output import whole_file
from edgewarden.reports.change_log import milestones
from edgewarden.reports.fleet import Fleet, FleetQuery
from edgewarden.reports.incident_json import full_json, threat_labels
from edgewarden.reports.pages import CONSOLE, console_script, data_url, render
from edgewarden.reports.recorded_history import RecordedHistory
from edgewarden.sources import Intake, Source
from edgewarden.text import counted, printable


class DetectionReport:
    """Is told what `detect` does, a batch at a time, and then writes the page."""

    def __init__(self, path: Path, model: Model, sources: Sequence[Source]) -> None:
        self._path, self._model, self._sources = path, model, sources
        shared = os.path.commonprefix([each.name for each in sources])  # noqa: RUF071
        self._folder = shared.rpartition(os.sep)[0]
        self._display = Display()
        self._recordings: dict[str, RecordedHistory] = {}
        self._tables: dict[Kind, list[pl.DataFrame]] = defaultdict(list)
        self._changes: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self._latest: dict[str, Incident] = {}

    def _short(self, text: str) -> str:
        """Without the folder that all the input is in."""
        return printable(text.replace(self._folder + os.sep, "") if self._folder else text)

    def _recording(self, name: str, detector: Detector) -> RecordedHistory:
        self._display = detector.display
        if name not in self._recordings:
            self._recordings[name] = RecordedHistory(detector.display.history)
        return self._recordings[name]

    def add_batch(
        self, name: str, detector: Detector, batch: Any, changes: Iterable[Change]
    ) -> None:
        if isinstance(batch, pl.DataFrame):
            self._recording(name, detector).add(detector.measurements(batch))
        for change in changes:
            incident = change.incident
            for at, _, text in milestones(self._latest.get(incident.id), incident):
                self._changes[incident.id].append({"at": at, "text": self._short(text)})
            self._latest[incident.id] = incident

    def end_recording(self, name: str, detector: Detector) -> None:
        devices = detector.devices()
        if name not in self._recordings:  # a clip, which begins at zero and is its own camera
            self._recording(name, detector).cover(pl.Series([0.0, *devices["last_seen"]]))
            devices = devices.with_columns(name=pl.Series(map(self._short, devices["device"])))
        for kind, table in zip(get_args(Kind), (devices, detector.gateways()), strict=True):
            if len(table):
                self._tables[kind].append(table.with_columns(feed=pl.lit(self._short(name))))

    def write(self, incidents: Sequence[Incident], intake: Intake) -> None:
        by_impact = sorted(incidents, key=_impact, reverse=True)
        state = self._state(by_impact, intake)
        data = {
            "state": state,
            "incidents": [self._incident(each) for each in by_impact],
            "recordings": {self._short(k): each.as_json() for k, each in self._recordings.items()},
            "devices": self._listings("device", by_impact),
            "gateways": self._listings("gateway", by_impact),
        }
        script = console_script("recorded.js")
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

    def _state(self, incidents: Sequence[Incident], intake: Intake) -> dict[str, Any]:
        periods = [each.period for each in self._recordings.values() if each.period]
        last = max((end for _, end in periods), default=None)
        states = Counter(each.severity if each.end is None else "closed" for each in incidents)
        first, *others = (self._short(each.name) for each in self._sources)
        folder = printable(Path(self._folder).name)
        files = counted(len(self._sources), "file") + (folder and f" in {folder}")
        return {
            "site": folder if others else first,
            "timezone": "UTC",
            "now": last,
            "tally": {state: states[state] for state in (*SEVERITIES, "closed")},
            "threats": threat_labels(each.threat for each in incidents),
            "has_several_feeds": len(self._recordings) > 1,
            "has_gateways": bool(self._tables["gateway"]),
            "report": {
                "inputs": files if others else first,
                "model": f"{self._model.detector} ({self._model.arch})",
                "first": min((start for start, _ in periods), default=None),
                "last": last,
                "duration_s": sum(end - start for start, end in periods),
                "recordings": len(self._recordings),
                "left_out": intake.skipped.total(),
                "account": [self._short(sentence) for sentence in intake.account()],
            },
        }

    def _incident(self, incident: Incident) -> dict[str, Any]:
        source = self._short(incident.source)
        return full_json(incident) | {
            "title": self._short(incident.title),
            "source": source,
            "feed": source,
            "changes": self._changes[incident.id],
            "snapshot_url": incident.snapshot and data_url(incident.snapshot, "image/jpeg"),
        }

    def _listings(self, kind: Kind, by_impact: Sequence[Incident]) -> list[dict[str, Any]]:
        if not self._tables[kind]:
            return []
        troubled: dict[tuple[str, str], Severity] = {}
        ended = Counter[tuple[str, str]]()
        for each in reversed(by_impact):
            if kind == "gateway" and each.is_about_devices:
                continue
            members = [(self._short(each.source), id) for id in each.members(kind)]
            if each.end is None:
                troubled |= dict.fromkeys(members, each.severity)
            else:
                ended.update(members)
        table = pl.concat(self._tables[kind], how="diagonal_relaxed")
        noun = describe(self._model.detector).noun(kind)
        fleet = Fleet(kind, noun, self._display.quantities(kind), table)
        listing = fleet.listing(FleetQuery(limit=len(table), sort="name"), troubled)
        recordings = self._recordings.items() if kind == "gateway" else ()
        activity = {self._short(name): each.activity() for name, each in recordings}
        rows = []
        for row in listing.pop(f"{kind}s"):
            row["ended"] = ended.get((row["feed"], row[kind]))
            row["activity"] = activity.get(row["feed"], {}).get(row[kind])
            rows.append({column: value for column, value in row.items() if value is not None})
        return [listing | {"feed": "", "rows": rows}]


def _impact(incident: Incident) -> tuple[bool, int, int, float]:
    severity = SEVERITIES.index(incident.severity)
    return incident.end is None, severity, len(incident.devices), incident.start
