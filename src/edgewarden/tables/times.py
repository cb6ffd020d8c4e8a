"""Times as epoch seconds, from numbers, native types and text. A time with no zone is UTC."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from edgewarden.tables.dates import DateOrder, epoch_day
from edgewarden.tables.numbers import DecimalMark, parse_numbers
from edgewarden.tables.text import as_text

SERIAL_DAYS = "days since 1900"
# A spreadsheet's date without its format, here from 2009 to 2036. A log on its own clock does not
# start in this range and give seconds to five decimals.
_SERIAL = re.compile(r"4\d{4}(?:[.,](\d+))?")
_SERIAL_DECIMALS = 5
_SERIAL_EPOCH = 25_569
_DAY_S = 86_400
_ISO_8601 = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d")
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-4]):(?P<minute>[0-5]\d)(?::(?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])(?:\.?m\.?|\b))? ?(?P<zone>[a-z]{1,4})? ?"
    r"(?:(?P<sign>[-+])(?P<zone_h>\d\d?):?(?P<zone_min>\d\d)?)?(?: [a-z]{1,4}| \(.*\))?"
)
_PARTS = rf"^(?P<date>[^:]*?\d[^\d:]??)(?:(?:t|_|,? (?:at |- )?){_CLOCK})?$"
CLOCK_ALONE = rf"(?i)^\s*{_CLOCK}\s*$"
# Hours east of UTC. Names with several meanings, such as IST and CST, are left unread.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2}
_ZONES |= {"eet": 2, "eest": 3, "jst": 9, "aest": 10, "aedt": 11, "edt": -4, "est": -5}
_ZONES |= {"cdt": -5, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_UNITS_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_RUN_TOGETHER = (19700101000000, 21000101000000)  # as epoch milliseconds, these are past 2500


def parse_times(
    cells: pl.Series, order: DateOrder | None = None, mark: DecimalMark | None = ".", unit: str = ""
) -> pl.Series:
    """Read a column as Float64 seconds. What is not a time becomes null.

    Numbers are in `unit` if that is ms, us, ns or SERIAL_DAYS; otherwise their size tells.

    >>> times = pl.Series(["1970-01-02T01:00:00+01:00", "2 Jan 1970 12:01 AM", "1700000000123"])
    >>> parse_times(times).to_list()
    [86400.0, 86460.0, 1700000000.123]
    """
    if cells.dtype == pl.Date:
        return cells.to_physical().cast(pl.Float64) * _DAY_S
    if isinstance(cells.dtype, pl.Datetime | pl.Duration):
        return _seconds(cells.dt.cast_time_unit("us"))
    if cells.dtype.is_numeric():
        return _epoch_seconds(parse_numbers(cells), unit)
    cells = as_text(cells)
    first = str(cells.first(ignore_nulls=True))
    # Each spelling is tried on what the faster ones left.
    readers = [
        lambda rest: _utc_seconds(rest, first),
        lambda rest: _seconds(rest.str.to_datetime("%+", time_unit="us", strict=False)),
        lambda rest: _epoch_seconds(parse_numbers(rest, mark), unit),
        lambda rest: _written_seconds(rest, order),
    ]
    if not _ISO_8601.match(first):
        readers = readers[:1:-1] if ":" in first else readers[2:]
    seconds = readers[0](cells)
    for reader in readers[1:]:
        if seconds.null_count() == cells.null_count():
            break
        unread = (seconds.is_null() & cells.is_not_null()).arg_true()
        seconds = seconds.scatter(unread, reader(cells.gather(unread)))
    return seconds.alias(cells.name)


def are_serial_days(sample: Sequence[str]) -> bool:
    serials = [_SERIAL.fullmatch(cell) for cell in sample if cell]
    return all(serials) and any(len(s[1] or "") >= _SERIAL_DECIMALS for s in serials if s)


def lacks_zone(cell: str) -> bool:
    """Whether this is a time of day that may be local."""
    clock = re.search(rf"(?i){_CLOCK}$", cell.strip())
    return clock is not None and not (clock["zone"] or clock["sign"])


def written_dates(cells: pl.Series) -> list[str]:
    """The different dates in a column of text, without their times of day."""
    return _parts(cells.unique())["date"].drop_nulls().unique().to_list()


def _seconds(microseconds: pl.Series) -> pl.Series:
    # Polars would multiply by 1e-6, which does not give the float nearest to the time.
    seconds = microseconds.to_physical().to_numpy() / 1e6
    return pl.Series(microseconds.name, seconds, nan_to_null=True)


def _utc_seconds(cells: pl.Series, first: str) -> pl.Series:
    """ISO 8601 in UTC. Polars reads a format of fixed width twice as fast as one with fractions."""
    form = f"%Y-%m-%d{first[10]}%H:%M:"
    minute = cells.str.head(17).str.to_datetime(form, time_unit="us", strict=False, cache=False)
    rest = cells.str.slice(17).str.strip_suffix("Z" if first.endswith("Z") else "+00:00")
    second = rest.cast(pl.Float64, strict=False).to_numpy()
    microseconds = np.where((second >= 0) & (second < 61), np.floor(second * 1e6 + 1e-4), np.nan)
    return pl.Series((minute.to_physical().to_numpy() + microseconds) / 1e6, nan_to_null=True)


def _epoch_seconds(numbers: pl.Series, unit: str) -> pl.Series:
    # 1e11 s is the year 5138 and 1e11 ms is 1973, so the units' ranges do not meet.
    values = numbers.to_numpy()
    if not unit and numbers.is_between(*_RUN_TOGETHER).any():
        digits = numbers.cast(pl.Int64, strict=False).cast(pl.String)
        dated = _seconds(digits.str.to_datetime("%Y%m%d%H%M%S", time_unit="us", strict=False))
        values = dated.fill_null(numbers).to_numpy()
    if unit == SERIAL_DAYS:
        values, unit = ((values - _SERIAL_EPOCH) * _DAY_S * 1e3).round(), "ms"
    per_second = _UNITS_PER_SECOND.get(unit) or 1e3 ** sum(
        (values >= limit) * 1 for limit in (1e11, 1e14, 1e17)
    )
    return pl.Series(numbers.name, values / per_second, nan_to_null=True)


def _parts(cells: pl.Series) -> pl.DataFrame:
    text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return text.str.replace_all(r"\s{2,}", " ").str.extract_groups(_PARTS).struct.unnest()


def _written_seconds(cells: pl.Series, order: DateOrder | None) -> pl.Series:
    distinct = cells.drop_nulls().unique()
    parts = _parts(distinct)
    dates = parts["date"].drop_nulls().unique()
    days = pl.Series([epoch_day(text, order) for text in dates], dtype=pl.Float64)
    hour, minute, second, zone_h, zone_min = (
        pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_null(0)
        for name in ("hour", "minute", "second", "zone_h", "zone_min")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + (half == "p") * 12)
    east_min = (
        pl.when(pl.col("sign").is_null())
        .then(pl.col("zone").fill_null("z").replace_strict(_ZONES, default=None) * 60)
        .otherwise((zone_h * 60 + zone_min) * (1 - 2 * (pl.col("sign") == "-")))
    )
    day = pl.col("date").replace_strict(dates, days, default=None, return_dtype=pl.Float64)
    minutes = (day * 24 + hour) * 60 + minute - east_min
    nanoseconds = (second * 1e9).round().cast(pl.Int64)
    seconds = _seconds(parts.select(minutes * 60e6 + nanoseconds // 1000).to_series())
    return cells.replace_strict(distinct, seconds, default=None, return_dtype=pl.Float64)
