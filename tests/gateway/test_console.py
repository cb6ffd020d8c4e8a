"""An operator's journeys through the live console."""

import time

import polars as pl
import pytest
from browsers import MARKUP, PHONE, check_page, chromium, watched_tab
from msgspec.structs import replace
from playwright.sync_api import expect
from servers import until
from uplinks import device, eui, network

from edgewarden.gateway.storage.store import FeedIncident
from edgewarden.incidents import Chart

TOKEN = "0123456789abcdef"
PUMP = eui(1)


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program("chromium")) as browser:
        yield browser


@pytest.fixture
def site(serve, tmp_path):
    records = network(device(1, 6, name=pl.lit("well pump")), others=3, hours=6).drop("label")
    records.write_parquet(log := tmp_path / "old.parquet")
    settings = {"token": TOKEN, "timezone": "Europe/Paris"}
    site = serve("lorawan", "webhook", warm=(str(log),), site=settings)
    site.http.auth = ("", TOKEN)
    site.store = site.service.components.store
    site.add = lambda *found: site.store.record([FeedIncident("lorawan", each) for each in found])
    return site


@pytest.fixture
def tab(browser, site):
    login = {"username": "robin", "password": TOKEN}
    with watched_tab(browser, site.url, http_credentials=login) as tab:
        yield tab


@pytest.fixture
def jamming(incident):
    about = {"subject": PUMP, "devices": (PUMP,), "names": {PUMP: "well pump"}}
    return incident(title="Jamming at device well pump", severity="high", **about)


def marks(site):
    return {each["id"]: each["mark"] for each in site.incidents()}


def test_every_view_has_an_address_and_is_accessible(site, tab, jamming, incident):
    odd = {"names": {"70b3": MARKUP}, "chart": Chart(MARKUP, (1.7e9, 1e300, 1.8e9), (1.0, 2.0))}
    site.add(jamming, incident("a2", title=MARKUP, evidence=MARKUP, **odd))
    for path, heading in {
        "": "2 open incidents",
        "incidents": "Incidents",
        "incidents/a2": MARKUP,
        "devices": "Devices",
        "devices/70-B3-D5-7E-00-00-00-01": "well pump",
        "gateways": "Gateways",
    }.items():
        tab.goto(site.url + path)
        expect(tab.locator("h1")).to_have_text(heading)
        check_page(tab)


def test_a_sensor_under_attack_says_so_and_leads_to_its_incident(site, tab, jamming):
    site.add(jamming)
    tab.set_viewport_size(PHONE)
    tab.goto(site.url + "devices")
    tab.get_by_label("Search").fill("Well Pump")
    expect(tab.locator("td.state")).to_have_text(["High incident"])
    expect(tab.locator("td.state")).to_be_in_viewport()
    tab.get_by_role("link", name="well pump").click()
    expect(tab.locator(".plot")).to_have_count(4)
    tab.get_by_role("link", name=jamming.title).click()
    # It began at 22:13 UTC, and the browser is in Tokyo.
    expect(tab.locator(".facts")).to_contain_text("14 Nov 2023, 23:13:20")
    expect(tab.locator("footer")).to_contain_text("Europe/Paris")
    site.add(replace(jamming, evidence="It has now lost 90 of 100 frames."))
    expect(tab.locator(".lead")).to_contain_text("90 of 100")


def test_a_double_click_marks_one_incident_which_stays_put_and_can_be_undone(site, tab, jamming):
    site.add(jamming, replace(jamming, id="a2", severity="medium"))
    tab.goto(site.url)
    card = tab.locator("#open article").first
    button = card.get_by_role("button", name="False alarm")
    place = button.bounding_box()
    button.dblclick(delay=100)
    expect(card.get_by_role("status")).to_contain_text("False alarm, by robin")
    expect(tab.locator("#status")).not_to_contain_text("high")
    assert (button.bounding_box(), marks(site)) == (place, {"a1": "false", "a2": ""})
    expect(button).to_be_focused()
    card.get_by_role("button", name="Undo").press("Enter")
    expect(tab.locator("#status")).to_contain_text("1 high")
    expect(button).to_be_focused()
    assert marks(site) == {"a1": "", "a2": ""}


def test_a_mute_shows_where_it_was_asked_for_and_a_lift_can_be_undone(site, tab, jamming):
    site.add(jamming)
    tab.goto(site.url)
    tab.get_by_role("button", name="Mute 24 h").dblclick()
    expect(tab.locator("#open .outcome")).to_contain_text("Muted well pump until")
    tab.get_by_text("Plan a mute").click()
    tab.get_by_label("Device, gateway or tag").fill("no-such-thing")
    tab.keyboard.press("Enter")
    expect(tab.locator("form .outcome")).to_contain_text("Not done")
    tab.get_by_label("Device, gateway or tag").fill("")
    tab.keyboard.press("Enter")
    expect(tab.locator("#status")).to_contain_text("Whole site muted")
    assert len(site.state()["mutes"]) == 2

    tab.get_by_role("button", name="Lift").first.dblclick(delay=100)
    expect(tab.get_by_text("Lifted.")).to_be_visible()
    assert [mute["device"] for mute in site.state()["mutes"]] == [""]
    tab.get_by_role("button", name="Undo").press("Enter")
    until(lambda: len(site.state()["mutes"]) == 2)


def test_the_last_of_many_ended_incidents_can_be_reached_and_found(site, tab, incident):
    day_s, start = 86_400, incident().start
    times = [start + number * day_s for number in range(510)]
    site.add(
        *(incident(f"e{t}", title=f"Day {n}", start=t, end=t + 1) for n, t in enumerate(times))
    )
    tab.goto(site.url + "incidents")
    tab.get_by_role("link", name="Last").click()
    titles = tab.locator("td.name a")
    expect(titles.last).to_have_text("Day 0")
    tab.get_by_label("From").fill("2023-11-16")
    tab.get_by_label("To", exact=True).fill("2023-11-17")
    tab.reload()
    expect(titles).to_have_text(["Day 3", "Day 2"])
    tab.get_by_label("Severity").select_option("high")
    expect(tab.get_by_text("No incident matches.")).to_be_visible()


def test_a_retirement_waits_for_an_undo(site, tab):
    tab.clock.install(time=time.time())
    tab.goto(site.url + f"devices/{PUMP}")
    for name in ("Retire", "Undo"):
        tab.get_by_role("button", name=name).press("Enter")
    expect(tab.get_by_role("button", name="Undo")).to_have_count(0)
    tab.clock.fast_forward(11_000)
    tab.get_by_role("button", name="Retire").press("Enter")
    expect(tab.get_by_role("button", name="Undo")).to_be_visible()
    assert site.devices()[0]["known"] == 4
    tab.clock.fast_forward(11_000)
    expect(tab.get_by_text("Retired.")).to_be_visible()
    assert site.devices()[0]["known"] == 3


def test_the_header_tells_of_a_lost_login_and_of_a_gateway_that_is_gone(site, tab):
    tab.goto(site.url)
    expect(tab.locator("h1")).to_be_visible()
    tab.route("**/api/**", lambda route: route.fulfill(status=401))
    expect(tab.get_by_role("button", name="Log in")).to_be_visible()
    tab.unroute("**/api/**")
    site.stop()
    expect(tab.get_by_role("alert")).to_contain_text("does not answer")
    expect(tab.locator("#status")).to_have_text("No answer")
