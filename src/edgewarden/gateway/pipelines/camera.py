"""The pipeline of a camera. Frames are too large for the journal, so it holds their verdicts."""

from collections.abc import Mapping

import msgspec
import polars as pl

from edgewarden.detectors import describe
from edgewarden.detectors.display import Display, Quantity
from edgewarden.detectors.live import Arrival
from edgewarden.gateway.pipelines.pipeline import Pipeline
from edgewarden.gateway.storage.store import FeedIncident
from edgewarden.incidents import Incident, IncidentTracker, Verdict


class Watched(msgspec.Struct):
    frames: int
    verdicts: list[Verdict]


class CameraPipeline(Pipeline):
    FORMAT_1_PARTS = ("incidents", "watched_at")
    display = Display((Quantity("frames", "Frames judged"),))

    def __init__(self, feed: str, detector: str) -> None:
        super().__init__(feed, redelivers=False)
        self.kind = detector
        self._tracker = IncidentTracker(describe(self.kind), feed)
        self._watched_at = 0.0

    def devices(self) -> pl.DataFrame:
        """The camera itself, whose id is its feed's name."""
        row = {"device": self.feed, "last_seen": self._watched_at or None, "learning": False}
        return pl.DataFrame([row | {"frames": self.counts["records"]}]).cast({"last_seen": float})

    def open_incidents(self) -> list[Incident]:
        return list(self._tracker.open.values())

    def _judge(self, arrivals: list[Arrival], listened_s: float, at: float) -> list[FeedIncident]:
        findings = []
        for _, body, arrived in arrivals:
            self._watched_at = arrived
            watched = msgspec.msgpack.decode(body, type=Watched)
            self.counts["records"] += watched.frames
            findings += [
                FeedIncident(self.feed, change.incident)
                for change in self._tracker.apply(watched.verdicts)
            ]
        return findings

    def _resume(self, away_s: float) -> list[FeedIncident]:
        """Tracks do not outlive a connection, so their incidents end when we last looked."""
        lost, self._tracker.open = self.open_incidents(), {}
        return [
            FeedIncident(
                self.feed, msgspec.structs.replace(each, end=max(self._watched_at, each.raised))
            )
            for each in lost
        ]

    def _save(self) -> dict[str, bytes]:
        return {
            "incidents": self._tracker.save(),
            "watched_at": msgspec.msgpack.encode(self._watched_at),
        }

    def _restore(self, parts: Mapping[str, bytes]) -> None:
        self._tracker.restore(parts["incidents"])
        self._watched_at = msgspec.msgpack.decode(parts["watched_at"], type=float)
