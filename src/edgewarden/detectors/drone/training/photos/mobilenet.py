"""The default network for photos, which also verifies tracks: a fine-tuned MobileNetV3."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from timm.layers.norm_act import BatchNormAct2d
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import fuse_conv_bn_eval

from edgewarden.detectors.drone.class_names import NOTHING
from edgewarden.detectors.drone.training.epochs import epoch_bar
from edgewarden.detectors.drone.training.photos.batches import with_targets
from edgewarden.detectors.drone.training.photos.mining import HardNegatives
from edgewarden.detectors.drone.training.photos.networks import FromPixels, as_graph, pretrained
from edgewarden.detectors.drone.training.photos.views import Views
from edgewarden.detectors.drone.training.samples import Sample, SampleKind, sampling_chances
from edgewarden.export.onnx.int8 import with_int8_weights
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.training.distillation import Targets
from edgewarden.training.torch_models import Batch, Epoch, fit_network

BACKBONE = "mobilenetv3_large_100.ra_in1k"
SIDE = 144  # the most at which it is faster than LDDm-CNN
TRAINING_SIDES = (112, 128, 144)
FROZEN_STAGES = 3
BATCH_ROWS = 24
EPOCH_ROWS = (240, 9600)  # however few the photos, slow learning needs its steps
# Any faster, the network forgets what ImageNet taught it, and fails on other people's photos.
LEARNING_RATE = 2e-5
HEAD_RATE_FACTOR = 35
DROPOUT = 0.1
MIN_INT8_WEIGHTS = 16_384  # the smaller layers come first, and rounding them costs accuracy
KIND_WEIGHTS: dict[SampleKind, float] = {
    "photo": 1,
    "crop": 0.3,
    "frame": 0.1,
    "mover": 0.35,
    "drawing": 0.1,
    "background": 0.35,
}
# Most of what a camera sees is nothing, and there are few pictures of the last two.
CLASS_WEIGHTS = {
    NOTHING: 1.8,
    "drone": 1.6,
    "airplane": 1.2,
    "bird": 1.2,
    "helicopter": 0.4,
    "balloon": 0.2,
}


class Student(nn.Module):
    """Takes uint8 (rows, side, side, RGB) of any side, and gives logits.

    The logits of two heads are added. One classifies each place in the picture and lets the surest
    places decide, so that a small object is not lost. The other classifies the picture as a whole,
    through ImageNet's last hidden layer, which knows everyday objects better.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        backbone = pretrained(BACKBONE)
        _fold_batch_norms(backbone)
        stem = nn.Sequential(backbone.conv_stem, backbone.bn1)
        self.pool = nn.Sequential(backbone.global_pool, backbone.conv_head, backbone.act2)
        # Early layers and depthwise filters are the slowest to train, and need it least.
        depthwise = [m for m in backbone.modules() if isinstance(m, nn.Conv2d) and m.groups > 1]
        for part in (stem, *backbone.blocks[:FROZEN_STAGES], *depthwise, self.pool):
            part.requires_grad_(False)
        scaling = FromPixels(backbone.pretrained_cfg["mean"], backbone.pretrained_cfg["std"])
        self.features = nn.Sequential(scaling, stem, backbone.blocks)
        self.local_head = _head(backbone.num_features, classes)
        self.global_head = _head(backbone.head_hidden_size, classes)
        self.to(memory_format=torch.channels_last)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        maps = self.features(pixels)  # (rows, channels, side / 32, side / 32)
        whole: torch.Tensor = self.global_head(self.pool(maps)).flatten(1)
        return whole + torch.logsumexp(self.local_head(maps), dim=(2, 3))

    def lower_logit(self, label: int, by: float) -> None:
        with torch.no_grad():
            self.get_parameter("global_head.1.bias")[label] -= by

    def as_graph(self) -> OnnxModel:
        return with_int8_weights(as_graph(self, SIDE), MIN_INT8_WEIGHTS)


def _head(channels: int, classes: int) -> nn.Module:
    linear = nn.Conv2d(channels, classes, 1)
    nn.init.zeros_(linear.weight)  # a random head's gradients would spoil the rest
    return nn.Sequential(nn.Dropout(DROPOUT), linear)


def _fold_batch_norms(backbone: nn.Module) -> None:
    """Keeps ImageNet's statistics, which suit other people's photos better than these few do."""
    for block in list(backbone.modules()):
        for (first, convolution), (second, norm) in pairwise(list(block.named_children())):
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, BatchNormAct2d):
                setattr(block, first, fuse_conv_bn_eval(convolution, norm))
                setattr(block, second, norm.act)


def fit_student(
    student: Student,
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
    mining = HardNegatives(chances, np.array([sample.label == NOTHING for sample in samples]))
    logits: deque[torch.Tensor] = deque(maxlen=1)  # of the latest batch
    steps = math.ceil(np.clip(len(samples), *EPOCH_ROWS) / BATCH_ROWS)

    def batches(_epoch: int) -> Iterator[Batch]:
        for rows in views.random.choice(len(samples), (steps, BATCH_ROWS), p=mining.chances()):
            side = int(views.random.choice(TRAINING_SIDES))
            yield with_targets(np.stack([views.draw(row, side) for row in rows]), targets, rows)
            labels = torch.as_tensor(targets.labels[rows]).long()
            mining.note(rows, cross_entropy(logits.pop(), labels, reduction="none").numpy())

    heads = [*student.local_head.parameters(), *student.global_head.parameters()]
    with student.register_forward_hook(lambda *call: logits.append(call[-1].detach().cpu())):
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
                {"params": [one for one in student.features.parameters() if one.requires_grad]},
                {"params": heads, "lr": HEAD_RATE_FACTOR * learning_rate},
            ],
            on_epoch=epoch_bar("Training the photo network", epochs),
        )
