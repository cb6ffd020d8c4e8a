"""The Python API. The command line is a thin layer over it.

A `model` is a loaded model, a model file, or a detector's name for its default model. Input is a
file, a folder, a Polars or pandas frame, a dict of arrays, or a list of these. Pass an `Intake`
to name columns, and to see afterwards what was left out.
"""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack, cast

import numpy as np
import polars as pl

from edgewarden.detectors import DETECTORS, default_model_path, describe, plugin
from edgewarden.detectors.protocol import Detector, Overview, Predictions, Recording
from edgewarden.errors import InputError
from edgewarden.incidents import Incident, IncidentTracker
from edgewarden.models.file import load_model, save_model
from edgewarden.models.model import Metrics, Model
from edgewarden.output import check_writable
from edgewarden.sources import Intake, Source, find_sources
from edgewarden.text import counted
from edgewarden.training.fitting import fit
from edgewarden.training.metrics import measure
from edgewarden.training.options import (
    SimulateChoices,
    SimulateOptions,
    TrainChoices,
    TrainOptions,
)

if TYPE_CHECKING:
    from edgewarden.export import Exported
    from edgewarden.export.c.feature_extractor import FeatureExtractor

__all__ = ["Incident", "InputError", "Intake", "Metrics", "Model"]

FileName = str | PathLike[str]
ModelLike = Model | FileName


def load(model: ModelLike) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, str) and model.lower() in DETECTORS:
        return load_model(default_model_path(model.lower()))
    if not Path(model).exists():
        raise InputError(
            f"{model} is neither a model file nor a detector. "
            f"Give a *.ewm file, or one of {', '.join(DETECTORS)}."
        )
    return load_model(Path(model))


def save(model: Model, path: FileName) -> None:
    save_model(model, Path(path))


def detect(
    model: ModelLike,
    inputs: Any,
    *,
    report: FileName | None = None,
    annotate: FileName | None = None,
    intake: Intake | None = None,
) -> list[Incident]:
    """The incidents in recorded input, as they stood at its end, in the order raised.

    `report` is a page to write. `annotate` is a clip, or a folder of them, to write with tracks.
    """
    model, intake, sources = load(model), intake or Intake(), find_sources(inputs)
    if report is not None:
        check_writable(Path(report), sources)
    incidents: dict[str, Incident] = {}
    fleet: list[tuple[str, Overview]] = []
    description, seen, judged = describe(model.detector), 0, 0
    for recording, detector in _watched(model, sources, annotate, intake):
        tracker = IncidentTracker(description, recording.name)
        for batch in recording.batches:
            for change in tracker.apply(detector.feed(batch)):
                incidents[change.incident.id] = change.incident
        learning = detector.devices()["learning"]
        seen, judged = seen + len(learning), judged + int((~learning).sum())
        if report is not None:
            fleet += [(recording.name, overview) for overview in detector.overview()]
    found = list(incidents.values())
    intake.coverage = f"{judged:,} of {counted(seen, description.device_noun)} could be judged."
    if report is not None:
        from edgewarden.reports.detection import write_detection_report

        write_detection_report(
            Path(report), model, sources, found, fleet, [intake.coverage, *intake.account()]
        )
    return found


def _watched(
    model: Model, sources: Sequence[Source], annotate: FileName | None, intake: Intake
) -> Iterator[tuple[Recording, Detector]]:
    offers = plugin(model.detector)
    if annotate is None:
        for recording in offers.recordings(model, sources, intake):
            yield recording, offers.start(model, intake)
    elif hasattr(offers, "annotated_recordings"):
        yield from offers.annotated_recordings(model, sources, Path(annotate), intake)
    else:
        raise InputError(f"--annotate draws on video, which {model.detector} does not read.")


def predictions(model: Model, inputs: Any, intake: Intake) -> Iterator[pl.DataFrame]:
    """`predict`, a batch at a time."""
    for batch in plugin(model.detector).predict(model, find_sources(inputs), intake):
        yield _labelled(model, batch)


def predict(model: ModelLike, inputs: Any, *, intake: Intake | None = None) -> pl.DataFrame:
    """A row per record or image: `device` and `time` or `file`, then `label` and `scores`."""
    model = load(model)
    if _is_matrix(inputs):
        return _labelled(model, Predictions(pl.DataFrame(), model.scores(inputs)))
    return pl.concat(predictions(model, inputs, intake or Intake()), how="diagonal_relaxed")


def evaluate(
    model: ModelLike, data: Any, labels: Any = None, *, intake: Intake | None = None
) -> Metrics:
    """Metrics on labelled input, or on a 2-D array of features with class names or indices."""
    model, intake = load(model), intake or Intake()
    if labels is not None or _is_matrix(data):
        scores = model.scores(data)
        return measure(_class_indices(model, labels, len(scores)), scores, model.classes)
    sources = find_sources(data)
    offers = plugin(model.detector)
    if hasattr(offers, "evaluate") and (metrics := offers.evaluate(model, sources, intake)):
        return cast(Metrics, metrics)
    examples = offers.examples(model, sources, intake).labelled(sources[0].name, intake)
    return measure(examples.y, model.predictor.scores(examples.x), examples.classes)


def train(
    detector: str,
    data: Any,
    *,
    budget: str | None = None,
    budget_plot: FileName | None = None,
    intake: Intake | None = None,
    **choices: Unpack[TrainChoices],
) -> Model:
    """Train a model. With a `budget` such as "2KB", the best one that fits in that much flash."""
    options, sources = TrainOptions(**choices), find_sources(data)
    if budget is None:
        return plugin(detector).train(sources, options, intake or Intake(), fit)
    from edgewarden.budget import BudgetFitter, parse_size
    from edgewarden.reports.budget import write_budget_report

    if detector.lower() == "drone":
        raise InputError("--budget is for models with a C form, and an image model has none.")
    search = BudgetFitter(parse_size(budget), options, _feature_extractor(detector))
    model = plugin(detector).train(sources, options, intake or Intake(), search)
    if budget_plot is not None:
        write_budget_report(Path(budget_plot), search)
    return model


def simulate(
    detector: str,
    output: FileName,
    *,
    base: Any = None,
    intake: Intake | None = None,
    **choices: Unpack[SimulateChoices],
) -> str:
    """Write labelled attacks, on the traffic in `base` if given. Returns a line about them."""
    sources = [] if base is None else find_sources(base)
    check_writable(Path(output), sources)
    options = SimulateOptions(**choices)
    return plugin(detector).simulate(sources, Path(output), options, intake or Intake())


def export_model(
    model: ModelLike,
    output: FileName,
    *,
    to: Literal["c", "onnx"] = "c",
    int8: bool = False,
    data: Any = None,
    name: str | None = None,
    intake: Intake | None = None,
) -> "Exported":
    """Write the model as C99 or ONNX, and check that it answers as Python does."""
    from edgewarden import export

    model, examples = load(model), None
    if data is not None:
        examples = plugin(model.detector).examples(model, find_sources(data), intake or Intake())
    feature_extractor = _feature_extractor(model.detector)
    return export.export_model(
        model,
        Path(output),
        to=to,
        int8=int8,
        examples=examples,
        name=name,
        feature_extractor=feature_extractor,
    )


def _feature_extractor(detector: str) -> "FeatureExtractor | None":
    """The C form of the detector's features, if it has one."""
    offer = getattr(plugin(detector), "feature_extractor", None)
    return offer() if offer else None


def _is_matrix(inputs: Any) -> bool:
    return isinstance(inputs, np.ndarray) and inputs.dtype.names is None


def _labelled(model: Model, batch: Predictions) -> pl.DataFrame:
    scores = pl.DataFrame(batch.scores, schema=list(model.classes), orient="row")
    label = pl.Series("label", model.classes).gather(batch.scores.argmax(axis=1))
    return pl.DataFrame([*batch.keys.get_columns(), label, scores.to_struct("scores")])


def _class_indices(model: Model, labels: Sequence[Any] | None, rows: int) -> Any:
    if labels is None or len(labels) != rows or not rows:
        raise InputError(f"Give one label for each of the {rows} rows, as `labels`.")
    given, places = np.unique(np.asarray(labels), return_inverse=True)
    known = {key: k for k, name in enumerate(model.classes) for key in (k, name)}
    if unknown := [label for label in given.tolist() if label not in known]:
        raise InputError(f"The label {unknown[0]!r} is not one of {', '.join(model.classes)}.")
    return np.array([known[label] for label in given.tolist()])[places]
