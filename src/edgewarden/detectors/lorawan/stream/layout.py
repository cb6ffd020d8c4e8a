"""Fixed-size records, which kernels update in place and checkpoints save by field name."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import DAY_S

Record = Any  # one element of a structured array
Records = NDArray[Any]

NOBODY = 0  # slot 0 of each table is unused, so that a zeroed record means "nothing known"
LEARNING_UPLINKS = 20  # nothing is judged against its past before it has this many
ACCEPT_AFTER_S = 3 * DAY_S  # a change that lasts this long becomes the new normal


def record(**fields: Any) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)
