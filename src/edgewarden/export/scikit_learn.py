"""A fitted scikit-learn classifier as a model, and the check that the two answer alike."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from edgewarden.errors import InputError
from edgewarden.export.agreement import ROUNDING, require_same
from edgewarden.export.probes import probe_rows, ranges_of
from edgewarden.models.dense import Dense
from edgewarden.models.model import Model, Predictor
from edgewarden.models.trees import LEAF, Trees
from edgewarden.training.classical import as_trees
from edgewarden.training.examples import Examples

Doubles = NDArray[np.float64]

_SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
_FAR = 2.0**40  # from zero, so that rounding does not hide the slope of a scaler with a large mean
_SUPPORTED = (
    "Give a decision tree, a random forest, a logistic regression, an MLP with ReLU or a "
    "StudentClassifier, alone or after a scaler that does not clip."
)


def as_model(estimator: Any) -> Model:
    """The estimator as a model on raw input."""
    try:
        check_is_fitted(estimator)
    except (NotFittedError, TypeError) as error:
        raise InputError(f"Expected a model, or a fitted estimator: {error}") from error
    if isinstance(estimator, GridSearchCV | RandomizedSearchCV):
        estimator = estimator.best_estimator_
    steps = (
        [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
    )
    *scalers, classifier = (step for step in steps if step not in (None, "passthrough"))
    for scaler in scalers:
        if not isinstance(scaler, _SCALERS) or getattr(scaler, "clip", False):
            raise InputError(f"{scaler} cannot be exported. {_SUPPORTED}")
    mean, scale = _scaling(scalers, classifier.n_features_in_)
    arch, predictor = _predictor(classifier, mean, scale)
    names = getattr(estimator, "feature_names_in_", [f"x{i}" for i in range(predictor.inputs)])
    classes = tuple(map(str, classifier.classes_))
    return Model(
        detector="table", arch=arch, features=tuple(names), classes=classes, predictor=predictor
    )


def check(estimator: Any, model: Model, examples: Examples | None) -> str:
    """Raises unless the two agree on the probes and the examples. Returns a sentence."""
    rows = probe_rows(model.predictor, ranges_of(model))
    rows = rows if examples is None else np.vstack([rows, examples.x])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        scores = estimator.predict_proba(rows.astype(np.float64))
    answers = model.predict(rows), model.scores(rows)
    require_same("The converted model", answers, (scores.argmax(axis=1), scores), ROUNDING)
    return f"The model answers as the estimator does on {len(rows):,} rows."


def _scaling(scalers: list[Any], width: int) -> tuple[Doubles, Doubles]:
    """Any chain of scalers is (x - mean) / scale."""
    ends = np.outer([0, _FAR], np.ones(width))
    for scaler in reversed(scalers):
        ends = scaler.inverse_transform(ends)
    return ends[0], (ends[1] - ends[0]) / _FAR


def _predictor(classifier: Any, mean: Doubles, scale: Doubles) -> tuple[str, Predictor]:
    if getattr(classifier, "n_outputs_", 1) > 1 and not isinstance(classifier, MLPClassifier):
        raise InputError(f"{classifier} has several outputs, and an export has one label.")
    if isinstance(own := getattr(classifier, "model_", None), Model):
        return own.arch, _on_raw_input(own.predictor, mean, scale)
    if isinstance(
        classifier, DecisionTreeClassifier | RandomForestClassifier | ExtraTreesClassifier
    ):
        each, count = getattr(classifier, "estimators_", [classifier]), len(classifier.classes_)
        trees = as_trees(each, np.arange(count), count)
        return "forest" if len(each) > 1 else "tree", _on_raw_input(trees, mean, scale)
    if isinstance(classifier, LogisticRegression):
        weights, biases = [classifier.coef_.T], [classifier.intercept_]
    elif isinstance(classifier, MLPClassifier) and classifier.activation == "relu":
        weights, biases = list(classifier.coefs_), list(classifier.intercepts_)
    else:
        raise InputError(f"{classifier} cannot be exported. {_SUPPORTED}")
    if len(biases[-1]) > 1 and getattr(classifier, "out_activation_", "") == "logistic":
        raise InputError(f"{classifier} has several outputs, and an export has one label.")
    if len(biases[-1]) == 1:  # of two classes, only the second has a logit
        weights[-1], biases[-1] = np.pad(weights[-1], ((0, 0), (1, 0))), np.pad(biases[-1], (1, 0))
    hidden = ",".join(str(len(layer)) for layer in biases[:-1])
    dense = Dense(mean.astype(np.float32), scale.astype(np.float32), weights, biases)
    return f"mlp:{hidden}" if hidden else "logistic", dense


def _on_raw_input(predictor: Predictor, mean: Doubles, scale: Doubles) -> Predictor:
    """Takes the scaling into the model."""
    if isinstance(predictor, Dense):
        mean, scale = mean + scale * predictor.mean, scale * predictor.scale
        layers = predictor.weights, predictor.biases
        return Dense(mean.astype(np.float32), scale.astype(np.float32), *layers)
    if not isinstance(predictor, Trees):
        raise InputError(f"This StudentClassifier's architecture cannot be exported. {_SUPPORTED}")
    # Each threshold becomes the greatest float32 that, scaled and rounded, still goes left.
    mean, scale = mean[predictor.feature], scale[predictor.feature]
    limit = predictor.threshold
    edge = (limit.astype(np.float64) + np.nextafter(limit, np.float32(np.inf))) / 2
    raw = np.nextafter((mean + scale * edge).astype(np.float32), np.float32(np.inf))
    for _ in range(3):
        goes_right = ((raw - mean) / scale).astype(np.float32) > limit
        raw = np.where(goes_right, np.nextafter(raw, np.float32(-np.inf)), raw)
    raw[predictor.feature == LEAF] = 0
    return Trees(
        predictor.inputs, predictor.roots, predictor.feature, raw, predictor.child, predictor.leaves
    )
