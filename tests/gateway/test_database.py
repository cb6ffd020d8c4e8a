import sqlite3

import pytest

from edgewarden.errors import InputError
from edgewarden.gateway.storage.database import Database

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
