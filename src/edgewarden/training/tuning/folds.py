"""Cross-validation inside the training part. The test part is never read."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from edgewarden.models.model import Labels
from edgewarden.training.distillation import Targets
from edgewarden.training.examples import Examples
from edgewarden.training.splits import Split

Fold = tuple[Labels, Labels]  # the training rows to learn from, and those to be scored on


def group_folds(train: Examples, count: int, seed: int) -> list[Fold]:
    """Each group whole in one fold. With too few groups there are fewer folds, or none."""
    count = min(count, len(np.unique(train.groups)), int(train.class_counts().max()))
    if count < 2:
        return []
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about rare classes
        folds = list(splitter.split(train.x, train.y, train.groups))
    return [fold for fold in folds if len(fold[1]) and len(np.unique(train.y[fold[0]])) > 1]


def fold_splits(
    split: Split, targets: Targets, folds: Sequence[Fold]
) -> Iterator[tuple[Split, Targets]]:
    """Each fold as a split whose test part is the fold's own. With no folds, validation scores."""
    if not folds:
        yield replace(split, test=split.validation), targets
    for learn, score in folds:
        soft = None if targets.soft is None else targets.soft[learn]
        yield (
            replace(split, train=split.train.take(learn), test=split.train.take(score)),
            replace(targets, labels=targets.labels[learn], soft=soft),
        )
