"""Small models of any shape, for the tests of what exports them."""

from itertools import pairwise

import numpy as np

from edgewarden.models.dense import Dense
from edgewarden.models.model import Model
from edgewarden.training.classical import fit_classical
from edgewarden.training.examples import Examples


def dense(*widths, seed=0):
    """Its features differ by orders of magnitude, and lie far from zero."""
    random = np.random.default_rng(seed)
    scale = 10 ** random.uniform(-2, 3, widths[0])
    weights = [random.normal(size=(n, m)) * 3 / n**0.5 for n, m in pairwise(widths)]
    biases = [random.normal(size=m) for m in widths[1:]]
    return Dense(scale * random.normal(0, 30, widths[0]), scale, weights, biases)


def rows_for(network, rows=4000, seed=1):
    noise = np.random.default_rng(seed).normal(size=(rows, network.inputs))
    return (network.mean + network.scale * noise).astype(np.float32)


def examples(rows=3000, features=3, classes=3, noise=0.1, seed=0):
    """The class is a curved function of the features, with some labels drawn at random."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, features))
    level = x[:, 0] * x[:, -1] + np.abs(x[:, features // 2])
    y = np.argsort(np.argsort(level)) * classes // rows
    y = np.where(random.random(rows) < noise, random.integers(classes, size=rows), y)
    x = (x * 10 ** random.uniform(-1, 2, features)).astype(np.float32)
    return Examples(x=x, y=y, groups=np.arange(rows) % 20, **names(features, classes))


def classical(arch, data=None, **settings):
    data = data or examples()
    needed = {"svm": {"gamma": 0.5}, "knn": {"weights": "uniform", "metric": "euclidean"}}
    settings = needed.get(arch, {}) | settings
    return fit_classical(arch, data.x, data.y, len(data.classes), settings, seed=0)


def names(features, classes):
    return {
        "features": tuple(f"feature {i}" for i in range(features)),
        "classes": ("normal", *(f"attack {i}" for i in range(1, classes))),
    }


def model(predictor, **changes):
    named = names(predictor.inputs, predictor.outputs)
    return Model(
        predictor=predictor, **{"detector": "lorawan", "arch": "made up", **named, **changes}
    )
