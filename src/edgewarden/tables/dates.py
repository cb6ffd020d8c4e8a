"""Calendar dates in their many spellings, and which of day and month comes first."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from itertools import pairwise
from typing import Literal

DateOrder = Literal["dmy", "mdy"]
ORDERS: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first"}

_FORMATS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%b %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
_ORDERED_FORMATS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}
_PART = re.compile(r"\d+|(?<![a-z])(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)")
_EPOCH = date(1970, 1, 1).toordinal()
# Read the wrong way round, neighbouring days lie a month apart. A longer gap tells no more.
_MONTH_DAYS = 31
# A few dates that are only valid the other way round are typing errors, not another order.
_OUTVOTED = 10


@lru_cache(maxsize=4096)
def epoch_day(text: str, order: DateOrder | None) -> int | None:
    """Days since 1970, or None for what is not a date or needs an order that is not given.

    >>> [epoch_day(text, "dmy") for text in ("1970-01-03", "3/1/70", "Sat, 3 Jan 1970")]
    [2, 2, 2]
    """
    if order is None:
        return None if needs_order(text) else epoch_day(text, "dmy")
    parts = " ".join(_PART.findall(text.lower()))
    for form in (*_ORDERED_FORMATS[order], *_FORMATS):
        with suppress(ValueError):
            return datetime.strptime(parts, form).toordinal() - _EPOCH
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
