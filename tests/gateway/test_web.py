import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from browsers import chromium
from servers import until

from edgewarden.gateway.storage.store import FeedIncident

TOKEN = "0123456789abcdef"
MUTE = {"seconds": 60}


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program("chromium")) as browser:
        yield browser


def test_a_large_fleet_s_table_is_renewed_with_no_request(serve, traffic, monkeypatch):
    for name, value in {"ROWS_A_SECOND": 1e-6, "LARGE_FLEET": 0}.items():
        monkeypatch.setattr(f"edgewarden.gateway.web.fleets.{name}", value)
    page = serve("lorawan", "webhook")
    page.service.components.feeds["lorawan"].deliver(traffic.messages[:1])
    assert until(page.devices)[0]["known"] == 1
    page.service.components.feeds["lorawan"].deliver(traffic.messages[1:50])
    until(lambda: page.metric("devices") > 1)
    assert page.devices()[0]["known"] == 1
    monkeypatch.setattr("edgewarden.gateway.processor.REFRESH_S", 0.0)
    until(lambda: page.devices()[0]["known"] > 1)


def test_a_token_and_a_content_policy_cover_every_path(serve, incident):
    site = serve("lorawan", "webhook", site={"token": TOKEN})
    site.service.components.store.record([FeedIncident("lorawan", incident())])
    routes = ["/", "/incidents/a1", "/devices", "/gateways/x/y", "/page/live.js", "/style.css"]
    routes += ["/api/state", "/api/incidents", "/api/incidents/a1", "/api/incidents/a1/picture"]
    routes += ["/api/devices", "/api/gateways", "/metrics", "/healthz"]
    for path in [*routes, "/api/devices/x", "/api/gateways/x", "/api/incidents/a1/clip"]:
        assert site.http.get(path).status_code == 401
        assert site.http.get(path, auth=("me", TOKEN[::-1])).status_code == 401
        assert site.http.get(path, headers={"Authorization": b"Basic \xff"}).status_code == 401
        response = site.http.get(path, auth=("me", TOKEN))
        assert response.status_code == (200 if path in routes else 404)
        assert "script-src 'self';" in response.headers["Content-Security-Policy"]
    for path in ("/hooks/lorawan", "/api/mutes/1/restore"):
        assert site.http.post(path).status_code == 401
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    assert site.http.post("/hooks/lorawan", headers=bearer).status_code == 204


def test_a_link_in_a_notification_opens_a_page_that_holds_no_data(serve, incident):
    site = serve("lorawan", "webhook")
    site.service.components.store.record([FeedIncident("lorawan", incident())])
    from_mail = {"Sec-Fetch-Site": "cross-site"}
    page = site.http.get("/incidents/a1", headers=from_mail)
    assert (page.status_code, "70b3" in page.text) == (200, False)
    assert 'src="../page/live.js"' in page.text
    assert site.http.get("/api/incidents/a1", headers=from_mail).status_code == 403


def test_a_clip_is_served_in_ranges_once_it_exists(serve, incident):
    site = serve("lorawan", "webhook")
    site.service.components.store.record([FeedIncident("lorawan", incident())])
    assert not site.http.get("/api/incidents/a1").json()["has_clip"]
    (clips := site.service.folder / "clips").mkdir(exist_ok=True)
    (clips / "a1.mp4").write_bytes(b"0123456789")
    assert site.http.get("/api/incidents/a1").json()["has_clip"]
    assert site.http.get("/api/incidents/a1/clip", headers={"Range": "bytes=2-4"}).text == "234"


def test_the_released_keys_are_still_given(serve, incident, traffic):
    site = serve("lorawan", "webhook", warm=(str(traffic.log),))
    site.service.components.store.record([FeedIncident("lorawan", incident())])
    state, [listing] = site.state(), site.devices(search="")
    assert {"site", "now", "health", "tally", "open", "closed", "mutes"} <= set(state)
    assert {"feed", "site", "mark", "muted", "revision", "picture"} <= set(state["open"][0])
    assert {"feed", "known", "learning", "matching", "devices"} <= set(listing)
    released = {"device", "name", "last_seen", "learning", "status", "gateway", "period_s"}
    released |= {"loss_percent", "rssi_dbm", "snr_db", "battery_percent", "battery_v"}
    assert released <= set(listing["devices"][0])


def test_a_request_under_another_name_or_from_another_site_is_refused(serve):
    page = serve("lorawan", "webhook")
    for headers in (
        {"Host": "rebound.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert page.http.get("/api/state", headers=headers).status_code == 403
        assert page.http.post("/api/mutes", json=MUTE, headers=headers).status_code == 403
        assert page.http.post("/hooks/lorawan", headers=headers).status_code == 403
    assert page.state()["mutes"] == []


def test_a_bad_request_gets_its_reason(serve):
    http = serve("lorawan", "webhook").http
    for body in (
        b"",
        b"{",
        b'{"seconds": -1}',
        b'{"seconds": 1, "start": 5}',
        b'{"seconds": 1, "device": "\xff"}',
    ):
        response = http.post("/api/mutes", content=body)
        assert (response.status_code, bool(response.text)) == (400, True)
    for query in (
        "incidents?limit=9999",
        "incidents?severity=x",
        "devices?offset=-1",
        "state?open=x",
    ):
        assert http.get(f"/api/{query}").status_code == 400
    assert http.post("/api/incidents/none/mark", json={"mark": "false"}).status_code == 404
    assert http.post("/api/retirements", json={"feed": "lorawan", "device": "x"}).status_code == 404


def test_another_site_in_the_browser_can_neither_read_nor_change(serve, browser, tmp_path):
    site = serve("lorawan", "webhook")
    other = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    )
    threading.Thread(target=other.serve_forever, args=(0.01,), daemon=True).start()
    attempt = """async (url) => {
        const post = {method: "POST", mode: "no-cors", body: '{"seconds": 60}'};
        await fetch(url + "api/mutes", post).catch(() => {});
        return fetch(url + "api/state").then((reply) => reply.json(), () => null);
    }"""
    tab = browser.new_page()
    tab.goto(f"http://127.0.0.1:{other.server_port}/")
    assert tab.evaluate(attempt, site.url) is None
    other.shutdown()
    assert site.state()["mutes"] == []
    tab.goto(site.url)
    assert len(tab.evaluate(attempt, site.url)["mutes"]) == 1
    tab.close()
