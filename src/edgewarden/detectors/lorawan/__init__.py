"""LoRaWAN uplinks: the field detector on streaming features, and the paper's on raw columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import cast

from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.protocol import Detector, Plugin, Predictions, Recording
from edgewarden.errors import InputError
from edgewarden.models.model import Model
from edgewarden.sources import Intake, Source
from edgewarden.training.examples import Examples
from edgewarden.training.fitting import Fitter
from edgewarden.training.options import SimulateOptions, TrainOptions


def _on_columns(model: Model) -> bool:
    return model.settings.get("input") == "columns"


def _variant(paper: bool) -> Plugin:
    return cast(Plugin, import_module(f"{__name__}.{'paper' if paper else 'field'}"))


def start(model: Model, intake: Intake) -> Detector:
    return _variant(_on_columns(model)).start(model, intake)


def recordings(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Recording]:
    if _on_columns(model):
        return _variant(paper=True).recordings(model, sources, intake)
    return iter([Recording("", read_records(sources, intake))])


def predict(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Predictions]:
    return _variant(_on_columns(model)).predict(model, sources, intake)


def examples(model: Model, sources: Sequence[Source], intake: Intake) -> Examples:
    return _variant(_on_columns(model)).examples(model, sources, intake)


def train(sources: Sequence[Source], options: TrainOptions, intake: Intake, fit: Fitter) -> Model:
    from edgewarden.detectors.lorawan.paper.columns import own_features
    from edgewarden.detectors.lorawan.stream.features import FEATURES

    if options.features is None:
        options = replace(options, features=own_features(sources, intake))
        if options.features is None:
            intake.note("The model judges each device against its own past, by streaming features.")
    on_columns = not set(options.features or ()) <= set(FEATURES)
    return _variant(on_columns).train(sources, options, intake, fit)


def simulate(
    sources: Sequence[Source], output: Path, options: SimulateOptions, intake: Intake
) -> str:
    from edgewarden.detectors.lorawan.field import RECIPES

    if options.recipe not in (None, "paper", *RECIPES):
        raise InputError(
            f'There is no recipe "{options.recipe}". Choose {", ".join(RECIPES)} or paper.'
        )
    return _variant(options.recipe == "paper").simulate(sources, output, options, intake)
