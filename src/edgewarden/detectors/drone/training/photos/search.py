"""Gaussian-process Bayesian optimisation of alpha and T, on validation accuracy."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import optuna
import torch
from torch import nn

from edgewarden.detectors.drone.photos.images import Pixels, resize
from edgewarden.detectors.drone.training.photos.batches import with_targets
from edgewarden.detectors.drone.training.photos.dataset import PhotoSet
from edgewarden.detectors.drone.training.photos.students import PhotoRecipe, TrainingRun
from edgewarden.detectors.drone.training.photos.teacher import Teacher
from edgewarden.training.distillation import Targets
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import Split
from edgewarden.training.torch_models import Batch, fit_network
from edgewarden.training.tuning.search import search

RANDOM_TRIALS = 3  # Optuna's default of 10 would use up the paper's trials before the GP began
PROXY_SIDE = 32
PROXY_STEPS = 100


@dataclass(frozen=True)
class DistillationTrial:
    alpha: float
    temperature: float
    validation_accuracy: float


def search_distillation(
    recipe: PhotoRecipe, dataset: PhotoSet, split: Split, teacher: Teacher, options: TrainOptions
) -> list[DistillationTrial]:
    """The trials, in order."""
    train, validation = split.train, split.validation
    small = np.stack([resize(photo, PROXY_SIDE).ravel() for photo in dataset.photos])

    def objective(trial: optuna.Trial) -> float:
        alpha = trial.suggest_float("alpha", 0, 1)
        temperature = trial.suggest_int("temperature", 1, 10)  # whole, as in the paper
        run = TrainingRun(dataset, split, options.seed, "soft", teacher, alpha, temperature)
        if options.tune_on == "proxy":
            return _proxy_accuracy(small, split, run.targets(train.x), options.seed)
        network = recipe.train(run).network
        predicted = network.predict(dataset.inputs[validation.x])
        return float(np.mean(predicted == validation.y))

    choices = (split.digest(), options.tune_on, recipe.teacher, recipe.side, recipe.epochs)
    trials = search(
        objective,
        name=f"alpha and T, {split.method}",
        trials=options.tune,
        fingerprint=hashlib.sha256(repr(choices).encode() + small.tobytes()).hexdigest(),
        seed=options.seed,
        storage=options.storage,
        sampler=lambda seed: optuna.samplers.GPSampler(seed=seed, n_startup_trials=RANDOM_TRIALS),
    )
    return [
        DistillationTrial(t.params["alpha"], t.params["temperature"], t.value or 0.0)
        for t in trials
    ]


def best_trial(trials: list[DistillationTrial]) -> DistillationTrial:
    return max(trials, key=lambda trial: trial.validation_accuracy)


def _proxy_accuracy(pixels: Pixels, split: Split, targets: Targets, seed: int) -> float:
    """The paper's "mini-model": a logistic regression on pixels, taught as the student would be."""
    train, validation = split.train, split.validation
    features = ((pixels - pixels[train.x].mean(axis=0)) / 255).astype(np.float32)
    everything = with_targets(features[train.x], targets, np.arange(len(train)))

    def batches(_epoch: int) -> Iterator[Batch]:
        yield from [everything] * PROXY_STEPS

    torch.manual_seed(seed)
    (result,) = fit_network(
        nn.Linear(features.shape[1], len(train.classes)),
        batches,
        Batch(features[validation.x], validation.y),
        epochs=1,
        batches_per_epoch=PROXY_STEPS,
        learning_rate=1e-2,
        alpha=targets.alpha,
        temperature=targets.temperature,
    )
    return result.validation_accuracy
