"""Training the crop network from clips with boxes. Importing this needs PyTorch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.drone.simulation.drawings import drawn_patches
from edgewarden.detectors.drone.training.video.network import (
    BATCH_ROWS,
    BATCHES_PER_EPOCH,
    fit_crops,
)
from edgewarden.detectors.drone.training.video.patches import clip_patches, placed_in_scenes
from edgewarden.detectors.drone.video.crops import (
    CLASSES,
    CLUTTER,
    CROP_PX,
    CROP_ROLE,
    DRONE,
    PATCH_PX,
)
from edgewarden.detectors.drone.video.evaluation import clip_metrics, watch_clips
from edgewarden.detectors.drone.video.labels import labelled_clips
from edgewarden.errors import InputError
from edgewarden.export.onnx.int8 import with_int8_weights
from edgewarden.models.model import Metrics, Model
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.progress import track
from edgewarden.sources import Intake, Source
from edgewarden.training.examples import Examples
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import split_by_group
from edgewarden.training.torch_models import Batch, to_onnx

EPOCHS = 30
# How often each class is shown. Airplanes are what is most often taken for a drone.
CLASS_SHARES = {"airplane": 0.24, "bird": 0.13, "clutter": 0.16, "drone": 0.34, "helicopter": 0.13}
DRAWN_SHARE = 0.45
SHOWINGS_PER_DRAWING = 4
CURVE_ROWS = 256


@dataclass(frozen=True, eq=False)
class CropFit:
    network: OnnxModel
    test: Metrics  # a row a clip
    split: str
    digest: str
    training: dict[str, Any]


def train_on_clips(sources: Sequence[Source], options: TrainOptions, intake: Intake) -> CropFit:
    """Trains on most scenes, and runs the whole detector on the clips of the others."""
    clips = placed_in_scenes(labelled_clips(sources, intake), intake)
    patches = clip_patches(clips, intake)
    # Drawings stand in for any other class that the clips lack.
    is_drone = replace(
        patches, y=(patches.y == DRONE).astype(np.int64), classes=("clutter", "drone")
    )
    split = split_by_group(is_drone, options.seed, "scene")
    # Nothing is chosen on validation data, so those scenes are trained on too.
    tested = np.isin(patches.groups, split.test.groups)
    network = fit_patches(patches.take(~tested), options)
    held_out = set(split.test.groups.tolist())
    outcomes = watch_clips(video_model(network), [c for c in clips if c.scene in held_out], intake)
    return CropFit(
        network,
        clip_metrics(outcomes),
        f"{len(held_out)} of {len({clip.scene for clip in clips})} scenes held out",
        patches.digest(),
        {"epochs": options.epochs or EPOCHS},
    )


def fit_on_all(sources: Sequence[Source], options: TrainOptions, intake: Intake) -> OnnxModel:
    """Holds nothing out: for a network whose recipe cross-validation has already measured."""
    clips = placed_in_scenes(labelled_clips(sources, intake), intake)
    return fit_patches(clip_patches(clips, intake), options)


def fit_patches(real: Examples, options: TrainOptions) -> OnnxModel:
    if not (real.y == DRONE).any():
        raise InputError("Nothing was found in the drones' boxes. Check that frames count from 0.")
    epochs, rng = options.epochs or EPOCHS, np.random.default_rng(options.seed)
    showings = epochs * BATCHES_PER_EPOCH * BATCH_ROWS * DRAWN_SHARE
    each = round(showings / SHOWINGS_PER_DRAWING / len(CLASSES))
    drawings, drawn_labels = drawn_patches(each, real.x[real.y == CLUTTER], rng)
    shares = np.array([CLASS_SHARES[name] for name in CLASSES])
    chances = np.concatenate(
        [
            (1 - DRAWN_SHARE) * shares[real.y] * _within_class(real),
            DRAWN_SHARE * shares[drawn_labels] / each,
        ]
    )
    inner = slice((PATCH_PX - CROP_PX) // 2, (PATCH_PX + CROP_PX) // 2)
    sample = real.take(rng.choice(len(real), CURVE_ROWS))
    crops = sample.x[:, None, inner, inner].astype(np.float32)
    bar = track(range(epochs), "Training the crop network")
    next(bar)
    network = fit_crops(
        np.concatenate([real.x, drawings]),
        np.concatenate([real.y, drawn_labels]),
        chances / chances.sum(),
        Batch(crops, sample.y),
        epochs=epochs,
        seed=options.seed,
        on_epoch=lambda _: next(bar, None),
    )
    parameters = sum(weights.numel() for weights in network.parameters())
    return with_int8_weights(OnnxModel(to_onnx(network, crops), parameters))


def video_model(network: OnnxModel) -> Model:
    """Enough of a model to watch video with."""
    return Model(
        detector="drone",
        arch=CROP_ROLE,
        features=(),
        classes=CLASSES,
        predictor=network,
        auxiliary={CROP_ROLE: network},
    )


def _within_class(real: Examples) -> NDArray[np.float64]:
    """Each patch's share of its class. A scene counts by the root of its size, so none rules."""
    weights = np.zeros(len(real))
    for label in np.unique(real.y):
        rows = real.y == label
        _, scene, sizes = np.unique(real.groups[rows], return_inverse=True, return_counts=True)
        weights[rows] = sizes[scene] ** -0.5 / np.sqrt(sizes).sum()
    return weights
