"""The search, the teacher and LDDm-CNN, with and without that teacher, under each split.

The paper's own split also gets Figure 9's baselines, and two more ways of distilling.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score

from edgewarden.detectors.drone.photos.folders import label_by_folder
from edgewarden.detectors.drone.training.photos.dataset import PhotoSet, read_photo_set
from edgewarden.detectors.drone.training.photos.search import (
    DistillationTrial,
    best_trial,
    search_distillation,
)
from edgewarden.detectors.drone.training.photos.students import (
    RECIPES,
    PhotoRecipe,
    TrainingRun,
    fit_from_scratch,
)
from edgewarden.detectors.drone.training.photos.teacher import Embeddings, embed, fit_teacher
from edgewarden.models.model import Floats, Metrics
from edgewarden.sources import Intake, Source, find_sources
from edgewarden.studies.drone import baselines, published
from edgewarden.studies.drone.unlabelled import with_unlabelled
from edgewarden.training.examples import UNLABELLED, Examples
from edgewarden.training.metrics import measure
from edgewarden.training.options import StudyOptions, TrainOptions
from edgewarden.training.splits import Split
from edgewarden.training.torch_models import Epoch

# The paper's 70/30. It names no validation part, so one is taken out of its 70.
FRACTIONS = (0.60, 0.10, 0.30)
TRIALS = 10
QUICK_TRIALS, QUICK_EPOCHS, QUICK_PHOTOS_PER_CLASS = 4, 2, 40
UNLABELLED_PHOTOS = 2_000  # at most
TEACHER, DISTILLED, ALONE = "Teacher", "LDDm-CNN, distilled", "LDDm-CNN, no teacher"
AS_PUBLISHED, WITH_UNLABELLED = "LDDm-CNN, the paper's α and T", "LDDm-CNN, unlabelled photos too"
PLAIN, LIGHTWEIGHT = "Plain CNN", "Lightweight CNN"


@dataclass(frozen=True, eq=False)
class NetworkResult:
    right: NDArray[np.bool_]  # for each test photo
    metrics: Metrics
    mean_average_precision: float
    parameters: int
    seconds: float
    curve: list[Epoch]


@dataclass(frozen=True, eq=False)
class SplitResults:
    split: Split
    leaked: int  # test photos with a near-duplicate in training
    trials: list[DistillationTrial]
    results: dict[str, NetworkResult]


@dataclass(frozen=True, eq=False)
class DroneStudy:
    dataset: PhotoSet
    recipe: PhotoRecipe
    options: TrainOptions
    cached_views: int
    protocols: dict[str, SplitResults]


def run_experiments(sources: Sequence[Source], study: StudyOptions, intake: Intake) -> DroneStudy:
    recipe = RECIPES["lddm"]
    recipe = replace(
        recipe,
        epochs=study.epochs or (QUICK_EPOCHS if study.quick else recipe.epochs),
        teacher=study.teacher or recipe.teacher,
    )
    options = TrainOptions(
        tune=study.tune or (QUICK_TRIALS if study.quick else TRIALS),
        tune_on=study.tune_on,
        storage=study.storage,
        seed=study.seed,
    )
    extra = find_sources(study.unlabelled, intake) if study.unlabelled else []
    if study.quick:
        intake.note(f"A quick run reads at most {QUICK_PHOTOS_PER_CLASS} photos of each class.")
        sources = _sample(sources, study.seed)
    dataset = read_photo_set(sources, recipe.side, intake)
    splits = {
        "random": dataset.split(study.seed, FRACTIONS, grouped=False),
        "grouped": dataset.split(study.seed, FRACTIONS),
    }
    if extra:
        limit = QUICK_PHOTOS_PER_CLASS if study.quick else UNLABELLED_PHOTOS
        dataset = with_unlabelled(dataset, _some(extra, limit, study.seed), intake)
    embeddings = embed(recipe.teacher, dataset.photos, recipe.mirrors)
    protocols = {
        name: _run_protocol(dataset, split, embeddings, recipe, options, name == "random")
        for name, split in splits.items()
    }
    return DroneStudy(dataset, recipe, options, embeddings.cached, protocols)


def _sample(sources: Sequence[Source], seed: int) -> list[Source]:
    by_class = defaultdict(list)
    for source, name in label_by_folder(sources).items():
        by_class[name].append(source)
    return [
        one for files in by_class.values() for one in _some(files, QUICK_PHOTOS_PER_CLASS, seed)
    ]


def _some(sources: Sequence[Source], limit: int, seed: int) -> list[Source]:
    return [sources[k] for k in np.random.default_rng(seed).permutation(len(sources))[:limit]]


def _run_protocol(
    dataset: PhotoSet,
    split: Split,
    embeddings: Embeddings,
    recipe: PhotoRecipe,
    options: TrainOptions,
    in_full: bool,
) -> SplitResults:
    train, test = split.train, split.test
    teacher = fit_teacher(embeddings, split, options.seed)
    trials = search_distillation(recipe, dataset, split, teacher, options)
    best = best_trial(trials)
    alone = TrainingRun(dataset, split, options.seed)
    taught = partial(replace, alone, strategy="soft", teacher=teacher)
    students = {
        DISTILLED: (recipe, taught(alpha=best.alpha, temperature=best.temperature)),
        ALONE: (recipe, alone),
    }
    if in_full:
        as_published = taught(alpha=published.ALPHA, temperature=published.TEMPERATURE)
        students[AS_PUBLISHED] = recipe, as_published
        if UNLABELLED in dataset.labels:
            as_many_steps = replace(recipe, epochs=math.ceil(recipe.epochs / 2))
            students[WITH_UNLABELLED] = as_many_steps, replace(as_published, with_unlabelled=True)
        for name, build in ((PLAIN, baselines.plain_cnn), (LIGHTWEIGHT, baselines.lightweight_cnn)):
            students[name] = replace(recipe, fit=partial(fit_from_scratch, build)), alone
    scores = teacher.scores[0, test.x]
    results = {TEACHER: _result(test, scores, teacher.parameters, teacher.seconds, teacher.curve)}
    for name, (its_recipe, run) in students.items():
        student = its_recipe.train(run)
        scores, size = student.network.scores(dataset.inputs[test.x]), student.network.parameters
        results[name] = _result(test, scores, size, student.seconds, student.curve)
    leaked = int(np.isin(dataset.groups[test.x], dataset.groups[train.x]).sum())
    return SplitResults(split, leaked, trials, results)


def _result(
    test: Examples, scores: Floats, parameters: int, seconds: float, curve: list[Epoch]
) -> NetworkResult:
    precisions = [average_precision_score(test.y == k, scores[:, k]) for k in np.unique(test.y)]
    right, metrics = scores.argmax(axis=1) == test.y, measure(test.y, scores, test.classes)
    return NetworkResult(right, metrics, float(np.mean(precisions)), parameters, seconds, curve)
