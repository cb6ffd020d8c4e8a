import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from gateway_rig import chromium
from playwright.sync_api import expect
from servers import PATIENCE_S, until

from edgewarden.gateway.storage.store import Finding

TOKEN = "0123456789abcdef"
MARKUP = '<img src=x onerror="document.title=`taken`">'
MUTE = {"seconds": 60}


@pytest.fixture(scope="module")
def browser(program):
    expect.set_options(timeout=1000 * PATIENCE_S)
    with chromium(program("chromium")) as browser:
        yield browser


def add(page, *incidents):
    page.service.components.store.record([Finding("lorawan", each) for each in incidents], judged=0)


@pytest.mark.parametrize("path", ["/", "/page/page.js", "/api/state", "/metrics", "/healthz"])
def test_a_token_guards_every_path(serve, path):
    http = serve("lorawan", "webhook", site={"token": TOKEN}).http
    assert http.get(path).status_code == 401
    assert http.get(path, auth=("me", TOKEN[::-1])).status_code == 401
    assert http.get(path, headers={"Authorization": b"Basic \xff"}).status_code == 401
    assert http.get(path, auth=("me", TOKEN)).status_code == 200
    assert http.post("/hooks/lorawan").status_code == 401
    assert (
        http.post("/hooks/lorawan", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 204
    )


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


def test_an_operator_works_through_the_page_on_a_phone(serve, browser, traffic, incident):
    site = serve("lorawan", "webhook", warm=(str(traffic.log),), site={"token": TOKEN})
    site.http.auth = ("", TOKEN)
    login = {"username": "me", "password": TOKEN}
    tab = browser.new_page(viewport={"width": 375, "height": 700}, http_credentials=login)
    faults, asked = [], []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("request", lambda request: asked.append(request.url))
    tab.on("dialog", lambda dialog: dialog.accept())
    tab.goto(site.url)
    expect(tab.locator("#summary")).to_contain_text("All feeds up")

    add(site, incident(title=MARKUP, subject=MARKUP, evidence=MARKUP, severity="high"))
    card = tab.locator("#open article", has_text=MARKUP)
    expect(tab.locator("#open h3").first).to_have_text(MARKUP)
    until(lambda: card.locator("img").evaluate("(picture) => picture.naturalWidth"))
    assert tab.evaluate("document.documentElement.scrollWidth") <= 375

    card.get_by_role("button", name="False alarm").click()
    expect(card.get_by_role("button", pressed=True)).to_have_text("False alarm")
    assert site.service.components.store.incidents.get("a1").mark == "false"
    card.get_by_role("button", name="Mute 24 h").click()
    expect(tab.locator("#mutes")).to_contain_text(MARKUP)
    tab.get_by_role("button", name="Lift").click()
    tab.get_by_text("Plan a mute").click()
    tab.get_by_label("Reason").fill("mast work")
    tab.get_by_role("button", name="Mute", exact=True).click()
    expect(tab.locator("#mutes strong")).to_have_text(["The whole site"])

    device = site.devices()[0]["devices"][3]["device"]
    tab.get_by_label("Search devices").fill(device.upper())
    expect(tab.locator("#devices td:first-child")).to_have_text([device])
    tab.locator("#devices").get_by_role("button", name="Retire").click()
    expect(tab.locator("#devices")).to_contain_text("None matches")

    site.stop()
    expect(tab.get_by_role("alert")).to_contain_text("does not answer")
    assert not faults
    assert "taken" not in tab.title()
    assert all(url.startswith(site.url) for url in asked)
    tab.close()
