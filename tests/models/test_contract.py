"""What holds for every kind of model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import blob_split

import edgewarden
from edgewarden.export.quantization import quantize
from edgewarden.training.fitting import Fit, assemble, fit
from edgewarden.training.options import TrainOptions

SPLIT = blob_split(rows=900)
X = SPLIT.test.x


@pytest.fixture(
    scope="module",
    params=[
        "mlp:8",
        "logistic",
        "tree",
        "forest",
        "knn",
        "svm",
        "int8",
        pytest.param("ann", marks=pytest.mark.deep),
    ],
)
def model(request):
    arch = "mlp:8" if request.param == "int8" else request.param
    options = TrainOptions(arch=arch, strategy="direct", epochs=8 if arch == "ann" else None)
    model = assemble("lorawan", fit(SPLIT, options), SPLIT, seed=0)
    if request.param == "int8":
        predictor = quantize(model.predictor, np.array(model.ranges), SPLIT.train.x)
        return assemble("lorawan", Fit(predictor, arch), SPLIT, seed=0)
    return model


def test_it_learns(model):
    assert model.origin.test.macro_f1 > 0.9


def test_scores_are_probabilities_that_agree_with_the_labels(model):
    scores = model.scores(X)
    assert scores.shape == (len(X), 3)
    assert scores.min() >= 0
    np.testing.assert_allclose(scores.sum(axis=1), 1, atol=1e-3)
    np.testing.assert_array_equal(scores[np.arange(len(X)), model.predict(X)], scores.max(axis=1))


def test_the_file_holds_the_whole_model(model, tmp_path):
    edgewarden.save(model, tmp_path / "a.ewm")
    loaded = edgewarden.load(tmp_path / "a.ewm")
    np.testing.assert_array_equal(loaded.scores(X), model.scores(X))
    for name in ("detector", "arch", "features", "classes", "parameters", "ranges"):
        assert getattr(loaded, name) == getattr(model, name)
    assert loaded.origin.test == model.origin.test
    assert loaded.origin.holds_training_rows == (model.arch in ("knn", "svm"))


def test_every_form_of_input_gives_the_same_labels(model):
    expected = model.predict(X)
    shuffled = {name.upper(): X[:, k] for k, name in reversed(list(enumerate(model.features)))}
    frozen = X.copy()
    frozen.flags.writeable = False
    forms = (X.tolist(), X.astype(float), np.asfortranarray(X), frozen)
    for form in (*forms, pl.DataFrame(shuffled), pd.DataFrame(shuffled)):
        np.testing.assert_array_equal(model.predict(form), expected)
    np.testing.assert_array_equal([model.predict(row[None])[0] for row in X[:20]], expected[:20])


def test_no_rows_give_no_labels(model):
    assert model.predict(X[:0]).shape == (0,)
    assert model.scores(X[:0]).shape == (0, 3)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_value_that_is_not_finite_is_named(model, value):
    x = X.copy()
    x[70, 1] = value
    for call in (model.predict, model.scores):
        with pytest.raises(edgewarden.InputError, match=r"Row 70 .* altitude"):
            call(x)


@pytest.mark.parametrize("x", [X[0], X[:, :2], X[None], [["a", "b", "c"]]])
def test_input_of_the_wrong_shape_or_type_is_refused(model, x):
    with pytest.raises(edgewarden.InputError):
        model.predict(x)
