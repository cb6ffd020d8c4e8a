"""What a student is shown: views of the training photos, each with its targets."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgewarden.detectors.drone.photos.images import Pixels, resize
from edgewarden.detectors.drone.training.photos.augmentation import Views
from edgewarden.models.model import Labels
from edgewarden.training.distillation import SMALLEST_PROBABILITY, Targets
from edgewarden.training.torch_models import Batch

BATCH_ROWS = 16


@dataclass(frozen=True, eq=False)
class ViewBatches:
    """A view takes the teacher's cached opinion of the whole photo that its object came from."""

    views: Views
    targets: Targets
    side: int  # of the student's inputs; a teacher's are the views at their own size

    @property
    def batches_per_epoch(self) -> int:
        return math.ceil(len(self.targets.labels) / BATCH_ROWS)

    def batches(self, _epoch: int) -> Iterator[Batch]:
        order = self.views.random.permutation(len(self.targets.labels))
        for rows in np.array_split(order, self.batches_per_epoch):
            sources, pixels = zip(*map(self.views.draw, rows), strict=True)
            small = np.stack([resize(Image.fromarray(view), self.side) for view in pixels])
            batch = with_targets(small, self.targets, np.array(sources))
            yield batch._replace(teacher_inputs=np.stack(pixels))

    def sample(self, most: int) -> tuple[Pixels, Pixels]:
        """Up to `most` views, at the student's size and at their own."""
        batches = list(islice(self.batches(0), most // BATCH_ROWS))
        small, _, _, large = zip(*batches, strict=True)
        return np.concatenate(small), np.concatenate(large)


def with_targets(inputs: NDArray[np.generic], targets: Targets, rows: Labels) -> Batch:
    if targets.soft is None:
        return Batch(inputs, targets.labels[rows])
    softened = np.log(np.maximum(targets.soft[rows], SMALLEST_PROBABILITY))
    return Batch(inputs, targets.labels[rows], softened * targets.temperature)
