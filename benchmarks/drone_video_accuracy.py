"""Incidents in public clips, with the sources that were never trained on counted apart.

    python benchmarks/drone_video_accuracy.py MODEL [test|validation]

The default model was trained on every source, so give one that
`edgewarden.detectors.drone.default_model` built without that side.
"""

import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
import polars as pl
from harness import data_folder, report

import edgewarden
from edgewarden.detectors.drone.training.collection import part_of
from edgewarden.detectors.drone.video.evaluation import ClipOutcome, summarise, watch_clip
from edgewarden.detectors.drone.video.frames import Converter, Frame
from edgewarden.detectors.drone.video.labels import LabelledClip, labelled_clips, open_labelled
from edgewarden.sources import Intake, find_sources

RATE = 30
SHAKE_PX, SHAKE_DEGREES, SHAKE_HZ = 8, 0.5, (1, 7)
PAN_PX, PAN_HZ = 40, 0.15
LIGHT_STEPS, LIGHT_STEP_S = (1.0, 0.6, 1.2), 2.5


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
    convert = Converter("bgr24")
    for number, frame in enumerate(frames):
        colour = convert(frame.picture)
        motion = camera_motion(clip, number, colour.shape[1::-1])
        moved = cv2.warpAffine(colour, motion, colour.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        light = LIGHT_STEPS[int(frame.time_s / LIGHT_STEP_S) % len(LIGHT_STEPS)]
        for at, box in enumerate(clip.boxes.get(number, ())):
            left, top = motion @ (box.left, box.top, 1)
            clip.boxes[number][at] = replace(box, left=left, top=top)
        lit = cv2.convertScaleAbs(moved, alpha=light)
        yield replace(frame, picture=av.VideoFrame.from_ndarray(lit, format="bgr24"))


def tell(condition: str, outcomes: list[ClipOutcome]) -> None:
    figures = summarise(outcomes)
    found, drones = figures["drone_clips_raised"], figures["drone_clips"]
    false, others = figures["other_clips_raised"], figures["other_clips"]
    delay_s = figures["median_delay_s"]
    report(f"{condition}: drones raised", "95%", f"{found} of {drones}", found >= 0.95 * drones)
    report(f"{condition}: median delay", "under 1 s", f"{delay_s} s", bool(found) and delay_s < 1)
    report(f"{condition}: other clips raised", "5%", f"{false} of {others}", false <= 0.05 * others)


def scenes(model: edgewarden.Model, part: str) -> None:
    clips = labelled_clips(find_sources(data_folder() / "drone" / "video"), Intake())
    clips = [clip for clip in clips if part_of(f"scene {clip.scene}") == part]
    for condition, change in (("As filmed", lambda _, frames: frames), ("Shaken", shaken)):
        opened = open_labelled(clips, Intake())
        tell(condition, [watch_clip(model, c, change(c, frames)) for c, frames in opened])


def watched(model: edgewarden.Model, folder: str, part: str) -> dict[str, pl.DataFrame]:
    """The folder's index with each clip's incidents: for this part's sources, and for all."""
    index = pl.read_csv(data_folder() / "drone" / f"{folder}.csv")
    index = index.filter(~pl.col("kind").str.contains("thermal"))
    paths = [data_folder() / "drone" / folder / name for name in index["file"]]
    index = index.with_columns(
        incidents=pl.Series([len(edgewarden.detect(model, path)) for path in paths])
    )
    print(*index.filter(pl.col("incidents") > 0)["file"], file=sys.stderr)
    unseen = index.filter(pl.Series([part_of(source) == part for source in index["source"]]))
    return {f"{part} sources": unseen, "all sources": index}


def main(path: str, part: str = "test") -> None:
    cv2.setNumThreads(1)
    model = edgewarden.load(path)
    for which, clips in watched(model, "video_ordinary", part).items():
        false, hours = clips["incidents"].sum(), clips["seconds"].sum() / 3600
        measured = f"{false} in {60 * hours:.1f} minutes"
        report(f"Ordinary footage, {which}: incidents", "2 an hour", measured, false <= 2 * hours)
    for which, clips in watched(model, "video_other", part).items():
        raised = clips["incidents"] > 0
        measured = f"{raised.sum()} of {len(raised)}"
        report(f"Other people's drones, {which}: raised", "80%", measured, raised.mean() >= 0.8)
    scenes(model, part)


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
