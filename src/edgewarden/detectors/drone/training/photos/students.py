"""How each architecture is trained on a set of photos."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch
from torch import nn

from edgewarden.detectors.drone.training.epochs import epoch_bar
from edgewarden.detectors.drone.training.photos import mobilenet, networks
from edgewarden.detectors.drone.training.photos.batches import with_targets
from edgewarden.detectors.drone.training.photos.dataset import PhotoSet
from edgewarden.detectors.drone.training.photos.teacher import Teacher
from edgewarden.detectors.drone.training.samples import Sample
from edgewarden.errors import InputError
from edgewarden.models.model import Labels
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.training.distillation import Targets, targets_for
from edgewarden.training.examples import UNLABELLED
from edgewarden.training.options import Strategy
from edgewarden.training.splits import Split
from edgewarden.training.torch_models import Batch, Epoch, fit_network

SCRATCH_BATCH_ROWS = 8  # with more, LDDm-CNN's activations take longer to allocate than to fill
# Adam moves all of a unit's weights at once, and each of LDDm-CNN's logits has 492,032 of them.
MAX_RATE_TIMES_FAN_IN = 5.0


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """One run of training, and how it is taught."""

    dataset: PhotoSet
    split: Split
    seed: int
    strategy: Strategy = "direct"
    teacher: Teacher | None = None
    alpha: float = 1.0
    temperature: float = 1.0
    with_unlabelled: bool = False  # an epoch from scratch adds as many as it has labelled photos

    @property
    def validation(self) -> Batch:
        return Batch(self.dataset.inputs[self.split.validation.x], self.split.validation.y)

    def targets(self, rows: Labels, mirrored: Labels | int = 0) -> Targets:
        """For these views of these photos. The teacher labels those that nobody else has."""
        truth, scores = self.dataset.labels[rows], None
        if self.teacher:
            scores = self.teacher.scores[mirrored, rows]
            truth = np.where(truth == UNLABELLED, scores.argmax(axis=1), truth)
        return targets_for(self.strategy, truth, scores, self.alpha, self.temperature)


@dataclass(frozen=True, eq=False)
class Trained:
    network: OnnxModel
    curve: list[Epoch]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class PhotoRecipe:
    side: int
    fit: Callable[["PhotoRecipe", TrainingRun], tuple[OnnxModel, list[Epoch]]]
    mirrors: bool  # its only views are a photo and its mirror image, so the teacher sees both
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


def fit_from_scratch(
    build: Callable[[int], nn.Module], recipe: PhotoRecipe, run: TrainingRun
) -> tuple[OnnxModel, list[Epoch]]:
    """Flips are the only augmentation: crops, tilts and changes of light cost LDDm-CNN accuracy."""
    dataset, random = run.dataset, np.random.default_rng(run.seed)
    network = build(len(dataset.classes))
    network.to(memory_format=torch.channels_last)
    labelled, unlabelled = run.split.train.x, np.flatnonzero(dataset.labels == UNLABELLED)
    added = len(labelled) if run.with_unlabelled else 0
    steps = math.ceil((len(labelled) + added) / SCRATCH_BATCH_ROWS)

    def batches(_epoch: int) -> Iterator[Batch]:
        order = random.permutation(np.concatenate([labelled, random.choice(unlabelled, added)]))
        for rows in np.array_split(order, steps):
            pixels, mirrored = dataset.inputs[rows], random.integers(2, size=len(rows))
            for place in np.flatnonzero(mirrored):
                pixels[place] = cv2.flip(pixels[place], 1)
            yield with_targets(pixels, run.targets(rows, mirrored), np.arange(len(rows)))

    curve = fit_network(
        network,
        batches,
        run.validation,
        epochs=recipe.epochs,
        batches_per_epoch=steps,
        learning_rate=recipe.learning_rate,
        alpha=run.alpha,
        temperature=run.temperature,
        on_epoch=epoch_bar("Training the photo network", recipe.epochs),
        groups=[
            {"params": [w], "lr": min(recipe.learning_rate, MAX_RATE_TIMES_FAN_IN / w[0].numel())}
            for w in network.parameters()
        ],
        mixed_precision=True,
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
    network = mobilenet.Student(len(dataset.classes))
    curve = mobilenet.fit_student(
        network,
        samples,
        run.targets(run.split.train.x),
        run.validation,
        epochs=recipe.epochs,
        learning_rate=recipe.learning_rate,
        seed=run.seed,
    )
    return network.as_graph(), curve


RECIPES = {
    "student": PhotoRecipe(
        side=mobilenet.SIDE,
        fit=_fit_student,
        mirrors=False,
        stops_early=False,
        epochs=25,
        learning_rate=mobilenet.LEARNING_RATE,
        teacher="vit_small_patch14_dinov2.lvd142m",
        alpha=0.8,
        temperature=2.0,
    ),
    "lddm": PhotoRecipe(
        side=networks.LDDM_SIDE,
        fit=partial(fit_from_scratch, networks.lddm),
        mirrors=True,
        stops_early=True,
        epochs=50,  # the paper's
        learning_rate=1e-3,
        teacher="resnet50.a1_in1k",
        alpha=0.183,  # the paper's
        temperature=8.0,
    ),
}


def recipe_for(arch: str) -> PhotoRecipe:
    if arch not in RECIPES:
        raise InputError(f'Unknown architecture "{arch}" for photos. Choose student or lddm.')
    return RECIPES[arch]
