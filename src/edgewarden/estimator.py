"""The trainer as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from edgewarden.models.model import Floats, Model, Origin
from edgewarden.training.examples import Examples
from edgewarden.training.fitting import DEFAULT_TEACHER, fit
from edgewarden.training.options import Strategy, TrainOptions
from edgewarden.training.splits import Split

VALIDATION_SHARE = 0.15
MIN_ROWS_TO_HOLD_OUT = 500  # a smaller validation part would stop training at random


class StudentClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A small model for a microcontroller, trained directly or distilled from a teacher.

    It scales its own input, and stops early on a share of the rows that it holds out.

    Args:
        arch: The student, such as "mlp:8", "mlp:32,16" or "logistic".
        strategy: "direct", "hard" or "soft" distillation; or None, for the best validated.
        teacher: The teacher's architecture, such as "mlp:64,32" or "forest".
        alpha: The weight of the ground truth in soft distillation.
        temperature: The temperature of soft distillation.
        epochs: The most epochs to train for.
        random_state: The same seed gives the same model.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        model_: The fitted `Model`, for `save` and `export_model`.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> StudentClassifier(strategy="soft", random_state=0).fit(X, y).predict(X[::50]).tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        arch: str = "mlp:32",
        *,
        strategy: Strategy | None = "direct",
        teacher: str = DEFAULT_TEACHER,
        alpha: float = 0.5,
        temperature: float = 3.0,
        epochs: int = 100,
        random_state: Any = None,
    ) -> None:
        self.arch = arch
        self.strategy = strategy
        self.teacher = teacher
        self.alpha = alpha
        self.temperature = temperature
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on rows `X` with labels `y`. Rows of one of the `groups` are held out together."""
        x, labels = validate_data(self, X, y, dtype=np.float32, order="C", force_writeable=True)
        check_classification_targets(labels)
        check_consistent_length(x, groups)
        self.classes_, indices = np.unique(labels, return_inverse=True)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(x.shape[1])])
        examples = Examples(
            x=x,
            y=indices,
            groups=np.arange(len(x)) if groups is None else column_or_1d(groups),
            features=tuple(names),
            classes=tuple(map(str, self.classes_)),
            raw_columns=True,
        )
        choices = self.get_params()
        seed = int(check_random_state(choices.pop("random_state")).randint(2**31))
        fitted = fit(_held_out(examples, seed), TrainOptions(**choices, seed=seed))
        self.model_ = Model(
            detector="table",
            arch=fitted.arch,
            features=examples.features,
            classes=examples.classes,
            predictor=fitted.predictor,
            ranges=tuple(map(tuple, examples.ranges().tolist())),
            origin=Origin(seed=seed, strategy=fitted.strategy, training=dict(fitted.training)),
        )
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The label of each row of `X`."""
        rows = self._rows(X)
        return np.asarray(self.classes_[self.model_.predict(rows)])

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """The probability of each of `classes_`, for each row of `X`."""
        rows = self._rows(X)
        scores = self.model_.scores(rows).astype(np.float64)
        return np.asarray(scores / scores.sum(axis=1, keepdims=True))

    def _rows(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, dtype=np.float32, reset=False))


def _held_out(examples: Examples, seed: int) -> Split:
    """Where holding rows out would cost training a class, it validates on its own rows."""
    names, group_of_row = np.unique(examples.groups, return_inverse=True)
    held = np.random.default_rng(seed).permutation(len(names)) < VALIDATION_SHARE * len(names)
    train, validation = examples.take(~held[group_of_row]), examples.take(held[group_of_row])
    if len(examples) < MIN_ROWS_TO_HOLD_OUT or not train.class_counts().all():
        train = validation = examples
    return Split(train, validation, validation, "no test part")
