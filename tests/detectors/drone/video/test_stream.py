"""Live frames, from a camera whose packets arrive by a simulated clock."""

from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest

from edgewarden.detectors.drone.video import stream

RATE = 25
START_S = 1_800_000_000.0


class FakeCamera:
    """A container of raw frames. Each takes `wait_s` to arrive and `decode_s` to decode."""

    format = SimpleNamespace(name="rtsp")

    def __init__(self, monkeypatch, stamp, wait_s, decode_s=0.0, shade=lambda n: n % 200):
        self.now, self.stamp, self.shade = START_S, stamp, shade
        self.wait_s, self.decode_s = wait_s, decode_s
        video = SimpleNamespace(
            codec_context=SimpleNamespace(width=0), guessed_rate=RATE, decode=self.decode
        )
        self.streams = SimpleNamespace(video=[video])
        monkeypatch.setattr(stream, "time", SimpleNamespace(time=self.clock, monotonic=self.clock))

    def clock(self):
        return self.now

    def demux(self, _):
        for number in range(90 * RATE):
            self.now += self.wait_s
            yield number

    def decode(self, number):
        self.now += self.decode_s
        picture = av.VideoFrame.from_ndarray(
            np.full((32, 32), self.shade(number), np.uint8), "gray"
        )
        picture.pts, picture.time_base = self.stamp(number), Fraction(1, RATE)
        return [picture]


@pytest.mark.parametrize(
    ("stamp", "rate"),
    [
        (lambda n: n + 3600 * RATE * (n % 50 == 49), RATE),
        (lambda n: n + (n % 5 == 3), RATE),
        (lambda n: n + 3600 * RATE * (n > 500), RATE),
        (lambda n: n, 21),
        (lambda n: n, 30),
    ],
    ids=["stray", "repeated", "leap", "slow", "fast"],
)
def test_frames_keep_to_the_wall_clock_whatever_their_stamps(monkeypatch, stamp, rate):
    camera = FakeCamera(monkeypatch, stamp, wait_s=1 / rate)
    times = np.array([(frame.time_s, camera.now) for frame in stream.live_frames(camera, "gate")])
    assert len(times) == 90 * RATE
    assert (np.diff(times[:, 0]) > 0).all()
    assert np.abs(times[:, 0] - times[:, 1]).max() < 0.25


def test_decoding_that_cannot_keep_up_is_named(monkeypatch):
    camera = FakeCamera(monkeypatch, lambda n: n, wait_s=0, decode_s=1 / 20)
    with pytest.raises(ConnectionError, match="fell behind"):
        list(stream.live_frames(camera, "gate"))


def test_a_frozen_picture_is_not_passed_on(monkeypatch):
    camera = FakeCamera(monkeypatch, lambda n: n, 1 / RATE, shade=lambda n: min(n, 100))
    assert len(list(stream.live_frames(camera, "gate"))) == pytest.approx(100 + RATE, abs=2)
