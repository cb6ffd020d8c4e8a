"""Each kind of model as an ONNX graph from raw input to `scores` and `label`."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import onnx
from onnx import TensorProto, helper

from edgewarden.models.dense import Dense
from edgewarden.models.model import Predictor
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.models.quantized import ACTIVATION_MAX, INT32_MAX, Quantized
from edgewarden.models.trees import LEAF, Trees
from edgewarden.training.onnx_builder import IR_VERSION, OPSET, Builder

ML_OPSET = 3

# What the graph takes: rows of raw features; pictures of any size; or its own input, unchanged.
Entry = Literal["rows", "photos", "own"]


def to_onnx(predictor: Predictor, takes: Entry) -> onnx.ModelProto:
    add = Builder()
    source = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", predictor.inputs])
    versions = {"": OPSET}
    ir_version = IR_VERSION
    if isinstance(predictor, Dense):
        scores = ranking = add("Softmax", _dense(add, predictor))
    elif isinstance(predictor, Quantized):
        scores, ranking = _quantized(add, predictor)
    elif isinstance(predictor, Trees):
        scores = ranking = _trees(add, predictor)
        versions["ai.onnx.ml"] = ML_OPSET
    else:
        assert isinstance(predictor, OnnxModel)
        inner = onnx.compose.add_prefix(onnx.load_from_string(predictor.onnx_bytes), "model/")
        source = _graph(add, inner.graph, predictor, takes)
        scores = ranking = inner.graph.output[0].name
        versions = {opset.domain: opset.version for opset in inner.opset_import}
        ir_version = inner.ir_version
    add("Identity", scores, into="scores")
    add("ArgMax", ranking, into="label", axis=1, keepdims=0)
    outputs = [
        helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["rows", predictor.outputs]),
        helper.make_tensor_value_info("label", TensorProto.INT64, ["rows"]),
    ]
    return helper.make_model(
        helper.make_graph(add.nodes, "edgewarden", [source], outputs, add.constants),
        opset_imports=[helper.make_opsetid(*version) for version in versions.items()],
        ir_version=ir_version,
        producer_name="edgewarden",
    )


def _dense(add: Builder, dense: Dense) -> str:
    value = add("Mul", add("Sub", "x", dense.mean), 1 / dense.scale)
    for depth, (weight, bias) in enumerate(zip(dense.weights, dense.biases, strict=True)):
        value = add("Gemm", add("Relu", value) if depth else value, weight, bias)
    return value


def _quantized(add: Builder, model: Quantized) -> tuple[str, str]:
    """The scores, and the logits, which are the same integers as in C."""
    scaled = add("Round", add("Mul", add("Cast", "x", to=TensorProto.DOUBLE), model.input_scales))
    value = add("Clip", scaled, float(-INT32_MAX), float(INT32_MAX))
    floors = np.split(model.floors.astype(np.float64), np.cumsum(model.widths))
    steps = np.split(0.5 ** model.shifts.astype(np.float64), np.cumsum(model.widths))
    # Doubles hold these integers exactly, and every runtime can multiply matrices of them.
    for weight, floor, step in zip(model.weights, floors, steps, strict=False):
        value = add("Floor", add("Mul", add("Sub", value, floor), step))
        value = add("Clip", value, 0.0, float(ACTIVATION_MAX))
        value = add("MatMul", value, add("Cast", weight.T, to=TensorProto.DOUBLE))
    logits = add("Sub", value, floors[len(model.weights)])
    unit = -math.log(model.decay / 65536) / 2**model.gap_shift
    return add("Cast", add("Softmax", add("Mul", logits, unit)), to=TensorProto.FLOAT), logits


def _trees(add: Builder, forest: Trees) -> str:
    """As a regressor of the probabilities: runtimes differ on classifiers with two classes."""
    nodes, at_leaf = np.arange(len(forest.feature)), forest.feature == LEAF
    roots = np.sort(forest.roots)
    tree = np.searchsorted(roots, nodes, "right") - 1
    place, left = nodes - roots[tree], np.where(at_leaf, 0, forest.child - roots[tree])
    leaf, target = np.nonzero(forest.leaves[forest.child[at_leaf]])
    leaf = nodes[at_leaf][leaf]
    sums = add(
        "TreeEnsembleRegressor",
        "x",
        domain="ai.onnx.ml",
        n_targets=forest.outputs,
        nodes_treeids=tree.tolist(),
        nodes_nodeids=place.tolist(),
        nodes_modes=np.where(at_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=np.maximum(forest.feature, 0).tolist(),
        nodes_values=forest.threshold.tolist(),
        nodes_truenodeids=left.tolist(),
        nodes_falsenodeids=np.where(at_leaf, 0, left + 1).tolist(),
        target_treeids=tree[leaf].tolist(),
        target_nodeids=place[leaf].tolist(),
        target_ids=target.tolist(),
        target_weights=forest.leaves[forest.child[leaf], target].tolist(),
    )
    return add("Div", sums, np.float32(len(roots)))


def _graph(
    add: Builder, inner: onnx.GraphProto, graph: OnnxModel, takes: Entry
) -> onnx.ValueInfoProto:
    """Adds the stored graph, and returns the input that now leads to it."""
    entry = inner.input[0]
    element = entry.type.tensor_type.elem_type
    shape: Sequence[int | str] = graph.input_shape
    if takes == "photos":
        add("Cast", _resized(add, *graph.input_shape[:2]), into=entry.name, to=element)
        shape = ("height", "width", graph.input_shape[2])
    elif takes == "rows":
        add("Reshape", "x", np.array([-1, *shape]), into=entry.name)
        shape = (graph.inputs,)
    else:
        add("Identity", "x", into=entry.name)
    add.nodes += inner.node
    add.constants += inner.initializer
    return helper.make_tensor_value_info("x", element, ["rows", *shape])


def _resized(add: Builder, height: int, width: int) -> str:
    """Pillow's bilinear resize: across, then down, rounding to whole levels after each."""
    pixels = add("Transpose", add("Cast", "x", to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    for sizes in (
        add("Concat", add("Shape", pixels, end=3), np.array([width]), axis=0),
        add("Concat", add("Shape", pixels, end=2), np.array([height, width]), axis=0),
    ):
        pixels = add("Resize", pixels, "", "", sizes, mode="linear", antialias=1, exclude_outside=1)
        pixels = add("Floor", add("Add", pixels, np.float32(0.5)))
    return add("Transpose", pixels, perm=[0, 2, 3, 1])
