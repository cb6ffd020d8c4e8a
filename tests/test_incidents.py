import pytest
from msgspec.structs import replace

from edgewarden.detectors import describe
from edgewarden.incidents import CHART_POINTS, Chart, IncidentTracker, Verdict, json_time

FIRST = Verdict(
    case="a",
    time=100,
    threat="jamming",
    scope="device",
    subject="01",
    devices=("01",),
    start=90,
    severity="high",
    score=0.9,
    evidence="one",
)
WIDER = replace(FIRST, time=110, scope="gateway", devices=("02",), severity="low", evidence="two")
OVER = replace(WIDER, time=120, ongoing=False, evidence="")


def test_an_incident_opens_grows_and_closes_under_one_id():
    changes = IncidentTracker(describe("lorawan")).apply([FIRST, FIRST, WIDER, OVER, OVER])
    assert [change.kind for change in changes] == ["opened", "updated", "closed"]
    assert len({change.incident.id for change in changes}) == 1
    last = changes[-1].incident
    assert (last.start, last.raised, last.end) == (90, 100, 120)
    assert (last.scope, last.devices, last.severity) == ("gateway", ("01", "02"), "high")
    assert last.evidence == "two"


def test_a_batch_gives_one_update_and_the_incident_of_one_verdict_at_a_time():
    verdicts = [FIRST] + [
        replace(
            WIDER, time=110 + n, devices=(id,), names={id: "pump"}, tags={id: ("a",)}, evidence=id
        )
        for n, id in enumerate(map(str, range(50)))
    ]
    whole, stepwise = IncidentTracker(describe("lorawan")), IncidentTracker(describe("lorawan"))
    assert [change.kind for change in whole.apply(verdicts)] == ["opened", "updated"]
    assert len([change for verdict in verdicts for change in stepwise.apply([verdict])]) == 51
    assert whole.open == stepwise.open


def test_a_case_that_returns_is_a_new_incident():
    first, _, again = IncidentTracker(describe("lorawan")).apply(
        [FIRST, OVER, replace(FIRST, time=200)]
    )
    assert again.kind == "opened"
    assert again.incident.id != first.incident.id


def test_a_long_incident_keeps_the_chart_of_its_onset_at_a_bounded_size():
    def seen_until(time):
        times = tuple(map(float, range(time - 40, time + 1)))
        return replace(FIRST, time=time, chart=Chart("Loss (%)", times, times))

    tracker = IncidentTracker(describe("lorawan"))
    tracker.apply(seen_until(time) for time in range(100, 3000, 10))
    [incident] = tracker.refreshed([seen_until(3100)])
    times = incident.chart.times
    assert (times[0], times[-1], incident.as_of) == (60, 3100, 3100)
    assert times == incident.chart.values == tuple(sorted(set(times)))
    assert len(times) <= CHART_POINTS + 42


def test_a_retired_device_leaves_the_incident_that_it_shared():
    tracker = IncidentTracker(describe("lorawan"))
    tracker.apply([FIRST, replace(WIDER, subject="gw", details={"affects": "devices"})])
    assert tracker.open["a"].title == "Jamming at 2 devices of gateway gw"
    [change] = tracker.drop_device("01")
    assert (change.kind, change.incident.devices) == ("updated", ("02",))
    assert tracker.drop_device("01") == []


def test_a_restored_book_goes_on_where_it_was():
    book, restored = IncidentTracker(describe("lorawan")), IncidentTracker(describe("lorawan"))
    book.apply([FIRST])
    restored.restore(book.save())
    assert restored.apply([FIRST, OVER]) == book.apply([FIRST, OVER])


@pytest.mark.parametrize(
    ("seconds", "written"),
    [
        (None, None),
        (12.34567, 12.346),
        (1_600_000_000, "2020-09-13T12:26:40Z"),
        (1_600_000_000.25, "2020-09-13T12:26:40.250Z"),
    ],
)
def test_times_in_json(seconds, written):
    assert json_time(seconds) == written
