"""A live camera's frames, on the wall clock. Its stamps give only their spacing."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from edgewarden.detectors.drone.video.finder import Pixels
from edgewarden.detectors.drone.video.frames import Frame, first_plane, read_frames

# Frames arrive in bursts, so their times are drawn only gently towards their arrival.
PULL_SHARE = 0.05
MAX_OFFSET_S = 2.0
# When even decoding falls this far behind, connecting again skips to the present.
BEHIND_S = 10.0
BUSY_WINDOW_S = 2.0
MIN_WAITING_SHARE = 0.1
# A live sensor's picture is never the same for this long, to the last bit.
FROZEN_S = 1.0
SAMPLE_STEP = 3


class _Backlog:
    """Tells decoding that is behind from a camera that sends fewer frames than it stamps.

    Both make the stamps fall behind the clock, but only the camera keeps us waiting for packets.
    """

    def __init__(self) -> None:
        self.behind_s = 0.0
        self._waited_s = 0.0
        self._window: tuple[float, float] | None = None  # its start: monotonic, and as stamped

    def timed(self, packets: Iterator[Any]) -> Iterator[Any]:
        asked = time.monotonic()
        for packet in packets:
            self._waited_s += time.monotonic() - asked
            yield packet
            asked = time.monotonic()

    def note(self, stamped_s: float) -> None:
        now = time.monotonic()
        began, stamped_then = self._window = self._window or (now, stamped_s)
        if (span_s := now - began) >= BUSY_WINDOW_S:
            if self._waited_s > MIN_WAITING_SHARE * span_s:
                self.behind_s = 0.0
            else:
                self.behind_s += span_s - (stamped_s - stamped_then)
            self._window, self._waited_s = (now, stamped_s), 0.0


def live_frames(container: InputContainer, camera: str) -> Iterator[Frame]:
    """A picture that has frozen is not passed on, so that the camera is seen to send nothing."""
    backlog, time_s, stamped_s = _Backlog(), -np.inf, 0.0
    picture, changed_s = None, 0.0
    has_stamps = container.format.name == "rtsp"  # those of Motion JPEG are made up
    for frame in read_frames(container, camera, demux=backlog.timed):
        backlog.note(frame.time_s)
        if backlog.behind_s > BEHIND_S:
            raise ConnectionError("decoding fell behind; use the camera's smaller stream")
        step_s, stamped_s, now = frame.time_s - stamped_s, frame.time_s, time.time()
        offset_s = now - (time_s + step_s)
        if not has_stamps or not -BEHIND_S <= offset_s <= MAX_OFFSET_S:
            time_s = now
        else:  # even a burst of old frames, far ahead of its arrival, goes forward
            time_s += max(step_s + PULL_SHARE * offset_s, step_s / 100)
        before, picture = picture, _sample(frame.picture)
        if before is None or not np.array_equal(before, picture):
            changed_s = now
        if abs(now - changed_s) < FROZEN_S:
            yield replace(frame, time_s=time_s)


def _sample(picture: av.VideoFrame) -> Pixels:
    return np.array(first_plane(picture)[::SAMPLE_STEP])
