"""The pipeline of a feed of records: read, put in order, and feed one detector."""

from collections.abc import Iterable, Mapping, Sequence

import polars as pl
from msgspec.structs import replace

from edgewarden import checkpoint
from edgewarden.detectors import describe, plugin
from edgewarden.detectors.live import Arrival, LiveReader, Rejection
from edgewarden.errors import InputError
from edgewarden.gateway.config import FeedSettings
from edgewarden.gateway.pipelines.merging import MergedFeeds
from edgewarden.gateway.pipelines.pipeline import Pipeline
from edgewarden.gateway.pipelines.reorder import Outage, ReorderBuffer, Rewind, Step, Tick
from edgewarden.gateway.storage.journal import Entry
from edgewarden.gateway.storage.store import FeedIncident
from edgewarden.incidents import Incident, IncidentTracker, Verdict
from edgewarden.models.model import Model
from edgewarden.sources import find_sources


class RecordPipeline(Pipeline):
    FORMAT_1_PARTS = ("swept_at", "reader", "buffer", "incidents", "detector")
    can_retire = True

    def __init__(
        self, settings: FeedSettings, model: Model, reader: LiveReader, redelivers: bool
    ) -> None:
        super().__init__(settings.name, redelivers)
        self.kind = model.detector
        self._settings, self._model, self.reader = settings, model, reader
        self._intake = settings.intake()
        self._detector = plugin(self.kind).start(model, self._intake)
        self.display = self._detector.display
        # A site's only feed bears its detector's name, and its incidents the ids of `detect`.
        self._tracker = IncidentTracker(
            describe(self.kind), "" if self.feed == self.kind else self.feed
        )
        self._buffer = ReorderBuffer(settings.lateness_s, self._count)
        self._merged = MergedFeeds()
        self._over_limit = 0

    @property
    def now(self) -> float:
        return self._buffer.now

    @property
    def longest_lull_s(self) -> float:
        return self._buffer.longest_lull_s

    def refresh(self) -> list[FeedIncident]:
        current = self._tracker.refreshed(self._detector.refresh())
        return [FeedIncident(self.feed, incident) for incident in current]

    def devices(self) -> pl.DataFrame:
        return self._detector.devices()

    def gateways(self) -> pl.DataFrame:
        return self._detector.gateways()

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

    def take(self, entry: Entry) -> list[FeedIncident]:
        return super().take(self._merged.as_one(entry) if len(self.feeds) > 1 else entry)

    def _judge(self, arrivals: list[Arrival], listened_s: float, at: float) -> list[FeedIncident]:
        records = None

        def read(unseen: list[Arrival]) -> Sequence[Rejection]:
            nonlocal records
            records, rejections = self.reader.read(unseen)
            return rejections

        count = self._read_once(arrivals, read)
        if records is not None and not self.reader.counts_messages:
            count = len(records)
        before = self._buffer.now
        steps = self._buffer.advance(records, listened_s, at)
        if self._merged.is_incomplete(self.feeds) and before:
            steps.insert(0, Outage(before, self._buffer.now))
        findings = self._findings([verdict for step in steps for verdict in self._apply(step)])
        self._count("records", count)
        return findings

    def _apply(self, step: Step) -> list[Verdict]:
        match step:
            case pl.DataFrame():
                return self._feed(step)
            case Tick(now):
                return self._detector.tick(now)
            case Outage(start, end):
                self._detector.outage(start, end)
            case Rewind(now):
                self._detector.rewind(now)
        return []

    def _count(self, name: str, count: int) -> None:
        self.counts[name] += count

    def _may_repeat(self, arrival: Arrival) -> bool:
        return self.reader.may_repeat(arrival)

    def _feed(self, records: pl.DataFrame) -> list[Verdict]:
        verdicts = self._detector.feed(records)
        self.on_fed(self.feed, self._detector, records)
        return verdicts

    def _note_devices(self) -> None:
        detector = self._detector
        self.counts["device_limit"] += detector.over_limit - self._over_limit
        self.device_count, self._over_limit = detector.device_count, detector.over_limit
        self.reader.observe(detector)

    def _resume(self, away_s: float) -> list[FeedIncident]:
        self._buffer.interrupted(away_s)
        return []

    def _retire(self, device: str) -> list[FeedIncident]:
        findings = self._findings(self._detector.forget(device, self._buffer.now))
        shared = self._tracker.drop_device(device)
        return findings + [FeedIncident(self.feed, change.incident) for change in shared]

    def _findings(self, verdicts: Iterable[Verdict]) -> list[FeedIncident]:
        self._note_devices()
        incidents = [change.incident for change in self._tracker.apply(verdicts)]
        # After the clock has gone back, an end can come before the raising.
        return [
            FeedIncident(self.feed, replace(each, end=each.end and max(each.end, each.raised)))
            for each in incidents
        ]

    def _save(self) -> dict[str, bytes]:
        return {
            "reader": self.reader.save(),
            "buffer": self._buffer.save(),
            "merged": checkpoint.dump(self._merged),
            "incidents": self._tracker.save(),
            "detector": self._detector.save(),
        }

    def _restore(self, parts: Mapping[str, bytes]) -> None:
        self.reader.restore(parts["reader"])
        self._buffer.restore(parts["buffer"], self.reader.read([])[0])
        if "merged" in parts:
            self._merged = checkpoint.load(parts["merged"], MergedFeeds)
        self._tracker.restore(parts["incidents"])
        self._detector.restore(parts["detector"])
        self._over_limit = self._detector.over_limit
        self._note_devices()
