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
SampleKind = Literal["photo", "crop", "frame", "drawing", "background", "hard"]

GROUP_POWER = 0.7  # a group counts by this power of its size, so that no scene dominates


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
