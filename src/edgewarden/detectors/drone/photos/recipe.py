"""From class folders to a photo model: teacher, search, student."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from edgewarden.detectors.drone.photos.album import read_album
from edgewarden.detectors.drone.photos.images import PREPROCESSING
from edgewarden.detectors.drone.photos.search import best_trial, search_distillation
from edgewarden.detectors.drone.photos.students import fit_student, recipe_for
from edgewarden.detectors.drone.photos.teacher import embed, fit_teacher
from edgewarden.errors import InputError
from edgewarden.models.model import Model
from edgewarden.sources import Intake, Source
from edgewarden.training.distillation import targets_for
from edgewarden.training.fitting import Fit, assemble
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import Split


def train_on_photos(sources: Sequence[Source], options: TrainOptions, intake: Intake) -> Model:
    arch, strategy = options.arch or "student", options.strategy or "soft"
    recipe = recipe_for(arch)
    recipe = replace(recipe, epochs=options.epochs or recipe.epochs)
    if options.tune and (strategy != "soft" or {options.alpha, options.temperature} != {None}):
        raise InputError(
            "For photos, --tune searches the alpha and temperature of soft distillation. "
            "Leave out --strategy, --alpha and --temperature."
        )
    album = read_album(sources, [recipe.side], intake)
    split = album.split(options.seed)
    train = split.train
    alpha = recipe.alpha if options.alpha is None else options.alpha
    temperature = options.temperature or recipe.temperature
    training: dict[str, Any] = {"epochs": recipe.epochs}
    scores = None
    if strategy != "direct":
        training["teacher"] = options.teacher or recipe.teacher
        scores = fit_teacher(embed(training["teacher"], album.photos), split, options.seed).scores
        if options.tune:
            best = best_trial(search_distillation(recipe, album, split, scores[train.x], options))
            alpha, temperature = best.alpha, best.temperature
    if strategy == "soft":
        training |= {"alpha": alpha, "temperature": temperature}
    taught = None if scores is None else scores[train.x]
    targets = targets_for(strategy, train.y, taught, alpha, temperature)
    student = fit_student(recipe, album, train, split.validation, targets, options.seed)
    inputs = album.inputs[recipe.side]
    train, validation, test = (replace(part, x=inputs[part.x]) for part in split.parts.values())
    return assemble(
        "drone",
        Fit(student.network, arch, strategy, training),
        Split(train, validation, test, split.method),
        options.seed,
        {"preprocessing": PREPROCESSING, "side": recipe.side},
    )
