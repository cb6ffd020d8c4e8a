"""A scanned block of messages, from which the plain uplinks are taken column by column."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.readers.battery import from_codec, is_of_use
from edgewarden.detectors.lorawan.readers.flattening import Floats, flatten
from edgewarden.detectors.lorawan.readers.servers.rows import MAX_ID_CHARACTERS, UPLINK
from edgewarden.detectors.lorawan.readers.standard import measured
from edgewarden.detectors.lorawan.records import SCHEMA

READINGS = ("battery_percent", "battery_v", "altitude_m")
_ABSENT = {name: pl.Series(name, [None], dtype) for name, dtype in SCHEMA.items()}
_ABSENT["kind"] = pl.Series("kind", [UPLINK], SCHEMA["kind"])


class Uplinks(NamedTuple):
    records: pl.DataFrame
    lines: NDArray[np.intp]  # of each record, from 0
    others: list[tuple[int, bytes]]  # the lines that were left


def either(first: Floats, second: Floats | float) -> Floats:
    return np.where(np.isnan(first), second, first)


class Scanned:
    """Columns with a row for each reception. Raises ValueError for text that it cannot take."""

    def __init__(self, block: bytes, lines: int, paths: Mapping[str, int]) -> None:
        self._block, self._flat = block, flatten(block, lines, paths)
        quoted = b'["' + b'","'.join(self._flat.names) + b'"]'
        self._names: list[str] = msgspec.json.decode(quoted)
        self._taken = self._flat.plain.copy()
        self._items = np.flatnonzero(self._taken[self._flat.item_lines])
        self._line = self._flat.item_lines[self._items]

    def number(self, path: str) -> Floats:
        rows = self._items if path.startswith("rxInfo.") else self._line
        return self._flat.columns[path].take(rows)

    def of_first(self, values: Floats, where: NDArray[np.bool_] | None = None) -> Floats:
        """For each reception, the value of its message's first one, or first one `where`."""
        rows = np.arange(len(values)) if where is None else np.flatnonzero(where)
        by_line = np.full(len(self._taken), np.nan)
        by_line[self._line[rows[::-1]]] = values[rows[::-1]]  # the last write stays
        return by_line[self._line]

    def each(
        self, path: str, meaning: Callable[[Any], Any]
    ) -> tuple[list[Any], NDArray[np.uint32]]:
        """What each different text means, None standing for a missing one, and each row's."""
        codes = np.fmin(self.number(path), len(self._names)).astype(np.intp)
        used = np.flatnonzero(np.bincount(codes))
        places = np.zeros(len(self._names) + 1, np.uint32)
        places[used] = np.arange(len(used))
        texts = [*self._names, None]
        return [meaning(texts[code]) for code in used.tolist()], places[codes]

    def text(
        self, path: str, meaning: Callable[[Any], str | None] = lambda text: text
    ) -> pl.Series:
        def checked(text: str | None) -> str | None:
            if text and len(text) > MAX_ID_CHARACTERS:
                raise ValueError(path)
            return meaning(text)

        meanings, places = self.each(path, checked)
        return pl.Series(meanings, dtype=pl.String)[pl.Series(places)]

    def readings(self) -> Floats:
        """What the codec gave as plain numbers, (rows, READINGS). Other lines are left."""
        flat = self._flat
        readings = np.full((len(flat.ends), len(READINGS)), np.nan)
        keys = flat.open_values[:, 1].astype(np.int32)
        used = np.flatnonzero(np.bincount(keys)).tolist()
        for key, code in sorted((self._names[code], code) for code in used):
            if is_of_use(key):
                found = flat.open_values.take(np.flatnonzero(keys == code), axis=0)
                lines = found[:, 0].astype(np.intp)
                self._taken[lines[np.isnan(found[:, 2])]] = False
                values, which = np.unique(found[:, 2], return_inverse=True)
                meanings = np.array([from_codec({key: value}) for value in values.tolist()], float)
                readings[lines] = either(meanings[which], readings[lines])
        return readings[self._line]

    def leave(self, rows: NDArray[np.bool_]) -> None:
        """Leave the messages of these receptions to the general decoder."""
        self._taken[self._line[rows]] = False

    def uplinks(self, numbers: Mapping[str, Floats], others: Mapping[str, pl.Series]) -> Uplinks:
        """The records with these columns of the schema, of which `time` is among the numbers."""
        self.leave(others["device"].is_null().to_numpy())
        self._taken &= np.bincount(self._line, minlength=len(self._taken)) > 0
        given = dict(others)
        for name, values in numbers.items():
            column = pl.Series(values, nan_to_null=True)
            given[name] = column if name == "time" else measured(name, column)
        records = pl.DataFrame(
            [
                given[name].alias(name) if name in given else one.new_from_index(0, len(self._line))
                for name, one in _ABSENT.items()
            ]
        )
        kept = self._taken[self._line]
        ends = self._flat.ends
        starts = np.concatenate([[0], ends + 1])
        left = [
            (n, self._block[starts[n] : ends[n]]) for n in np.flatnonzero(~self._taken).tolist()
        ]
        return Uplinks(records if kept.all() else records.filter(kept), self._line[kept], left)
