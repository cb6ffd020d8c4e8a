"""The records of a JSON file: one a line, pretty-printed, in an array, or in a wrapper's list."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from edgewarden.sources import MAX_LINE_BYTES, Source

BLOCK_BYTES = 1 << 18  # stays in the processor's cache, and one bad line slows little else down
SAMPLE_OBJECTS = 100
NOT_JSON = "not valid JSON"

_STARTS_AS_JSON = re.compile(rb"(?:\xef\xbb\xbf|\s|//[^\n]*\n|```[^\n]*\n)*(?:\{|\[\s*[{\]])")
# A brace with the indentation that follows it, or with its first key. Records of one depth open
# alike, which is how the next one is found after a wrapper or a cut record. A key's value is none.
_OPENING = re.compile(r'\{(?<!:\{)(?<!: \{)(?:\s*\n[ \t]*"|\s*"[^"\n]*")')
_SIBLING = re.compile(r"[\s,\[\]]*(?=\{)")
_REST_OF_LINE = re.compile(r"[ \t,]*[\r\n]")
_NOT_A_NUMBER = re.compile(rb'":\s*(?:NaN|-?Infinity)')
_DECODER = json.JSONDecoder()


class JsonLayout(NamedTuple):
    """How a file holds its records."""

    score: int  # of its best record
    openings: frozenset[str]  # empty if each record has a line of its own


def starts_as_json(head: bytes) -> bool:
    return bool(_STARTS_AS_JSON.match(head))


def without_nan(text: bytes) -> bytes:
    """Python writes NaN and Infinity, which are not JSON."""
    return _NOT_A_NUMBER.sub(b'":null', text)


def fields_of(text: bytes) -> dict[str, Any] | None:
    """A decoded object, or None if the text is not one."""
    try:
        return msgspec.json.decode(without_nan(text), type=dict[str, Any])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def find_json_layout(head: bytes, score: Callable[[dict[str, Any]], int]) -> JsonLayout:
    """Take as records the objects that `score` likes best, wherever they are nested."""
    text, found = head.decode(errors="replace"), []
    for opening in islice(_OPENING.finditer(text), SAMPLE_OBJECTS):
        if decoded := _object_at(text, opening.start()):
            fields, end = decoded
            alone = "\n" not in text[opening.start() : end] and _REST_OF_LINE.match(text, end)
            found.append((score(fields), opening[0], bool(alone)))
    best = max((points for points, *_ in found), default=0)
    records = [(opening, alone) for points, opening, alone in found if 2 * points > best]
    on_lines = 2 * sum(alone for _, alone in records) >= len(records)
    return JsonLayout(best, frozenset(() if on_lines else (opening for opening, _ in records)))


def _object_at(text: str, start: int) -> tuple[Any, int] | None:
    """The JSON that starts here and where it ends, or None if it is not valid."""
    try:
        return _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None


def json_records(source: Source, layout: JsonLayout) -> Iterator[tuple[int, bytes]]:
    """The line and the text of each record, valid or not."""
    if layout.openings:
        yield from _nested_records(source, layout.openings)
        return
    first = 1
    for block in source.blocks(BLOCK_BYTES):
        yield from line_records(block, first)
        first += block.count(b"\n")


def line_records(block: bytes, first: int) -> Iterator[tuple[int, bytes]]:
    """Lines without what a logger puts before an object, such as its topic, or a comma after."""
    for number, line in enumerate(block.split(b"\n"), first):
        if text := line[max(line.find(b"{"), 0) :].rstrip(b"[], \t\r"):
            yield number, text


def _nested_records(source: Source, openings: frozenset[str]) -> Iterator[tuple[int, bytes]]:
    opening = re.compile(f"(?={'|'.join(map(re.escape, openings))})")
    chunks = codecs.iterdecode(source.chunks(BLOCK_BYTES), "utf-8", "replace")
    text, at, line, after_record = "", 0, 1, False
    while True:
        while len(text) - at < 2 * MAX_LINE_BYTES and (chunk := next(chunks, "")):
            text, at = text[at:] + chunk, 0
        limit = at + MAX_LINE_BYTES
        sibling = _SIBLING.match(text, at) if after_record else None
        found = sibling or opening.search(text, at, limit + BLOCK_BYTES)
        if not found and limit >= len(text):
            return
        start = found.end() if found else limit
        line += text.count("\n", at, start)
        decoded = found and _object_at(text, start)
        # A cut record is passed on as its brace alone, and the next one is looked for inside it.
        at, after_record = decoded[1] if decoded else start + bool(found), bool(decoded)
        if found:
            yield line, text[start:at].encode()
            line += text.count("\n", start, at)
