"""The default network for photos, which also verifies tracks: a fine-tuned MobileNetV4."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn

from edgewarden.detectors.drone.class_names import NOTHING
from edgewarden.detectors.drone.training.epochs import epoch_bar
from edgewarden.detectors.drone.training.photos.batches import with_targets
from edgewarden.detectors.drone.training.photos.networks import from_pixels, pretrained
from edgewarden.detectors.drone.training.photos.views import Views
from edgewarden.detectors.drone.training.samples import Sample, SampleKind, sampling_chances
from edgewarden.training.distillation import Targets
from edgewarden.training.torch_models import Batch, Epoch, fit_network

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
SIDE = 160
# Most epochs use smaller views, at two thirds of the cost. The last adapt it to its full size.
EARLY_SIDE = 128
EARLY_SHARE = 0.75
FROZEN_STAGES = 2
BATCH_ROWS = 48
MAX_EPOCH_ROWS = 9600
LEARNING_RATE = 6e-4
HEAD_RATE_FACTOR = 4
DROPOUT = 0.2
KIND_WEIGHTS: dict[SampleKind, float] = {
    "photo": 1,
    "crop": 0.45,
    "frame": 0.2,
    "drawing": 0.17,
    "background": 0.12,
    "hard": 0.25,
}
# Most of what a camera sees is nothing, and there are few pictures of the last two.
CLASS_WEIGHTS = {NOTHING: 2, "drone": 1.5, "helicopter": 0.45, "balloon": 0.25}


def new_student(classes: int) -> nn.Sequential:
    """Takes uint8 (rows, side, side, RGB) of any side, and gives logits."""
    backbone = pretrained(BACKBONE)
    # Early layers and depthwise filters are the slowest to train, and need it least.
    depthwise = [m for m in backbone.modules() if isinstance(m, nn.Conv2d) and m.groups > 1]
    for part in (backbone.conv_stem, backbone.bn1, *backbone.blocks[:FROZEN_STAGES], *depthwise):
        part.requires_grad_(False)
    head = nn.Linear(backbone.head_hidden_size, classes)
    nn.init.zeros_(head.weight)  # a random head's gradients would spoil the rest
    student = nn.Sequential(from_pixels(backbone), nn.Dropout(DROPOUT), head)
    return student.to(memory_format=torch.channels_last)


def fit_student(
    student: nn.Sequential,
    samples: Sequence[Sample],
    targets: Targets,
    validation: Batch,
    *,
    epochs: int,
    learning_rate: float,
    seed: int,
) -> list[Epoch]:
    """Trains in place, on fresh views. `targets` has a row for each sample."""
    torch.manual_seed(seed)
    views = Views(samples, seed)
    chances = sampling_chances(samples, KIND_WEIGHTS, CLASS_WEIGHTS)
    steps = math.ceil(min(len(samples), MAX_EPOCH_ROWS) / BATCH_ROWS)

    def batches(epoch: int) -> Iterator[Batch]:
        side = EARLY_SIDE if epoch + 1 <= EARLY_SHARE * epochs else SIDE
        for rows in views.random.choice(len(samples), (steps, BATCH_ROWS), p=chances):
            yield with_targets(np.stack([views.draw(row, side) for row in rows]), targets, rows)

    backbone, _, head = student
    return fit_network(
        student,
        batches,
        validation,
        epochs=epochs,
        batches_per_epoch=steps,
        learning_rate=learning_rate,
        alpha=targets.alpha,
        temperature=targets.temperature,
        keep_best=False,
        groups=[
            {"params": [weights for weights in backbone.parameters() if weights.requires_grad]},
            {"params": head.parameters(), "lr": HEAD_RATE_FACTOR * learning_rate},
        ],
        on_epoch=epoch_bar("Training the photo network", epochs),
    )
