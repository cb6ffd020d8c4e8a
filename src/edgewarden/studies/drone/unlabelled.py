"""Further photos, which only the teacher labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgewarden.detectors.drone.photos.images import read_images, resize
from edgewarden.detectors.drone.training.duplicates import group_near_duplicates
from edgewarden.detectors.drone.training.photos.dataset import KEPT_SIDE, PhotoSet
from edgewarden.errors import InputError
from edgewarden.progress import track
from edgewarden.sources import Intake, Source
from edgewarden.training.examples import UNLABELLED


def with_unlabelled(dataset: PhotoSet, sources: Sequence[Source], intake: Intake) -> PhotoSet:
    """The set with these photos after its own, less any near-duplicate of one of its own."""
    names, photos, inputs = [], [], []
    for source, image in read_images(track(sources, "Reading unlabelled photos"), intake):
        inputs.append(resize(image, dataset.inputs.shape[1]))
        image.thumbnail((KEPT_SIDE, KEPT_SIDE))
        photos.append(image)
        names.append(source.name)
    everything, own = dataset.photos + photos, len(dataset.photos)
    groups = group_near_duplicates(everything, np.full(len(everything), UNLABELLED))
    is_copy = np.isin(groups[own:], groups[:own])
    for place in np.flatnonzero(is_copy):
        intake.skip("near-duplicates of labelled photos", names[place])
    kept = np.flatnonzero(~is_copy)
    if not len(kept):
        raise InputError(
            "--unlabelled has no readable photo that the labelled ones lack. Give other photos."
        )
    return replace(
        dataset,
        photos=dataset.photos + [photos[place] for place in kept],
        inputs=np.stack([*dataset.inputs, *(inputs[place] for place in kept)]),
        labels=np.pad(dataset.labels, (0, len(kept)), constant_values=UNLABELLED),
        groups=np.concatenate([dataset.groups, dataset.groups.max() + 1 + groups[own + kept]]),
    )
