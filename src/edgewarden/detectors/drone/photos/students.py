"""How each architecture is trained on an album's photos."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import torch
from torch import nn

from edgewarden.detectors import default_model_path
from edgewarden.detectors.drone.photos import networks
from edgewarden.detectors.drone.photos.album import Album
from edgewarden.detectors.drone.photos.augmentation import StagedViews, Views
from edgewarden.detectors.drone.photos.fine_tuning import (
    HINT_SIDE,
    HintLoss,
    fit_head,
    rate_groups,
)
from edgewarden.detectors.drone.photos.lessons import Lessons
from edgewarden.detectors.drone.photos.recollection import recalled_birds
from edgewarden.detectors.drone.photos.student_network import SIDE, Student
from edgewarden.detectors.drone.video.crops import COMPANION
from edgewarden.detectors.drone.video.network import restored
from edgewarden.errors import InputError
from edgewarden.export.onnx.int8 import with_int8_weights
from edgewarden.models.file import load_model
from edgewarden.models.graph import Graph
from edgewarden.progress import track
from edgewarden.training.distillation import Targets
from edgewarden.training.splits import Split
from edgewarden.training.torch_models import Batch, Epoch, fit_network, to_onnx

SAMPLE_VIEWS = 600  # on which the student is narrowed
HEAD_VIEWS = 8  # of each photo, on which its last layer is solved


@dataclass(frozen=True, eq=False)
class Course:
    """One run of training. Targets are those of the split's training rows."""

    album: Album
    split: Split
    targets: Targets
    seed: int


@dataclass(frozen=True, eq=False)
class Trained:
    network: Graph
    curve: list[Epoch]
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Recipe:
    side: int
    fit: Callable[["Recipe", Course], tuple[Graph, list[Epoch]]]
    stops_early: bool  # if not, the validation photos can be trained on once any search is over
    epochs: int
    learning_rate: float
    teacher: str
    alpha: float
    temperature: float
    crops: Graph | None = None  # the network for the student's close look, if not the default's

    def train(self, course: Course) -> Trained:
        started = time.perf_counter()
        torch.manual_seed(course.seed)
        return Trained(*self.fit(self, course), time.perf_counter() - started)


def _fit_lddm(recipe: Recipe, course: Course) -> tuple[Graph, list[Epoch]]:
    network = networks.lddm(len(course.album.classes))
    views = Views(course.album.photos_at(course.split.train.x), recipe.side, course.seed)
    curve = _run_epochs(network, Lessons(views, course.targets, recipe.side), recipe, course)
    return _as_graph(network, course), curve


def _fit_student(recipe: Recipe, course: Course) -> tuple[Graph, list[Epoch]]:
    album, targets = course.album, course.targets
    photos, labels = album.photos_at(course.split.train.x), course.split.train.y
    views = StagedViews(photos, labels, album.classes, HINT_SIDE, course.seed)
    lessons = Lessons(views, targets, recipe.side)
    small, large = lessons.sample(SAMPLE_VIEWS)
    crops = recipe.crops or load_model(default_model_path("drone")).companions[COMPANION]
    assert isinstance(crops, Graph)
    student = Student(len(album.classes), restored(crops), small)
    # A random head's gradients would spoil the rest.
    fit_head(student, lessons.batches(0), targets, {})
    groups, hints = rate_groups(student, recipe.learning_rate), HintLoss(student, large)
    curve = _run_epochs(student, lessons, recipe, course, groups=groups, extra_loss=hints)
    recalled = {}
    if "bird" in album.classes:
        recalled[album.classes.index("bird")] = recalled_birds(student, small, large)
    batches = chain.from_iterable(map(lessons.batches, range(HEAD_VIEWS)))
    fit_head(student, batches, targets, recalled)
    return with_int8_weights(_as_graph(student, course)), curve


def _run_epochs(
    network: nn.Module, lessons: Lessons, recipe: Recipe, course: Course, **more: Any
) -> list[Epoch]:
    network.to(memory_format=torch.channels_last)
    validation = course.split.validation
    bar = track(range(recipe.epochs), "Training the photo network")
    next(bar)
    return fit_network(
        network,
        lessons.batches,
        Batch(course.album.inputs[validation.x], validation.y),
        epochs=recipe.epochs,
        batches_per_epoch=lessons.batches_per_epoch,
        learning_rate=recipe.learning_rate,
        alpha=course.targets.alpha,
        temperature=course.targets.temperature,
        keep_best=recipe.stops_early,
        on_epoch=lambda _: next(bar, None),
        **more,
    )


def _as_graph(network: nn.Module, course: Course) -> Graph:
    return Graph(to_onnx(network, course.album.inputs), networks.count_parameters(network))


RECIPES = {
    "student": Recipe(
        side=SIDE,
        fit=_fit_student,
        stops_early=False,
        epochs=50,
        learning_rate=1.2e-3,
        teacher="vit_small_patch14_dinov2.lvd142m",
        alpha=0.8,
        temperature=2.0,
    ),
    "lddm": Recipe(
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


def recipe_for(arch: str) -> Recipe:
    if arch not in RECIPES:
        raise InputError(f'Unknown architecture "{arch}" for photos. Choose student or lddm.')
    return RECIPES[arch]
