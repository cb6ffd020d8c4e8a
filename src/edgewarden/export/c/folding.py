"""Constant folding: a feature that is always 0 moves into the first layer's biases."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgewarden.models.dense import Dense
from edgewarden.models.model import Model
from edgewarden.models.quantized import ACTIVATION_MAX, INT32_MAX, Quantized


def without_zeros(model: Model, always_zero: Collection[str]) -> Model:
    """A model that answers as this one does when those features are 0. Trees keep them."""
    kept = np.array([name not in always_zero for name in model.features])
    predictor = model.predictor
    if kept.all() or not kept.any() or not isinstance(predictor, Dense | Quantized):
        return model
    return replace(
        model,
        features=tuple(name for name in model.features if name not in always_zero),
        ranges=tuple(one for one, keep in zip(model.ranges, kept, strict=False) if keep),
        predictor=(
            _dense(predictor, kept) if isinstance(predictor, Dense) else _quantized(predictor, kept)
        ),
    )


def _dense(dense: Dense, kept: NDArray[np.bool_]) -> Dense:
    (first, *later), (bias, *biases) = dense.weights, dense.biases
    bias = bias - (dense.mean / dense.scale)[~kept] @ first[~kept]
    return Dense(dense.mean[kept], dense.scale[kept], [first[kept], *later], [bias, *biases])


def _quantized(whole: Quantized, kept: NDArray[np.bool_]) -> Quantized:
    (first, *later), floors = whole.weights, whole.floors.astype(np.int64)
    zeros = np.flatnonzero(~kept)
    scaled = (-floors[zeros] >> whole.shifts[zeros]).clip(0, ACTIVATION_MAX)
    floors[whole.inputs :][: len(first)] -= first[:, zeros] @ scaled
    return Quantized(
        whole.input_scales[kept],
        [first[:, kept], *later],
        np.delete(floors, zeros).clip(-INT32_MAX, INT32_MAX).astype(np.int32),
        np.delete(whole.shifts, zeros),
        whole.gap_shift,
        whole.decay,
    )
