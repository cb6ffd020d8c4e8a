"""A model held as an ONNX graph: CNNs, the LSTM, SVM and kNN."""

import math
from typing import Any, ClassVar, Self

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from edgewarden.models.model import NOT_FINITE, Floats, Labels, Tensors

BATCH_VALUES = 1 << 20  # input values per run, which bounds the memory that activations take
MAX_BATCH_ROWS = 64  # kNN and SVM build a (rows, training rows) matrix
_INPUT_TYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8}


class OnnxModel:
    """One input (batch, ...) of float32 or uint8. The first output is (batch, classes) scores."""

    kind: ClassVar[str] = "graph"

    def __init__(self, onnx_bytes: bytes, parameters: int) -> None:
        self.onnx_bytes = onnx_bytes
        self.parameters = parameters
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a gateway's other cores have feeds to serve
        options.log_severity_level = 3
        try:
            self._session = onnxruntime.InferenceSession(
                onnx_bytes, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise ValueError(f"its ONNX graph does not load: {error}") from error
        (source,), result = self._session.get_inputs(), self._session.get_outputs()[0]
        self._input_name, self._output_name = source.name, result.name
        self._input_type = _INPUT_TYPES[source.type]
        self.input_shape: tuple[int, ...] = tuple(int(size) for size in source.shape[1:])
        self.inputs = math.prod(self.input_shape)
        self.outputs = int(result.shape[1])

    def scores(self, x: NDArray[Any]) -> Floats:
        """Takes flat rows, or arrays of the graph's own shape and type."""
        batch = np.ascontiguousarray(x, self._input_type).reshape(len(x), *self.input_shape)
        step = min(max(BATCH_VALUES // self.inputs, 1), MAX_BATCH_ROWS)
        scores = np.empty((len(batch), self.outputs), np.float32)
        for at in range(0, len(batch), step):
            feed = {self._input_name: batch[at : at + step]}
            scores[at : at + step] = self._session.run([self._output_name], feed)[0]
        return scores

    def predict(self, x: NDArray[Any]) -> Labels:
        if not np.isfinite(x).all():
            return np.full(len(x), NOT_FINITE)
        return np.asarray(self.scores(x).argmax(axis=1), np.int64)

    def tensors(self) -> Tensors:
        return {
            "onnx": np.frombuffer(self.onnx_bytes, np.uint8),
            "parameters": np.array([self.parameters], np.int64),
        }

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        return cls(tensors["onnx"].tobytes(), int(tensors["parameters"][0]))
