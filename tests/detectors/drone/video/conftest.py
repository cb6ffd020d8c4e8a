import av
import cv2
import numpy as np
import pytest

import edgewarden
from edgewarden.detectors.drone.video.clips import clip_writer
from edgewarden.detectors.drone.video.frames import Frame


@pytest.fixture(scope="package")
def model():
    return edgewarden.load("drone")


@pytest.fixture(scope="package")
def view():
    """Gives a fresh 320x240 BGR picture of a clear sky over rough ground, seen from an offset."""
    rng = np.random.default_rng(0)
    world = np.linspace(150, 200, 320)[:, None].repeat(480, axis=1)
    world[220:] = cv2.resize(rng.uniform(20, 130, (25, 120)), (480, 100))
    world = cv2.cvtColor(world.astype(np.uint8), cv2.COLOR_GRAY2BGR)
    return lambda x=0, y=0: world[40 + y : 280 + y, 80 + x : 400 + x].copy()


@pytest.fixture(scope="package")
def film(view):
    """Gives the frames of a scene that `paint(picture, time_s)` draws on."""

    def frames(paint, seconds, rate=15, camera="gate"):
        made = []
        for time_s in (np.arange(round(seconds * rate)) / rate).tolist():
            picture = view()
            paint(picture, time_s)
            made.append(Frame(camera, time_s, av.VideoFrame.from_ndarray(picture, format="bgr24")))
        return made

    return frames


@pytest.fixture(scope="package")
def record(film):
    def save(path, paint, seconds=1.5):
        with clip_writer(path) as write:
            for frame in film(paint, seconds):
                write(frame.time_s, frame.picture.to_ndarray())
        return path

    return save
