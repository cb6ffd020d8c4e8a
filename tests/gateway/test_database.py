import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from msgspec.structs import replace

from edgewarden.errors import InputError
from edgewarden.gateway.storage.database import Database
from edgewarden.gateway.storage.incidents import Query
from edgewarden.gateway.storage.outbox import Subscription
from edgewarden.gateway.storage.store import FeedIncident, Store

FIRST = "CREATE TABLE notes (text); INSERT INTO notes VALUES ('kept')"
SECOND = "ALTER TABLE notes ADD COLUMN author DEFAULT 'nobody'"


def test_each_migration_runs_once_and_keeps_the_rows(tmp_path):
    for migrations in ([FIRST], [FIRST, SECOND], [FIRST, SECOND]):
        database = Database(tmp_path / "db", migrations)
    assert database.rows("SELECT * FROM notes") == [("kept", "nobody")]


def test_a_migration_that_fails_leaves_the_format_before_it(tmp_path):
    with pytest.raises(InputError, match="no such table"):
        Database(tmp_path / "db", [FIRST, f"{SECOND}; DROP TABLE missing"])
    assert Database(tmp_path / "db", [FIRST]).rows("SELECT * FROM notes") == [("kept",)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version=99", "has format 99"), ("PRAGMA application_id=1", "another program")],
)
def test_a_foreign_database_is_refused(tmp_path, statement, message):
    Database(tmp_path / "db", [FIRST]).close()
    sqlite3.connect(tmp_path / "db").execute(statement).connection.close()
    with pytest.raises(InputError, match=message):
        Database(tmp_path / "db", [FIRST])


def test_the_first_release_s_incidents_are_titled_found_and_not_announced_again(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("released") / "0.1.0.tar.xz", tmp_path)
    then = json.loads((tmp_path / "contents.json").read_text())
    store = Store(tmp_path / "state")
    store.outbox.subscriptions += [Subscription("log"), Subscription("pager", for_people=True)]
    for old in then["open"] + then["closed"]:
        stored = store.incidents.get(old["id"])
        assert stored.mark == old["mark"]
        assert stored in store.incidents.search(Query(text=stored.incident.title), limit=-1)
        assert old["subject"] in stored.incident.title
        store.record(
            [FeedIncident(stored.feed, replace(stored.incident, evidence="Later figures."))]
        )
    assert [(mute.device, mute.origin) for mute in store.mutes.current()] == [("3", "greenhouse")]
    sent = [event.event for _, event in store.outbox.next_events("log", 99)]
    assert sent == ["updated"] * len(then["open"])
    assert not store.outbox.waiting("pager")
