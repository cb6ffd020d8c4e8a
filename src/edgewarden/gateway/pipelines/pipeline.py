"""A pipeline turns one feed's journal entries into findings. It does the same again on a replay."""

import logging
import math
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import msgspec
import polars as pl

from edgewarden import checkpoint
from edgewarden.detectors.display import Display
from edgewarden.detectors.live import Arrival, Rejection
from edgewarden.detectors.protocol import Detector
from edgewarden.errors import InputError
from edgewarden.gateway.pipelines.duplicates import DuplicateFilter
from edgewarden.gateway.storage.journal import Entry
from edgewarden.gateway.storage.store import FeedIncident
from edgewarden.incidents import Incident
from edgewarden.models.model import Model

log = logging.getLogger(__name__)

# Why a message or a record was not judged, as the page and the metrics count it.
DROPS = ("malformed", "oversized", "duplicate", "device_limit", "late", "fault")
CAUSE_LENGTH = 200


class DamagedStateError(Exception):
    """A checkpoint is not as it was written."""


class _SavedPipeline(msgspec.Struct):
    counts: dict[str, int]
    last_rejection: str
    digests: list[bytes]
    waiting: list[Arrival]
    last_at: float | None
    part_names: tuple[str, ...] = ()  # of the subclass's state, which is saved beside this
    digest_times: list[float] = []
    resumed_at: float = -math.inf


class Pipeline(ABC):
    kind: str  # a detector's name, or "incidents"
    FORMAT_1_PARTS: tuple[str, ...]  # the names of what 0.1.0 saved by position
    display = Display()
    can_retire = False

    def __init__(self, feed: str, redelivers: bool) -> None:
        self.feed = feed
        self.feeds = [feed]  # and any that are merged into it
        self.counts: Counter[str] = Counter()  # "records", "retimed", and each of DROPS
        self.last_rejection = ""
        self.device_count = 0
        self.on_fed: Callable[[str, Detector, pl.DataFrame], None] = lambda *_: None
        self._duplicates = DuplicateFilter(self._may_repeat) if redelivers else None
        self._waiting: list[Arrival] = []
        self._last_at: float | None = None

    def take(self, entry: Entry) -> list[FeedIncident]:
        """Messages wait for a tick, so that how they were committed cannot change the result."""
        if entry.retire is not None:
            return self._retire(entry.retire)
        findings = []
        if entry.resumed:
            findings += self._judge_waiting(0.0, entry.at)
            findings += self._resume(entry.at - (self._last_at or entry.at))
            if self._duplicates:
                self._duplicates.resumed_at = entry.at
        self._last_at = entry.at
        self.counts["oversized"] += entry.oversized
        if len(self.feeds) > 1:
            self.counts[f"from {entry.feed}"] += len(entry.messages)
        self._waiting += [(topic, body, entry.at) for topic, body in entry.messages]
        if entry.listened_s is not None:
            findings += self._judge_waiting(entry.listened_s, entry.at)
        return findings

    def records_from(self, feed: str) -> int:
        """Merged feeds are told apart only as far as their messages."""
        return self.counts[f"from {feed}" if len(self.feeds) > 1 else "records"]

    def _judge_waiting(self, listened_s: float, at: float) -> list[FeedIncident]:
        arrivals, self._waiting = self._waiting, []
        return self._judge(arrivals, listened_s, at)

    def _read_once(
        self, arrivals: list[Arrival], read: Callable[[list[Arrival]], Sequence[Rejection]]
    ) -> int:
        """Pass `read` the messages not seen before. Returns how many of them were good."""
        unseen = self._duplicates.unseen(arrivals) if self._duplicates else arrivals
        rejections = read(unseen) if unseen else []
        good, malformed = len(unseen) - len(rejections), len(rejections)
        if self._duplicates and rejections:  # a copy of a bad message is bad, not a duplicate
            bad = {unseen[place][1] for place, _ in rejections}
            malformed = sum(body in bad for _, body, _ in arrivals)
            for place, _ in rejections:
                self._duplicates.forget(unseen[place])
        self._reject(malformed, rejections)
        self.counts["duplicate"] += len(arrivals) - good - malformed
        return good

    def _may_repeat(self, arrival: Arrival) -> bool:
        return False

    def _reject(self, count: int, rejections: Sequence[Rejection]) -> None:
        if not rejections:
            return
        before = self.counts["malformed"]
        self.counts["malformed"] += count
        self.last_rejection = rejections[-1][1][:CAUSE_LENGTH]
        if (before + count).bit_length() > before.bit_length():  # so a flood cannot fill the log
            message = "Feed %s has left out %d malformed messages. The last: %r"
            log.warning(message, self.feed, before + count, self.last_rejection)

    def save(self) -> list[bytes]:
        """A header, this class's state, and each part of the subclass's."""
        parts = self._save()
        saved = _SavedPipeline(
            self.counts, self.last_rejection, [], self._waiting, self._last_at, tuple(parts)
        )
        if duplicates := self._duplicates:
            saved.digests, saved.digest_times = [*duplicates.seen], [*duplicates.seen.values()]
            saved.resumed_at = duplicates.resumed_at
        states = [checkpoint.dump(saved), *parts.values()]
        return [f"{self.kind} {_checksum(states)}".encode(), *states]

    def restore(self, pieces: Sequence[bytes]) -> None:
        """Raises DamagedStateError, or InputError for state that is whole but does not fit."""
        kind, _, checksum = pieces[0].decode(errors="replace").partition(" ")
        if not kind.isidentifier() or len(pieces) < 2:
            raise DamagedStateError
        if checksum and checksum != _checksum(pieces[1:]):  # 0.1.0 saved none
            raise DamagedStateError
        if kind != self.kind:
            raise InputError(f"The saved state is of a {kind} feed.")
        from_format_1 = msgspec.msgpack.Decoder(_SavedPipeline).decode
        saved = checkpoint.load(pieces[1], _SavedPipeline, from_format_1)
        self.counts, self.last_rejection = Counter(saved.counts), saved.last_rejection
        if duplicates := self._duplicates:
            times = saved.digest_times or [0.0] * len(saved.digests)
            duplicates.seen = dict(zip(saved.digests, times, strict=True))
            duplicates.resumed_at = saved.resumed_at
        self._waiting, self._last_at = saved.waiting, saved.last_at
        self._restore(dict(zip(saved.part_names or self.FORMAT_1_PARTS, pieces[2:], strict=True)))

    def replace_model(self, model: Model) -> None:  # noqa: B027
        """For a pipeline that runs a detector."""

    @property
    def now(self) -> float:
        """The time on the feed's own clock."""
        return self._last_at or 0.0

    @property
    def longest_lull_s(self) -> float:
        """The longest that the feed has lately gone without a record."""
        return 0.0

    def refresh(self) -> list[FeedIncident]:
        """The open incidents whose figures follow the data, as they are now."""
        return []

    def devices(self) -> pl.DataFrame:
        return pl.DataFrame(schema={"device": pl.String})

    def gateways(self) -> pl.DataFrame:
        return pl.DataFrame()

    @abstractmethod
    def open_incidents(self) -> list[Incident] | None:
        """None where only another site knows."""

    @abstractmethod
    def _judge(
        self, arrivals: list[Arrival], listened_s: float, at: float
    ) -> list[FeedIncident]: ...

    def _resume(self, away_s: float) -> list[FeedIncident]:
        return []

    def _retire(self, device: str) -> list[FeedIncident]:
        return []

    @abstractmethod
    def _save(self) -> dict[str, bytes]:
        """Each part of the state, by name."""

    @abstractmethod
    def _restore(self, parts: Mapping[str, bytes]) -> None: ...


def _checksum(states: Sequence[bytes]) -> str:
    return " ".join(str(zlib.crc32(state)) for state in states)
