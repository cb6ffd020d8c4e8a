"""Copies of clips with their tracks drawn."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from edgewarden.detectors.drone.video.camera import Camera
from edgewarden.detectors.drone.video.clips import SUFFIXES, clip_writer, clips_among, open_clips
from edgewarden.detectors.drone.video.detector import DroneDetector
from edgewarden.detectors.drone.video.drawing import ALARM, CALM, mark
from edgewarden.detectors.drone.video.finder import Pixels
from edgewarden.detectors.drone.video.frames import Converter, Frame
from edgewarden.detectors.drone.video.regions import Regions
from edgewarden.detectors.protocol import Recording
from edgewarden.errors import InputError
from edgewarden.models.model import Model
from edgewarden.sources import Intake, Source

Trails = dict[int, deque[tuple[float, float]]]  # by track

MIN_LOOKS = 4  # younger tracks are mostly flicker
TRAIL_FRAMES = 45


def annotated_recordings(
    model: Model, sources: Sequence[Source], output: Path, intake: Intake
) -> Iterator[tuple[Recording, DroneDetector]]:
    """Recordings that write their copy as each batch is fed to the detector beside them.

    `output` is the copy if it is named like a video, or else a folder of copies.
    """
    one_file = output.suffix.lower() in SUFFIXES
    if one_file and len(clips_among(sources)) > 1:
        raise InputError(f"{output} can hold only one clip. Give --annotate a folder.")
    inputs = {source.path.resolve() for source in sources if source.path}
    written: list[Path] = []
    for source, frames in open_clips(sources, intake):
        path = output if one_file else _free_name(output, Path(source.name).stem, written)
        if path.resolve() in inputs:
            raise InputError(f"Annotating would overwrite {path}. Give --annotate another place.")
        written.append(path)
        detector = DroneDetector(model, Regions(intake.zones, intake.masks))
        yield Recording(source.name, _copying(frames, detector, path)), detector


def _free_name(folder: Path, stem: str, taken: list[Path]) -> Path:
    """Cameras' folders often hold clips of the same name."""
    names = [f"{stem}.tracks.mp4", *(f"{stem}-{n + 2}.tracks.mp4" for n in range(len(taken)))]
    return next(folder / name for name in names if folder / name not in taken)


def _copying(frames: Iterable[Frame], detector: DroneDetector, path: Path) -> Iterator[list[Frame]]:
    convert = Converter("bgr24")
    trails: Trails = defaultdict(lambda: deque(maxlen=TRAIL_FRAMES))
    with clip_writer(path) as write:
        for frame in frames:
            yield [frame]
            picture = convert(frame.picture).copy()
            _draw_tracks(picture, detector.cameras[frame.camera], trails)
            write(frame.time_s, picture)


def _draw_tracks(picture: Pixels, camera: Camera, trails: Trails) -> None:
    drones = [drone.spot for drone in camera.drones]
    for gone in trails.keys() - {track.number for track in camera.tracker.tracks}:
        del trails[gone]
    for track in camera.tracker.tracks:
        is_drone = track.spot in drones
        is_object = track.looks >= MIN_LOOKS and track.label != "clutter"
        if track.seen_s == camera.searched_s and (is_drone or is_object):
            trails[track.number].append((track.spot.x, track.spot.y))
            trail = np.array(trails[track.number], np.int32)
            cv2.polylines(picture, [trail], False, ALARM if is_drone else CALM, 1, cv2.LINE_AA)
            if not is_drone:
                mark(picture, track.spot, f"{track.label}?", CALM)
    for spot in drones:
        mark(picture, spot, "drone", ALARM)
