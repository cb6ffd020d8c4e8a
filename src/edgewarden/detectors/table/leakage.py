"""Columns that give the answer away, or that will mean something else in tomorrow's rows."""

import re

import polars as pl

from edgewarden.detectors.table.encoding import category

AN_ID, A_TIME, A_LABEL, CONSTANT = "an id", "a time", "a second label", "constant"

_ID_NAME = re.compile(
    r"(.* )?(id|uid|uuid|guid|mac|eui|ip|addr|address|serial)"
    r"|index|idx|row|no|unnamed 0|device|node|mote|host|(device|node|host) ?(name|id)|deveui"
)
_TIME_NAME = re.compile(r"ts|time|date|date ?time|(.* )?time ?stamp")
_DATE_OR_CLOCK = r"^\d{1,4}[-/.]\w{1,3}[-/.]\d{2,4}($|[ T])|^\d\d?:\d\d"
_EPOCH_S = (9e8, 2.2e9)  # 1998 to 2039
MIN_ROWS = 30  # with fewer, any measurement can be all different by chance
MAX_CODES = 10  # a numeric column with more values than this, or than classes, is a measurement
MAX_LABEL_VALUES = 100
LABEL_ERROR = 0.01  # of the errors that always guessing the commonest value would make


def unusable(name: str, cells: pl.Series) -> str | None:
    """Why a column cannot be a feature whatever the labels are, if so."""
    words = " ".join(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    cells = cells.drop_nulls()
    if _ID_NAME.fullmatch(words):
        return AN_ID
    if cells.n_unique() < 2:
        return CONSTANT
    if _TIME_NAME.fullmatch(words) or _holds_times(cells):
        return A_TIME
    return AN_ID if len(cells) >= MIN_ROWS and _holds_ids(cells) else None


def _holds_times(cells: pl.Series) -> bool:
    if cells.dtype == pl.String:
        return cells.str.contains(_DATE_OR_CLOCK).all()
    # Many values, since a radio frequency in Hz lies in the same range.
    in_range = any((cells / unit).is_between(*_EPOCH_S).all() for unit in (1, 1e3, 1e6, 1e9))
    return in_range and cells.n_unique() > MAX_LABEL_VALUES


def _holds_ids(cells: pl.Series) -> bool:
    if cells.dtype == pl.String:
        return cells.n_unique() > len(cells) / 2
    values = cells.to_numpy()
    is_serial = cells.is_sorted() or values.max() - values.min() < 10 * len(values)
    return bool(is_serial and cells.is_unique().all() and (values % 1 == 0).all())


def is_second_label(cells: pl.Series, labels: pl.Series) -> bool:
    """Whether the column tells the label, as `type` does `attack`, or the label tells it."""
    is_text = cells.dtype == pl.String
    if (
        not 1
        < cells.n_unique()
        <= max(MAX_LABEL_VALUES if is_text else MAX_CODES, labels.n_unique())
    ):
        return False
    pairs = pl.DataFrame({"column": category(cells) if is_text else cells, "label": labels})
    counts = pairs.group_by("column", "label").len()

    def tells(given: str, other: str) -> bool:
        told = counts.group_by(given).agg(pl.max("len"))["len"].sum()
        guessed = counts.group_by(other).agg(pl.sum("len"))["len"].to_numpy().max()
        return bool(len(pairs) - told <= LABEL_ERROR * (len(pairs) - guessed))

    return tells("column", "label") or tells("label", "column")
