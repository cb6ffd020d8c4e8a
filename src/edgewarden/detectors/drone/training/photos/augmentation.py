"""Random views of the training photos.

Photos gathered by class differ in more than their subject: in one collection birds are specks
in a blue sky, airplanes fill a square, and drones hover over grass. A network learns whichever
is easiest, so most views vary in shape alike for every class, and some in scale and background.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from edgewarden.detectors.drone.photos.images import Pixels, resize
from edgewarden.detectors.drone.training.photos.cutouts import Cutout, cut_out
from edgewarden.detectors.drone.training.photos.perched_birds import perched_bird
from edgewarden.models.model import Labels

BILINEAR = Image.Resampling.BILINEAR
ASPECTS = (0.9, 1.9)  # width over height, drawn alike for every class
RESHAPING = (0.75, 1.7)  # limits on changing a photo's aspect: more would crop its subject away
MAX_TILT_DEGREES = 12
VIEW_SHARES = {
    "whole": 0.35,
    "reframed": 0.43,
    "pasted": 0.08,
    "close up": 0.04,
    "drawn bird": 0.1,
}
OBJECT_SPANS = (0.08, 0.95)  # of a view's width; a smaller object has no shape left
MIN_CUTOUTS = 5  # a class with fewer is not staged, as the network would learn them by heart
MAX_ENLARGEMENT = 3.0  # of a cut-out, beyond which its blur would tell its class


class Views:
    """Reframes and flips a photo, as the paper does, and varies the light."""

    def __init__(self, photos: Sequence[Image.Image], side: int, seed: int) -> None:
        self.photos, self.side = photos, side
        self.random = np.random.default_rng(seed)

    def draw(self, row: int) -> tuple[int, Pixels]:
        """A view, and the row of the photo whose object it shows."""
        return row, self._relight(self._turn(self._reframe(self.photos[row])))

    def _between(self, low: float, high: float) -> float:
        return math.exp(self.random.uniform(math.log(low), math.log(high)))

    def _reframe(self, photo: Image.Image, least_zoom: float = 0.85) -> Image.Image:
        widening = np.clip(self._between(*ASPECTS) * photo.height / photo.width, *RESHAPING)
        zoom = self.random.uniform(least_zoom, 1)
        width, height = photo.width * min(widening, 1), photo.height / max(widening, 1)
        return self._window(photo, width * zoom, height * zoom, *self.random.beta(2, 2, 2))

    def _window(self, photo: Image.Image, w: float, h: float, x: float, y: float) -> Image.Image:
        """A part of w by h pixels, with the shares x and y of the slack to its left and above."""
        left, top = max(photo.width - w, 0) * x, max(photo.height - h, 0) * y
        box = (left, top, min(left + w, photo.width), min(top + h, photo.height))
        return photo.resize((self.side, self.side), BILINEAR, box)

    def _mirror(self, pixels: Pixels) -> Pixels:
        return np.ascontiguousarray(pixels[:, ::-1]) if self.random.random() < 0.5 else pixels

    def _turn(self, view: Image.Image) -> Pixels:
        pixels = self._mirror(np.asarray(view))
        if self.random.random() < 0.3:
            degrees = self.random.uniform(-MAX_TILT_DEGREES, MAX_TILT_DEGREES)
            tilt = cv2.getRotationMatrix2D((self.side / 2, self.side / 2), degrees, 1)
            tilted = cv2.warpAffine(pixels, tilt, view.size, borderMode=cv2.BORDER_REFLECT)
            return np.asarray(tilted, np.uint8)
        return pixels

    def _relight(self, pixels: Pixels) -> Pixels:
        """Saturation, colour cast, contrast and brightness, as one matrix."""
        saturation = 0 if self.random.random() < 0.08 else self.random.uniform(0.5, 1.3)
        colour = saturation * np.eye(3) + (1 - saturation) / 3
        contrast, gains = self._between(0.7, 1.25), self.random.normal(1, 0.05, (3, 1))
        offset = (1 - contrast) * np.mean(cv2.mean(pixels)[:3]) + self.random.normal(0, 14)
        matrix = np.hstack([gains * contrast * colour, np.full((3, 1), offset)])
        return np.asarray(cv2.transform(pixels, matrix), np.uint8)


class StagedViews(Views):
    """Also shows photos as they are, objects nearer or on other backgrounds, and drawn birds.

    Staged objects are of each class equally often.
    """

    def __init__(
        self,
        photos: Sequence[Image.Image],
        labels: Labels,
        classes: Sequence[str],
        side: int,
        seed: int,
    ) -> None:
        super().__init__(photos, side, seed)
        self.cutouts = {row: found for row, photo in enumerate(photos) if (found := cut_out(photo))}
        self.skies = [cutout.sky for cutout in self.cutouts.values()]
        by_class = [[row for row in self.cutouts if labels[row] == k] for k in np.unique(labels)]
        self.casts = [rows for rows in by_class if len(rows) >= MIN_CUTOUTS]
        self.birds = np.flatnonzero(np.array(classes)[labels] == "bird")

    def draw(self, row: int) -> tuple[int, Pixels]:
        """A drawn bird stands for one of the photos of birds."""
        kind = self.random.choice(list(VIEW_SHARES), p=list(VIEW_SHARES.values()))
        if kind == "whole":
            return row, self._mirror(resize(self.photos[row], self.side))
        if kind == "drawn bird" and len(self.birds):
            row = int(self.random.choice(self.birds))
            busiest = max((self._corner() for _ in range(8)), key=Image.Image.entropy)  # no sky
            view = perched_bird(busiest, self.random).resize((self.side,) * 2, BILINEAR)
        # With only one class to stage, a staged look would itself be that class.
        elif kind in ("pasted", "close up") and len(self.casts) > 1:
            row = int(self.random.choice(self.casts[self.random.integers(len(self.casts))]))
            cutout, photo = self.cutouts[row], self.photos[row]
            view = self._paste(cutout.sprite) if kind == "pasted" else self._close_up(photo, cutout)
        else:
            return super().draw(row)
        return row, self._relight(self._spoil(self._turn(view)))

    def _close_up(self, photo: Image.Image, cutout: Cutout) -> Image.Image:
        left, top, right, bottom = cutout.box
        aspect = self._between(*ASPECTS)
        width = max(right - left, (bottom - top) * aspect) * self._between(1, 3)
        height = width / aspect
        x = (left - self.random.random() * (width - (right - left))) / max(photo.width - width, 1)
        y = (top - self.random.random() * (height - (bottom - top))) / max(photo.height - height, 1)
        return self._window(photo, width, height, *np.clip([x, y], 0, 1))

    def _background(self) -> Image.Image:
        if self.random.random() < 0.55:
            return self._reframe(self.skies[self.random.integers(len(self.skies))], 0.5)
        return self._corner()

    def _corner(self) -> Image.Image:
        """Of any photo, where its subject seldom is."""
        photo = self.photos[int(self.random.integers(len(self.photos)))]
        share = self.random.uniform(0.25, 0.45)
        corner = self.random.integers(2, size=2)
        return self._window(photo, photo.width * share, photo.height * share, *corner)

    def _paste(self, sprite: Image.Image) -> Image.Image:
        view = self._background()
        sprite = sprite.rotate(self.random.normal(0, 15), BILINEAR, expand=True)
        sprite = sprite.crop(sprite.getbbox())
        width, height = sprite.width, sprite.height * self._between(*ASPECTS)
        longest = min(self._between(*OBJECT_SPANS) * self.side, MAX_ENLARGEMENT * max(sprite.size))
        size = [max(round(length * longest / max(width, height)), 1) for length in (width, height)]
        sprite = sprite.resize((size[0], size[1]), BILINEAR)
        opacity = sprite.getchannel("A")
        if self.random.random() < 0.25:  # against the light, anything is a silhouette
            shade = self.random.uniform(0.1, 0.5)
            sprite = Image.fromarray((np.asarray(sprite) * shade).astype(np.uint8))
        x, y = (round((self.side - length) * self.random.beta(2, 2)) for length in size)
        view.paste(sprite, (x, y), opacity)
        return view

    def _spoil(self, pixels: Pixels) -> Pixels:
        """Blur, then compression. Enlarged specks are soft, so softness must not tell the class."""
        if self.random.random() < 0.25:
            pixels = np.asarray(cv2.GaussianBlur(pixels, (0, 0), self._between(0.6, 2.4)))
        if self.random.random() < 0.15:
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(self.random.integers(30, 80))]
            _, packed = cv2.imencode(".jpg", pixels, quality)
            pixels = np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
        return pixels
