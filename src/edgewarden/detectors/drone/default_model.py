"""Rebuilds the default model, both networks, from a folder that holds photos/ and video/.

python -m edgewarden.detectors.drone.default_model "$EDGEWARDEN_DATA/drone" default.ewm
"""

import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from edgewarden.detectors.drone.training.photos.recipe import train_on_photos
from edgewarden.detectors.drone.training.video.recipe import fit_on_all
from edgewarden.detectors.drone.video.crops import CROP_ROLE
from edgewarden.models.file import save_model
from edgewarden.models.model import Model
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.sources import Intake, find_sources
from edgewarden.training.options import TrainOptions

CARD = (
    "Photos: timm's mobilenetv3_small_100 (ImageNet weights, Apache-2.0), narrowed, beside a copy "
    "of the video network. It was taught by DINOv2-small (Apache-2.0) on drawn birds and on web "
    "photos of 428 drones and 400 birds (suj1992/bird-drone) and 194 airliners "
    "(Komalgiri/Car-Plane-Identifier). Neither collection states a licence; no photo is stored "
    "here. It was trained on all of them, so `evaluate` on them flatters it: the split and test "
    "metrics are those of the same recipe with a part held out. It answers airplane, bird or "
    "drone for any image, and often mistakes a distant airplane. "
    "Video: a CNN on grey 32x32 crops of tracked objects, trained on drawn airframes and on 202 "
    "visible and infrared clips of the Drone Detection Dataset (Svanström, Englund and "
    "Alonso-Fernandez, CC0). Its drones come from five scenes, by day. It misses drones under "
    "about 10 pixels and those hovering before trees, and can take an aircraft seen head-on for "
    "one. Night, rain, insects, kites and balloons are untested."
)


def combine(measured: Model, photos: Model, crops: OnnxModel) -> Model:
    """The networks that saw everything, with the test metrics of the twin that did not."""
    origin = msgspec.structs.replace(measured.origin, card=CARD)
    return replace(photos, auxiliary={CROP_ROLE: crops}, origin=origin)


def rebuild(folder: Path, output: Path) -> None:
    sources, options = find_sources(folder / "photos"), TrainOptions()
    crops = fit_on_all(find_sources(folder / "video"), options, Intake())
    measured = train_on_photos(sources, options, Intake(), crops=crops)
    photos = train_on_photos(sources, options, Intake(), crops=crops, hold_out=False)
    save_model(combine(measured, photos, crops), output)


if __name__ == "__main__":
    rebuild(*map(Path, sys.argv[1:]))
