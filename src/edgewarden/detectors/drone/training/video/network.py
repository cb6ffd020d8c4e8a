"""The crop network, and how it is trained. Importing this needs PyTorch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from edgewarden.detectors.drone.class_names import NOTHING
from edgewarden.detectors.drone.training.epochs import epoch_bar
from edgewarden.detectors.drone.training.samples import (
    Sample,
    SampleKind,
    drawn_samples,
    sampling_chances,
)
from edgewarden.detectors.drone.video.crops import CLASSES, CLUTTER, CROP_PX, DRONE, PATCH_PX, cut
from edgewarden.export.onnx.int8 import with_int8_weights
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.training.torch_models import Batch, fit_network, to_onnx

EPOCHS = 20
BATCH_ROWS = 64
BATCHES_PER_EPOCH = 250
LEARNING_RATE = 6e-3
WEIGHT_DECAY = 0.05
PROBE_ROWS = 256  # for the learning curve
MIN_SPOT_PX = 4
DRAWINGS_PER_BATCH = 1  # of each class, which shows a drawing about five times
KIND_WEIGHTS: dict[SampleKind, float] = {"crop": 0.48, "drawing": 0.4, "photo": 0.12}
# Airplanes and clutter are what is most often taken for a drone.
CLASS_WEIGHTS = {
    "airplane": 1.2,
    "bird": 0.7,
    "drone": 1.9,
    "helicopter": 0.65,
    NOTHING: 1.6,
    "balloon": 0.2,
}
# Grey levels added to a crop's spread, so that a faint smudge is not stretched into an object.
SPREAD_FLOOR = 2.0


class CropNetwork(nn.Module):
    """Grey crops (rows, 1, 32, 32) from 0 to 255 -> logits. Blind to colour and to exposure."""

    def __init__(self) -> None:
        super().__init__()
        stages = [(1, 2), (24, 1), (24, 2), (48, 1), (48, 2), (64, 1), (64, 0)]  # channels, stride
        layers: list[nn.Module] = []
        for (inputs, stride), (outputs, _) in pairwise(stages):
            kernel = 5 if inputs == 1 else 3
            convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        self.features = nn.Sequential(*layers)
        self.head = nn.Linear(stages[-1][0], len(CLASSES))

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.features(standardised(crops)).mean(dim=(2, 3)))
        return logits


def standardised(crops: torch.Tensor) -> torch.Tensor:
    centred = crops - crops.mean(dim=(2, 3), keepdim=True)
    return centred / ((centred * centred).mean(dim=(2, 3), keepdim=True).sqrt() + SPREAD_FLOOR)


def fit_crop_network(samples: Sequence[Sample], epochs: int, seed: int) -> OnnxModel:
    """Trains on the samples' spots and on drawings, each freshly distorted."""
    torch.manual_seed(seed)
    network = CropNetwork()
    rng = np.random.default_rng(seed)
    drawings = drawn_samples(round(epochs * BATCHES_PER_EPOCH * DRAWINGS_PER_BATCH), samples, seed)
    shown = [patch for sample in chain(samples, drawings) for patch in _patches(sample)]
    patches = np.stack([sample.pixels for sample in shown])
    labels = np.array([CLASSES.index(s.label) if s.label in CLASSES else CLUTTER for s in shown])
    chances = sampling_chances(shown, KIND_WEIGHTS, CLASS_WEIGHTS)
    clutter = np.flatnonzero(labels == CLUTTER)

    def batches(_: int) -> Iterator[Batch]:
        for rows in rng.choice(len(labels), (BATCHES_PER_EPOCH, BATCH_ROWS), p=chances):
            backdrops = patches[rng.choice(clutter, BATCH_ROWS), :CROP_PX, :CROP_PX]
            yield Batch(_distort(patches[rows], labels[rows], backdrops).numpy(), labels[rows])

    inner = slice((PATCH_PX - CROP_PX) // 2, (PATCH_PX + CROP_PX) // 2)
    probe = rng.choice(len(labels), PROBE_ROWS, p=chances)
    crops = patches[probe, None, inner, inner].astype(np.float32)
    fit_network(
        network.to(memory_format=torch.channels_last),
        batches,
        Batch(crops, labels[probe]),
        epochs=epochs,
        batches_per_epoch=BATCHES_PER_EPOCH,
        learning_rate=LEARNING_RATE,
        weight_decay=WEIGHT_DECAY,
        keep_best=False,
        on_epoch=epoch_bar("Training the crop network", epochs),
    )
    parameters = sum(weights.numel() for weights in network.parameters())
    return with_int8_weights(OnnxModel(to_onnx(network, crops), parameters))


def _patches(sample: Sample) -> Iterator[Sample]:
    grey = cv2.cvtColor(sample.pixels, cv2.COLOR_RGB2GRAY)
    for spot in sample.spots:
        if MIN_SPOT_PX <= spot.size <= min(grey.shape):
            yield replace(sample, pixels=cut(grey, spot, PATCH_PX), spots=())


def _distort(
    patches: NDArray[np.uint8], labels: NDArray[np.int64], backdrops: NDArray[np.uint8]
) -> torch.Tensor:
    """Crops as another camera, distance, sky and airframe might have given them."""
    rows = len(patches)

    def between(low: float, high: float) -> torch.Tensor:
        return torch.empty(rows, 1, 1, 1).uniform_(low, high)

    def sometimes(chance: float) -> torch.Tensor:
        return (between(0, 1) < chance).float()

    # Whatever is stretched or turned far from a bird or an aircraft is still no drone.
    freedom = torch.from_numpy(np.where(labels == DRONE, 1, 2.2)).float().view(rows, 1, 1, 1)
    turn = freedom * between(-0.25, 0.25)
    zoom = between(-0.2, 0.25).exp() * CROP_PX / PATCH_PX
    stretch = (freedom * between(-0.1, 0.1)).exp()
    across, down = zoom * stretch * (1 - 2 * sometimes(0.5)), zoom / stretch
    x, y = between(-0.08, 0.08), between(-0.08, 0.08)
    affine = [across * turn.cos(), -down * turn.sin(), x, across * turn.sin(), down * turn.cos(), y]
    shape = [rows, 1, CROP_PX, CROP_PX]
    grid = functional.affine_grid(torch.cat(affine, dim=1).view(rows, 2, 3), shape, False)
    smear = sometimes(0.2) * torch.cat([between(-0.09, 0.09), between(-0.06, 0.06)], dim=3)
    source = torch.from_numpy(patches)[:, None].float()
    first, second = (
        functional.grid_sample(source, places, padding_mode="border", align_corners=False)
        for places in (grid, grid + smear)
    )
    crops = (first + second) / 2  # as a shaking camera smears
    # Resampling has blurred a little already, so sharpen as often as soften.
    soft = functional.avg_pool2d(crops, 3, 1, 1, count_include_pad=False)
    crops = crops + between(-0.8, 0.8) * (soft - crops)
    crops = crops - crops.mean(dim=(2, 3), keepdim=True)
    # A pale drone on a dark cloud and a dark one on a pale cloud are the same drone.
    crops = crops * between(-0.7, 0.5).exp() * (1 - 2 * sometimes(0.25))
    spread = crops.std(dim=(2, 3), keepdim=True)
    backdrop = torch.from_numpy(backdrops)[:, None].float()
    backdrop = backdrop / (backdrop.std(dim=(2, 3), keepdim=True) + SPREAD_FLOOR)
    crops = crops + sometimes(0.3) * between(0, 0.7) * spread * backdrop
    return crops + sometimes(0.3) * between(0, 2.5) * torch.randn(shape)
