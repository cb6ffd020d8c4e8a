"""Delimited text: finding the header and separator, and setting aside lines that do not fit."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from edgewarden.tables.columns import LINE
from edgewarden.tables.faults import Faults
from edgewarden.tables.parallel import in_parallel

SEPARATORS = ",;\t|"
HEAD_BYTES = 1 << 16
MAX_TITLE_LINES = 50
MAX_COLUMNS = 4096
SAMPLE_ROWS = 200
# A quote that is still open this many lines later belongs to a cut line, not to a long cell.
MAX_CELL_LINES = 20

_QUOTED = re.compile(rb'"[^"\n]*"')
_TOTALS = re.compile(rb'(?i)\W*(grand )?(totals?|sum|average|mean):?"?\s*[,;\t|]')
_NUMBER = re.compile(r"\s*-?[\d.,]*\s*")

Score = Callable[[Sequence[str]], int]


class Layout(NamedTuple):
    """How a text holds its table."""

    separator: str
    names: list[str]
    header_line: int  # 0 if the names are not in the text
    header: bytes  # as written
    width: int  # cells in a row, which may end in empty ones that have no name
    samples: list[list[str]]  # the first cells of each column


def find_layout(head: bytes, score: Score, unnamed: Sequence[str]) -> Layout:
    """Take as the header the line and separator that `score` likes best, then the widest."""
    lines = _unix(head[:HEAD_BYTES].removeprefix(codecs.BOM_UTF8)).decode(errors="replace")
    texts = lines.split("\n")[: MAX_TITLE_LINES + SAMPLE_ROWS]
    (header_line, separator, names), best_rank = (0, ",", [""]), (0, 0)
    for mark in SEPARATORS:
        for index, line in enumerate(texts[:MAX_TITLE_LINES]):
            if mark != "," and mark not in line:
                continue
            cells = [cell.strip() for cell in _cells([line], mark)[0] or ()]
            named = len(cells) - cells.count("")
            # Rows of data are no wider than their header, so they need not be scored.
            is_data = index >= 3 and named <= best_rank[1] and any(map(_NUMBER.fullmatch, cells))
            if not is_data and (rank := (score(cells[:MAX_COLUMNS]), named)) > best_rank:
                (header_line, separator, names), best_rank = (index + 1, mark, cells), rank
    if 0 < len(unnamed) <= len(names) and all(map(_NUMBER.fullmatch, names[: len(unnamed)])):
        header_line, names = 0, list(unnamed)
    names = [name.removeprefix("#").strip() for name in names]
    while names and not names[-1]:
        names.pop()
    rows = [_cells([line], separator)[0] or [] for line in texts[header_line:][:SAMPLE_ROWS]]
    rows = [row for row in rows if len(row) >= len(names)]
    widths = Counter(
        len(row) for row in rows if not (header_line and "".join(row[len(names) :]).strip())
    )
    width = widths.most_common(1)[0][0] if widths else len(names)
    header = texts[header_line - 1].encode() + b"\n" if header_line else b"\0\n"
    samples = list(map(list, zip(*rows, strict=False))) or [[] for _ in names]
    return Layout(separator, names, header_line, header, width, samples)


def read_rows(
    blocks: Callable[[], Iterable[bytes]],
    layout: Layout,
    positions: Mapping[str, int],
    numeric: Collection[str],
    faults: Faults,
) -> Iterator[pl.DataFrame]:
    """The wanted columns of each block, and LINE. `numeric` ones are floats if all can be."""

    def parse_if_regular(body: bytes) -> tuple[bytes, int, pl.DataFrame | None]:
        is_regular = _is_regular(body, layout, rows := count_lines(body))
        return body, rows, _parse(body, layout, positions, numeric) if is_regular else None

    first_line = layout.header_line + 1
    for body, rows, frame in in_parallel(parse_if_regular, _bodies(blocks(), layout.header_line)):
        lines: Any = np.arange(first_line, first_line + rows)
        if frame is None or frame.height != rows:
            repaired, lines = _repair(body, first_line, layout, faults)
            frame = _parse(repaired, layout, positions, numeric) if lines else None
        if frame is not None:
            yield frame.hstack([pl.Series(LINE, lines)])
        first_line += rows


def count_lines(block: bytes) -> int:
    """The line ends in a block, counted ten times faster than `bytes.count` does."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _unix(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _cells(lines: Sequence[str], separator: str) -> tuple[list[str] | None, int]:
    """The first row in these lines and how many it takes, or None if a quote is left open."""
    if '"' not in lines[0]:
        return lines[0].split(separator), 1
    texts = (line + "\n" for line in lines)
    reader = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num
    except csv.Error:
        return None, 1


def _bodies(blocks: Iterable[bytes], header_line: int) -> Iterator[bytes]:
    """Blocks of whole rows below the header. A row with an open quote waits for the next block."""
    above, carried = header_line, b""
    for raw in blocks:
        *titles, block = (carried + _unix(raw)).split(b"\n", above)
        above, carried = above - len(titles), b""
        block += b"\n" if block[-1:] not in b"\n" else b""
        if b'"' in block and block.count(b'"') % 2:
            tail = block.rsplit(b"\n", MAX_CELL_LINES)[-MAX_CELL_LINES:]
            opens = [index for index, line in enumerate(tail) if line.count(b'"') % 2]
            carried = b"\n".join(tail[opens[0] :]) if opens else b""
        if not above and len(block) > len(carried):
            yield block[: len(block) - len(carried)]
    if carried:
        yield carried


def _is_regular(block: bytes, layout: Layout, rows: int) -> bool:
    """Whether each line is one whole row. Polars would fill a cut row with nulls, unasked."""
    marks = f'{layout.separator}\n"'.encode()
    skeleton = block.translate(None, bytes(byte for byte in range(256) if byte not in marks))
    if b'"' in skeleton and f'{layout.separator} "'.encode() not in block:
        skeleton = _QUOTED.sub(b"", skeleton.replace(b'""', b""))
    return (
        layout.width > 1
        and skeleton == f"{layout.separator * (layout.width - 1)}\n".encode() * rows
        and not _TOTALS.match(block, block.rfind(b"\n", 0, -1) + 1)
        and layout.header not in block
    )


def _repair(
    block: bytes, first_line: int, layout: Layout, faults: Faults
) -> tuple[bytes, list[int]]:
    """Write a block again as regular rows, and give the line on which each began."""
    separator, named, header = layout.separator, len(layout.names), layout.header.decode()
    lines = block.decode(errors="replace").split("\n")
    last = next((i for i in reversed(range(len(lines))) if lines[i].strip(f' "{separator}')), 0)
    repaired, kept, taken = io.StringIO(), [], 0
    writer = csv.writer(repaired, delimiter=separator, lineterminator="\n")
    for index, line in enumerate(lines):
        is_header = (line + "\n").lstrip("\ufeff") == header  # files joined end to end
        if index < taken or is_header or not line.strip(f' \t"`{separator}'):
            continue
        cells, used = _cells(lines[index : index + MAX_CELL_LINES], separator)
        if index == last and _TOTALS.match(line.encode()):
            faults.add("a row of totals", first_line + index)
        elif cells is None:
            faults.add("a quote that is not closed", first_line + index)
        elif len(cells) < named or any(map(str.strip, cells[layout.width :])):
            amount = "fewer" if len(cells) < named else "more"
            faults.add(f"{amount} cells than the table has columns", first_line + index)
        else:
            writer.writerow((cells + [""] * layout.width)[: layout.width])
            kept.append(first_line + index)
            taken = index + used
    return repaired.getvalue().encode(), kept


def _parse(
    block: bytes, layout: Layout, positions: Mapping[str, int], numeric: Collection[str]
) -> pl.DataFrame | None:
    floats = {positions[role] for role in numeric}
    try:
        frame = pl.read_csv(
            block,
            has_header=False,
            separator=layout.separator,
            schema={str(i): pl.Float64 if i in floats else pl.String for i in range(layout.width)},
            columns=sorted(set(positions.values())),
            encoding="utf8" if block.isascii() else "utf8-lossy",
        )
    except pl.exceptions.PolarsError:
        return _parse(block, layout, positions, ()) if numeric else None
    return pl.DataFrame([frame[str(at)].alias(role) for role, at in positions.items()])
