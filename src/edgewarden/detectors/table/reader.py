"""A table's columns, under their own names, as numbers or as text."""

from collections.abc import Mapping, Sequence
from typing import Literal

import polars as pl

from edgewarden.errors import InputError
from edgewarden.sources import Intake, Source
from edgewarden.tables import LINE, Column, Table
from edgewarden.tables.columns import position_of
from edgewarden.tables.numbers import BLANKS, parse_numbers

Kind = Literal["number", "text"]

LABEL, GROUP = "label", "group"
_ROLES = (
    Column(LABEL, "text", ("label", "class", "target", "attack type", "attack", "category", "y")),
    Column(GROUP, "text"),
)
MAX_COLUMNS = 2_000
NUMERIC_SHARE = 0.95  # of a column's filled cells; the rest are taken for typing errors


def key(name: str) -> str:
    """What a column is called among the rows, where it cannot be taken for a role."""
    return f'"{name}"'


def survey(source: Source, intake: Intake) -> tuple[dict[str, str], dict[str, Kind]]:
    """The columns that are the label and the group, and what each of the others holds."""
    table = Table(source, _ROLES, intake)
    if LABEL not in table.found:
        raise table.missing(LABEL, "training")
    names = [name for name in table.names if name and name not in table.found.values()]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{source.name} is over the limit of {MAX_COLUMNS:,} columns.")
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"{source.name} has two columns named {twice}. Drop or rename one.")
    # Faults are counted later, when the rows are read as what they hold.
    cells = read_rows(source, dict.fromkeys(names, "text"), Intake(), table.found)
    return table.found, {name: _kind(cells[key(name)]) for name in names}


def _kind(cells: pl.Series) -> Kind:
    filled = cells.filter(~cells.str.to_lowercase().is_in([*BLANKS, "inf", "-inf", "infinity"]))
    unread = parse_numbers(filled, "either").null_count()
    return "number" if unread <= (1 - NUMERIC_SHARE) * len(filled) else "text"


def read_rows(
    source: Source,
    kinds: Mapping[str, Kind],
    intake: Intake,
    roles: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """The columns of `kinds` under their keys, those of `roles` as text or null, and LINE."""
    roles = roles or {}
    renamed = {role: name for role, name in intake.columns.items() if role not in (LABEL, GROUP)}
    wanted = {key(name): renamed.get(name.lower(), name) for name in kinds}
    header = Table(source, _by_name([*wanted.values(), *roles.values()]), intake, renamed={})
    for name in kinds:
        if position_of(wanted[key(name)], header.names) is None:
            error = header.missing(name, "this model", can_rename=False)
            raise InputError(f'{error} Or name it with --column "{name}=NAME".')
    present = {r: name for r, name in roles.items() if position_of(name, header.names) is not None}
    columns = [Column(key(name), kind) for name, kind in kinds.items()]
    columns += [Column(role, "text") for role in present]
    batches = list(Table(source, columns, intake, renamed=wanted | present).batches())
    if not batches:
        raise InputError(f"{source.name} has no rows.")
    absent = [pl.lit(None, pl.String).alias(role) for role in roles if role not in present]
    return pl.concat(batches).with_columns(absent).select(*wanted, *roles, LINE)


def _by_name(names: Sequence[str]) -> list[Column]:
    return [Column(name, "text") for name in dict.fromkeys(names)]
