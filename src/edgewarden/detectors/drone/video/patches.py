"""Training patches from labelled clips: whatever the finder finds, named by the boxes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from PIL import Image

from edgewarden.detectors.drone.photos.duplicates import group_near_duplicates
from edgewarden.detectors.drone.video.clips import open_clips
from edgewarden.detectors.drone.video.crops import CLASSES, CLUTTER, PATCH_PX, cut
from edgewarden.detectors.drone.video.finder import Finder, Grey
from edgewarden.detectors.drone.video.frames import Converter, Frame, is_due, search_scale
from edgewarden.detectors.drone.video.labels import LabelledClip
from edgewarden.detectors.drone.video.tracker import CLEAR_SALIENCE
from edgewarden.progress import track
from edgewarden.sources import Intake
from edgewarden.training.examples import Examples

BOX_MARGIN_PX = 2
# Scenery hardly changes, so it is kept from one look in so many; more often if it stands alone.
CLUTTER_LOOKS = 24
CLEAR_CLUTTER_LOOKS = 4
MAX_PATCHES_PER_CLIP = 2000  # 4.6 MB; an hour of one scene teaches little more than a minute


def clip_patches(
    clips: Sequence[LabelledClip], intake: Intake
) -> tuple[Examples, dict[LabelledClip, str]]:
    """Patches grouped by scene, and the scene of each clip that could be read.

    Clips that no index places in a scene share one if their first frames are nearly alike.
    """
    by_source = {clip.source: clip for clip in clips}
    found, openings = {}, {}
    for source, frames in track(open_clips(list(by_source), intake), "Cutting crops", len(clips)):
        clip, first = by_source[source], next(frames)
        if clip.scene is None:
            openings[clip] = Image.fromarray(Converter("rgb24")(first.picture)).resize((128, 128))
        found[clip] = _thinned(_patches(clip, chain([first], frames)))
    scenes = {clip: clip.scene for clip in found if clip.scene is not None}
    if openings:
        groups = group_near_duplicates(list(openings.values()), np.arange(len(openings)))
        scenes |= {clip: f"view {group}" for clip, group in zip(openings, groups, strict=True)}
    rows = [(patch, label, scenes[clip]) for clip in found for patch, label in found[clip]]
    examples = Examples(
        x=np.array([row[0] for row in rows], np.uint8).reshape(-1, PATCH_PX, PATCH_PX),
        y=np.array([row[1] for row in rows], np.int64),
        groups=np.array([row[2] for row in rows], str),
        features=(),
        classes=CLASSES,
    )
    return examples, scenes


def _patches(clip: LabelledClip, frames: Iterable[Frame]) -> Iterator[tuple[Grey, int]]:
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
                yield cut(grey, spot, PATCH_PX), CLASSES.index(box.label)
            elif not around:
                every = CLEAR_CLUTTER_LOOKS if spot.salience >= CLEAR_SALIENCE else CLUTTER_LOOKS
                if looks % every == 0:
                    yield cut(grey, spot, PATCH_PX), CLUTTER


def _thinned(patches: Iterable[tuple[Grey, int]]) -> list[tuple[Grey, int]]:
    """Evenly spaced patches, within the limit however long the clip."""
    kept, step = [], 1
    for number, patch in enumerate(patches):
        if number % step == 0:
            kept.append(patch)
        if len(kept) > MAX_PATCHES_PER_CLIP:
            kept, step = kept[::2], 2 * step
    return kept
