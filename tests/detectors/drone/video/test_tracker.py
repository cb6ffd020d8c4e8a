import math

import numpy as np
import pytest

from edgewarden.detectors.drone.video.crops import CLASSES, DRONE
from edgewarden.detectors.drone.video.finder import Spot
from edgewarden.detectors.drone.video.tracker import Tracker
from edgewarden.detectors.drone.video.trajectory import _acceleration

LIKELY, CERTAIN, UNLIKELY = 3, 9, -6  # log-odds


def first_alarm(place, log_odds, scene=lambda t: 0, rate=15):
    """When a track at `place(t)` in a scene that lies at `scene(t)` is first called a drone."""
    tracker = Tracker()
    for now in np.arange(4 * rate) / rate:
        drone = 1 / (1 + math.exp(-log_odds(now)))
        row = np.full(len(CLASSES), (1 - drone) / 4, np.float32)
        row[DRONE] = drone
        spot = Spot(place(now) + scene(now), 100, 16, 8, 20)
        shift = (scene(now) - scene(now - 1 / rate), 0)
        tracker.advance([spot], shift, now, lambda _, row=row: row[None])
        assert len(tracker.tracks) == 1
        if tracker.tracks[0].looks_like_drone:
            return now
    return None


def weaving(time_s):
    return 200 + 30 * math.sin(2 * time_s + 1)


@pytest.mark.parametrize("rate", [5, 15])
def test_a_plain_drone_is_called_within_a_second_even_hovering(rate):
    assert first_alarm(lambda t: 200, lambda t: CERTAIN, rate=rate) < 1


def test_a_likely_drone_must_swerve_or_hover():
    assert first_alarm(lambda t: 200, lambda t: LIKELY) < 2.5
    assert first_alarm(weaving, lambda t: LIKELY) < 1
    assert first_alarm(lambda t: 40 * t, lambda t: LIKELY) is None


def test_the_camera_swerving_is_not_the_object_swerving():
    assert first_alarm(lambda t: 40 * t, lambda t: LIKELY, scene=weaving) is None


def test_one_look_decides_nothing():
    assert first_alarm(weaving, lambda t: 13 if t == 1 else UNLIKELY) is None


def test_a_speck_that_comes_nearer_is_recognised():
    assert 1.5 < first_alarm(weaving, lambda t: CERTAIN if t > 1.5 else UNLIKELY) < 3.5


def test_crossing_objects_keep_their_tracks():
    tracker = Tracker()
    for now in np.arange(30) / 15:
        spots = [Spot(100 * now, 100, 10, 6, 20), Spot(210 - 100 * now, 104, 10, 6, 20)]
        tracker.advance(spots, (0, 0), now, lambda s: np.full((len(s), 5), 0.2, np.float32))
    assert [track.spot for track in tracker.tracks] == spots


def test_acceleration_is_that_of_the_least_squares_parabola():
    points = np.random.default_rng(0).random((9, 3))
    bends = np.polyfit(points[:, 0], points[:, 1:], 2)[0]
    assert _acceleration(points.tolist())[0] == pytest.approx(2 * np.hypot(*bends))


@pytest.mark.parametrize(
    ("size", "speed", "crop_says", "answers", "expected"),
    [
        (16, 0, CERTAIN, [4, 4], True),
        (16, 0, CERTAIN, [4], False),
        (16, 0, CERTAIN, [-5, -5], False),
        (9, 90, CERTAIN, [2, 2], True),
        (9, 5, CERTAIN, [2, 2], False),
        (16, 90, UNLIKELY, [5] * 8, False),
        (60, 90, UNLIKELY, [5] * 8, True),
        (60, 90, UNLIKELY, [1] * 8, False),
        (60, 0, UNLIKELY, [5] * 8, False),
    ],
)
def test_the_verifier_has_a_veto_and_decides_alone_only_of_large_objects_that_travel(
    size, speed, crop_says, answers, expected
):
    tracker, row = Tracker(), np.zeros((1, len(CLASSES)), np.float32)
    row[0, DRONE] = 1 / (1 + math.exp(-crop_says))
    for now in np.arange(15) / 15:
        tracker.advance([Spot(200 + speed * now, 100, size, 8, 20)], (0, 0), now, lambda _: row)
    (track,) = tracker.tracks
    for answer in answers:
        track.note_verifier(answer, now)
    assert track.is_drone == expected
