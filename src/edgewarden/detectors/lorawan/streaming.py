"""The plugin's functions for models on streaming features, such as the default one."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.description import DESCRIPTION
from edgewarden.detectors.lorawan.detector import StreamingDetector
from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.records import LABEL
from edgewarden.detectors.lorawan.stream.features import FEATURES, columns_of
from edgewarden.detectors.lorawan.stream.network import NetworkState
from edgewarden.detectors.protocol import Detector, Predictions
from edgewarden.errors import InputError
from edgewarden.labels import NORMAL
from edgewarden.models.model import Floats, Model
from edgewarden.sources import Intake, Source
from edgewarden.training.examples import UNLABELLED, Examples

Rows = tuple[pl.DataFrame, Floats]  # the device and the label or time of each row, and its features


def start(model: Model, intake: Intake) -> Detector:
    return StreamingDetector(model, intake)


def predict(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Predictions]:
    for keys, x in _judged(model, read_records(sources, intake), "time"):
        yield Predictions(keys, model.scores(x))


def examples(model: Model, sources: Sequence[Source], intake: Intake) -> Examples:
    batches = read_records(sources, intake, labels=True, in_memory=True)
    return as_examples(_judged(model, batches, LABEL), model.features, model.classes)


def as_examples(
    parts: Iterable[Rows], features: tuple[str, ...], classes: tuple[str, ...]
) -> Examples:
    """A threat that is not among the classes is not the model's to find, so it counts as normal."""
    keys, xs = zip(*parts, strict=True)
    devices, labels = pl.concat(keys)
    known = {threat.name: classes.index(NORMAL) for threat in DESCRIPTION.threats}
    known |= {name: number for number, name in enumerate(classes)}
    if unknown := sorted(set(labels.drop_nulls().unique()) - known.keys()):
        raise InputError(f'The label "{unknown[0]}" is not one of {", ".join(classes)}. Rename it.')
    return Examples(
        x=np.concatenate(xs),
        y=labels.replace_strict(known, default=UNLABELLED, return_dtype=pl.Int64).to_numpy(),
        groups=devices.cast(pl.Enum(devices.unique().sort())).to_physical().to_numpy(),
        features=features,
        classes=classes,
    )


def _judged(model: Model, batches: Iterator[pl.DataFrame], key: str) -> Iterator[Rows]:
    """The device, `key` and features of each transmission, once however many gateways heard it."""
    network, columns = NetworkState(), columns_of(model.features)
    for batch in batches:
        x, marks = network.trace(batch)
        judged = marks > 0
        x = x.compress(judged, 0)
        yield (
            batch.select("device", key).filter(judged),
            x if model.features == FEATURES else x.take(columns, 1),
        )
