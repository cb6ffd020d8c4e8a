"""Finds the power lines in a log and converts their numbers.

A log has millions of lines but few *shapes*: what is left of a line without its digits. The
kernel hashes each line's shape while it collects the numbers. The first line of a new shape is
matched against the patterns below, which say what each number means, and every later line of
that shape is converted without leaving the kernel.
"""

import re
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.records import EXTRA_COUNTERS, STATES
from edgewarden.jit import kernel


class Kind(IntEnum):
    """The lines of a simple-energest block come last, in the order they are printed."""

    OTHER = 0
    GARBLED = 1
    POWERTRACE = 2
    POWERTRACE_NO_TAIL = 3
    ONE_LINE = 4
    SUMMARY = 5
    TOTAL = 6
    CPU = 7
    LPM = 8
    DEEP_LPM = 9
    RADIO_TX = 10
    RADIO_RX = 11


class Stamp(IntEnum):
    """How a line gives its time."""

    NONE = 0
    MICROSECONDS = 1
    UNKNOWN_UNIT = 2
    DATED = 3


# The rows of what `Scanner.scan` returns. `line` counts from 0, `date` is YYYYMMDD, and `mote`
# is -1 on a line with no prefix.
FIELDS = (
    *("kind", "stamped", "mote", "line", "date", "stamp", "clock", "address", "seqno"),
    *("seconds", "total", *STATES, *EXTRA_COUNTERS),
)
ROW = {name: row for row, name in enumerate(FIELDS)}
_LINE, _UNUSED = ROW["line"], len(FIELDS)
_CONSTANTS = 3  # kind, stamped and mote start from a value that the shape fixes

_MOST_NUMBERS = 40
_MOST_DIGITS = 16  # float64 holds such a number exactly, up to Unix time in microseconds
_SLOTS = 1024  # the table of shapes starts again when half full
LONGEST_LINE = 1024  # a Powertrace line is under 300 bytes with every counter at its largest


def _numbers(*names: str) -> str:
    return "".join(rf" +(?P<{name}>\d+)" for name in names)


_TIME = r"(?:(?:(?P<hour>\d+):)?(?P<minute>\d+):)?(?P<second>\d+)[.,](?P<fraction>\d+)"
_PREFIXES = [
    (stamp, re.compile(r"\ufeff? *" + pattern, re.ASCII | re.IGNORECASE))
    for stamp, pattern in [
        (Stamp.MICROSECONDS, rf"{_TIME} +ID: ?(?P<mote>\d+) "),
        (Stamp.UNKNOWN_UNIT, r"(?P<stamp>\d+) +ID: ?(?P<mote>\d+) "),
        # A terminal's 12:34:56 is not mote 34.
        (Stamp.MICROSECONDS, r"(?!\d\d?:\d\d:\d\d\b)(?P<stamp>\d+):(?P<mote>\d+):"),
        (
            Stamp.UNKNOWN_UNIT,
            r"(?P<stamp>\d+) +(?:node-)?(?P<mote>\d+) (?= *(?:\[|\d+ +P |Energest))",
        ),
        (Stamp.NONE, r"ID: ?(?P<mote>\d+) "),
        (
            Stamp.DATED,
            rf"\[(?P<year>\d+)-(?P<month>\d+)-(?P<day>\d+) +{_TIME}\] +\w+:[a-z_-]+\.(?P<mote>\d+):"
            r" +\S+ +< +b(?=['\"].*['\"] *$)",
        ),
    ]
]
_POWERTRACE = (
    r"(?<!\S)(?P<clock>\d+) +P +(?P<address_high>\d+)\.(?P<address_low>\d+)"
    + _numbers("seqno", "all_cpu", "all_lpm", "all_transmit", "all_listen")
    + rf" +\d+{_numbers('all_idle_listen', *STATES)} +\d+{_numbers('idle_listen')}"
)
_SHARE = r" *: *(?P<{}>\d+)/ *(?P<total>\d+) +\(.*\)"
_BODIES = [
    (kind, re.compile(pattern + r"['\"]? *$", re.ASCII))
    for kind, pattern in [
        (Kind.POWERTRACE, _POWERTRACE + r" +\(.*\)"),
        (Kind.POWERTRACE_NO_TAIL, _POWERTRACE),
        (Kind.ONE_LINE, "Energest:" + _numbers("seqno", *STATES)),
        (Kind.SUMMARY, r"--- Period summary #(?P<seqno>\d+) +\((?P<seconds>\d+) seconds\)"),
        (Kind.TOTAL, r"Total time *: *(?P<total>\d+)"),
        (Kind.CPU, "CPU" + _SHARE.format("cpu")),
        (Kind.DEEP_LPM, "Deep LPM" + _SHARE.format("lpm")),
        (Kind.LPM, "LPM" + _SHARE.format("lpm")),
        (Kind.RADIO_TX, "Radio Tx" + _SHARE.format("transmit")),
        (Kind.RADIO_RX, "Radio Rx" + _SHARE.format("listen")),
    ]
]
_MEANT_AS_POWER = re.compile(r"\d +P( |$)|Energest: *\d|\(radio ")
_SECOND_PREFIX = re.compile(r"\d:\d+:|ID: ?\d")  # the next line, run into a cut one
_PARTS = {  # numbers that add up to one field
    "year": ("date", 1e4),
    "month": ("date", 1e2),
    "day": ("date", 1.0),
    "hour": ("stamp", 3600e6),
    "minute": ("stamp", 60e6),
    "second": ("stamp", 1e6),
    "address_high": ("address", 256.0),
    "address_low": ("address", 1.0),
}
_BLANK = re.compile(r"\s|\x1b\[[0-9;]*m")  # Contiki-NG can colour its lines
_DIGITS = re.compile(r"[0-9]+")


class Scanner:
    """Converts blocks of whole lines, and remembers the shapes it has met."""

    def __init__(self) -> None:
        self._shapes = np.zeros(_SLOTS, np.int64)
        self._constants = np.zeros((_SLOTS, _CONSTANTS))
        self._rows = np.zeros((_SLOTS, _MOST_NUMBERS), np.uint8)
        self._weights = np.zeros((_SLOTS, _MOST_NUMBERS))
        self._known = 0

    def scan(self, block: bytes) -> tuple[NDArray[np.float64], int]:
        """One column of `FIELDS` for each power line or garbled one, and the count of lines."""
        text = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
        found = np.empty((len(FIELDS) + 1, np.count_nonzero(text == _NEWLINE)))
        numbers = np.empty(_MOST_NUMBERS + 1)
        tables = (self._shapes, self._constants, self._rows, self._weights)
        start = line = count = 0
        while True:
            start, end, line, count, shape, slot = _convert(
                text, start, line, count, numbers, found, *tables
            )
            if start == len(text):
                return found[:-1, :count], line
            if self._known == _SLOTS // 2:
                self._shapes[:], self._known = 0, 0
            else:
                self._learn(block[start:end], shape, slot)

    def _learn(self, line: bytes, shape: int, slot: int) -> None:
        text = line[:LONGEST_LINE].decode(errors="replace")
        kind, stamp, matches = _match(_BLANK.sub(lambda blank: " " * len(blank[0]), text))
        converted = list(_DIGITS.finditer(text.partition("(r")[0]))
        if len(line) > LONGEST_LINE or len(converted) > _MOST_NUMBERS:
            kind, matches = Kind.GARBLED, []
        if any(len(number[0]) > _MOST_DIGITS for number in converted):
            kind, matches = Kind.GARBLED, []
        position = {number.start(): index for index, number in enumerate(converted)}
        self._rows[slot] = _UNUSED
        mote = -1
        for match in matches:
            for name, digits in match.groupdict().items():
                if digits is None:
                    continue
                field, weight = _PARTS.get(name, (name, 1.0))
                if name == "fraction":
                    field, weight = "stamp", 10.0 ** (6 - len(digits))
                if name == "mote":
                    mote = 0
                if (index := position.get(match.start(name))) is None:
                    kind = Kind.GARBLED
                    continue
                self._rows[slot, index], self._weights[slot, index] = ROW[field], weight
        self._shapes[slot], self._constants[slot] = shape, (kind, stamp, mote)
        self._known += 1


def _match(text: str) -> tuple[Kind, Stamp, list[re.Match[str]]]:
    stamp, prefix = next(
        ((stamp, found) for stamp, pattern in _PREFIXES if (found := pattern.match(text))),
        (Stamp.NONE, None),
    )
    start = prefix.end() if prefix else 0
    message = " " * start + text[start:]
    for kind, pattern in _BODIES:
        if body := pattern.search(message):
            if prefix and _SECOND_PREFIX.search(message, start, body.start()):
                return Kind.GARBLED, stamp, []
            return kind, stamp, [prefix, body] if prefix else [body]
    return Kind.GARBLED if _MEANT_AS_POWER.search(text) else Kind.OTHER, stamp, []


_NEWLINE, _SPACE, _ZERO, _POINT, _COMMA, _CLOSE = b"\n 0.,)"
_TAIL, _MARKER, _ENERGEST = (int.from_bytes(word) for word in (b"(r", b" P", b"gest"))
_MIXER = 0x100000001B3  # the 64-bit FNV prime


@kernel
def _convert(
    text: NDArray[np.uint8],
    start: int,
    line: int,
    count: int,
    numbers: NDArray[np.float64],
    found: NDArray[np.float64],
    shapes: NDArray[np.int64],
    constants: NDArray[np.float64],
    rows: NDArray[np.uint8],
    weights: NDArray[np.float64],
) -> tuple[int, int, int, int, int, int]:
    """Converts lines until the text ends or a line has a new shape. The text ends in a newline."""
    while start < len(text):
        at, shape, recent, taken, wanted = start, 1, 0, 0, False
        byte = _byte(text, at)
        while byte != _NEWLINE:
            if 0 <= byte - _ZERO <= 9:
                value, first = 0, at
                while 0 <= byte - _ZERO <= 9:
                    value, at = value * 10 + byte - _ZERO, at + 1
                    byte = _byte(text, at)
                numbers[taken] = value
                taken = min(taken + 1, _MOST_NUMBERS)
                # After a point, the count of digits is the number's scale.
                scaled = (recent & 0xFF) == _POINT or (recent & 0xFF) == _COMMA
                digits = at - first if scaled or at - first > _MOST_DIGITS else 0
                shape, recent = (shape ^ (digits + 1) << 8) * _MIXER, _ZERO
                continue
            shape, recent = (shape ^ byte) * _MIXER, (recent << 8 | byte) & 0xFFFFFFFF
            wanted |= (recent & 0xFFFF) == _MARKER or recent == _ENERGEST
            at += 1
            if (recent & 0xFFFF) == _TAIL:
                # Powertrace's percentages overflow. Only the end matters: is the line whole?
                while _byte(text, at) != _NEWLINE:
                    at += 1
                last = at - 1
                while _byte(text, last) <= _SPACE:
                    last -= 1
                ending = _byte(text, last) + (256 if _byte(text, last - 1) == _CLOSE else 0)
                shape, wanted = (shape ^ ending) * _MIXER, True
            byte = _byte(text, at)
        if wanted:
            shape = shape << 2 | (3 if at - start > LONGEST_LINE else 1)
            slot = shape >> 40 & _SLOTS - 1
            while shapes[slot] != shape:
                if shapes[slot] == 0:
                    return start, at, line, count, shape, slot
                slot = slot + 1 & _SLOTS - 1
            if constants[slot, 0] != 0:
                for row in range(_UNUSED):
                    found[row, count] = constants[slot, row] if row < _CONSTANTS else 0.0
                found[_LINE, count] = line
                for index in range(taken):
                    found[rows[slot, index], count] += numbers[index] * weights[slot, index]
                count += 1
        start, line = at + 1, line + 1
    return start, start, line, count, 0, 0


@kernel
def _byte(text: NDArray[np.uint8], at: int) -> Any:
    return np.int64(text[np.uint64(at)])  # an unsigned index spares the test for a negative one
