"""Boxes for the drones in photos that have none, by a linear probe on DINOv2's patches.

The probe learns from the photos that do have boxes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.linear_model import LogisticRegression
from torch import nn

from edgewarden.detectors.drone.class_names import NOTHING
from edgewarden.detectors.drone.photos.images import resize
from edgewarden.detectors.drone.training.photos.networks import from_pixels
from edgewarden.detectors.drone.training.photos.teacher import load_teacher
from edgewarden.detectors.drone.training.samples import Sample
from edgewarden.detectors.drone.video.finder import Spot
from edgewarden.models.model import Floats
from edgewarden.progress import track
from edgewarden.training.torch_models import best_device, bfloat16, infer

TEACHER = "vit_small_patch14_dinov2.lvd142m"
GRID = 16  # patches to a side
PROBE_PHOTOS = 500  # at most: so many with boxes, and so many of nothing
DRONE_PATCHES, OTHER_PATCHES = 6, 24  # from each
PROBE_C = 0.003
# A region of patches above the first probability is a drone if it reaches the second.
EDGE_PROBABILITY, PEAK_PROBABILITY = 0.25, 0.5


def with_drones_boxed(samples: Sequence[Sample], seed: int) -> list[Sample]:
    """A photo of a drone in which none can be seen is left out."""
    photos = [sample for sample in samples if sample.kind == "photo"]
    drones = [photo for photo in photos if photo.label == "drone"]
    unboxed = [photo for photo in drones if not photo.spots]
    random = np.random.default_rng(seed)
    known = [
        kind[row]
        for kind in ([p for p in drones if p.spots], [p for p in photos if p.label == NOTHING])
        for row in random.permutation(len(kind))[:PROBE_PHOTOS]
    ]
    probe = _fit_probe(known, random)
    found = {
        photo: _boxes(probe.predict_proba(patches)[:, 1].reshape(GRID, GRID), photo)
        for photo, patches in _patch_features(unboxed, "Finding the drones in photos")
    }
    return [
        replace(sample, spots=found[sample]) if sample in found else sample
        for sample in samples
        if found.get(sample) != ()
    ]


def _patch_features(photos: Sequence[Sample], task: str) -> Iterator[tuple[Sample, Floats]]:
    """Each photo, with its (patches, width) features."""
    backbone, side = load_teacher(TEACHER)
    backbone.reset_classifier(0, global_pool="")
    network: nn.Module = from_pixels(backbone).to(best_device())
    for photo in track(photos, task):
        with bfloat16():
            tokens = infer(network, resize(Image.fromarray(photo.pixels), side)[None])[0]
        yield photo, tokens[backbone.num_prefix_tokens :]


def _fit_probe(photos: Sequence[Sample], random: np.random.Generator) -> LogisticRegression:
    drone, other = [], []
    for photo, patches in _patch_features(photos, "Learning from the boxes"):
        spots = photo.spots if photo.label == "drone" else ()
        # Much of a box is sky, so only its middle is taken for drone.
        if len(middle := patches[_within(photo, spots, share=0.5, margin=0.5)]):
            drone.append(random.choice(middle, DRONE_PATCHES))
        if len(outside := patches[~_within(photo, spots, share=1, margin=1)]):
            other.append(random.choice(outside, OTHER_PATCHES))
    labels = np.repeat([1, 0], [DRONE_PATCHES * len(drone), OTHER_PATCHES * len(other)])
    return LogisticRegression(C=PROBE_C, max_iter=300).fit(np.concatenate(drone + other), labels)


def _within(photo: Sample, spots: Sequence[Spot], share: float, margin: float) -> NDArray[np.bool_]:
    """Which patches lie in that share of a box, or within `margin` patches of it."""
    height, width = np.array(photo.pixels.shape[:2]) / GRID
    rows, columns = np.indices((GRID, GRID)).reshape(2, -1) + 0.5
    within = np.zeros(GRID**2, bool)
    for spot in spots:
        down = np.abs(rows - spot.y / height) <= share * spot.height / height / 2 + margin
        across = np.abs(columns - spot.x / width) <= share * spot.width / width / 2 + margin
        within |= down & across
    return within


def _boxes(probabilities: Floats, photo: Sample) -> tuple[Spot, ...]:
    chance = cv2.resize(probabilities, photo.pixels.shape[1::-1])
    _, regions, boxes, _ = cv2.connectedComponentsWithStats((chance > EDGE_PROBABILITY).view("u1"))
    drones = np.unique(regions[chance > PEAK_PROBABILITY]).astype(int)
    return tuple(Spot.of_box(box[:4]) for box in boxes[drones].tolist())
