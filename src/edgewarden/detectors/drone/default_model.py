"""Rebuilds the default model, both networks, from a folder that holds photos/ and video/.

python -m edgewarden.detectors.drone.default_model "$EDGEWARDEN_DATA/drone"
"""

import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from edgewarden.detectors import default_model_path
from edgewarden.detectors.drone.photos.recipe import train_on_photos
from edgewarden.detectors.drone.video.crops import COMPANION
from edgewarden.detectors.drone.video.recipe import fit_on_all
from edgewarden.models.file import save_model
from edgewarden.models.graph import Graph
from edgewarden.models.model import Model
from edgewarden.sources import Intake, find_sources
from edgewarden.training.options import TrainOptions

CARD = (
    "Photos: timm's mobilenetv3_small_050 (ImageNet weights, Apache-2.0), taught by DINOv2-small "
    "(Apache-2.0) on web photos of 428 drones and 400 birds (suj1992/bird-drone) and 194 "
    "airliners (Komalgiri/Car-Plane-Identifier). Neither collection states a licence; no photo is "
    "stored here. It was trained on all of them, so `evaluate` on them flatters it: the split and "
    "test metrics are those of the same recipe with a part held out. It answers airplane, bird or "
    "drone for any image, and often calls a distant drone or airplane a bird. "
    "Video: a CNN on grey 32x32 crops of tracked objects, trained on drawn airframes and on 202 "
    "visible and infrared clips of the Drone Detection Dataset (Svanström, Englund and "
    "Alonso-Fernandez, CC0). Its drones come from five scenes, by day. It misses drones under "
    "about 10 pixels and those hovering before trees, and can take an aircraft seen head-on for "
    "one. Night, rain, insects, kites and balloons are untested."
)


def combine(measured: Model, photos: Model, crops: Graph) -> Model:
    """The networks that saw everything, with the test metrics of the twin that did not."""
    origin = msgspec.structs.replace(measured.origin, card=CARD)
    return replace(photos, companions={COMPANION: crops}, origin=origin)


def rebuild(folder: Path) -> None:
    sources, options = find_sources(folder / "photos"), TrainOptions()
    measured = train_on_photos(sources, options, Intake())
    photos = train_on_photos(sources, options, Intake(), hold_out=False)
    crops = fit_on_all(find_sources(folder / "video"), options, Intake())
    save_model(combine(measured, photos, crops), default_model_path("drone"))


if __name__ == "__main__":
    rebuild(Path(sys.argv[1]))
