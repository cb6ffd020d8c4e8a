import subprocess
import threading
import time
from contextlib import contextmanager

import av
import pytest
from gateway_rig import accepts, until

import edgewarden
from edgewarden.detectors.drone.video.detector import DroneDetector

JPEG = b"\xff\xd8"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("sky") / "sky.mp4"
    edgewarden.simulate("drone", path, duration_s=4)
    return path


@contextmanager
def camera(mediamtx, folder, port, clip):
    """An RTSP server with a password, to which the clip is sent over and over in real time."""
    (folder / "mediamtx.yml").write_text(
        f"logLevel: error\nrtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\n"
        "rtmp: no\nhls: no\nwebrtc: no\nsrt: no\npaths: {sky: {}}\n"
        "authInternalUsers: [{user: me, pass: hunter2,"
        " permissions: [{action: publish}, {action: read}]}]\n"
    )
    stop = threading.Event()

    def send():
        url = f"rtsp://me:hunter2@127.0.0.1:{port}/sky"
        with av.open(clip) as source, av.open(url, "w", "rtsp", {"rtsp_transport": "tcp"}) as out:
            video = source.streams.video[0]
            stream, began, played = out.add_stream_from_template(video), time.monotonic(), 0
            time_base = video.time_base
            while not stop.is_set():
                source.seek(0)
                for packet in source.demux(video):
                    if packet.dts is None:
                        continue
                    packet.pts, packet.dts = packet.pts + played, packet.dts + played
                    if stop.wait(began + float(packet.dts * time_base) - time.monotonic()):
                        return
                    packet.stream = stream
                    out.mux(packet)
                played += video.duration

    with subprocess.Popen([mediamtx, folder / "mediamtx.yml"], cwd=folder) as server:
        sender = threading.Thread(target=send)
        try:
            until(lambda: accepts(port))
            sender.start()
            yield
        finally:
            stop.set()
            sender.join()
            server.kill()


def test_a_camera_raises_a_drone_and_is_found_again_after_a_break(
    serve, program, free_port, tmp_path, clip
):
    mediamtx, port = program("mediamtx"), free_port()
    page = serve(
        "drone", f"rtsp://127.0.0.1:{port}/sky", username="me", password="hunter2", healthy=False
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
