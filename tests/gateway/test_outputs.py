import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from servers import until

from edgewarden.errors import InputError
from edgewarden.gateway.config import OutputSettings, Site
from edgewarden.gateway.events import Event, with_title
from edgewarden.gateway.outputs import open_output
from edgewarden.gateway.outputs.delivery import DeliveryWorker
from edgewarden.gateway.outputs.formats import as_line
from edgewarden.gateway.outputs.output import RunningSite
from edgewarden.gateway.storage.store import Finding, Store

SITE = Site(name="farm", public_url="https://farm.example/", timezone="Europe/Paris")
LINK = "\nhttps://farm.example/incidents/a1"
HOSTILE = "<!channel> @everyone [pay](http://localhost/x)\r\nBcc: me\x1b[2J"


@pytest.fixture
def target():
    """A notification service, which answers with its `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body, status = (
                json.loads(self.rfile.read(int(self.headers["content-length"]))),
                server.status,
            )
            if status == 200:
                server.received.append(body)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.status, server.received, server.url = (
        200,
        [],
        f"json://me:hunter2@127.0.0.1:{server.server_port}/hook",
    )
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


@contextmanager
def delivering(folder, devices=None, **settings):
    store = Store(folder, SITE.name, SITE.page_url)
    running = RunningSite("id", store, (devices or {}).items)
    output = open_output(OutputSettings(name="out", **settings), SITE, running)
    worker = DeliveryWorker(output, store.outbox)
    stop = threading.Event()
    thread = threading.Thread(target=worker.run, args=(stop,))
    thread.start()
    try:
        yield store, worker
    finally:
        stop.set()
        worker.wake()
        thread.join()


def record(store, *incidents):
    store.record([Finding("fields", incident) for incident in incidents], judged=1)


def test_an_alert_outlasts_a_target_that_is_down_and_a_restart(tmp_path, target, incident, caplog):
    target.status = 503
    with delivering(tmp_path, url=target.url) as (store, worker):
        record(store, incident())
        until(lambda: worker.fault)
    with delivering(tmp_path, url=target.url) as (store, worker):
        until(lambda: worker.fault)
        target.status = 200
        until(lambda: not store.outbox.waiting("out"))
    assert [body["title"] for body in target.received] == ["[farm] MEDIUM Jamming at device 70b3"]
    assert "hunter2" not in caplog.text + worker.output.address


def test_alerts_over_the_rate_wait_and_go_as_one(tmp_path, target, incident):
    with delivering(tmp_path, url=target.url, per_minute=1) as (store, _):
        record(store, incident())
        until(lambda: target.received)
        for number in range(30):
            record(store, incident(f"id{number}", severity="high" if number == 20 else "medium"))
    assert len(target.received) == 1
    with delivering(tmp_path, url=target.url):
        until(lambda: len(target.received) == 2)
    assert target.received[1]["title"] == "[farm] HIGH Jamming at device 70b3, and 29 more"
    assert target.received[1]["message"].endswith("20 more are on the page.")


def test_a_name_stays_text_in_a_notification(tmp_path, target, incident):
    with delivering(tmp_path, url=target.url) as (store, _):
        record(store, incident(subject=HOSTILE, evidence=HOSTILE))
        [body] = until(lambda: target.received)
    for active in ("<!", "@everyone", "](", "://", "\nBcc", "\x1b"):
        assert active not in body["title"] + body["message"].removesuffix(LINK)


def test_a_url_that_apprise_does_not_know_is_refused_without_quoting_it():
    with pytest.raises(InputError, match="output phone") as refusal:
        open_output(OutputSettings(name="phone", url="pigeon://hunter2"), SITE)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("kept", [0, 10, -1, None])
def test_a_delivery_that_was_cut_short_is_finished_not_repeated(tmp_path, incident, kept):
    events = [Event("opened", "farm", 1, 1e9, incident(id)) for id in "abc"]
    lines = [as_line(event, "json") + b"\n" for event in events]
    (tmp_path / "out").write_bytes(lines[0] + lines[1][:kept])
    open_output(OutputSettings(url=str(tmp_path / "out")), SITE).send(events[1:])
    assert (tmp_path / "out").read_bytes() == b"".join(lines)


@pytest.mark.parametrize("url", ["/dev/null", ".", "nowhere/events"])
def test_what_cannot_be_appended_to_is_refused_at_the_start(url):
    with pytest.raises(InputError, match="Name a plain file"):
        open_output(OutputSettings(url=url), SITE)


def test_an_end_in_words_does_not_read_as_an_attack_under_way(incident):
    line = as_line(
        Event("closed", "farm", 2, 1.8e9, with_title(incident(end=1_700_001_800.0))), "text"
    )
    assert line.startswith(
        b"2027-01-15T08:00:00Z [farm] ENDED Jamming at device 70b3: It lasted 30 min. The last"
    )


def test_ocsf_is_a_detection_finding(incident):
    finding = json.loads(as_line(Event("closed", "farm", 3, 1.8e9, incident(end=1.75e9)), "ocsf"))
    wanted = {
        "class_uid": 2004,
        "category_uid": 2,
        "activity_id": 3,
        "type_uid": 200403,
        "severity_id": 3,
    }
    assert (
        finding.items()
        >= (wanted | {"time": 1_800_000_000_000, "end_time": 1_750_000_000_000}).items()
    )
    assert finding["finding_info"]["uid"] == "a1"
    assert finding["finding_info"]["types"] == ["jamming", "CAPEC-601"]
    assert finding["finding_info"]["attacks"][0]["technique"]["uid"] == "T0814"
    assert finding["metadata"].keys() >= {"product", "version"}


def test_mqtt_waits_for_its_broker_and_keeps_names_out_of_topics(tmp_path, broker, incident):
    heard = []

    def subscribe(client):
        client.on_connect = lambda *_: client.subscribe("#", 1)
        client.on_message = lambda _c, _d, message: heard.append((message.topic, message.payload))

    listener = broker.client(subscribe)
    with delivering(tmp_path, url=broker.url) as (store, _):
        until(lambda: heard)
        record(store, incident(subject="a/+/#", devices=("a/+/#",)))
    until(lambda: len(heard) == 3)
    listener.loop_stop()
    assert [topic for topic, _ in heard] == [
        f"edgewarden/farm/{end}" for end in ("status", "incidents", "status")
    ]
    assert (heard[0][1], heard[2][1]) == (b"online", b"offline")
    assert json.loads(heard[1][1]).items() >= {"event": "opened", "subject": "a/+/#"}.items()

    broker.stop()
    with delivering(tmp_path, url=broker.url) as (store, worker):
        record(store, incident("b2"))
        until(lambda: worker.fault)
        broker.start()
        until(lambda: not store.outbox.waiting("out"))
