"""The teacher: a frozen pretrained network from timm, under a dense head trained here."""

import hashlib
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from edgewarden.detectors.drone.photos.images import Pixels, resize
from edgewarden.detectors.drone.training.photos.networks import (
    count_parameters,
    from_pixels,
    pretrained,
)
from edgewarden.errors import InputError
from edgewarden.models.model import Floats, softmax
from edgewarden.output import whole_file
from edgewarden.progress import track
from edgewarden.training.splits import Split
from edgewarden.training.torch_models import Batch, Epoch, best_device, bfloat16, fit_network, infer

TIMM_NAMES = {  # what the paper and the model's own publisher call them
    "resnet50v2": "resnetv2_50.a1h_in1k",
    "facebook/dinov2-small": "vit_small_patch14_dinov2.lvd142m",
}
MAX_SIDE = 224  # DINOv2 asks for 518, at eight times the cost
HEAD_EPOCHS = 60  # the paper's; the best on validation is kept
BATCH_ROWS = 32
EMBEDDED_PHOTOS = 8  # at a time


@dataclass(frozen=True, eq=False)
class Embeddings:
    features: Floats  # (views, photos, width): each photo as it is, then perhaps mirrored
    parameters: int
    seconds: float
    cached: int  # how many views were not run through the network


@dataclass(frozen=True, eq=False)
class Teacher:
    scores: Floats  # (views, photos, classes), for the whole set
    parameters: int
    curve: list[Epoch]
    seconds: float


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "edgewarden/teachers")


def load_teacher(name: str) -> tuple[Any, int]:
    """The timm network, and the side of its input."""
    backbone = pretrained(TIMM_NAMES.get(name.lower(), name.removeprefix("timm/")))
    side = backbone.pretrained_cfg["input_size"][1]
    if side > MAX_SIDE and hasattr(backbone, "set_input_size"):
        side = MAX_SIDE
        backbone.set_input_size(img_size=(side, side))
    return backbone, side


def embed(name: str, photos: Sequence[Image.Image], mirrored: bool = False) -> Embeddings:
    """Each view's pooled features. They are cached by content, so a second run costs nothing."""
    started = time.perf_counter()
    backbone, side = load_teacher(name)
    network = from_pixels(backbone)
    weights = hashlib.sha256()
    for tensor in network.state_dict().values():
        weights.update(tensor.contiguous().numpy().tobytes())
    network.to(best_device()).to(memory_format=torch.channels_last)
    folder, parts, cached = cache_folder() / weights.hexdigest()[:16], [], 0
    for start in track(range(0, len(photos), EMBEDDED_PHOTOS), f"Running the teacher, {name}"):
        pixels = np.stack([resize(one, side) for one in photos[start : start + EMBEDDED_PHOTOS]])
        views = np.concatenate([pixels, pixels[:, :, ::-1]]) if mirrored else pixels
        features, found = _cached_features(network, views, folder)
        parts.append(features.reshape(1 + mirrored, len(pixels), -1))
        cached += found
    seconds = time.perf_counter() - started
    return Embeddings(np.concatenate(parts, axis=1), count_parameters(backbone), seconds, cached)


def _cached_features(network: nn.Module, views: Pixels, folder: Path) -> tuple[Floats, int]:
    """The features of each view, and how many of them were in the folder."""
    paths = [folder / f"{hashlib.sha256(view.tobytes()).hexdigest()}.npy" for view in views]
    features = {}
    for row, path in enumerate(paths):
        with suppress(OSError, ValueError, EOFError):
            features[row] = np.load(path)
    if missing := [row for row in range(len(views)) if row not in features]:
        with bfloat16():
            features |= zip(missing, infer(network, views[missing]), strict=True)
    for row in missing:
        with suppress(InputError), whole_file(paths[row]) as draft:  # a read-only home is no fault
            np.save(draft, features[row])
    return np.stack([features[row] for row in range(len(views))]), len(views) - len(missing)


def fit_teacher(embeddings: Embeddings, split: Split, seed: int) -> Teacher:
    started = time.perf_counter()
    train, validation = split.train, split.validation
    seen = embeddings.features[0, train.x]
    features = (embeddings.features - seen.mean(axis=0)) / (seen.std(axis=0).mean() + 1e-6)
    torch.manual_seed(seed)
    head = nn.Sequential(nn.Dropout(0.5), nn.Linear(features.shape[2], len(train.classes)))
    random, steps = np.random.default_rng(seed), math.ceil(len(train) / BATCH_ROWS)

    def batches(_epoch: int) -> Iterator[Batch]:
        for rows in np.array_split(random.permutation(len(train)), steps):
            yield Batch(features[0, train.x[rows]], train.y[rows])

    curve = fit_network(
        head,
        batches,
        Batch(features[0, validation.x], validation.y),
        epochs=HEAD_EPOCHS,
        batches_per_epoch=steps,
        learning_rate=3e-4,
        weight_decay=1.0,  # a head that is sure of every training photo teaches only the labels
    )
    seconds = embeddings.seconds + time.perf_counter() - started
    parameters = embeddings.parameters + count_parameters(head)
    return Teacher(
        np.stack([softmax(infer(head, view)) for view in features]), parameters, curve, seconds
    )
