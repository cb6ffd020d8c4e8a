"""The paper's detector: a network that judges each record alone, by a table's own columns."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from edgewarden.detectors.lorawan.paper.augmentation import CLASSES, augment
from edgewarden.detectors.lorawan.paper.columns import read_examples, read_uplinks
from edgewarden.detectors.lorawan.paper.detector import PaperDetector
from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.records import LABEL
from edgewarden.detectors.lorawan.simulation.fleet import simulate_fleet
from edgewarden.detectors.protocol import Predictions, Recording
from edgewarden.errors import InputError
from edgewarden.models.model import Model
from edgewarden.sources import Intake, Source
from edgewarden.tables import table_extension, write_table
from edgewarden.training.examples import Examples
from edgewarden.training.fitting import Fitter, assemble
from edgewarden.training.options import SimulateOptions, TrainOptions
from edgewarden.training.splits import split_by_group

SETTINGS = {"input": "columns"}
FLEET_DEVICES, FLEET_DAYS = 120, 2


def start(model: Model, intake: Intake) -> PaperDetector:
    return PaperDetector(model, intake)


def recordings(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Recording]:
    yield Recording("", (uplinks for uplinks, _ in read_uplinks(sources, model.features, intake)))


def predict(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Predictions]:
    for uplinks, x in read_uplinks(sources, model.features, intake):
        yield Predictions(uplinks.select("device", "time"), model.predictor.scores(x))


def examples(model: Model, sources: Sequence[Source], intake: Intake) -> Examples:
    return read_examples(sources, model.features, intake, model.classes)


def labelled_examples(
    sources: Sequence[Source], features: tuple[str, ...], intake: Intake
) -> Examples:
    rows = read_examples(sources, features, intake).labelled(sources[0].name, intake)
    if len(rows.classes) == 1:
        raise InputError(f"{sources[0].name} has no row labelled as an attack. Add some.")
    return rows


def train(sources: Sequence[Source], options: TrainOptions, intake: Intake, fit: Fitter) -> Model:
    assert options.features
    rows = labelled_examples(sources, options.features, intake)
    intake.note(
        f"The model judges each uplink alone, by its {', '.join(options.features)}, as the "
        "paper's does. It has no thresholds for --false-alarms to set."
    )
    split = split_by_group(rows, options.seed, "device")
    return assemble("lorawan", fit(split, options), split, options.seed, SETTINGS)


def _augmented(sources: Sequence[Source], options: SimulateOptions, intake: Intake) -> pl.DataFrame:
    if sources:
        records = pl.concat(read_records(sources, intake, needs=("device", "rssi"), in_memory=True))
    else:
        days = options.duration_s / DAY_S if options.duration_s else FLEET_DAYS
        records = simulate_fleet(options.devices or FLEET_DEVICES, days, seed=options.seed)
    return augment(records, options.seed, options.label_noise)


def simulate(
    sources: Sequence[Source], output: Path, options: SimulateOptions, intake: Intake
) -> str:
    table_extension(output)
    table = _augmented(sources, options, intake)
    write_table(table, output)
    shares = ", ".join(
        f"{(table[LABEL] == name).sum() / len(table):.1%} {name}" for name in CLASSES
    )
    devices = table["device"].n_unique()
    return f"Wrote {output}: {len(table):,} uplinks of {devices:,} devices; {shares}."
