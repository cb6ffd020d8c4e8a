"""Calendar dates in their many spellings, and which of day and month comes first."""

import re
from collections.abc import Collection
from datetime import date
from itertools import pairwise
from typing import Literal

DateOrder = Literal["dmy", "mdy"]
ORDERS: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first"}

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_YEAR_FIRST = re.compile(r"(\d{4})\D{1,2}(\d\d?)\D{1,2}(\d\d?)\D?|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ] ?(\d\d?)[-/. ] ?(\d{4}|\d\d)")
_MONTH_NAME = re.compile(rf"\b({'|'.join(_MONTHS)})[a-z]*")
_EPOCH = date(1970, 1, 1).toordinal()
# Two-digit years up to this one are in the 2000s, as in POSIX.
_LAST_SHORT_YEAR = 68
# Read the wrong way round, neighbouring days lie a month apart. A longer gap tells no more.
_MONTH_DAYS = 31
# A few dates that are only valid the other way round are typing errors, not another order.
_OUTVOTED = 10


def epoch_day(text: str, order: DateOrder | None) -> int | None:
    """Days since 1970, or None for what is not a date or needs an order that is not given.

    >>> [epoch_day(text, "dmy") for text in ("1970-01-03", "3/1/70", "Sat, 3 Jan 1970")]
    [2, 2, 2]
    """
    text = text.lower()
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day = (part for part in found.groups() if part)
    elif found := _YEAR_LAST.fullmatch(text):
        first, second, year = found.groups()
        if order is None and int(first) != int(second):
            return None
        day, month = (first, second) if order == "dmy" else (second, first)
    elif (found := _MONTH_NAME.search(text)) and len(parts := re.findall(r"\d{1,4}", text)) == 2:
        month = str(_MONTHS.index(found[1]) + 1)
        day, year = sorted(parts, key=lambda part: len(part) == 4)
    else:
        return None
    century = 0 if len(year) > 2 else 2000 if int(year) <= _LAST_SHORT_YEAR else 1900
    try:
        return date(century + int(year), int(month), int(day)).toordinal() - _EPOCH
    except ValueError:
        return None


def needs_order(text: str) -> bool:
    """Whether the date means different things, or nothing, when day and month change places."""
    return epoch_day(text, "dmy") != epoch_day(text, "mdy")


def proven_order(dates: Collection[str]) -> DateOrder | None:
    """The order under which these dates exist: 23/01/2024 has its day first."""
    invalid = {order: sum(epoch_day(text, order) is None for text in dates) for order in ORDERS}
    best, worst = sorted(ORDERS, key=invalid.__getitem__)
    return best if invalid[best] * _OUTVOTED < invalid[worst] else None


def continuous_order(dates: Collection[str]) -> DateOrder | None:
    """The order under which these dates clearly lie closer together, if both are possible."""
    gaps = {}
    for order in ORDERS:
        days = [day for text in dates if (day := epoch_day(text, order)) is not None]
        if len(days) < sum(map(needs_order, dates)):
            return None
        gaps[order] = sum(min(b - a, _MONTH_DAYS) for a, b in pairwise(sorted(days)))
    best, worst = sorted(ORDERS, key=gaps.__getitem__)
    return best if gaps[best] * 2 < gaps[worst] else None
