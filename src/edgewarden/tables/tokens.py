"""Compiled readers of the plainest numbers, times and names, for the scanners of large logs.

Each gives exactly what the general reader gives, or says that the text is not plain. The text is
passed twice: as bytes, and as the eight-byte word that starts at each byte.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.jit import device_function

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]
Ints = NDArray[np.int32]

MAX_NAMES = 1 << 14  # different names in one block; their table stays in the processor's cache
_SLOTS = 2 * MAX_NAMES
_EXACT = 1 << 53  # a whole number up to this, over a power of ten, rounds as a parser would
_POWERS = 10.0 ** np.arange(19)
_MIX = np.uint64(0x9E3779B97F4A7C15)
# NumPy integers, because Numba compiles a function again for each literal that it is given.
NOUGHT: Any = np.int64(0)
_CODES: Any = np.array(list(b"0-+.:TZ "), np.int64)
_ZERO, _MINUS, _PLUS, _POINT, _COLON, _T, _Z, _SPACE = _CODES
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])


def views(block: bytes) -> tuple[Bytes, Words]:
    """The two views of a block of at least eight bytes, which must end in a line end."""
    words: Words = np.ndarray(len(block) - 7, "<u8", block, strides=(1,))
    return np.frombuffer(block, np.uint8), words


def name_table() -> Ints:
    """An empty table for `name_code`. Row 0 counts the names, and row n has the span of name n."""
    return np.zeros((_SLOTS, 3), np.int32)


def spelt(block: bytes, names: Ints) -> list[bytes]:
    """The names of a table, in the order of their codes."""
    starts, ends = names[1 : names[0, 0] + 1, :2].T.tolist()
    return [block[start:end] for start, end in zip(starts, ends, strict=True)]


@device_function
def word_at(words: Words, start: int, end: int) -> np.uint64:
    """Up to eight bytes of text[start:end], with zeros after them."""
    inside = min(start, len(words) - 1)
    word = words[np.uint64(inside)] >> np.uint64(8 * (start - inside))
    if end - start < 8:
        word &= (np.uint64(1) << np.uint64(8 * (end - start))) - np.uint64(1)
    return np.uint64(word)


@device_function
def name_code(words: Words, start: int, end: int, names: Ints) -> int:
    """A number from 0 for each different text[start:end], or -1 if the table is full."""
    digest = np.uint64(end - start)
    for at in range(start, end, 8):
        digest = (digest ^ word_at(words, at, end)) * _MIX
    slot = int(np.int64(digest >> np.uint64(40))) & (_SLOTS - 1)
    while names[slot, 2]:
        row = int(names[slot, 2])
        shift = int(names[row, 0]) - start
        same = names[row, 1] - shift == end
        for at in range(start, end if same else start, 8):
            same &= word_at(words, at, end) == word_at(words, at + shift, end + shift)
        if same:
            return row - 1
        slot = (slot + 1) & (_SLOTS - 1)
    row = int(names[0, 0]) + 1
    if row > MAX_NAMES:
        return -1
    names[0, 0], names[slot, 2], names[row, 0], names[row, 1] = row, row, start, end
    return row - 1


@device_function
def digits_at(text: Bytes, at: int, value: int) -> tuple[int, int]:
    """Append a run of digits to a value. Returns it, and where the run ends."""
    while _ZERO <= text[np.uint64(at)] <= _ZERO + 9:
        value, at = value * 10 + int(np.int64(text[np.uint64(at)])) - _ZERO, at + 1
    return value, at


@device_function
def number_at(text: Bytes, start: int) -> tuple[float, int]:
    """A number such as -8.5 and its end, or `start` if there is none. Too many digits give NaN."""
    negative = text[start] == _MINUS
    first = start + int(negative)
    value, end = digits_at(text, first, NOUGHT)
    if end == first:
        return np.nan, start
    decimals = 0
    if text[end] == _POINT:
        value, after = digits_at(text, end + 1, value)
        decimals = after - end - 1
        end = after if decimals else end
    if end - first >= len(_POWERS) or value > _EXACT:
        return np.nan, end
    size = value / _POWERS[decimals] if decimals else float(value)
    return -size if negative else size, end


@device_function
def _field(text: Bytes, at: int, after: int) -> int:
    """Two digits that follow the byte `after`, or a number too large for any part of a time."""
    tens, ones = np.int64(text[at]) - _ZERO, np.int64(text[at + 1]) - _ZERO
    plain = text[at - 1] == after and 0 <= tens <= 9 and 0 <= ones <= 9
    return int(tens * 10 + ones) if plain else 99


@device_function
def microseconds_at(text: Bytes, start: int) -> tuple[float, int]:
    """An RFC 3339 time in epoch microseconds, and its end, which is `start` if there is none."""
    year, at = digits_at(text, start, NOUGHT)
    if at != start + 4 or start + 19 >= len(text) or not 1970 <= year < 2100:
        return np.nan, start
    month, day = _field(text, at + 1, _MINUS), _field(text, at + 4, _MINUS)
    hour = _field(text, at + 7, _SPACE if text[at + 6] == _SPACE else _T)
    minute, second = _field(text, at + 10, _COLON), _field(text, at + 13, _COLON)
    if not 1 <= month <= 12 or hour > 23 or minute > 59 or second > 59:
        return np.nan, start
    leap = year % 4 == 0
    if not 1 <= day <= _DAYS_BEFORE[month] - _DAYS_BEFORE[month - 1] + (leap and month == 2):
        return np.nan, start
    days = 365 * (year - 1970) + (year - 1969) // 4 + _DAYS_BEFORE[month - 1] + day - 1
    minutes = ((days + (leap and month > 2)) * 24 + hour) * 60 + minute
    fraction, at = 0.0, start + 19
    if text[at] == _POINT:
        digits, end = digits_at(text, at + 1, NOUGHT)
        if not 1 <= end - at - 1 <= 9:
            return np.nan, start
        fraction, at = float(int(digits * _POWERS[10 + at - end]) // 1000), end
    if text[at] == _Z:
        at += 1
    elif (text[at] == _PLUS or text[at] == _MINUS) and at + 6 < len(text):
        east_h, east_min = (
            _field(text, at + 1, int(np.int64(text[at]))),
            _field(text, at + 4, _COLON),
        )
        if east_h > 23 or east_min > 59:
            return np.nan, start
        minutes -= (east_h * 60 + east_min) * (1 if text[at] == _PLUS else -1)
        at += 6
    return (minutes * 60 + second) * 1e6 + fraction, at
