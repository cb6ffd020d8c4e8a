import shutil
import socket
import sqlite3
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from servers import PATIENCE_S, until

from edgewarden.cli.watch import watch
from edgewarden.errors import InputError
from edgewarden.gateway import components, monitor, service, supervision
from edgewarden.gateway.config import FeedSettings, OutputSettings, Site


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    for name, seconds in (
        ("CHECK_S", 0.05),
        ("DOWN_S", 0.3),
        ("OFFLINE_S", 0.3),
        ("RECOVERY_S", 0.5),
    ):
        monkeypatch.setattr(monitor, name, seconds)


def shown(page, title):
    return [each for each in page.incidents() if title in each["title"]]


def test_a_feed_that_is_down_is_one_incident_until_it_is_back(serve, broker):
    page = serve("lorawan", broker.url)
    broker.stop()
    [down] = until(lambda: shown(page, "is down"))
    assert (down["threat"], down["severity"], down["subject"]) == ("feed_down", "high", "lorawan")
    page.stop()
    page = serve("lorawan", broker.url, healthy=False)
    broker.start()
    until(lambda: shown(page, "is down")[0]["end"])
    assert [each["id"] for each in shown(page, "is down")] == [down["id"]]


def test_a_feed_with_no_records_is_an_incident_until_one_comes(serve, traffic, monkeypatch):
    monkeypatch.setattr(monitor, "EMPTY_S", 0.2)
    page = serve("lorawan", "webhook", quiet_s=1.0)
    assert until(lambda: shown(page, "never had"))[0]["severity"] == "medium"
    page.http.post("/hooks/lorawan", content=traffic.messages[0][1])
    until(lambda: shown(page, "never had")[0]["end"] and shown(page, "gone quiet"))
    monkeypatch.setattr(monitor, "REFRESH_S", 0.1)
    [quiet] = shown(page, "gone quiet")
    until(lambda: shown(page, "gone quiet")[0]["evidence"] != quiet["evidence"])


def test_a_hub_shows_a_site_of_its_own_name_and_that_it_went_offline(
    serve, broker, traffic, tmp_path
):
    hub = serve("incidents", broker.url, site={"state": str(tmp_path / "hub")})
    farm = serve("lorawan", traffic.log, site={"output": (OutputSettings(url=broker.url),)})
    until(lambda: len(hub.incidents()) == len(traffic.incidents))
    farm.stop()
    assert until(lambda: shown(hub, "Site farm is offline"))[0]["threat"] == "feed_down"


def test_qos_0_is_remarked_on(serve, broker, traffic):
    page = serve("lorawan", broker.url)
    for count, qos in enumerate((1, 0), 1):
        assert page.health()["feeds"][0]["notes"] == []
        broker.publish([traffic.messages[count]], qos=qos)
        until(lambda count=count: page.records() == count)
    assert "QoS 0" in page.health()["feeds"][0]["notes"][0]


def test_a_copy_of_a_state_folder_takes_a_session_of_its_own(serve, broker, traffic, tmp_path):
    serve("lorawan", broker.url).stop()
    copy = shutil.copytree(tmp_path / "state", tmp_path / "copy")
    pages = serve("lorawan", broker.url), serve("lorawan", broker.url, site={"state": str(copy)})
    until(lambda: pages[1].health()["feeds"][0]["notes"])
    until(lambda: all(page.health()["ok"] for page in pages))
    broker.publish(traffic.messages[:50])
    until(lambda: [page.records() for page in pages] == [50, 50])


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # a socket's path must be short
    monkeypatch.setenv("NOTIFY_SOCKET", "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind("notify")
        listener.settimeout(PATIENCE_S)
        yield listener


def test_a_stuck_thread_stops_every_sign_of_life(serve, systemd, monkeypatch):
    beats = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            beats.append(self.path)
            self.send_response(204)
            self.end_headers()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    monkeypatch.setattr(supervision, "HEARTBEAT_S", 0.05)
    monkeypatch.setenv("no_proxy", "*")
    url = f"http://127.0.0.1:{server.server_port}/secret"
    page = serve("lorawan", "webhook", site={"heartbeat_url": url})
    threading.Thread(target=page.service.supervise, daemon=True).start()
    assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
    assert until(lambda: beats)[0] == "/secret"

    processor, freed = page.service.components.processor, threading.Event()
    monkeypatch.setattr(processor, "after_round", freed.wait)
    monkeypatch.setattr(components, "PROCESSOR_STUCK_S", 2.0)
    try:
        until(lambda: shown(page, "is stuck"))
        assert page.http.get("/healthz").status_code == 503
        systemd.settimeout(0.5)
        with suppress(TimeoutError):
            assert not all(systemd.recv(99) for _ in range(100))
        beats.clear()
        with pytest.raises(TimeoutError):
            systemd.recv(99)
        assert not beats
    finally:
        freed.set()
    until(lambda: beats and systemd.recv(99))
    page.stop()
    server.shutdown()


def test_damage_while_running_starts_the_site_again_and_another_fault_ends_it(
    tmp_path, monkeypatch
):
    for name in ("signal.signal", "logging.basicConfig", "sys.setswitchinterval"):
        monkeypatch.setattr(name, lambda *_, **__: None)
    damage = sqlite3.DatabaseError("database disk image is malformed")
    damage.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
    faults = [SystemExit(), damage]

    def break_processor(running):
        def fail():
            raise faults.pop()

        running.components.processor.after_round = fail

    feed = FeedSettings(model="lorawan", url="webhook")
    site = Site(feed=(feed,), state=str(tmp_path), listen="127.0.0.1:0")
    assert not service.run(service.Service(site), break_processor)
    assert not faults


def test_watch_says_that_it_needs_linux(monkeypatch):
    monkeypatch.setitem(sys.modules, "fcntl", None)
    with pytest.raises(InputError, match="needs Linux"):
        watch("lorawan", "webhook")
