"""A model as C99 or ONNX, written only once it has been seen to answer as Python does."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

from msgspec import structs

from edgewarden.errors import InputError
from edgewarden.export.agreement import fidelity, require_faithful
from edgewarden.export.c.export import export_c
from edgewarden.export.c.feature_extractor import FeatureExtractor
from edgewarden.export.c.folding import without_zeros
from edgewarden.export.c.program import program_for
from edgewarden.export.c.source import CSource
from edgewarden.export.probes import probe_rows, ranges_of
from edgewarden.export.quantization import quantize
from edgewarden.export.result import Exported
from edgewarden.extras import require
from edgewarden.models.dense import Dense
from edgewarden.models.file import encode_model
from edgewarden.models.model import Model
from edgewarden.output import whole_folder
from edgewarden.training.examples import Examples

__all__ = ["Exported", "export_model"]

ROUNDINGS = 8  # to try: with few attack rows, one row on the boundary can fail a sound rounding


def export_model(
    model: Model,
    output: Path,
    *,
    to: Literal["c", "onnx"],
    int8: bool = False,
    examples: Examples | None = None,
    name: str | None = None,
    feature_extractor: FeatureExtractor | None = None,
) -> Exported:
    """Write the model's files into the folder `output`, or raise and leave nothing.

    `examples` are real rows to check on, with or without labels. `name` starts the name of every
    file and C symbol.
    """
    name = name or f"ew_{model.detector}"
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,31}", name):
        raise InputError(f"The name {name!r} must be a letter, then up to 31 letters, digits or _.")
    if to not in ("c", "onnx"):
        raise InputError(f"Cannot export to {to!r}. Choose c or onnx.")
    if examples is not None and not len(examples):
        raise InputError("The data gives no rows to check the export on. Give a longer log.")
    result = Exported()
    with whole_folder(output) as folder:
        final = model
        if int8 and isinstance(model.predictor, Dense):
            final = _int8_form(model, model.predictor, examples, result)
            (folder / f"{name}_int8.ewm").write_bytes(encode_model(final))
        if to == "c":
            source = _c_source(name, final, int8, feature_extractor)
            if feature_extractor and not source.feature_extractor:
                result.notes.append(
                    f"There is no {name}_update: this model does not read the streaming features, "
                    "so pass it the values that the header lists."
                )
            _check_rounded_inputs(source, examples, result)
            read = [model.features.index(feature) for feature in source.model.features]
            probes = probe_rows(model.predictor, ranges_of(model)).take(read, axis=1)
            rows = None if examples is None else examples.x.take(read, axis=1)
            export_c(source, folder, probes, rows, result)
        else:
            require("train", "Exporting to ONNX")
            from edgewarden.export.onnx.export import export_onnx

            export_onnx(name, final, int8, folder, examples, result)
        result.files = [output / path.name for path in sorted(folder.iterdir())]
    return result


def _int8_form(model: Model, dense: Dense, examples: Examples | None, result: Exported) -> Model:
    ranges = ranges_of(model)
    if examples is None:
        quantized = quantize(dense, ranges)
        result.notes.append(
            "Give --data to tune the int8 form on real rows, and to check it there."
        )
    else:
        labels = dense.predict(examples.x)
        for seed in range(ROUNDINGS):
            quantized = quantize(dense, ranges, examples.x, seed)
            found = fidelity(examples, labels, quantized.predict(examples.x))
            if found.acceptable:
                break
        result.fidelity = require_faithful(found)
    return replace(
        model,
        predictor=quantized,
        ranges=tuple(map(tuple, ranges.tolist())),
        # The stored test figures are the float model's.
        origin=structs.replace(model.origin, test=None),
    )


def _c_source(
    name: str, model: Model, int8: bool, feature_extractor: FeatureExtractor | None
) -> CSource:
    if feature_extractor and feature_extractor.columns(model.features) is None:
        feature_extractor = None
    if feature_extractor:
        model = without_zeros(model, feature_extractor.always_zero)
    program = program_for(model.predictor, int8)
    if program is None and model.features:
        raise InputError(
            f"A model of kind {model.arch} has no C form. Distil it into one that has: `edgewarden "
            f"train {model.detector} DATA --teacher {model.arch} --budget 4KB`. Or use --to onnx."
        )
    if program is None:
        raise InputError(
            "An image model has no C form, and `train` cannot distil it into one. "
            "Use --to onnx, with --int8 for a smaller file."
        )
    return CSource(name, model, program, feature_extractor)


def _check_rounded_inputs(source: CSource, examples: Examples | None, result: Exported) -> None:
    """Integer trees keep their thresholds, but their input is rounded to fixed point."""
    program = source.program
    if examples is not None and program.integer and program.predictor.kind == "trees":
        rounded, _ = program.python_answers(program.encode(examples.x))
        exact = program.predictor.predict(examples.x)
        result.fidelity = require_faithful(fidelity(examples, exact, rounded))
