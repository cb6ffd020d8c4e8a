"""What a table is kept in: delimited text, a workbook, JSON, Parquet or a data frame."""

import codecs
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import polars as pl

from edgewarden.errors import InputError
from edgewarden.sources import Intake, Source
from edgewarden.tables.columns import LINE
from edgewarden.tables.delimited import MAX_COLUMNS, SAMPLE_ROWS, Score, find_layout, read_rows
from edgewarden.tables.faults import Faults, UnsuitableError
from edgewarden.tables.json_records import (
    NOT_JSON,
    JsonLayout,
    fields_of,
    find_json_layout,
    json_records,
    starts_as_json,
)
from edgewarden.tables.text import as_text
from edgewarden.tables.workbooks import OLD_EXCEL, ZIP, sheets_as_csv

BATCH_ROWS = 1 << 16
JSON_BATCH_ROWS = 1 << 14  # a decoded row takes about 1 KB
BLOCK_BYTES = 4 << 20
MAX_PACKED_PARQUET_BYTES = 512 << 20
MIN_JSON_COLUMNS = 2  # one wanted key, such as "name", may be in any JSON


class Container(NamedTuple):
    """Cells under a header, not yet understood."""

    names: list[str]
    samples: list[list[str]]  # the first cells of each column, as text
    # Given the position of each role, and the roles that are likely to be plain numbers: batches
    # of those columns under their roles, and LINE.
    frames: Callable[[Mapping[str, int], Collection[str], Faults], Iterator[pl.DataFrame]]
    row_word: str = "line"  # what LINE counts
    separator: str = ""


def open_container(source: Source, score: Score, unnamed: Sequence[str]) -> Container:
    """Recognise a table by its first bytes. `score` says how good a header some names make."""
    if source.frame is not None:
        return _typed(source.name, source.frame.lazy())
    head = source.head()
    if head.startswith(b"PAR1"):
        if source.path and not source.packed:
            return _typed(source.name, pl.scan_parquet(source.path, glob=False))
        return _typed(source.name, pl.scan_parquet(source.read(MAX_PACKED_PARQUET_BYTES)))
    if head.startswith((ZIP, OLD_EXCEL)):
        sheets = (
            _delimited(text, partial(list, [text]), score, unnamed)
            for text in sheets_as_csv(source)
        )
        return max(sheets, key=lambda sheet: (score(sheet.names), sum(map(len, sheet.samples))))
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{source.name} is UTF-16 text. Save it as UTF-8.")
    if not head.strip():
        raise UnsuitableError(f"{source.name} is empty.")
    if b"\0" in head.partition(b"\n")[0]:
        raise UnsuitableError(f"{source.name} is not text, Parquet or an Excel workbook.")
    if layout := json_table_layout(head, score):
        return _json(source, layout)
    return _delimited(head, partial(source.blocks, BLOCK_BYTES), score, unnamed)


def json_table_layout(head: bytes, score: Score) -> JsonLayout | None:
    """How JSON keeps objects whose keys are the wanted columns, if it does."""
    if not starts_as_json(head):
        return None
    layout = find_json_layout(head, lambda fields: score(list(_scalars(fields))))
    return layout if layout.score >= MIN_JSON_COLUMNS else None


def _delimited(
    head: bytes, blocks: Callable[[], Iterable[bytes]], score: Score, unnamed: Sequence[str]
) -> Container:
    layout = find_layout(head, score, unnamed)
    frames = partial(read_rows, blocks, layout)
    return Container(layout.names, layout.samples, frames, separator=layout.separator)


def _typed(name: str, table: pl.LazyFrame) -> Container:
    def collect(query: pl.LazyFrame) -> pl.DataFrame:
        try:
            return query.collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{name} is a damaged Parquet file: {cause}.") from error

    def frames(positions: Mapping[str, int], *_: object) -> Iterator[pl.DataFrame]:
        wanted = table.select(pl.nth(at).alias(role) for role, at in positions.items())
        start = 0
        while (batch := collect(wanted.slice(start, BATCH_ROWS))).height:
            yield batch.with_columns((pl.int_range(pl.len()) + start + 1).alias(LINE))
            start += batch.height

    head = collect(table.head(SAMPLE_ROWS))
    return Container(head.columns, [_sample(cells) for cells in head], frames, "row")


def _json(source: Source, layout: JsonLayout) -> Container:
    """Objects as rows. Naming the columns takes a pass, because rows may leave out empty keys."""

    def rows(faults: Faults) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, text in json_records(source, layout):
            if row := fields_of(text):
                yield line, _scalars(row)
            else:
                faults.add(NOT_JSON, line)

    def frames(positions: Mapping[str, int], _: object, faults: Faults) -> Iterator[pl.DataFrame]:
        remaining = rows(faults)
        while batch := list(islice(remaining, JSON_BATCH_ROWS)):
            lines, objects = zip(*batch, strict=True)
            columns = {role: _json_column(objects, names[at]) for role, at in positions.items()}
            yield pl.DataFrame({**columns, LINE: lines})

    keys: dict[str, Any] = {}
    faults = Faults(Intake(), f"{source.name} line")
    for _, row in rows(faults):
        faults.good_rows += 1
        keys |= row if len(keys) < MAX_COLUMNS else {}
    names = list(keys)[:MAX_COLUMNS]
    head = [row for _, row in islice(rows(faults), SAMPLE_ROWS)]
    return Container(names, [_sample(_json_column(head, name)) for name in names], frames)


def _scalars(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: cell for key, cell in fields.items() if not isinstance(cell, dict | list)}


def _json_column(rows: Iterable[dict[str, Any]], key: str) -> pl.Series:
    """Numbers stay numbers, so that no decimal mark is looked for in them."""
    cells = [row.get(key) for row in rows]
    types = set(map(type, cells)) - {type(None)}
    if float in types and types <= {int, float}:
        return pl.Series(cells, dtype=pl.Float64, strict=False)
    if types != {str}:
        cells = [None if cell is None else str(cell).removesuffix(".0") for cell in cells]
    return pl.Series(cells, dtype=pl.String)


def _sample(cells: pl.Series) -> list[str]:
    return as_text(cells).fill_null("").to_list()
