"""Columns of text. Ids and names repeat, so work is done once for each different cell."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import polars as pl

from edgewarden.tables.writing import FORMULA_START

_ESCAPE = re.compile(f"^'(?='*{FORMULA_START})")
_CLEAN = r"[!-&(-~]([ -~]*[!-~])?"  # ASCII with no apostrophe in front, and no space at either end


def as_text(cells: pl.Series) -> pl.Series:
    """A column as strings. Ids that a data frame holds as floats lose their ".0"."""
    if cells.dtype.is_nested() or cells.dtype == pl.Object:
        return pl.Series(cells.name, dtype=pl.String).clear(len(cells))
    if cells.dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return cells.cast(pl.String, strict=False)


def translate(
    cells: pl.Series, meaning: Callable[[str], Any] = str, dtype: Any = pl.String, kept: str = ""
) -> pl.Series:
    """Apply a function to a column's text, without the spaces and escapes that saving adds.

    Text that matches `kept` means itself, so a column of nothing else needs no work in Python.

    >>> translate(pl.Series([" on", "", "off"]), lambda text: text == "on", pl.Boolean).to_list()
    [True, None, False]
    """
    cells = as_text(cells)
    distinct = cells.unique().drop_nulls()
    if meaning is str and not kept:
        kept = _CLEAN
    if kept and distinct.str.contains(f"^(?:{kept})$").all():
        return cells
    texts = (unicodedata.normalize("NFC", text).strip(" \t\n\0\xa0\ufeff") for text in distinct)
    texts = (_ESCAPE.sub("", text) for text in texts)
    meanings = pl.Series(cells.name, [meaning(text) if text else None for text in texts], dtype)
    if meanings.equals(distinct, check_dtypes=True):
        return cells
    return meanings.gather(cells.cast(pl.Enum(distinct)).to_physical())
