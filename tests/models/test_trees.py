import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier

from edgewarden.models.model import NOT_FINITE
from edgewarden.models.trees import BLOCK_ROWS, LANES, Trees
from edgewarden.training.classical import as_trees


def grow(x, y, trees, **settings):
    forest = RandomForestClassifier(trees, random_state=0, **settings).fit(x, y)
    return forest, as_trees(forest.estimators_, forest.classes_, y.max() + 1)


@pytest.fixture(scope="module")
def small():
    x = np.random.default_rng(0).normal(size=(80, 3)).astype(np.float32)
    return grow(x, (x[:, 0] > 0) + 2 * (x[:, 1] > 0), 3)[1]


@given(st.integers(0, 999), st.integers(1, 2 * LANES + 3), st.sampled_from([1, 4]))
def test_labels_and_scores_are_scikit_learns_even_where_votes_tie(seed, count, leaf_rows):
    random = np.random.default_rng(seed)
    x, y = random.integers(0, 4, (60, 3)).astype(np.float32), random.permutation(60) % 3
    forest, trees = grow(x, y, count, min_samples_leaf=leaf_rows, class_weight="balanced")
    rows = (random.integers(-1, 8, (200, 3)) / 2).astype(np.float32)  # often on a threshold
    assert np.array_equal(trees.predict(rows), forest.predict(rows))
    assert np.array_equal(trees.scores(rows), forest.predict_proba(rows).astype(np.float32))


def test_a_threshold_between_two_adjacent_floats_parts_them():
    x = (2.0**24 + 2 * np.arange(40, dtype=np.float32))[:, None]  # as in a cumulative counter
    y = np.arange(40) % 2
    assert np.array_equal(grow(x, y, 1, bootstrap=False)[1].predict(x), y)


def test_stopping_early_changes_no_label_in_any_block():
    random = np.random.default_rng(1)
    x = random.normal(size=(2 * BLOCK_ROWS + 7, 4)).astype(np.float32)
    y = (x[:, 0] + random.normal(0, 0.5, len(x)) > 0).astype(int)
    forest, trees = grow(x[:300], y[:300], 6 * LANES)
    assert np.array_equal(trees.predict(x), forest.predict(x))
    assert [trees.predict(row[None])[0] for row in x[-50:]] == list(forest.predict(x[-50:]))


def test_no_rows_give_no_labels(small):
    assert small.predict(np.empty((0, 3), np.float32)).shape == (0,)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_flagged(small, value):
    x = np.zeros((5, 3), np.float32)
    x[3, 0] = value
    assert small.predict(x)[0] == NOT_FINITE


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("child", 0),  # a loop
        ("child", 10**6),
        ("feature", 3),
        ("feature", -2),
        ("roots", -1),
        ("roots", 10**6),
        ("threshold", np.nan),
        ("leaves", 2.0),
        ("leaves", np.nan),
        ("inputs", 0),
    ],
)
def test_arrays_that_would_lead_the_kernel_astray_are_refused(small, name, value):
    tensors = {key: array.copy() for key, array in small.tensors().items()}
    assert Trees.from_tensors(tensors).parameters == small.parameters
    tensors[name].flat[0] = value
    with pytest.raises(ValueError, match=r"tree|leaf|threshold"):
        Trees.from_tensors(tensors)
