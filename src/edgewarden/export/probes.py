"""Made-up rows that exercise a model where an export is likeliest to go wrong."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgewarden.models.dense import Dense
from edgewarden.models.model import Floats, Model, Predictor
from edgewarden.models.trees import LEAF, Trees

Ranges = NDArray[np.float64]  # (features, 2): the lowest and highest value of each

ROWS = 4000  # of each kind of probe
BISECTIONS = 6  # close enough to the boundary to matter, and far enough that ties stay rare
MAX_TREE_WALKS = 20_000_000  # past this many, a large forest is probed at a sample of its splits


def ranges_of(model: Model) -> Ranges:
    """As in training; or, for a model that was put together by hand, as its numbers suggest."""
    predictor = model.predictor
    if model.ranges:
        return np.array(model.ranges, np.float64)
    if isinstance(predictor, Dense):
        return np.asarray(
            predictor.mean[:, None] + predictor.scale[:, None] * np.array([-4.0, 4.0])
        )
    ranges = np.tile([-1.0, 1.0], (predictor.inputs, 1))
    if isinstance(predictor, Trees):
        for feature in np.unique(predictor.feature[predictor.feature != LEAF]):
            limits = predictor.threshold[predictor.feature == feature]
            ranges[feature] += limits.min(), limits.max()
    return ranges


def probe_rows(predictor: Predictor, ranges: Ranges) -> Floats:
    random = np.random.default_rng(1)
    typical = typical_rows(predictor, ranges, random)
    beyond = ranges + np.diff(ranges) * [-1, 1]
    parts = [typical, wide_rows(predictor, ranges, random), wide_rows(predictor, beyond, random)]
    if isinstance(predictor, Trees):
        return np.vstack([*parts, at_thresholds(predictor, ranges, random)])
    return np.vstack([*parts, near_boundary(predictor, np.vstack(parts[:2]), random)])


def typical_rows(predictor: Predictor, ranges: Ranges, random: Generator) -> Floats:
    """Heavy-tailed about the training mean where the model knows it, and else uniform."""
    low, high = ranges.T
    if not isinstance(predictor, Dense):
        return random.uniform(low, high, (ROWS, len(low))).astype(np.float32)
    rows = predictor.mean + predictor.scale * random.standard_t(4, (ROWS, len(low)))
    return np.asarray(np.clip(rows, low, high), np.float32)


def wide_rows(predictor: Predictor, ranges: Ranges, random: Generator) -> Floats:
    """Typical rows with a few features moved anywhere in their range, its ends included."""
    rows = typical_rows(predictor, ranges, random)
    low, high = ranges.T
    anywhere = low + (high - low) * random.uniform(-0.2, 1.2, rows.shape).clip(0, 1)
    moved = random.random(rows.shape) < min(0.5, 3 / len(low))
    return np.asarray(np.where(moved, anywhere, rows), np.float32)


def near_boundary(predictor: Predictor, rows: Floats, random: Generator) -> Floats:
    """Points close to where the class changes, on lines between rows of different classes."""
    labels = predictor.predict(rows)
    evenly = 1 / np.bincount(labels)[labels]
    one, other = random.choice(len(rows), (2, ROWS // 2), p=evenly / evenly.sum())
    differ = labels[one] != labels[other]
    inside, outside, label = rows[one[differ]], rows[other[differ]], labels[one[differ]]
    for _ in range(BISECTIONS):
        middle = inside / 2 + outside / 2
        same = (predictor.predict(middle) == label)[:, None]
        inside, outside = np.where(same, middle, inside), np.where(same, outside, middle)
    return np.asarray(inside)


def at_thresholds(forest: Trees, ranges: Ranges, random: Generator) -> Floats:
    """For each split, a row that reaches it exactly at its threshold, and one just above."""
    share = MAX_TREE_WALKS / len(forest.roots) / len(forest.feature)
    nodes = forest.roots
    rows = typical_rows(forest, ranges, random)[np.arange(len(nodes)) % ROWS]
    probes = [rows[:0]]
    while len(nodes):
        is_split = forest.feature[nodes] != LEAF
        nodes, rows = nodes[is_split], rows[is_split]
        tested, limits = (np.arange(len(nodes)), forest.feature[nodes]), forest.threshold[nodes]
        # A threshold lies inside what the splits above it allow, so these still reach the node.
        left, right = rows.copy(), rows.copy()
        left[tested], right[tested] = limits, np.nextafter(limits, np.float32(np.inf))
        rows = np.vstack([left, right])
        nodes = np.concatenate([forest.child[nodes], forest.child[nodes] + 1])
        probes.append(rows[random.random(len(rows)) < share])
    return np.vstack(probes)
