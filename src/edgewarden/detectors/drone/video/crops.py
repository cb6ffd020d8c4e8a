"""The square around a spot that the network sees, cut the same way in training and in use."""

import cv2
import numpy as np

from edgewarden.detectors.drone.video.finder import Pixels, Spot
from edgewarden.errors import InputError
from edgewarden.models.model import Model, Predictor

CROP_ROLE = "crops"  # the network's name in a model file
CLASSES = ("airplane", "bird", "clutter", "drone", "helicopter")
CLUTTER = CLASSES.index("clutter")
DRONE = CLASSES.index("drone")

CROP_PX = 32
# Training keeps a wider patch at the same scale, to turn and shift the crop within.
PATCH_PX = 48
# A crop shows this many times the object, so that a pole under a lamp or a contrail is in view.
CONTEXT = 1.6
# Enlarging a speck any further would only magnify the compression.
MIN_SIDE_PX = 24


def crop_network(model: Model) -> Predictor:
    network = model.auxiliary.get(CROP_ROLE)
    if network is None or (network.inputs, network.outputs) != (CROP_PX**2, len(CLASSES)):
        raise InputError(
            "This model has no network for video. Use the default model, drone, or train one "
            "on clips with box CSVs."
        )
    return network


def cut(grey: Pixels, spot: Spot, pixels: int = CROP_PX) -> Pixels:
    """A (pixels, pixels) view centred on the spot, scaled to its size; edges are repeated."""
    side = round(max(MIN_SIDE_PX, CONTEXT * spot.size) * pixels / CROP_PX / 2) * 2
    # Whole-pixel centres copy the pixels instead of blending neighbours.
    square = cv2.getRectSubPix(grey, (side, side), (int(spot.x) - 0.5, int(spot.y) - 0.5))
    method = cv2.INTER_AREA if side > pixels else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(square, (pixels, pixels), interpolation=method), np.uint8)
