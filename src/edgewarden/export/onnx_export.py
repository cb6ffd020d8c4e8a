"""Write a model as ONNX, then load that file and run it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

from edgewarden.errors import InputError
from edgewarden.export.agreement import (
    ROUNDING,
    Tolerance,
    fidelity,
    require_faithful,
    require_same,
)
from edgewarden.export.c_text import identifiers
from edgewarden.export.onnx_graphs import to_onnx
from edgewarden.export.onnx_int8 import with_int8_weights
from edgewarden.export.probes import probe_rows, ranges_of
from edgewarden.export.result import Exported
from edgewarden.extras import require
from edgewarden.models.graph import Graph
from edgewarden.models.model import Model, Predictor
from edgewarden.models.quantized import Quantized
from edgewarden.training.examples import Examples

# The labels are exact, but ONNX takes a float softmax where C and Python take an integer one.
INTEGER_LOGITS = Tolerance(score=0.01, tie=-1.0)
# Pillow resizes in fixed point, so a level that falls on a half may be rounded the other way.
RESIZED = Tolerance(score=0.02, tie=0.02)
PICTURE_SIZES = ((37, 53), (240, 320), (601, 211))
PICTURES = 8  # of each size
GRAPH_PROBES = 2000  # kNN and SVM compare each with every stored row
BATCH_ROWS = 64


def export_onnx(
    name: str, model: Model, int8: bool, folder: Path, examples: Examples | None, result: Exported
) -> None:
    """The model's own network, and a file beside it for each companion."""
    if int8 and model.features and not isinstance(model.predictor, Quantized):
        raise InputError(
            f"A model of kind {model.arch} has no int8 form in ONNX. Leave out --int8."
        )
    for role, predictor in {"": model.predictor, **model.companions}.items():
        real = None if role else examples
        if int8 and isinstance(predictor, Graph):
            exact, predictor = predictor, with_int8_weights(predictor)
            if real is not None:
                labels = exact.predict(real.x), predictor.predict(real.x)
                result.fidelity = require_faithful(fidelity(real, *labels))
        path = folder / f"{name}{'_' * bool(role)}{role and identifiers([role])[0].lower()}.onnx"
        takes_photos = not role and not model.features
        graph = to_onnx(predictor, takes_photos)
        if not role:
            names = {"features": model.features, "classes": model.classes}
            onnx.helper.set_model_props(graph, {key: json.dumps(names[key]) for key in names})
        onnx.checker.check_model(graph, full_check=True)
        path.write_bytes(graph.SerializeToString())
        rows = _check(path, predictor, _trials(model, role, predictor, real))
        result.passed.append(
            f"{path.name} passes onnx.checker, and answers as Python does on {rows:,} inputs."
        )
    if model.origin.holds_training_rows:
        result.notes.append("This model is its training rows, and so the ONNX file holds them.")
    result.checked = True


Trial = tuple[NDArray[Any], NDArray[Any], Tolerance]  # input for ONNX, the same for Python


def _trials(
    model: Model, role: str, predictor: Predictor, real: Examples | None
) -> Iterator[Trial]:
    tolerance = INTEGER_LOGITS if isinstance(predictor, Quantized) else ROUNDING
    probes: NDArray[Any]
    if model.features and not role:
        probes = probe_rows(predictor, ranges_of(model))
        if isinstance(predictor, Graph):
            probes = probes[:: len(probes) // GRAPH_PROBES]
    elif isinstance(predictor, Graph) and len(predictor.input_shape) > 2:
        probes = _pictures(predictor.input_shape)
    else:
        probes = np.random.default_rng(0).standard_normal(
            (BATCH_ROWS, predictor.inputs), np.float32
        )
    yield probes, probes, tolerance
    if real is not None:
        yield real.x, real.x, tolerance
    if not model.features and not role:
        require("camera", "Checking an image model")
        from PIL import Image

        height, width, channels = probes.shape[1:]
        for size in PICTURE_SIZES:
            pictures = _pictures((*size, channels))
            resized = [
                Image.fromarray(one).resize((width, height), Image.Resampling.BILINEAR)
                for one in pictures
            ]
            yield pictures, np.array(resized), RESIZED


def _check(path: Path, predictor: Predictor, trials: Iterator[Trial]) -> int:
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    count = 0
    for inputs, python_inputs, tolerance in trials:
        batches = np.split(inputs, range(BATCH_ROWS, len(inputs), BATCH_ROWS))
        answers = [session.run(["label", "scores"], {"x": batch}) for batch in batches]
        labels, scores = map(np.concatenate, zip(*answers, strict=True))
        expected = predictor.scores(python_inputs)
        require_same(path.name, (labels, scores), (expected.argmax(axis=1), expected), tolerance)
        count += len(inputs)
    return count


def _pictures(shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Blocks of colour under a little noise: flat parts, edges and texture."""
    random = np.random.default_rng(0)
    pictures = random.uniform(0, 235, (PICTURES, *shape))
    for axis in np.argsort(shape)[-2:] + 1:
        size = pictures.shape[axis]
        pictures = pictures.take(np.arange(size) * 5 // size, axis)
    return (pictures + random.uniform(0, 20, pictures.shape)).astype(np.uint8)
