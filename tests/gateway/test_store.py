import threading
import time

import pytest
from msgspec.structs import replace

from edgewarden.errors import InputError
from edgewarden.gateway import limits
from edgewarden.gateway.config import TagSettings
from edgewarden.gateway.storage.incidents import Query
from edgewarden.gateway.storage.journal import Entry, Journal
from edgewarden.gateway.storage.mutes import Target
from edgewarden.gateway.storage.outbox import Subscription
from edgewarden.gateway.storage.store import FIGURES_SENT_EVERY_S, PIECE_BYTES, FeedIncident, Store

ENDED = 1_700_001_000.0
TAGS = (
    TagSettings(name="Store=Cold", min_severity="high"),
    TagSettings(name="bench", max_severity="low"),
)


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path, "farm", tag_rules=TAGS)
    store.outbox.subscriptions += [
        Subscription("log"),
        Subscription("phone", min_severity="medium", for_people=True),
    ]
    return store


@pytest.fixture
def group(incident):
    def make(count, **fields):
        devices = tuple(f"{number:016x}" for number in range(count))
        usual = {"scope": "gateway", "subject": "aa55", "gateways": ("aa55",), "devices": devices}
        return incident(**usual | fields)

    return make


@pytest.fixture
def wait(monkeypatch):
    """Moves the monotonic clock on."""

    def move(seconds):
        monkeypatch.setattr(time, "monotonic", lambda clock=time.monotonic: clock() + seconds)

    return move


def record(store, *incidents, feed="fields"):
    for incident in incidents:
        store.record([FeedIncident(feed, incident)], judged=1)


def events(store, output):
    return [event for _, event in store.outbox.next_events(output, 9999)]


def told(store, output):
    return [(event.incident.id, event.event) for event in events(store, output)]


def kinds(store, output):
    return [event.event for event in events(store, output)]


def mute(store, kind="site", id="", origin="", start=-1, end=3600):
    return store.mutes.add(Target(kind, id, origin=origin), time.time() + start, time.time() + end)


def test_machines_hear_of_every_change_and_people_of_what_matters(store, incident):
    record(
        store,
        incident(severity="low"),
        incident(),
        incident(),
        incident(evidence="More of the same."),
        incident(severity="high"),
        incident(severity="high", end=ENDED),
        incident(),
    )
    assert kinds(store, "log") == ["opened", *["updated"] * 3, "closed"]
    assert kinds(store, "phone") == ["opened", "updated", "closed"]
    log = store.incidents.changes("a1")
    assert [entry.kind for entry in log] == ["opened", "worse", "worse", "closed"]


def test_moving_figures_are_stored_at_once_and_sent_seldom(store, incident, wait):
    record(store, incident())
    store.refresh([FeedIncident("fields", incident(evidence="Now 50.", as_of=ENDED))])
    record(store, incident())  # as a detector repeats it after a restart
    assert store.incidents.get("a1").incident.evidence == "Now 50."
    assert kinds(store, "log") == ["opened"]
    wait(FIGURES_SENT_EVERY_S)
    store.refresh([FeedIncident("fields", incident(evidence="Now 90.", as_of=ENDED + 900))])
    assert (kinds(store, "log"), kinds(store, "phone")) == (["opened", "updated"], ["opened"])


@pytest.mark.parametrize("each_commit", [1, 1000])
def test_events_grow_in_step_with_the_devices(store, group, each_commit, monkeypatch):
    now = time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: now)
    counts, everyone = range(100, 3001, 10), group(3000)
    findings = [
        FeedIncident("fields", replace(everyone, devices=everyone.devices[:n])) for n in counts
    ]
    for first in range(0, len(findings), each_commit):
        store.record(findings[first : first + each_commit])
    store.release_held(everything=True)
    listed = [len(event.incident.devices) for event in events(store, "log")]
    assert listed[-1] == 3000
    assert sum(listed) < 2 * 3000
    assert len(events(store, "phone")) <= 2


def test_an_update_that_was_held_back_goes_in_time(store, group, wait):
    record(store, group(500), group(501))
    store.release_held()
    assert kinds(store, "log") == ["opened"]
    wait(6)
    store.release_held()
    store.release_held()
    assert kinds(store, "log") == ["opened", "updated"]


@pytest.mark.parametrize("mark", ["acknowledged", "confirmed", "false"])
@pytest.mark.parametrize("worse", [{"count": 4}, {"severity": "high"}, {"threat": "silence"}])
def test_a_mark_holds_until_the_incident_gets_worse(store, group, mark, worse):
    record(store, group(3))
    store.mark("a1", mark, by="kim")
    record(store, group(3, evidence="More of the same."))
    stored = store.incidents.get("a1")
    assert (stored.mark, stored.marked_by, kinds(store, "phone")) == (mark, "kim", ["opened"])
    record(store, group(**{"count": 3} | worse))
    assert (store.incidents.get("a1").mark, kinds(store, "phone")) == ("", ["opened", "updated"])
    assert store.incidents.changes("a1")[-1].kind == "lapsed"


def test_a_mark_acts_once_can_be_undone_and_needs_the_latest_news(store, group):
    record(store, group(1), group(2), group(2, evidence="More of the same."))
    with pytest.raises(InputError, match="got worse"):
        store.mark("a1", "false", revision=1)
    assert [store.mark("a1", mark, revision=2) for mark in ("false", "false", "")] == [
        *("", "false", "false")
    ]
    assert [entry.kind for entry in store.incidents.changes("a1")[2:]] == ["marked", "unmarked"]
    assert store.mark("missing", "false") is None


def test_a_mute_hides_only_its_device_and_only_while_it_lasts(store, incident):
    first = mute(store, "device", "70B3", "fields")
    mute(store, "device", "70b4", "another feed")
    mute(store, start=3600, end=7200)
    record(store, incident(), incident("b2", devices=("70b3", "70b4")))
    store.release_held()
    assert told(store, "log") == [("b2", "opened")]
    store.mutes.lift(first.id)
    store.release_held()
    assert told(store, "log") == told(store, "phone") == [("b2", "opened"), ("a1", "opened")]


def test_a_new_victim_and_what_got_worse_meanwhile_outlast_a_mute(store, group, incident):
    record(store, group(3), incident("b2"))
    for device in group(3).devices:
        mute(store, "device", device)
    window = mute(store, "device", "70b3")
    record(store, group(4), incident("b2", severity="high"))
    assert told(store, "phone")[2:] == [("a1", "updated")]
    store.mutes.lift(window.id)
    assert told(store, "phone")[3:] == [("b2", "updated")]


def test_a_gateway_is_muted_with_its_channels_and_a_tag_with_its_devices(store, incident, group):
    mute(store, "gateway", "aa55")
    mute(store, "tag", "ZONE=a")
    tags = {"70b3": ("zone=a",)}
    record(
        store,
        group(2, id="gateway"),
        group(0, id="channel", scope="channel", subject="868.1 MHz"),
        incident("tagged", tags=tags),
        incident("not all tagged", tags=tags, devices=("70b3", "70b4")),
        incident("a device there", gateways=("aa55",)),
    )
    assert [id for id, _ in told(store, "log")] == ["not all tagged", "a device there"]


def test_muting_twice_makes_one_mute_and_lifting_can_be_undone(store, incident):
    record(store, incident())
    first, again = mute(store, "device", "70b3"), mute(store, "device", "70B3", end=7200)
    assert store.mutes.current() == [again]
    assert (again.id, again.start) == (first.id, first.start)
    assert store.incidents.get("a1").muted
    assert [store.mutes.lift(id) for id in (first.id, first.id, 99)] == [True, True, False]
    assert not store.mutes.current()
    assert not store.incidents.get("a1").muted
    store.mutes.restore(first.id)
    assert store.mutes.current() == [again]


def test_what_opens_and_closes_in_a_maintenance_window_is_kept_but_not_told(store, incident):
    mute(store)
    record(store, incident(), incident(end=ENDED))
    assert told(store, "log") == []
    assert store.incidents.tally()["closed"] == 1


def test_outputs_choose_by_threat_feed_and_tag(store, incident):
    store.outbox.subscriptions += [
        Subscription("threat", threats=("silence",)),
        Subscription("feed", feeds=("barn",)),
        Subscription("tag", tags=("Zone=A",)),
    ]
    record(store, incident("silent", threat="silence"), incident("silent", end=ENDED))
    record(store, incident("tagged"), incident("tagged", tags={"70b3": ("zone=a",)}))
    record(store, incident("barn"), feed="barn")
    record(store, incident("blind", threat="feed_down", scope="output", subject="feed"), feed="")
    blind = ("blind", "opened")
    assert told(store, "threat") == [("silent", "opened"), ("silent", "closed"), blind]
    assert told(store, "tag") == [("tagged", "opened"), blind]
    assert told(store, "feed") == [("barn", "opened")]


@pytest.mark.parametrize(
    ("tags", "severity"),
    [
        ({"a": ("store=cold",)}, "high"),
        ({"a": ("bench",), "b": ("bench",)}, "low"),
        ({"a": ("bench",)}, "medium"),
        ({"a": ("bench", "store=cold"), "b": ("bench",)}, "high"),
    ],
)
def test_one_tagged_victim_raises_severity_and_only_all_lower_it(store, incident, tags, severity):
    record(store, incident(subject="a", devices=("a", "b"), tags=tags))
    assert events(store, "log")[0].incident.severity == severity


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        (Query(), ["group", "pump", "false", "ended"]),
        (Query(text="PUMP jamming"), ["pump"]),
        (Query(text="70-B3:D5"), ["pump"]),
        (Query(text="%"), []),
        (Query(open=False, threat="silence"), ["ended"]),
        (Query(severity="high", mark=""), ["group"]),
        (Query(device="70b3d5", feed="fields"), ["pump"]),
        (Query(gateway="aa55"), ["group", "pump"]),
        (Query(since=ENDED + 1), ["group", "pump", "false"]),
        (Query(until=1_600_000_000), []),
    ],
)
def test_incidents_are_found(store, incident, group, query, ids):
    pump = {"subject": "70b3d5", "devices": ("70b3d5",), "names": {"70b3d5": "Pump 1"}}
    record(
        store, incident("pump", gateways=("aa55",), **pump), group(2, id="group", severity="high")
    )
    record(
        store, incident("false", severity="high"), incident("ended", threat="silence", end=ENDED)
    )
    store.mark("false", "false")
    pages = [store.incidents.search(query, 3, offset) for offset in (0, 3)]
    assert [stored.incident.id for page in pages for stored in page] == ids
    assert store.incidents.count(query) == len(ids)


def test_an_incident_that_a_tag_has_since_lowered_is_still_heard_to_end(store, incident):
    record(store, incident(), incident(tags={"70b3": ("bench",)}, end=ENDED))
    assert kinds(store, "phone") == ["opened", "closed"]


def test_one_device_in_trouble_does_not_count_against_its_gateway(store, incident, group):
    record(store, incident(gateways=("bb66",), severity="high"), group(1, id="b2"))
    assert store.incidents.troubled("gateway") == {("fields", "aa55"): "medium"}
    assert store.incidents.troubled("device")["fields", "70b3"] == "high"


def test_a_full_outbox_gives_up_updates_first(store, incident, monkeypatch):
    monkeypatch.setattr(limits, "OUTBOX_EVENTS", 2)
    record(store, incident(), incident(score=0.95), incident(score=0.99), incident("b2"))
    assert told(store, "log") == [("a1", "opened"), ("b2", "opened")]
    assert store.counters["dropped log"] == 2


def test_retention_spares_open_incidents_and_labels(store, incident, wait, tmp_path):
    record(store, incident("open"), incident("old", end=2e9), incident("label", end=2e9))
    store.mark("label", "false")
    wait(3000)
    store.expire(retention_s=3600)
    assert store.incidents.get("old")
    store = Store(tmp_path)
    wait(1000)
    store.expire(retention_s=3600)
    assert [id for id in ("open", "old", "label") if store.incidents.get(id)] == ["open", "label"]
    assert (store.outbox.waiting("log"), store.counters["dropped log"]) == (0, 3)


def test_setting_the_clock_deletes_nothing(store, incident, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 60.0)
    record(store, incident(), incident(end=ENDED))
    planned = mute(store, start=1.8e9, end=1.9e9)
    for now in (1.8e9, 4e9, 1.8e9):
        monkeypatch.setattr(time, "time", lambda now=now: now)
        store.expire(retention_s=3600)
    assert store.incidents.get("a1")
    assert kinds(store, "phone") == ["opened", "closed"]
    assert store.mutes.current() == [planned]


def test_a_checkpoint_comes_back_whole(store):
    parts = [b"", b"a" * PIECE_BYTES, bytes(range(256)) * 10_000]
    store.checkpoint([("fields", [b"older"])], entry=3)
    store.checkpoint([("fields", parts)], entry=7)
    assert (store.saved_state("fields"), store.counters["checkpoint"]) == (parts, 7)


def test_commits_are_synchronous(tmp_path):
    full = 2
    assert Journal(tmp_path / "journal.db").database.value("PRAGMA synchronous") == full


def test_feeds_that_share_commits_keep_their_own_order(tmp_path):
    journal = Journal(tmp_path / "journal.db")

    def write(feed):
        for number in range(40):
            journal.append(Entry(feed, at=number))

    threads = [threading.Thread(target=write, args=(feed,)) for feed in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    entries = [entry for *_, entry in journal.take(0, journal.last_number)]
    assert all([e.at for e in entries if e.feed == feed] == list(range(40)) for feed in "abcd")
    assert journal.backlog_bytes == 0
    while journal.prune(through=150):
        pass
    assert [number for number, *_ in journal.take(0, 160)] == list(range(151, 161))
