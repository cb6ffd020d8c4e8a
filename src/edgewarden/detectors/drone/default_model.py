"""Rebuilds the default model from the public photos and clips.

python -m edgewarden.detectors.drone.default_model "$EDGEWARDEN_DATA/drone" default.ewm

Training goes on in stages, each of which adds sources. The benchmarks need the networks as they
were before that: NAME.validation.ewm has seen neither held-out part, and NAME.test.ewm no test
source.
"""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from edgewarden.detectors.drone.photos.images import PREPROCESSING, resize
from edgewarden.detectors.drone.training import collection
from edgewarden.detectors.drone.training.photos import mobilenet
from edgewarden.detectors.drone.training.samples import Sample
from edgewarden.detectors.drone.training.stages import (
    CLASSES,
    SEED,
    STAGES,
    Stage,
    fit_crops,
    fit_photo_network,
)
from edgewarden.detectors.drone.training.video import network as crop_network
from edgewarden.detectors.drone.training.video.samples import clip_samples
from edgewarden.detectors.drone.video.crops import CROP_ROLE
from edgewarden.detectors.drone.video.verifier import VERIFIER
from edgewarden.models.file import save_model
from edgewarden.models.model import Model, Origin
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.sources import Intake
from edgewarden.training.metrics import measure
from edgewarden.training.torch_models import Batch

CARD = (
    "Photos: timm's mobilenetv4_conv_small (ImageNet weights, Apache-2.0), fine-tuned on public "
    "photos, crops of public clips and drawings. It also verifies tracks in video. Video: a CNN "
    "on grey 32x32 crops of tracked objects, trained on the same. The test metrics are for photos "
    "from sources that had not been trained on; training then went on over every source, so "
    "`evaluate` on them flatters it. Some labels were made by a model. It misses drones under "
    "about 10 pixels, and can take a distant airplane or helicopter for one. No photo is stored "
    "here. Most sources state no licence, and some are copies of ImageNet, PASCAL VOC, COCO, "
    "Caltech-101 and FGVC-Aircraft, which are in part for non-commercial research only. The "
    "sources, all on github.com, follow."
)


def as_batch(photos: Sequence[Sample]) -> Batch:
    inputs = [resize(Image.fromarray(photo.pixels), mobilenet.SIDE) for photo in photos]
    return Batch(np.stack(inputs), np.array([CLASSES.index(photo.label) for photo in photos]))


def origin_of(photo_network: OnnxModel, test: Batch, folder: Path) -> Origin:
    indexes = b"".join(path.read_bytes() for path in sorted(folder.glob("*.csv")))
    return Origin(
        data_digest=hashlib.sha256(indexes).hexdigest()[:16],
        split="by source",
        seed=SEED,
        test=measure(test.labels, photo_network.scores(test.inputs), CLASSES),
        card=f"{CARD} {collection.source_credits(folder)}",
        training={"stages": [stage._asdict() for stage in STAGES]},
    )


def combine(photo_network: OnnxModel, crops: OnnxModel, origin: Origin) -> Model:
    return Model(
        detector="drone",
        arch="student",
        features=(),
        classes=CLASSES,
        predictor=photo_network,
        auxiliary={CROP_ROLE: crops},
        settings={"preprocessing": PREPROCESSING, "side": mobilenet.SIDE, VERIFIER: CLASSES},
        origin=origin,
    )


def rebuild(folder: Path, output: Path) -> None:
    photos = list(collection.read_photos(folder))
    crops = [(one.group, one) for one in clip_samples(collection.read_clips(folder), Intake())]
    held_out = collection.held_out_photos(photos)
    validation = as_batch(held_out["validation"])
    torch.manual_seed(SEED)
    small, student = crop_network.CropNetwork(), mobilenet.new_student(len(CLASSES))

    def train(stage: Stage) -> tuple[OnnxModel, OnnxModel]:
        seen = [one for source, one in photos + crops if collection.part_of(source) in stage.sides]
        return fit_photo_network(student, seen, validation, stage), fit_crops(small, seen, stage)

    first, second, last = STAGES
    save_model(combine(*train(first), Origin()), output.with_suffix(".validation.ewm"))
    networks = train(second)
    origin = origin_of(networks[0], as_batch(held_out["test"]), folder)
    save_model(combine(*networks, origin), output.with_suffix(".test.ewm"))
    save_model(combine(*train(last), origin), output)


if __name__ == "__main__":
    rebuild(*map(Path, sys.argv[1:]))
