"""What every detector offers to the API, the command line and the gateway."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from edgewarden.detectors.display import Display
from edgewarden.incidents import Verdict
from edgewarden.models.model import Floats, Model
from edgewarden.sources import Intake, Source
from edgewarden.training.examples import Examples
from edgewarden.training.fitting import Fitter
from edgewarden.training.options import SimulateOptions, TrainOptions


@dataclass(frozen=True, eq=False)
class Recording:
    """Input on one clock, which one fresh detector judges: a network's logs, a run or a clip."""

    name: str  # empty where all the input is one recording
    batches: Iterable[Any]  # in time order


@dataclass(frozen=True, eq=False)
class Predictions:
    keys: pl.DataFrame  # `device` and `time` (seconds), or `file`
    scores: Floats  # (rows, classes)


class Detector(Protocol):
    """Judges records in time order. How they are cut into batches never changes the verdicts."""

    display: Display = Display()

    @property
    def device_count(self) -> int:
        """How many devices are followed now, which `Intake.max_devices` bounds."""

    @property
    def over_limit(self) -> int:
        """Grows by one for each record refused, and each id evicted, for want of room."""

    def feed(self, batch: Any) -> list[Verdict]:
        """Judge the next records: a Polars frame with `time` and `device`, or video frames."""

    def tick(self, now: float) -> list[Verdict]:
        """Time has reached `now` with no more records. A file's end is not a tick."""

    def outage(self, start: float, end: float) -> None:
        """Our own feed was down over this span, so what is missing from it proves nothing."""

    def rewind(self, now: float) -> None:
        """The clock ran ahead, and goes on from `now`. Records and ticks may be as early again."""

    def forget(self, device: str, now: float) -> list[Verdict]:
        """Drop a retired device's state, and end the cases that were about it alone."""

    def devices(self) -> pl.DataFrame:
        """A row a device: `device`, `last_seen` (seconds), `learning` (not judged), and more.

        The console also shows `name`, `tags`, `gateway`, `warning` and what `display` lists.
        """

    def gateways(self) -> pl.DataFrame:
        """A row a gateway: `gateway`, `last_seen`, `learning`, and more."""
        return pl.DataFrame()

    def refresh(self) -> list[Verdict]:
        """A verdict on each open case, with its figures as they are now. It changes no state."""
        return []

    def measurements(self, batch: pl.DataFrame) -> pl.DataFrame:
        """The batch that was just fed, with any more columns that `display.history` reads."""
        return batch

    def save(self) -> bytes:
        """All state but the model, with a format version: the gateway stores it."""

    def restore(self, state: bytes) -> None:
        """Go on from saved state, which may have been made under another model."""


class Plugin(Protocol):
    """The functions of a detector's package. Its `description.py` holds a `DESCRIPTION`.

    It may also offer:

    - `feature_extractor()`, the C form of its features;
    - `annotated_recordings(model, sources, output, intake)`, which pairs each recording with a
      detector, and draws what that detector sees;
    - `evaluate(model, sources, intake)`, the `Metrics` of input that is judged by its incidents,
      or None for input that is judged row by row.
    """

    def start(self, model: Model, intake: Intake) -> Detector: ...

    def recordings(
        self, model: Model, sources: Sequence[Source], intake: Intake
    ) -> Iterator[Recording]:
        """Read the input for `Detector.feed`, without its labels."""

    def predict(
        self, model: Model, sources: Sequence[Source], intake: Intake
    ) -> Iterator[Predictions]: ...

    def examples(self, model: Model, sources: Sequence[Source], intake: Intake) -> Examples:
        """The input as this model's features and classes, UNLABELLED where it has no label."""

    def train(
        self, sources: Sequence[Source], options: TrainOptions, intake: Intake, fit: Fitter
    ) -> Model: ...

    def simulate(
        self, sources: Sequence[Source], output: Path, options: SimulateOptions, intake: Intake
    ) -> str:
        """Write labelled attacks, on the sources if there are any. Returns a line about them."""
