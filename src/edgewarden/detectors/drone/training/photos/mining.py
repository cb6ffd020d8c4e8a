"""Hard negative mining: most pictures of nothing are soon too easy to teach anything."""

import numpy as np
from numpy.typing import NDArray

from edgewarden.models.model import Floats, Labels

FIRST_LOSS = 0.5
EASY_WEIGHT = 0.1  # so that what is known is still shown now and then
MAX_LOSS = 2.0  # so that a wrong label cannot take over


class HardNegatives:
    """Shares out the negatives' total chance of being drawn by their recent losses."""

    def __init__(self, chances: NDArray[np.float64], is_negative: NDArray[np.bool_]) -> None:
        self._chances, self._is_negative = chances, is_negative
        self._losses = np.full(len(chances), FIRST_LOSS)

    def note(self, rows: Labels, losses: Floats) -> None:
        self._losses[rows] = (self._losses[rows] + losses) / 2

    def chances(self) -> NDArray[np.float64]:
        negative = self._chances * self._is_negative
        weights = negative * (EASY_WEIGHT + np.minimum(self._losses, MAX_LOSS))
        scale = negative.sum() / weights.sum() if negative.any() else 0
        return np.where(self._is_negative, scale * weights, self._chances)
