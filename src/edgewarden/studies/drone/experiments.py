"""The search, the teacher and LDDm-CNN, with and without that teacher, under each split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.metrics import average_precision_score

from edgewarden.detectors.drone.photos.folders import label_by_folder
from edgewarden.detectors.drone.training.photos.dataset import PhotoSet, read_photo_set
from edgewarden.detectors.drone.training.photos.search import (
    DistillationTrial,
    best_trial,
    search_distillation,
)
from edgewarden.detectors.drone.training.photos.students import RECIPES, PhotoRecipe, TrainingRun
from edgewarden.detectors.drone.training.photos.teacher import Embeddings, embed, fit_teacher
from edgewarden.models.model import Floats, Metrics
from edgewarden.sources import Intake, Source
from edgewarden.training.distillation import Targets, targets_for
from edgewarden.training.examples import Examples
from edgewarden.training.metrics import measure
from edgewarden.training.options import StudyOptions, TrainOptions
from edgewarden.training.splits import Split
from edgewarden.training.torch_models import Epoch

# The paper's 70/30. It names no validation part, so one is taken out of its 70.
FRACTIONS = (0.60, 0.10, 0.30)
TRIALS = 10
QUICK_TRIALS, QUICK_EPOCHS, QUICK_PHOTOS_PER_CLASS = 4, 2, 40
TEACHER, DISTILLED, ALONE = "Teacher", "LDDm-CNN, distilled", "LDDm-CNN, no teacher"


@dataclass(frozen=True, eq=False)
class NetworkResult:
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
    cached_photos: int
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
    if study.quick:
        intake.note(f"A quick run reads at most {QUICK_PHOTOS_PER_CLASS} photos of each class.")
        sources = _sample(sources, study.seed)
    dataset = read_photo_set(sources, recipe.side, intake)
    splits = {
        "random": dataset.split(study.seed, FRACTIONS, grouped=False),
        "grouped": dataset.split(study.seed, FRACTIONS),
    }
    embeddings = embed(recipe.teacher, dataset.photos)
    protocols = {
        name: _run_protocol(dataset, split, embeddings, recipe, options)
        for name, split in splits.items()
    }
    return DroneStudy(dataset, recipe, options, embeddings.cached, protocols)


def _sample(sources: Sequence[Source], seed: int) -> list[Source]:
    by_class = defaultdict(list)
    for source, name in label_by_folder(sources).items():
        by_class[name].append(source)
    random = np.random.default_rng(seed)
    return [
        files[k]
        for files in by_class.values()
        for k in random.permutation(len(files))[:QUICK_PHOTOS_PER_CLASS]
    ]


def _run_protocol(
    dataset: PhotoSet,
    split: Split,
    embeddings: Embeddings,
    recipe: PhotoRecipe,
    options: TrainOptions,
) -> SplitResults:
    train, test = split.train, split.test
    teacher = fit_teacher(embeddings, split, options.seed)
    taught = teacher.scores[train.x]
    trials = search_distillation(recipe, dataset, split, teacher, options)
    best = best_trial(trials)
    results = {
        TEACHER: _result(
            test, teacher.scores[test.x], teacher.parameters, teacher.seconds, teacher.curve
        )
    }
    for name, targets in (
        (DISTILLED, targets_for("soft", train.y, taught, best.alpha, best.temperature)),
        (ALONE, Targets(train.y)),
    ):
        student = recipe.train(TrainingRun(dataset, split, targets, options.seed))
        scores, parameters = (
            student.network.scores(dataset.inputs[test.x]),
            student.network.parameters,
        )
        results[name] = _result(test, scores, parameters, student.seconds, student.curve)
    leaked = int(np.isin(dataset.groups[test.x], dataset.groups[train.x]).sum())
    return SplitResults(split, leaked, trials, results)


def _result(
    test: Examples, scores: Floats, parameters: int, seconds: float, curve: list[Epoch]
) -> NetworkResult:
    precisions = [average_precision_score(test.y == k, scores[:, k]) for k in np.unique(test.y)]
    metrics = measure(test.y, scores, test.classes)
    return NetworkResult(metrics, float(np.mean(precisions)), parameters, seconds, curve)
