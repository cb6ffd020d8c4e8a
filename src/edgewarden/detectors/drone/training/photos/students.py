"""How each architecture is trained on a photo set's photos."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import nn

from edgewarden.detectors import default_model_path
from edgewarden.detectors.drone.training.photos import networks
from edgewarden.detectors.drone.training.photos.augmentation import StagedViews, Views
from edgewarden.detectors.drone.training.photos.batches import ViewBatches
from edgewarden.detectors.drone.training.photos.dataset import PhotoSet
from edgewarden.detectors.drone.training.photos.fine_tuning import (
    HINT_SIDE,
    HintLoss,
    fit_head,
    rate_groups,
)
from edgewarden.detectors.drone.training.photos.student_network import SIDE, Student
from edgewarden.detectors.drone.training.photos.synthetic_features import recalled_birds
from edgewarden.detectors.drone.training.video.network import restored
from edgewarden.detectors.drone.video.crops import CROP_ROLE
from edgewarden.errors import InputError
from edgewarden.export.onnx.int8 import with_int8_weights
from edgewarden.models.file import load_model
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.progress import track
from edgewarden.training.distillation import Targets
from edgewarden.training.splits import Split
from edgewarden.training.torch_models import Batch, Epoch, fit_network, to_onnx

SAMPLE_VIEWS = 600  # on which the student is narrowed
HEAD_VIEWS = 8  # of each photo, on which its last layer is solved


@dataclass(frozen=True, eq=False)
class TrainingRun:
    """One run of training. Targets are those of the split's training rows."""

    dataset: PhotoSet
    split: Split
    targets: Targets
    seed: int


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
    crops: OnnxModel | None = None  # the network for the student's close look, if not the default's

    def train(self, run: TrainingRun) -> Trained:
        started = time.perf_counter()
        torch.manual_seed(run.seed)
        return Trained(*self.fit(self, run), time.perf_counter() - started)


def _fit_lddm(recipe: PhotoRecipe, run: TrainingRun) -> tuple[OnnxModel, list[Epoch]]:
    network = networks.lddm(len(run.dataset.classes))
    views = Views(run.dataset.photos_at(run.split.train.x), recipe.side, run.seed)
    curve = _run_epochs(network, ViewBatches(views, run.targets, recipe.side), recipe, run)
    return _as_graph(network, run), curve


def _fit_student(recipe: PhotoRecipe, run: TrainingRun) -> tuple[OnnxModel, list[Epoch]]:
    dataset, targets = run.dataset, run.targets
    photos, labels = dataset.photos_at(run.split.train.x), run.split.train.y
    views = StagedViews(photos, labels, dataset.classes, HINT_SIDE, run.seed)
    shown = ViewBatches(views, targets, recipe.side)
    small, large = shown.sample(SAMPLE_VIEWS)
    crops = recipe.crops or load_model(default_model_path("drone")).auxiliary[CROP_ROLE]
    assert isinstance(crops, OnnxModel)
    student = Student(len(dataset.classes), restored(crops), small)
    # A random head's gradients would spoil the rest.
    fit_head(student, shown.batches(0), targets, {})
    groups, hints = rate_groups(student, recipe.learning_rate), HintLoss(student, large)
    curve = _run_epochs(student, shown, recipe, run, groups=groups, extra_loss=hints)
    recalled = {}
    if "bird" in dataset.classes:
        recalled[dataset.classes.index("bird")] = recalled_birds(student, small, large)
    batches = chain.from_iterable(map(shown.batches, range(HEAD_VIEWS)))
    fit_head(student, batches, targets, recalled)
    return with_int8_weights(_as_graph(student, run)), curve


def _run_epochs(
    network: nn.Module, shown: ViewBatches, recipe: PhotoRecipe, run: TrainingRun, **more: Any
) -> list[Epoch]:
    network.to(memory_format=torch.channels_last)
    validation = run.split.validation
    bar = track(range(recipe.epochs), "Training the photo network")
    next(bar)
    return fit_network(
        network,
        shown.batches,
        Batch(run.dataset.inputs[validation.x], validation.y),
        epochs=recipe.epochs,
        batches_per_epoch=shown.batches_per_epoch,
        learning_rate=recipe.learning_rate,
        alpha=run.targets.alpha,
        temperature=run.targets.temperature,
        keep_best=recipe.stops_early,
        on_epoch=lambda _: next(bar, None),
        **more,
    )


def _as_graph(network: nn.Module, run: TrainingRun) -> OnnxModel:
    return OnnxModel(to_onnx(network, run.dataset.inputs), networks.count_parameters(network))


RECIPES = {
    "student": PhotoRecipe(
        side=SIDE,
        fit=_fit_student,
        stops_early=False,
        epochs=50,
        learning_rate=1.2e-3,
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
