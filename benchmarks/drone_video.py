"""Frames a second on one core, decoding included, against MOG2 plus connected components."""

import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import av
import cv2
from harness import data_folder, race, report, report_race

import edgewarden
from edgewarden.detectors.drone.video.clips import clip_writer
from edgewarden.models.model import Model

# A drone over trees, a flock among branches, and a helicopter followed past buildings.
CLIPS = ("drone/V_DRONE_033", "bird/V_BIRD_017", "helicopter/V_HELICOPTER_008")
STREET = "traffic_sevdaimany_205.mp4"
TARGET = 2.0


def mog2(clips: list[Path]) -> int:
    """Given grey frames, on which it is fastest. Returns how many there were."""
    frames = 0
    for clip in clips:
        subtractor = cv2.createBackgroundSubtractorMOG2(detectShadows=False)
        reformatter = av.video.reformatter.VideoReformatter()
        with av.open(clip) as container:
            container.streams.video[0].codec_context.thread_count = 1
            for frame in container.decode(video=0):
                mask = subtractor.apply(reformatter.reformat(frame, format="gray").to_ndarray())
                cv2.connectedComponentsWithStats(mask)
                frames += 1
    return frames


def compare(work: str, model: Model, clips: list[Path]) -> None:
    runners = {"edgewarden": partial(edgewarden.detect, model, clips), "MOG2": partial(mog2, clips)}
    seconds = race(runners, rounds=2)
    report_race(work, seconds, TARGET)
    frames = mog2(clips)
    rates = ", ".join(f"{name} {frames / taken:,.0f}" for name, taken in seconds.items())
    report(f"{work}, frames a second", "", rates)


def rewritten(clip: Path, target: Path, rate: int, frames: int, **size: int) -> Path:
    with av.open(clip) as container, clip_writer(target) as write:
        for number, frame in enumerate(islice(container.decode(video=0), frames)):
            write(number / rate, frame.to_ndarray(format="bgr24", **size))
    return target


def main() -> None:
    cv2.setNumThreads(1)
    model = edgewarden.load("drone")
    clips = [data_folder() / "drone" / "video" / f"{name}.mp4" for name in CLIPS]
    compare("`detect drone`, three 10 s clips of 640x512 at 30 fps", model, clips)
    with tempfile.TemporaryDirectory() as folder:
        short = rewritten(clips[0], Path(folder, "short.mp4"), 30, 30)
        compare("`detect drone`, a 1 s clip", model, [short])
        slow = rewritten(clips[0], Path(folder, "slow.mp4"), 15, 300)
        compare("`detect drone` at 15 fps, where it searches every frame", model, [slow])
        street = data_folder() / "drone" / "video_ordinary" / STREET
        for name, clip in (("a drone over trees", clips[0]), ("a busy street", street)):
            large = rewritten(clip, Path(folder, "large.mp4"), 25, 250, width=1920, height=1080)
            compare(f"`detect drone`, 10 s of 1080p at 25 fps, {name}", model, [large])
            began = time.process_time()
            edgewarden.detect(model, large)
            share = (time.process_time() - began) / 10
            report(f"1080p at 25 fps, {name}, of one core", "25%", f"{share:.0%}", share <= 0.25)


if __name__ == "__main__":
    main()
