"""The stages in which the default model is trained. Each adds sources."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from edgewarden.detectors.drone.class_names import KNOWN, NOTHING
from edgewarden.detectors.drone.training import collection
from edgewarden.detectors.drone.training.photos import mobilenet, negatives
from edgewarden.detectors.drone.training.photos.networks import as_graph
from edgewarden.detectors.drone.training.samples import Sample, drawn_samples
from edgewarden.detectors.drone.training.video import network as crop_network
from edgewarden.export.onnx.int8 import with_int8_weights
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.training.distillation import Targets
from edgewarden.training.torch_models import Batch

CLASSES = tuple(sorted(KNOWN))
SEED = 42
DRAWINGS_PER_CLASS = 1200
MIN_OBJECT_PX = 10  # a smaller one has no shape for the photo network to learn


class Stage(NamedTuple):
    sides: tuple[collection.Side, ...]
    photo_epochs: int
    crop_epochs: int
    rate_share: float
    seed: int


STAGES = (
    Stage(("train",), 12, crop_network.EPOCHS, 1, SEED),
    Stage(("train", "validation"), 7, 8, 0.6, SEED + 1),
    Stage(("train", "validation", "test"), 4, 8, 0.3, SEED + 2),
)


def fit_photo_network(
    student: torch.nn.Sequential, samples: Sequence[Sample], validation: Batch, stage: Stage
) -> OnnxModel:
    real = [
        sample
        for sample in samples
        if sample.kind != "crop" or sample.label == NOTHING or sample.spots[0].size >= MIN_OBJECT_PX
    ]
    shown = [*real, *drawn_samples(DRAWINGS_PER_CLASS, real, stage.seed)]
    if stage is not STAGES[0]:
        so_far = as_graph(student, mobilenet.SIDE)
        shown += negatives.hard_negatives(so_far, CLASSES.index("drone"), real, stage.seed)
        shown += negatives.backgrounds(real, stage.seed)
    mobilenet.fit_student(
        student,
        shown,
        Targets(np.array([CLASSES.index(sample.label) for sample in shown])),
        validation,
        epochs=stage.photo_epochs,
        learning_rate=stage.rate_share * mobilenet.LEARNING_RATE,
        seed=stage.seed,
    )
    return with_int8_weights(as_graph(student, mobilenet.SIDE))


def fit_crops(
    network: crop_network.CropNetwork, samples: Sequence[Sample], stage: Stage
) -> OnnxModel:
    rate = stage.rate_share * crop_network.LEARNING_RATE
    return crop_network.fit_crop_network(
        network, samples, epochs=stage.crop_epochs, learning_rate=rate, seed=stage.seed
    )
