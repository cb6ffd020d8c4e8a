"""How a table writes each of its columns, as its first rows show."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from edgewarden.tables.columns import Column, unit_of
from edgewarden.tables.numbers import AMBIGUOUS, DecimalMark, decimal_mark
from edgewarden.tables.times import SERIAL_DAYS

_RFC_3339 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
_PLAIN_NUMBER = re.compile(r"[\d.]+")
_SECONDS = re.compile(r"\d+(?:[.,]\d{3})*(?:[.,]\d+)?")  # but not a date such as 23.01.24
# A spreadsheet's date without its format: days since 1900, here from 2009 to 2036. A log on its
# own clock does not start in this range and give seconds to five decimals.
_SERIAL = re.compile(r"4\d{4}(?:[.,](\d+))?")
_SERIAL_DECIMALS = 5


class Habit(NamedTuple):
    plain: str  # "number" or "time" if the cells are likely to be that as they stand, or "text"
    mark: DecimalMark | None = "."
    unit: str = ""  # of a time


def habits(
    columns: Sequence[Column],
    names: Mapping[str, str],
    samples: Mapping[str, list[str]],
    separator: str,
) -> dict[str, Habit]:
    numbers = (samples[c.role] for c in columns if c.holds in ("number", "whole"))
    times = chain.from_iterable(samples[c.role] for c in columns if c.holds == "time")
    shown = decimal_mark(chain(*numbers, filter(_SECONDS.fullmatch, times)))
    # Between semicolons a lone comma is a decimal mark, and so is a lone point.
    mark = shown or ("either" if separator == ";" else None)
    return {c.role: _habit(c, names[c.role], samples[c.role], mark) for c in columns}


def _habit(column: Column, name: str, sample: list[str], mark: DecimalMark | None) -> Habit:
    if column.holds == "text":
        return Habit("text")
    if column.holds == "whole":
        mark = _mark_of_whole_numbers(sample) or mark
    plain = "text" if mark == "," else "number"
    if column.holds != "time":
        return Habit(plain, mark)
    first = next(filter(None, sample), "")
    if _RFC_3339.match(first):
        return Habit("time")
    unit = unit_of(name) or (
        SERIAL_DAYS if _SERIAL.fullmatch(first) and _are_serial(sample) else ""
    )
    return Habit(plain if _PLAIN_NUMBER.fullmatch(first) else "text", mark, unit)


def _mark_of_whole_numbers(sample: list[str]) -> DecimalMark | None:
    """In a counter, the comma of 31,786 can only part thousands, whatever other columns do."""
    for found in re.finditer(f"(?m){AMBIGUOUS}", "\n".join(sample)):
        if not found[0].endswith("000"):
            return "." if "," in found[0] else ","
    return None


def _are_serial(sample: list[str]) -> bool:
    serials = [_SERIAL.fullmatch(cell) for cell in sample if cell]
    return all(serials) and any(len(s[1] or "") >= _SERIAL_DECIMALS for s in serials if s)
