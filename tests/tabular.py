"""A small labelled table, for the tests of the trainers."""

import numpy as np

from edgewarden.training.examples import Examples
from edgewarden.training.splits import split_by_group


def blobs(rows=600, classes=3, seed=0, groups=20):
    """Overlapping classes, in features of very different sizes."""
    random = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    x = random.normal(size=(rows, 4)) + 3.5 * np.eye(4)[y]
    return Examples(
        x=(x * [1, 1e3, 1e-2, 1e6] + [0, 5e4, 0, 1e8]).astype(np.float32),
        y=y,
        groups=random.integers(0, groups, rows),
        features=("a", "b", "c", "d"),
        classes=tuple("wxyz"[:classes]),
    )


def blob_split(**shape):
    return split_by_group(blobs(**shape), 0, "device")
