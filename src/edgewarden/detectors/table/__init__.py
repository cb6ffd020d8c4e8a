"""Any labelled table: the papers' method on the user's own columns and classes."""

from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
import polars as pl

from edgewarden.detectors.protocol import Predictions
from edgewarden.detectors.table.encoding import Encoding
from edgewarden.detectors.table.reader import LABEL, read_rows
from edgewarden.errors import InputError
from edgewarden.models.model import Model
from edgewarden.sources import Intake, Source
from edgewarden.tables import LINE
from edgewarden.training.examples import Examples
from edgewarden.training.fitting import Fitter
from edgewarden.training.options import TrainOptions


def start(*_: Any) -> NoReturn:
    raise InputError("A table model labels rows, and raises no incidents. Use `predict`.")


recordings = start


def predict(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Predictions]:
    encoding = Encoding.of(model)
    for source in sources:
        rows = read_rows(source, encoding.kinds, intake)
        keys = rows.select(pl.lit(source.name).alias("file"), LINE)
        yield Predictions(keys, model.scores(encoding.matrix(rows, intake)))


def examples(model: Model, sources: Sequence[Source], intake: Intake) -> Examples:
    encoding = Encoding.of(model)
    label = intake.columns.get(LABEL, encoding.label)
    rows = pl.concat(read_rows(one, encoding.kinds, intake, {LABEL: label}) for one in sources)
    return encoding.examples(rows, np.arange(len(rows)), model.classes, intake)


def train(sources: Sequence[Source], options: TrainOptions, intake: Intake, fit: Fitter) -> Model:
    from edgewarden.detectors.table.recipe import train_model

    return train_model(sources, options, intake, fit)


def simulate(*_: Any) -> NoReturn:
    raise InputError("A table has no simulator. Give your own labelled rows to `train table`.")
