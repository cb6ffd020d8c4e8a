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
from edgewarden.export.c.text import identifiers
from edgewarden.export.onnx.graphs import Entry, to_onnx
from edgewarden.export.onnx.int8 import with_float_weights, with_int8_weights
from edgewarden.export.probes import probe_rows, ranges_of
from edgewarden.export.result import Exported
from edgewarden.extras import require
from edgewarden.models.model import Model, Predictor
from edgewarden.models.onnx_model import OnnxModel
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

Trial = tuple[NDArray[Any], NDArray[Any], Tolerance]  # input for ONNX, and the same for Python


def export_onnx(
    name: str, model: Model, int8: bool, folder: Path, examples: Examples | None, result: Exported
) -> None:
    """The model's own network, and a file beside it for each companion."""
    if int8 and model.features and not isinstance(model.predictor, Quantized):
        raise InputError(
            f"A model of kind {model.arch} has no int8 form in ONNX. Leave out --int8."
        )
    for role, predictor in {"": model.predictor, **model.auxiliary}.items():
        real = None if role else examples
        takes: Entry = "own" if role else "rows" if model.features else "photos"
        written = predictor
        if isinstance(predictor, OnnxModel) and int8:
            predictor = written = _int8_form(predictor, real, result)
        elif isinstance(predictor, OnnxModel) and takes != "rows":
            written = with_float_weights(predictor)
        graph = to_onnx(written, takes)
        if not role:
            names = {"features": model.features, "classes": model.classes}
            onnx.helper.set_model_props(graph, {key: json.dumps(names[key]) for key in names})
        onnx.checker.check_model(graph, full_check=True)
        path = folder / (
            f"{name}_{identifiers([role])[0].lower()}.onnx" if role else f"{name}.onnx"
        )
        path.write_bytes(graph.SerializeToString())
        rows = _check(path, predictor, _trials(model, takes, predictor, real))
        result.passed.append(
            f"{path.name} passes onnx.checker, and answers as Python does on {rows:,} inputs."
        )
        if role:
            result.notes.append(f"{path.name} takes its input as the detector prepares it.")
    if model.origin.holds_training_rows:
        result.notes.append("This model is its training rows, and so the ONNX file holds them.")
    result.checked = True


def _int8_form(graph: OnnxModel, real: Examples | None, result: Exported) -> OnnxModel:
    small = with_int8_weights(graph)
    if real is not None and len(small.onnx_bytes) < len(graph.onnx_bytes):
        labels = graph.predict(real.x), small.predict(real.x)
        result.fidelity = require_faithful(fidelity(real, *labels))
    return small


def _trials(
    model: Model, takes: Entry, predictor: Predictor, real: Examples | None
) -> Iterator[Trial]:
    tolerance = INTEGER_LOGITS if isinstance(predictor, Quantized) else ROUNDING
    shape = predictor.input_shape if isinstance(predictor, OnnxModel) else (predictor.inputs,)
    probes: NDArray[Any]
    if takes == "rows":
        probes = probe_rows(predictor, ranges_of(model))
        if isinstance(predictor, OnnxModel):
            probes = probes[:: len(probes) // GRAPH_PROBES]
    else:
        probes = _pictures(shape)
    yield probes, probes, tolerance
    if real is not None:
        yield real.x, real.x, tolerance
    if takes == "photos":
        require("camera", "Checking an image model")
        from PIL import Image

        height, width, channels = shape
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
        if session.get_inputs()[0].type == "tensor(float)" and inputs.dtype == np.uint8:
            inputs = python_inputs = inputs / np.float32(128) - 1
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
