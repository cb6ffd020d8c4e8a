"""A trained model: its predictor, what the inputs and outputs mean, and where it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgewarden.errors import InputError

Floats = NDArray[np.float32]
Labels = NDArray[np.int64]
Tensors = dict[str, NDArray[Any]]

FLOAT32 = np.dtype(np.float32)
NOT_FINITE = -1  # the label that a predictor gives to a row with NaN or infinity in it
CHECKED_ROWS = 8192  # at a time, as a mask of all the rows takes longer to allocate than to fill


class Predictor(Protocol):
    """One kind of model. Its input is raw features, C-contiguous float32, of the right width."""

    kind: ClassVar[str]

    @property
    def inputs(self) -> int: ...

    @property
    def outputs(self) -> int: ...

    @property
    def parameters(self) -> int: ...

    def predict(self, x: Floats) -> Labels:
        """Class indices, or NOT_FINITE in the first place if any value is not finite."""

    def scores(self, x: Floats) -> Floats:
        """Class probabilities, (rows, classes). The values of `x` are finite."""

    def tensors(self) -> Tensors: ...

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> Self:
        """Raises ValueError or KeyError for tensors that would be unsafe to run."""


class ClassMetrics(msgspec.Struct, frozen=True):
    rows: int
    precision: float
    recall: float
    f1: float
    false_positive_rate: float
    auc: float | None  # None where the class is absent, or the only one


class Metrics(msgspec.Struct, frozen=True, omit_defaults=True):
    rows: int
    accuracy: float
    macro_f1: float
    macro_auc: float | None
    per_class: dict[str, ClassMetrics]
    confusion: list[list[int]]  # [truth][prediction], in the order of `per_class`
    incidents: dict[str, Any] = {}  # where a row is a whole clip: delays and false alarms

    def to_dict(self) -> dict[str, Any]:
        """Plain numbers, lists and dicts, as `evaluate --json` prints them."""
        return dict(msgspec.to_builtins(self))


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    data_digest: str = ""
    split: str = ""  # in words
    seed: int = 0
    strategy: str = "direct"
    test: Metrics | None = None
    holds_training_rows: bool = False  # kNN and SVM
    card: str = ""  # what it was trained on, under which terms, and where it fails
    training: dict[str, Any] = {}  # hyperparameters and the like


@dataclass(frozen=True, kw_only=True, eq=False)
class Model:
    detector: str
    arch: str
    features: tuple[str, ...]  # empty where the input is an image
    classes: tuple[str, ...]
    predictor: Predictor
    auxiliary: Mapping[str, Predictor] = field(default_factory=dict)  # more networks, by role
    settings: Mapping[str, Any] = field(default_factory=dict)  # preprocessing and thresholds
    ranges: tuple[tuple[float, float], ...] = ()  # each feature's span in training
    origin: Origin = field(default_factory=Origin)

    @property
    def parameters(self) -> int:
        """Those of the main network, which is the one that `arch` names."""
        return self.predictor.parameters

    def predict(self, x: Any) -> Labels:
        """The class index for each row of raw features: a 2-D array, or a data frame."""
        rows = self._rows(x)
        labels = self.predictor.predict(rows)
        if len(labels) and labels[0] == NOT_FINITE:
            self._check_finite(rows)
        return labels

    def scores(self, x: Any) -> Floats:
        """The probability of each class for each row, in the order of `classes`."""
        return self.predictor.scores(self.finite_rows(x))

    def finite_rows(self, x: Any) -> Floats:
        """An array, or a data frame's columns by name, as the predictor takes them."""
        rows = self._rows(x)
        self._check_finite(rows)
        return rows

    def _rows(self, x: Any) -> Floats:
        if type(x) is not np.ndarray and hasattr(x, "columns"):
            x = self._named_columns(x)
        try:
            rows = np.ascontiguousarray(x, FLOAT32)
        except (TypeError, ValueError) as error:
            raise InputError(f"Features must be numbers: {error}.") from error
        if rows.ndim != 2 or rows.shape[1] != self.predictor.inputs:
            raise InputError(
                f"Expected an array of shape (rows, {self.predictor.inputs}), got {rows.shape}. "
                "The model's `features` gives the order of the columns."
            )
        # Numba would compile every kernel again for a read-only array, as Polars gives.
        return rows if rows.flags.writeable else rows.copy()

    def _named_columns(self, frame: Any) -> Any:
        names = {str(name).strip().lower(): name for name in frame.columns}
        if missing := [name for name in self.features if name.lower() not in names]:
            raise InputError(
                f"The data frame has no column {missing[0]}, which this model needs. "
                f"Found: {', '.join(names)}."
            )
        return frame[[names[name.lower()] for name in self.features]].to_numpy()

    def _check_finite(self, rows: Floats) -> None:
        starts = range(0, len(rows), CHECKED_ROWS)
        if not all(np.isfinite(rows[at : at + CHECKED_ROWS]).all() for at in starts):
            row, column = np.argwhere(~np.isfinite(rows))[0]
            name = self.features[column] if self.features else f"column {column}"
            raise InputError(f"Row {row} has {rows[row, column]} for {name}. Drop or fill it.")


def softmax(logits: NDArray[np.floating[Any]]) -> Floats:
    powers = logits - logits.max(axis=1, keepdims=True)
    np.exp(powers, out=powers)
    powers /= powers.sum(axis=1, keepdims=True)
    return np.asarray(powers, FLOAT32)
