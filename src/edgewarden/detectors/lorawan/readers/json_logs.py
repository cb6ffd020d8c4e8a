"""Files of JSON messages: one a line, in an array, or pretty-printed one after another."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.readers.merging import in_order_of
from edgewarden.detectors.lorawan.readers.servers import Gathering, is_message
from edgewarden.errors import InputError
from edgewarden.sources import MAX_LINE_BYTES, Intake, Source
from edgewarden.tables import LINE
from edgewarden.tables.delimited import SCAN_BYTES, count_lines
from edgewarden.tables.parallel import in_parallel

# Small enough to stay in the processor's cache, and for one bad line to slow little else down.
BLOCK_BYTES = 1 << 18
SCANNED_BLOCK_BYTES = 3 << 20
BATCH_ROWS = 1 << 15
_LINES_SNIFFED = 50
_SHORTEST_MEAN_LINE = 64  # the scanner keeps a row for each line, even an empty one

_CHIRPSTACK_KEYS = {b'"deviceInfo"': 4, b'"devEUI"': 3}
_PREAMBLE = rb"\A(?:\s|//[^\n]*\n|```[^\n]*\n)*"
_STARTS_AS_JSON = re.compile(_PREAMBLE + rb"(?:\{|\[\s*[{\]])")
_SPANS_LINES = re.compile(_PREAMBLE + rb'(?:\[\s*[{\]]|\{[ \t]*[\r\n]\s*")')


Messages = list[tuple[int, bytes]]  # each with its line


class _Block(NamedTuple):
    text: bytes
    first_line: int
    lines: int


class _Piece(NamedTuple):
    """A stretch of a file: the records that the scanner made, and what is still to be decoded."""

    scanned: pl.DataFrame | None
    messages: Messages


def is_json(source: Source) -> bool:
    if source.frame is not None:
        return False
    head = source.head().removeprefix(codecs.BOM_UTF8)
    lines = (line for line in head.split(b"\n", _LINES_SNIFFED)[:_LINES_SNIFFED] if b"{" in line)
    return bool(_STARTS_AS_JSON.match(head)) or any(map(is_message, map(_object_on, lines)))


def read_json(sources: Iterable[Source], intake: Intake) -> Iterator[pl.DataFrame]:
    """Batches of records in the order of the files, with LINE."""
    gathering = Gathering()
    scanned: list[pl.DataFrame] = []
    for source in sources:
        for records, messages in _pieces(source, gathering):
            scanned += [] if records is None else [records]
            for line, message in messages:
                if (cause := gathering.add(message, line)) is not None:
                    intake.skip(cause, f"{source.name} line {line}")
            if len(gathering) + sum(map(len, scanned)) >= BATCH_ROWS:
                yield _together(gathering, scanned)
                scanned = []
    yield _together(gathering, scanned)


def _pieces(source: Source, gathering: Gathering) -> Iterator[_Piece]:
    head = source.head().removeprefix(codecs.BOM_UTF8)
    if _SPANS_LINES.match(head):
        return (_Piece(None, messages) for messages in _objects(source))
    for key, version in _CHIRPSTACK_KEYS.items():
        if key in head:
            return in_parallel(partial(_scanned, version), _blocks(source, SCANNED_BLOCK_BYTES))
    return (
        _Piece(None, [] if gathering.add_lines(*block) else _messages(block))
        for block in _blocks(source, BLOCK_BYTES)
    )


def _together(gathering: Gathering, scanned: list[pl.DataFrame]) -> pl.DataFrame:
    records, lines = gathering.take()
    records = records.hstack([lines.alias(LINE)])
    return in_order_of(LINE, pl.concat([records, *scanned])) if scanned else records


def _object_on(line: bytes) -> bytes:
    """A line without what a logger puts before a message, such as its topic, or a comma after."""
    return line[max(line.find(b"{"), 0) :].rstrip(b", \t\r")


def _blocks(source: Source, size: int) -> Iterator[_Block]:
    first = 1
    for raw in source.blocks(size):
        text = raw if raw.endswith(b"\n") else b"\n".join(raw.splitlines()) + b"\n"
        block = _Block(text, first, count_lines(text))
        yield block
        first += block.lines


def _messages(block: _Block, lines: Iterable[tuple[int, bytes]] | None = None) -> Messages:
    """What may be a message on each of these lines of a block, or of all its lines."""
    lines = enumerate(block.text.split(b"\n")) if lines is None else lines
    return [(block.first_line + at, _object_on(line)) for at, line in lines if line.strip()]


def _scanned(version: int, block: _Block) -> _Piece:
    is_large = block.first_line > 1 or len(block.text) >= SCAN_BYTES
    if is_large and len(block.text) >= block.lines * _SHORTEST_MEAN_LINE:
        from edgewarden.detectors.lorawan.readers.servers.chirpstack_columns import read_uplinks

        if uplinks := read_uplinks(block.text, block.lines, version):
            lines = pl.Series(LINE, uplinks.lines + block.first_line)
            return _Piece(uplinks.records.hstack([lines]), _messages(block, uplinks.others))
    return _Piece(None, _messages(block))


def _objects(source: Source) -> Iterator[Messages]:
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
