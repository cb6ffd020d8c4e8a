"""Columns of text. Ids and names repeat, so work is done once for each different cell."""

from collections.abc import Callable
from typing import Any

import polars as pl

from edgewarden.tables.writing import FORMULA_START


def as_text(cells: pl.Series) -> pl.Series:
    """A column as strings. Ids that a data frame holds as floats lose their ".0"."""
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        return pl.Series(cells.name, dtype=pl.String).clear(len(cells))
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String, strict=False)


def coded(cells: pl.Series) -> pl.Series:
    """A column as an Enum of its own different cells."""
    if isinstance(cells.dtype, pl.Enum):
        return cells
    cells = as_text(cells)
    return cells.cast(pl.Enum(cells.unique().drop_nulls()))


def spellings(cells: pl.Series) -> pl.Series:
    """The different cells of a coded column, in the order of their codes."""
    assert isinstance(cells.dtype, pl.Enum)
    return cells.dtype.categories


def translate(
    cells: pl.Series, meaning: Callable[[str], Any], dtype: Any, *, kept: str | None = None
) -> pl.Series:
    """Apply a function to a column's text. Null, and text that matches `kept`, stay.

    >>> translate(pl.Series(["on", None, "off"]), lambda text: text == "on", pl.Boolean).to_list()
    [True, None, False]
    """
    cells = coded(cells)
    texts = spellings(cells)
    if kept is None:
        return _recoded(cells, pl.Series(list(map(meaning, texts.to_list())), dtype=dtype))
    others = (~texts.str.contains(kept)).arg_true()
    meanings = pl.Series(list(map(meaning, texts[others].to_list())), dtype=dtype)
    return _recoded(cells, texts.clone().scatter(others, meanings))


def tidy(cells: pl.Series) -> pl.Series:
    """Coded text without the spaces, escapes and ways of composing accents that saving adds."""
    cells = coded(cells)
    texts = spellings(cells)
    if not texts.str.contains(r"^$|^[ ']| $|[^ -~]").any():
        return cells
    plain = texts.str.normalize("NFC").str.strip_chars(" \t\n\0\xa0\ufeff")
    return _recoded(
        cells, coded(plain.str.replace(f"^'('*{FORMULA_START})", "$1").replace("", None))
    )


def _recoded(cells: pl.Series, meanings: pl.Series) -> pl.Series:
    return meanings.alias(cells.name)[cells.to_physical().cast(pl.UInt32)]
