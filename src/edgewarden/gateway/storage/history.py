"""The hourly roll-ups behind the console's charts. They have a file of their own, and losing it
loses only charts.

A block holds one step of one series for a 256th of the ids, compressed by column. So saving an hour
of 100,000 devices writes 256 rows, and reading a device's month reads a 256th of the file.
"""

import sqlite3
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from isal import isal_zlib

from edgewarden.detectors.display import Series
from edgewarden.detectors.protocol import Detector
from edgewarden.gateway.storage.database import Database
from edgewarden.reports.history import Rollups, columns_of, merge

FILE_NAME = "history.db"
MIGRATIONS = (
    """
    CREATE TABLE blocks (
        feed TEXT NOT NULL, series TEXT NOT NULL, time INTEGER NOT NULL, shard INTEGER NOT NULL,
        block BLOB NOT NULL, PRIMARY KEY (feed, series, time, shard));
    CREATE INDEX one_shard ON blocks (feed, series, shard, time)
    """,
)
KEPT_S = 31 * 86_400
SHARDS = 256
SHARDS_AT_ONCE = 16  # which bounds the memory that a save takes
UNSAVED_ROWS = 100_000  # about 10 MB, after which a checkpoint is due
_UNKNOWN = np.array(np.nan, "<f4").tobytes()


class _Block(msgspec.Struct, array_like=True):
    ids: list[str]  # sorted
    parts: list[str]  # empty in a series that has none
    columns: dict[str, bytes]  # float32


class History:
    def __init__(self, folder: Path) -> None:
        self.database = Database(folder / FILE_NAME, MIGRATIONS)
        self._unsaved: dict[str, Rollups] = {}
        self._lock = threading.RLock()

    def add(self, feed: str, detector: Detector, batch: pl.DataFrame) -> None:
        """Take in the batch that the detector has just been fed."""
        with self._lock:
            if feed not in self._unsaved:
                self._unsaved[feed] = Rollups(detector.display.history)
            self._unsaved[feed].add(detector.measurements(batch))
            if self._unsaved[feed].size > 4 * UNSAVED_ROWS:  # old logs bring no checkpoint
                self.save()

    @property
    def is_save_due(self) -> bool:
        with self._lock:
            return sum(rollups.size for rollups in self._unsaved.values()) > UNSAVED_ROWS

    def save(self) -> None:
        """Called just after a checkpoint, since a restart adds again whatever followed one."""
        with self._lock:
            unsaved, self._unsaved = self._unsaved, {}
            with suppress(sqlite3.OperationalError):  # a full disk, which the database logs
                for feed, rollups in unsaved.items():
                    for series, pieces in rollups.pieces().items():
                        if pieces:
                            self._write(feed, series, pl.concat(pieces))

    def _write(self, feed: str, series: Series, rows: pl.DataFrame) -> None:
        """Merge roll-ups into those stored, and drop the oldest steps."""
        times = msgspec.json.encode(rows["time"].unique().to_list()).decode()
        shards, ours = _shards(rows["id"]), "feed = ?1 AND series = ?2"
        with self.database.transaction() as connection:
            for first in (shards // SHARDS_AT_ONCE * SHARDS_AT_ONCE).unique():
                last = first + SHARDS_AT_ONCE - 1
                stored = connection.execute(
                    f"SELECT time, block FROM blocks WHERE {ours} AND shard BETWEEN ?3 AND ?4"
                    " AND time IN (SELECT value FROM json_each(?5))",
                    (feed, series.name, first, last, times),
                )
                both = _unpack(series, stored), rows.filter(shards.is_between(first, last))
                blocks = _pack(series, merge(series, both, series.step_s))
                connection.executemany(
                    "REPLACE INTO blocks VALUES (?, ?, ?, ?, ?)",
                    ((feed, series.name, *block) for block in blocks),
                )
            # By count and not by age, so that a clock that leaps ahead wipes nothing.
            connection.execute(
                f"DELETE FROM blocks WHERE {ours} AND time <= (SELECT time FROM blocks WHERE {ours}"
                " GROUP BY time ORDER BY time DESC LIMIT 1 OFFSET ?3)",
                (feed, series.name, KEPT_S // series.step_s),
            )

    def read(self, feed: str, series: Series, ids: Sequence[str], since: float) -> pl.DataFrame:
        """The roll-ups of a few devices or gateways."""
        query = (
            "SELECT time, block FROM blocks INDEXED BY one_shard"
            " WHERE feed = ? AND series = ? AND shard = ? AND time >= ?"
        )
        with self._lock:
            stored = {
                id: self.database.rows(query, feed, series.name, _shard(id), since) for id in ids
            }
            unsaved = [*self._unsaved[feed].pieces()[series]] if feed in self._unsaved else []
        tables = [_unpack(series, blocks, only=id) for id, blocks in stored.items()]
        wanted = pl.col("id").is_in(ids), pl.col("time") >= since
        tables += [piece.filter(wanted) for piece in unsaved]
        return merge(series, [_unpack(series, ()), *tables], series.step_s)


def _shard(id: str) -> int:
    return isal_zlib.crc32(id.encode()) % SHARDS


def _shards(ids: pl.Series) -> pl.Series:
    return pl.Series(np.fromiter(map(_shard, ids), np.int64, len(ids)))


def _pack(series: Series, table: pl.DataFrame) -> Iterator[tuple[int, int, bytes]]:
    """The time, shard and bytes of each block."""
    # Digits that nobody sees would take most of the room.
    shown = (pl.col(m.quantity.column).round(m.quantity.digits + 1) for m in series.measures)
    table = table.with_columns(*shown, shard=_shards(table["id"])).sort(
        "time", "shard", "id", "part"
    )
    names, parts = table["id"].to_list(), table["part"].to_list() if series.parts else []
    cells = {name: table[name].to_numpy().astype("<f4") for name in columns_of(series)}
    end = 0
    for time, number, count in table.group_by("time", "shard", maintain_order=True).len().rows():
        rows = slice(end, end := end + count)
        columns = {name: column[rows].tobytes() for name, column in cells.items()}
        block = msgspec.msgpack.encode(_Block(names[rows], parts[rows], columns))
        yield time, number, isal_zlib.compress(block)


def _unpack(
    series: Series, blocks: Iterable[tuple[int, bytes]], only: str | None = None
) -> pl.DataFrame:
    """A measure that a block lacks, since an earlier release wrote it, is unknown."""
    times, ids, parts = [], [], []
    cells = {name: bytearray() for name in columns_of(series)}
    for time, packed in blocks:
        try:
            block = msgspec.msgpack.decode(isal_zlib.decompress(packed), type=_Block)
        except isal_zlib.error:  # type: ignore[misc]
            continue  # its checksum is wrong, which leaves a hole in a chart
        start, end = 0, len(block.ids)
        if only is not None:
            start, end = bisect_left(block.ids, only), bisect_right(block.ids, only)
        times += [time] * (end - start)
        ids += block.ids[start:end]
        parts += block.parts[start:end] or [""] * (end - start)
        for name, column in cells.items():
            column += block.columns.get(name, b"")[4 * start : 4 * end] or _UNKNOWN * (end - start)
    schema = {"time": pl.Int64, "id": pl.String, "part": pl.String}
    keys = pl.DataFrame({"time": times, "id": ids, "part": parts}, schema)
    numbers = (pl.Series(name, np.frombuffer(column, "<f4")) for name, column in cells.items())
    return keys.with_columns(each.fill_nan(None) for each in numbers)
