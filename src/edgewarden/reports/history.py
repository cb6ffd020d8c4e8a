"""Records rolled up over steps of time, for the gateway's history and for a report's alike.

A table of roll-ups has `id`, `part`, `time` (the start of a step) and a column for each measure.
A mean has its weight beside it, so two tables can be merged, or their steps made longer.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from edgewarden.detectors.display import Measure, Series
from edgewarden.text import counted

# Records are rolled up in bulk, since Polars takes as long for one as for a thousand.
PIECE_ROWS, WAITING_BATCHES = 15_000, 500
ACTIVITY_BARS = 48


class Rollups:
    """Keeps each series in pieces, since merging a large table takes several times its memory."""

    def __init__(self, series: Sequence[Series]) -> None:
        self.steps = {each: each.step_s for each in series}
        self._pieces: dict[Series, list[pl.DataFrame]] = {each: [] for each in series}
        self._waiting: list[pl.DataFrame] = []
        self._waiting_rows = 0

    def add(self, measurements: pl.DataFrame) -> None:
        self._waiting.append(measurements)
        self._waiting_rows += len(measurements)
        if self._waiting_rows > PIECE_ROWS or len(self._waiting) > WAITING_BATCHES:
            self.pieces()

    def pieces(self) -> dict[Series, list[pl.DataFrame]]:
        """One id and step may have a row in several of them."""
        waiting, self._waiting, self._waiting_rows = self._waiting, [], 0
        records = pl.concat(waiting, how="diagonal_relaxed") if waiting else pl.DataFrame()
        for some in records.iter_slices(2 * PIECE_ROWS):
            for series, pieces in self._pieces.items():
                small = [pieces.pop()] if pieces and len(pieces[-1]) < PIECE_ROWS else []
                rows: list[pl.DataFrame | pl.LazyFrame] = [*small, _measured(series, some.lazy())]
                pieces.append(merge(series, rows, self.steps[series]))
        return self._pieces

    def tables(self) -> dict[Series, pl.DataFrame]:
        """Each series that has any records, as one table."""
        for series, pieces in self.pieces().items():
            if pieces:
                pieces[:] = [merge(series, pieces, self.steps[series])]
        return {series: pieces[0] for series, pieces in self._pieces.items() if pieces}

    @property
    def size(self) -> int:
        return sum(len(piece) for pieces in self._pieces.values() for piece in pieces)


def _weight(measure: Measure) -> str:
    return f"{measure.quantity.column} weight"


def columns_of(series: Series) -> list[str]:
    means = (_weight(measure) for measure in series.measures if measure.value is not None)
    return [*(measure.quantity.column for measure in series.measures), *means]


def _measured(series: Series, measurements: pl.LazyFrame) -> pl.LazyFrame:
    """Each record as a roll-up of one."""
    columns = {}
    for measure in series.measures:
        weight = measure.weight.cast(pl.Float64).fill_null(0)
        if measure.value is None:
            columns[measure.quantity.column] = weight
        else:
            columns[measure.quantity.column] = measure.value.cast(pl.Float64)
            columns[_weight(measure)] = weight
    counts = pl.any_horizontal(measure.weight.cast(pl.Float64) > 0 for measure in series.measures)
    rows = measurements.select("time", id=series.kind, part=series.part, counts=counts, **columns)
    return (
        rows.filter("counts", pl.col("time").abs() < 2**53)
        .drop("counts")
        .drop_nulls(["id", "part"])
    )


def merge(
    series: Series, tables: Iterable[pl.DataFrame | pl.LazyFrame], step_s: int
) -> pl.DataFrame:
    """One row for each id, part and step."""
    sums, means = [], []
    for measure in series.measures:
        value = pl.col(measure.quantity.column)
        if measure.value is None:
            sums.append(value.sum())
        else:
            weight = pl.col(_weight(measure))
            sums += [(value * weight).fill_nan(None).sum(), (weight * value.is_finite()).sum()]
            means.append((value / weight).fill_nan(None))
    return (
        pl.concat((table.lazy() for table in tables), how="diagonal_relaxed")
        .cast({pl.Float32: pl.Float64})
        .group_by("id", "part", (pl.col("time") // step_s * step_s).cast(pl.Int64))
        .agg(sums)
        .with_columns(means)
        .cast({pl.Float64: pl.Float32})
        .collect()
    )


def series_json(series: Series, table: pl.DataFrame, step_s: int) -> dict[str, Any]:
    peers = None
    if series.peers and len(table):
        medians = table.group_by("time").agg(pl.col(columns_of(series)).median())
        one = medians.with_columns(id=pl.lit(""), part=pl.lit(""))
        label = f"Median of {counted(table['id'].n_unique(), series.peers)}"
        peers = _members_json(series, one, step_s)[""] | {"label": label, "step_s": step_s}
    return {
        "kind": series.kind,
        "label": series.label,
        "parts": series.parts,
        "step_s": step_s,
        "measures": [{"quantity": m.quantity, "is_rate": m.value is None} for m in series.measures],
        "peers": peers,
        "members": _members_json(series, table, step_s),
    }


def _members_json(series: Series, table: pl.DataFrame, step_s: int) -> dict[str, dict[str, Any]]:
    """Each id's roll-ups as columns, with time as a count of steps from its first."""
    columns = [((pl.col("time") - pl.col("first")) // step_s).alias("step")]
    columns += [pl.col("part")] if series.parts else []
    for measure in series.measures:
        value = pl.col(measure.quantity.column).cast(pl.Float64).round(measure.quantity.digits)
        is_whole = measure.value is None or not measure.quantity.digits
        columns.append(value.cast(pl.Int64, strict=False) if is_whole else value)
    rows = table.sort("time", "part").with_columns(first=pl.col("time").min().over("id"))
    members = rows.select("id", "first", *columns).group_by("id", "first").all().sort("id")
    return {
        member.pop("id"): {"first": member.pop("first"), "columns": member}
        for member in members.iter_rows(named=True)
    }


def activity_json(
    series: Series, table: pl.DataFrame, now: float, step_s: int, bars: int = ACTIVITY_BARS
) -> dict[str, dict[str, Any]]:
    """Each id's records in each of the last steps, with None before its first."""
    current, activity = int(now // step_s * step_s), {}
    rows = table.select("id", "time", series.measures[0].quantity.column).rows_by_key("id")
    for id, pairs in rows.items():
        counts = dict(pairs)
        first, last = min(counts), current if current in counts else current - step_s
        times = range(last - (bars - 1) * step_s, last + 1, step_s)
        values = [round(counts.get(time, 0)) if time >= first else None for time in times]
        activity[id] = {"values": values, "span_s": bars * step_s}
    return activity
