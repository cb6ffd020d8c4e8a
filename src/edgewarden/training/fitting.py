"""From a split to a model, for any tabular architecture and strategy."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from edgewarden.errors import InputError
from edgewarden.extras import require
from edgewarden.models.model import Floats, Model, Origin, Predictor
from edgewarden.progress import track
from edgewarden.training.dense import default_schedule, fit_dense
from edgewarden.training.distillation import Targets, targets_for
from edgewarden.training.metrics import macro_f1, measure
from edgewarden.training.options import STRATEGIES, Strategy, TrainOptions
from edgewarden.training.splits import Split

DEFAULT_ARCH = "mlp:8"
DEFAULT_TEACHER = "mlp:64,32"
CLASSICAL_ARCHS = ("logistic", "svm", "knn", "tree", "forest")
NEURAL_ARCHS = ("ann", "lstm")
MAX_LAYERS, MAX_UNITS = 8, 1024


@dataclass(frozen=True, eq=False)
class Fit:
    predictor: Predictor
    arch: str
    strategy: Strategy = "direct"
    training: Mapping[str, Any] = field(default_factory=dict)  # for the model file's origin


# A detector's `train` takes one of these, so that `--budget` can put its search in place of `fit`.
Fitter = Callable[[Split, TrainOptions], Fit]


def hidden_layers(arch: str) -> tuple[int, ...] | None:
    """The widths in "mlp:64,32", or None for another known architecture."""
    if arch in CLASSICAL_ARCHS + NEURAL_ARCHS:
        return None
    if not re.fullmatch(r"mlp:[1-9]\d{0,8}(,[1-9]\d{0,8})*", arch):
        known = ", ".join(CLASSICAL_ARCHS + NEURAL_ARCHS)
        raise InputError(f'Unknown architecture "{arch}". Choose mlp:8, mlp:64,32, {known}.')
    widths = tuple(int(width) for width in arch.removeprefix("mlp:").split(","))
    if len(widths) > MAX_LAYERS or max(widths) > MAX_UNITS:
        raise InputError(f"{arch} is over the limit of {MAX_LAYERS} layers of {MAX_UNITS} units.")
    return widths


def fit(split: Split, options: TrainOptions) -> Fit:
    """Train `options.arch`. With no strategy given, a small MLP tries all three."""
    arch, teacher = options.arch or DEFAULT_ARCH, options.teacher or DEFAULT_TEACHER
    hidden = hidden_layers(arch)
    strategies: tuple[Strategy, ...] = ("direct",)
    if options.strategy:
        strategies = (options.strategy,)
    elif options.teacher or (hidden and len(hidden) == 1 and not options.tune):
        strategies = STRATEGIES if hidden or arch in NEURAL_ARCHS else ("direct", "hard")
    if strategies == ("soft",) and arch in CLASSICAL_ARCHS:
        raise InputError(f"{arch} cannot learn from soft targets. Use --strategy hard, or an mlp.")
    scores = None if strategies == ("direct",) else teacher_scores(split, options)
    fits = []
    for strategy in track(strategies, f"Training {arch}"):
        targets = targets_for(strategy, split.train.y, scores, options.alpha, options.temperature)
        fitted = fit_arch(arch, split, targets, options)
        training = {**targets.record(teacher), **fitted.training}
        fits.append(replace(fitted, strategy=strategy, training=training))
    return max(fits, key=lambda one: validation_f1(one.predictor, split))


def teacher_scores(split: Split, options: TrainOptions) -> Floats:
    """Train the teacher, and give its probabilities for the training rows."""
    arch = options.teacher or DEFAULT_TEACHER
    plain = TrainOptions(epochs=options.epochs, seed=options.seed)
    return fit_arch(arch, split, Targets(split.train.y), plain).predictor.scores(split.train.x)


def fit_arch(arch: str, split: Split, targets: Targets, options: TrainOptions) -> Fit:
    """Train one architecture on given targets, after a search if `options.tune` asks for one."""
    hidden = hidden_layers(arch)
    if hidden and not options.tune:
        schedule = default_schedule(split.train, options.epochs)
        return Fit(fit_dense(split, hidden, targets, schedule, options.seed), arch)
    require("deep" if arch in NEURAL_ARCHS else "train", f"Training {arch} this way")
    from edgewarden.training.tuning import fit_searchable

    predictor, settings = fit_searchable(arch, split, targets, options)
    return Fit(predictor, arch, training=settings)


def validation_f1(predictor: Predictor, split: Split) -> float:
    part = split.validation
    return macro_f1(part.y, predictor.predict(part.x), len(part.classes))


def assemble(
    detector: str,
    fitted: Fit,
    split: Split,
    seed: int,
    settings: Mapping[str, Any] | None = None,
    card: str = "",
) -> Model:
    """The whole model, scored here on the test part, which nothing before has seen."""
    train, test = split.train, split.test
    return Model(
        detector=detector,
        arch=fitted.arch,
        features=train.features,
        classes=train.classes,
        predictor=fitted.predictor,
        settings=settings or {},
        ranges=tuple(map(tuple, train.ranges().tolist())) if train.features else (),
        origin=Origin(
            data_digest=split.digest(),
            split=split.method,
            seed=seed,
            strategy=fitted.strategy,
            test=measure(test.y, fitted.predictor.scores(test.x), test.classes),
            holds_training_rows=fitted.arch in ("knn", "svm"),
            card=card,
            training=dict(fitted.training),
        ),
    )
