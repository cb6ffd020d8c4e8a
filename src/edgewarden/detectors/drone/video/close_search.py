"""Finds a drone that is too large for the finder, up to one that fills the frame.

Whatever moves in a small copy of the frame is a candidate, and the verifier alone decides.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from edgewarden.detectors.drone.video.finder import Pixels, Spot, islands
from edgewarden.detectors.drone.video.verifier import CONTEXT

SEARCH_GAP_S = 0.25
COARSE_PX = 192  # the small copy's longer side
MIN_SIZE_PX = 40
MIN_SIZE_SHARE = 0.06  # of the frame's longer side
MOTION_LEVELS = 14
MIN_MOTION_SHARE = 0.02  # of a candidate's box
# When the camera turns, everything moves. Then these views are tried in turn: their sides, as
# shares of the frame's shorter side, and how many of them lie along it.
TILES = ((1.0, 1), (0.55, 2))
TURNING_SHARE = 0.05  # of the frame's pixels
VIEWS_PER_SEARCH = 2  # beside the one that is followed
MAX_BLOBS = 3
RIM_PX = 6  # of blur, which a spot's box leaves out
# Evidence is log-odds above the bar, summed over searches. One search decides nothing.
BAR_LOG_ODDS = 2.5
MAX_STEP = 1.5
DRONE_EVIDENCE = 4.4
MAX_EVIDENCE = 6.0

_JOIN = np.ones((7, 7), np.uint8)


@dataclass(eq=False)
class CloseSearch:
    before: Pixels | None = None
    searched_s: float = -math.inf
    turn: int = 0  # of the candidates, where there are more than one search can try
    spot: Spot | None = None  # the best so far, while it looks like a drone
    first_s: float = 0.0
    log_odds: float = 0.0
    evidence: float = 0.0

    @property
    def is_drone(self) -> bool:
        return self.spot is not None and self.evidence >= DRONE_EVIDENCE

    def propose(
        self, grey: Pixels, now: float, watches: Callable[[Spot], bool]
    ) -> list[Spot] | None:
        """The spots to show to the verifier, or None if this frame is not searched."""
        if 0 <= now - self.searched_s < SEARCH_GAP_S:
            return None
        self.searched_s, scale = now, max(grey.shape) / COARSE_PX
        size = (max(round(grey.shape[1] / scale), 2), max(round(grey.shape[0] / scale), 2))
        twice = cv2.resize(grey, (2 * size[0], 2 * size[1]))
        before, self.before = self.before, cv2.resize(twice, size, interpolation=cv2.INTER_AREA)
        if before is None or before.shape != self.before.shape:
            return None
        motion = (cv2.absdiff(before, self.before) > MOTION_LEVELS).view(np.uint8)

        def usable(spots: list[Spot]) -> list[Spot]:
            moving = [_scaled(spot, scale) for spot in spots if _moves(motion, spot)]
            return [spot for spot in moving if spot.size >= MIN_SIZE_PX and watches(spot)]

        followed = usable([_scaled(self.spot, 1 / scale)] if self.spot else [])
        candidates = usable(_candidates(self.before, motion))
        if followed:  # what lies within it may frame the drone better
            candidates = [spot for spot in candidates if spot.touches(followed[0])]
        count = min(VIEWS_PER_SEARCH, len(candidates))
        chosen = [candidates[(self.turn + k) % len(candidates)] for k in range(count)]
        self.turn += count
        return followed + chosen

    def weigh(self, answers: list[tuple[float, Spot]], now: float) -> None:
        """Takes the log-odds of each spot that was proposed."""
        # Of two views that are both sure, the closer places the drone better.
        sure = BAR_LOG_ODDS + MAX_STEP
        log_odds, spot = max(
            answers, key=lambda pair: (min(pair[0], sure), -pair[1].size), default=(0.0, None)
        )
        if self.spot is None:
            self.first_s = now
        step = min(max(log_odds - BAR_LOG_ODDS, -MAX_STEP), MAX_STEP)
        self.evidence = min(max(self.evidence + step, 0), MAX_EVIDENCE)
        self.spot, self.log_odds = spot if log_odds > 0 else None, log_odds


def without_small_spots(rgb: Pixels, spots: Sequence[Spot]) -> Pixels:
    """Those are the tracker's to judge. In a wide view, a moth looks like a distant drone."""
    painted = rgb.copy()
    for spot in spots:
        if spot.size < MIN_SIZE_PX:
            around = _box(rgb, replace(spot, width=2 * spot.size, height=2 * spot.size))
            grown = replace(spot, width=spot.width + RIM_PX, height=spot.height + RIM_PX)
            _box(painted, grown)[:] = np.median(around, axis=(0, 1))
    return painted


def _candidates(coarse: Pixels, motion: Pixels) -> list[Spot]:
    if not motion.any():
        return []
    _, _, boxes, _ = cv2.connectedComponentsWithStats(cv2.dilate(motion, _JOIN))
    trim = len(_JOIN) - 1
    blobs = [
        Spot(left + width / 2, top + height / 2, width - trim, height - trim, 0)
        for left, top, width, height, _ in boxes[1:].tolist()
    ]
    spots = [*islands(coarse), *sorted(blobs, key=lambda blob: -blob.size)[:MAX_BLOBS]]
    if motion.mean() > TURNING_SHARE:
        spots += _tiles(*coarse.shape)
    return [spot for spot in spots if spot.size >= MIN_SIZE_SHARE * COARSE_PX]


def _tiles(height: int, width: int) -> list[Spot]:
    """Spots whose views overlap, and cover the frame."""
    tiles = []
    for share, count in TILES:
        side = share * min(height, width)
        across, down = (
            np.linspace(side / 2, length - side / 2, math.ceil(count * length / min(height, width)))
            for length in (width, height)
        )
        size = side / CONTEXT
        tiles += [Spot(x, y, size, size, 0) for x, y in product(across.tolist(), down.tolist())]
    return tiles


def _moves(motion: Pixels, spot: Spot) -> bool:
    box = _box(motion, spot)
    return bool(box.sum() > MIN_MOTION_SHARE * box.size)


def _box(picture: Pixels, spot: Spot) -> Pixels:
    left, top = max(int(spot.x - spot.width / 2), 0), max(int(spot.y - spot.height / 2), 0)
    return picture[top : top + math.ceil(spot.height), left : left + math.ceil(spot.width)]


def _scaled(spot: Spot, by: float) -> Spot:
    return replace(
        spot, x=spot.x * by, y=spot.y * by, width=spot.width * by, height=spot.height * by
    )
