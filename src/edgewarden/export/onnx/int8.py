"""A network's weights as int8, with one scale for each output channel.

Activations stay in float: quantizing them costs small mobile networks much of their accuracy.
A runtime turns the weights back into floats once, when it loads the graph.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgewarden.export.rounding import WEIGHT_MAX
from edgewarden.models.onnx_model import OnnxModel

MIN_WEIGHTS = 1024  # a smaller tensor saves little, and a first layer's errors spread furthest


def with_int8_weights(graph: OnnxModel, min_weights: int = MIN_WEIGHTS) -> OnnxModel:
    """Weights that are already stored as int8 stay as they are."""
    model = onnx.load_from_string(graph.onnx_bytes)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    restoring = []
    for node in model.graph.node:
        if node.op_type not in ("Conv", "Gemm", "MatMul") or node.input[1] not in stored:
            continue
        tensor = stored.pop(name := node.input[1])
        weight = numpy_helper.to_array(tensor)
        if tensor.data_type != TensorProto.FLOAT or weight.size < min_weights:
            continue
        transposed = any(setting.name == "transB" and setting.i for setting in node.attribute)
        channel = 0 if node.op_type == "Conv" or transposed else weight.ndim - 1
        others = tuple(axis for axis in range(weight.ndim) if axis != channel)
        scale = np.maximum(np.abs(weight).max(axis=others, keepdims=True) / WEIGHT_MAX, 1e-30)
        whole = np.rint(weight / scale).astype(np.int8)
        tensor.CopyFrom(numpy_helper.from_array(whole, f"{name}/int8"))
        model.graph.initializer.append(numpy_helper.from_array(scale, f"{name}/scale"))
        restoring += [
            helper.make_node("Cast", [f"{name}/int8"], [f"{name}/whole"], to=TensorProto.FLOAT),
            helper.make_node("Mul", [f"{name}/whole", f"{name}/scale"], [name]),
        ]
    for node in restoring[::-1]:
        model.graph.node.insert(0, node)
    return OnnxModel(model.SerializeToString(), graph.parameters)


def with_float_weights(graph: OnnxModel) -> OnnxModel:
    """The same network with any int8 weights multiplied out, as converters for NPUs expect."""
    model = onnx.load_from_string(graph.onnx_bytes)
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    nodes = []
    for node in model.graph.node:
        operands = [values[name] for name in node.input if name in values]
        constant = len(operands) == len(node.input)
        if constant and node.op_type == "Cast" and node.attribute[0].i == TensorProto.FLOAT:
            values[node.output[0]] = operands[0].astype(np.float32)
        elif constant and node.op_type == "Mul":
            values[node.output[0]] = np.asarray(operands[0] * operands[1])
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    weights = [numpy_helper.from_array(values[name], name) for name in values if name in used]
    plain = helper.make_graph(nodes, "float", model.graph.input, model.graph.output, weights)
    model.graph.CopyFrom(plain)
    return OnnxModel(model.SerializeToString(), graph.parameters)
