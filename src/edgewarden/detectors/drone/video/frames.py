"""Frames of a clip or a live camera, and the grey pictures that the detector searches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, VideoReformatter

from edgewarden.detectors.drone.video.finder import Pixels
from edgewarden.errors import InputError

MAX_PIXELS = 4096 * 3072  # 12 megapixels; a decoder holds up to 16 such frames
MIN_SIDE_PX = 32
# Larger frames are reduced to this for the search, which bounds the work on each.
SEARCH_PIXELS = 1920 * 1080
# Neighbouring frames show the same thing, so 25 or 30 a second are searched every other one.
SEARCH_GAP_S = 0.06
MAX_STEP_S = 0.5  # from one stamp to the next
MAX_DOUBTED = 5  # stamps running, after which they are the new clock
ASSUMED_RATE = 25  # frames a second, for a stream that states neither times nor a rate
BLACK_LUMA, WHITE_LUMA = 16, 235  # in video of limited range


@dataclass(frozen=True, eq=False)
class Frame:
    """A batch for the drone detector is a sequence of these."""

    camera: str
    time_s: float
    picture: av.VideoFrame


class FrameClock:
    """Times frames from 0. A stamp that leaps is believed only if those after it go on from there.

    Cameras stamp single frames hours ahead, repeat stamps, or give none. Joined recordings start
    again, and those that motion triggers have true gaps.
    """

    def __init__(self, period_s: float) -> None:
        self.time_s = -period_s
        self._period_s = period_s
        self._origin = math.nan  # the stamp of time 0
        self._doubted = 0  # stamps running

    def advance(self, stamp: float) -> float:
        if math.isnan(self._origin):
            self._origin = stamp - (self.time_s + self._period_s)
        step_s, limit_s = stamp - self._origin - self.time_s, max(MAX_STEP_S, 3 * self._period_s)
        self._doubted = 0 if 0 < step_s <= limit_s else self._doubted + 1
        if self._doubted > MAX_DOUBTED:
            if not step_s > 0:
                step_s = self._period_s
                self._origin = stamp - (self.time_s + step_s)
        elif self._doubted:
            # A frame stamped a little early must not push those after it ahead of their stamps.
            step_s = self._period_s / 10 if -limit_s <= step_s <= 0 else self._period_s
        self.time_s += step_s
        return self.time_s


def read_frames(
    container: InputContainer,
    camera: str,
    on_damage: Callable[[float], None] | None = None,
    demux: Callable[[Iterator[Any]], Iterator[Any]] = iter,
) -> Iterator[Frame]:
    """The first video stream, timed from its first frame. PyAV's errors pass through.

    A damaged packet is skipped, and `on_damage` is told the time reached. `demux` may watch the
    packets on their way.
    """
    if not container.streams.video or container.streams.video[0].codec_context is None:
        raise InputError(f"{camera} holds no video that can be decoded. Convert it to H.264.")
    stream = container.streams.video[0]
    decoder = stream.codec_context
    if decoder.width:
        _check_size(camera, decoder.width, decoder.height)
    decoder.options = {"max_pixels": str(2 * MAX_PIXELS)}  # the header may lie
    decoder.thread_count = 1  # a gateway's other cores have feeds to serve
    clock = FrameClock(1 / float(stream.guessed_rate or ASSUMED_RATE))
    for packet in demux(container.demux(stream)):
        try:
            pictures = stream.decode(packet)
        except av.InvalidDataError:
            if on_damage:
                on_damage(max(clock.time_s, 0))
            continue
        for picture in pictures:
            _check_size(camera, picture.width, picture.height)
            time_s = clock.advance(math.nan if picture.time is None else picture.time)
            yield Frame(camera, round(time_s, 6), picture)


def _check_size(camera: str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS or min(width, height) < MIN_SIDE_PX:
        raise InputError(
            f"{camera} has frames of {width}x{height}. The limits are {MIN_SIDE_PX} pixels a side "
            f"and {MAX_PIXELS // 1_000_000} megapixels. Scale the video."
        )


def is_due(time_s: float, searched_s: float) -> bool:
    """Whether a frame is worth a search, given the last. A clock that was set back counts."""
    return not 0 <= time_s - searched_s < SEARCH_GAP_S


def search_scale(picture: av.VideoFrame, pixels: int = SEARCH_PIXELS) -> float:
    """The frame's own pixels per pixel of the picture that is searched."""
    return max(1.0, math.sqrt(picture.width * picture.height / pixels))


class Converter:
    """Turns frames into upright arrays of at most `pixels`. Keep one for each stream."""

    def __init__(self, pixel_format: str = "gray", pixels: int = SEARCH_PIXELS) -> None:
        self._format, self._pixels = pixel_format, pixels
        self._reformatter = VideoReformatter()

    def __call__(self, picture: av.VideoFrame) -> Pixels:
        scale = search_scale(picture, self._pixels)
        width, height = round(picture.width / scale), round(picture.height / scale)
        is_top_down = picture.planes[0].line_size > 0
        if (self._format, picture.format.name, scale) == ("gray", "yuv420p", 1) and is_top_down:
            pixels = _luma(picture)
        else:
            pixels = self._reformatter.reformat(picture, width, height, self._format).to_ndarray()
        return np.ascontiguousarray(np.rot90(pixels, round(picture.rotation / 90)), np.uint8)


def first_plane(picture: av.VideoFrame) -> Pixels:
    """Its rows as they lie in memory, without their padding and with no copy."""
    plane = picture.planes[0]
    return np.asarray(plane).reshape(-1, abs(plane.line_size))[: plane.height, : plane.width]


def _luma(picture: av.VideoFrame) -> Pixels:
    """What FFmpeg's conversion to grey gives, in a sixth of its time."""
    luma = first_plane(picture)
    if picture.color_range == ColorRange.JPEG:
        return luma.copy()
    gain = 255 / (WHITE_LUMA - BLACK_LUMA)
    return cv2.addWeighted(luma, gain, luma, 0, -gain * BLACK_LUMA)
