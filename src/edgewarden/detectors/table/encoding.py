"""From a table's cells to a model's features: numbers as they are, and text one-hot."""

import math
from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.table.reader import LABEL, Kind, key
from edgewarden.models.model import Floats, Labels, Model
from edgewarden.sources import Intake
from edgewarden.text import counted
from edgewarden.training.examples import UNLABELLED, Examples

MAX_CATEGORIES = 32  # a column's commonest; any other value sets none of its features
_LARGEST = 1e30  # leaves room in float32 for scaling


def category(cells: pl.Series) -> pl.Series:
    """One spelling for `TCP`, `tcp` and `Tcp.`, and for `1` and `1.0`."""
    return whole_numbers(cells.str.normalize("NFKC").str.to_lowercase().str.strip_suffix("."))


def whole_numbers(cells: pl.Series) -> pl.Series:
    return cells.str.replace(r"^(-?\d+)\.0+$", "$1")


def class_indices(labels: pl.Series, classes: Sequence[str]) -> Labels:
    known, places = category(pl.Series(classes)), range(len(classes))
    indices = category(labels).replace_strict(known, places, default=UNLABELLED)
    return indices.cast(pl.Int64).to_numpy(writable=True)


class Encoding(msgspec.Struct, frozen=True):
    """Learned from the training rows, and kept in the model's settings."""

    label: str
    medians: dict[str, float]  # of each numeric column, to fill its gaps
    categories: dict[str, list[str]]  # of each text column

    @classmethod
    def of(cls, model: Model) -> Self:
        if not model.settings:  # it came from scikit-learn, and takes only numbers
            return cls(LABEL, dict.fromkeys(model.features, math.nan), {})
        return msgspec.convert(model.settings, cls)

    @classmethod
    def learn(cls, rows: pl.DataFrame, names: Sequence[str], label: str) -> Self:
        medians, categories = {}, {}
        for name in names:
            cells = rows[key(name)].drop_nulls()
            if cells.dtype == pl.String:
                counts = category(cells).value_counts().sort("count", cells.name, descending=True)
                categories[name] = sorted(counts[cells.name].head(MAX_CATEGORIES))
            else:
                medians[name] = float(np.median(cells.to_numpy())) if len(cells) else 0.0
        return cls(label, medians, categories)

    @property
    def kinds(self) -> dict[str, Kind]:
        numbers: dict[str, Kind] = dict.fromkeys(self.medians, "number")
        return numbers | dict.fromkeys(self.categories, "text")

    @property
    def features(self) -> tuple[str, ...]:
        one_hot = (f"{name}={value}" for name, all_ in self.categories.items() for value in all_)
        return (*self.medians, *one_hot)

    def matrix(self, rows: pl.DataFrame, intake: Intake) -> Floats:
        columns = []
        for name, median in self.medians.items():
            cells = rows[key(name)]
            if (gaps := cells.null_count()) and not math.isnan(median):
                intake.note(f"The median, {median:g}, filled {counted(gaps, 'gap')} in {name}.")
            columns.append(cells.fill_null(median).clip(-_LARGEST, _LARGEST))
        for name, values in self.categories.items():
            cells = category(rows[key(name)])
            columns += [cells.eq_missing(value) for value in values]
        return np.stack([column.cast(pl.Float32).to_numpy() for column in columns], axis=1)

    def examples(
        self, rows: pl.DataFrame, groups: NDArray[Any], classes: tuple[str, ...], intake: Intake
    ) -> Examples:
        y = class_indices(rows[LABEL], classes)
        if len(unknown := rows[LABEL].filter(y == UNLABELLED).drop_nulls().unique().sort()):
            intake.note(f"The model has no class {', '.join(unknown.head(5))}.")
        x = self.matrix(rows, intake)
        return Examples(
            x=x, y=y, groups=groups, features=self.features, classes=classes, raw_columns=True
        )
