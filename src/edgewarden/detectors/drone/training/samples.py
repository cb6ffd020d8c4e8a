"""Labelled pictures, from photos or from clips, and how often training draws each."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.drone.class_names import NOTHING
from edgewarden.detectors.drone.simulation.drawings import DRAWN_CLASSES, draw
from edgewarden.detectors.drone.video.finder import Pixels, Spot

# A crop is the surroundings of one spot in a clip, and a frame is all of an empty one.
# A mover is something large in an empty clip, such as a car, as the verifier would see it.
SampleKind = Literal["photo", "crop", "frame", "mover", "drawing", "background"]

GROUP_POWER = 0.75  # a group counts by this power of its size, so that no scene dominates
REMOVED_LENGTHS, REMOVED_PX = 1.1, 3  # a box can leave out the tips of rotors
MIN_BACKGROUND_SHARE = 0.35
MIN_BACKGROUND_PX = 48


@dataclass(frozen=True, eq=False)
class Sample:
    pixels: Pixels  # RGB
    label: str
    group: str  # its scene, clip or near-duplicates: the samples of one group are alike
    spots: tuple[Spot, ...] = ()  # where its objects are, if that is known
    kind: SampleKind = "photo"


def sampling_chances(
    samples: Sequence[Sample], kinds: Mapping[SampleKind, float], classes: Mapping[str, float]
) -> NDArray[np.float64]:
    """Each sample's chance of being drawn. A class of a kind weighs the product of their weights.

    A class that `classes` does not name weighs 1.
    """
    keys = [(sample.kind, sample.label, sample.group) for sample in samples]
    sizes = Counter(keys)
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for (kind, label, _), size in sizes.items():
        totals[kind, label] += size**GROUP_POWER
    weights = np.array(
        [kinds[k] * classes.get(label, 1) / totals[k, label] for k, label, _ in keys]
    )
    weights *= np.array([sizes[key] for key in keys]) ** (GROUP_POWER - 1)
    return np.asarray(weights / weights.sum())


def drawn_samples(each: int, real: Sequence[Sample], seed: int) -> Iterator[Sample]:
    """`each` drawings of every class that can be drawn, some before the clutter in `real`."""
    scenery = [sample.pixels for sample in real if (sample.kind, sample.label) == ("crop", NOTHING)]
    rng = np.random.default_rng(seed)
    for label in DRAWN_CLASSES:
        for _ in range(each):
            pixels, spot = draw(label, scenery, rng)
            yield Sample(pixels, label, "drawn", (spot,), "drawing")


def backgrounds(samples: Sequence[Sample]) -> Iterator[Sample]:
    """Photos of drones less the rows, or the columns, that hold the drones.

    Without these, the lawns and people in such photos are taken for drones.
    """
    for sample in samples:
        if (sample.kind, sample.label) != ("photo", "drone") or not sample.spots:
            continue
        extents = np.array([[(s.y, s.height), (s.x, s.width)] for s in sample.spots])
        for axis, (centres, lengths) in enumerate(extents.transpose(1, 2, 0)):
            lines = np.arange(sample.pixels.shape[axis])[:, None]
            clear = (np.abs(lines - centres) > REMOVED_LENGTHS * lengths / 2 + REMOVED_PX).all(
                axis=1
            )
            if clear.mean() >= MIN_BACKGROUND_SHARE and clear.sum() >= MIN_BACKGROUND_PX:
                pixels = np.compress(clear, sample.pixels, axis)
                yield Sample(pixels, NOTHING, sample.group, kind="background")
