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
from edgewarden.detectors.drone.training.photos.cutouts import Cutout, cut_out, fragment
from edgewarden.detectors.drone.training.samples import Sample
from edgewarden.detectors.drone.video.finder import Spot

# How often a photo that allows it is shown in each way.
PASTED_SHARE = 0.55
AROUND_SPOT_SHARE = 0.5
PART_OF_NOTHING_SHARE = 0.4
EMPTY_SKY_SHARE = 0.08
FRAGMENT_SHARE = 0.25
CONTEXTS = (1.4, 5.0)  # a view's side, in lengths of its object
MIN_SIDES_PX = (36, 64)  # of a view around a spot
# How pasted objects are shown. A span is a share of the view's side.
ON_SKY_SHARE = 0.45  # the others are before ground, water or rooms
MIN_SPAN_ON_SKY, MIN_SPAN_ON_SCENE, MAX_SPAN = 0.08, 0.14, 0.85
MIN_SPAN_OF_NOTHING_ON_SKY = 0.45  # a small one would teach that specks in the sky are nothing
MIN_PASTED_PX = 10  # blurring would erase a smaller one
FLOCK_SHARE, MAX_FLOCK_SPAN = 0.15, 0.35
BANKING, BANKED_SHARE = ("airplane", "bird"), 0.3
PALE_SHARE = 1 / 3  # of those that are repainted before a scene; a pale sky would hide them
PASTED_BLUR_PX = (0.3, 1.0)
SCENE_KINDS = ("photo", "frame", "mover", "background")
BACKGROUND_TRIES = 6
MIN_CONTRAST = 14  # grey levels, over half the spread of the background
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
        self._scenes = [s for s in samples if s.label == NOTHING and s.kind in SCENE_KINDS]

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
        if sample.kind in ("background", "mover"):
            return self._part(photo, 0.75, side), 1
        is_everyday = (sample.kind, sample.label) == ("photo", NOTHING) and not sample.spots
        if is_everyday and self._chance(FRAGMENT_SHARE):  # or anything out of place is a drone
            return self._paste(fragment(self._part(photo, 0.5, side), self.random), NOTHING, side)
        if self._chance(PASTED_SHARE) and (cutout := self._cutout(row, photo)):
            return self._paste(cutout.sprite, sample.label, side)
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

    def _paste(self, cutout: Image.Image, label: str, side: int) -> tuple[Image.Image, float]:
        on_sky = not self._scenes or (bool(self._skies) and self._chance(ON_SKY_SHARE))
        least_on_sky = MIN_SPAN_OF_NOTHING_ON_SKY if label == NOTHING else MIN_SPAN_ON_SKY
        span = self._between(least_on_sky if on_sky else MIN_SPAN_ON_SCENE, MAX_SPAN)
        sprite, opacity = self._sprite(cutout, label, max(span * side, MIN_PASTED_PX), on_sky)
        room = side - np.array(sprite.size)
        x, y = np.rint(room * self.random.beta(2, 2, 2)).astype(int).tolist()
        # An object that is lost in its background would teach that backgrounds are objects.
        for _ in range(BACKGROUND_TRIES):
            view = self._sky(side) if on_sky else self._scene(side)
            if _stands_out(sprite, opacity, view.crop((x, y, x + sprite.width, y + sprite.height))):
                break
        pasted = view.copy()
        pasted.paste(sprite, (x, y), opacity)
        if span < MAX_FLOCK_SPAN and self._chance(FLOCK_SHARE):
            for left, top in self.random.integers(room, size=(self.random.integers(1, 5), 2)):
                pasted.paste(sprite, (left, top), opacity)
        # A sharp edge would give away what was pasted.
        change = np.asarray(pasted, np.float32) - np.asarray(view)
        soft = cv2.GaussianBlur(change, (0, 0), self._between(*PASTED_BLUR_PX))
        return Image.fromarray(cv2.add(np.asarray(view), soft, dtype=cv2.CV_8U)), span

    def _sprite(
        self, cutout: Image.Image, label: str, length: float, on_sky: bool
    ) -> tuple[Image.Image, Image.Image]:
        """The object, turned and lit anew, and its opacity."""
        scale = length / max(cutout.size)
        width, height = np.array(cutout.size) * scale * (1, self._between(0.85, 1.5))
        sprite = cutout.resize((math.ceil(width), math.ceil(height)), BILINEAR)
        banks = label in BANKING and self._chance(BANKED_SHARE)
        sprite = sprite.rotate(self.random.normal(0, 60 if banks else 12), BILINEAR, expand=True)
        opacity = sprite.getchannel("A")
        if self._chance(0.4):  # anything is dark against the light, and pale in the sun
            colour = "whitesmoke" if not on_sky and self._chance(PALE_SHARE) else "black"
            paint = Image.new("RGBA", sprite.size, colour)
            sprite = Image.blend(paint, sprite, self.random.uniform(0.1, 0.6))
        return sprite, opacity

    def _scene(self, side: int) -> Image.Image:
        scene = self._scenes[self.random.integers(len(self._scenes))]
        return self._part(Image.fromarray(scene.pixels), 0.25, side)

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
    return bool(contrast > MIN_CONTRAST + grey.std() / 2)
