"""Logistic regression, SVM, kNN, tree and forest: fitted by scikit-learn, run without it."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from edgewarden.errors import InputError
from edgewarden.models.dense import Dense
from edgewarden.models.model import Floats, Labels, Predictor
from edgewarden.models.trees import LEAF, Trees
from edgewarden.training.classical_graphs import knn_graph, svm_graph

# The sleep paper's caps. A solver that reaches its cap is judged by its score, like any other.
LOGISTIC_ITERATIONS = 3_000
SVM_ITERATIONS = 100_000
UNSEEN_CLASS_LOGIT = -1e9


def fit_classical(
    arch: str, x: Floats, labels: Labels, classes: int, settings: Mapping[str, Any], seed: int
) -> Predictor:
    """`settings` has scikit-learn's names. A class that `labels` lacks is never predicted."""
    if arch == "tree":
        tree = DecisionTreeClassifier(**settings, random_state=seed).fit(x, labels)
        return as_trees([tree], tree.classes_, classes)
    if arch == "forest":
        forest = RandomForestClassifier(**settings, random_state=seed, n_jobs=-1).fit(x, labels)
        return as_trees(forest.estimators_, forest.classes_, classes)
    scaler = StandardScaler()
    scaled = scaler.fit_transform(x.astype(np.float64))
    if arch == "knn":
        return knn_graph(scaler, x, labels, classes, **settings)
    if len(np.unique(labels)) < 2:
        raise InputError(f"Every training row has one label, and {arch} needs two. Add another.")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if arch == "svm":
            svm = SVC(**settings, max_iter=SVM_ITERATIONS, random_state=seed)
            return svm_graph(scaler, x, svm.fit(scaled, labels), classes)
        linear = LogisticRegression(**settings, max_iter=LOGISTIC_ITERATIONS, random_state=seed)
        return _as_dense(scaler, linear.fit(scaled, labels), classes)


def _as_dense(scaler: StandardScaler, linear: LogisticRegression, classes: int) -> Dense:
    weights = np.zeros((linear.n_features_in_, classes), np.float32)
    biases = np.full(classes, UNSEEN_CLASS_LOGIT, np.float32)
    biases[linear.classes_] = 0
    scored = linear.classes_[-len(linear.coef_) :]  # of two classes, only the second has weights
    weights[:, scored], biases[scored] = linear.coef_.T, linear.intercept_
    return Dense(scaler.mean_, scaler.scale_, [weights], [biases])


def as_trees(estimators: Sequence[DecisionTreeClassifier], seen: Labels, classes: int) -> Trees:
    """`seen` holds the classes that training had, out of `classes`."""
    roots, parts = [0], []
    for estimator in estimators:
        tree = estimator.tree_
        splits = np.flatnonzero(tree.children_left >= 0)
        # Each pair of children side by side. A parent's pair comes before its children's pairs.
        order = np.r_[0, np.c_[tree.children_left[splits], tree.children_right[splits]].ravel()]
        child = np.zeros(tree.node_count, np.int64)
        child[splits] = roots[-1] + 1 + 2 * np.arange(len(splits))
        columns = (tree.feature, tree.threshold, child, tree.value[:, 0])
        parts.append([column[order] for column in columns])
        roots.append(roots[-1] + tree.node_count)
    feature, exact, child, values = (np.concatenate(column) for column in zip(*parts, strict=True))
    at_leaf = feature < 0
    distinct, child[at_leaf] = np.unique(values[at_leaf], axis=0, return_inverse=True)
    leaves = np.zeros((len(distinct), classes))
    leaves[:, seen] = distinct
    # Rounded down, a float32 threshold parts float32 values exactly where the float64 one does.
    threshold = exact.astype(np.float32)
    threshold = np.where(threshold > exact, np.nextafter(threshold, -np.inf), threshold)
    feature[at_leaf], threshold[at_leaf] = LEAF, 0
    inputs = estimators[0].n_features_in_
    return Trees(inputs, np.array(roots[:-1]), feature, threshold, child, leaves)
