"""More pictures of nothing, where the network needs them most.

Drones are photographed over lawns and before trees, so a network takes those for drones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from edgewarden.detectors.drone.class_names import NOTHING
from edgewarden.detectors.drone.training.photos.views import Views
from edgewarden.detectors.drone.training.samples import Sample, sampling_chances
from edgewarden.detectors.drone.video.finder import Spot
from edgewarden.models.onnx_model import OnnxModel

UNBOXED_SHARE = 0.3  # of each side: so small a corner seldom holds the subject
BOXED_SHARES = (0.35, 0.7)
MIN_SIDE_PX = 48
MINED_VIEWS = 7000
HARD_PROBABILITY = 0.08


def backgrounds(samples: Sequence[Sample], seed: int) -> Iterator[Sample]:
    """Corners of the photos of drones, away from the drone."""
    rng = np.random.default_rng(seed)
    for sample in samples:
        if (sample.kind, sample.label) != ("photo", "drone"):
            continue
        size = np.array(sample.pixels.shape[1::-1])
        width, height = part = size * (
            rng.uniform(*BOXED_SHARES) if sample.spots else UNBOXED_SHARE
        )
        left, top = rng.integers(2, size=2) * (size - part)
        corner = Spot.of_box((left, top, width, height))
        if part.min() >= MIN_SIDE_PX and not any(map(corner.touches, sample.spots)):
            pixels = sample.pixels[int(top) : int(top + height), int(left) : int(left + width)]
            yield Sample(np.ascontiguousarray(pixels), NOTHING, sample.group, kind="background")


def hard_negatives(
    network: OnnxModel, drone: int, samples: Sequence[Sample], seed: int
) -> Iterator[Sample]:
    """Views of nothing to which the network gives some chance of its class `drone`."""
    empty = [sample for sample in samples if sample.label == NOTHING]
    chances = sampling_chances(empty, {"photo": 1, "crop": 2, "frame": 1.5}, {})
    views = Views(empty, seed)
    for row in views.random.choice(len(empty), MINED_VIEWS, p=chances):
        view = views.draw(row, network.input_shape[0])
        if network.scores(view[None])[0, drone] > HARD_PROBABILITY:
            yield replace(empty[row], pixels=view, spots=(), kind="hard")
