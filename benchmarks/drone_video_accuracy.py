"""Incidents on scenes never trained on: three-fold cross-validation of the default recipe.

    python benchmarks/drone_video_accuracy.py [FOLDER]

Takes about 25 minutes on one core. Each fold's network is kept in FOLDER, and used again if there.
"""

import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import torch
from harness import data_folder, report

from edgewarden.detectors.drone.training.video.patches import clip_patches, placed_in_scenes
from edgewarden.detectors.drone.training.video.recipe import fit_patches, video_model
from edgewarden.detectors.drone.video.evaluation import ClipOutcome, summarise, watch_clip
from edgewarden.detectors.drone.video.frames import Converter, Frame
from edgewarden.detectors.drone.video.labels import LabelledClip, labelled_clips, open_labelled
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.sources import Intake, find_sources
from edgewarden.training.options import TrainOptions

FOLDS = 3
# Every fold has drones, and scenes 26 and 27, which are one field, stay together. The network's
# recipe was chosen on fold 0, and the bars on folds 0 and 1. Unlisted scenes make fold 2.
FOLD_SCENES = (
    {0, 2, 3, 4, 12, 13, 15, 18, 19, 20, 26, 27, 29, 36, 39},
    {10, 22, 25, 30, 31, 32, 33},
)
RATE = 30
SHAKE_PX, SHAKE_DEGREES, SHAKE_HZ = 8, 0.5, (1, 7)
PAN_PX, PAN_HZ = 40, 0.15
LIGHT_STEPS, LIGHT_STEP_S = (1.0, 0.6, 1.2), 2.5


def is_infrared(clip: LabelledClip) -> bool:
    return Path(clip.source.name).name.startswith("IR_")


def fold_of(scene: str) -> int:
    if scene.startswith("view "):  # infrared clips, whose scenes are found from their backgrounds
        return int(scene.removeprefix("view ")) % FOLDS
    return next((fold for fold, scenes in enumerate(FOLD_SCENES) if int(scene) in scenes), 2)


def camera_motion(clip: LabelledClip, number: int, size: tuple[int, int]) -> np.ndarray:
    """The affine map of one frame: three sine waves of shake on each axis, and a slow pan."""
    rng = np.random.default_rng(zlib.crc32(Path(clip.source.name).name.encode()))
    time_s = number / RATE
    angles = 2 * np.pi * (rng.uniform(*SHAKE_HZ, (3, 3)) * time_s + rng.random((3, 3)))
    across, down, turn = np.sin(angles).mean(axis=1)
    motion = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), SHAKE_DEGREES * turn, 1)
    pan = PAN_PX * np.sin(2 * np.pi * PAN_HZ * time_s)
    motion[:, 2] += SHAKE_PX * across + pan, SHAKE_PX * down
    return motion


def shaken(clip: LabelledClip, frames: Iterable[Frame]) -> Iterator[Frame]:
    """The frames under shake, pan and steps of light. Moves the clip's boxes with them."""
    convert = Converter()
    for number, frame in enumerate(frames):
        grey = convert(frame.picture)
        motion = camera_motion(clip, number, grey.shape[::-1])
        moved = cv2.warpAffine(grey, motion, grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
        light = LIGHT_STEPS[int(frame.time_s / LIGHT_STEP_S) % len(LIGHT_STEPS)]
        for at, box in enumerate(clip.boxes.get(number, ())):
            left, top = motion @ (box.left, box.top, 1)
            clip.boxes[number][at] = replace(box, left=left, top=top)
        lit = cv2.convertScaleAbs(moved, alpha=light)
        yield replace(frame, picture=av.VideoFrame.from_ndarray(lit, format="gray"))


def networks(clips: list[LabelledClip], folder: Path) -> list[OnnxModel]:
    paths = [folder / f"fold{fold}.onnx" for fold in range(FOLDS)]
    if not all(path.exists() for path in paths):
        patches = clip_patches(clips, Intake())
        folds = np.array([fold_of(scene) for scene in patches.groups])
        for fold, path in enumerate(paths):
            if not path.exists():
                network = fit_patches(patches.take(folds != fold), TrainOptions())
                path.write_bytes(network.onnx_bytes)
    return [OnnxModel(path.read_bytes(), 0) for path in paths]


def tell(condition: str, outcomes: list[ClipOutcome]) -> None:
    figures = summarise(outcomes)
    found, drones = figures["drone_clips_raised"], figures["drone_clips"]
    false, others = figures["other_clips_raised"], figures["other_clips"]
    delay_s = figures["median_delay_s"]
    report(
        f"{condition}: drone clips raised", "95%", f"{found} of {drones}", found >= 0.95 * drones
    )
    report(f"{condition}: median delay", "under 1 s", f"{delay_s} s", bool(found) and delay_s < 1)
    report(f"{condition}: other clips raised", "5%", f"{false} of {others}", false <= 0.05 * others)
    for name, figure in figures.items():
        if name.startswith(("false_alarms", "drone_clips_raised_twice")):
            report(f"{condition}: {name.replace('_', ' ')}", "", str(figure))
    wrong = [o for o in outcomes if (o.score > 0.5) != o.has_drone or o.incidents > 1]
    names = (f"{Path(o.clip.source.name).stem} ({o.incidents})" for o in wrong)
    print(f"{condition}, wrong (incidents):", *names, file=sys.stderr)


def main(folder: Path) -> None:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    intake = Intake()
    sources = find_sources(data_folder() / "drone" / "video")
    clips = placed_in_scenes(labelled_clips(sources, intake), intake)
    models = [video_model(network) for network in networks(clips, folder)]
    visible = [clip for clip in clips if not is_infrared(clip)]

    def watch(some: list[LabelledClip], shake: bool = False) -> list[ClipOutcome]:
        return [
            watch_clip(models[fold_of(clip.scene)], clip, shaken(clip, frames) if shake else frames)
            for clip, frames in open_labelled(some, intake)
        ]

    filmed = watch(visible)
    tell("Visible", filmed)
    tell("Visible, fold 2", [one for one in filmed if fold_of(one.clip.scene) == 2])
    tell("Infrared", watch([clip for clip in clips if is_infrared(clip)]))
    tell("Visible with shake, pan and light", watch(visible, shake=True))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if len(sys.argv) > 1 else scratch))
