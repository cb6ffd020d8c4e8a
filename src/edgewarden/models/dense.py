"""A multi-layer perceptron with its scaler. With no hidden layer it is logistic regression.

The kernels hold a block of rows as (units, LANES), so SIMD runs along the rows and even a layer
of two units fills its registers. They take the model as one packed array, since each argument
adds to a call that takes a microsecond:

    [depth, widths..., mean..., 1 / scale..., then for each unit: its weights..., its bias]
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np

from edgewarden.jit import inlined, kernel
from edgewarden.models.model import NOT_FINITE, Floats, Labels, Tensors, softmax
from edgewarden.models.simd import LANES, if_greater, load, maximum, splat, store, total

_NO_LOGITS = np.empty((0, 0), np.float32)


class Dense:
    """logits = layers((x - mean) / scale), with ReLU between layers."""

    kind: ClassVar[str] = "dense"

    def __init__(
        self, mean: Floats, scale: Floats, weights: Sequence[Floats], biases: Sequence[Floats]
    ) -> None:
        """Each of `weights` is (inputs, outputs)."""
        self.mean, self.scale = np.array(mean, np.float32), np.array(scale, np.float32)
        self.weights = tuple(np.array(w, np.float32, order="C") for w in weights)
        self.biases = tuple(np.array(b, np.float32) for b in biases)
        self.widths = (self.mean.size, *(b.size for b in self.biases))
        self.inputs, self.outputs = self.widths[0], self.widths[-1]
        expected = list(pairwise(self.widths))
        if [w.shape for w in self.weights] != expected or not expected or 0 in self.widths:
            raise ValueError("the layers do not fit each other")
        if self.scale.shape != self.mean.shape or not (self.scale > 0).all():
            raise ValueError("the scaler does not fit the layers")
        layers = [
            np.vstack(layer).T.ravel() for layer in zip(self.weights, self.biases, strict=True)
        ]
        self.parameters = sum(map(len, layers))
        header = [len(self.widths), *self.widths]
        self.packed = np.concatenate([header, self.mean, 1 / self.scale, *layers], dtype=np.float32)
        if not np.isfinite(self.packed).all():
            raise ValueError("a weight is not finite")

    def with_packed(self, packed: Floats) -> "Dense":
        """The same shape and scaler, with the weights of another packed array."""
        ends = np.cumsum([(n + 1) * m for n, m in pairwise(self.widths)])
        flat = np.split(packed[-self.parameters :], ends[:-1])
        layers = [one.reshape(m, -1).T for one, m in zip(flat, self.widths[1:], strict=True)]
        return Dense(self.mean, self.scale, [a[:-1] for a in layers], [a[-1] for a in layers])

    def predict(self, x: Floats) -> Labels:
        labels = np.empty(len(x), np.int64)
        _run(x, self.packed, labels, _NO_LOGITS)
        return labels

    def logits(self, x: Floats) -> Floats:
        logits = np.empty((self.outputs, len(x)), np.float32)
        _run(x, self.packed, np.empty(len(x), np.int64), logits)
        return logits.T

    def scores(self, x: Floats) -> Floats:
        return softmax(self.logits(x))

    def tensors(self) -> Tensors:
        layers = {f"weights{i}": w for i, w in enumerate(self.weights)}
        layers |= {f"biases{i}": b for i, b in enumerate(self.biases)}
        return {"mean": self.mean, "scale": self.scale, **layers}

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        layers = range(sum(name.startswith("weights") for name in tensors))
        return cls(
            tensors["mean"],
            tensors["scale"],
            [tensors[f"weights{i}"] for i in layers],
            [tensors[f"biases{i}"] for i in layers],
        )


@inlined
def new_block(packed: Floats) -> Floats:
    """Room for every unit of the model, the inputs first and the logits last."""
    units = 0
    for layer in range(int(packed[0])):
        units += int(packed[1 + layer])
    return np.zeros((units, LANES), np.float32)


@inlined
def forward(packed: Floats, block: Floats) -> None:
    """From raw inputs at the top of the block, scale them and fill in every layer."""
    depth, inputs = int(packed[0]), int(packed[1])
    at = 1 + depth
    for unit in range(inputs):
        store(block, unit, (load(block, unit) - packed[at + unit]) * packed[at + inputs + unit])
    weight = np.uint64(at + 2 * inputs)  # unsigned, which spares the check for a negative index
    first = 0
    for layer in range(1, depth):
        below, width = int(packed[layer]), int(packed[layer + 1])
        for unit in range(width):
            level = splat(packed[weight + np.uint64(below)])
            for source in range(first, first + below):
                level = level + load(block, source) * packed[weight]
                weight += np.uint64(1)
            weight += np.uint64(1)
            store(block, first + below + unit, maximum(level, 0) if layer < depth - 1 else level)
        first += below


@kernel
def _run(x: Floats, packed: Floats, labels: Labels, logits: Floats) -> None:
    block = new_block(packed)
    outputs = int(packed[int(packed[0])])
    first_logit = len(block) - outputs
    poison = splat(0)  # becomes NaN if any input is NaN or infinite
    for start in range(0, len(x), LANES):
        rows = min(LANES, len(x) - start)
        for feature in range(x.shape[1]):
            for row in range(rows):
                block[feature, row] = x[np.uint64(start + row), feature]
            block[feature, rows:] = 0
            poison = poison + load(block, feature) * 0
        forward(packed, block)
        for k in range(len(logits)):
            for row in range(rows):
                logits[k, np.uint64(start + row)] = block[first_logit + k, row]
        best, label = load(block, first_logit), splat(0)
        for k in range(1, outputs):
            logit = load(block, first_logit + k)
            best, label = maximum(logit, best), if_greater(logit, best, k, label)
        store(block, 0, label)
        for row in range(rows):
            labels[np.uint64(start + row)] = np.int32(block[0, row])
    if total(poison) != 0:
        labels[0] = NOT_FINITE
