"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable
from typing import Literal

import polars as pl

from edgewarden.tables.text import as_text

DecimalMark = Literal[".", ",", "either"]

# Cells that say "no value", which is no fault.
BLANKS = ("", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "nat", "\\n")

# 1,234 and 1.234 are the only spellings that need the rest of the file to be understood.
AMBIGUOUS = r"^-?[1-9]\d{0,2}[.,]\d{3}$"
_PROVES: dict[DecimalMark, re.Pattern[str]] = {
    ",": re.compile(r"(^|\D)0,\d|\d{4},\d|\d,(\d\d?|\d{4,})(?!\d)|\.\d{3}[.,]\d"),
    ".": re.compile(r"(^|\D)0\.\d|\d{4}\.\d|\d\.(\d\d?|\d{4,})(?!\d)|,\d{3}[.,]\d"),
}
_GROUPED_BY_POINTS = re.compile(r"\.\d{3}\.")
_UNIT = r"(?:dbm?|[km]?hz|m?v|m?s|m|%|px|b|bytes|°?[cf])$"


def decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The decimal mark that these cells prove, if any.

    >>> decimal_mark(["12", "1.234", "-8,5"]), decimal_mark(["1,234"])
    (',', None)
    """
    text = "\n".join(cells)
    if "," not in text and not _GROUPED_BY_POINTS.search(text):
        return "." if "." in text else None
    commas, points = (len(_PROVES[mark].findall(text)) for mark in _PROVES)
    return None if commas == points else "," if commas > points else "."


def mark_of_whole_numbers(cells: Iterable[str]) -> DecimalMark | None:
    """In a counter, the comma of 31,786 can only part thousands, whatever other columns do."""
    for found in re.finditer(f"(?m){AMBIGUOUS}", "\n".join(cells)):
        if not found[0].endswith("000"):
            return "." if "," in found[0] else ","
    return None


def parse_numbers(cells: pl.Series, mark: DecimalMark | None = ".") -> pl.Series:
    """Read a column as Float64. What is not a finite number becomes null.

    >>> parse_numbers(pl.Series(["-8,5", "1.234,5", "69 dBm", "n/a"]), ",").to_list()
    [-8.5, 1234.5, 69.0, None]
    """
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null):
        numbers = cells.cast(pl.Float64)
    else:
        cells = as_text(cells)
        numbers = cells.cast(pl.Float64, strict=False)
        if mark == "," or numbers.null_count() > cells.null_count():
            numbers = _formatted(cells, numbers, mark)
    unreal = (numbers >= math.inf) | (numbers <= -math.inf)  # Polars orders NaN above all
    return numbers.set(unreal, None) if unreal.any() else numbers


def _formatted(cells: pl.Series, plain: pl.Series, mark: DecimalMark | None) -> pl.Series:
    """Add to the `plain` numbers those with separators, units or another way to be negative."""
    doubtful = plain.is_null()
    if mark == ",":
        doubtful |= cells.str.contains(".", literal=True)
    spellings = cells.filter(doubtful).drop_nulls().unique()
    if spellings.is_empty():
        return plain
    text = pl.col("text")
    tidy = (
        text.str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace_all(r"[\s'\u2019]", "")
        .str.replace(r"[\u2212\u2013]", "-")
        .str.replace(_UNIT, "")
        .str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")
    )
    ambiguous = text.str.contains(AMBIGUOUS)
    commas_group = text.str.contains(r"^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$")
    points_group = text.str.contains(r"^-?[1-9]\d{0,2}(\.\d{3})+(,\d*)?$")
    number = (
        pl.when(commas_group & (~ambiguous | (mark == ".")))
        .then(text.str.replace_all(",", "", literal=True))
        .when(points_group & (~ambiguous | (mark == ",")))
        .then(text.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
        .when(ambiguous & (mark is None))
        .then(text)
        .otherwise(text.str.replace(",", ".", literal=True))
    )
    values = spellings.to_frame("text").select(tidy).select(number.cast(pl.Float64, strict=False))
    return cells.replace_strict(
        spellings, values.to_series(), default=plain, return_dtype=pl.Float64
    )
