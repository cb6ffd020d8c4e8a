"""Train any tabular architecture from a table of settings, and search for the best table."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from optuna import Trial, TrialPruned, pruners

from edgewarden.models.model import Predictor
from edgewarden.training.classical import fit_classical
from edgewarden.training.dense import default_schedule, fit_dense
from edgewarden.training.distillation import Targets
from edgewarden.training.fitting import CLASSICAL_ARCHS, NEURAL_ARCHS, hidden_layers
from edgewarden.training.metrics import macro_f1
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import Split
from edgewarden.training.tuning.folds import Fold, fold_splits, group_folds
from edgewarden.training.tuning.search import search
from edgewarden.training.tuning.spaces import PAPER_SETTINGS, draw_settings

Settings = dict[str, Any]


def fit_searchable(
    arch: str, split: Split, targets: Targets, options: TrainOptions
) -> tuple[Predictor, Settings]:
    """Train with the best of `options.tune` trials, or without any with the paper's settings."""
    fixed = {} if options.epochs is None or arch in CLASSICAL_ARCHS else {"epochs": options.epochs}
    if not options.tune:
        settings = PAPER_SETTINGS[arch] | fixed
        return fit_settings(arch, split, targets, settings, options.seed), settings
    folds = group_folds(split.train, fold_count(arch), options.seed)
    settings, score = best_settings(arch, split, targets, folds, fixed, options)
    found = {"trials": options.tune, "folds": len(folds), "search_macro_f1": score}
    return fit_settings(arch, split, targets, settings, options.seed), settings | found


def fold_count(arch: str) -> int:
    """As in the paper: ten folds, and three for the networks, which cost more."""
    return 10 if arch in CLASSICAL_ARCHS else 3


def fit_settings(
    arch: str,
    split: Split,
    targets: Targets,
    settings: Mapping[str, Any],
    seed: int,
    on_epoch: Callable[[int, float], None] | None = None,
) -> Predictor:
    classes = len(split.train.classes)
    if arch in NEURAL_ARCHS:
        from edgewarden.training.neural import fit_neural

        return fit_neural(arch, split, targets, settings, seed, on_epoch)
    if hidden := hidden_layers(arch):
        schedule = dict(settings)
        if schedule.pop("class_weight"):
            counts = np.bincount(targets.labels, minlength=classes)
            schedule["class_weights"] = tuple(1 / np.maximum(counts, 1))
        return fit_dense(
            split, hidden, targets, replace(default_schedule(split.train), **schedule), seed
        )
    return fit_classical(arch, split.train.x, targets.labels, classes, settings, seed)


def best_settings(
    arch: str,
    split: Split,
    targets: Targets,
    folds: Sequence[Fold],
    fixed: Settings,
    options: TrainOptions,
) -> tuple[Settings, float]:
    """The settings with the highest mean macro F1 over the folds, and that mean."""

    def objective(trial: Trial) -> float:
        settings = draw_settings(arch, trial) | fixed
        trial.set_user_attr("settings", settings)

        def report(step: int, value: float) -> None:
            trial.report(value, step)
            if trial.should_prune():
                raise TrialPruned

        scores: list[float] = []
        for part, taught in fold_splits(split, targets, folds):
            # A network is judged as it learns, on its first fold; the others, after each fold.
            if scores and arch not in NEURAL_ARCHS:
                report(len(scores), float(np.mean(scores)))
            on_epoch = None if scores else lambda epoch, loss: report(epoch, -loss)
            predictor = fit_settings(arch, part, taught, settings, options.seed, on_epoch)
            labels = predictor.predict(part.test.x)
            scores.append(macro_f1(part.test.y, labels, len(part.test.classes)))
        return float(np.mean(scores))

    trials = search(
        objective,
        name=arch if targets.strategy == "direct" else f"{arch} {targets.strategy}",
        trials=options.tune,
        fingerprint=_fingerprint(split, folds, fixed, options),
        seed=options.seed,
        storage=options.storage,
        pruner=pruner_for(arch),
        first=PAPER_SETTINGS.get(arch),
    )
    best = max(trials, key=lambda trial: trial.values[0])
    return best.user_attrs["settings"], best.values[0]


def pruner_for(arch: str) -> pruners.BasePruner:
    """The paper's. Where it names none, the median pruner that it gives kNN."""
    if arch in NEURAL_ARCHS:
        return pruners.HyperbandPruner(min_resource=5, max_resource=150)  # epochs
    if arch == "svm":
        return pruners.SuccessiveHalvingPruner(min_resource=1)  # folds
    return pruners.MedianPruner()


def _fingerprint(
    split: Split, folds: Sequence[Fold], fixed: Settings, options: TrainOptions
) -> str:
    """A teacher is known by its name, as its last digits may differ from machine to machine."""
    chosen = (fixed, options.seed, options.teacher, options.alpha, options.temperature)
    digest = hashlib.sha256(f"{split.digest()}{chosen}".encode())
    for _, scored in folds:
        digest.update(scored.astype(np.int64).tobytes())
    return digest.hexdigest()
