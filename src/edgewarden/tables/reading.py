"""A table read by role: typed columns, with every fault counted where it lies."""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain

import polars as pl

from edgewarden.errors import InputError
from edgewarden.sources import Intake, Source
from edgewarden.tables import numbers, times
from edgewarden.tables.columns import LINE, Column, match, position_of, unit_of
from edgewarden.tables.containers import open_container
from edgewarden.tables.dates import ORDERS, DateOrder, continuous_order, needs_order, proven_order
from edgewarden.tables.faults import Faults, UnsuitableError
from edgewarden.tables.text import as_text, translate

_NAMES_SHOWN = 20
_DATE = Column("date of the time", "text", ("date", "day", "local date"))
_YEAR_LAST = re.compile(r"\s*\d\d?[-/. ] ?\d\d?[-/. ] ?\d\d")
_DATE_AND_CLOCK = re.compile(r"\s*\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}[T ,]+\d\d?:\d\d")
_SECONDS = re.compile(r"\d+(?:[.,]\d{3})*(?:[.,]\d+)?")  # but not a date such as 23.01.24
_EXCEL_DAY_ZERO = "1899-12-31 "  # the date of a cell that holds only a time of day


class Table:
    """An opened table: which of the wanted columns it has, and its rows in batches.

    `renamed` maps roles to the user's own column names, and is the user's `--column` options
    unless given. `unnamed` names the columns of a file that starts with numbers and no header.
    """

    def __init__(
        self,
        source: Source,
        columns: Sequence[Column],
        intake: Intake,
        *,
        renamed: Mapping[str, str] | None = None,
        unnamed: Sequence[str] = (),
    ) -> None:
        chosen = intake.columns if renamed is None else renamed
        self.source, self._intake, self._can_rename = source, intake, renamed is None
        self._container = open_container(source, lambda n: len(match(columns, n, chosen)), unnamed)
        self.names = self._container.names
        self._faults = Faults(intake, f"{source.name} {self._container.row_word}")
        self._positions = match(columns, self.names, chosen)
        for column in columns:
            if column.holds == "time" and not column.required and self._is_blank(column.role):
                del self._positions[column.role]
        self._columns = [column for column in columns if column.role in self._positions]
        self.found = {role: self.names[position] for role, position in self._positions.items()}
        for column in columns:
            if column.role in chosen and position_of(chosen[column.role], self.names) is None:
                raise UnsuitableError(
                    f"{source.name} has no column {chosen[column.role]}, which --column names as "
                    f"its {column.role}.\nFound: {self._listing()}."
                )
            if column.required and column.role not in self.found:
                raise self.missing(column.role)
        self._times = [column.role for column in self._columns if column.holds == "time"]
        self._pair_date_with_clock()
        self._marks = self._decimal_marks()
        self.date_order: DateOrder | None = intake.date_order
        self.dates_settled = intake.date_order is not None

    def missing(self, role: str, needed_by: str = "", *, can_rename: bool = True) -> InputError:
        """The error for a column that is needed and was not found."""
        taken = {role, *map(str.lower, self.found.values())}
        spare = [name for name in self.names if name.lower() not in taken]
        guess = next(iter(get_close_matches(role, spare, n=1, cutoff=0.45)), "NAME")
        step = f"Name it with --column {shlex.quote(f'{role}={guess}')}."
        step = step if can_rename and self._can_rename else "Add or rename one."
        return UnsuitableError(
            f"{self.source.name} has no {role} column{needed_by and f', which {needed_by} needs'}."
            f"\nFound: {self._listing()}. {step}"
        )

    def sample(self, role: str) -> list[str]:
        """The first cells of a role's column, as text."""
        return self._container.samples[self._positions[role]]

    def dated_column(self) -> str | None:
        """The name of the first column without a role that starts with a date and time of day."""
        for position, name in enumerate(self.names):
            spare = position not in self._positions.values()
            if spare and _DATE_AND_CLOCK.match("".join(self._container.samples[position][:1])):
                return name
        return None

    def distinct(self, role: str) -> set[str]:
        """The different cells of a role's column, which takes a pass over the table."""
        frames = self._look_ahead({role: self._positions[role]})
        return {text for cells in frames for text in translate(cells[role].unique()).drop_nulls()}

    def has_local_times(self) -> bool:
        """Whether the first time column is written without a zone, and so may not be UTC."""
        sample = self.sample(self._times[0]) if self._times else []
        return times.lacks_zone(next(filter(None, sample), "")) or times.are_serial_days(sample)

    def place(self, line: int) -> str:
        """A row's place, for a message."""
        return f"{self._faults.prefix} {line}"

    def skip(self, cause: str, lines: pl.Series) -> None:
        """Count the rows on these lines as left out."""
        self._faults.add_all(cause, lines)

    def batches(self, *, raw_text: bool = False) -> Iterator[pl.DataFrame]:
        """The columns that were found, under their roles, and LINE. Times are epoch seconds.

        A row whose first time column cannot be read is skipped. `raw_text` leaves text as it was
        saved, for a caller that will `translate` it anyway.
        """
        agree_on_dates([self], self._intake)
        texts = [c.role for c in self._columns if c.holds == "text" and not c.required]
        numeric = [
            role
            for role, mark in self._marks.items()
            if mark != "," and not (role in self._times and self._is_written(role))
        ]
        for cells in self._container.frames(self._positions, numeric, self._faults):
            if (batch := self._understand(cells)).height:
                self._faults.good_rows += batch.height
                yield batch if raw_text else batch.with_columns(translate(batch[r]) for r in texts)

    def unordered_dates(self) -> set[str]:
        """The dates whose meaning hangs on an order, up to the batch that proves one."""
        positions = {role: self._positions[role] for role in self._times}
        if _DATE.role in self._positions:
            positions[self._times[0]] = self._positions[_DATE.role]
        samples = (cell for at in positions.values() for cell in self._container.samples[at])
        dates: set[str] = set()
        if any(map(_YEAR_LAST.match, samples)):
            for cells in self._look_ahead(positions):
                for role in positions:
                    dates.update(times.written_dates(as_text(cells[role])))
                if proven_order(dates):
                    break
        return dates

    def _look_ahead(self, positions: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        """Faults met here are counted later, when the rows are read."""
        return self._container.frames(positions, (), Faults(Intake(), good_rows=sys.maxsize))

    def _is_written(self, role: str) -> bool:
        return not _SECONDS.fullmatch(next(filter(None, self.sample(role)), ""))

    def _decimal_marks(self) -> dict[str, numbers.DecimalMark | None]:
        """The decimal mark of each column that may hold numbers, as the first rows show it."""
        columns = [column for column in self._columns if column.holds != "text"]
        samples = (self.sample(column.role) for column in columns if column.holds != "time")
        seconds = (filter(_SECONDS.fullmatch, self.sample(role)) for role in self._times)
        shown = numbers.decimal_mark(chain(*samples, *seconds))
        # Between semicolons a lone comma is a decimal mark, and so is a lone point.
        mark = shown or ("either" if self._container.separator == ";" else None)
        whole = (column.role for column in columns if column.holds == "whole")
        own = {role: numbers.mark_of_whole_numbers(self.sample(role)) for role in whole}
        return {column.role: own.get(column.role) or mark for column in columns}

    def _is_blank(self, role: str) -> bool:
        if role not in self._positions or any(self.sample(role)):
            return False
        return not self.distinct(role)

    def _listing(self) -> str:
        shown = [name if name.isprintable() else "?" for name in self.names if name]
        more = ", ..." if len(shown) > _NAMES_SHOWN else ""
        return ", ".join(name[:40] for name in shown[:_NAMES_SHOWN]) + more or "no header"

    def _pair_date_with_clock(self) -> None:
        """Find the date column of a table that keeps it apart from the time of day."""
        if not self._times:
            return
        first = (cell.removeprefix(_EXCEL_DAY_ZERO) for cell in self.sample(self._times[0])[:10])
        if any(re.match(times.CLOCK_ALONE, cell) for cell in first):
            self._positions |= match([_DATE], self.names, {})

    def _understand(self, cells: pl.DataFrame) -> pl.DataFrame:
        if _DATE.role in cells:
            days = as_text(cells[_DATE.role]).str.strip_suffix(" 00:00:00")
            clocks = as_text(cells[self._times[0]]).str.strip_prefix(_EXCEL_DAY_ZERO)
            cells = cells.with_columns((days + " " + clocks).alias(self._times[0]))
        # What a row cannot do without comes first, so that a skipped row is counted only once.
        values: dict[str, pl.Series] = {}
        for column in self._columns:
            if column.required or column.role in self._times[:1]:
                values[column.role] = self._parse(column, cells)
                if values[column.role].has_nulls():
                    usable = values[column.role].is_not_null()
                    filled = cells.filter(~usable).filter(_says_something(cells))
                    self.skip(f"no readable {column.role}", filled[LINE])
                    values = {role: parsed.filter(usable) for role, parsed in values.items()}
                    cells = cells.filter(usable)
        rest = {c.role: self._parse(c, cells) for c in self._columns if c.role not in values}
        batch = pl.DataFrame([*((values | rest)[c.role] for c in self._columns), cells[LINE]])
        if not values and all(parsed.has_nulls() for parsed in rest.values()):
            return batch.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
        return batch

    def _parse(self, column: Column, cells: pl.DataFrame) -> pl.Series:
        raw, role = cells[column.role], column.role
        if column.holds == "text":
            return translate(raw) if column.required else as_text(raw)
        if column.holds == "time":
            serial = times.SERIAL_DAYS if times.are_serial_days(self.sample(role)) else ""
            unit = unit_of(self.found[role]) or serial
            values = times.parse_times(raw, self.date_order, self._marks[role], unit)
        else:
            values = numbers.parse_numbers(raw, self._marks[role])
        if not raw.dtype.is_numeric() and values.null_count() > raw.null_count():
            text = as_text(raw).str.strip_chars()
            unread = values.is_null() & ~text.str.to_lowercase().is_in(numbers.BLANKS)
            if (unclear := (unread & text.str.contains(numbers.AMBIGUOUS)).arg_true()).len():
                raise InputError(
                    f"{self.place(cells[LINE][unclear[0]])}: the comma in {text[unclear[0]]} may "
                    "be a decimal mark or part thousands. Save the numbers without commas."
                )
            if not column.required and role not in self._times[:1]:
                cause = f"unreadable {role} cells, whose rows were kept"
                self.skip(cause, cells[LINE].filter(unread))
        return values


def _says_something(cells: pl.DataFrame) -> pl.Expr:
    """Whether a row is more than separators and spaces."""
    return pl.any_horizontal(
        pl.col(name).is_not_null()
        if dtype.is_nested()
        else pl.col(name).cast(pl.String).str.strip_chars() != ""
        for name, dtype in cells.schema.items()
        if name != LINE
    )


def agree_on_dates(tables: Iterable[Table], intake: Intake) -> None:
    """Settle whether day or month comes first. Tables that cannot tell alone decide together."""
    dates = {table: table.unordered_dates() for table in tables if not table.dates_settled}
    pooled = set[str]().union(*dates.values())
    assumed: dict[DateOrder, list[str]] = {}
    for table, own in dates.items():
        table.date_order, table.dates_settled = proven_order(own), True
        if table.date_order is None and (unclear := sorted(filter(needs_order, own))):
            order = continuous_order(own) or proven_order(pooled) or continuous_order(pooled)
            if order is None:
                raise InputError(
                    f"{table.source.name} has dates such as {unclear[0]}, and does not show "
                    "whether the day or the month comes first. Give --date-order dmy or mdy."
                )
            table.date_order = order
            assumed.setdefault(order, []).append(table.source.name)
    for order, names in assumed.items():
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        intake.note(
            f"The ambiguous dates in {names[0]}{others} were read {ORDERS[order]}, which makes "
            "the log continuous. --date-order overrides this."
        )


def read_table(
    source: Source,
    columns: Sequence[Column],
    intake: Intake,
    *,
    renamed: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """A whole table: one column per role, null where the table lacks it, and LINE.

    >>> sheet = pl.DataFrame({"Mote ID": [3], "Start (s)": ["1,5"]})
    >>> wanted = [Column("mote", "text", ("mote id",)), Column("start"), Column("end")]
    >>> read_table(Source("spans", frame=sheet), wanted, Intake()).rows()
    [('3', 1.5, None, 1)]
    """
    schema = {c.role: pl.String if c.holds == "text" else pl.Float64 for c in columns}
    table = Table(source, columns, intake, renamed=renamed)
    if not table.found:
        raise table.missing(columns[0].role)
    return pl.concat(
        [pl.DataFrame(schema={**schema, LINE: pl.Int64}), *table.batches()], how="diagonal"
    )
