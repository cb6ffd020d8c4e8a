"""Files of JSON messages: one a line, in an array, or pretty-printed one after another."""

import codecs
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.readers.servers import Gathering, is_message
from edgewarden.errors import InputError
from edgewarden.sources import MAX_LINE_BYTES, Intake, Source
from edgewarden.tables import LINE
from edgewarden.tables.delimited import count_lines

# Small enough to stay in the processor's cache, and for one bad line to slow little else down.
BLOCK_BYTES = 1 << 18
BATCH_ROWS = 1 << 15
_LINES_SNIFFED = 50

_PREAMBLE = rb"\A(?:\s|//[^\n]*\n|```[^\n]*\n)*"
_STARTS_AS_JSON = re.compile(_PREAMBLE + rb"(?:\{|\[\s*[{\]])")
_SPANS_LINES = re.compile(_PREAMBLE + rb'(?:\[\s*[{\]]|\{\s*\n\s+")')


def is_json(source: Source) -> bool:
    if source.frame is not None:
        return False
    head = source.head().removeprefix(codecs.BOM_UTF8)
    lines = head.split(b"\n", _LINES_SNIFFED)[:_LINES_SNIFFED]
    return bool(_STARTS_AS_JSON.match(head)) or any(map(is_message, map(_object_on, lines)))


def read_json(source: Source, intake: Intake) -> Iterator[pl.DataFrame]:
    """Batches of records in the file's order, with LINE."""
    gathering = Gathering()
    spans_lines = _SPANS_LINES.match(source.head().removeprefix(codecs.BOM_UTF8))
    for messages in _objects(source) if spans_lines else _lines(source, gathering):
        for line, message in messages:
            if (cause := gathering.add(message, line)) is not None:
                intake.skip(cause, f"{source.name} line {line}")
        if len(gathering) >= BATCH_ROWS:
            yield _taken(gathering)
    if len(gathering):
        yield _taken(gathering)


def _taken(gathering: Gathering) -> pl.DataFrame:
    records, lines = gathering.take()
    return records.insert_column(records.width, lines.alias(LINE))


def _object_on(line: bytes) -> bytes:
    """A line without what a logger puts before a message, such as its topic, or a comma after."""
    return line[max(line.find(b"{"), 0) :].rstrip(b", \t\r")


def _lines(source: Source, gathering: Gathering) -> Iterator[list[tuple[int, bytes]]]:
    """Gather each block at once where it can be, and yield the lines of those where it cannot."""
    first = 1
    for block in source.blocks(BLOCK_BYTES):
        count = count_lines(block) + (not block.endswith(b"\n"))
        if gathering.add_lines(block, first, count):
            yield []
        else:
            lines = block.splitlines() if count == 1 else block.split(b"\n")
            yield [(at, _object_on(line)) for at, line in enumerate(lines, first) if line.strip()]
        first += count


def _objects(source: Source) -> Iterator[list[tuple[int, bytes]]]:
    """The outermost objects of a text with their lines, whatever lies between them."""
    line, rest = 1, b""
    for chunk in source.chunks(BLOCK_BYTES):
        text, done, found = rest + chunk, 0, []
        starts, ends = _outermost_braces(text)
        for start, end in zip(starts, ends, strict=False):
            line += text.count(b"\n", done, start)
            found.append((line, text[start : end + 1]))
            done = start
        keep = starts[-1] if len(starts) > len(ends) else len(text)
        line += text.count(b"\n", done, keep)
        rest = text[keep:]
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(
                f"{source.name} line {line}: this object is not closed within "
                f"{MAX_LINE_BYTES >> 20} MB, the limit for a message. Check its braces and quotes."
            )
        yield found
    if rest:
        yield [(line, rest)]


def _outermost_braces(text: bytes) -> tuple[list[int], list[int]]:
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    codes = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    braces = np.flatnonzero((codes == ord("{")) | (codes == ord("}")))
    braces = braces[np.searchsorted(quotes, braces) % 2 == 0]
    steps = np.where(codes[braces] == ord("{"), 1, -1)
    depth = np.cumsum(steps)
    depth -= np.minimum.accumulate(np.minimum(depth, 0))  # a stray } closes nothing
    before = np.concatenate([[0], depth[:-1]])[: len(depth)]
    return braces[(before == 0) & (steps == 1)].tolist(), braces[
        (before == 1) & (steps == -1)
    ].tolist()
