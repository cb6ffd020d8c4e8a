"""How each architecture is trained on a set of photos."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from edgewarden.detectors.drone.training.epochs import epoch_bar
from edgewarden.detectors.drone.training.photos import mobilenet, networks
from edgewarden.detectors.drone.training.photos.augmentation import PaperViews
from edgewarden.detectors.drone.training.photos.batches import with_targets
from edgewarden.detectors.drone.training.photos.dataset import PhotoSet
from edgewarden.detectors.drone.training.samples import Sample
from edgewarden.errors import InputError
from edgewarden.export.onnx.int8 import with_int8_weights
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.training.distillation import Targets
from edgewarden.training.splits import Split
from edgewarden.training.torch_models import Batch, Epoch, fit_network

LDDM_BATCH_ROWS = 16


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """One run of training. Targets are those of the split's training rows."""

    dataset: PhotoSet
    split: Split
    targets: Targets
    seed: int

    @property
    def validation(self) -> Batch:
        return Batch(self.dataset.inputs[self.split.validation.x], self.split.validation.y)


@dataclass(frozen=True, eq=False)
class Trained:
    network: OnnxModel
    curve: list[Epoch]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class PhotoRecipe:
    side: int
    fit: Callable[["PhotoRecipe", TrainingRun], tuple[OnnxModel, list[Epoch]]]
    stops_early: bool  # if not, the validation photos can be trained on once any search is over
    epochs: int
    learning_rate: float
    teacher: str
    alpha: float
    temperature: float

    def train(self, run: TrainingRun) -> Trained:
        started = time.perf_counter()
        torch.manual_seed(run.seed)
        return Trained(*self.fit(self, run), time.perf_counter() - started)


def _fit_lddm(recipe: PhotoRecipe, run: TrainingRun) -> tuple[OnnxModel, list[Epoch]]:
    network = networks.lddm(len(run.dataset.classes))
    network.to(memory_format=torch.channels_last)
    rows = run.split.train.x
    views, steps = (
        PaperViews(run.dataset.photos_at(rows), run.seed),
        math.ceil(len(rows) / LDDM_BATCH_ROWS),
    )

    def batches(_epoch: int) -> Iterator[Batch]:
        for some in np.array_split(views.random.permutation(len(rows)), steps):
            pixels = np.stack([views.draw(row, recipe.side) for row in some])
            yield with_targets(pixels, run.targets, some)

    curve = fit_network(
        network,
        batches,
        run.validation,
        epochs=recipe.epochs,
        batches_per_epoch=steps,
        learning_rate=recipe.learning_rate,
        alpha=run.targets.alpha,
        temperature=run.targets.temperature,
        on_epoch=epoch_bar("Training the photo network", recipe.epochs),
    )
    return networks.as_graph(network, recipe.side), curve


def _fit_student(recipe: PhotoRecipe, run: TrainingRun) -> tuple[OnnxModel, list[Epoch]]:
    dataset = run.dataset
    samples = [
        Sample(
            np.asarray(dataset.photos[row]),
            dataset.classes[dataset.labels[row]],
            str(dataset.groups[row]),
        )
        for row in run.split.train.x
    ]
    network = mobilenet.new_student(len(dataset.classes))
    curve = mobilenet.fit_student(
        network,
        samples,
        run.targets,
        run.validation,
        epochs=recipe.epochs,
        learning_rate=recipe.learning_rate,
        seed=run.seed,
    )
    return with_int8_weights(networks.as_graph(network, recipe.side)), curve


RECIPES = {
    "student": PhotoRecipe(
        side=mobilenet.SIDE,
        fit=_fit_student,
        stops_early=False,
        epochs=25,
        learning_rate=mobilenet.LEARNING_RATE,
        teacher="vit_small_patch14_dinov2.lvd142m",
        alpha=0.8,
        temperature=2.0,
    ),
    "lddm": PhotoRecipe(
        side=networks.LDDM_SIDE,
        fit=_fit_lddm,
        stops_early=True,
        epochs=10,
        learning_rate=2e-5,  # a logit sums 492,032 weights, and Adam moves them all at once
        teacher="resnet50.a1_in1k",
        alpha=0.183,  # the paper's
        temperature=8.0,
    ),
}


def recipe_for(arch: str) -> PhotoRecipe:
    if arch not in RECIPES:
        raise InputError(f'Unknown architecture "{arch}" for photos. Choose student or lddm.')
    return RECIPES[arch]
