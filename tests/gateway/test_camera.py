import os
import signal
import time

import av
import numpy as np
import pytest
from servers import camera, free_port, until

import edgewarden
from edgewarden.detectors.drone.simulation.flight import fly_drone
from edgewarden.detectors.drone.video.clips import clip_writer
from edgewarden.detectors.drone.video.detector import DroneDetector
from edgewarden.detectors.live import NO_PICTURE
from edgewarden.gateway.config import Site
from edgewarden.gateway.feeds import camera as camera_feed
from edgewarden.gateway.storage.clips import IncidentClips

JPEG = b"\xff\xd8"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("sky") / "sky.mp4"
    edgewarden.simulate("drone", path, duration_s=4)
    return path


def test_a_camera_raises_a_drone_and_is_found_again_after_a_break(serve, program, tmp_path, clip):
    mediamtx, port = program("mediamtx"), free_port()
    page = serve(
        "drone",
        f"rtsp://127.0.0.1:{port}/stream1",
        username="viewer",
        password="hunter2",
        healthy=False,
    )
    until(lambda: page.health()["feeds"][0]["state"] == "down")
    with camera(mediamtx, tmp_path, port, clip):
        first = until(page.incidents)[0]
    assert (first["threat"], first["subject"]) == ("drone", "drone")
    assert page.http.get(f"/api/incidents/{first['id']}/picture").content.startswith(JPEG)
    until(lambda: page.health()["feeds"][0]["state"] == "down")
    assert "hunter2" not in page.http.get("/api/state").text
    with camera(mediamtx, tmp_path, port, clip):
        until(lambda: page.health()["ok"])
        until(lambda: first["id"] in [incident["id"] for incident in page.state()["closed"]])


def test_a_slow_detector_skips_frames_and_a_clip_plays_once(serve, clip, monkeypatch):
    feed = DroneDetector.feed
    monkeypatch.setattr(DroneDetector, "feed", lambda *call: time.sleep(0.1) or feed(*call))
    page = serve("drone", clip, healthy=False)
    [incident] = until(lambda: page.health()["feeds"][0]["fault"] and page.state()["closed"])
    assert incident["threat"] == "drone"
    skipped = page.metric("dropped_total", reason="skipped_frames")
    assert skipped > 0
    until(lambda: page.records() + skipped == 120)
    page.stop()
    page = serve("drone", clip, healthy=False)
    assert until(lambda: page.health()["feeds"][0]["fault"]) == "the clip has ended"


def played(page):
    """The incidents, once the clip has ended and they have closed."""
    until(lambda: page.health()["feeds"][0]["fault"] == "the clip has ended")
    until(lambda: page.records() and not page.state()["open"])
    return page.state()["closed"]


def test_an_incident_has_a_clip_that_begins_before_it(serve, clip, tmp_path):
    [incident] = played(page := serve("drone", clip, healthy=False))
    camera = page.http.get(f"/api/devices/{incident['subject']}").json()
    assert (camera["noun"], camera["can_retire"]) == ("camera", False)
    assert camera["row"]["frames"] > 0
    with av.open(tmp_path / "state" / "clips" / f"{incident['id']}.mp4") as container:
        times = [frame.time for frame in container.decode(video=0)]
    assert times[-1] > 3.5  # of a clip of 4 s, whose drone comes after 1 s
    assert (tmp_path / "state" / "cameras" / "drone.state").exists()


def test_a_mask_in_the_site_is_ignored(serve, clip):
    assert played(serve("drone", clip, healthy=False, masks=("0,0,1,0.6",))) == []


def test_the_oldest_clips_make_room(tmp_path):
    (tmp_path / "clips").mkdir()
    for name, age_days in {"new": 0, "recent": 1, "over": 2, "expired": 91}.items():
        (path := tmp_path / "clips" / f"{name}.mp4").write_bytes(bytes(400_000 * (age_days < 9)))
        os.utime(path, (time.time() - age_days * 86_400,) * 2)
    IncidentClips(tmp_path, Site(clips_mb=1), recorder=None).prune()
    assert {path.stem for path in (tmp_path / "clips").iterdir()} == {"new", "recent"}


def test_a_false_alarm_at_a_fixed_spot_stays_quiet_after_a_restart(serve, tmp_path):
    with clip_writer(path := tmp_path / "lamp.mp4") as write:
        for number in range(40):
            picture = np.full((240, 320, 3), 170, np.uint8)
            if number > 5:
                fly_drone(picture, 5, seed=42)
            write(number / 15, picture)
    page = serve("drone", path, healthy=False)
    [incident] = played(page)
    page.service.components.store.mark(incident["id"], "false")
    page.stop()
    os.utime(path, (1, 1))
    page = serve("drone", path, healthy=False)
    until(lambda: page.records() > 40)
    assert [one["id"] for one in played(page)] == [incident["id"]]


def test_a_camera_that_hangs_is_down_before_its_connection_times_out(
    serve, program, tmp_path, clip, monkeypatch
):
    monkeypatch.setattr(camera_feed, "SILENT_S", 2)
    port = free_port()
    with camera(program("mediamtx"), tmp_path, port, clip) as server:
        page = serve("drone", f"rtsp://viewer:hunter2@127.0.0.1:{port}/stream1")
        server.send_signal(signal.SIGSTOP)
        stopped = time.monotonic()
        try:
            assert until(lambda: page.health()["feeds"][0]["fault"]) == NO_PICTURE
            assert time.monotonic() - stopped < 9
        finally:
            server.send_signal(signal.SIGCONT)
        until(lambda: page.health()["ok"])
