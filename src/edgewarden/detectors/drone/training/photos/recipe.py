"""From class folders to a photo model: teacher, search, student."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from edgewarden.detectors.drone.photos.images import PREPROCESSING
from edgewarden.detectors.drone.training.photos.dataset import read_photo_set
from edgewarden.detectors.drone.training.photos.search import best_trial, search_distillation
from edgewarden.detectors.drone.training.photos.students import TrainingRun, recipe_for
from edgewarden.detectors.drone.training.photos.teacher import embed, fit_teacher
from edgewarden.errors import InputError
from edgewarden.models.model import Model
from edgewarden.sources import Intake, Source
from edgewarden.training.fitting import Fit, assemble
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import Split


def train_on_photos(sources: Sequence[Source], options: TrainOptions, intake: Intake) -> Model:
    arch, strategy = options.arch or "student", options.strategy or "soft"
    recipe = recipe_for(arch)
    recipe = replace(
        recipe,
        epochs=options.epochs or recipe.epochs,
        teacher=options.teacher or recipe.teacher,
    )
    if options.tune and (strategy != "soft" or {options.alpha, options.temperature} != {None}):
        raise InputError(
            "For photos, --tune searches the alpha and temperature of soft distillation. "
            "Leave out --strategy, --alpha and --temperature."
        )
    dataset = read_photo_set(sources, recipe.side, intake)
    split = dataset.split(options.seed)
    alpha = recipe.alpha if options.alpha is None else options.alpha
    temperature = options.temperature or recipe.temperature
    training: dict[str, Any] = {"epochs": recipe.epochs}
    teacher = None
    if strategy != "direct":
        embeddings = embed(recipe.teacher, dataset.photos, recipe.mirrors)
        teacher = fit_teacher(embeddings, split, options.seed)
        if options.tune:
            best = best_trial(search_distillation(recipe, dataset, split, teacher, options))
            alpha, temperature = best.alpha, best.temperature
        training["teacher"] = recipe.teacher
    if strategy == "soft":
        training |= {"alpha": alpha, "temperature": temperature}
    fit_split = split if recipe.stops_early else _also_training_on_validation(split)
    run = TrainingRun(dataset, fit_split, options.seed, strategy, teacher, alpha, temperature)
    student = recipe.train(run)
    train, validation, test = (
        replace(one, x=dataset.inputs[one.x]) for one in split.parts.values()
    )
    return assemble(
        "drone",
        Fit(student.network, arch, strategy, training),
        Split(train, validation, test, fit_split.method),
        options.seed,
        {"preprocessing": PREPROCESSING, "side": recipe.side},
        f"Trained on {len(dataset.photos):,} photos. It gives any image one of its labels.",
    )


def _also_training_on_validation(split: Split) -> Split:
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(split.train, name), getattr(split.validation, name)])
        for name in ("x", "y", "groups")
    }
    method = f"{split.method}; the validation part is trained on too"
    return replace(split, train=replace(split.train, **joined), method=method)
