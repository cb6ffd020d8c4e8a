"""Rebuilds the default model from the public photos and clips.

python -m edgewarden.detectors.drone.default_model "$EDGEWARDEN_DATA/drone" default.ewm

It measures a network that was trained without the test sources, and then trains on every source.
End the command with `test` for the model that was measured. To try a change of recipe, end it with
`validation`, which holds out that side too.
"""

import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from edgewarden.detectors.drone.class_names import KNOWN, NOTHING
from edgewarden.detectors.drone.photos.images import PREPROCESSING, resize
from edgewarden.detectors.drone.training import collection
from edgewarden.detectors.drone.training.photos import mobilenet
from edgewarden.detectors.drone.training.photos.localization import with_drones_boxed
from edgewarden.detectors.drone.training.samples import Sample, backgrounds, drawn_samples
from edgewarden.detectors.drone.training.video import network as crop_network
from edgewarden.detectors.drone.training.video.samples import clip_samples
from edgewarden.detectors.drone.video.crops import CROP_ROLE
from edgewarden.detectors.drone.video.verifier import VERIFIER
from edgewarden.models.file import save_model
from edgewarden.models.model import Model, Origin
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.sources import Intake
from edgewarden.training.distillation import Targets
from edgewarden.training.metrics import measure
from edgewarden.training.torch_models import Batch

CLASSES = tuple(sorted(KNOWN))
SEED = 42
MIN_OBJECT_PX = 10  # a smaller one has no shape for the photo network to learn
# Drones are rarer in life than in training. On validation sources, this much off their logit halves
# the false ones and loses one near drone in forty.
DRONE_DOUBT = 1.0
PROBE_ROWS = 32  # for the learning curve
ON_EVERY_SOURCE = (
    "trained on every source; the test figures are for photos, by the same recipe with their "
    "sources held out"
)
CARD = (
    "Photos: timm's mobilenetv3_large_100 (ImageNet weights, Apache-2.0), fine-tuned on public "
    "photos, crops of public clips and drawings. It also verifies tracks in video. Video: a CNN on"
    " grey 32x32 crops of tracked objects, trained on the same. Some labels and boxes were made by"
    " a model. It misses drones under about 10 pixels, and can take a distant airplane or "
    "helicopter for one. No photo is stored here. Most sources state no licence, and some are "
    "copies of ImageNet, PASCAL VOC, COCO, Caltech-101 and FGVC-Aircraft, which are in part for "
    "non-commercial research only. The sources, all on github.com, follow."
)


def as_batch(photos: Sequence[Sample]) -> Batch:
    inputs = [resize(Image.fromarray(photo.pixels), mobilenet.SIDE) for photo in photos]
    return Batch(np.stack(inputs), np.array([CLASSES.index(photo.label) for photo in photos]))


def fit_photo_network(samples: Sequence[Sample]) -> OnnxModel:
    real = [
        sample
        for sample in with_drones_boxed(samples, SEED)
        if sample.kind != "crop" or sample.label == NOTHING or sample.spots[0].size >= MIN_OBJECT_PX
    ]
    drawings = drawn_samples(collection.DRAWINGS_PER_CLASS, real, SEED)
    shown = [*real, *drawings, *backgrounds(real)]
    torch.manual_seed(SEED)
    student = mobilenet.Student(len(CLASSES))
    mobilenet.fit_student(
        student,
        shown,
        Targets(np.array([CLASSES.index(sample.label) for sample in shown])),
        as_batch(shown[:PROBE_ROWS]),
        epochs=collection.PHOTO_EPOCHS,
        learning_rate=mobilenet.LEARNING_RATE,
        seed=SEED,
    )
    student.lower_logit(CLASSES.index("drone"), DRONE_DOUBT)
    return student.as_graph()


def rebuild(folder: Path, held_out: str | None = None) -> Model:
    photos = list(collection.read_photos(folder))
    crops = [(one.group, one) for one in clip_samples(collection.read_clips(folder), Intake())]
    side = held_out or "test"
    seen = [one for source, one in photos + crops if collection.is_trained_on(source, side)]
    for_photos = fit_photo_network(seen)
    test = as_batch(collection.held_out_photos(photos, side))
    metrics = measure(test.labels, for_photos.scores(test.inputs), CLASSES)
    if not held_out:
        seen = [one for _, one in photos + crops]
        for_photos = fit_photo_network(seen)
    for_crops = crop_network.fit_crop_network(seen, crop_network.EPOCHS, SEED)
    indexes = b"".join(path.read_bytes() for path in sorted(folder.glob("*.csv")))
    return Model(
        detector="drone",
        arch="student",
        features=(),
        classes=CLASSES,
        predictor=for_photos,
        auxiliary={CROP_ROLE: for_crops},
        settings={"preprocessing": PREPROCESSING, "side": mobilenet.SIDE, VERIFIER: CLASSES},
        origin=Origin(
            data_digest=hashlib.sha256(indexes).hexdigest()[:16],
            split="by source" if held_out else ON_EVERY_SOURCE,
            seed=SEED,
            test=metrics,
            card=f"{CARD} {collection.source_credits(folder)}",
            training={"epochs": collection.PHOTO_EPOCHS},
        ),
    )


if __name__ == "__main__":
    data, output, *side = sys.argv[1:]
    save_model(rebuild(Path(data), *side), Path(output))
