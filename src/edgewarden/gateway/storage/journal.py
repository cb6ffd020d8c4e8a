"""What the feeds received, in order, on disk. A message is acknowledged once it is here.

Everything that moves a detector is an entry, the passing of time included, so reading the
journal again from a checkpoint gives the same incidents.
"""

import secrets
import sqlite3
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec

from edgewarden.gateway import limits
from edgewarden.gateway.storage.database import Database

FILE_NAME = "journal.db"
MIGRATIONS = (
    """
    CREATE TABLE entries (number INTEGER PRIMARY KEY AUTOINCREMENT, body BLOB NOT NULL);
    CREATE TABLE bookmarks (feed TEXT PRIMARY KEY, place TEXT NOT NULL);
    CREATE TABLE identity (id TEXT NOT NULL);
    """,
    "ALTER TABLE identity ADD COLUMN inode TEXT",
)
# Deleting holds up the feeds, so it goes in pieces.
PRUNE_BYTES = 2 * 1024 * 1024

Message = tuple[str, bytes]  # topic, body


class Entry(msgspec.Struct, array_like=True, gc=False):
    feed: str
    at: float  # wall clock
    messages: list[Message] = []
    oversized: int = 0
    resumed: bool = False  # the first entry after a spell of not listening
    listened_s: float | None = None  # a tick: the time spent listening since the last one
    retire: str | None = None
    down: bool = False  # the feed is not listening from here on

    @classmethod
    def now(cls, feed: str, **content: Any) -> Self:
        return cls(feed, time.time(), **content)


@dataclass(slots=True)
class _Append:
    body: bytes
    bookmark: tuple[str, str] | None
    done: bool = False


class Journal:
    def __init__(self, path: Path) -> None:
        self.database = Database(path, MIGRATIONS)
        self.grown = threading.Event()
        self._decoder = msgspec.msgpack.Decoder(Entry)
        self._waiting: list[_Append] = []
        self._writing = threading.Lock()
        self._room = threading.Condition()
        self.backlog_bytes = 0
        self.unreadable = 0  # entries that were passed over
        self._inode = str(path.stat().st_ino)
        if not self.identity:
            self.renew_identity()
        elif not self.database.value("SELECT inode FROM identity"):
            self.database.write("UPDATE identity SET inode = ?", self._inode)

    @property
    def identity(self) -> str:
        """Tells this state folder from any other, for the broker's persistent sessions."""
        return self.database.value("SELECT id FROM identity") or ""

    @property
    def is_copy(self) -> bool:
        """Whether the identity was made for another file. A restored backup rightly keeps it."""
        return bool(self.database.value("SELECT inode FROM identity") != self._inode)

    def renew_identity(self) -> None:
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM identity")
            connection.execute(
                "INSERT INTO identity VALUES (?, ?)", (secrets.token_hex(8), self._inode)
            )

    def append(self, entry: Entry, bookmark: str | None = None) -> None:
        """Return once the entry, and the feed's place in its input, are on disk.

        Callers that arrive during a commit share the next one.
        """
        mine = _Append(msgspec.msgpack.encode(entry), (entry.feed, bookmark) if bookmark else None)
        with self._room:
            if not self._room.wait_for(lambda: self.backlog_bytes < limits.BACKLOG_BYTES, 10):
                raise sqlite3.OperationalError(
                    "the journal is full of messages that wait to be judged"
                )
            self._waiting.append(mine)
        with self._writing:
            if mine.done:
                return
            with self._room:
                group = [mine, *(other for other in self._waiting if other is not mine)]
                self._waiting.clear()
            self._commit(group)

    def _commit(self, group: list[_Append]) -> None:
        with self.database.transaction() as connection:
            for append in group:
                connection.execute("INSERT INTO entries (body) VALUES (?)", (append.body,))
                if append.bookmark:
                    connection.execute("REPLACE INTO bookmarks VALUES (?, ?)", append.bookmark)
        with self._room:
            for append in group:
                append.done = True
                self.backlog_bytes += len(append.body)
        self.grown.set()

    def bookmark(self, feed: str) -> str:
        return self.database.value("SELECT place FROM bookmarks WHERE feed = ?", feed) or ""

    @property
    def last_number(self) -> int:
        return self.database.value("SELECT seq FROM sqlite_sequence") or 0

    def open_after(self, number: int, at_least: int) -> None:
        """Before any append: count what is left to judge after entry `number`."""
        left = "SELECT total(length(body)) FROM entries WHERE number > ?"
        self.backlog_bytes = int(self.database.value(left, number))
        if self.last_number < (used := max(number, at_least)):  # the journal's file was removed
            with self.database.transaction() as connection:
                connection.execute("DELETE FROM sqlite_sequence")
                connection.execute("INSERT INTO sqlite_sequence VALUES ('entries', ?)", (used,))

    def take(self, after: int, through: int) -> list[tuple[int, int, Entry]]:
        """The next entries, about one commit's worth, each with its number and size."""
        last = min(self._reach(after, limits.COMMIT_BYTES), through)
        rows = self.database.rows(
            "SELECT * FROM entries WHERE number > ? AND number <= ?", after, last
        )
        with self._room:
            self.backlog_bytes -= sum(len(body) for _, body in rows)
            self._room.notify_all()
        return [(number, len(body), self._decode(body)) for number, body in rows]

    def _decode(self, body: bytes) -> Entry:
        try:
            return self._decoder.decode(body)
        except (msgspec.DecodeError, UnicodeError):
            self.unreadable += 1
            return Entry("", 0.0)  # of no feed

    def prune(self, through: int) -> bool:
        """Delete some of the entries that a checkpoint covers. False when none is left."""
        last = min(self._reach(0, PRUNE_BYTES), through)
        return last > 0 and self.database.write("DELETE FROM entries WHERE number <= ?", last) > 0

    def _reach(self, number: int, budget_bytes: int) -> int:
        # SQLite knows a blob's length without reading it.
        query = """
            SELECT max(number) FROM (
                SELECT number, total(size) OVER (ORDER BY number) - size AS before FROM (
                    SELECT number, length(body) AS size FROM entries WHERE number > ? LIMIT 500))
            WHERE before < ?"""
        return self.database.value(query, number, budget_bytes) or number
