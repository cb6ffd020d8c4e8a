"""A pipeline turns one feed's journal entries into findings. It does the same again on a replay."""

import hashlib
import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import msgspec
import polars as pl

from edgewarden import checkpoint
from edgewarden.detectors.live import Arrival, Rejection
from edgewarden.detectors.protocol import Detector
from edgewarden.gateway import limits
from edgewarden.gateway.storage.journal import Entry
from edgewarden.gateway.storage.store import Finding
from edgewarden.incidents import Incident
from edgewarden.models.model import Model

log = logging.getLogger(__name__)

# Why a message or a record was not judged, as the page and the metrics count it.
DROPS = ("malformed", "oversized", "duplicate", "device_limit", "fault")
CAUSE_LENGTH = 200


class _SavedPipeline(msgspec.Struct):
    counts: dict[str, int]
    last_rejection: str
    digests: list[bytes]
    waiting: list[Arrival]
    last_at: float | None
    parts: dict[str, bytes] = {}  # the subclass's


class Pipeline(ABC):
    kind: str  # a detector's name, or "incidents"
    FORMAT_1_PARTS: tuple[str, ...]  # the names of what 0.1.0 saved by position

    def __init__(self, feed: str, redelivers: bool) -> None:
        self.feed = feed
        self.counts: Counter[str] = Counter()  # "records", "retimed", and each of DROPS
        self.last_rejection = ""
        self.device_count = 0
        self.on_fed: Callable[[str, Detector, pl.DataFrame], None] = lambda *_: None
        self._redelivers = redelivers
        self._digests: dict[bytes, None] = {}  # of the latest good messages, oldest first
        self._waiting: list[Arrival] = []
        self._last_at: float | None = None

    def take(self, entry: Entry) -> list[Finding]:
        """Messages wait for a tick, so that how they were committed cannot change the result."""
        if entry.retire is not None:
            return self._retire(entry.retire)
        findings = []
        if entry.resumed:
            findings += self._judge_waiting(0.0, entry.at)
            findings += self._resume(entry.at - (self._last_at or entry.at))
        self._last_at = entry.at
        self.counts["oversized"] += entry.oversized
        self._waiting += [(topic, body, entry.at) for topic, body in entry.messages]
        if entry.listened_s is not None:
            findings += self._judge_waiting(entry.listened_s, entry.at)
        return findings

    def _judge_waiting(self, listened_s: float, at: float) -> list[Finding]:
        arrivals, self._waiting = self._waiting, []
        return self._judge(arrivals, listened_s, at)

    def _read_once(
        self, arrivals: list[Arrival], read: Callable[[list[Arrival]], Sequence[Rejection]]
    ) -> int:
        """Pass `read` the messages not seen before. Returns how many of them were good."""
        if not self._redelivers:
            rejections = read(arrivals)
            self._reject(len(rejections), rejections)
            return len(arrivals) - len(rejections)
        # Only the body is compared, since ChirpStack can send one event on two topics.
        digests = [hashlib.blake2s(body, digest_size=12).digest() for _, body, _ in arrivals]
        unseen = {
            d: arrival
            for d, arrival in zip(digests, arrivals, strict=True)
            if d not in self._digests
        }
        rejections = read(list(unseen.values())) if unseen else []
        order = list(unseen)
        bad = {order[place] for place, _ in rejections}
        malformed = sum(digest in bad for digest in digests) if bad else 0
        good = len(unseen) - len(bad)
        self._reject(malformed, rejections)
        self.counts["duplicate"] += len(arrivals) - good - malformed
        self._digests.update(dict.fromkeys(digest for digest in order if digest not in bad))
        if len(self._digests) > 2 * limits.REMEMBERED_MESSAGES:
            self._digests = dict.fromkeys(list(self._digests)[-limits.REMEMBERED_MESSAGES :])
        return good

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
        digests, parts = list(self._digests), self._save()
        saved = _SavedPipeline(
            self.counts, self.last_rejection, digests, self._waiting, self._last_at, parts
        )
        return [self.kind.encode(), checkpoint.dump(saved)]

    def restore(self, pieces: Sequence[bytes]) -> None:
        def from_format_1(state: bytes) -> _SavedPipeline:
            saved = msgspec.msgpack.decode(state, type=_SavedPipeline)
            saved.parts = dict(zip(self.FORMAT_1_PARTS, pieces[2:], strict=True))
            return saved

        saved = checkpoint.load(pieces[1], _SavedPipeline, from_format_1)
        self.counts, self.last_rejection = Counter(saved.counts), saved.last_rejection
        self._digests = dict.fromkeys(saved.digests)
        self._waiting, self._last_at = saved.waiting, saved.last_at
        self._restore(saved.parts)

    def replace_model(self, model: Model) -> None:  # noqa: B027
        """For a pipeline that runs a detector."""

    @property
    def detector(self) -> Detector | None:
        """For the console, which reads it under the processor's lock."""
        return None

    @property
    def now(self) -> float:
        """The time on the feed's own clock."""
        return self._last_at or 0.0

    def devices(self) -> pl.DataFrame:
        return pl.DataFrame(schema={"device": pl.String})

    @abstractmethod
    def open_incidents(self) -> list[Incident] | None:
        """None where only another site knows."""

    @abstractmethod
    def _judge(self, arrivals: list[Arrival], listened_s: float, at: float) -> list[Finding]: ...

    def _resume(self, away_s: float) -> list[Finding]:
        return []

    def _retire(self, device: str) -> list[Finding]:
        return []

    @abstractmethod
    def _save(self) -> dict[str, bytes]:
        """Each part of the state, by name."""

    @abstractmethod
    def _restore(self, parts: Mapping[str, bytes]) -> None: ...
