"""From a float dense model to its int8 form.

ReLU commutes with scaling, so every unit may have a scale of its own, which the next layer's
weights absorb. The scales are chosen to fill the int8 range, and the weights are rounded so that
their errors cancel on rows near the decision boundary.
"""

import math

import numpy as np
from numpy.typing import NDArray

from edgewarden.export.probes import Ranges, near_boundary, typical_rows, wide_rows
from edgewarden.models.dense import Dense
from edgewarden.models.model import Floats
from edgewarden.models.quantized import ACTIVATION_MAX, INT32_MAX, Quantized

Doubles = NDArray[np.float64]

WEIGHT_MAX = 127
WEIGHT_SUM_MAX = 10_000  # of one unit's magnitudes: its sum and its bias then fit 32 bits
DEVIATIONS_COVERED = 16  # an attack can lie further out than anything seen in training
HEADROOM = 2.0  # over the span of a feature, and over the largest activation that probes reach
MAX_COARSENING = 16  # how much resolution an input may give up to make its weights larger
GAINS = np.linspace(1.0, 0.6, 48)  # shares of the int8 range to try for each unit
DAMPING = 0.02  # keeps the rounding sound on rows whose features are correlated another way
LOGIT_STEP = 1 / 128  # the integer softmax then lies within 0.005 of the float one
MAX_CALIBRATION_ROWS = 20_000


def quantize(dense: Dense, ranges: Ranges, rows: Floats | None = None) -> Quantized:
    """Real `rows` sharpen the rounding. Without them, probes stand in."""
    random = np.random.default_rng(0)
    if rows is None:
        rows = typical_rows(dense, ranges, random)
    elif len(rows) > MAX_CALIBRATION_ROWS:
        rows = rows[random.choice(len(rows), MAX_CALIBRATION_ROWS, replace=False)]
    values = np.vstack([rows, near_boundary(dense, rows, random)]).astype(np.float64)
    attention = 1.001 - dense.scores(values.astype(np.float32)).max(axis=1)

    layers = _raw_layers(dense)
    low, high = _covered(dense, ranges)
    extremes = wide_rows(dense, np.stack([low, high], axis=1), random).astype(np.float64)
    finest = HEADROOM * (high - low) / ACTIVATION_MAX
    input_scales, shift = _input_units(_balanced(finest, layers[0][0]), finest, low, high)
    step = 2.0**shift / input_scales
    floor = np.rint((low + high) / 2 * input_scales - 2.0**shift * ACTIVATION_MAX / 2)
    # The value that an activation of 0 stands for: the middle of the inputs that give it.
    origin = (floor + (2.0**shift - 1) / 2) / input_scales
    weights, floors, shifts = [], [floor], [shift]

    for depth, (weight, bias) in enumerate(layers):
        is_last = depth == len(layers) - 1
        levels = (values - origin) / step
        centre = np.average(levels, axis=0, weights=attention)
        spread = np.atleast_2d(np.cov(levels.T, aweights=attention, ddof=0))
        whole, unit = _rounded(weight * step, spread, shared_unit=is_last)
        # Exact at the centre, so that rounding the weights does not move the mean.
        floor = whole @ centre - (weight @ (origin + step * centre) + bias) / unit
        weights.append(whole.astype(np.int8))
        if is_last:
            # A class so far behind that its floor is cut here can never win, before or after.
            limit = INT32_MAX - np.abs(whole).sum(axis=1) * ACTIVATION_MAX
            floors.append(np.clip(np.rint(floor - floor.min()), 0, limit))
            break
        values = np.maximum(values @ weight.T + bias, 0)
        extremes = np.maximum(extremes @ weight.T + bias, 0)
        largest = np.maximum(extremes.max(axis=0), values.max(axis=0))
        finest = np.maximum(HEADROOM * largest / ACTIVATION_MAX, unit)
        shift = _shifts(_balanced(finest, layers[depth + 1][0]), finest, unit)
        step, origin = 2.0**shift * unit, np.zeros(len(unit))
        floors.append(np.rint(floor - (2.0**shift - 1) / 2))
        shifts.append(shift)

    gap_shift = int(np.clip(math.floor(math.log2(2 * LOGIT_STEP / unit[0])), 0, 31))
    decay = round(math.exp(-unit[0] * 2**gap_shift) * 65536)
    return Quantized(
        input_scales,
        weights,
        np.clip(np.concatenate(floors), -INT32_MAX, INT32_MAX).astype(np.int32),
        np.concatenate(shifts).astype(np.uint8),
        gap_shift,
        min(max(decay, 1), 65536 - 256),
    )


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


def _rounded(weight: Doubles, spread: Doubles, shared_unit: bool) -> tuple[Doubles, Doubles]:
    """Whole weights and the value of 1 in each row, with the least error on inputs of this spread.

    Each rounding error is passed on to the weights that are still free, as in GPTQ (Frantar and
    others, 2022).
    """
    sizes = np.abs(weight)
    least = np.maximum(sizes.max(axis=1) / WEIGHT_MAX, sizes.sum(axis=1) / WEIGHT_SUM_MAX)
    least = np.where(least > 0, least, least.max() or 1.0)
    units = (np.full_like(least, least.max()) if shared_unit else least) / GAINS[:, None]
    exact = weight / units[:, :, None]  # (gains, units, inputs)
    spread = spread + np.diag(DAMPING * (spread.diagonal() + spread.diagonal().mean()) + 1e-6)
    carry = np.linalg.cholesky(np.linalg.inv(spread)).T
    whole = exact.copy()
    for i in range(weight.shape[1]):
        nearest = np.clip(np.rint(whole[..., i]), -WEIGHT_MAX, WEIGHT_MAX)
        error = (whole[..., i] - nearest) / carry[i, i]
        whole[..., i + 1 :] -= error[..., None] * carry[i, i + 1 :]
        whole[..., i] = nearest
    errors = (whole - exact) * units[:, :, None]
    if shared_unit:
        errors -= errors.mean(axis=1, keepdims=True)
    cost = ((errors @ spread) * errors).sum(axis=2)
    best = np.full(len(weight), cost.sum(axis=1).argmin()) if shared_unit else cost.argmin(axis=0)
    every = np.arange(len(weight))
    return whole[best, every], units[best, every]
