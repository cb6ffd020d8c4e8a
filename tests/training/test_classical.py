import subprocess
import sys

import numpy as np
import pytest
from samples import uneven_examples, uneven_split
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from edgewarden.errors import InputError
from edgewarden.models.file import save_model
from edgewarden.training.classical import fit_classical
from edgewarden.training.fitting import CLASSICAL_ARCHS, NEURAL_ARCHS, assemble, fit
from edgewarden.training.options import TrainOptions
from edgewarden.training.tuning.spaces import PAPER_SETTINGS


def both(arch, estimator, classes, **settings):
    """Ours and scikit-learn's, fitted alike, and rows that neither has seen."""
    train = uneven_examples(300, classes)
    ours = fit_classical(arch, train.x, train.y, classes, settings, 0)
    theirs = make_pipeline(StandardScaler(), estimator(**settings))
    return ours, theirs.fit(train.x.astype(float), train.y), uneven_examples(500, classes, seed=1).x


@pytest.mark.parametrize("classes", [2, 4])
def test_logistic_scores_are_scikit_learns(classes):
    ours, theirs, x = both("logistic", LogisticRegression, classes, C=3.0)
    np.testing.assert_allclose(ours.scores(x), theirs.predict_proba(x.astype(float)), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
def test_svm_labels_are_scikit_learns_wherever_a_class_wins_all_its_duels(kernel, classes):
    ours, theirs, x = both("svm", SVC, classes, kernel=kernel, C=20.0, gamma=0.6)
    decisions = theirs.decision_function(x.astype(float))
    clear = decisions.max(axis=1) > classes - 1.5 if classes > 2 else np.ones(len(x), bool)
    assert clear.mean() > 0.95
    assert np.array_equal(ours.predict(x)[clear], theirs.predict(x.astype(float))[clear])


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "manhattan"])
@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_knn_scores_are_scikit_learns(metric, weights):
    settings = {"n_neighbors": 5, "metric": metric, "weights": weights}
    ours, theirs, x = both("knn", KNeighborsClassifier, 4, **settings)
    x = np.concatenate([x, uneven_examples(300, 4).x])  # at a distance of zero from themselves
    np.testing.assert_allclose(ours.scores(x), theirs.predict_proba(x.astype(float)), atol=1e-4)


@pytest.mark.parametrize("arch", CLASSICAL_ARCHS)
@pytest.mark.parametrize("kept", [(0, 3), (1, 2, 3)])
def test_a_class_that_training_lacks_keeps_its_column_and_is_never_predicted(arch, kept):
    table = uneven_examples(200, 4)
    train = table.take(np.isin(table.y, kept))
    settings = PAPER_SETTINGS[arch] | ({"n_estimators": 5} if arch == "forest" else {})
    predictor = fit_classical(arch, train.x, train.y, 4, settings, 0)
    assert set(predictor.predict(table.x)) == set(kept)
    assert (predictor.predict(train.x) == train.y).mean() > 0.9
    np.testing.assert_allclose(predictor.scores(table.x).sum(axis=1), np.ones(200), atol=1e-5)


def test_one_label_is_refused_in_words():
    with pytest.raises(InputError, match="needs two"):
        fit_classical(
            "svm", uneven_examples(9).x, np.zeros(9, np.int64), 3, PAPER_SETTINGS["svm"], 0
        )


@pytest.mark.deep
def test_all_seven_learn_any_table_and_run_with_no_training_library(tmp_path):
    split, expected = uneven_split(), []
    for arch in CLASSICAL_ARCHS + NEURAL_ARCHS:
        model = assemble("lorawan", fit(split, TrainOptions(arch=arch, epochs=6)), split, 42)
        assert model.origin.test.accuracy > 0.85, arch
        save_model(model, tmp_path / f"{len(expected)}.ewm")
        expected.append(model.predict(split.test.x).tolist())
    np.save(tmp_path / "x.npy", split.test.x)
    script = """
import pathlib, sys, numpy
from edgewarden.models.file import load_model
models = [load_model(path) for path in sorted(pathlib.Path().glob("*.ewm"))]
print([model.predict(numpy.load("x.npy")).tolist() for model in models])
assert not {"torch", "sklearn", "onnx"} & set(sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == str(expected)
