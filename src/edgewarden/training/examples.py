"""Labelled rows, each in a group that a split must keep together."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from edgewarden.errors import InputError
from edgewarden.models.model import Labels
from edgewarden.sources import Intake

UNLABELLED = -1  # such rows can check an export, but never reach a split or a metric


@dataclass(frozen=True, kw_only=True, eq=False)
class Examples:
    x: NDArray[Any]  # (rows, features) of finite, C-contiguous float32; or (rows, ...) of pixels
    y: Labels  # indices into `classes`
    groups: NDArray[Any]  # a device, a run, a set of near-duplicates or a scene, per row
    features: tuple[str, ...]
    classes: tuple[str, ...]
    raw_columns: bool = False  # the user's own, not features that a detector has made
    augmented: bool = False  # many versions of a few recordings, which validation shares

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: NDArray[Any]) -> Self:
        """The rows at these indices, or under this mask."""
        return replace(self, x=self.x[rows], y=self.y[rows], groups=self.groups[rows])

    def labelled(self, source: str, intake: Intake) -> Self:
        """The rows that have a label. The others are counted as left out of `source`."""
        known = self.y != UNLABELLED
        if not known.any():
            raise InputError(
                f"{source} has no labels. Give a `label` column (--column label=NAME names one), "
                "a labels.csv beside the log, or class folders. `simulate` makes labelled data."
            )
        if not known.all():
            intake.skip("no label", source, int((~known).sum()))
        return self.take(known)

    def with_features(self, features: tuple[str, ...]) -> Self:
        columns = [self.features.index(name) for name in features]
        return replace(self, x=np.ascontiguousarray(self.x[:, columns]), features=features)

    def ranges(self) -> NDArray[np.float64]:
        """(features, 2): the lowest and highest value of each."""
        return np.stack([self.x.min(axis=0), self.x.max(axis=0)], axis=1, dtype=np.float64)

    def class_counts(self) -> Labels:
        return np.bincount(self.y, minlength=len(self.classes))

    def digest(self) -> str:
        digest = hashlib.sha256(repr((self.features, self.classes)).encode())
        digest.update(np.ascontiguousarray(self.x).data)
        digest.update(np.ascontiguousarray(self.y).data)
        return digest.hexdigest()
