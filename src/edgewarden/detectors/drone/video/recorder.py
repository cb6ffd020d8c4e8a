"""A short clip of each incident at a live camera, from a little before it was raised."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from edgewarden.detectors.drone.video.clips import clip_writer
from edgewarden.detectors.drone.video.drawing import ALARM, mark
from edgewarden.detectors.drone.video.finder import Pixels, Spot
from edgewarden.detectors.drone.video.frames import Converter, Frame, search_scale

BEFORE_S = 4.0
AFTER_S = 10.0
FRAME_GAP_S = 0.115  # about 8 frames a second
MAX_PIXELS = 854 * 480  # with these, what is kept from before takes 40 MB


class ClipRecorder:
    def __init__(self) -> None:
        self._convert = Converter("bgr24", MAX_PIXELS)
        self._recent: deque[tuple[float, Pixels]] = deque(maxlen=math.ceil(BEFORE_S / FRAME_GAP_S))
        self._file = ExitStack()
        self._write: Callable[[float, Pixels], None] | None = None
        self._began_s = self._ends_s = 0.0

    def add(self, frame: Frame, detector: Any) -> bool:
        now = frame.time_s
        if self._recent and now < self._recent[-1][0]:  # the clock was set back
            finished = self.finish()
            self._recent.clear()
            return finished
        if self._recent and now - self._recent[-1][0] < FRAME_GAP_S:
            return False
        picture, camera = self._convert(frame.picture).copy(), detector.cameras[frame.camera]
        scale = camera.scale / search_scale(frame.picture, MAX_PIXELS)
        for drone in camera.drones:
            mark(picture, Spot.of_box(drone.spot.box(scale)), "drone", ALARM)
        self._recent.append((now, picture))
        if self._write is None:
            return False
        self._write(now - self._began_s, picture)
        return now >= self._ends_s and self.finish()

    def start(self, path: Path) -> None:
        self.finish()
        now = self._recent[-1][0]
        before = [(time_s, picture) for time_s, picture in self._recent if now - time_s <= BEFORE_S]
        self._began_s, self._ends_s = before[0][0], now + AFTER_S
        self._write = self._file.enter_context(clip_writer(path))
        for time_s, picture in before:
            self._write(time_s - self._began_s, picture)

    def finish(self) -> bool:
        was_recording, self._write = self._write is not None, None
        self._file.close()
        return was_recording
