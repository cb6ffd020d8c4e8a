"""Running a photo model. This needs Pillow and ONNX Runtime, and nothing that trains."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from edgewarden.detectors.drone.photos.folders import label_by_folder
from edgewarden.detectors.drone.photos.images import read_images, resize
from edgewarden.detectors.protocol import Predictions
from edgewarden.errors import InputError
from edgewarden.models.model import Model
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.progress import track
from edgewarden.sources import Intake, Source
from edgewarden.training.examples import UNLABELLED, Examples

BATCH_PHOTOS = 64


def predict_photos(
    model: Model, sources: Sequence[Source], intake: Intake
) -> Iterator[Predictions]:
    network = _photo_network(model)
    side, images, read = network.input_shape[0], read_images(sources, intake), 0
    while batch := [(s.name, resize(image, side)) for s, image in islice(images, BATCH_PHOTOS)]:
        names, pixels = zip(*batch, strict=True)
        read += len(batch)
        yield Predictions(pl.DataFrame({"file": names}), network.scores(np.stack(pixels)))
    if not read:
        raise _no_photos(sources)


def photo_examples(model: Model, sources: Sequence[Source], intake: Intake) -> Examples:
    """The network's inputs. A photo that is in no folder of the model's classes is unlabelled."""
    side, class_of = _photo_network(model).input_shape[0], label_by_folder(sources)
    index = {name: k for k, name in enumerate(model.classes)}
    rows = [
        (resize(image, side), index.get(class_of.get(source, ""), UNLABELLED))
        for source, image in read_images(track(sources, "Reading photos"), intake)
    ]
    if not rows:
        raise _no_photos(sources)
    pixels, labels = zip(*rows, strict=True)
    if others := sorted(set(class_of.values()) - set(index)):
        intake.note(f"The model's classes are {', '.join(index)}; not {', '.join(others)}.")
    return Examples(
        x=np.stack(pixels),
        y=np.array(labels),
        groups=np.arange(len(rows)),
        features=(),
        classes=model.classes,
    )


def _photo_network(model: Model) -> OnnxModel:
    network = model.predictor
    if not isinstance(network, OnnxModel) or network.input_shape[2:] != (3,):
        raise InputError("This model has no network for photos. Use the default: drone.")
    return network


def _no_photos(sources: Sequence[Source]) -> InputError:
    return InputError(
        f"Found no photo that can be read in {sources[0].folder or sources[0].name}. "
        "Give JPEG, PNG, WebP, GIF or BMP files. For video, use detect."
    )
