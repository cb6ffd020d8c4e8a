from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewarden.models.dense import Dense


def random_dense(widths, random):
    return Dense(
        random.normal(size=widths[0]),
        random.uniform(0.5, 2, widths[0]),
        [random.normal(size=shape) / shape[0] ** 0.5 for shape in pairwise(widths)],
        [random.normal(size=width) for width in widths[1:]],
    )


@given(
    st.lists(st.integers(1, 40), min_size=2, max_size=5), st.integers(0, 200), st.integers(0, 99)
)
def test_matches_numpy(widths, rows, seed):
    random = np.random.default_rng(seed)
    dense = random_dense(widths, random)
    x = random.normal(size=(rows, widths[0])).astype(np.float32)
    level = (x - dense.mean) / dense.scale
    for layer, (weights, biases) in enumerate(zip(dense.weights, dense.biases, strict=True)):
        level = (np.maximum(level, 0) if layer else level) @ weights + biases
    np.testing.assert_allclose(dense.logits(x), level, atol=1e-4)
    np.testing.assert_array_equal(dense.predict(x), dense.logits(x).argmax(axis=1))


def test_a_row_gets_the_same_bits_alone_as_in_a_batch():
    random = np.random.default_rng(0)
    dense, x = random_dense([9, 16, 4], random), random.normal(size=(150, 9)).astype(np.float32)
    alone = np.concatenate([dense.scores(row[None]) for row in x])
    np.testing.assert_array_equal(alone, dense.scores(x))


@pytest.mark.parametrize(
    ("hidden", "parameters"), [((64, 32), 2435), ((8,), 59), ((4,), 31), ((2,), 17)]
)
def test_the_papers_parameter_counts(hidden, parameters):
    assert random_dense([3, *hidden, 3], np.random.default_rng(0)).parameters == parameters


def test_layers_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        Dense(np.zeros(3), np.ones(3), [np.ones((4, 2))], [np.ones(2)])
