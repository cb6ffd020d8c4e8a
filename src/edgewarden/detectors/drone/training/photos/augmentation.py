"""Random changes that leave a picture's class alone."""

import math

import cv2
import numpy as np
from PIL import Image

from edgewarden.detectors.drone.photos.images import Pixels

BILINEAR = Image.Resampling.BILINEAR


class Augmentation:
    max_tilt_degrees = 12
    grey_share = 0.08
    contrasts = (0.7, 1.25)

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    def _chance(self, share: float) -> bool:
        return self.random.random() < share

    def _between(self, low: float, high: float) -> float:
        return math.exp(self.random.uniform(math.log(low), math.log(high)))

    def _turn(self, pixels: Pixels) -> Pixels:
        if self._chance(0.5):
            pixels = np.asarray(cv2.flip(pixels, 1), np.uint8)
        if not self._chance(0.3):
            return pixels
        side, degrees = (
            len(pixels),
            self.random.uniform(-self.max_tilt_degrees, self.max_tilt_degrees),
        )
        tilt = cv2.getRotationMatrix2D((side / 2, side / 2), degrees, 1)
        return np.asarray(cv2.warpAffine(pixels, tilt, (side, side), borderMode=cv2.BORDER_REFLECT))

    def _relight(self, pixels: Pixels) -> Pixels:
        """Saturation, colour cast, contrast and brightness, as one matrix."""
        saturation = 0 if self._chance(self.grey_share) else self.random.uniform(0.5, 1.3)
        colour = saturation * np.eye(3) + (1 - saturation) / 3
        contrast, gains = self._between(*self.contrasts), self.random.normal(1, 0.05, (3, 1))
        offset = (1 - contrast) * np.mean(cv2.mean(pixels)[:3]) + self.random.normal(0, 14)
        matrix = np.hstack([gains * contrast * colour, np.full((3, 1), offset)])
        return np.asarray(cv2.transform(pixels, matrix), np.uint8)
