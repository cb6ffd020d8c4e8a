from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgewarden.detectors import describe
from edgewarden.detectors.drone.simulation.flight import fly_bird, fly_drone
from edgewarden.detectors.drone.video.alerts import HOLD_S
from edgewarden.detectors.drone.video.close_search import without_small_spots
from edgewarden.detectors.drone.video.detector import DroneDetector
from edgewarden.detectors.drone.video.finder import Spot
from edgewarden.detectors.drone.video.frames import read_frames
from edgewarden.detectors.drone.video.regions import Regions
from edgewarden.errors import InputError
from edgewarden.incidents import IncidentTracker

SEED = 42
HOVERING_S = 5


def drone(picture, time_s):
    return fly_drone(picture, time_s, SEED)


def incidents(verdicts):
    changes = IncidentTracker(describe("drone")).apply(verdicts)
    return list({change.incident.id: change.incident for change in changes}.values())


@pytest.fixture(scope="module")
def flight(film):
    return film(drone, 2)


@pytest.fixture
def detector(model):
    return DroneDetector(model)


def test_a_drone_is_one_incident_with_its_box_and_snapshot(detector, flight, view):
    (incident,) = incidents(detector.feed(flight))
    assert (incident.scope, incident.subject, incident.end) == ("camera", "gate", None)
    assert incident.start == 0 < incident.raised < 1
    left, top, width, height = incident.details["box"]
    x, y, span, _ = drone(view(), incident.raised)
    assert (left + width / 2, top + height / 2) == pytest.approx(
        (x + span / 2, y + span / 2), abs=5
    )
    assert cv2.imdecode(np.frombuffer(incident.snapshot, np.uint8), 1).shape == (240, 320, 3)


def test_a_drone_that_hovers_from_the_first_frame_is_found(detector, film):
    assert len(incidents(detector.feed(film(lambda p, t: drone(p, HOVERING_S + t), 3)))) == 1


def test_what_never_moves_is_scenery_whatever_it_looks_like(detector, film):
    assert detector.feed(film(lambda p, t: drone(p, HOVERING_S), 3)) == []


def test_scenery_is_kept_over_a_restart(model, detector, film):
    """Hidden when the camera comes back, it would otherwise seem to have arrived."""
    detector.feed(film(lambda p, t: drone(p, HOVERING_S), 1))
    uncovered = film(lambda p, t: t < 0.5 or drone(p, HOVERING_S), 3)
    uncovered = [replace(frame, time_s=frame.time_s + 600) for frame in uncovered]
    restarted = DroneDetector(model)
    restarted.restore(detector.save())
    restarted.reconnect()
    assert restarted.feed(uncovered) == []
    assert DroneDetector(model).feed(uncovered) != []


def test_what_comes_to_stay_becomes_scenery(detector, film):
    frames = film(lambda p, t: t < 1 or drone(p, HOVERING_S), 110, rate=5)
    (incident,) = incidents(detector.feed(frames))
    assert incident.end is not None


def test_a_false_alarm_at_a_fixed_spot_keeps_only_that_spot_quiet(model, film):
    def raised(paint, false_alarms=()):
        detector = DroneDetector(model)
        detector.dismiss(false_alarms)
        return incidents(detector.feed(film(paint, 2.5)))

    def appears(picture, time_s):
        return time_s < 0.3 or drone(picture, HOVERING_S)

    fixed = raised(appears)
    assert [one.details["fixed_spot"] for one in fixed] == [True]
    assert raised(appears, fixed) == []
    assert len(raised(drone, fixed)) == 1  # which flies in to the very same place


@pytest.mark.parametrize(
    ("zones", "masks", "expected"),
    [
        (["0,0,1,0.6"], [], 1),
        (["0,0.6,1,1"], [], 0),
        (["0,0.6,1,1", "0.4,0 1,0 1,0.6 0.4,0.6"], [], 1),
        (["0,0,1,0.6"], ["0.4,0,1,0.5"], 0),
        ([], ["0,0,0.3,1"], 1),
    ],
)
def test_zones_and_masks(model, flight, zones, masks, expected):
    assert len(incidents(DroneDetector(model, Regions(zones, masks)).feed(flight))) == expected


@pytest.mark.parametrize("text", ["", "sky", "0,0,1", "0,0,640,480", "0,0,1,0", "0,0,nan,1"])
def test_a_region_that_is_none_is_refused(text):
    with pytest.raises(InputError, match="is no region"):
        Regions(masks=[text])


def test_a_close_drone_is_found(detector, data):
    """Only real footage has the detail that a close drone is known by."""
    with av.open(data / "drone" / "video_other" / "ynsource_278.mp4") as container:
        (incident,) = incidents(detector.feed(list(islice(read_frames(container, "gate"), 60))))
    assert max(incident.details["box"][2:]) > 130


def test_falling_snow_raises_nothing(detector, film):
    flakes = np.random.default_rng(0).random((25, 3)) * (320, 240, 1)

    def snow(picture, time_s):
        for x, y, near in flakes:
            place = x + 8 * np.sin(3 * time_s + y), (y + (30 + 60 * near) * time_s) % 240
            cv2.circle(picture, tuple(map(round, place)), round(2 + 4 * near), (250,) * 3, -1, 16)

    assert detector.feed(film(snow, 3)) == []


def test_the_close_search_is_not_shown_what_the_tracker_follows(view):
    picture, clean = view(), view()
    spots = [Spot(60, 50, 20, 10, 9), Spot(4, 120, 8, 8, 9), Spot(200, 80, 70, 30, 9)]
    for spot in spots:
        left, top, width, height = spot.box(1)
        picture[top : top + height, left : left + width] = 0
    differs = cv2.absdiff(without_small_spots(picture, spots), clean).max(axis=2) > 10
    assert list(cv2.boundingRect(differs.view(np.uint8))) == spots[-1].box(1)


def test_a_model_without_a_verifier_still_finds_a_drone(model, flight):
    older = replace(model, auxiliary={"crops": model.auxiliary["crops"]}, settings={})
    assert len(incidents(DroneDetector(older).feed(flight))) == 1


def test_a_bird_raises_nothing(detector, film):
    assert detector.feed(film(lambda p, t: fly_bird(p, t, SEED), 5)) == []


def test_a_drone_that_is_hidden_for_a_while_stays_one_incident(detector, film):
    (incident,) = incidents(detector.feed(film(lambda p, t: 1 < t < 3.5 or drone(p, t), 6)))
    assert incident.details["in_view_s"] >= 5


def test_a_swarm_is_one_incident_with_a_count(detector, film):
    frames = film(lambda p, t: [fly_drone(p, t, SEED, goal) for goal in (0.1, 0.35, 0.6)], 3)
    (incident,) = incidents(detector.feed(frames))
    assert (incident.details["count"], incident.severity) == (3, "high")
    assert "At least 3 drones" in incident.evidence


def test_an_open_incident_has_current_figures_and_an_ended_one_the_whole(detector, flight):
    (opening,) = detector.feed(flight)
    (current,) = detector.refresh()
    assert opening.details["in_view_s"] < 1 < current.details["in_view_s"]
    assert "A drone was in view for 1.9 s" in detector.tick(99)[0].evidence
    assert detector.refresh() == []


@pytest.mark.parametrize("drones", [0, 1])
def test_shake_pan_and_flicker_neither_flood_nor_blind(detector, film, view, drones):
    rng = np.random.default_rng(0)

    def paint(picture, time_s):
        x, y = int(rng.integers(-5, 6) + 15 * time_s), int(rng.integers(-5, 6))
        picture[:] = view(x, y)
        if drones:
            fly_drone(picture[10 - y : 230 - y], time_s, SEED, 0.55 - x / 320)
        picture[:] = picture * rng.choice([0.6, 1])

    assert len(incidents(detector.feed(film(paint, 3)))) == drones


def test_an_incident_ends_after_the_hold_and_a_return_is_a_new_one(detector, flight):
    verdicts = detector.feed(flight)
    assert detector.tick(HOLD_S) == []
    verdicts += detector.feed([replace(frame, time_s=frame.time_s + 60) for frame in flight])
    first, second = incidents(verdicts)
    assert first.end == pytest.approx(flight[-1].time_s + HOLD_S, abs=0.2)
    assert (second.start, second.end) == (60, None)


def test_an_outage_does_not_end_an_incident(detector, flight):
    detector.feed(flight)
    detector.outage(2, 100)
    assert detector.tick(101) == []
    assert [verdict.ongoing for verdict in detector.tick(100 + HOLD_S)] == [False]


def test_a_clock_set_back_keeps_the_incident(detector, flight):
    later = [replace(frame, time_s=frame.time_s + 3600) for frame in flight]
    (incident,) = incidents(detector.feed(later + flight) + detector.tick(60))
    assert incident.end is not None


def test_cameras_are_judged_apart_and_can_be_forgotten(detector, flight, film):
    quiet = film(lambda *_: None, 2, camera="yard")
    verdicts = detector.feed([frame for pair in zip(flight, quiet, strict=True) for frame in pair])
    assert detector.devices().select("device", "drones").rows() == [("gate", 1), ("yard", 0)]
    (incident,) = incidents(verdicts + detector.forget("gate", 3))
    assert (incident.subject, incident.end) == ("gate", 3)
    assert detector.devices()["device"].to_list() == ["yard"]


def test_a_large_frame_gives_boxes_in_its_own_pixels(detector, flight):
    def enlarged(frame):
        pixels = cv2.copyMakeBorder(frame.picture.to_ndarray(), 0, 840, 0, 1600, 1)
        pixels = cv2.resize(pixels[..., 0], None, fx=1.5, fy=1.5)
        return replace(frame, picture=av.VideoFrame.from_ndarray(pixels, format="gray"))

    detector.feed(flight[:1])  # and the size changes on the way
    (incident,) = incidents(detector.feed([enlarged(frame) for frame in flight[1:15]]))
    assert 1.5 * 170 < incident.details["box"][0] < 1.5 * 260


@settings(max_examples=8)
@given(st.lists(st.integers(0, 30), max_size=4))
def test_any_cut_into_batches_and_restarts_gives_the_same_verdicts(model, flight, cuts):
    whole = DroneDetector(model)
    expected = whole.feed(flight) + whole.tick(99)
    verdicts, state = [], DroneDetector(model).save()
    for start, end in pairwise([0, *sorted(cuts), len(flight)]):
        detector = DroneDetector(model)
        detector.restore(state)
        verdicts += detector.feed(flight[start:end])
        state = detector.save()
    assert verdicts + detector.tick(99) == expected != []


def test_the_state_of_release_0_1_0_opens_with_its_incident(detector):
    detector.restore(Path(__file__).with_name("state_0.1.0.msgpack").read_bytes())
    assert detector.devices().select("device", "frames", "drones").rows() == [("gate", 90, 1)]
    (ended,) = detector.tick(99)
    assert (ended.case, ended.ongoing) == ("gate/1", False)


@pytest.mark.parametrize("state", [b"", b"\x92\x63\x80"])
def test_foreign_state_is_refused(detector, state):
    with pytest.raises(InputError, match="saved state"):
        detector.restore(state)


def test_a_model_without_a_crop_network_is_refused(model):
    with pytest.raises(InputError, match="no network for video"):
        DroneDetector(replace(model, auxiliary={}))
