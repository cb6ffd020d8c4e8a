"""A dense model in integers: int8 weights, 16-bit activations and 32-bit sums.

This is the Python form of `export --to c --int8`, and gives the same integers as that C.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from edgewarden.jit import kernel
from edgewarden.models.model import NOT_FINITE, Floats, Labels, Tensors

Int32s = NDArray[np.int32]

ACTIVATION_MAX = 0xFFFF
CERTAIN = 1 << 15  # the integer score of a probability of 1
INT32_MAX = 2**31 - 1


def fixed_point(x: Floats, scales: NDArray[np.float64]) -> Int32s:
    """Raw values as the integers that firmware passes in."""
    return np.asarray(np.clip(np.rint(x * scales), -INT32_MAX, INT32_MAX), np.int32)


class Quantized:
    """Each feature and hidden unit yields clip((value - floor) >> shift, 0, 65535).

    For a feature that is scaling, and for a weighted sum it is bias, ReLU and rescaling. A class's
    logit is its sum less its floor.
    """

    kind: ClassVar[str] = "quantized"

    def __init__(
        self,
        input_scales: NDArray[np.float64],
        weights: Sequence[NDArray[np.int8]],
        floors: Int32s,
        shifts: NDArray[np.uint8],
        gap_shift: int,
        decay: int,
    ) -> None:
        """Each of `weights` is (units, inputs). `floors` and `shifts` run over all layers.

        A class's softmax term falls by `decay` / 65536 for each 2 ** `gap_shift` of its logit.
        """
        self.input_scales = np.array(input_scales, np.float64).ravel()
        self.weights = tuple(np.array(w, np.int8, ndmin=2) for w in weights)
        self.floors, self.shifts = np.array(floors, np.int32), np.array(shifts, np.uint8)
        self.gap_shift, self.decay = gap_shift, decay
        self.widths = (len(self.input_scales), *(len(w) for w in self.weights))
        self.inputs, self.outputs = self.widths[0], self.widths[-1]
        self.parameters = sum(w.size + len(w) for w in self.weights)
        self._check()
        self.flat_weights = np.concatenate([w.ravel() for w in self.weights])

    def _check(self) -> None:
        expected = [(units, inputs) for inputs, units in pairwise(self.widths)]
        if [w.shape for w in self.weights] != expected or not expected or 0 in self.widths:
            raise ValueError("the layers do not fit each other")
        squeezed = sum(self.widths[:-1])
        if (self.floors.shape, self.shifts.shape) != ((squeezed + self.outputs,), (squeezed,)):
            raise ValueError("the floors and shifts do not fit the layers")
        in_range = self.shifts.max() < 32 and 0 <= self.gap_shift < 32 and 0 < self.decay < 1 << 16
        if not (in_range and np.all((self.input_scales > 0) & np.isfinite(self.input_scales))):
            raise ValueError("a shift or a scale is out of range")
        reach = [np.abs(w.astype(np.int64)).sum(axis=1) * ACTIVATION_MAX for w in self.weights]
        reach[-1] += np.abs(self.floors[squeezed:].astype(np.int64))
        if max(sums.max() for sums in reach) > INT32_MAX:
            raise ValueError("a sum could overflow")

    def integer_scores(self, x: Int32s) -> NDArray[np.uint16]:
        """Scores out of CERTAIN for fixed-point rows. Only equal logits share the top score."""
        logits = self._logits(x)
        scores = np.empty(logits.shape, np.uint16)
        _softmax(logits, self.gap_shift, self.decay, scores)
        return scores

    def predict(self, x: Floats) -> Labels:
        if not np.isfinite(x).all():
            return np.full(len(x), NOT_FINITE)
        return np.asarray(self._logits(fixed_point(x, self.input_scales)).argmax(axis=1), np.int64)

    def scores(self, x: Floats) -> Floats:
        scores = self.integer_scores(fixed_point(x, self.input_scales))
        return np.asarray(scores / CERTAIN, np.float32)

    def _logits(self, x: Int32s) -> Labels:
        logits = np.empty((len(x), self.outputs), np.int64)
        _forward(x, np.array(self.widths), self.flat_weights, self.floors, self.shifts, logits)
        return logits

    def tensors(self) -> Tensors:
        return {
            "input_scales": self.input_scales,
            "floors": self.floors,
            "shifts": self.shifts,
            "softmax": np.array([self.gap_shift, self.decay], np.int32),
            **{f"weights{i}": w for i, w in enumerate(self.weights)},
        }

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        layers = range(sum(name.startswith("weights") for name in tensors))
        gap_shift, decay = map(int, tensors["softmax"].ravel())
        weights = [tensors[f"weights{i}"] for i in layers]
        return cls(
            tensors["input_scales"], weights, tensors["floors"], tensors["shifts"], gap_shift, decay
        )


@kernel
def _forward(
    x: Int32s,
    widths: Labels,
    weights: NDArray[np.int8],
    floors: Int32s,
    shifts: NDArray[np.uint8],
    logits: Labels,
) -> None:
    sums, values = np.empty(len(floors), np.int64), np.empty(len(floors), np.int64)
    for row in range(len(x)):
        for i in range(widths[0]):
            sums[i] = x[row, i]
        unit = weight = 0
        for layer in range(1, len(widths)):
            inputs = widths[layer - 1]
            for i in range(inputs):
                above = max(sums[i] - floors[unit + i], 0)
                values[i] = min(above >> np.int64(shifts[unit + i]), ACTIVATION_MAX)
            unit += inputs
            for j in range(widths[layer]):
                total = 0
                for i in range(inputs):
                    total += weights[weight + i] * values[i]
                sums[j] = total
                weight += inputs
        for j in range(widths[-1]):
            logits[row, j] = sums[j] - floors[unit + j]


@kernel
def _softmax(logits: Labels, gap_shift: int, decay: int, scores: NDArray[np.uint16]) -> None:
    for row in range(len(logits)):
        top, total = logits[row].max(), 0
        for j in range(logits.shape[1]):
            steps = ((top - logits[row, j] - 1) >> gap_shift) + 1  # rounded up
            power, factor = CERTAIN, decay
            while steps:
                if steps & 1:
                    power = power * factor >> 16
                factor = factor * factor >> 16
                steps >>= 1
            scores[row, j] = power
            total += power
        for j in range(logits.shape[1]):
            scores[row, j] = scores[row, j] * CERTAIN // total
