"""A sort by time that spills to disk, so that memory does not grow with the records."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import HOUR_S

BATCH_ROWS = 1 << 16
HELD_BYTES = 48 << 20  # records beyond this wait in a temporary file
PAGE_ROWS = 1 << 13  # the least that is read back from a file
NIGHT_HOURS = 5  # local clocks change before this hour, which one batch must show whole


class _Run(NamedTuple):
    """Records in time order, in memory or in a file."""

    records: pl.DataFrame | pl.LazyFrame
    hours: NDArray[np.float64]  # those that have records
    starts: NDArray[np.intp]  # the first row of each, and then the number of rows

    def between(self, hours: tuple[float, float]) -> pl.DataFrame:
        start, end = self.starts[self.hours.searchsorted(hours)].tolist()
        rows = self.records.slice(start, end - start)
        return rows.collect() if isinstance(rows, pl.LazyFrame) else rows


def by_time(records: pl.DataFrame) -> pl.DataFrame:
    """Sort records. Those of one time keep their order."""
    if records["time"].is_sorted():
        return records
    # NumPy's stable sort is close to linear on nearly sorted values, which these mostly are.
    return records.rechunk()[np.argsort(records["time"].to_numpy(), kind="stable")]


def _run(records: pl.DataFrame) -> _Run:
    hours = np.floor(records["time"].to_numpy() / HOUR_S)
    starts = np.flatnonzero(np.diff(hours, prepend=np.nan, append=np.nan))
    return _Run(records, hours[starts[:-1]], starts)


class Sorter:
    """Takes batches that are each in time order, and gives them back merged, in whole hours."""

    def __init__(self, in_memory: bool) -> None:
        self._in_memory = in_memory
        self._folder: TemporaryDirectory[str] | None = None
        self._spilled: list[_Run] = []
        self._held: list[pl.DataFrame] = []
        self._held_bytes = 0.0

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

    def add(self, batch: pl.DataFrame) -> None:
        self._held.append(batch)
        self._held_bytes += batch.estimated_size()
        if self._held_bytes > HELD_BYTES and not self._in_memory:
            self._folder = self._folder or TemporaryDirectory(prefix="edgewarden-")
            path = Path(self._folder.name, str(len(self._spilled)))
            records = pl.concat(self._held, how="diagonal", rechunk=True)
            self._held, self._held_bytes = [], 0
            records = by_time(records)
            records.write_ipc(path, record_batch_size=PAGE_ROWS)
            self._spilled.append(_run(records)._replace(records=pl.scan_ipc(path, glob=False)))

    def batches(self, whole_nights: bool = False) -> Iterator[pl.DataFrame]:
        runs, rows = [*self._spilled, *map(_run, self._held)], Counter[float]()
        for run in runs:
            rows.update(dict(zip(run.hours.tolist(), np.diff(run.starts).tolist(), strict=True)))
        cuts: list[float] = []
        waiting = 0
        for hour in sorted(rows):
            is_night = whole_nights and 0 < hour % 24 < NIGHT_HOURS
            if not cuts or (waiting >= BATCH_ROWS and not is_night):
                cuts.append(hour)
                waiting = 0
            waiting += rows[hour]
        for first, end in pairwise([*cuts, np.inf]):
            within = (run for run in runs if run.hours[0] < end and run.hours[-1] >= first)
            yield by_time(pl.concat([run.between((first, end)) for run in within], how="diagonal"))
