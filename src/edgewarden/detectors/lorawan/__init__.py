"""LoRaWAN uplinks: the detector on streaming features, and the paper's on raw columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import cast

from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.readers.coverage import noting_gaps
from edgewarden.detectors.protocol import Detector, Plugin, Predictions, Recording
from edgewarden.errors import InputError
from edgewarden.models.model import Model
from edgewarden.sources import Intake, Source
from edgewarden.training.examples import Examples
from edgewarden.training.fitting import Fitter
from edgewarden.training.options import SimulateOptions, TrainOptions


def _on_columns(model: Model) -> bool:
    return model.settings.get("input") == "columns"


def _variant(model: Model) -> Plugin:
    name = "paper" if _on_columns(model) else "streaming"
    return cast(Plugin, import_module(f"{__name__}.{name}"))


def start(model: Model, intake: Intake) -> Detector:
    return _variant(model).start(model, intake)


def recordings(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Recording]:
    if _on_columns(model):
        return _variant(model).recordings(model, sources, intake)
    return iter([Recording("", noting_gaps(read_records(sources, intake), intake))])


def predict(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Predictions]:
    return _variant(model).predict(model, sources, intake)


def examples(model: Model, sources: Sequence[Source], intake: Intake) -> Examples:
    return _variant(model).examples(model, sources, intake)


def train(sources: Sequence[Source], options: TrainOptions, intake: Intake, fit: Fitter) -> Model:
    from edgewarden.detectors.lorawan import paper
    from edgewarden.detectors.lorawan.paper.columns import own_features
    from edgewarden.detectors.lorawan.stream.features import FEATURES
    from edgewarden.detectors.lorawan.training import recipe

    if options.features is None:
        options = replace(options, features=own_features(sources, intake))
        if options.features is None:
            intake.note("The model judges each device against its own past, by streaming features.")
    streaming = set(options.features or ()) <= set(FEATURES)
    return (recipe.train if streaming else paper.train)(sources, options, intake, fit)


def simulate(
    sources: Sequence[Source], output: Path, options: SimulateOptions, intake: Intake
) -> str:
    from edgewarden.detectors.lorawan import paper
    from edgewarden.detectors.lorawan.simulation import recipes

    if options.recipe == "paper":
        return paper.simulate(sources, output, options, intake)
    if options.recipe not in (None, *recipes.RECIPES):
        raise InputError(
            f'There is no recipe "{options.recipe}". Choose {", ".join(recipes.RECIPES)} or paper.'
        )
    return recipes.simulate(sources, output, options, intake)
