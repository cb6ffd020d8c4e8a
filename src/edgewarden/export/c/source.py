"""The three files of a C export: the header, the model, and its self-test."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.export.agreement import EXACT, ROUNDING, Answers, Tolerance
from edgewarden.export.c.compiler import STRICT, Call
from edgewarden.export.c.feature_extractor import NO_VERDICT, FeatureExtractor, Readings
from edgewarden.export.c.program import Program
from edgewarden.export.c.text import C_TYPES, environment, identifiers, render
from edgewarden.models.model import Model
from edgewarden.models.quantized import CERTAIN, Quantized

MAX_VECTORS = 48
VECTOR_BYTES = 2048  # of inputs, so that the self-test fits beside the model on a small part
TEST_READINGS = 64
CLEAR_MARGIN = 0.01  # a vector's label must not hang on how another compiler rounds


@dataclass(frozen=True, eq=False)
class CSource:
    name: str
    model: Model
    program: Program
    feature_extractor: FeatureExtractor | None = None  # computes all of the model's features

    @property
    def tolerance(self) -> Tolerance:
        return EXACT if isinstance(self.program.predictor, Quantized) else ROUNDING

    def write(self, folder: Path, probes: NDArray[Any]) -> None:
        """`probes` are encoded rows to draw the test vectors from."""
        values = self._values
        files = {
            f"{self.name}.h": render("model.h.j2", **values),
            f"{self.name}.c": render("model.c.j2", **values, **self.program.tables),
            f"{self.name}_test.c": render("self_test.c.j2", **values, **self._vectors(probes)),
        }
        if extractor := self.feature_extractor:
            files |= {self._filled(name): self._filled(t) for name, t in extractor.files.items()}
        for name, text in files.items():
            (folder / name).write_text(text, "ascii")

    def call(self, folder: Path, expression: str, rows: NDArray[Any], prelude: str = "") -> Call:
        """A call into the files in `folder`. In the texts, `@` stands for the name."""
        sources = [folder / f"{self.name}.c"]
        if "self_test" in expression:
            sources.append(folder / f"{self.name}_test.c")
        return Call(
            expression.replace("@", self.name),
            f'#include "@.h"\n{prelude}'.replace("@", self.name),
            ("-iquote", folder, *STRICT, *sources),
            rows,
        )

    def stream(self, readings: Readings) -> tuple[NDArray[Any], Answers]:
        """The encoded features that Python finds after each reading, and its answers to them."""
        assert self.feature_extractor
        features, ready = self.feature_extractor.reference(readings)
        inputs = self.program.encode(np.ascontiguousarray(features[:, self._columns]))
        labels, scores = self.program.python_answers(inputs)
        return inputs, (np.where(ready, labels, NO_VERDICT), scores)

    def _filled(self, template: str) -> str:
        assert self.feature_extractor
        names = {"name": self.name, "NAME": self.name.upper()}
        return (
            environment().from_string(template).render(**names, **self.feature_extractor.constants)
        )

    @property
    def _columns(self) -> list[int] | None:
        return (
            self.feature_extractor.columns(self.model.features) if self.feature_extractor else None
        )

    @cached_property
    def _values(self) -> dict[str, Any]:
        model, program = self.model, self.program
        values = {
            "name": self.name,
            "NAME": self.name.upper(),
            **program.kernel_values,
            "kernel": f"{program.predictor.kind}.c.j2",
            "features": model.features,
            "classes": model.classes,
            "feature_endings": identifiers(model.features),
            "class_endings": identifiers(model.classes),
            "integer": program.integer,
            "input_scales": program.input_scales,
            "input_type": "int32_t" if program.integer else "float",
            "score_type": C_TYPES[program.score_type.base],
            "certain": CERTAIN,
            "feature_extractor": None,
        }
        if extractor := self.feature_extractor:
            texts = {"declarations": extractor.declarations, "definitions": extractor.definitions}
            values["feature_extractor"] = {part: self._filled(text) for part, text in texts.items()}
            reordered = model.features != extractor.features[: len(model.features)]
            values |= {"columns": self._columns, "reordered": reordered}
        return values

    def _vectors(self, probes: NDArray[Any]) -> dict[str, Any]:
        labels, scores = self.program.python_answers(probes)
        top_two = np.sort(scores, axis=1)[:, -2:]
        clear = np.flatnonzero(top_two[:, -1] - top_two[:, 0] > CLEAR_MARGIN)
        order = np.random.default_rng(0).permutation(clear if len(clear) else len(probes))
        # Each class in turn, however rare it is among the probes.
        turn = np.cumsum(labels[order, None] == np.arange(scores.shape[1]), axis=0)
        order = order[np.argsort(turn[np.arange(len(order)), labels[order]], kind="stable")]
        chosen = order[: min(MAX_VECTORS, max(VECTOR_BYTES // probes[0].nbytes, 4))]
        scale = CERTAIN if self.program.integer else 1
        score_type = self.program.score_type.base.type
        vectors = {
            "inputs": probes[chosen],
            "labels": labels[chosen],
            "scores": score_type(scores[chosen] * scale),
            "tolerance": score_type(self.tolerance.score * scale),
        }
        if self.feature_extractor:
            stream = self.feature_extractor.sample()[:TEST_READINGS]
            vectors |= {"stream": stream, "stream_answers": self.stream(stream)[1][0]}
            vectors["update"] = self.feature_extractor.update.replace("@", self.name)
        return vectors
