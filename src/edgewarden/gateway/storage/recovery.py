"""Finds a damaged database, sets it aside, and goes on with the rows that can still be read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from edgewarden.errors import InputError
from edgewarden.gateway.storage import history, journal, store

SET_ASIDE = ".damaged"
DAMAGE_TEXT = "database disk image is malformed"
_DAMAGE_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_LAST_ROWID = 2**62


def is_damage(error: BaseException) -> bool:
    """Whether an error comes of what a file holds, and not of a full or failing disk."""
    code = getattr(error, "sqlite_errorcode", 0)
    return code & 0xFF in _DAMAGE_CODES or isinstance(error, msgspec.DecodeError)


def repair_folder(folder: Path, suspected: bool) -> list[str]:
    """Returns a sentence about each database that was damaged.

    Unless damage is `suspected`, the large file of history is only opened, to keep a start short.
    """
    check = "integrity_check" if suspected else "quick_check"
    found = [
        _repair(folder / journal.FILE_NAME, check),
        _repair(folder / store.FILE_NAME, check),
        _repair(folder / history.FILE_NAME, check if suspected else None),
    ]
    return [sentence for sentence in found if sentence]


def _repair(path: Path, check: str | None) -> str | None:
    """Make a database whole if it is not. Returns what was wrong, as a sentence."""
    try:
        if not path.exists():
            return None
        if not path.stat().st_size:
            return f"{path.name} was empty, so all that it held is lost."
        if _is_whole(path, check):
            return None
        draft, aside = (path.with_name(path.name + end) for end in (".new", SET_ASIDE))
        draft.unlink(missing_ok=True)
        _salvage(path, draft)
        path.replace(aside)
        for end in ("-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{path}{end}").replace(f"{aside}{end}")
        draft.replace(path)
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"Cannot open {path}: {error}.\nCheck the disk, or give --state another folder."
        ) from error
    return f"{path.name} was damaged. What could be read is kept, and the file is now {aside.name}."


def _is_whole(path: Path, check: str | None) -> bool:
    try:
        with closing(sqlite3.connect(path)) as connection:
            tables = _tables(connection)
            if check is None:
                return True
            if connection.execute(f"PRAGMA {check}(1)").fetchone() != ("ok",):
                return False
            # SQLite keeps no checksums, so it misses damage within a value.
            with_bodies = [name for name, columns in tables.items() if "body" in columns]
            return all(
                _is_messagepack(body)
                for name in with_bodies
                for (body,) in connection.execute(f'SELECT body FROM "{name}"')
            )
    except sqlite3.Error as error:
        if is_damage(error):
            return False
        raise


def _salvage(path: Path, draft: Path) -> None:
    with closing(sqlite3.connect(path)) as old, closing(sqlite3.connect(draft)) as new:
        try:
            tables = _tables(old)
        except sqlite3.DatabaseError:
            return  # with no schema, nothing can be read
        new.execute("PRAGMA journal_mode=WAL")
        for pragma in ("application_id", "user_version"):
            new.execute(f"PRAGMA {pragma}={old.execute(f'PRAGMA {pragma}').fetchone()[0]}")
        schema = "SELECT sql FROM sqlite_master WHERE name NOT LIKE 'sqlite%' ORDER BY rowid"
        for (statement,) in old.execute(schema):
            new.execute(statement)
        with new:
            for name, columns in tables.items():
                body = columns.index("body") if "body" in columns else None
                new.executemany(
                    f'INSERT OR IGNORE INTO "{name}" VALUES ({", ".join("?" * len(columns))})',
                    (row for row in _rows(old, name) if body is None or _is_messagepack(row[body])),
                )
            if "bodies" in tables:
                new.execute("DELETE FROM incidents WHERE id NOT IN (SELECT incident FROM bodies)")
            for name in tables:  # the rows that belong to one that was lost
                for _, _, parent, key, *_ in new.execute(f'PRAGMA foreign_key_list("{name}")'):
                    new.execute(
                        f'DELETE FROM "{name}" WHERE {key} NOT IN (SELECT id FROM {parent})'
                    )


def _tables(connection: sqlite3.Connection) -> dict[str, list[str]]:
    """The columns of each."""
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    return {
        name: [column[1] for column in connection.execute(f'PRAGMA table_info("{name}")')]
        for (name,) in connection.execute(query).fetchall()
    }


def _rows(connection: sqlite3.Connection, table: str) -> Iterator[tuple[Any, ...]]:
    """Each row that can be read. Past a bad page, the next is found by doubling and halving."""

    def first_from(rowid: int) -> list[Any] | None:
        query = f'SELECT rowid, * FROM "{table}" WHERE rowid >= ? ORDER BY rowid LIMIT 1'
        with suppress(sqlite3.DatabaseError):
            return connection.execute(query, (rowid,)).fetchall()
        return None

    definition = connection.execute("SELECT sql FROM sqlite_master WHERE name = ?", (table,))
    if "WITHOUT ROWID" in definition.fetchone()[0]:
        with suppress(sqlite3.DatabaseError):
            yield from connection.execute(f'SELECT * FROM "{table}"')
        return
    rowid, step = 0, 0
    while rowid + step < _LAST_ROWID:
        if (found := first_from(rowid + step)) is None:
            rowid, step = rowid + step, max(2 * step, 1)
        elif step > 1:
            step //= 2
        elif not found:
            return
        else:
            yield found[0][1:]
            rowid, step = max(found[0][0], rowid) + 1, 0


def _is_messagepack(body: Any) -> bool:
    with suppress(msgspec.DecodeError, TypeError, RecursionError):
        return bool(msgspec.msgpack.decode(body, type=msgspec.Raw))
    return False
