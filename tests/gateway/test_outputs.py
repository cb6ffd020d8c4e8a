import base64
import json
import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jinja2
import polars as pl
import pytest
from manual import ROOT
from servers import free_port, self_signed, until
from typer.testing import CliRunner

from edgewarden.cli import app
from edgewarden.errors import InputError
from edgewarden.gateway import monitor
from edgewarden.gateway.config import FeedSettings, OutputSettings, Site, check, read_site
from edgewarden.gateway.events import Event, with_title
from edgewarden.gateway.outputs import check_routes, delivery, open_output
from edgewarden.gateway.outputs.delivery import DeliveryWorker
from edgewarden.gateway.outputs.formats import as_line
from edgewarden.gateway.outputs.output import RunningSite
from edgewarden.gateway.storage.store import FeedIncident, Store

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
            status = 413 if body["attachments"] and not server.takes_pictures else status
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
    server.takes_pictures = True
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
    store.record([FeedIncident("fields", incident) for incident in incidents], judged=1)


def test_an_alert_outlasts_a_target_that_is_down_and_a_restart(tmp_path, target, incident, caplog):
    target.status = 503
    with delivering(tmp_path, url=target.url) as (store, worker):
        record(store, incident())
        assert until(lambda: worker.fault) == "the service answered with status 503"
    with delivering(tmp_path, url=target.url) as (store, worker):
        until(lambda: worker.fault)
        store.refresh([FeedIncident("fields", incident(evidence="Now it is 60 of 70."))])
        target.status = 200
        until(lambda: not store.outbox.waiting("out"))
    assert [body["title"] for body in target.received] == ["[farm] MEDIUM Jamming at device 70b3"]
    assert target.received[0]["message"].startswith("Now it is 60 of 70.")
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
    assert (
        target.received[1]["title"] == "[farm] HIGH Jamming at device 70b3 (and 29 more incidents)"
    )
    assert target.received[1]["message"].endswith("The page has 20 more.")


def test_a_name_stays_text_in_a_notification(tmp_path, target, incident):
    with delivering(tmp_path, url=target.url) as (store, _):
        record(store, incident(subject=HOSTILE, evidence=HOSTILE))
        [body] = until(lambda: target.received)
    for active in ("<!", "@everyone", "](", "://", "\nBcc", "\x1b"):
        assert active not in body["title"] + body["message"].removesuffix(LINK)


def test_a_notification_says_who_where_when_and_links_to_the_page(tmp_path, target, incident):
    names = {"70b3": "Pump 1", "70b4": "Pump 2", "aa55": "Mast"}
    place = {"gateways": ("aa55",), "place": "Cold store 2", "as_of": 1_700_000_900.0}
    with delivering(tmp_path, url=target.url) as (store, _):
        record(store, incident("slight", severity="low"))
        record(store, incident(devices=("70b3", "70b4"), names=names, **place))
        [body] = until(lambda: target.received)
    assert body["title"] == "[farm] MEDIUM Jamming at device Pump 1 and 1 more"
    assert body["message"].splitlines() == [
        "It lost 32 of 40 frames. Check the antenna.",
        "Devices: Pump 1, Pump 2",
        "Gateway: Mast",
        "Place: Cold store 2",
        "Began 14 Nov 23:13. Figures as of 14 Nov 23:28 CET.",
        "https://farm.example/incidents/a1",
    ]


@pytest.mark.parametrize("takes_pictures", [True, False])
def test_a_snapshot_is_attached_where_it_can_be(tmp_path, target, incident, takes_pictures):
    target.takes_pictures = takes_pictures
    with delivering(tmp_path, url=target.url) as (store, _):
        record(store, incident(snapshot=b"JPEG"))
        [body] = until(lambda: target.received)
    pictures = [base64.b64decode(each["base64"]) for each in body["attachments"]]
    assert pictures == [b"JPEG"] * takes_pictures


def test_the_digest_carries_the_rest_once_a_day(tmp_path, target, incident, monkeypatch):
    day = 86_400
    devices = pl.DataFrame(
        [
            ("1", "Pump", 0, 9 * day, "low battery", ["zone=a"]),
            ("2", None, 8.5 * day, 9 * day, None, ["zone=a"]),
            ("3", "Well", 0, 7.5 * day, None, ["Zone=A"]),
            ("4", "Lost long ago", 0, day, None, ["zone=a"]),
            ("5", "Another team's", 0, 9 * day, "low battery", []),
        ],
        ["device", "name", "first_seen", "last_seen", "warning", "tags"],
        orient="row",
    )
    store = Store(tmp_path, "farm")
    settings = OutputSettings(name="out", url=target.url, tags=("zone=a",))

    def digests_by(date, hour):
        """With a new output each time, as after a restart. The hour is UTC's."""
        moment = datetime(*date, hour, 30, tzinfo=UTC).timestamp()
        monkeypatch.setattr(time, "time", lambda: moment)
        open_output(settings, SITE, RunningSite("id", store, {"fields": devices}.items)).maintain()
        return len(target.received)

    assert digests_by((2027, 1, 1), 12) == 0
    slight = {"severity": "low", "tags": {"70b3": ("zone=a",)}}
    record(store, incident(**slight), incident("b2", end=1_700_001_800.0, **slight), incident("c3"))
    assert [digests_by((2027, 1, 2), hour) for hour in (6, 7, 8)] == [0, 1, 1]
    assert target.received[0]["title"] == "[farm] Daily digest: 1 open, 1 ended"
    assert [line for line in target.received[0]["message"].splitlines() if line] == [
        "Open:",
        "- Jamming at device 70b3 (low)",
        "Ended:",
        "- Jamming at device 70b3 (low, lasted 30 min)",
        "Feed fields has 4 devices:",
        "- Lost, unheard for a day: Well",
        "- New: 2",
        "- Pump: low battery",
        "https://farm.example",
    ]
    assert [digests_by(date, 9) for date in ((1970, 1, 2), (2027, 1, 2), (2027, 1, 5))] == [1, 1, 2]
    assert target.received[1]["title"].endswith("1 open, 0 ended")


def test_a_failing_output_is_announced_through_the_others(
    serve, target, incident, monkeypatch, tmp_path
):
    for name in ("CHECK_S", "OUTPUT_DOWN_S", "RECOVERY_S"):
        monkeypatch.setattr(monitor, name, 0.2)
    monkeypatch.setattr(delivery, "LONGEST_RETRY_S", 0.1)
    (folder := tmp_path / "siem").mkdir()
    outputs = (
        OutputSettings(name="siem", url=str(folder / "events")),
        OutputSettings(name="phone", url=target.url, threats=("silence",), min_severity="high"),
    )
    page = serve("lorawan", "webhook", site={"output": outputs})
    folder.rmdir()
    record(page.service.components.store, incident())
    until(lambda: target.received)
    folder.mkdir()
    until(lambda: len(target.received) == 2)
    assert [body["title"] for body in target.received] == [
        "[farm] HIGH Output siem is failing",
        "[farm] ENDED Output siem is failing",
    ]
    assert json.loads((folder / "events").read_text())["id"] == "a1"


@pytest.mark.parametrize("choice", [{"threats": ("jaming",)}, {"feeds": ("feilds",)}])
def test_a_route_that_nothing_could_match_is_refused(choice):
    feed = FeedSettings(name="fields", model="lorawan", url="webhook")
    with pytest.raises(InputError, match="there is none"):
        check_routes(Site(feed=(feed,), output=(OutputSettings(url="-", **choice),)), [])


@pytest.mark.parametrize(
    ("top", "output", "cause"),
    [
        ('timezone = "Paris"', "", "no timezone 'Paris'"),
        ('public_url = "farm.example"', "", "public_url must be"),
        ('public_url = "https://me:hunter2@farm.example"', "", "public_url must be"),
        ("", 'digest = "8 am"', "a time such as"),
    ],
)
def test_a_setting_that_would_spoil_alerts_is_refused(tmp_path, top, output, cause):
    feed = '[[feed]]\nmodel = "lorawan"\nurl = "webhook"'
    (tmp_path / "site.toml").write_text(f'{top}\n{feed}\n[[output]]\nurl = "-"\n{output}')
    with pytest.raises(InputError, match=cause):
        check(read_site(tmp_path / "site.toml"))


def test_an_output_of_one_feed_also_hears_of_those_merged_into_it():
    main = FeedSettings(name="main", model="lorawan", url="webhook")
    part = FeedSettings(name="part", model="lorawan", url="webhook", merge_into="main")
    output = open_output(OutputSettings(url="-", feeds=("main",)), Site(feed=(main, part)))
    assert output.subscription().feeds == ("main", "part")


def test_the_container_s_site_file_is_sound(monkeypatch):
    monkeypatch.setenv("ALERT_URL", "ntfys://ntfy.example/topic")
    check(site := read_site(ROOT / "examples/docker/edgewarden.toml"))
    assert open_output(site.output[0], site).for_people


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


def test_a_publish_that_the_broker_refuses_is_a_fault(tmp_path, start_broker, incident):
    (acl := tmp_path / "acl").write_text("topic read #\n")
    broker = start_broker(f"allow_anonymous true\nacl_file {acl}")
    with delivering(tmp_path, url=broker.url) as (store, worker):
        record(store, incident())
        assert "Not authorized" in until(lambda: worker.fault)
        assert store.outbox.waiting("out") == 1
        acl.write_text("topic write edgewarden/farm/incidents\n")
        broker.stop()
        broker.start()
        until(lambda: not store.outbox.waiting("out") and not worker.fault)


def test_a_broker_with_an_unknown_certificate_is_named_as_such(tmp_path, start_broker, program):
    (certificate, key), port = self_signed(program("openssl"), tmp_path), free_port()
    start_broker(
        f"allow_anonymous true\nlistener {port} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}"
    )
    with delivering(tmp_path, url=f"mqtts://127.0.0.1:{port}") as (_, worker):
        assert "certificate verify failed" in until(lambda: worker.fault)


@pytest.mark.parametrize("refusal", [b"", b"\x20\x02\x00\x01"], ids=["hangs up", "says so"])
def test_a_broker_without_mqtt_5_still_gets_events(tmp_path, broker, incident, refusal):
    class OldBroker(socketserver.BaseRequestHandler):
        def handle(self):
            if b"MQTT\x05" in (connect := self.request.recv(4096)):
                self.request.sendall(refusal)
                return
            with socket.create_connection(("127.0.0.1", broker.port)) as real:
                real.sendall(connect)
                other = {real: self.request, self.request: real}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), OldBroker) as old:
        threading.Thread(target=old.serve_forever, args=(0.01,), daemon=True).start()
        with delivering(tmp_path, url=f"mqtt://127.0.0.1:{old.server_address[1]}") as (store, _):
            record(store, incident())
            until(lambda: not store.outbox.waiting("out"), patience_s=30)
        old.shutdown()


def test_home_assistant_discovers_entities_that_follow_the_incidents(tmp_path, broker, incident):
    latest = {}

    def subscribe(client):
        client.on_connect = lambda *_: client.subscribe("#", 1)
        client.on_message = lambda _c, _d, message: latest.update({message.topic: message})

    def state(entity):
        topic = entity.get("state_topic", device["state_topic"])
        value = json.loads(latest[topic].payload)
        template = jinja2.Template(entity["value_template"], undefined=jinja2.StrictUndefined)
        return template.render(value_json=value)

    with delivering(tmp_path, url=broker.url, home_assistant=True) as (store, worker):
        until(lambda: worker.has_worked)
        listener = broker.client(subscribe)
        until(lambda: len(latest) == 3)
        assert all(message.retain for message in latest.values())
        device = json.loads(latest["homeassistant/device/edgewarden_farm/config"].payload)
        entities = device["components"]
        assert device["origin"]["name"] and device["device"]["identifiers"]
        assert len({entity["unique_id"] for entity in entities.values()}) == len(entities)
        assert latest[device["availability_topic"]].payload == b"online"
        assert state(entities["alarm"]) == "OFF"
        record(store, incident(subject='"}}'))
        until(lambda: state(entities["alarm"]) == "ON")
    listener.loop_stop()
    assert [state(entities[key]) for key in ("low", "medium", "high")] == ["0", "1", "0"]
    event = json.loads(state(entities["incident"]))
    assert event["event_type"] in entities["incident"]["event_types"]
    assert event["title"] == state(entities["worst"])


def test_check_sends_a_test_alert_and_names_what_fails(tmp_path, start_broker, target):
    (acl := tmp_path / "acl").write_text("topic read #\n")
    broker = start_broker(f"allow_anonymous true\nacl_file {acl}")
    outputs = [f"--output={url}" for url in (target.url, tmp_path / "events", broker.url)]
    done = CliRunner().invoke(app, ["check", "lorawan", "webhook", "--json", *outputs])
    results = {one["name"]: one for one in map(json.loads, done.stdout.splitlines())}
    assert done.exit_code == 1
    assert [name for name, one in results.items() if one["ok"]] == ["json", "file", "lorawan"]
    assert "Not authorized" in results["mqtt"]["lines"][0]
    assert "hunter2" not in done.output
    assert [body["title"].endswith("Test alert") for body in target.received] == [True]
    events = map(json.loads, (tmp_path / "events").read_text().splitlines())
    assert [event["event"] for event in events] == ["opened", "closed"]
    assert CliRunner().invoke(app, ["check", "lorawan", "webhook", outputs[0]]).exit_code == 0
