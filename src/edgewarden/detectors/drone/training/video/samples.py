"""Training samples from labelled clips: whatever the finder finds, named by the boxes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from edgewarden.detectors.drone.class_names import NOTHING
from edgewarden.detectors.drone.training.duplicates import group_near_duplicates
from edgewarden.detectors.drone.training.samples import Sample
from edgewarden.detectors.drone.video.close_search import CloseSearch
from edgewarden.detectors.drone.video.finder import Finder, Pixels, Spot
from edgewarden.detectors.drone.video.frames import Converter, Frame, is_due, search_scale
from edgewarden.detectors.drone.video.labels import LabelledClip, open_labelled
from edgewarden.detectors.drone.video.verifier import view_of
from edgewarden.progress import track
from edgewarden.sources import Intake

FIRST_FRAME_PX = 128
BOX_MARGIN_PX = 2
# Neighbouring searches find the same, so samples come from one search in so many.
OBJECT_EVERY = 4
CLUTTER_EVERY = 32
CLEAR_CLUTTER_EVERY = 8  # what stands alone is the clutter that passes for a drone
CLEAR_SALIENCE = 6.0
EMPTY_FRAME_EVERY = 32
# A sample keeps this many times its object, to take views from, within these sides.
CONTEXT = 5
SIDES_PX = (96, 144)
EMPTY_FRAME_PX = 448
MOVER_PX = 160
MAX_SAMPLES_PER_CLIP = 700  # an hour of one scene teaches little more than a minute


def placed_in_scenes(clips: Sequence[LabelledClip], intake: Intake) -> list[LabelledClip]:
    """The clips that can be read, each with a scene.

    Those that no index places share a scene if their first frames are nearly alike.
    """
    placed, firsts = [], {}
    for clip, frames in open_labelled(clips, intake):
        if clip.scene is None:
            first = Image.fromarray(Converter("rgb24")(next(frames).picture))
            firsts[clip] = first.resize((FIRST_FRAME_PX, FIRST_FRAME_PX))
        else:
            placed.append(clip)
    if firsts:
        views = group_near_duplicates(list(firsts.values()), np.arange(len(firsts)))
        placed += [replace(c, scene=f"view {n}") for c, n in zip(firsts, views, strict=True)]
    return placed


def clip_samples(clips: Sequence[LabelledClip], intake: Intake) -> list[Sample]:
    """Samples grouped by their clip's scene."""
    return [
        sample
        for clip, frames in track(open_labelled(clips, intake), "Cutting crops", len(clips))
        for sample in _thinned(_samples(clip, frames))
    ]


def _samples(clip: LabelledClip, frames: Iterable[Frame]) -> Iterator[Sample]:
    finder, to_grey, to_rgb = Finder(), Converter(), Converter("rgb24")
    close, scene, searched_s, searches = CloseSearch(), str(clip.scene), -np.inf, -2
    for number, frame in enumerate(frames):
        if not is_due(frame.time_s, searched_s):
            continue
        searched_s, searches = frame.time_s, searches + 1
        if (searches + 1) % OBJECT_EVERY == 0:  # the finder needs the frame before, to see change
            finder.find(to_grey(frame.picture))
        if searches % OBJECT_EVERY:
            continue
        grey, rgb, scale = (
            to_grey(frame.picture),
            to_rgb(frame.picture),
            search_scale(frame.picture),
        )
        boxes, claimed = clip.boxes.get(number, []), set()
        for spot in finder.find(grey)[0]:  # the most salient first
            around = [b for b in boxes if b.holds(spot.x * scale, spot.y * scale, BOX_MARGIN_PX)]
            every = CLEAR_CLUTTER_EVERY if spot.salience >= CLEAR_SALIENCE else CLUTTER_EVERY
            if box := next((box for box in around if box not in claimed), None):
                claimed.add(box)
                yield _around(spot, rgb, NOTHING if box.label == "clutter" else box.label, scene)
            elif not around and searches % every == 0:
                yield _around(spot, rgb, NOTHING, scene)
        if clip.boxes:
            continue
        for spot in close.propose(grey, frame.time_s, lambda _: True) or ():
            yield Sample(view_of(rgb, spot, MOVER_PX), NOTHING, scene, kind="mover")
        if searches % EMPTY_FRAME_EVERY == 0:
            shrink = min(1, EMPTY_FRAME_PX / max(rgb.shape))
            small = cv2.resize(rgb, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
            yield Sample(small, NOTHING, scene, kind="frame")


def _around(spot: Spot, rgb: Pixels, label: str, scene: str) -> Sample:
    side = max(SIDES_PX[0], round(CONTEXT * spot.size / 2) * 2)
    kept = min(side, SIDES_PX[1])
    square = cv2.getRectSubPix(rgb, (side, side), (int(spot.x) - 0.5, int(spot.y) - 0.5))
    pixels = cv2.resize(square, (kept, kept), interpolation=cv2.INTER_AREA)
    width, height = spot.width * kept / side, spot.height * kept / side
    centred = Spot(kept / 2, kept / 2, width, height, spot.salience)
    return Sample(pixels, label, scene, (centred,), "crop")


def _thinned(samples: Iterable[Sample]) -> list[Sample]:
    """Evenly spaced samples, within the limit however long the clip."""
    kept, step = [], 1
    for number, sample in enumerate(samples):
        if number % step == 0:
            kept.append(sample)
        if len(kept) > MAX_SAMPLES_PER_CLIP:
            kept, step = kept[::2], 2 * step
    return kept
