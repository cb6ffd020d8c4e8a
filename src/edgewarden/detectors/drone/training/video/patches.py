"""Training patches from labelled clips: whatever the finder finds, named by the boxes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from edgewarden.detectors.drone.training.duplicates import group_near_duplicates
from edgewarden.detectors.drone.video.crops import CLASSES, CLUTTER, PATCH_PX, cut
from edgewarden.detectors.drone.video.finder import Finder, Pixels
from edgewarden.detectors.drone.video.frames import Converter, Frame, is_due, search_scale
from edgewarden.detectors.drone.video.labels import LabelledClip, open_labelled
from edgewarden.detectors.drone.video.tracker import CLEAR_SALIENCE
from edgewarden.progress import track
from edgewarden.sources import Intake
from edgewarden.training.examples import Examples

OPENING_PX = 128
BOX_MARGIN_PX = 2
# Scenery hardly changes, so it is kept from one look in so many; more often if it stands alone.
CLUTTER_LOOKS = 24
CLEAR_CLUTTER_LOOKS = 4
# Most birds and aircraft are specks, which would crowd out those that could pass for a drone.
SPECK_PX = 11
SPECK_LOOKS = 3
MAX_PATCHES_PER_CLIP = 2000  # 4.6 MB; an hour of one scene teaches little more than a minute


def placed_in_scenes(clips: Sequence[LabelledClip], intake: Intake) -> list[LabelledClip]:
    """The clips that can be read, each with a scene.

    Those that no index places share a scene if their first frames are nearly alike.
    """
    placed, openings = [], {}
    for clip, frames in open_labelled(clips, intake):
        if clip.scene is None:
            opening = Image.fromarray(Converter("rgb24")(next(frames).picture))
            openings[clip] = opening.resize((OPENING_PX, OPENING_PX))
        else:
            placed.append(clip)
    if openings:
        views = group_near_duplicates(list(openings.values()), np.arange(len(openings)))
        placed += [replace(c, scene=f"view {n}") for c, n in zip(openings, views, strict=True)]
    return placed


def clip_patches(clips: Sequence[LabelledClip], intake: Intake) -> Examples:
    """Patches grouped by their clip's scene."""
    rows = [
        (patch, label, clip.scene)
        for clip, frames in track(open_labelled(clips, intake), "Cutting crops", len(clips))
        for patch, label in _thinned(_patches(clip, frames))
    ]
    return Examples(
        x=np.array([row[0] for row in rows], np.uint8).reshape(-1, PATCH_PX, PATCH_PX),
        y=np.array([row[1] for row in rows], np.int64),
        groups=np.array([row[2] for row in rows], str),
        features=(),
        classes=CLASSES,
    )


def _patches(clip: LabelledClip, frames: Iterable[Frame]) -> Iterator[tuple[Pixels, int]]:
    finder, convert, looked_s, looks = Finder(), Converter(), -np.inf, 0
    for number, frame in enumerate(frames):
        if not is_due(frame.time_s, looked_s):
            continue
        looked_s, looks = frame.time_s, looks + 1
        grey, scale = convert(frame.picture), search_scale(frame.picture)
        boxes, claimed = clip.boxes.get(number, []), set()
        for spot in finder.look(grey)[0]:  # the most salient first
            around = [b for b in boxes if b.holds(spot.x * scale, spot.y * scale, BOX_MARGIN_PX)]
            if box := next((box for box in around if box not in claimed), None):
                claimed.add(box)
                if box.label == "drone" or spot.size >= SPECK_PX or looks % SPECK_LOOKS == 0:
                    yield cut(grey, spot, PATCH_PX), CLASSES.index(box.label)
            elif not around:
                every = CLEAR_CLUTTER_LOOKS if spot.salience >= CLEAR_SALIENCE else CLUTTER_LOOKS
                if looks % every == 0:
                    yield cut(grey, spot, PATCH_PX), CLUTTER


def _thinned(patches: Iterable[tuple[Pixels, int]]) -> list[tuple[Pixels, int]]:
    """Evenly spaced patches, within the limit however long the clip."""
    kept, step = [], 1
    for number, patch in enumerate(patches):
        if number % step == 0:
            kept.append(patch)
        if len(kept) > MAX_PATCHES_PER_CLIP:
            kept, step = kept[::2], 2 * step
    return kept
