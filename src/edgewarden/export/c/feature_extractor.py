"""A detector's own feature code, which it hands down so that the export can include it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Readings = NDArray[np.uint32]  # (readings, values) of one device, in order

NO_VERDICT = -1  # what `update` returns for a reading that yields no features
UPDATE_BYTES, UPDATE_BYTES_PER_FEATURE = 300, 5  # the code that joins it to a model


@dataclass(frozen=True, kw_only=True, eq=False)
class FeatureExtractor:
    """C that turns one device's readings into integer features, and the Python it must match.

    Both texts are Jinja templates, given `name`, `NAME` and `constants`. `declarations` defines
    `{NAME}_READING_SIZE` and the type `{name}_state`, which is fresh when all zero. `definitions`
    defines `advance(state, reading)`, which returns whether it took the reading, and
    `feature_of(state, column)`, a uint16_t. `files` are templates too, names and all.
    """

    features: tuple[str, ...]
    always_zero: tuple[str, ...]  # those of them that a lone device cannot know
    declarations: str
    definitions: str
    constants: Mapping[str, Any]
    flash_bytes: int  # no less than `definitions` takes on any board
    sample: Callable[[], Readings]  # made up to reach every branch, the first few dozen already
    reference: Callable[[Readings], tuple[NDArray[np.float32], NDArray[np.bool_]]]
    update: str  # the C that takes a row of `sample`, as `input`, into `state`. `@` is the name
    files: Mapping[str, str]  # more to write, such as a module for the device's operating system

    def flash_bytes_for(self, features: tuple[str, ...]) -> int:
        """What it adds to the export of a model with these features."""
        if self.columns(features) is None:
            return 0
        return self.flash_bytes + UPDATE_BYTES + UPDATE_BYTES_PER_FEATURE * len(features)

    def columns(self, features: tuple[str, ...]) -> list[int] | None:
        """Where each of a model's features lies among these, or None if one is not computed."""
        if not set(features) <= set(self.features):
            return None
        return [self.features.index(name) for name in features]
