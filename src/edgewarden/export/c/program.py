"""A model as C: which kernel it needs, the tables for that kernel, and the space they take."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.export.c.tree_table import TreeTable
from edgewarden.export.quantization import decimal_scales
from edgewarden.models.dense import Dense
from edgewarden.models.model import Floats, Labels, Predictor
from edgewarden.models.quantized import CERTAIN, Quantized, fixed_point
from edgewarden.models.trees import LEAF, Trees

CPredictor = Dense | Quantized | Trees

# What a firmware that calls both functions takes beside its tables, on whichever board needs
# more: start-up code, the kernel and the compiler's arithmetic routines. Tests hold these
# against real binaries.
CODE_BYTES = {"dense": 2100, "quantized": 1200, "float trees": 1520, "integer trees": 1100}
BYTES_PER_HIDDEN_LAYER = 160
WIDE_COUNTER_BYTES = 160  # where features, units or branches are too many to count in a byte


@dataclass(frozen=True)
class Step:
    """One layer's loop. `source` and `target` are places in the array of activations."""

    inputs: int
    units: int
    source: int
    target: int
    weight: int  # the place of its first weight
    unit: int  # and of its first floor


@dataclass(frozen=True, eq=False)
class Program:
    predictor: CPredictor
    integer: bool  # takes fixed point and gives integer scores

    @cached_property
    def input_scales(self) -> NDArray[np.float64] | None:
        predictor = self.predictor
        if isinstance(predictor, Quantized):
            return predictor.input_scales
        if not (self.integer and isinstance(predictor, Trees)):
            return None
        largest, splits = np.zeros(predictor.inputs), predictor.feature != LEAF
        np.maximum.at(largest, predictor.feature[splits], np.abs(predictor.threshold[splits]))
        # Room for values far beyond the last threshold, which would wrap in the caller's hands.
        return decimal_scales(64 * largest)

    @property
    def score_type(self) -> np.dtype:
        return np.dtype((np.uint16 if self.integer else np.float32, (self.predictor.outputs,)))

    def encode(self, x: Floats) -> NDArray[Any]:
        """Raw rows as the C takes them."""
        return x if self.input_scales is None else fixed_point(x, self.input_scales)

    def python_answers(self, inputs: NDArray[Any]) -> tuple[Labels, Floats]:
        """The labels and probabilities that the C must give for these encoded rows."""
        if isinstance(self.predictor, Quantized):
            scores = self.predictor.integer_scores(inputs)
            return scores.argmax(axis=1), np.asarray(scores / CERTAIN, np.float32)
        if self.input_scales is not None:
            inputs = (inputs / self.input_scales).astype(np.float32)
        return self.predictor.predict(inputs), self.predictor.scores(inputs)

    @cached_property
    def tables(self) -> dict[str, Any]:
        """The constant arrays, by their names in the kernel's template."""
        predictor = self.predictor
        if isinstance(predictor, Trees):
            return {"table": self._trees.whole, "pruned": self._trees.pruned}
        if isinstance(predictor, Quantized):
            weights, floors, shifts = predictor.flat_weights, predictor.floors, predictor.shifts
            return {"weights": weights, "floors": floors, "shifts": shifts}
        scaler = np.column_stack([predictor.mean, 1 / predictor.scale])
        layers = map(
            np.column_stack, zip(predictor.biases, (w.T for w in predictor.weights), strict=True)
        )
        return {"parameters": np.concatenate([part.ravel() for part in (scaler, *layers)])}

    @property
    def table_bytes(self) -> int:
        return sum(memoryview(table).nbytes for table in self.tables.values())

    @property
    def flash_bytes(self) -> int:
        """An upper bound for the whole of the smallest firmware, on either board."""
        if isinstance(self.predictor, Trees):
            code = CODE_BYTES["integer trees" if self.integer else "float trees"]
            is_wide = self._trees.tag_bytes > 1 or self._trees.skip_bytes > 2
            return self.table_bytes + code + WIDE_COUNTER_BYTES * is_wide
        return layered_flash_bytes(self.predictor.widths, self.integer)

    @property
    def array_ram_bytes(self) -> int:
        """An upper bound for the arrays that one call needs, the caller's included."""
        predictor = self.predictor
        workspace = 0 if isinstance(predictor, Trees) else self.kernel_values["workspace"]
        return 4 * (predictor.inputs + int(workspace) + 2 * predictor.outputs)

    @cached_property
    def kernel_values(self) -> dict[str, Any]:
        """What the kernel's template needs beside the tables."""
        predictor = self.predictor
        if isinstance(predictor, Trees):
            return _tree_values(self._trees)
        values = _layer_values(predictor.widths)
        if isinstance(predictor, Quantized):
            return values | {"gap_shift": predictor.gap_shift, "decay": predictor.decay}
        return values

    @cached_property
    def _trees(self) -> TreeTable:
        assert isinstance(self.predictor, Trees)
        return TreeTable(self.predictor, self.input_scales)


def program_for(predictor: Predictor, int8: bool) -> Program | None:
    """None where the kind has no C form. A dense model is quantized before it comes here."""
    if not isinstance(predictor, CPredictor):
        return None
    return Program(
        predictor, isinstance(predictor, Quantized) or (int8 and isinstance(predictor, Trees))
    )


def layered_flash_bytes(widths: tuple[int, ...], integer: bool) -> int:
    """`Program.flash_bytes` for a dense model, which its shape settles before it is trained."""
    weights = sum(n * m for n, m in pairwise(widths))
    tables = weights + 5 * sum(widths) if integer else 4 * (weights + sum(widths) + widths[0])
    code = CODE_BYTES["quantized" if integer else "dense"]
    code += WIDE_COUNTER_BYTES * (sum(widths) >= 256)
    return tables + code + BYTES_PER_HIDDEN_LAYER * (len(widths) - 2)


def _layer_values(widths: tuple[int, ...]) -> dict[str, Any]:
    # Layers take turns at the two ends of one array, which then holds only the widest pair.
    workspace = max([widths[0], *map(sum, pairwise(widths[:-1]))])
    places = [workspace - width if depth % 2 else 0 for depth, width in enumerate(widths)]
    weights = [0, *accumulate(n * m for n, m in pairwise(widths))]
    units = list(accumulate(widths))
    *hidden, last = (
        Step(widths[d], widths[d + 1], places[d], places[d + 1], weights[d], units[d])
        for d in range(len(widths) - 1)
    )
    return {
        "hidden": hidden,
        "last": last,
        "workspace": workspace,
        "index_type": _counter_type(max(widths)),
        "unit_type": _counter_type(sum(widths)),
    }


def _tree_values(table: TreeTable) -> dict[str, Any]:
    forest = table.forest
    return {
        "trees": len(forest.roots),
        "tag_bytes": table.tag_bytes,
        "tag_type": f"uint{8 * table.tag_bytes}_t",
        "skip_bytes": table.skip_bytes,
        "split_bytes": table.tag_bytes + 4 + table.skip_bytes,
        "vote": table.vote,
        "per_vote": np.float32(1 / (table.vote * len(forest.roots))),
        "vote_shift": max((table.vote * len(forest.roots)).bit_length() - 16, 0),
        "more_moves": table.more_moves,
        "mixed": table.mixed,
        "negative_thresholds": bool((forest.threshold[forest.feature != LEAF] < 0).any()),
    }


def _counter_type(largest: int) -> str:
    """Bytes are faster and smaller on an 8-bit part."""
    return "uint_fast8_t" if largest < 256 else "unsigned"
