"""One SQLite file, shared by threads, whose commits survive a power cut."""

import logging
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from edgewarden.errors import InputError

log = logging.getLogger(__name__)

APPLICATION_ID = int.from_bytes(b"EdgW")
# A burst leaves the write-ahead log large; SQLite cuts it back to this.
WAL_BYTES = 16 * 1024 * 1024


class Database:
    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        """`migrations[n]` is the SQL that takes the file from format n to n + 1. A new one is 0."""
        self.path = path
        self.fault = ""  # why the latest write failed, until one succeeds
        self._lock = threading.RLock()
        try:
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            self._migrate(migrations)
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot open {path}: {error}.\nCheck the disk, or give --state another folder."
            ) from error

    def _migrate(self, migrations: Sequence[str]) -> None:
        if not self.rows("SELECT 1 FROM sqlite_master"):
            self._connection.execute("PRAGMA journal_mode=WAL")
        elif self.value("PRAGMA application_id") != APPLICATION_ID:
            raise InputError(
                f"{self.path} belongs to another program. Give --state another folder."
            )
        if (version := self.value("PRAGMA user_version")) > len(migrations):
            raise InputError(
                f"{self.path} has format {version}, and this release reads up to "
                f"{len(migrations)}.\nRun the one that wrote it, or give --state another folder."
            )
        self._connection.executescript(
            f"PRAGMA synchronous=FULL; PRAGMA journal_size_limit={WAL_BYTES}; "
            "PRAGMA temp_store=MEMORY; PRAGMA secure_delete=OFF; PRAGMA foreign_keys=ON;"
        )
        for reached, script in enumerate(migrations[version:], version + 1):
            with self._connection:  # a step that fails leaves the format before it
                self._connection.executescript(
                    f"BEGIN IMMEDIATE; {script}; PRAGMA application_id={APPLICATION_ID};"
                    f"PRAGMA user_version={reached};"
                )

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Commit all of the block or none of it. A block inside another joins it."""
        with self._lock:
            if self._connection.in_transaction:
                yield self._connection
                return
            changes = self._connection.total_changes
            try:
                with self._connection:
                    self._connection.execute("BEGIN IMMEDIATE")
                    yield self._connection
            except sqlite3.Error as error:
                if str(error) != self.fault:
                    log.error("Cannot write %s: %s.", self.path, error)
                self.fault = str(error)
                raise
            if self._connection.total_changes > changes:
                self.fault = ""

    def write(self, statement: str, *parameters: Any) -> int:
        """Run one statement and return how many rows it changed."""
        with self.transaction() as connection:
            return connection.execute(statement, parameters).rowcount

    def rows(self, query: str, *parameters: Any) -> Sequence[tuple[Any, ...]]:
        with self._lock:
            return self._connection.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: Any) -> Any:
        rows = self.rows(query, *parameters)
        return rows[0][0] if rows else None

    def close(self) -> None:
        with self._lock:
            self._connection.close()
