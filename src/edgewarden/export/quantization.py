"""From a float dense model to its int8 form.

ReLU commutes with scaling, so every unit may have a scale of its own, which the next layer's
weights absorb. The scales are chosen to fill the int8 range.
"""

import math
from itertools import pairwise

import numpy as np
from numpy.random import Generator

from edgewarden.export.probes import Ranges, near_boundary, typical_rows, wide_rows
from edgewarden.export.rounding import WEIGHT_MAX, Doubles, Layer, rounded
from edgewarden.models.dense import Dense
from edgewarden.models.model import Floats
from edgewarden.models.quantized import ACTIVATION_MAX, INT32_MAX, Quantized

WEIGHT_SUM_MAX = 10_000  # of one unit's magnitudes: its sum and its bias then fit 32 bits
DEVIATIONS_COVERED = 16  # an attack can lie further out than anything seen in training
HEADROOM = 2.0  # over the span of a feature, and over the largest activation that probes reach
MAX_COARSENING = 16  # how much resolution an input may give up to make its weights larger
LOGIT_STEP = 1 / 128  # the integer softmax then lies within 0.005 of the float one
CLOSE_CALLS = 6000  # the most real rows that the rounding looks at
PROBE_SHARE = 0.1  # of the attention, beside real rows: the board will meet other rows too


def quantize(dense: Dense, ranges: Ranges, rows: Floats | None = None, seed: int = 0) -> Quantized:
    """Real `rows` sharpen the rounding. Without them, probes stand in."""
    random = np.random.default_rng(seed)
    values, attention = _close_calls(dense, ranges, rows, random)
    raw = _raw_layers(dense)
    low, high = _covered(dense, ranges)
    extremes = np.vstack([wide_rows(dense, np.stack([low, high], axis=1), random), values])

    finest = HEADROOM * (high - low) / ACTIVATION_MAX
    input_scales, input_shifts = _input_units(_balanced(finest, raw[0][0]), finest, low, high)
    divisors = 2.0**input_shifts
    input_floors = np.rint((low + high) / 2 * input_scales - divisors * ACTIVATION_MAX / 2)
    # An activation stands for origin + step * level, the middle of the values that give that level.
    origin, step = (input_floors + (divisors - 1) / 2) / input_scales, divisors / input_scales
    levels = (values - origin) / step

    layers = []
    for (weight, bias), (next_weight, _) in pairwise(raw):
        unit = _weight_units(weight * step)
        extremes = np.maximum(extremes @ weight.T + bias, 0)
        finest = np.maximum(HEADROOM * extremes.max(axis=0) / ACTIVATION_MAX, unit)
        divisors = 2.0 ** _shifts(_balanced(finest, next_weight), finest, unit)
        layers.append(
            Layer(weight * step / unit[:, None], -(weight @ origin + bias) / unit, divisors)
        )
        origin, step = np.zeros(len(unit)), divisors * unit
    weight, bias = raw[-1]
    logit_unit = _weight_units(weight * step).max()
    floors = -(weight @ origin + bias) / logit_unit
    layers.append(Layer(weight * step / logit_unit, floors, np.ones(len(bias))))

    *hidden, last = rounded(layers, levels, attention)
    # A class so far behind that its floor is cut here can never win, before or after.
    limit = INT32_MAX - np.abs(last.weights).sum(axis=1) * ACTIVATION_MAX
    floors = np.concatenate(
        [
            input_floors,
            *(layer.floors - (layer.divisors - 1) / 2 for layer in hidden),  # shifts round down
            np.minimum(last.floors - last.floors.min(), limit),
        ]
    )
    shifts = np.concatenate([input_shifts, *(np.log2(layer.divisors) for layer in hidden)])
    return Quantized(
        input_scales,
        [layer.weights.astype(np.int8) for layer in (*hidden, last)],
        np.clip(np.rint(floors), -INT32_MAX, INT32_MAX).astype(np.int32),
        shifts.astype(np.uint8),
        *_softmax_constants(logit_unit),
    )


def _close_calls(
    dense: Dense, ranges: Ranges, rows: Floats | None, random: Generator
) -> tuple[Doubles, Doubles]:
    """Rows on which a small error could change the class, and the attention that each deserves."""
    probes = typical_rows(dense, ranges, random)
    parts = [(np.vstack([probes, near_boundary(dense, probes, random)]), PROBE_SHARE)]
    if rows is not None:
        closest = np.argsort(dense.scores(rows).max(axis=1), kind="stable")[:CLOSE_CALLS]
        parts += [(rows[closest], 1.0), (near_boundary(dense, rows, random), PROBE_SHARE)]
    doubts = [(1.001 - dense.scores(part).max(axis=1), share) for part, share in parts]
    attention = np.concatenate([share * doubt / doubt.sum() for doubt, share in doubts])
    return np.vstack([part for part, _ in parts], dtype=np.float64), attention.astype(np.float64)


def _weight_units(weight: Doubles) -> Doubles:
    """What 1 stands for in each unit's weights."""
    sizes = np.abs(weight)
    least = np.maximum(sizes.max(axis=1) / WEIGHT_MAX, sizes.sum(axis=1) / WEIGHT_SUM_MAX)
    return np.where(least > 0, least, least.max() or 1.0)


def _softmax_constants(logit_unit: float) -> tuple[int, int]:
    gap_shift = min(max(math.floor(math.log2(2 * LOGIT_STEP / logit_unit)), 0), 31)
    decay = round(math.exp(-logit_unit * 2**gap_shift) * 65536)
    return gap_shift, min(max(decay, 1), 65536 - 256)


def decimal_scales(largest: Doubles) -> Doubles:
    """The greatest power of ten by which values up to `largest` still fit 31 bits."""
    return np.asarray(10.0 ** np.minimum(np.floor(np.log10(2**30 / np.maximum(largest, 1))), 9))


def _raw_layers(dense: Dense) -> list[tuple[Doubles, Doubles]]:
    """Each layer as (units, inputs) weights and biases, with the scaler folded into the first."""
    weights = [w.T.astype(np.float64) for w in dense.weights]
    biases = [b.astype(np.float64) for b in dense.biases]
    weights[0] /= dense.scale
    biases[0] -= weights[0] @ dense.mean
    # Softmax ignores what all classes share, so it need not take up any of the range.
    weights[-1] -= (weights[-1].max(axis=0) + weights[-1].min(axis=0)) / 2
    return list(zip(weights, biases, strict=True))


def _covered(dense: Dense, ranges: Ranges) -> tuple[Doubles, Doubles]:
    reach = DEVIATIONS_COVERED * dense.scale.astype(np.float64)
    return np.minimum(ranges[:, 0], dense.mean - reach), np.maximum(
        ranges[:, 1], dense.mean + reach
    )


def _balanced(finest: Doubles, weight: Doubles) -> Doubles:
    """For each input, the step at which its weights are as large as those of the others."""
    sizes = np.abs(weight * finest)
    influence = sizes.max(axis=0)
    floor = max(influence.max() / MAX_COARSENING, np.finfo(np.float64).tiny)
    return np.asarray(finest * np.maximum(influence.max() / np.maximum(influence, floor), 1))


def _shifts(wanted: Doubles, finest: Doubles, unit: Doubles) -> Doubles:
    """The powers of two that take `unit` nearest to `wanted`, and not below `finest`."""
    nearest, least = np.rint(np.log2(wanted / unit)), np.ceil(np.log2(finest / unit) - 1e-9)
    return np.asarray(np.clip(np.maximum(nearest, least), 0, 31))


def _input_units(
    wanted: Doubles, finest: Doubles, low: Doubles, high: Doubles
) -> tuple[Doubles, Doubles]:
    """Powers of ten, as firmware has millivolts and tenths of a dB; and the shifts after them."""
    fitting = decimal_scales(np.maximum(-low, high) + ACTIVATION_MAX * wanted)
    scales = np.minimum(10.0 ** np.maximum(np.ceil(-np.log10(wanted)), 0), fitting)
    return scales, _shifts(wanted, finest, 1 / scales)
