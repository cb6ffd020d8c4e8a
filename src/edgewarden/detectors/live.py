"""How a detector reads live feeds. One that can has a module `live` with `INPUTS`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, Protocol, cast

import polars as pl

from edgewarden.detectors.protocol import Detector
from edgewarden.incidents import Incident
from edgewarden.sources import Intake

Transport = Literal["mqtt", "webhook", "serial", "udp", "file"]
Arrival = tuple[str, bytes, float]  # topic, body, wall clock
Rejection = tuple[int, str]  # a message's place among those read, and the cause

NO_PICTURE = "the camera has stopped sending new pictures"


class LiveReader(ABC):
    """Turns one feed's messages into the records that `detect` would read from a log of them."""

    # Whether a message counts as one record, however many rows it makes.
    counts_messages = True

    def __init__(self, feed: str, intake: Intake) -> None:  # noqa: B027
        """`feed` is the feed's name, and `intake` has its settings."""

    @abstractmethod
    def read(self, arrivals: Sequence[Arrival]) -> tuple[pl.DataFrame, Sequence[Rejection]]:
        """The records, in the order of their messages, and the messages that are malformed."""

    def may_repeat(self, arrival: Arrival) -> bool:
        """Whether another event can have the same bytes, as when a message has no time or id."""
        return False

    @property
    def notes(self) -> list[str]:
        """What the formats met so far can never show."""
        return []

    def coverage(self, records: pl.DataFrame) -> list[str]:
        """Sentences on what a feed can and cannot show, to judge by a sample of its records."""
        return []

    def observe(self, detector: Detector) -> None:  # noqa: B027
        """Called after the detector has judged more, for a reader whose replies depend on it."""

    def reply(self, message: bytes) -> bytes | None:
        """What to send back, where the transport can. This runs on the feed's thread."""
        return None

    def save(self) -> bytes:
        return b""

    def restore(self, state: bytes) -> None:  # noqa: B027
        """Go on in the middle of a record."""


class CameraDetector(Detector, Protocol):
    def reconnect(self) -> None:
        """The stream starts again. Drop tracks and open cases, and keep what was learned."""

    def dismiss(self, false_alarms: Iterable[Incident]) -> None:
        """These are all the incidents that people have marked as false."""


class Recorder(Protocol):
    """Writes clips that begin a little before they are asked for."""

    def add(self, frame: Any, detector: CameraDetector) -> bool:
        """Take a frame that the detector has just judged. True if that completed a clip."""

    def start(self, path: Path) -> None: ...

    def finish(self) -> bool:
        """Complete the clip now. False if none was being written."""


@dataclass(frozen=True)
class LiveInputs:
    readers: Mapping[Transport, type[LiveReader]] = field(default_factory=dict)
    topics: tuple[str, ...] = ()  # the default MQTT subscriptions, which name the session
    extra_topics: tuple[str, ...] = ()  # more, which a broker may refuse or never publish on
    table_suffixes: frozenset[str] = frozenset()  # of text that `detect` reads but no feed can
    # Frames for `Detector.feed`, from an address, its kind and the feed's name.
    camera: Callable[[str, Literal["clip", "device", "stream"], str], Iterator[Any]] | None = None
    recorder: Callable[[], Recorder] | None = None


def live_inputs(detector: str) -> LiveInputs:
    module = f"{__package__}.{detector}.live"
    return cast(LiveInputs, import_module(module).INPUTS) if find_spec(module) else LiveInputs()
