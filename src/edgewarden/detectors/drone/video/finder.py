"""Finds small objects in a frame: islands of detail in calm surroundings, or of change.

Both searches compare a place with the ring around it, in one picture or two aligned ones. No
background is learned, so a hovering drone never fades into it, and neither a camera that moves
nor a change of light can flood it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]  # uint8, grey or BGR; OpenCV does not promise the type

CELL_PX = 4
# Ring radii in cells. The widest encloses an object of about 130 px.
RING_RADII = (3, 4, 6, 9, 13, 18)
RING_POINTS = 24
# Grey levels. Below these, compression alone makes islands.
MIN_DETAIL = 7
MIN_CHANGE = 10
NOISE_FLOOR = 2.0
# How many times a peak must exceed its ring.
MIN_SALIENCE = 2.3
# A ring is as good as the best one when it is within this share of its salience.
RING_TOLERANCE = 0.6
# An object ends where its detail falls to this share of the way from its ring to its peak.
EDGE_SHARE = 0.25
# These bound the work on any one frame, whatever it shows.
MAX_PEAKS = 96
MAX_DETAILED = 10
MAX_CHANGED = 4

# What strays no farther than this many of its own lengths is at a fixed spot.
FIXED_LENGTHS = 1.5

_SQUARE = np.ones((3, 3), np.uint8)
_CELL = np.ones((CELL_PX + 1, CELL_PX + 1), np.uint8)
_ANGLES = np.linspace(0, 2 * np.pi, RING_POINTS, endpoint=False)
_RING_X = np.rint(np.outer(RING_RADII, np.cos(_ANGLES))).astype(np.intp)
_RING_Y = np.rint(np.outer(RING_RADII, np.sin(_ANGLES))).astype(np.intp)


@dataclass(frozen=True, slots=True)
class Spot:
    """Something that stands out, by its centre and extent in pixels."""

    x: float
    y: float
    width: float
    height: float
    salience: float

    @property
    def size(self) -> float:
        return max(self.width, self.height)

    @classmethod
    def of_box(cls, box: Sequence[float], scale: float = 1) -> Self:
        left, top, width, height = (value / scale for value in box)
        return cls(left + width / 2, top + height / 2, width, height, 0)

    def box(self, scale: float) -> list[int]:
        """Left, top, width and height, in pixels of which `scale` make one here."""
        box = self.x - self.width / 2, self.y - self.height / 2, self.width, self.height
        return [round(value * scale) for value in box]

    def distance(self, other: "Spot") -> float:
        return math.hypot(self.x - other.x, self.y - other.y)

    def is_at(self, place: "Spot") -> bool:
        """Whether it could be the same thing, not having gone anywhere."""
        return self.distance(place) <= FIXED_LENGTHS * place.size and self.size <= 2 * place.size

    def touches(self, other: "Spot") -> bool:
        return (
            2 * abs(self.x - other.x) < self.width + other.width + CELL_PX
            and 2 * abs(self.y - other.y) < self.height + other.height + CELL_PX
        )


@dataclass(eq=False)
class Finder:
    """Searches successive frames from one camera."""

    before: Pixels | None = None  # the last frame, at half size

    def find(
        self, grey: Pixels, watches: Callable[[Spot], bool] = lambda _: True
    ) -> tuple[list[Spot], tuple[float, float]]:
        """The spots that it `watches`, and how far the scene has moved since the last frame."""
        smooth = cv2.GaussianBlur(grey, (3, 3), 0)
        spots = islands(smooth, watches)
        half = cv2.resize(smooth, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        shift = (0.0, 0.0)
        if self.before is not None and self.before.shape == half.shape:
            shift = _scene_shift(self.before, half)
            change = _change(self.before, half, shift)
            _add_islands(spots, change, 2, MIN_CHANGE, MAX_CHANGED, watches)
        self.before = half
        return spots, (2 * shift[0], 2 * shift[1])


def islands(grey: Pixels, watches: Callable[[Spot], bool] = lambda _: True) -> list[Spot]:
    """The islands of detail in one picture, the most salient first."""
    spots: list[Spot] = []
    detail = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _SQUARE)
    _add_islands(spots, detail, 1, MIN_DETAIL, MAX_DETAILED, watches)
    return spots


def _scene_shift(before: Pixels, after: Pixels) -> tuple[float, float]:
    """The median motion of a grid of points; none where the view is all featureless sky."""
    small = [
        cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        for image in (before, after)
    ]
    corners = cv2.goodFeaturesToTrack(small[0], 20, 0.05, 10)
    if corners is None or len(corners) < 5:
        return 0.0, 0.0
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        small[0], small[1], corners, None, winSize=(9, 9), maxLevel=2, minEigThreshold=1e-3
    )
    steps = (moved - corners)[found[:, 0] == 1, 0]
    if len(steps) < 5:
        return 0.0, 0.0
    x, y = np.median(steps, axis=0)
    return 2 * float(x), 2 * float(y)


def _change(before: Pixels, after: Pixels, shift: tuple[float, float]) -> Pixels:
    """How far each pixel is outside its neighbourhood's last range: this forgives misalignment."""
    height, width = after.shape
    x, y = (
        int(np.clip(round(step), -limit // 2, limit // 2))
        for step, limit in zip(shift, (width, height), strict=True)
    )
    now = np.s_[max(y, 0) : height + min(y, 0), max(x, 0) : width + min(x, 0)]
    then = np.s_[max(-y, 0) : height + min(-y, 0), max(-x, 0) : width + min(-x, 0)]
    change = np.zeros_like(after)
    change[now] = cv2.max(
        cv2.subtract(after[now], cv2.dilate(before[then], _SQUARE)),
        cv2.subtract(cv2.erode(before[then], _SQUARE), after[now]),
    )
    return change


def _add_islands(
    spots: list[Spot],
    energy: Pixels,
    scale: int,
    least: int,
    most: int,
    watches: Callable[[Spot], bool],
) -> None:
    """Adds up to `most` peaks of `energy` that stand above their rings and touch no other spot."""
    step = CELL_PX // scale
    cells = cv2.dilate(energy, np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step]
    cells = np.ascontiguousarray(cells)
    is_peak = (cells >= least) & (cells == cv2.dilate(cells, np.ones((5, 5), np.uint8)))
    rows, columns = np.divmod(np.flatnonzero(is_peak), cells.shape[1])
    if not len(rows):
        return
    peaks = cells[rows, columns].astype(np.float32)
    if len(rows) > MAX_PEAKS:
        around = cv2.blur(cells, (17, 17))[rows, columns]
        keep = np.argsort(-peaks / (around + NOISE_FLOOR), kind="stable")[:MAX_PEAKS]
        rows, columns, peaks = rows[keep], columns[keep], peaks[keep]
    reach = RING_RADII[-1]
    padded = cv2.copyMakeBorder(cells, reach, reach, reach, reach, cv2.BORDER_REPLICATE)
    stride = padded.shape[1]
    centres = (rows + reach) * stride + columns + reach
    rings = padded.ravel()[centres[:, None, None] + (_RING_Y * stride + _RING_X)].astype(np.float32)
    # A cubic mean lets a ring graze a faint cloud, but not be crossed by a horizon or a mast.
    levels = np.cbrt(np.einsum("prk,prk->pr", rings * rings, rings) / RING_POINTS)
    salience = peaks[:, None] / (levels + NOISE_FLOOR)
    best = salience.max(axis=1)
    ring = (salience >= RING_TOLERANCE * best[:, None]).argmax(axis=1)
    best = salience[np.arange(len(ring)), ring]
    limit = len(spots) + most
    tries = 2 * most
    for index in np.argsort(-best, kind="stable").tolist():
        if best[index] < MIN_SALIENCE or len(spots) == limit or not tries:
            break
        x, y = (columns[index] + 0.5) * step, (rows[index] + 0.5) * step
        point = Spot(x * scale, y * scale, 0, 0, 0)
        if not watches(point):  # so that a masked tree does not use up the spots
            continue
        tries -= 1
        if any(point.touches(spot) for spot in spots):
            continue
        level = float(levels[index, ring[index]])
        edge = level + EDGE_SHARE * (float(peaks[index]) - level)
        radius = (RING_RADII[ring[index]] * 3 // 2 + 2) * step
        box = _extent(energy, int(x), int(y), radius, edge)
        if box is None:
            continue
        left, top, width, height = box
        spot = Spot(
            (left + width / 2) * scale,
            (top + height / 2) * scale,
            width * scale,
            height * scale,
            float(best[index]),
        )
        if not any(spot.touches(other) for other in spots):
            spots.append(spot)


def _extent(
    energy: Pixels, x: int, y: int, radius: int, edge: float
) -> tuple[int, int, int, int] | None:
    """The box of the region above `edge` that holds (x, y), across gaps narrower than a cell.

    None if the region runs out of the window: then it is part of something large.
    """
    left, top = max(x - radius, 0), max(y - radius, 0)
    window = energy[top : y + radius, left : x + radius]
    above = (window > edge).view(np.uint8)
    joined = cv2.dilate(above, _CELL)
    seed = min(x - left, window.shape[1] - 1), min(y - top, window.shape[0] - 1)
    cv2.floodFill(joined, None, seed, (2,))
    inner_left, inner_top, width, height = cv2.boundingRect(above & (joined == 2))
    left, top = left + inner_left, top + inner_top
    if (
        min(left - x, top - y) <= -radius
        or max(left + width - x, top + height - y) >= radius
        or not width
    ):
        return None
    return left, top, width, height
