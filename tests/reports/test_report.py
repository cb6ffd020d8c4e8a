"""`detect --report`, opened from its file."""

import polars as pl
import pytest
from browsers import MARKUP, PHONE, check_page, chromium, watched_tab
from playwright.sync_api import expect
from uplinks import at, between, device, eui, network

import edgewarden
from edgewarden.incidents import format_duration
from edgewarden.reports.document import Document, new_figure

OTHERS = 60


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program("chromium")) as browser:
        yield browser


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """One sensor stops ten hours before the end. Another is jammed for a while."""
    stopped = device(1, loss=0, name=pl.lit("well pump")).filter(between(0, 38))
    jammed = device(2, name=pl.lit(MARKUP)).filter(~between(20, 24) | (pl.col("fcnt") % 5 == 0))
    path = tmp_path_factory.mktemp("report") / "report.html"
    incidents = edgewarden.detect("lorawan", network(stopped, jammed, others=OTHERS), report=path)
    return path.as_uri(), {incident.subject: incident for incident in incidents}


@pytest.fixture
def tab(browser, tmp_path_factory):
    with watched_tab(browser, tmp_path_factory.getbasetemp().as_uri()) as tab:
        yield tab


def test_the_overview_gives_the_period_and_figures_as_of_its_end(tab, report):
    url, incidents = report
    tab.goto(url)
    expect(tab.locator("h1")).to_have_text("2 incidents, 1 open at the end")
    expect(tab.locator(".tile", has_text="Period")).to_contain_text("00:00 to")
    card = tab.locator("#open article")
    expect(card).to_contain_text("well pump")
    silent = incidents[eui(1)]
    assert silent.as_of == silent.chart.times[-1] == pytest.approx(at(48), abs=300)
    assert silent.chart.times[0] < silent.start
    expect(card).to_contain_text(format_duration(silent.as_of - silent.start))
    expect(tab.locator("#ended h3")).to_contain_text(MARKUP)
    check_page(tab)


def test_a_reader_goes_from_an_incident_to_its_device_and_its_gateway(tab, report):
    url, incidents = report
    tab.goto(f"{url}#/incidents?q={eui(2).upper()}")
    expect(tab.locator("tbody tr")).to_have_count(1)
    tab.locator("tbody a").click()
    expect(tab.locator(".lead")).to_have_text(incidents[eui(2)].evidence)
    expect(tab.locator(".log li").last).to_contain_text("Ended")
    check_page(tab)
    tab.locator(".chips a").click()
    expect(tab.locator("h1")).to_have_text(MARKUP)
    expect(tab.locator("figcaption").first).to_have_text("Frames lost (%)")
    tab.get_by_role("link", name="gw1").first.click()
    tab.reload()
    expect(tab.locator(".lanes .lane")).to_have_count(8)
    check_page(tab)
    tab.go_back()
    expect(tab.locator("h1")).to_have_text(MARKUP)


def test_every_device_can_be_reached_found_and_sorted(tab, report):
    tab.goto(f"{report[0]}#/devices")
    names = tab.locator("td.name a")
    expect(names.first).to_have_text("well pump")
    tab.get_by_role("link", name="Last", exact=True).click()
    expect(names).to_have_count(OTHERS + 2 - 50)
    tab.get_by_role("link", name="Last heard").click()
    tab.wait_for_selector("[aria-sort=descending]:has-text('Last heard')")
    tab.get_by_role("link", name="Last heard").press("Enter")
    expect(tab.locator("[aria-sort=ascending]")).to_have_text("Last heard")
    expect(names.first).to_have_text("well pump")
    tab.get_by_label("Search").press_sequentially("70-B3-D5-7E-00-00-00-65")
    expect(names).to_have_text([eui(101)])
    tab.goto(f"{report[0]}#/devices/no such thing")
    expect(tab.locator("h1")).to_have_text("Not found")


@pytest.mark.parametrize(("detector", "name"), [("sleep", "motes.log"), ("drone", "sky.mp4")])
def test_the_other_detectors_have_the_same_views(tab, tmp_path, detector, name):
    edgewarden.simulate(detector, tmp_path / name)
    edgewarden.detect(detector, tmp_path / name, report=tmp_path / "report.html")
    tab.goto((tmp_path / "report.html").as_uri())
    tab.locator("article h3 a").first.click()
    expect(tab.locator(".plot, .snapshot").first).to_be_visible()
    tab.get_by_role("navigation").get_by_text("Devices").click()
    tab.locator("td.name a").first.click()
    expect(tab.locator(".key.peers")).to_have_count(3 if detector == "sleep" else 0)
    expect(tab.locator(".tile").first).to_be_visible()


def test_without_scripts_the_incidents_are_still_there(browser, report):
    tab = browser.new_page(java_script_enabled=False)
    tab.goto(report[0])
    assert all(each.evidence in tab.inner_text("main") for each in report[1].values())
    tab.close()


def test_a_study_page_can_be_read_on_a_phone(tab, tmp_path):
    page, figure = Document("A study"), new_figure()
    figure.subplots().plot([1, 2])
    page.figure("Figure 1", figure)
    wide = pl.DataFrame({f"Column {number}": [0.5, 12.125, None] for number in range(9)})
    page.table("wide", "Table 1", wide.with_columns(F1=pl.Series(["9.5 ± 1", "100.0", "10.0"])))
    tab.goto(page.write(tmp_path / "study").as_uri())
    check_page(tab)
    tab.set_viewport_size(PHONE)
    assert tab.locator("img").bounding_box()["width"] > 700
    expect(tab.get_by_text("Scroll sideways for all 10 columns.")).to_be_visible()
    expect(tab.locator("td:first-child")).to_have_text(["0.500", "12.125", "–"])
    assert {cell.index(".") for cell in tab.locator("td:last-child").all_text_contents()} == {3}
