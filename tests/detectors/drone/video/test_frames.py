import av
import numpy as np
import pytest
from av.video.reformatter import ColorRange

from edgewarden.detectors.drone.video.frames import Converter


@pytest.mark.parametrize("color_range", [ColorRange.UNSPECIFIED, ColorRange.MPEG, ColorRange.JPEG])
def test_the_grey_picture_is_ffmpegs(color_range):
    picture = av.VideoFrame(70, 38, "yuv420p")  # its lines are padded
    for plane in picture.planes:
        plane.update(np.random.default_rng(0).bytes(plane.buffer_size))
    picture.color_range = color_range
    expected = picture.to_ndarray(format="gray").astype(int)
    assert np.abs(Converter()(picture) - expected).max() <= 1
