"""What a student is shown: views of the training photos, each with its targets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.drone.photos.augmentation import Views
from edgewarden.models.model import Floats, Labels
from edgewarden.training.distillation import SMALLEST_PROBABILITY, Targets
from edgewarden.training.torch_models import Batch

BATCH_ROWS = 16


@dataclass(frozen=True, eq=False)
class Lessons:
    """A view takes the teacher's cached opinion of the whole photo that its object came from."""

    views: Views
    targets: Targets
    teacher_features: Floats | None = None

    @property
    def batches_per_epoch(self) -> int:
        return math.ceil(len(self.targets.labels) / BATCH_ROWS)

    def batches(self, _epoch: int) -> Iterator[Batch]:
        order = self.views.random.permutation(len(self.targets.labels))
        for rows in np.array_split(order, self.batches_per_epoch):
            sources, pixels = zip(*map(self.views.draw, rows), strict=True)
            shown = np.array(sources)
            batch = with_targets(np.stack(pixels), self.targets, shown)
            if self.teacher_features is not None:
                # Features describe a whole scene, so a staged view of another photo has none.
                features = self.teacher_features[rows] * (shown == rows)[:, None]
                batch = batch._replace(teacher_features=features)
            yield batch


def with_targets(inputs: NDArray[np.generic], targets: Targets, rows: Labels) -> Batch:
    if targets.soft is None:
        return Batch(inputs, targets.labels[rows])
    softened = np.log(np.maximum(targets.soft[rows], SMALLEST_PROBABILITY))
    return Batch(inputs, targets.labels[rows], softened * targets.temperature)
