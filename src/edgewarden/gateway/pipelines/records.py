"""The pipeline of a LoRaWAN or mote feed: read, put in order, and feed one detector."""

import math
from collections.abc import Iterable, Sequence

import msgspec
import polars as pl

from edgewarden.detectors import describe, plugin
from edgewarden.errors import InputError
from edgewarden.gateway.config import FeedSettings
from edgewarden.gateway.pipelines.admission import Admission
from edgewarden.gateway.pipelines.pipeline import Arrival, Pipeline, Rejection
from edgewarden.gateway.pipelines.readers import Reader
from edgewarden.gateway.pipelines.timeline import Timeline
from edgewarden.gateway.storage.store import Finding
from edgewarden.incidents import Incident, IncidentTracker, Verdict
from edgewarden.models.model import Model
from edgewarden.sources import Intake, find_sources

# At the device limit, ids that were never learned and have not been heard for a day make room.
UNHEARD_S = 86_400.0
SWEEP_EVERY_S = 3_600.0


class RecordPipeline(Pipeline):
    def __init__(
        self, settings: FeedSettings, model: Model, reader: Reader, redelivers: bool
    ) -> None:
        super().__init__(settings.name, redelivers)
        self.kind = model.detector
        self._settings, self._model, self._reader = settings, model, reader
        self._intake = Intake(platform=settings.platform)
        self._detector = plugin(self.kind).start(model, self._intake)
        # A site's only feed bears its detector's name, and its incidents the ids of `detect`.
        self._book = IncidentTracker(
            describe(self.kind), "" if self.feed == self.kind else self.feed
        )
        self._timeline = Timeline(settings.lateness_s)
        self.admitted = Admission(settings.max_devices)
        self._swept = -math.inf
        self._suspects: frozenset[str] | None = None

    def devices(self) -> pl.DataFrame:
        return self._detector.devices()

    def suspects(self) -> frozenset[str]:
        """The motes against which evidence is building. Once it is enough, speed gains nothing."""
        if self._suspects is None:
            self._suspects = frozenset(self.devices().filter("suspect")["device"])
        return self._suspects

    def open_incidents(self) -> list[Incident]:
        return list(self._book.open.values())

    def warm(self) -> list[str]:
        """Learn baselines from old logs. Incidents that ended in them are told to nobody."""
        sources = find_sources(list(self._settings.warm))
        recordings = plugin(self.kind).recordings(self._model, sources, self._intake)
        for number, recording in enumerate(recordings):
            if number:
                raise InputError(
                    f"{recording.name} is another run than the log before it. Warm from one."
                )
            for batch in recording.batches:
                if batch["time"].null_count():
                    raise InputError(f"Feed {self.feed} cannot warm from a log with no times.")
                if not batch.is_empty():
                    self._book.apply(self._detector.feed(self._admit(batch)))
                    self._timeline.continue_from(batch["time"][-1])
        return self._intake.account()

    def replace_model(self, model: Model) -> None:
        detector = plugin(self.kind).start(model, self._intake)
        detector.restore(self._detector.save())
        self._model, self._detector = model, detector

    def _judge(self, arrivals: list[Arrival], listened_s: float, at: float) -> list[Finding]:
        def read(unseen: list[Arrival]) -> Sequence[Rejection]:
            records, rejections = self._reader.read(unseen)
            if not self._reader.counts_messages:
                self.counts["records"] += len(records)
            self.counts["retimed"] += self._timeline.add(records, at)
            return rejections

        self._timeline.listened(listened_s)
        if arrivals:
            good = self._read_once(arrivals, read)
            self.counts["records"] += good if self._reader.counts_messages else 0
        release, self._suspects = self._timeline.release(), None
        verdicts = []
        records = None if release.records is None else self._admit(release.records)
        for start, end in release.outages:
            if records is not None and (before := records["time"].search_sorted(start, "right")):
                verdicts += self._detector.feed(records[:before])
                records = records[before:]
            self._detector.outage(start, end)
        if records is not None and len(records):
            verdicts += self._detector.feed(records)
        if release.now is not None:
            verdicts += self._detector.tick(release.now)
        return self._findings(verdicts + self._make_room())

    def _admit(self, records: pl.DataFrame) -> pl.DataFrame:
        admitted = self.admitted.admit(records)
        self.counts["device_limit"] += len(records) - len(admitted)
        return admitted

    def _make_room(self) -> list[Verdict]:
        now = self._timeline.now
        if not self.admitted.is_full or now - self._swept < SWEEP_EVERY_S:
            return []
        self._swept = now
        return self._forget(
            self.devices().filter("learning", pl.col("last_seen") < now - UNHEARD_S)["device"]
        )

    def _forget(self, devices: Iterable[str]) -> list[Verdict]:
        now = self._timeline.now
        verdicts = [verdict for each in devices for verdict in self._detector.forget(each, now)]
        self.admitted.reset(self.devices()["device"])
        return verdicts

    def _resume(self, away_s: float) -> list[Finding]:
        self._timeline.interrupted(away_s)
        return []

    def _retire(self, device: str) -> list[Finding]:
        return self._findings(self._forget([device]))

    def _findings(self, verdicts: Iterable[Verdict]) -> list[Finding]:
        return [Finding(self.feed, change.incident) for change in self._book.apply(verdicts)]

    def _save(self) -> list[bytes]:
        parts = (self._reader, self._timeline, self._book, self._detector)
        return [msgspec.msgpack.encode(self._swept), *(part.save() for part in parts)]

    def _restore(self, parts: Sequence[bytes]) -> None:
        swept, reader, timeline, book, detector = parts
        self._swept = msgspec.msgpack.decode(swept, type=float)
        self._reader.restore(reader)
        self._timeline.restore(timeline)
        self._book.restore(book)
        self._detector.restore(detector)
        self.admitted.reset(self.devices()["device"])
