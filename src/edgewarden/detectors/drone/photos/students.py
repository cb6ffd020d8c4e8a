"""How each architecture is trained on an album's photos."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from edgewarden.detectors.drone.photos import networks
from edgewarden.detectors.drone.photos.album import Album
from edgewarden.detectors.drone.photos.augmentation import StagedViews, Views
from edgewarden.errors import InputError
from edgewarden.models.graph import Graph
from edgewarden.models.model import Labels
from edgewarden.progress import track
from edgewarden.training.distillation import SMALLEST_PROBABILITY, Targets
from edgewarden.training.examples import Examples
from edgewarden.training.torch_models import Batch, Epoch, fit_network, to_onnx

BATCH_ROWS = 16


@dataclass(frozen=True, kw_only=True)
class Recipe:
    side: int
    build: Callable[[int], nn.Module]
    is_pretrained: bool
    epochs: int
    learning_rate: float
    teacher: str
    alpha: float
    temperature: float


RECIPES = {
    "student": Recipe(
        side=networks.STUDENT_SIDE,
        build=networks.Student,
        is_pretrained=True,
        epochs=30,
        learning_rate=2e-4,
        teacher="vit_small_patch14_dinov2.lvd142m",
        alpha=0.5,
        temperature=2.0,
    ),
    "lddm": Recipe(
        side=networks.LDDM_SIDE,
        build=networks.lddm,
        is_pretrained=False,
        epochs=10,
        learning_rate=3e-5,  # a logit sums 492,032 weights, and Adam moves them all at once
        teacher="resnet50.a1_in1k",
        alpha=0.183,  # the paper's
        temperature=8.0,
    ),
}


@dataclass(frozen=True, eq=False)
class Trained:
    network: Graph
    curve: list[Epoch]
    seconds: float


def recipe_for(arch: str) -> Recipe:
    if arch not in RECIPES:
        raise InputError(f'Unknown architecture "{arch}" for photos. Choose student or lddm.')
    return RECIPES[arch]


def lesson(inputs: np.ndarray, targets: Targets, rows: Labels) -> Batch:
    """These inputs, with the targets of these training rows."""
    if targets.soft is None:
        return Batch(inputs, targets.labels[rows])
    softened = np.log(np.maximum(targets.soft[rows], SMALLEST_PROBABILITY))
    return Batch(inputs, targets.labels[rows], softened * targets.temperature)


def shuffled_rows(count: int, random: np.random.Generator) -> list[Labels]:
    """One epoch, in batches of nearly equal size."""
    return np.array_split(random.permutation(count), -(-count // BATCH_ROWS))


def fit_student(
    recipe: Recipe, album: Album, train: Examples, validation: Examples, targets: Targets, seed: int
) -> Trained:
    """A view takes the teacher's opinion of the whole photo that it was drawn from."""
    started = time.perf_counter()
    torch.manual_seed(seed)
    network = recipe.build(len(album.classes))
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    photos, inputs = [album.photos[row] for row in train.x], album.inputs[recipe.side]
    if recipe.is_pretrained:
        views: Views = StagedViews(photos, targets.labels, recipe.side, seed)
    else:
        views = Views(photos, recipe.side, seed)

    def batches(_epoch: int) -> Iterator[Batch]:
        for rows in shuffled_rows(len(train), views.random):
            shown, pixels = zip(*map(views.draw, rows), strict=True)
            yield lesson(np.stack(pixels), targets, np.array(shown))

    bar = track(range(recipe.epochs), "Training the photo network")
    next(bar)
    curve = fit_network(
        network,
        batches,
        Batch(inputs[validation.x], validation.y),
        epochs=recipe.epochs,
        batches_per_epoch=-(-len(train) // BATCH_ROWS),
        learning_rate=recipe.learning_rate,
        alpha=targets.alpha,
        temperature=targets.temperature,
        keep_best=not recipe.is_pretrained,
        on_epoch=lambda _: next(bar, None),
    )
    onnx_bytes = to_onnx(network, inputs, int8_weights=recipe.is_pretrained)
    graph = Graph(onnx_bytes, networks.count_parameters(network))
    return Trained(graph, curve, time.perf_counter() - started)
