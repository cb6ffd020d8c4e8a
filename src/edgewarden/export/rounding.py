"""Rounding a network's weights together, so that their errors cancel where the class is decided.

Each weight's rounding error is passed on to the weights that are still free, as in GPTQ (Frantar
and others, 2022). Here the error that counts is that of the gap between the two best classes, so
one unit can make up for another, across layers too.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

WEIGHT_MAX = 127
BLOCK_WEIGHTS = 768  # rounded together; the work grows with the square of this
MAX_WEIGHTS = 20_000  # a larger network is beyond small parts, and is rounded to nearest
DAMPING = 0.01  # bounds how far a weight strays, for the sake of rows unlike those seen


@dataclass(frozen=True, eq=False)
class Layer:
    """Yields (weights @ inputs - floors) / divisors, through ReLU unless it is the last."""

    weights: Doubles  # (units, inputs)
    floors: Doubles
    divisors: Doubles


def rounded(layers: list[Layer], rows: Doubles, attention: Doubles) -> list[Layer]:
    """The layers with whole weights, and floors moved to suit. `attention` weighs each row."""
    inputs, slopes = _inputs_and_slopes(layers, rows)
    centres = [np.average(values, axis=0, weights=attention) for values in inputs]
    # A unit is its weights, then its sum at the centre, which need not be whole.
    units = [
        np.column_stack([layer.weights, layer.weights @ centre - layer.floors])
        for layer, centre in zip(layers, centres, strict=True)
    ]
    if sum(layer.weights.size for layer in layers) <= MAX_WEIGHTS:
        terms = [
            np.column_stack([values - centre, np.ones(len(rows))]) * np.sqrt(attention)[:, None]
            for values, centre in zip(inputs, centres, strict=True)
        ]
        for block in _blocks(layers):
            effects = np.hstack([terms[d] * slopes[d][:, [j]] for d, j in block], dtype=np.float32)
            _round_block([units[d][j] for d, j in block], (effects.T @ effects).astype(np.float64))
    whole = [np.rint(part[:, :-1]) for part in units]
    return [
        Layer(weights, weights @ centre - part[:, -1], layer.divisors)
        for layer, weights, part, centre in zip(layers, whole, units, centres, strict=True)
    ]


def _inputs_and_slopes(layers: list[Layer], rows: Doubles) -> tuple[list[Doubles], list[Doubles]]:
    """Each layer's inputs, and how each of its sums moves the gap between the two best classes."""
    inputs = [rows]
    for layer in layers[:-1]:
        inputs.append(np.maximum(inputs[-1] @ layer.weights.T - layer.floors, 0) / layer.divisors)
    order = np.argsort(inputs[-1] @ layers[-1].weights.T - layers[-1].floors, axis=1)
    classes = np.eye(order.shape[1])
    slopes = [classes[order[:, -1]] - classes[order[:, -2:][:, 0]]]
    for depth in reversed(range(len(layers) - 1)):
        through = slopes[0] @ layers[depth + 1].weights / layers[depth].divisors
        slopes.insert(0, through * (inputs[depth + 1] > 0))
    return inputs, slopes


def _blocks(layers: list[Layer]) -> list[list[tuple[int, int]]]:
    """The units, as (layer, place), in groups of about BLOCK_WEIGHTS weights."""
    blocks: dict[int, list[tuple[int, int]]] = {}
    weights = 0
    for depth, layer in enumerate(layers):
        for place, unit in enumerate(layer.weights):
            blocks.setdefault(weights // BLOCK_WEIGHTS, []).append((depth, place))
            weights += len(unit)
    return list(blocks.values())


def _round_block(units: list[Doubles], curvature: Doubles) -> None:
    """Changes the units in place, for the least error under this second derivative."""
    values, ends = np.concatenate(units), np.cumsum([len(unit) for unit in units])
    is_weight = ~np.isin(np.arange(len(values)), ends - 1)
    own = curvature.diagonal()
    # A weight that no row exercises may matter on other rows, so it is held as firmly as most.
    typical = [own[part].mean() if part.any() else 0 for part in (is_weight, ~is_weight)]
    curvature = curvature + np.diag(DAMPING * (own + np.where(is_weight, *typical)) + 1e-9)
    order = np.lexsort((-own, ~is_weight))  # the weightiest first, while most others can make up
    carry = np.linalg.cholesky(np.linalg.inv(curvature[np.ix_(order, order)])).T
    moved = values[order]
    for i in range(is_weight.sum()):
        nearest = min(max(round(moved[i]), -WEIGHT_MAX), WEIGHT_MAX)
        moved[i:] -= (moved[i] - nearest) / carry[i, i] * carry[i, i:]
    values[order] = moved
    for unit, result in zip(units, np.split(values, ends[:-1]), strict=True):
        unit[:] = result
