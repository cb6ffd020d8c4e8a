import threading
import time

import pytest

from edgewarden.gateway import limits
from edgewarden.gateway.storage.journal import Entry, Journal
from edgewarden.gateway.storage.outbox import Subscription
from edgewarden.gateway.storage.store import PIECE_BYTES, Finding, Store


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path, "farm")
    store.outbox.subscriptions += [
        Subscription("log"),
        Subscription("phone", min_severity="medium", for_people=True),
    ]
    return store


def record(store, *incidents):
    store.record([Finding("fields", incident) for incident in incidents], judged=1)


def told(store, output):
    return [(event.incident.id, event.event) for _, event in store.outbox.next_events(output, 99)]


def test_machines_hear_of_every_change_and_people_of_what_matters(store, incident):
    record(
        store,
        incident(severity="low"),
        incident(),
        incident(),
        incident(evidence="More of the same."),
        incident(severity="high"),
        incident(severity="high", end=1_700_001_000.0),
        incident(),
    )
    assert [kind for _, kind in told(store, "log")] == ["opened", *["updated"] * 3, "closed"]
    assert [kind for _, kind in told(store, "phone")] == ["opened", "updated", "closed"]


def test_an_acknowledged_incident_wakes_nobody_again(store, incident):
    record(store, incident())
    store.mark("a1", "acknowledged")
    record(store, incident(severity="high"))
    assert told(store, "phone") == [("a1", "opened")]
    assert store.incident("a1").mark == "acknowledged"


def test_a_mute_hides_only_its_device_and_only_while_it_lasts(store, incident):
    store.mute("70B3", time.time() - 2, time.time() + 3600, "new battery", "fields")
    store.mute("70b4", time.time() - 1, time.time() + 3600, "its namesake", "another feed")
    store.mute("", time.time() + 3600, time.time() + 7200, "not yet")
    record(store, incident(), incident("b2", subject="gateway", devices=("70b3", "70b4")))
    store.announce_unmuted()
    assert told(store, "log") == [("b2", "opened")]
    store.unmute(store.mutes()[0].id)
    store.announce_unmuted()
    store.announce_unmuted()
    assert told(store, "log") == [("b2", "opened"), ("a1", "opened")]


def test_what_opens_and_closes_in_a_maintenance_window_is_kept_but_not_told(store, incident):
    store.mute("", time.time() - 1, time.time() + 3600, "mast work")
    record(store, incident(), incident(end=1_700_001_000.0))
    assert told(store, "log") == []
    assert store.tally()["closed"] == 1


def test_a_full_outbox_gives_up_updates_first(store, incident, monkeypatch):
    monkeypatch.setattr(limits, "OUTBOX_EVENTS", 2)
    record(store, incident(), incident(score=0.95), incident(score=0.99), incident("b2"))
    assert told(store, "log") == [("a1", "opened"), ("b2", "opened")]
    assert store.counter("dropped log") == 2


def test_retention_spares_open_incidents_and_labels(store, incident):
    record(store, incident("open"), incident("old", end=2e9), incident("label", end=2e9))
    store.mark("label", "false")
    store.expire(retention_s=3600)
    assert store.incident("old")
    store.expire(retention_s=-1)
    assert [id for id in ("open", "old", "label") if store.incident(id)] == ["open", "label"]


def test_a_checkpoint_comes_back_whole(store):
    parts = [b"", b"a" * PIECE_BYTES, bytes(range(256)) * 10_000]
    store.checkpoint([("fields", [b"older"])], entry=3)
    store.checkpoint([("fields", parts)], entry=7)
    assert (store.saved_state("fields"), store.counter("checkpoint")) == (parts, 7)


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
