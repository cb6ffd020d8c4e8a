"""One compiled pass over JSON lines that picks out some paths as columns, and makes no objects.

It takes only lines that are valid JSON and hold the expected type at every wanted path. The
others are marked, for the general decoder to read or to refuse.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from edgewarden.jit import device_function, kernel
from edgewarden.tables.tokens import (
    NOUGHT,
    Bytes,
    Ints,
    Words,
    microseconds_at,
    name_code,
    name_table,
    number_at,
    spelt,
    views,
    word_at,
)

Floats = NDArray[np.float64]

# What a path holds. ITEMS is a list of objects; OPEN an object whose keys are not known before.
# The value of TEXT is a code into `names`, that of BASE64 a length without the padding.
OBJECT, ITEMS, OPEN, NUMBER, BOOLEAN, TEXT, TIME, BASE64 = range(8)
MAX_DEPTH = 16

_FIRST_CHILD, _SIBLING, _KIND, _IN_ITEM, _LENGTH, _SPELLING = range(6)  # the table of paths
_KEY_WORDS = 3
_UNWANTED, _INSIDE_OPEN = -1, -2
_QUOTE, _BACKSLASH, _NEWLINE, _COLON, _COMMA, _EQUALS = b'"\\\n:,='
_BRACE, _BRACKET, _PLUS, _SMALL_E, _SMALL_N = b"{[+en"
_CLOSES = ord("}") - ord("{")  # also from [ to ]
_ONES, _HIGHS = np.uint64(0x0101010101010101), np.uint64(0x8080808080808080)
_TRUE, _FALSE, _NULL = (
    np.uint64(int.from_bytes(w, "little")) for w in (b"true", b"false", b"null")
)
_ESCAPES = np.isin(np.arange(256), list(b'"\\/bfnrtu'))
_BLANKS = np.isin(np.arange(256), list(b" \t\r"))


class Flat(NamedTuple):
    """A block's wanted values, NaN where a line lacks them."""

    ends: NDArray[np.int64]  # of each line
    plain: NDArray[np.bool_]  # per line; values from other lines mean nothing
    columns: dict[str, Floats]  # per line, or per item for paths under the ITEMS path
    item_lines: NDArray[np.intp]
    open_values: Floats  # a row per key at any depth of OPEN: line, name, number if directly in it
    names: list[bytes]  # as written, with their escapes


def flatten(block: bytes, lines: int, paths: Mapping[str, int]) -> Flat:
    """Scan a block of whole lines. `paths` are dotted, parents first, with keys up to 24 bytes."""
    order = ["", *paths]
    table = np.zeros((len(order), _SPELLING + _KEY_WORDS), np.int64)
    for index, (path, kind) in enumerate(paths.items(), 1):
        above, _, key = path.rpartition(".")
        parent = order.index(above)
        in_item = table[parent, _IN_ITEM] or table[parent, _KIND] == ITEMS
        spelling = np.frombuffer(key.encode().ljust(8 * _KEY_WORDS, b"\0"), "<i8")
        table[index] = 0, table[parent, _FIRST_CHILD], kind, in_item, len(key), *spelling
        table[parent, _FIRST_CHILD] = index
    # Lines come first, then items. What is never written to takes no memory.
    values = np.empty((lines + len(block) // 64, len(order)))
    open_values = np.empty((len(block) // 16, 3))
    ends, plain, names = np.empty(lines, np.int64), np.empty(lines, bool), name_table()
    used = np.array([lines, 0])
    stack = np.empty((MAX_DEPTH, 2), np.int64)
    _flatten(*views(block), table, values, open_values, used, names, stack, ends, plain)
    by_path = values[: used[0]].T.copy()
    columns = {
        path: by_path[index, lines:] if table[index, _IN_ITEM] else by_path[index, :lines]
        for index, path in enumerate(paths, 1)
    }
    item_lines = by_path[0, lines:].astype(np.intp)
    return Flat(ends, plain, columns, item_lines, open_values[: used[1]], spelt(block, names))


@device_function
def _string_end(text: Bytes, words: Words, at: int) -> int:
    """The place of the quote that closes a string, or of the byte that spoils it."""
    while True:
        word = word_at(words, at, at + 8)
        quotes, slashes = word ^ (_ONES * np.uint64(_QUOTE)), word ^ (_ONES * np.uint64(_BACKSLASH))
        # The high bit is set in the first byte that is a quote, a backslash or a control code.
        found = (quotes - _ONES) | (slashes - _ONES) | (word - _ONES * np.uint64(0x20))
        found &= ~word & _HIGHS
        if not found:
            at += 8
            continue
        at += int(np.int64(trailing_zeros(found))) >> 3  # type: ignore[call-arg]
        if text[at] != _BACKSLASH or not _ESCAPES[text[at + 1]]:
            return at
        at += 2


@device_function
def _past_blanks(text: Bytes, at: int) -> int:
    while _BLANKS[text[np.uint64(at)]]:
        at += 1
    return at


@device_function
def _child(words: Words, start: int, end: int, parent: int, table: NDArray[np.int64]) -> int:
    head, node = np.int64(word_at(words, start, end)), int(table[parent, _FIRST_CHILD])
    while node:
        if table[node, _SPELLING] == head and table[node, _LENGTH] == end - start:
            at, column = start + 8, _SPELLING + 1
            while at < end and table[node, column] == np.int64(word_at(words, at, end)):
                at, column = at + 8, column + 1
            if at >= end:
                return node
        node = int(table[node, _SIBLING])
    return _UNWANTED


@device_function
def _scalar(text: Bytes, words: Words, start: int, kind: int, names: Ints) -> tuple[float, int]:
    """A value if it is of this kind, else NaN, and its end, or -1 if it is not valid JSON."""
    value = np.nan
    if text[start] == _QUOTE:
        end = _string_end(text, words, start + 1)
        if kind == TEXT:
            code = name_code(words, start + 1, end, names)
            value = code if code >= 0 else np.nan
        elif kind == TIME:
            microseconds, after = microseconds_at(text, start + 1)
            value = microseconds / 1e6 if after == end else np.nan
        elif kind == BASE64:
            last = start + 1
            while last < end and text[last] != _EQUALS and text[last] != _BACKSLASH:
                last += 1
            value = last - start - 1 if text[last] != _BACKSLASH else np.nan
        return value, end + 1 if text[end] == _QUOTE else -1
    number, end = number_at(text, start)
    if end > start:
        if text[end] | 0x20 == _SMALL_E:
            exponent = end + 1 + int(text[end + 1] == _PLUS)
            number, end = np.nan, number_at(text, exponent)[1]
            end = end if end > exponent else -1
        return number if kind == NUMBER else np.nan, end
    truth = word_at(words, start, start + 4) == _TRUE
    if truth or word_at(words, start, start + 5) == _FALSE:
        return 1.0 * truth if kind == BOOLEAN else np.nan, start + 5 - int(truth)
    return np.nan, start + 4 if word_at(words, start, start + 4) == _NULL else -1


@device_function
def _line(
    text: Bytes,
    words: Words,
    at: int,
    line: int,
    table: NDArray[np.int64],
    values: Floats,
    open_values: Floats,
    used: NDArray[np.int64],
    names: Ints,
    stack: NDArray[np.int64],  # of each open bracket: its path, and the byte that closes it
) -> int:
    """Read one line. Returns where it ends, or -1 if it is not plain."""
    depth = node = item = NOUGHT
    while True:
        at = _past_blanks(text, at)
        kind = table[node, _KIND] if node >= 0 else NOUGHT + NUMBER
        row = item if node >= 0 and table[node, _IN_ITEM] else line
        opens = text[at] == _BRACE or text[at] == _BRACKET
        is_item = kind == ITEMS and stack[depth - 1, 0] == node
        if opens:
            wanted = _BRACKET if kind == ITEMS and not is_item else _BRACE
            if depth == MAX_DEPTH or (node >= 0 and (kind > OPEN or text[at] != wanted)):
                return -1
            value, stack[depth, 0], stack[depth, 1] = 1.0, node, text[at] + _CLOSES
            depth, at = depth + 1, _past_blanks(text, at + 1)
        else:
            # A null time or codec is as good as none. A null number is not an omitted zero.
            may_lack = node < 0 or (text[at] == _SMALL_N and kind in (TIME, OPEN))
            value, at = _scalar(text, words, at, kind, names)
            if at < 0 or (np.isnan(value) and not may_lack):
                return -1
            if node == _INSIDE_OPEN and stack[depth - 1, 0] >= 0:
                open_values[used[1] - 1, 2] = value
        if is_item:
            if used[0] == len(values):
                return -1
            item, used[0] = used[0], used[0] + 1
            for index in range(len(table)):
                values[item, index] = np.nan if index else line
        elif node >= 0:
            if not np.isnan(values[row, node]):  # a key given twice
                return -1
            values[row, node] = value
        if not opens or text[at] == stack[depth - 1, 1]:
            at = _past_blanks(text, at)
            while depth and text[at] == stack[depth - 1, 1]:
                depth, at = depth - 1, _past_blanks(text, at + 1)
            if depth == 0 or text[at] != _COMMA:
                return at if depth == 0 and text[at] == _NEWLINE else -1
            at = _past_blanks(text, at + 1)
        node = stack[depth - 1, 0]
        if stack[depth - 1, 1] == _BRACE + _CLOSES:
            if text[at] != _QUOTE:
                return -1
            start, end = at + 1, _string_end(text, words, at + 1)
            at = _past_blanks(text, end + 1) if text[end] == _QUOTE else end
            if text[at] != _COLON:
                return -1
            at += 1
            if node == _INSIDE_OPEN or (node >= 0 and table[node, _KIND] == OPEN):
                node, code = _INSIDE_OPEN, name_code(words, start, end, names)
                if code < 0 or used[1] == len(open_values):
                    return -1
                open_values[used[1], 0], open_values[used[1], 1] = line, code
                open_values[used[1], 2] = np.nan
                used[1] += 1
            elif node >= 0:
                node = _child(words, start, end, node, table)


@kernel
def _flatten(
    text: Bytes,
    words: Words,
    table: NDArray[np.int64],
    values: Floats,
    open_values: Floats,
    used: NDArray[np.int64],
    names: Ints,
    stack: NDArray[np.int64],
    ends: NDArray[np.int64],
    plain: NDArray[np.bool_],
) -> None:
    at = NOUGHT
    for line in range(len(ends)):
        for index in range(len(table)):
            values[line, index] = np.nan
        end = _line(text, words, at, line, table, values, open_values, used, names, stack)
        plain[line] = end >= 0
        at = max(at, end)
        while text[at] != _NEWLINE:
            at += 1
        ends[line], at = at, at + 1
