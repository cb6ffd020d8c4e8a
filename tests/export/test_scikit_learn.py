import numpy as np
import onnxruntime
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, RobustScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import edgewarden
from edgewarden import InputError, StudentClassifier
from edgewarden.export.agreement import MismatchError

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = load_wine(return_X_y=True)
CLASSIFIERS = [
    DecisionTreeClassifier(random_state=0),
    RandomForestClassifier(7, random_state=0),
    LogisticRegression(),
    MLPClassifier((6, 4), max_iter=60, random_state=0),
    StudentClassifier("mlp:4", random_state=0),
]


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=lambda one: type(one).__name__)
@pytest.mark.parametrize(
    ("scaler", "classes"),
    [("passthrough", 3), (StandardScaler(), 2), (MinMaxScaler(), 3), (RobustScaler(), 3)],
)
def test_the_export_answers_as_the_estimator_does(classifier, scaler, classes, tmp_path):
    estimator = clone(make_pipeline(scaler, classifier)).fit(X, Y % classes)
    result = edgewarden.export_model(
        estimator, tmp_path, to="onnx", data=X if classes > 2 else None
    )
    assert "as the estimator does" in result.passed[0]
    session = onnxruntime.InferenceSession(tmp_path / "ew_table.onnx")
    assert (session.run(["label"], {"x": np.float32(X)})[0] == estimator.predict(X)).all()


def test_the_c_has_the_frames_names_and_is_checked(program, tmp_path):
    program("cc")
    wine = load_wine(as_frame=True)
    tree = DecisionTreeClassifier().fit(wine.data, wine.target_names[wine.target])
    assert edgewarden.export_model(tree, tmp_path, data=wine.data, name="wine").checked
    header = (tmp_path / "wine.h").read_text()
    assert "WINE_FEATURE_MALIC_ACID" in header
    assert "WINE_CLASS_CLASS_2" in header


def test_an_estimator_that_answers_otherwise_writes_nothing(tmp_path):
    class Reversed(LogisticRegression):
        def predict_proba(self, X):
            return super().predict_proba(X)[:, ::-1]

    with pytest.raises(MismatchError):
        edgewarden.export_model(Reversed().fit(X, Y), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (lambda: DecisionTreeClassifier(), "not fitted"),
        (lambda: 7, "fitted estimator"),
        (lambda: SVC().fit(X, Y), "SVC.* cannot be exported"),
        (lambda: MLPClassifier(2, "tanh", max_iter=1).fit(X, Y), "ReLU"),
        (lambda: make_pipeline(Normalizer(), LogisticRegression()).fit(X, Y), "Normalizer"),
        (lambda: DecisionTreeClassifier().fit(X, np.c_[Y, Y]), "several outputs"),
    ],
)
def test_what_has_no_exact_form_is_refused(estimator, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        edgewarden.export_model(estimator(), tmp_path)
