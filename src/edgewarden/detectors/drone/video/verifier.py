"""The network for photos, asked about the few places in a frame that matter."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from edgewarden.detectors.drone.class_names import NOTHING
from edgewarden.detectors.drone.video.finder import Pixels, Spot
from edgewarden.models.model import Model
from edgewarden.models.onnx_model import OnnxModel

# The setting that lists its classes. It is the model's photo network, or else the auxiliary
# network of this name.
VERIFIER = "verifier"

# A view shows this many times the object, so that the road around a mark is in it, or the pole
# under a lamp.
CONTEXT = 2.2
MIN_SIDE_PX = 48
# Of anything smaller it can tell only whether it flies. What it is, the crop network knows better.
SPECK_PX = 28
SPECK_DOUBT = 40.0  # the odds that it must give, as a mark or a moth is also just a speck
MOTION_ODDS = 2.7  # a drone is this much likelier in what has arrived or moved than in a photo
MIN_PROBABILITY = 1e-4


class Verifier:
    def __init__(self, network: OnnxModel, classes: Sequence[str]) -> None:
        self._network = network
        self._drone, self._nothing = (list(classes).index(name) for name in ("drone", NOTHING))

    def log_odds(self, rgb: Pixels, spot: Spot) -> float:
        """That the spot is a drone; or for a speck, that it is a drone rather than nothing."""
        view = view_of(rgb, spot, self._network.input_shape[0])
        scores = self._network.scores(view[None])[0].tolist()
        drone = scores[self._drone]
        other = SPECK_DOUBT * scores[self._nothing] if spot.size < SPECK_PX else 1 - drone
        return math.log(MOTION_ODDS * max(drone, MIN_PROBABILITY) / max(other, MIN_PROBABILITY))


def view_of(rgb: Pixels, spot: Spot, side: int) -> Pixels:
    """A square around the spot, moved and then narrowed to lie within the frame."""
    wanted = max(MIN_SIDE_PX, round(CONTEXT * spot.size))
    height, width = (min(wanted, limit) for limit in rgb.shape[:2])
    left = min(max(round(spot.x - width / 2), 0), rgb.shape[1] - width)
    top = min(max(round(spot.y - height / 2), 0), rgb.shape[0] - height)
    # Averaging every pixel of a large view would cost more than the network does.
    view = rgb[top : top + height, left : left + width]
    if min(height, width) > 2 * side:
        view = cv2.resize(view, (2 * side, 2 * side))
    method = cv2.INTER_AREA if min(height, width) > side else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(view, (side, side), interpolation=method), np.uint8)


def verifier_of(model: Model) -> Verifier | None:
    """None for a model of release 0.1.0, whose photo network would take any clutter for a drone."""
    network = model.auxiliary.get(VERIFIER, model.predictor)
    if VERIFIER not in model.settings or not isinstance(network, OnnxModel):
        return None
    return Verifier(network, model.settings[VERIFIER])
