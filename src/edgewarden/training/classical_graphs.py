"""SVM and kNN as ONNX graphs, built on one matrix product with the stored rows.

They compute in float64: neighbouring reports of a mote differ in the seventh digit of their
cosine, and an SVM's decision is a small difference of sums of large coefficients.
"""

from itertools import combinations

import numpy as np
from onnx import TensorProto, helper
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from edgewarden.models.model import Floats, Labels
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.training.onnx_builder import IR_VERSION, OPSET, Builder

TINY = 1e-30  # in place of a zero that would be divided by
HUGE = 1e30  # a margin that no duel reaches


def _standardised(node: Builder, scaler: StandardScaler, rows: str | Floats) -> str:
    """For stored rows the runtime does this once, as it loads, so the file holds float32."""
    wide = node("Cast", rows, to=TensorProto.DOUBLE)
    return node("Div", node("Sub", wide, scaler.mean_), scaler.scale_)


def _finished(node: Builder, scores: str, inputs: int, classes: int, parameters: int) -> OnnxModel:
    node("Cast", scores, into="scores", to=TensorProto.FLOAT)
    source, result = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", width])
        for name, width in (("input", inputs), ("scores", classes))
    )
    graph = helper.make_graph(node.nodes, "edgewarden", [source], [result], node.constants)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    return OnnxModel(model.SerializeToString(), parameters)


def svm_graph(scaler: StandardScaler, x: Floats, svm: SVC, classes: int) -> OnnxModel:
    """A class's logit is its worst margin against another class.

    The class that wins all its duels has the only positive logit, so the label is that of
    scikit-learn's vote. Where no class does, the narrowest loser is chosen.
    """
    node = Builder()
    rows, vectors = (
        _standardised(node, scaler, "input"),
        _standardised(node, scaler, x[svm.support_]),
    )
    if svm.kernel == "rbf":
        kernel = node("Exp", node("Mul", _squared_distances(node, rows, vectors), -svm.gamma))
    else:
        kernel = node("MatMul", rows, node("Transpose", vectors))
    if svm.kernel == "poly":
        kernel = node("Pow", node("Mul", kernel, svm.gamma), float(svm.degree))

    owner = np.repeat(np.arange(len(svm.classes_)), svm.n_support_)
    duels = list(combinations(range(len(svm.classes_)), 2))
    coefficients = np.zeros((len(owner), len(duels)))
    sides = np.zeros((len(duels), classes, classes))  # a duel's decision, as each side's margin
    for duel, (i, j) in enumerate(duels):
        coefficients[owner == i, duel] = svm.dual_coef_[j - 1, owner == i]
        coefficients[owner == j, duel] = svm.dual_coef_[i, owner == j]
        sides[duel, svm.classes_[i], svm.classes_[j]] = -1 if len(duels) == 1 else 1
    sides -= sides.transpose(0, 2, 1)
    no_duel = np.where(sides.any(axis=0), 0.0, HUGE)
    no_duel[~np.isin(np.arange(classes), svm.classes_)] = -HUGE
    decisions = node("Add", node("MatMul", kernel, coefficients), svm.intercept_)
    margins = node("MatMul", decisions, sides.reshape(len(duels), -1))
    margins = node("Add", node("Reshape", margins, [-1, classes, classes]), no_duel)
    scores = node("Softmax", node("ReduceMin", margins, [2], keepdims=0))
    return _finished(
        node, scores, x.shape[1], classes, svm.support_vectors_.size + svm.dual_coef_.size
    )


def knn_graph(
    scaler: StandardScaler,
    x: Floats,
    labels: Labels,
    classes: int,
    *,
    n_neighbors: int,
    weights: str,
    metric: str,
) -> OnnxModel:
    """The scores are those of scikit-learn's KNeighborsClassifier with these arguments."""
    node = Builder()
    rows, known = _standardised(node, scaler, "input"), _standardised(node, scaler, x)
    nearest = min(n_neighbors, len(x))
    if metric == "cosine":
        cosines = node("MatMul", _unit(node, rows), node("Transpose", _unit(node, known)))
        closest, neighbours = node.top_k(cosines, nearest, largest=True)
        distances = node("Sub", 1.0, closest)
    elif metric == "euclidean":
        squares = _squared_distances(node, rows, known)
        closest, neighbours = node.top_k(squares, nearest, largest=False)
        distances = node("Sqrt", node("Max", closest, 0.0))
    else:
        blocks = _manhattan_distances(node, rows, known, x.shape[1])
        distances, neighbours = node.top_k(blocks, nearest, largest=False)
    their_labels = node("Gather", labels.astype(np.int32), neighbours)
    votes = node("Gather", np.eye(classes), their_labels)  # (rows, neighbours, classes)
    if weights == "distance":
        votes = node("Div", votes, node("Unsqueeze", node("Max", distances, TINY), [2]))
    totals = node("ReduceSum", votes, [1], keepdims=0)
    scores = node("Div", totals, node("ReduceSum", totals, [1]))
    return _finished(node, scores, x.shape[1], classes, x.size + len(labels))


def _unit(node: Builder, rows: str) -> str:
    return node("Div", rows, node("Max", node("Sqrt", node("ReduceSumSquare", rows, [1])), TINY))


def _squared_distances(node: Builder, rows: str, known: str) -> str:
    products = node("MatMul", rows, node("Transpose", node("Mul", known, -2.0)))
    known_squares = node("ReduceSumSquare", known, [1], keepdims=0)
    return node("Add", node("Add", products, known_squares), node("ReduceSumSquare", rows, [1]))


def _manhattan_distances(node: Builder, rows: str, known: str, features: int) -> str:
    """A feature at a time, since (rows, known rows, features) at once can take gigabytes."""
    total: str | float = 0.0
    for feature in range(features):
        column = node("Gather", rows, [feature], axis=1)
        gaps = node("Abs", node("Sub", column, node("Gather", known, feature, axis=1)))
        total = node("Add", total, gaps)
    return str(total)
