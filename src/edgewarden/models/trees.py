"""A decision tree or a forest, as arrays. Its labels are scikit-learn's, ties included.

A row walks down several trees in step, without a branch on its values. The processor then has
nothing to mispredict, and overlaps the trees' cache misses.
"""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from edgewarden.jit import kernel
from edgewarden.models.model import NOT_FINITE, Floats, Labels, Tensors

LEAF = -1  # in `feature`
LANES = 16  # trees walked in step
BLOCK_ROWS = 2048  # rows that pass through those trees while the trees are in the cache
_ROUNDING = 1e-6  # far above the error of a sum of probabilities in float64
_STEP = np.dtype([("threshold", "f4"), ("feature", "u4"), ("left", "u4"), ("leaf", "u4")])


class Trees:
    """From node n, a row goes to `child[n]` if x[feature[n]] <= threshold[n], else to the next.

    At a leaf, `child[n]` is a row of `leaves`, the class probabilities. These are added in
    float64 in the order of `roots` and divided by the number of trees; the first largest wins.
    """

    kind: ClassVar[str] = "trees"

    def __init__(
        self,
        inputs: int,
        roots: NDArray[np.integer[Any]],
        feature: NDArray[np.integer[Any]],
        threshold: Floats,
        child: NDArray[np.integer[Any]],
        leaves: NDArray[np.float64],
    ) -> None:
        self.inputs = inputs
        self.roots, self.child = np.array(roots, np.int32), np.array(child, np.int32)
        self.feature, self.threshold = np.array(feature, np.int32), np.array(threshold, np.float32)
        self.leaves = np.array(leaves, np.float64, order="C")
        self._check()
        self.outputs: int = self.leaves.shape[1]
        at_leaf = self.feature == LEAF
        self.parameters = int(2 * (~at_leaf).sum() + self.leaves.size)
        # A leaf leads to itself, so a lane that has arrived waits there for the others.
        self._steps = np.empty(len(at_leaf), _STEP)
        self._steps["threshold"] = np.where(at_leaf, np.inf, self.threshold)
        self._steps["feature"] = np.where(at_leaf, 0, self.feature)
        self._steps["left"] = np.where(at_leaf, np.arange(len(at_leaf)), self.child)
        self._steps["leaf"] = np.where(at_leaf, self.child, 0)

    def _check(self) -> None:
        """The kernel checks no bounds, so a model file must not be able to lead it astray."""
        nodes = self.feature.size
        if {self.feature.shape, self.threshold.shape, self.child.shape} != {(nodes,)}:
            raise ValueError("the trees' arrays differ in length")
        if self.roots.ndim != 1 or not self.roots.size or not _within(self.roots, 0, nodes):
            raise ValueError("a tree has no root")
        if self.inputs < 1 or not _within(self.feature, LEAF, self.inputs):
            raise ValueError("a tree tests a feature that does not exist")
        if self.leaves.ndim != 2 or not self.leaves.size:
            raise ValueError("the trees have no leaves")
        if not ((self.leaves >= 0) & (self.leaves <= 1 + 1e-12)).all():
            raise ValueError("a leaf does not hold probabilities")
        if not np.isfinite(self.threshold).all():
            raise ValueError("a threshold is not finite")
        at_leaf = self.feature == LEAF
        first = np.where(at_leaf, 0, np.arange(nodes) + 1)  # only forwards, so every walk ends
        if not _within(self.child, first, np.where(at_leaf, len(self.leaves), nodes - 1)):
            raise ValueError("a branch leads outside its tree")

    def predict(self, x: Floats) -> Labels:
        labels = np.empty(len(x), np.int64)
        _vote(x, self._steps, self.roots, self.leaves, labels, _NO_SCORES)
        return labels

    def scores(self, x: Floats) -> Floats:
        scores = np.empty((len(x), self.outputs), np.float32)
        _vote(x, self._steps, self.roots, self.leaves, np.empty(len(x), np.int64), scores)
        return scores

    def tensors(self) -> Tensors:
        return {
            "inputs": np.array([self.inputs], np.int32),
            "roots": self.roots,
            "feature": self.feature,
            "threshold": self.threshold,
            "child": self.child,
            "leaves": self.leaves,
        }

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        arrays = (tensors[name] for name in ("roots", "feature", "threshold", "child", "leaves"))
        return cls(int(tensors["inputs"].item()), *arrays)


_NO_SCORES = np.empty((0, 0), np.float32)


def _within(values: NDArray[Any], low: Any, high: Any) -> bool:
    return bool(((values >= low) & (values < high)).all())


@kernel
def _vote(
    x: Floats,
    steps: NDArray[Any],
    roots: NDArray[np.int32],
    leaves: NDArray[np.float64],
    labels: Labels,
    scores: Floats,
) -> None:
    """With no `scores` to fill, a row stops once the trees left could not change its label."""
    trees, classes = len(roots), leaves.shape[1]
    sums = np.empty((min(len(x), BLOCK_ROWS), classes))
    undecided, at = np.empty(len(sums), np.int64), np.empty(LANES, np.uint32)
    for start in range(0, len(x), BLOCK_ROWS):
        rows = waiting = min(BLOCK_ROWS, len(x) - start)
        for row in range(rows):
            undecided[row] = row
            for k in range(classes):
                sums[row, k] = 0
        for first in range(0, trees, LANES):
            lanes, kept = min(LANES, trees - first), 0
            for place in range(waiting):
                row = undecided[place]
                for lane in range(lanes):
                    at[lane] = roots[first + lane]
                _descend(x[start + row], steps, at, lanes)
                best = second = 0.0
                for k in range(classes):
                    total = sums[row, k]
                    for lane in range(lanes):
                        total += leaves[at[lane], k]
                    sums[row, k] = total
                    best, second = max(best, total), max(second, min(best, total))
                if len(scores) or best - second <= trees - first - lanes + _ROUNDING:
                    undecided[kept] = row
                    kept += 1
            waiting = kept
        for row in range(rows):
            label = 0
            for k in range(classes):
                sums[row, k] /= trees
                if sums[row, k] > sums[row, label]:
                    label = k
                if len(scores):
                    scores[start + row, k] = sums[row, k]
            labels[start + row] = label
    for value in x.flat:
        if not np.isfinite(value):
            labels[0] = NOT_FINITE


@kernel
def _descend(row: Floats, steps: NDArray[Any], at: NDArray[np.uint32], lanes: int) -> None:
    """Takes each lane from the root in `at` to its leaf, and leaves there its row of `leaves`."""
    moved = True
    while moved:
        moved = False
        for lane in range(lanes):
            step = steps[at[lane]]
            ahead = np.uint32(step["left"] + np.uint32(row[step["feature"]] > step["threshold"]))
            moved |= bool(ahead != at[lane])
            at[lane] = ahead
    for lane in range(lanes):
        at[lane] = steps[at[lane]]["leaf"]
