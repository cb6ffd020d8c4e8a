"""What a camera has learned of its own view, to tell what has arrived from what was there."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edgewarden.detectors.drone.video.finder import Pixels, Spot

LEARN_GAP_S = 1.0
# Each pixel steps towards what it shows, so a car does not erase the mark that it passes over,
# and whatever stays put is scenery within a minute.
LEARN_STEP = 3  # grey levels
# The picture is taken afresh when the camera has turned, or this much of the view has changed.
TURNED_PX = 2.0
CHANGED_SHARE = 0.3
CHANGED_LEVELS = 25
SAMPLE_STEP_PX = 4
# A spot is looked for this far from its place, as masts sway and near things move more than far.
SWAY_PX = 2
PARALLAX_SHARE = 0.5
MAX_SEARCH_PX = 24
MARGIN_PX = 2
MIN_CORRELATION = 0.8


@dataclass(eq=False)
class Scenery:
    picture: Pixels | None = None
    offset: tuple[float, float] = (0.0, 0.0)  # how far the scene has moved from the picture
    learned_s: float = -math.inf
    is_changing: bool = False  # whether it last had to be taken afresh

    def learn(self, grey: Pixels, shift: tuple[float, float], now: float) -> None:
        """Takes each searched frame, and how far the scene has moved since the last."""
        self.offset = (self.offset[0] + shift[0], self.offset[1] + shift[1])
        fits = self.picture is not None and self.picture.shape == grey.shape
        if fits and 0 <= now - self.learned_s < LEARN_GAP_S:
            return
        self.learned_s = now
        self.is_changing = self.picture is not None and (
            not fits or self._is_another_view(self.picture, grey)
        )
        if self.picture is None or self.is_changing:
            self.picture, self.offset = grey.copy(), (0.0, 0.0)
        else:
            step = np.full_like(grey, LEARN_STEP)
            lowest, highest = cv2.subtract(self.picture, step), cv2.add(self.picture, step)
            self.picture = cv2.min(cv2.max(grey, lowest), highest)

    def _is_another_view(self, picture: Pixels, grey: Pixels) -> bool:
        unmoved = _differences(picture, grey, (0, 0))
        if math.hypot(*self.offset) > TURNED_PX:
            if _differences(picture, grey, self.offset).mean() < unmoved.mean():
                return True
            self.offset = (0.0, 0.0)  # it was traffic or cloud that moved
        return bool((unmoved > CHANGED_LEVELS).mean() > CHANGED_SHARE)

    def shows(self, grey: Pixels, spot: Spot) -> bool:
        """Whether the same thing is at the same place in the scene. It is blind to exposure."""
        if self.picture is None:
            return True
        width, height = (round(side) + 2 * MARGIN_PX for side in (spot.width, spot.height))
        patch = cv2.getRectSubPix(grey, (width, height), (spot.x, spot.y))
        drift = math.hypot(*self.offset)
        reach = min(SWAY_PX + int(PARALLAX_SHARE * drift), MAX_SEARCH_PX)
        places = [(spot.x - self.offset[0], spot.y - self.offset[1], reach)]
        if drift > 1:  # the camera may be steady after all, or the spot printed over its picture
            places.append((spot.x, spot.y, SWAY_PX))
        for x, y, reach in places:
            if not (0 <= x < grey.shape[1] and 0 <= y < grey.shape[0]):
                return True  # the camera has turned to it, so nothing says that it has moved
            window = cv2.getRectSubPix(
                self.picture, (width + 2 * reach, height + 2 * reach), (x, y)
            )
            if cv2.matchTemplate(window, patch, cv2.TM_CCOEFF_NORMED).max() >= MIN_CORRELATION:
                return True
        return False


def _differences(picture: Pixels, grey: Pixels, offset: tuple[float, float]) -> Pixels:
    """At a sample of the pixels, with the picture moved by `offset`."""
    step = SAMPLE_STEP_PX
    rows = np.clip(np.arange(0, grey.shape[0], step) - round(offset[1]), 0, grey.shape[0] - 1)
    columns = np.clip(np.arange(0, grey.shape[1], step) - round(offset[0]), 0, grey.shape[1] - 1)
    return np.abs(picture[rows][:, columns].astype(np.int16) - grey[::step, ::step])
