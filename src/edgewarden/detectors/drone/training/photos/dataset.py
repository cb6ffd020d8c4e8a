"""Labelled photos, read from class folders and grouped for a split."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from edgewarden.detectors.drone.photos.folders import label_by_folder
from edgewarden.detectors.drone.photos.images import Pixels, read_images, resize
from edgewarden.detectors.drone.training.duplicates import group_near_duplicates
from edgewarden.errors import InputError
from edgewarden.models.model import Labels
from edgewarden.progress import track
from edgewarden.sources import Intake, Source
from edgewarden.training.examples import Examples
from edgewarden.training.splits import FRACTIONS, Split, split_by_group

KEPT_SIDE = 320  # enough for every network here, at 0.4 MB of memory a photo
MAX_PHOTOS = 20_000


@dataclass(frozen=True, eq=False)
class PhotoSet:
    """A split of it holds row numbers in `x`, which index these and a teacher's outputs alike."""

    photos: list[Image.Image]  # shrunk to KEPT_SIDE, to draw views from
    inputs: Pixels  # each photo exactly as `predict` would give it
    labels: Labels
    groups: Labels
    classes: tuple[str, ...]

    def split(
        self, seed: int, fractions: tuple[float, float, float] = FRACTIONS, grouped: bool = True
    ) -> Split:
        rows = np.arange(len(self.photos))
        groups, unit = (self.groups, "near-duplicate group") if grouped else (rows, "photo")
        examples = Examples(x=rows, y=self.labels, groups=groups, features=(), classes=self.classes)
        return split_by_group(examples, seed, unit, fractions)


def read_photo_set(sources: Sequence[Source], side: int, intake: Intake) -> PhotoSet:
    class_of = label_by_folder(sources)
    for source in sources:
        if source not in class_of:
            intake.skip("not in a class folder", source.name)
    if len(class_of) > MAX_PHOTOS:
        raise InputError(
            f"{len(class_of):,} photos is over the limit of {MAX_PHOTOS:,} to train on."
        )
    photos, inputs, names = [], [], []
    for source, image in read_images(track(list(class_of), "Reading photos"), intake):
        if image.getcolors(maxcolors=1):
            intake.note(f"Left out {source.name}: a blank image.")
            continue
        inputs.append(resize(image, side))
        image.thumbnail((KEPT_SIDE, KEPT_SIDE))
        photos.append(image)
        names.append(class_of[source])
    classes = tuple(sorted(set(names)))
    if len(classes) < 2:
        found = f"only {classes[0]}" if classes else "none"
        raise InputError(
            f"Training needs photos of at least two classes, and found {found}. "
            "Put each class in its own folder, such as photos/bird and photos/drone."
        )
    labels = np.array([classes.index(name) for name in names])
    return PhotoSet(
        photos, np.stack(inputs), labels, group_near_duplicates(photos, labels), classes
    )
