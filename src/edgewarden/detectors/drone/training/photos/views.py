"""Random views of training samples, for the network that serves both photos and tracks.

Photos gathered by class differ in more than their subject: airplanes fill a clear sky, and what
shows nothing is cluttered. A network learns whichever is easiest, so views vary the framing, the
distance, the background and the sharpness alike for every class.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from edgewarden.detectors.drone.class_names import NOTHING
from edgewarden.detectors.drone.photos.images import Pixels
from edgewarden.detectors.drone.training.photos.augmentation import BILINEAR, Augmentation
from edgewarden.detectors.drone.training.photos.cutouts import Cutout, cut_out
from edgewarden.detectors.drone.training.samples import Sample
from edgewarden.detectors.drone.video.finder import Spot

# How often a photo that allows it is shown in each way.
PASTED_SHARE = 0.45
AROUND_SPOT_SHARE = 0.5
PART_OF_NOTHING_SHARE = 0.4
EMPTY_SKY_SHARE = 0.08
ON_SKY_SHARE = 0.35  # of pasted objects; the others are before ground, water or rooms
CONTEXTS = (1.4, 5.0)  # a view's side, in lengths of its object
MIN_SIDES_PX = (36, 64)  # of a view around a spot
PASTED_SPANS = (0.1, 0.85)  # of a view's side
BACKGROUND_TRIES = 4
MIN_CONTRAST = 20  # grey levels, over the spread of the background
MIN_OBJECT_PX = 16  # what blurring must leave of an object


class Views(Augmentation):
    max_tilt_degrees = 14
    grey_share = 0.12
    contrasts = (0.65, 1.3)

    def __init__(self, samples: Sequence[Sample], seed: int) -> None:
        super().__init__(seed)
        self.samples = samples
        self._cutouts: dict[int, Cutout | None] = {}
        self._skies: list[Image.Image] = []
        self._scenes = [s for s in samples if s.label == NOTHING and s.kind != "drawing"]

    def draw(self, row: int, side: int) -> Pixels:
        view, span = self._frame(row, side)
        pixels = self._turn(np.asarray(view))
        if self.samples[row].kind in ("photo", "frame"):
            pixels = self._degrade(pixels, span)
        return self._relight(pixels)

    def _frame(self, row: int, side: int) -> tuple[Image.Image, float]:
        """A view, and the share of its side that the object spans, at a guess if unknown."""
        sample = self.samples[row]
        photo = Image.fromarray(sample.pixels)
        if sample.kind in ("crop", "drawing"):
            return self._around(photo, sample.spots[0], side)
        if sample.kind in ("background", "hard"):
            return self._part(photo, 0.75, side), 1
        if self._chance(PASTED_SHARE) and (cutout := self._cutout(row, photo)):
            return self._paste(cutout, side)
        if sample.spots and self._chance(AROUND_SPOT_SHARE):
            return self._around(photo, sample.spots[self.random.integers(len(sample.spots))], side)
        if sample.label == NOTHING:
            if self._skies and self._chance(EMPTY_SKY_SHARE):
                return self._sky(side), 1
            if self._chance(PART_OF_NOTHING_SHARE):
                return self._part(photo, 0.25, side), 0.5
        span = max((spot.size / max(photo.size) for spot in sample.spots), default=0.25)
        return self._part(photo, 0.8 if span >= 0.25 else 0.95, side), span

    def _cutout(self, row: int, photo: Image.Image) -> Cutout | None:
        if row not in self._cutouts:
            self._cutouts[row] = cutout = cut_out(photo)
            if cutout:
                self._skies.append(cutout.sky)
        return self._cutouts[row]

    def _part(self, photo: Image.Image, least: float, side: int) -> Image.Image:
        """At least the share `least` of the width and of the height."""
        shares = np.clip(self._between(least, 1) * self.random.uniform(0.9, 1.15, 2), least, 1)
        left, top = self.random.random(2) * (1 - shares) * photo.size
        right, bottom = np.minimum(np.array([left, top]) + shares * photo.size, photo.size)
        return photo.resize((side, side), BILINEAR, (left, top, right, bottom))

    def _around(self, photo: Image.Image, spot: Spot, side: int) -> tuple[Image.Image, float]:
        wanted = max(spot.size * self._between(*CONTEXTS), self._between(*MIN_SIDES_PX))
        stretch = self._between(0.87, 1.15)
        sides = np.minimum([wanted * stretch, wanted / stretch], photo.size)
        slack = np.maximum(sides - spot.size, 0)
        centre = np.array([spot.x, spot.y]) + slack * (self.random.beta(5, 5, 2) - 0.5)
        left, top = corner = np.clip(centre - sides / 2, 0, photo.size - sides)
        right, bottom = np.minimum(corner + sides, photo.size)
        view = photo.resize((side, side), BILINEAR, (left, top, right, bottom))
        return view, spot.size / sides.max()

    def _sky(self, side: int) -> Image.Image:
        return self._part(self._skies[self.random.integers(len(self._skies))], 0.5, side)

    def _paste(self, cutout: Cutout, side: int) -> tuple[Image.Image, float]:
        span = self._between(*PASTED_SPANS)
        scale = span * side / max(cutout.sprite.size)
        width, height = np.array(cutout.sprite.size) * scale * (1, self._between(0.85, 1.5))
        sprite = cutout.sprite.resize((math.ceil(width), math.ceil(height)), BILINEAR)
        sprite = sprite.rotate(self.random.normal(0, 12), BILINEAR, expand=True)
        opacity = sprite.getchannel("A")
        if self._chance(0.3):  # against the light, anything is a silhouette
            shade = self.random.uniform(0.1, 0.6)
            sprite = Image.fromarray((np.asarray(sprite) * shade).astype(np.uint8))
        x, y = (round((side - length) * self.random.beta(3, 3)) for length in sprite.size)
        # An object that is lost in its background would teach that backgrounds are objects.
        for _ in range(BACKGROUND_TRIES):
            view = self._background(side)
            behind = view.crop((x, y, x + sprite.width, y + sprite.height))
            view.paste(sprite, (x, y), opacity)
            if _stands_out(sprite, opacity, behind):
                break
        return view, span

    def _background(self, side: int) -> Image.Image:
        if not self._scenes or self._chance(ON_SKY_SHARE):
            return self._sky(side)
        scene = self._scenes[self.random.integers(len(self._scenes))]
        return self._part(Image.fromarray(scene.pixels), 0.3, side)

    def _degrade(self, pixels: Pixels, span: float) -> Pixels:
        """As if from afar: few pixels, compressed, and enlarged again."""
        side, least = len(pixels), max(MIN_OBJECT_PX / max(span, 0.01), MIN_SIDES_PX[0])
        if least >= side or not self._chance(0.35):
            return pixels
        kept = round(self._between(least, side))
        small = cv2.resize(pixels, (kept, kept), interpolation=cv2.INTER_AREA)
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(self.random.integers(45, 95))]
        small = np.asarray(cv2.imdecode(cv2.imencode(".jpg", small, quality)[1], cv2.IMREAD_COLOR))
        return np.asarray(cv2.resize(small, (side, side)), np.uint8)


def _stands_out(sprite: Image.Image, opacity: Image.Image, behind: Image.Image) -> bool:
    grey, weights = np.asarray(behind.convert("L"), float), np.asarray(opacity) + 1e-6
    contrast = np.average(np.abs(np.asarray(sprite.convert("L")) - grey), weights=weights)
    return bool(contrast > MIN_CONTRAST + grey.std())
