"""Drones in photos and in video. One model file holds a network for each.

The photo network is the model's predictor. It also verifies tracks, which the auxiliary network
for video crops classifies first.
Each half is imported at its point of use, since they need extras that others do not.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from edgewarden.detectors import default_model_path
from edgewarden.detectors.protocol import Detector, Predictions, Recording
from edgewarden.errors import InputError
from edgewarden.extras import require
from edgewarden.models.file import load_model
from edgewarden.models.model import Metrics, Model
from edgewarden.sources import Intake, Source
from edgewarden.training.examples import Examples
from edgewarden.training.fitting import Fitter
from edgewarden.training.options import SimulateOptions, TrainOptions

PHOTOS_FROM_DEFAULT = (
    "The network for photos is the default model's. `edgewarden info drone` says what it was "
    "trained on, and under which terms."
)


def start(model: Model, intake: Intake) -> Detector:
    require("camera", "Watching video")
    from edgewarden.detectors.drone.video.detector import DroneDetector
    from edgewarden.detectors.drone.video.regions import Regions

    return DroneDetector(model, Regions(intake.zones, intake.masks))


def recordings(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Recording]:
    require("camera", "Reading video")
    from edgewarden.detectors.drone.video import clips

    return clips.recordings(sources, intake)


def annotated_recordings(
    model: Model, sources: Sequence[Source], output: Path, intake: Intake
) -> Iterator[tuple[Recording, Detector]]:
    require("camera", "Reading video")
    from edgewarden.detectors.drone.video import annotate

    return annotate.annotated_recordings(model, sources, output, intake)


def predict(model: Model, sources: Sequence[Source], intake: Intake) -> Iterator[Predictions]:
    require("camera", "Reading photos")
    from edgewarden.detectors.drone.photos.classify import predict_photos

    return predict_photos(model, sources, intake)


def examples(model: Model, sources: Sequence[Source], intake: Intake) -> Examples:
    require("camera", "Reading photos")
    from edgewarden.detectors.drone.photos.classify import photo_examples

    return photo_examples(model, sources, intake)


def evaluate(model: Model, sources: Sequence[Source], intake: Intake) -> Metrics | None:
    """Clips are judged by their incidents. Photos give None, and are judged through `examples`."""
    require("camera", "Reading photos and video")
    photos, footage = _photos_and_footage(sources)
    if not footage:
        return None
    if photos:
        raise InputError(
            f"{photos[0].name} is a photo, among clips. Each has its own network and its own "
            "figures, so evaluate them one after the other."
        )
    from edgewarden.detectors.drone.video.evaluation import evaluate_clips

    return evaluate_clips(model, footage, intake)


def train(sources: Sequence[Source], options: TrainOptions, intake: Intake, fit: Fitter) -> Model:
    """Trains the network for each kind of data given. The other is the default model's."""
    from edgewarden.budget import BudgetFitter

    if isinstance(fit, BudgetFitter):
        raise InputError("--budget is for models with a C form, and an image model has none.")
    require("deep", "Training a drone model")
    if options.features:
        raise InputError("A drone model sees pixels, so it has no --features to choose.")
    photos, footage = _photos_and_footage(sources)
    if footage and not photos and (options.arch or options.teacher or options.tune):
        raise InputError("--arch, --teacher and --tune are for photos, and only clips were given.")
    model = default = load_model(default_model_path("drone"))
    if photos:
        from edgewarden.detectors.drone.training.photos.recipe import train_on_photos
        from edgewarden.detectors.drone.video.verifier import VERIFIER

        # A network that has seen only photos cannot verify tracks, so the default's goes on.
        model = train_on_photos(photos, options, intake)
        model = replace(
            model,
            auxiliary={**default.auxiliary, VERIFIER: default.predictor},
            settings={**model.settings, VERIFIER: default.classes},
        )
    if not footage:
        intake.note("No clips were given, so the networks for video are the default model's.")
        return model
    from edgewarden.detectors.drone.training.video.recipe import train_on_clips

    trained = train_on_clips(model, footage, options, intake)
    if photos:
        training = model.origin.training | {"video": msgspec.to_builtins(trained.origin)}
        return replace(trained, origin=msgspec.structs.replace(model.origin, training=training))
    intake.note("No photos were given, so the network for photos is the default model's.")
    return replace(
        trained, origin=msgspec.structs.replace(trained.origin, card=PHOTOS_FROM_DEFAULT)
    )


def simulate(
    sources: Sequence[Source], output: Path, options: SimulateOptions, intake: Intake
) -> str:
    require("camera", "Making a clip")
    from edgewarden.detectors.drone.simulation import flight as clip

    return clip.simulate(sources, output, options, intake)


def _photos_and_footage(sources: Sequence[Source]) -> tuple[list[Source], list[Source]]:
    """Footage is the clips and their tables. With no clip, any file may be a misnamed photo."""
    from edgewarden.detectors.drone.photos.images import SUFFIXES
    from edgewarden.detectors.drone.video.clips import is_clip

    if not any(map(is_clip, sources)):
        return list(sources), []
    return [s for s in sources if s.suffix in SUFFIXES], [
        s for s in sources if s.suffix not in SUFFIXES
    ]
