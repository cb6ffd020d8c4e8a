"""What a model reads from records: the streaming features, or the paper's raw counters."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from edgewarden.detectors.sleep import paper
from edgewarden.detectors.sleep.readers.runs import Run
from edgewarden.detectors.sleep.records import CLASSES
from edgewarden.detectors.sleep.stream.features import FEATURES, fresh_features
from edgewarden.detectors.sleep.stream.reports import reports_of
from edgewarden.errors import InputError
from edgewarden.models.model import Floats, Model
from edgewarden.training.examples import UNLABELLED, Examples


def rows_of_run(records: pl.DataFrame, features: Sequence[str]) -> Floats:
    """A row of these features for each record of a whole run."""
    if paper.owns(features):
        return paper.CounterRows(features).feed(records)
    return chosen(fresh_features(reports_of(records)), features)


def examples_of(runs: Sequence[Run], features: Sequence[str]) -> Examples:
    """Every record of the runs, grouped by run."""
    labels = [
        np.full(len(run.records), UNLABELLED) if run.labels is None else run.labels for run in runs
    ]
    return Examples(
        x=np.concatenate([rows_of_run(run.records, features) for run in runs]),
        y=np.concatenate(labels),
        groups=np.repeat(np.arange(len(runs)), [len(run.records) for run in runs]),
        features=tuple(features),
        classes=CLASSES,
    )


def chosen(streamed: Floats, features: Sequence[str]) -> Floats:
    """Some of the streaming features, out of all of them."""
    if tuple(features) == FEATURES:
        return streamed
    if unknown := [name for name in features if name not in FEATURES]:
        raise InputError(
            f"{unknown[0]} is not one of the streaming features: {', '.join(FEATURES)}.\n"
            f"Choose among those, or among the paper's counters: {', '.join(paper.FEATURES)}."
        )
    return streamed.take([FEATURES.index(name) for name in features], axis=1)


class ModelInputs:
    """Scores records batch by batch, keeping whatever history the model reads."""

    def __init__(self, model: Model) -> None:
        if model.classes != CLASSES:
            raise InputError(f"A sleep model must have the classes {', '.join(CLASSES)}.")
        self._model = model
        self._counters = paper.CounterRows(model.features) if paper.owns(model.features) else None

    def scores(self, records: pl.DataFrame, streamed: Floats) -> Floats:
        counters, features = self._counters, self._model.features
        rows = counters.feed(records) if counters else chosen(streamed, features)
        return np.asfortranarray(self._model.predictor.scores(rows))

    def forget(self, device: str) -> None:
        if self._counters:
            self._counters.forget(device)

    def save(self) -> bytes:
        return self._counters.save() if self._counters else b""

    def restore(self, state: bytes) -> None:
        if self._counters and state:
            self._counters.restore(state)
