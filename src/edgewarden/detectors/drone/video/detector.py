"""The streaming drone detector: frames from any number of cameras in, verdicts out."""

import io
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import msgspec
import numpy as np
import polars as pl

from edgewarden import checkpoint
from edgewarden.detectors.display import Display, Quantity
from edgewarden.detectors.drone.video.alerts import HOLD_S, UPDATE_S, DroneAlert, DroneAlerts
from edgewarden.detectors.drone.video.crops import crop_network, cut
from edgewarden.detectors.drone.video.drawing import snapshot
from edgewarden.detectors.drone.video.finder import Finder, Spot
from edgewarden.detectors.drone.video.frames import Converter, Frame, is_due, search_scale
from edgewarden.detectors.drone.video.tracker import Tracker
from edgewarden.detectors.protocol import Detector
from edgewarden.incidents import Verdict
from edgewarden.models.model import Floats, Model


@dataclass(eq=False)
class Camera:
    finder: Finder = field(default_factory=Finder)
    tracker: Tracker = field(default_factory=Tracker)
    cases: DroneAlerts = field(default_factory=DroneAlerts)
    scale: float = 1.0  # frame pixels per pixel searched
    frames: int = 0
    last_s: float = -math.inf
    looked_s: float = -math.inf


@dataclass(eq=False)
class _State:
    cameras: dict[str, Camera]


class DroneDetector(Detector):
    display = Display((Quantity("frames", "Frames"), Quantity("drones", "Drones in view")))

    device_count = over_limit = 0  # cameras are configured, so there is no limit to keep

    def __init__(self, model: Model) -> None:
        self._network = crop_network(model)
        self._converters: dict[str, Converter] = defaultdict(Converter)
        self.cameras: dict[str, Camera] = {}

    def feed(self, batch: Sequence[Frame]) -> list[Verdict]:
        verdicts = []
        for frame in batch:
            verdicts += self.tick(frame.time_s)
            if frame.camera not in self.cameras:
                self.cameras[frame.camera] = Camera()
            camera = self.cameras[frame.camera]
            camera.frames += 1
            camera.last_s = frame.time_s
            if is_due(frame.time_s, camera.looked_s):
                verdicts += self._look(camera, frame)
        return verdicts

    def _look(self, camera: Camera, frame: Frame) -> list[Verdict]:
        now = frame.time_s
        if now < camera.looked_s:
            _set_back(camera, camera.looked_s - now)
        camera.looked_s, camera.scale = now, search_scale(frame.picture)
        grey = self._converters[frame.camera](frame.picture)

        def classify(spots: Sequence[Spot]) -> Floats:
            crops = np.array([cut(grey, spot) for spot in spots], np.float32)
            return self._network.scores(crops.reshape(len(spots), -1))

        judged = camera.tracker.advance(*camera.finder.look(grey), now, classify)
        opened = camera.cases.review(judged, now)
        verdicts = []
        for case in camera.cases.open:
            if case.seen_s == now and now - case.told_s >= UPDATE_S:
                case.told_s = now
                verdict = case.verdict(frame.camera, now, camera.scale)
                verdicts.append(_with_snapshot(verdict, case, frame) if case in opened else verdict)
        return verdicts

    def tick(self, now: float) -> list[Verdict]:
        verdicts = [
            case.verdict(name, case.ends_s, camera.scale, ongoing=False)
            for name, camera in self.cameras.items()
            if camera.cases.open
            for case in camera.cases.expire(now)
        ]
        return sorted(verdicts, key=lambda verdict: verdict.time)

    def outage(self, start: float, end: float) -> None:
        for camera in self.cameras.values():
            for case in camera.cases.open:
                if case.ends_s > start:
                    case.ends_s = max(case.ends_s, end + HOLD_S)

    def forget(self, device: str, now: float) -> list[Verdict]:
        self._converters.pop(device, None)
        camera = self.cameras.pop(device, Camera())
        return [c.verdict(device, now, camera.scale, ongoing=False) for c in camera.cases.open]

    def devices(self) -> pl.DataFrame:
        rows = [
            (name, camera.last_s, False, camera.frames, len(camera.cases.open))
            for name, camera in self.cameras.items()
        ]
        schema = {"device": str, "last_seen": float, "learning": bool, "frames": int, "drones": int}
        return pl.DataFrame(rows, schema, orient="row")

    def save(self) -> bytes:
        return checkpoint.dump(_State(self.cameras))

    def restore(self, state: bytes) -> None:
        self.cameras = checkpoint.load(state, _State, _from_format_1).cameras


def _with_snapshot(verdict: Verdict, case: DroneAlert, frame: Frame) -> Verdict:
    """The snapshot and `box` show the moment at which the incident was raised."""
    return msgspec.structs.replace(
        verdict,
        snapshot=snapshot(Converter("bgr24")(frame.picture), case.spot),
        details={"box": verdict.details["last_box"], **verdict.details},
    )


def _set_back(camera: Camera, step_s: float) -> None:
    """The clock was set back: tracks start afresh, and open cases move with the clock."""
    camera.tracker.tracks.clear()
    for case in camera.cases.open:
        case.start_s -= step_s
        case.seen_s -= step_s
        case.ends_s -= step_s
        case.told_s -= step_s


def _from_format_1(saved: bytes) -> _State:
    _, cameras = msgspec.msgpack.decode(
        saved,
        type=tuple[Literal[1], dict[str, Camera]],
        dec_hook=lambda _, packed: np.load(io.BytesIO(packed)),
    )
    return _State(cameras)
