import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewarden.detectors.drone.video.crops import CROP_PX, cut
from edgewarden.detectors.drone.video.finder import MAX_CHANGED, MAX_DETAILED, Finder


def grey(picture):
    return cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)


def near(spots, x, y):
    return [spot for spot in spots if abs(spot.x - x) < 4 and abs(spot.y - y) < 4]


@pytest.mark.parametrize("shade", [40, 250])
@pytest.mark.parametrize("radius", [2, 6, 15, 35])
def test_a_still_object_is_found_and_measured_in_the_first_frame(view, shade, radius):
    picture = grey(view())
    cv2.ellipse(picture, (150, 80), (radius, radius // 2), 0, 0, 360, shade, -1)
    (spot,) = near(Finder().find(picture)[0], 150, 80)
    assert spot.width == pytest.approx(2 * radius + 4, abs=3)


def test_an_object_against_rough_ground_is_found_by_its_motion(view):
    finder = Finder()
    for x in (100, 130):
        picture = grey(view())
        cv2.circle(picture, (x, 210), 3, 135, -1)
        spots, _ = finder.find(picture)
    assert near(spots, 130, 210)
    assert not near(Finder().find(picture)[0], 130, 210)


@given(st.integers(-12, 12), st.integers(-8, 8))
def test_the_shift_of_the_scene_is_measured(view, x, y):
    finder = Finder()
    finder.find(grey(view()))
    assert finder.find(grey(view(x, y)))[1] == pytest.approx((-x, -y), abs=0.6)


def test_a_change_of_light_puts_nothing_in_the_sky(view):
    finder = Finder()
    finder.find(grey(view()))
    spots, _ = finder.find(grey(view()) // 2)
    assert not [spot for spot in spots if spot.y < 170]


@given(st.integers(32, 150), st.integers(32, 150), st.sampled_from([0, 0.002, 0.5]))
def test_any_picture_gives_a_bounded_number_of_spots_that_can_be_cut(width, height, density):
    rng, finder = np.random.default_rng(width), Finder()
    for _ in range(2):
        picture = (rng.random((height, width)) < density).astype(np.uint8) * 255
        spots, _ = finder.find(picture)
        assert len(spots) <= MAX_DETAILED + MAX_CHANGED
        assert all(cut(picture, spot).shape == (CROP_PX, CROP_PX) for spot in spots)
