"""One epoch of Adam on a packed dense model, for the loss in `distillation`."""

from typing import Any

import numpy as np

from edgewarden.jit import inlined, kernel
from edgewarden.models.dense import forward, new_block
from edgewarden.models.model import Floats, Labels
from edgewarden.models.simd import LANES, if_greater, load, maximum, prefetch, splat, store, total

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8  # Adam's usual constants

# A training row is [features..., weight, label, soft targets...], so a shuffle touches it once.
WEIGHT, LABEL, SOFT = 0, 1, 2
_CACHE_LINE_FLOATS = 16


@inlined
def _exp(x: Any) -> Any:
    """e^x for x <= 0, within 1e-5, as (e^(x / 32))^32."""
    t = maximum(x, -30) * (1 / 32)
    power = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120)))))
    for _ in range(5):
        power = power * power
    return power


@inlined
def _softmax(block: Floats, temperature: float, out: Floats) -> None:
    first_logit = len(block) - len(out)
    top = load(block, first_logit)
    for k in range(1, len(out)):
        top = maximum(top, load(block, first_logit + k))
    sum_ = splat(0)
    for k in range(len(out)):
        store(out, k, _exp((load(block, first_logit + k) - top) * (1 / temperature)))
        sum_ = sum_ + load(out, k)
    share = 1 / sum_
    for k in range(len(out)):
        store(out, k, load(out, k) * share)


@inlined
def _backward(packed: Floats, block: Floats, errors: Floats, gradient: Floats) -> None:
    """Add to the gradient, given the loss's slope at each logit at the bottom of `errors`."""
    end_unit, end_weight = len(block), len(packed)
    for layer in range(int(packed[0]) - 1, 0, -1):
        below, width = int(packed[layer]), int(packed[layer + 1])
        first_unit, first_weight = end_unit - width, end_weight - width * (below + 1)
        for unit in range(width):
            error, at = load(errors, first_unit + unit), first_weight + unit * (below + 1)
            for source in range(below):
                slope = total(error * load(block, first_unit - below + source))
                gradient[np.uint64(at + source)] += slope
            gradient[at + below] += total(error)
        for source in range(below if layer > 1 else 0):
            error = splat(0)
            for unit in range(width):
                weight = packed[np.uint64(first_weight + unit * (below + 1) + source)]
                error = error + load(errors, first_unit + unit) * weight
            place = first_unit - below + source
            store(errors, place, if_greater(load(block, place), 0, error, 0))
        end_unit, end_weight = first_unit, first_weight


@kernel
def add_gradient(
    packed: Floats, table: Floats, rows: Labels, alpha: float, temperature: float, gradient: Floats
) -> None:
    """Add the gradient of the loss summed over these rows of the table."""
    inputs, outputs = int(packed[1]), int(packed[int(packed[0])])
    block, errors = new_block(packed), new_block(packed)
    taught = np.zeros((table.shape[1] - inputs, LANES), np.float32)
    chances = np.empty((outputs, LANES), np.float32)
    first_logit, width = len(block) - outputs, table.shape[1]
    for start in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - start)
        for lane in range(count):
            # A large table is beyond the cache, and its shuffled rows cannot be foreseen.
            coming = rows[min(start + lane + LANES, len(rows) - 1)] * width
            for place in range(coming, coming + width - 1, _CACHE_LINE_FLOATS):
                prefetch(table, place)
            prefetch(table, coming + width - 1)
            row = np.uint64(rows[start + lane])
            for column in range(inputs):
                block[column, lane] = table[row, column]
            for column in range(len(taught)):
                taught[column, lane] = table[row, np.uint64(inputs + column)]
        block[:inputs, count:] = 0
        taught[WEIGHT, count:] = 0
        forward(packed, block)
        weight, label = load(taught, WEIGHT), load(taught, LABEL)
        _softmax(block, 1.0, chances)
        for k in range(outputs):
            truth = if_greater((label - k) * (label - k), 0, 0, 1)
            store(errors, first_logit + k, (load(chances, k) - truth) * weight * alpha)
        if len(taught) > SOFT:
            _softmax(block, temperature, chances)
            for k in range(outputs):
                gap = (load(chances, k) - load(taught, SOFT + k)) * weight
                error = load(errors, first_logit + k) + gap * ((1 - alpha) * temperature)
                store(errors, first_logit + k, error)
        _backward(packed, block, errors, gradient)


@kernel
def run_epoch(
    packed: Floats,
    moments: Floats,  # (2, parameters)
    steps: int,
    table: Floats,
    order: Labels,
    batch_rows: int,
    alpha: float,
    temperature: float,
    learning_rate: float,
    l2: float,
) -> int:
    """Update `packed` and `moments` in place, and return the count of steps so far."""
    gradient = np.zeros_like(packed)
    first = len(packed) - moments.shape[1]
    weights, slopes, mean, square = packed[first:], gradient[first:], moments[0], moments[1]
    for start in range(0, len(order), batch_rows):
        rows = order[start : start + batch_rows]
        add_gradient(packed, table, rows, alpha, temperature, gradient)
        steps += 1
        rate = np.float32(learning_rate * np.sqrt(1 - BETA2**steps) / (1 - BETA1**steps))
        per_row, decay = np.float32(1 / len(rows)), np.float32(l2)
        for i in range(len(weights)):
            # The offset keeps a dead unit's moments from decaying into slow denormal numbers.
            slope = (slopes[i] + decay * weights[i]) * per_row + np.float32(1e-15)
            mean[i] += np.float32(1 - BETA1) * (slope - mean[i])
            square[i] += np.float32(1 - BETA2) * (slope * slope - square[i])
            weights[i] -= rate * mean[i] / (np.sqrt(square[i]) + np.float32(EPSILON))
            slopes[i] = 0
    return steps
