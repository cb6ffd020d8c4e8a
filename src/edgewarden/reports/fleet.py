"""A table of devices or gateways as the console shows it: found by any name, sorted and paged."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from msgspec import Meta, Struct
from numpy.typing import NDArray

from edgewarden.detectors.display import Kind, Quantity
from edgewarden.incidents import SEVERITIES, Severity

# People type an id in either case, and with any of these in it.
_SEPARATOR = r"[\s:._-]"
_OPTIONAL = {"name": pl.String(), "tags": pl.List(pl.String), "warning": pl.String()}
_RANKS = {severity: rank for rank, severity in enumerate(SEVERITIES, 2)}

Troubled = Mapping[tuple[str, str], Severity]  # by feed and id
Mask = NDArray[np.bool_]
RowNumbers = NDArray[np.uint32]
Limit = Annotated[int, Meta(ge=0, le=500)]
Text = Annotated[str, Meta(max_length=200)]


class Page(Struct, kw_only=True):
    limit: Limit = 50
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 0


class FleetQuery(Page):
    limit: Limit = 15
    search: Text = ""
    state: Literal["", "incident", "warning", "learning"] = ""
    gateway: str = ""
    feed: str = ""
    sort: str = "-last_seen"  # a column, after a minus for the largest first


def compact(text: str) -> str:
    return re.sub(f"^0x|{_SEPARATOR}", "", text.lower())


def _spellings(typed: str) -> str:
    """A pattern for a compact text, in any case and with any separators."""
    return "(?i)" + f"{_SEPARATOR}*".join(["", *map(pl.escape_regex, typed), ""])


class Fleet:
    """`table` is a detector's `devices()` or `gateways()`, with a `feed` column."""

    def __init__(
        self, kind: Kind, noun: str, quantities: Sequence[Quantity], table: pl.DataFrame
    ) -> None:
        self.kind, self.noun = kind, noun
        absent = {name: dtype for name, dtype in _OPTIONAL.items() if name not in table.columns}
        self.table = table.with_columns(pl.lit(None, t).alias(name) for name, t in absent.items())
        self.quantities = [each for each in quantities if table[each.column].count()]

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def _by_name(self) -> RowNumbers:
        """Row numbers, with the named ones first and "sensor-9" before "sensor-10"."""
        label = pl.coalesce("name", self.kind).str.to_lowercase()
        key = pl.concat_str(
            pl.col("name").is_null().cast(pl.UInt8),
            label.str.strip_chars_end("0123456789"),
            pl.lit(" "),
            label.str.len_bytes() + 1000,  # so that lengths sort as text
            label,
        )
        keys = pl.concat(rows.select(key) for rows in self.table.iter_slices())  # to save memory
        return keys.to_series().arg_sort().to_numpy()

    def _id_start(self, typed: str) -> str:
        """A pattern for how an id begins. It may be typed after its noun, as in "mote 3"."""
        forms = {typed, typed.removeprefix(self.noun)}
        return f"^(0x)?({'|'.join(map(_spellings, forms))})"

    def _is_called(self, text: str) -> pl.Expr:
        typed = compact(text)
        has_id = pl.col(self.kind).str.contains(f"{self._id_start(typed)}$")
        return has_id | pl.col("name").str.contains(f"^{_spellings(typed)}$")

    def _mentions(self, word: str) -> pl.Expr:
        typed = compact(word)
        pattern = _spellings(typed)
        return pl.any_horizontal(
            pl.col(self.kind).str.contains(f"{pattern}|{self._id_start(typed)}"),
            pl.col("name", "warning").str.contains(pattern),
            pl.col("tags").list.join(";").str.contains(pattern),
        )

    def called(self, text: str) -> list[tuple[str, str, str | None]]:
        """The feed, id and name of the one with this id, or else of those with that name or with
        another spelling of it."""
        is_id = self.table[self.kind] == text
        rows = self.table.select("feed", self.kind, "name")
        return rows.filter(is_id if is_id.any() else self._is_called(text)).rows()

    def has_tag(self, text: str) -> bool:
        return text.lower() in self.table["tags"].explode().unique().str.to_lowercase()

    def sample(self, count: int) -> list[str]:
        """The same few ids each time."""
        return self.table[self.kind].sample(min(count, len(self)), seed=0).to_list()

    def names(self) -> dict[str, str]:
        return dict(self.table.select(self.kind, "name").drop_nulls().iter_rows())

    def _states(self, troubled: Troubled) -> pl.DataFrame:
        """The `severity` of each one's worst open incident, and the `attention` that it needs.

        They are kept apart from the table, since adding a column can copy all of it.
        """
        schema = dict.fromkeys(("feed", self.kind, "severity"), pl.String)
        worst = pl.LazyFrame([(*key, each) for key, each in troubled.items()], schema, orient="row")
        attention = pl.coalesce(
            pl.col("severity").replace_strict(_RANKS, default=None, return_dtype=pl.Int32),
            pl.when(pl.col("warning").is_not_null()).then(1).when("learning").then(-1).otherwise(0),
        )
        joined = self.table.lazy().join(worst, ["feed", self.kind], "left", maintain_order="left")
        return joined.select("severity", attention=attention).collect()

    def _rows(self, numbers: Iterable[int], states: pl.DataFrame) -> list[dict[str, Any]]:
        return [self.table.row(n, named=True) | states.row(n, named=True) for n in numbers]

    def row(self, id: str, troubled: Troubled) -> dict[str, Any]:
        return self._rows((self.table[self.kind] == id).arg_true(), self._states(troubled))[0]

    def listing(self, query: FleetQuery, troubled: Troubled) -> dict[str, Any]:
        """The counts of the whole table, and one page of the rows that match."""
        states = self._states(troubled)
        matches = self._matches(query, states)
        ordered = self._in_order(matches, query, states) if query.limit else np.zeros(0, int)
        severities = states["severity"].drop_nulls()
        return {
            "noun": self.noun,
            "quantities": self.quantities,
            "known": len(self),
            "learning": self.table["learning"].sum(),
            "troubled": len(severities),
            "worst": max(severities.unique(), key=SEVERITIES.index, default=None),
            "warned": self.table["warning"].count(),
            "matching": int(matches.sum()),
            f"{self.kind}s": self._rows(ordered[query.offset :][: query.limit].tolist(), states),
        }

    def _where(self, condition: pl.Expr) -> Mask:
        return self.table.select(condition.fill_null(False)).to_series().to_numpy()

    def _matches(self, query: FleetQuery, states: pl.DataFrame) -> Mask:
        matches = np.ones(len(self), bool)
        match query.state:
            case "incident":
                matches &= states["severity"].is_not_null().to_numpy()
            case "warning":
                matches &= self._where(pl.col("warning").is_not_null())
            case "learning":
                matches &= self._where(pl.col("learning"))
        if query.gateway:
            matches &= "gateway" in self.table and self._where(pl.col("gateway") == query.gateway)
        for word in query.search.split():
            matches &= self._where(self._mentions(word))
        return matches

    def _in_order(self, matches: Mask, query: FleetQuery, states: pl.DataFrame) -> RowNumbers:
        """What is called exactly what was typed comes first, and ties go by name."""
        name, sign = query.sort.removeprefix("-"), -1 if query.sort.startswith("-") else 1
        column = (states if name in states else self.table).get_column(name, default=None)
        rows = self._by_name[matches[self._by_name]]
        if column is not None and column.dtype.is_numeric():
            values = column.cast(pl.Float64).to_numpy()[rows]  # the unknown are NaN, and sort last
            rows = rows[np.argsort(sign * values, kind="stable")]
        else:
            rows = rows[::sign]
        if query.search:
            is_exact = self._where(self._is_called(query.search))[rows]
            rows = rows[np.argsort(~is_exact, kind="stable")]
        return rows
