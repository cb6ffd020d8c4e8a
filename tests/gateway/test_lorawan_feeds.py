import dataclasses
import json
import shutil
import socket
import subprocess
from datetime import datetime, timedelta

import pytest
from chirpstack_api import integration
from gateway_rig import Page, gist
from google.protobuf import json_format
from msgspec.structs import replace
from servers import free_port, self_signed, until

import edgewarden
from edgewarden.cli.watch import _password_for, labels
from edgewarden.errors import InputError
from edgewarden.gateway import limits
from edgewarden.gateway.config import FeedSettings, OutputSettings, Site
from edgewarden.gateway.service import Service
from edgewarden.incidents import json_time


def protobuf(body):
    return json_format.Parse(body, integration.UplinkEvent()).SerializeToString()


def uplinks(traffic, count):
    return [message for message in traffic.messages if message[0].endswith("/up")][:count]


def agrees_with_detect(page, traffic):
    until(lambda: page.records() == len(traffic.messages))
    return until(lambda: gist(page.incidents()) == gist(traffic.incidents))


def test_bad_messages_among_good_ones_are_counted_and_change_nothing(serve, broker, traffic):
    page = serve("lorawan", broker.url)
    bad = [b"", b"{", b"\xff\xfe", b'{"fCnt": "x"}', b"[" * 5000, b"x" * (limits.MESSAGE_BYTES + 1)]
    mixed = []
    for number, (topic, body) in enumerate(traffic.messages):
        mixed.append((topic, body))
        if number < 600:
            mixed += [(topic, bad[number % 6]), (topic, body)]
    broker.publish(mixed)
    assert agrees_with_detect(page, traffic)
    dropped = page.health()["feeds"][0]["dropped"]
    assert (
        dropped.items()
        >= {"malformed": 500, "oversized": 100, "duplicate": 600, "fault": 0}.items()
    )


def test_a_graceful_broker_restart_loses_nothing(serve, broker, traffic):
    page = serve("lorawan", broker.url)
    half = len(traffic.messages) // 2
    broker.publish(traffic.messages[:half])
    broker.stop()
    until(lambda: page.health()["feeds"][0]["state"] == "down")
    assert page.http.get("/healthz").status_code == 503
    broker.start()
    broker.publish(traffic.messages[half:])
    assert agrees_with_detect(page, traffic)


def test_what_we_missed_while_down_is_no_incident(serve, broker, tmp_path):
    from edgewarden.detectors.lorawan.simulation.chirpstack import chirpstack_events
    from edgewarden.detectors.lorawan.simulation.fleet import START_S, simulate_fleet

    events = list(chirpstack_events(simulate_fleet(devices=12, days=3, gateways=1)))
    before = [event[1:] for event in events if event.time < START_S + 48 * 3600]
    after = [event[1:] for event in events if event.time > START_S + 66 * 3600]
    (tmp_path / "gap.ndjson").write_bytes(b"\n".join(body for _, body in before + after))
    lost_at = json_time(START_S + 48 * 3600)
    unaware = edgewarden.detect("lorawan", tmp_path / "gap.ndjson")
    assert any(json_time(incident.raised) > lost_at for incident in unaware)

    page = serve("lorawan", broker.url)
    broker.publish(before, qos=0)
    until(lambda: page.records() == len(before))
    page.stop()
    page = serve("lorawan", broker.url)
    broker.publish(after, qos=0)
    until(lambda: page.records() == len(before + after))
    page.stop()
    assert [
        one for one in serve("lorawan", broker.url).incidents() if one["raised"] > lost_at
    ] == []


def test_tls_and_a_password_are_checked_both_ways(serve, start_broker, program, tmp_path, traffic):
    certificate, key = self_signed(program("openssl"), tmp_path)
    passwords = tmp_path / "passwords"
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", passwords, "me", "p@ss/word"], check=True
    )
    broker = start_broker(f"certfile {certificate}\nkeyfile {key}\npassword_file {passwords}")

    def feed(password, **settings):
        return serve(
            "lorawan", f"mqtts://me:{password}@127.0.0.1:{broker.port}", healthy=False, **settings
        )

    for page_of, fault in (
        (lambda: feed("p%40ss%2Fword"), "CERTIFICATE_VERIFY_FAILED"),
        (lambda: feed("hunter2", ca_file=str(certificate)), "Not authorized"),
    ):
        page = page_of()
        assert fault in until(lambda page=page: page.health()["feeds"][0]["fault"])
        assert "hunter2" not in page.http.get("/api/state").text
        page.stop()

    def log_in(client):
        client.tls_set(certificate)
        client.username_pw_set("me", "p@ss/word")

    page = feed("p%40ss%2Fword", ca_file=str(certificate))
    until(lambda: page.health()["ok"])
    broker.publish(
        [(topic, protobuf(body)) for topic, body in uplinks(traffic, 500)], prepare=log_in
    )
    until(lambda: page.records() == 500)


def test_the_password_variable_serves_an_output_too(
    start_watch, start_broker, program, tmp_path, monkeypatch
):
    passwords = tmp_path / "passwords"
    passwords.write_text("me:hunter2\n")
    subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True)
    broker = start_broker(f"password_file {passwords}")
    monkeypatch.setenv("EDGEWARDEN_PASSWORD", "hunter2")
    heard = []

    def listen(client):
        client.username_pw_set("me", "hunter2")
        client.on_connect = lambda *_: client.subscribe("edgewarden/+/status")
        client.on_message = lambda _client, _data, message: heard.append(message.payload)

    listener = broker.client(listen)
    start_watch("lorawan", "webhook", "--output", broker.url.replace("//", "//me@"))
    assert until(lambda: heard) == [b"online"]
    listener.loop_stop()


def test_the_password_variable_reaches_no_second_server(monkeypatch):
    monkeypatch.setenv("EDGEWARDEN_PASSWORD", "hunter2")
    urls = ["mqtts://me@ours", "mqtts://me@ours/alerts", "mqtts://me@theirs", "mqtt://me@ours", "-"]
    assert [_password_for(url, urls) for url in urls] == ["hunter2", "hunter2", "", "", ""]


def test_a_broker_without_mqtt_5_is_spoken_to_in_the_older_protocol(serve, broker, monkeypatch):
    send = socket.socket.send
    # To Mosquitto, version 6 is what version 5 is to The Things Stack.
    monkeypatch.setattr(
        socket.socket,
        "send",
        lambda self, data: send(self, bytes(data).replace(b"MQTT\x05", b"MQTT\x06")),
    )
    page = serve("lorawan", broker.url)
    uplink = {
        "end_device_ids": {"device_id": "meter", "dev_eui": "70B3D57ED0000001"},
        "received_at": "2026-01-05T10:00:00.123456789Z",
        "uplink_message": {
            "f_cnt": 3,
            "rx_metadata": [{"gateway_ids": {"gateway_id": "roof"}, "rssi": -90}],
        },
    }
    broker.publish([("v3/app@ttn/devices/meter/up", json.dumps(uplink))], qos=0)
    until(lambda: page.devices() and page.devices()[0]["known"])
    assert page.devices()[0]["devices"][0]["device"] == "70b3d57ed0000001"


def test_webhooks_are_committed_before_they_are_answered(serve, traffic):
    page = serve("lorawan", "webhook")
    first, second = (body for _, body in uplinks(traffic, 2))
    posts = [
        ("?event=up", first),
        ("?event=up", protobuf(second)),
        ("/uplink", first),
        ("", b"x" * 100_000),
    ]
    statuses = [
        page.http.post(f"/hooks/lorawan{end}", content=body).status_code for end, body in posts
    ]
    assert statuses == [204, 204, 204, 413]
    assert page.http.post("/hooks/other", content=first).status_code == 404
    page.stop()
    page = serve("lorawan", "webhook")
    assert (page.records(), page.metric("dropped_total")) == (2, 2)


def test_a_flood_of_invented_ids_evicts_no_baseline(serve, broker, traffic):
    page = serve("lorawan", broker.url, warm=(str(traffic.log),), max_devices=50)
    learned = [row for row in page.devices()[0]["devices"] if not row["learning"]]
    topic, body = uplinks(traffic, None)[-1]
    event = json.loads(body)

    def invented(number):
        time = datetime.fromisoformat(event["time"]) + timedelta(seconds=1)
        return topic, json.dumps(
            event | {"deviceInfo": {"devEui": f"{number:016x}"}, "time": time.isoformat()}
        )

    broker.publish([invented(number) for number in range(1, 1001)])
    until(lambda: page.records() == 1000)
    # Records are counted when they are read, a moment before they are judged.
    until(lambda: page.metric("dropped_total", reason="device_limit") >= 1000 - 50)
    assert page.metric("devices") == 50
    kept = {row["device"] for row in page.devices(search="70b3d5")[0]["devices"]}
    assert learned and kept >= {row["device"] for row in learned}


def test_old_logs_warm_the_baselines_and_tell_only_of_what_is_still_open(serve, traffic):
    page = serve("lorawan", "webhook", warm=(str(traffic.log),))
    assert gist(page.incidents()) == gist(one for one in traffic.incidents if one["end"] is None)
    [listing] = page.devices()
    assert listing["learning"] < listing["known"] == 12
    device = listing["devices"][0]["device"]
    page.http.post(
        "/api/retirements", json={"feed": "lorawan", "device": device}
    ).raise_for_status()
    page.stop()
    assert (
        serve("lorawan", "webhook", warm=(str(traffic.log),)).devices(search=device)[0]["matching"]
        == 0
    )


def test_a_model_is_replaced_mid_stream_and_a_broken_one_is_not(
    serve, broker, traffic, tmp_path, caplog
):
    path, model = tmp_path / "site.ewm", edgewarden.load("lorawan")
    edgewarden.save(model, path)
    page = serve(path, broker.url)
    pipeline, half = (
        page.service.components.processor.pipelines["lorawan"],
        len(traffic.messages) // 2,
    )
    path.write_bytes(b"half a model")
    page.service.reload_wanted.set()
    until(lambda: "keeps its old model" in caplog.text)
    broker.publish(traffic.messages[:half])
    edgewarden.save(dataclasses.replace(model, arch="newer"), path)
    page.service.reload_wanted.set()
    broker.publish(traffic.messages[half:])
    until(lambda: pipeline._model.arch == "newer")
    assert agrees_with_detect(page, traffic)


def test_one_page_shows_the_incidents_of_other_sites(serve, broker, traffic, tmp_path):
    output = (OutputSettings(url=broker.url),)
    hub = serve(
        "incidents",
        broker.url,
        site={"name": "office", "state": str(tmp_path / "hub"), "output": output},
    )
    broker.publish([("edgewarden/farm/incidents", b'{"event": "opened"}')])
    farm = serve("lorawan", traffic.log, site={"output": output})
    assert agrees_with_detect(farm, traffic)
    until(lambda: gist(hub.incidents()) == gist(traffic.incidents))
    assert {incident["site"] for incident in hub.incidents()} == {"farm"}
    charted = next(incident for incident in hub.incidents() if incident["picture"])
    assert "polyline" in hub.http.get(f"/api/incidents/{charted['id']}/picture").text
    farm.stop()
    until(lambda: hub.health()["feeds"][0]["sites"] == {"farm": False})
    assert hub.metric("dropped_total") == 1


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("udp://127.0.0.1:{}", "A lorawan feed cannot read udp://"),
        ("uplinks.CSV", "Give it to `detect`"),
        ("mqtt://127.0.0.1:{}/$share/all/application/#", "shared subscription"),
        ("mqtt://127.0.0.1:{}/application/#/up", "is not a topic"),
    ],
)
def test_a_feed_that_cannot_work_is_refused(serve, url, message):
    with pytest.raises(InputError, match=message):
        serve("lorawan", url.format(free_port()), healthy=False)


def test_two_sites_cannot_share_a_state_folder(serve):
    serve("lorawan", "webhook")
    with pytest.raises(InputError, match="Another watch"):
        serve("lorawan", "webhook")


def test_marks_on_the_page_become_labels_for_the_logs(serve, traffic, tmp_path):
    page = serve("lorawan", traffic.log)
    assert agrees_with_detect(page, traffic)
    jamming = next(one for one in page.incidents() if one["threat"] == "jamming")
    for incident in page.incidents():
        mark = "confirmed" if incident["threat"] != "battery_depletion" else "false"
        page.http.post(f"/api/incidents/{incident['id']}/mark", json={"mark": mark})
    logs = tmp_path / "logs"
    labels(page.service.folder, logs / "labels.csv")
    shutil.copy(traffic.log, logs)
    assert jamming["devices"][0] in (logs / "labels.csv").read_text()
    per_class = edgewarden.evaluate("lorawan", logs).per_class
    assert per_class["jamming"].rows > 0 == per_class["battery_depletion"].rows


def test_a_batch_that_breaks_the_detector_costs_only_itself(serve, traffic, monkeypatch):
    page = serve("lorawan", "webhook")
    first, second = (body for _, body in uplinks(traffic, 2))
    with monkeypatch.context() as broken:
        broken.setattr(
            page.service.components.processor.pipelines["lorawan"]._detector, "feed", None
        )
        page.http.post("/hooks/lorawan", content=first)
        until(lambda: page.metric("dropped_total", reason="fault"))
    page.http.post("/hooks/lorawan", content=second)
    until(lambda: page.metric("devices") == 1)


def test_merged_feeds_give_the_incidents_of_one(broker, traffic, tmp_path):
    feeds = [
        FeedSettings(name="lorawan", model="lorawan", url=f"{broker.url}/v3/one@ttn/#"),
        FeedSettings(name="two", model="lorawan", url="webhook", merge_into="lorawan"),
    ]
    site = Site(feed=tuple(feeds), state=str(tmp_path), listen="127.0.0.1:0")
    with Service(site) as service:
        page, half = Page(service.url), len(traffic.messages) // 2
        until(lambda: page.health()["ok"])
        broker.publish([("v3/one@ttn/up", body) for _, body in traffic.messages[:half]])
        until(lambda: page.records() == half)
        service.components.feeds["two"].deliver(traffic.messages[half:])
        assert agrees_with_detect(page, traffic)
        assert [feed["devices"] for feed in page.health()["feeds"]] == [12, 0]
    stray = FeedSettings(model="lorawan", url="webhook", merge_into="other")
    with pytest.raises(InputError, match="cannot merge"), Service(replace(site, feed=(stray,))):
        pass
