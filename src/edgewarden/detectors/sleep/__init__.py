"""Denial of sleep: attacks that drain a mote's battery, seen in its power reports."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from edgewarden.detectors.protocol import Detector, Predictions, Recording
from edgewarden.detectors.sleep.alerts.detector import SleepDetector
from edgewarden.detectors.sleep.alerts.overview import caveats
from edgewarden.detectors.sleep.inputs import examples_of, rows_of_run
from edgewarden.detectors.sleep.platforms import platform_named, with_energy
from edgewarden.detectors.sleep.readers.runs import each_run, read_runs
from edgewarden.models.model import Model
from edgewarden.sources import Intake, Source
from edgewarden.training.examples import Examples
from edgewarden.training.fitting import Fitter
from edgewarden.training.options import SimulateOptions, TrainOptions

if TYPE_CHECKING:
    from edgewarden.export.c.feature_extractor import FeatureExtractor


def start(model: Model, intake: Intake) -> Detector:
    return SleepDetector(model, platform_named(intake.platform), intake.max_devices)


def recordings(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Recording]:
    for run in each_run(sources, intake, labelled=False):
        for sentence in caveats(run.records):
            intake.note(sentence)
        is_all = len(sources) == 1 and run.name == sources[0].name
        yield Recording("" if is_all else run.name, [run.records])


def predict(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Predictions]:
    for run in each_run(sources, intake, labelled=False):
        scores = model.scores(rows_of_run(run.records, model.features))
        keys = with_energy(run.records, platform_named(intake.platform))
        as_read = slice(None) if run.places is None else run.places.argsort()
        yield Predictions(keys[as_read], scores[as_read])


def examples(model: Model, sources: Sequence[Source], intake: Intake) -> Examples:
    return examples_of(read_runs(sources, intake), model.features)


def train(sources: Sequence[Source], options: TrainOptions, intake: Intake, fit: Fitter) -> Model:
    from edgewarden.detectors.sleep.training.recipe import train_model

    return train_model(read_runs(sources, intake), options, intake, fit)


def simulate(
    sources: Sequence[Source], output: Path, options: SimulateOptions, intake: Intake
) -> str:
    from edgewarden.detectors.sleep.simulation.simulator import write_simulation

    runs = read_runs(sources, intake, labelled=False) if sources else []
    return write_simulation(runs, output, options)


def feature_extractor() -> "FeatureExtractor":
    """The streaming features as C."""
    from edgewarden.detectors.sleep.firmware import extractor

    return extractor.feature_extractor()
