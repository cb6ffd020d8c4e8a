"""A batch of views, each with the teacher's cached answer for the photo that it came from."""

import numpy as np
from numpy.typing import NDArray

from edgewarden.models.model import Labels
from edgewarden.training.distillation import SMALLEST_PROBABILITY, Targets
from edgewarden.training.torch_models import Batch


def with_targets(inputs: NDArray[np.generic], targets: Targets, rows: Labels) -> Batch:
    if targets.soft is None:
        return Batch(inputs, targets.labels[rows])
    softened = np.log(np.maximum(targets.soft[rows], SMALLEST_PROBABILITY))
    return Batch(inputs, targets.labels[rows], softened * targets.temperature)
