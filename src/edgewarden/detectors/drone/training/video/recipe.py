"""From clips with boxes to a crop network. Importing this needs PyTorch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgewarden.detectors.drone.training.video.network import EPOCHS, fit_crop_network
from edgewarden.detectors.drone.training.video.samples import clip_samples, placed_in_scenes
from edgewarden.detectors.drone.video.crops import CROP_ROLE
from edgewarden.detectors.drone.video.evaluation import clip_metrics, watch_clips
from edgewarden.detectors.drone.video.labels import labelled_clips
from edgewarden.errors import InputError
from edgewarden.models.model import Model, Origin
from edgewarden.sources import Intake, Source
from edgewarden.training.examples import Examples
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import split_by_group


def train_on_clips(
    model: Model, sources: Sequence[Source], options: TrainOptions, intake: Intake
) -> Model:
    """The model with a crop network trained on most scenes, and tested on the others' clips."""
    clips = placed_in_scenes(labelled_clips(sources, intake), intake)
    samples = [sample for sample in clip_samples(clips, intake) if sample.spots]
    # Drawings stand in for any other class that the clips lack.
    examples = Examples(
        x=np.array([sample.pixels.mean() for sample in samples], np.float32),  # for the digest
        y=np.array([sample.label == "drone" for sample in samples], np.int64),
        groups=np.array([sample.group for sample in samples], str),
        features=(),
        classes=("clutter", "drone"),
    )
    if not examples.y.any():
        raise InputError("Nothing was found in the drones' boxes. Check that frames count from 0.")
    # Nothing is chosen on validation data, so those scenes are trained on too.
    held_out = set(split_by_group(examples, options.seed, "scene").test.groups.tolist())
    epochs = options.epochs or EPOCHS
    seen = [sample for sample in samples if sample.group not in held_out]
    network = fit_crop_network(seen, epochs, options.seed)
    model = replace(model, auxiliary={**model.auxiliary, CROP_ROLE: network})
    outcomes = watch_clips(model, [clip for clip in clips if clip.scene in held_out], intake)
    origin = Origin(
        data_digest=examples.digest(),
        split=f"{len(held_out)} of {len({clip.scene for clip in clips})} scenes held out",
        seed=options.seed,
        test=clip_metrics(outcomes),
        training={"epochs": epochs},
    )
    return replace(model, origin=origin)
