"""The pipeline of a feed of records: read, put in order, and feed one detector."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from edgewarden.detectors import describe, plugin
from edgewarden.detectors.live import Arrival, LiveReader, Rejection
from edgewarden.detectors.protocol import Detector
from edgewarden.errors import InputError
from edgewarden.gateway.config import FeedSettings
from edgewarden.gateway.pipelines.pipeline import Pipeline
from edgewarden.gateway.pipelines.reorder import ReorderBuffer
from edgewarden.gateway.storage.store import Finding
from edgewarden.incidents import Incident, IncidentTracker, Verdict
from edgewarden.models.model import Model
from edgewarden.sources import find_sources


class RecordPipeline(Pipeline):
    FORMAT_1_PARTS = ("swept_at", "reader", "buffer", "incidents", "detector")

    def __init__(
        self, settings: FeedSettings, model: Model, reader: LiveReader, redelivers: bool
    ) -> None:
        super().__init__(settings.name, redelivers)
        self.kind = model.detector
        self._settings, self._model, self._reader = settings, model, reader
        self._intake = settings.intake()
        self._detector = plugin(self.kind).start(model, self._intake)
        # A site's only feed bears its detector's name, and its incidents the ids of `detect`.
        self._tracker = IncidentTracker(
            describe(self.kind), "" if self.feed == self.kind else self.feed
        )
        self._buffer = ReorderBuffer(settings.lateness_s)
        self._over_limit = 0

    @property
    def detector(self) -> Detector:
        return self._detector

    @property
    def now(self) -> float:
        return self._buffer.now

    def devices(self) -> pl.DataFrame:
        return self._detector.devices()

    def open_incidents(self) -> list[Incident]:
        return list(self._tracker.open.values())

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
                    self._tracker.apply(self._feed(batch))
                    self._buffer.continue_from(batch["time"][-1])
        self._note_devices()
        return self._intake.account()

    def replace_model(self, model: Model) -> None:
        detector = plugin(self.kind).start(model, self._intake)
        detector.restore(self._detector.save())
        self._model, self._detector, self._over_limit = model, detector, detector.over_limit

    def _judge(self, arrivals: list[Arrival], listened_s: float, at: float) -> list[Finding]:
        def read(unseen: list[Arrival]) -> Sequence[Rejection]:
            records, rejections = self._reader.read(unseen)
            if not self._reader.counts_messages:
                self.counts["records"] += len(records)
            self.counts["retimed"] += self._buffer.add(records, at)
            return rejections

        self._buffer.listened(listened_s)
        if arrivals:
            good = self._read_once(arrivals, read)
            self.counts["records"] += good if self._reader.counts_messages else 0
        release, verdicts = self._buffer.release(), []
        records = release.records
        for start, end in release.outages:
            if records is not None and (before := records["time"].search_sorted(start, "right")):
                verdicts += self._feed(records[:before])
                records = records[before:]
            self._detector.outage(start, end)
        if records is not None and len(records):
            verdicts += self._feed(records)
        if release.now is not None:
            verdicts += self._detector.tick(release.now)
        return self._findings(verdicts)

    def _feed(self, records: pl.DataFrame) -> list[Verdict]:
        verdicts = self._detector.feed(records)
        self.on_fed(self.feed, self._detector, records)
        return verdicts

    def _note_devices(self) -> None:
        detector = self._detector
        self.counts["device_limit"] += detector.over_limit - self._over_limit
        self.device_count, self._over_limit = detector.device_count, detector.over_limit
        self._reader.observe(detector)

    def _resume(self, away_s: float) -> list[Finding]:
        self._buffer.interrupted(away_s)
        return []

    def _retire(self, device: str) -> list[Finding]:
        findings = self._findings(self._detector.forget(device, self._buffer.now))
        shared = self._tracker.drop_device(device)
        return findings + [Finding(self.feed, change.incident) for change in shared]

    def _findings(self, verdicts: Iterable[Verdict]) -> list[Finding]:
        self._note_devices()
        return [Finding(self.feed, change.incident) for change in self._tracker.apply(verdicts)]

    def _save(self) -> dict[str, bytes]:
        return {
            "reader": self._reader.save(),
            "buffer": self._buffer.save(),
            "incidents": self._tracker.save(),
            "detector": self._detector.save(),
        }

    def _restore(self, parts: Mapping[str, bytes]) -> None:
        self._reader.restore(parts["reader"])
        self._buffer.restore(parts["buffer"])
        self._tracker.restore(parts["incidents"])
        self._detector.restore(parts["detector"])
        self._over_limit = self._detector.over_limit
        self._note_devices()
