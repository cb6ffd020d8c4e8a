"""The Python API. The command line is a thin layer over it.

A `model` is a loaded model, a model file, or a detector's name for its default model. Input is a
file, a folder, a Polars or pandas frame, a dict of arrays, or a list of these. Pass an `Intake`
to name columns, and to see afterwards what was left out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
import polars as pl

from edgewarden.detectors import default_model_path, describe, plugin, with_default_model
from edgewarden.detectors.protocol import Detector, Predictions, Recording
from edgewarden.errors import InputError
from edgewarden.extras import require
from edgewarden.incidents import Incident, IncidentTracker
from edgewarden.models.file import load_model, save_model
from edgewarden.models.model import Metrics, Model
from edgewarden.output import check_writable
from edgewarden.sources import Intake, Source, find_sources
from edgewarden.text import counted
from edgewarden.training.examples import UNLABELLED, Examples
from edgewarden.training.fitting import fit
from edgewarden.training.metrics import measure
from edgewarden.training.options import (
    SimulateOptions,
    StudyOptions,
    TrainOptions,
)

if TYPE_CHECKING:
    from edgewarden.export import Exported
    from edgewarden.export.c.feature_extractor import FeatureExtractor

__all__ = ["Incident", "InputError", "Intake", "Metrics", "Model"]

FileName = str | PathLike[str]
ModelLike = Model | FileName


def load(model: ModelLike) -> Model:
    """Open a model.

    Args:
        model: A `*.ewm` file, or a detector's name for its default model.
    """
    if isinstance(model, Model):
        return model
    if isinstance(model, str) and model.lower() in with_default_model():
        return load_model(default_model_path(model.lower()))
    if not Path(model).exists():
        raise InputError(
            f"{model} is neither a model file nor a detector with a default model. "
            f"Give a *.ewm file, or one of {', '.join(with_default_model())}."
        )
    return load_model(Path(model))


def save(model: Model, path: FileName) -> None:
    """Write a model file, which appears whole or not at all.

    Args:
        model: What `train` or `load` returned.
        path: The file to write, by custom `*.ewm`.
    """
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

    Args:
        model: A model, a model file, or a detector's name.
        inputs: Files, folders or data frames.
        report: A web page to write.
        annotate: A clip, or a folder of clips, to write with the tracks drawn.
        intake: Reading options. Afterwards it says what was left out, and what could be judged.
    """
    model, intake = load(model), intake or Intake()
    intake.check_options(description := describe(model.detector))
    sources = find_sources(inputs, intake)
    page = None
    if report is not None:
        from edgewarden.reports.detection import DetectionReport

        check_writable(Path(report), sources)
        page = DetectionReport(Path(report), model, sources)
    incidents: dict[str, Incident] = {}
    seen = judged = 0
    for recording, detector in _watched(model, sources, annotate, intake):
        tracker = IncidentTracker(description, recording.name)
        for batch in recording.batches:
            changes = tracker.apply(detector.feed(batch))
            incidents |= {change.incident.id: change.incident for change in changes}
            if page:
                page.add_batch(recording.name, detector, batch, changes)
        incidents |= {each.id: each for each in tracker.refreshed(detector.refresh())}
        learning = detector.devices()["learning"]
        seen, judged = seen + len(learning), judged + int((~learning).sum())
        if page:
            page.end_recording(recording.name, detector)
    found = list(incidents.values())
    intake.coverage = f"{judged:,} of {counted(seen, description.device_noun)} could be judged."
    if page:
        page.write(found, intake)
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
    for batch in plugin(model.detector).predict(model, find_sources(inputs, intake), intake):
        yield _labelled(model, batch)


def predict(model: ModelLike, inputs: Any, *, intake: Intake | None = None) -> pl.DataFrame:
    """A row per record or image: `device` and `time` or `file`, then `label` and `scores`.

    Args:
        model: A model, a model file, or a detector's name.
        inputs: Files, folders or data frames; or a 2-D array of the model's features.
        intake: Reading options. Afterwards it says what was left out.
    """
    model = load(model)
    if _is_matrix(inputs):
        return _labelled(model, Predictions(pl.DataFrame(), model.scores(inputs)))
    return pl.concat(predictions(model, inputs, intake or Intake()), how="diagonal_relaxed")


def evaluate(
    model: ModelLike, data: Any, labels: Any = None, *, intake: Intake | None = None
) -> Metrics:
    """Measure a model on labelled input.

    Args:
        model: A model, a model file, or a detector's name.
        data: Labelled files, folders or data frames; or a 2-D array of the model's features.
        labels: With an array, each row's class, by name or index.
        intake: Reading options. Afterwards it says what was left out.
    """
    model, intake = load(model), intake or Intake()
    if labels is not None or _is_matrix(data):
        scores = model.scores(data)
        return measure(_class_indices(model, labels, len(scores)), scores, model.classes)
    sources = find_sources(data, intake)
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
    **choices: Any,
) -> Model:
    """Train a model, and measure it on a part of the data that training never saw.

    Args:
        detector: The detector's name.
        data: Files, folders or data frames.
        budget: A size such as "2KB", to get the best model that fits in that much flash.
        budget_plot: With a budget, a web page to write that shows every model tried.
        intake: Reading options. Afterwards it says what was left out.
        **choices: Any of these.
            arch: The architecture, such as "mlp:8" or "tree".
            features: The columns or features to learn from.
            strategy: "direct", "hard" or "soft" distillation. By default the best validated.
            teacher: The teacher's architecture, or for photos a timm name.
            alpha: The weight of the ground truth in soft distillation.
            temperature: The temperature of soft distillation.
            epochs: The most epochs to train for.
            tune: How many Optuna trials to search the settings with.
            tune_on: For photos, whether a "proxy" or the real "student" scores a trial.
            storage: A PostgreSQL URL through which several workers share the search.
            false_alarms: The incidents a day to allow on this data.
            seed: The same seed gives the same model.
    """
    options, intake = TrainOptions(**choices), intake or Intake()
    sources = find_sources(data, intake)
    if budget is None:
        return plugin(detector).train(sources, options, intake, fit)
    from edgewarden.budget import BudgetFitter, parse_size
    from edgewarden.reports.budget import write_budget_report

    search = BudgetFitter(parse_size(budget), options, _feature_extractor(detector))
    model = plugin(detector).train(sources, options, intake, search)
    if budget_plot is not None:
        write_budget_report(Path(budget_plot), search)
    return model


def simulate(
    detector: str,
    output: FileName,
    *,
    base: Any = None,
    intake: Intake | None = None,
    **choices: Any,
) -> str:
    """Write labelled attacks, and return a line about them.

    Args:
        detector: The detector's name.
        output: The file to write. Its extension chooses the format.
        base: Your own traffic, to put the attacks into.
        intake: Reading options for `base`.
        **choices: Any of these.
            recipe: Which attacks to make.
            devices: The size of the fleet.
            duration_s: The length of the recording.
            period_s: The time between a mote's reports.
            label_noise: The share of rows that get a random label.
            seed: The same seed gives the same file.
    """
    intake = intake or Intake()
    sources = [] if base is None else find_sources(base, intake)
    check_writable(Path(output), sources)
    options = SimulateOptions(**choices)
    return plugin(detector).simulate(sources, Path(output), options, intake)


def study(
    detector: str, data: Any, output: FileName, *, intake: Intake | None = None, **choices: Any
) -> Path:
    """Run a paper's experiments, and return the report. Its tables lie beside it as CSV.

    Args:
        detector: The detector whose paper it is.
        data: Files, folders or data frames.
        output: The folder to write.
        intake: Reading options. Afterwards it says what was left out.
        **choices: `quick=True` for fewer rows, seeds and epochs; or `teacher`, `epochs`, `tune`,
            `tune_on`, `storage` and `seed`, as for `train`; or, for drones, `unlabelled` photos.
    """
    from edgewarden.reports.document import REPORT_NAME

    plugin(detector)  # refuses an unknown name
    if not find_spec(module := f"edgewarden.studies.{detector.lower()}"):
        raise InputError(f"The {detector} detector has no paper to study. Use `train`.")
    require("train", "A study")
    options, intake = StudyOptions(**choices), intake or Intake()
    sources, page = find_sources(data, intake), Path(output, REPORT_NAME)
    check_writable(page, sources)
    import_module(module).run(sources, Path(output), options, intake)
    return page


def export_model(
    model: Any,
    output: FileName,
    *,
    to: Literal["c", "onnx"] = "c",
    int8: bool = False,
    data: Any = None,
    name: str | None = None,
    intake: Intake | None = None,
) -> "Exported":
    """Write the model as C99 or ONNX, and check that it answers as Python does.

    Args:
        model: A model, a model file or a detector's name. Or a fitted scikit-learn tree, forest,
            logistic regression, MLP or `StudentClassifier`, alone or after a scaler.
        output: The folder to write.
        to: "c" or "onnx".
        int8: Whether to store the weights as 8-bit integers.
        data: Real input, or a 2-D array of features, to check on and to calibrate int8 with.
        name: The prefix of the C symbols and files.
        intake: Reading options for `data`.
    """
    from edgewarden import export

    estimator = None if isinstance(model, Model | str | PathLike) else model
    if estimator is not None:
        require("train", "Exporting a scikit-learn model")
        from edgewarden.export import scikit_learn

        model = scikit_learn.as_model(estimator)
    model, checks = load(model), []
    examples = None if data is None else _examples(model, data, intake or Intake())
    if estimator is not None:
        if examples:
            model = replace(model, ranges=tuple(map(tuple, examples.ranges().tolist())))
        checks.append(scikit_learn.check(estimator, model, examples))
    result = export.export_model(
        model,
        Path(output),
        to=to,
        int8=int8,
        examples=examples,
        name=name,
        feature_extractor=_feature_extractor(model.detector),
    )
    return replace(result, passed=checks + result.passed)


def _examples(model: Model, data: Any, intake: Intake) -> Examples:
    if not _is_matrix(data):
        return plugin(model.detector).examples(model, find_sources(data, intake), intake)
    y = np.full(len(data), UNLABELLED)
    x = model.finite_rows(data)
    return Examples(x=x, y=y, groups=y, features=model.features, classes=model.classes)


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
