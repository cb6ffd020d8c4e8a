"""A table of devices or gateways as the console shows it: found by any name, sorted and paged."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import polars as pl
from msgspec import Meta, Struct

from edgewarden.detectors.display import Kind, Quantity
from edgewarden.incidents import SEVERITIES, Severity

# People type an id in either case, and with any of these in it.
_IGNORED = r"^0x|[\s:._-]"
_OPTIONAL = {"name": pl.String(), "tags": pl.List(pl.String), "warning": pl.String()}
_RANKS = {severity: rank for rank, severity in enumerate(SEVERITIES, 2)}

Limit = Annotated[int, Meta(ge=0, le=500)]
Text = Annotated[str, Meta(max_length=200)]


class Page(Struct, kw_only=True):
    limit: Limit = 50
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 0


class FleetQuery(Page):
    limit: Limit = 15
    search: Text = ""
    state: Literal["", "incident", "warning", "learning"] = ""
    learning: bool = False
    gateway: str = ""
    feed: str = ""
    sort: str = "-last_seen"  # a column, after a minus for the largest first


def compact(text: str) -> str:
    return re.sub(_IGNORED, "", text.lower())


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
    def _name_order(self) -> pl.DataFrame:
        """Sort keys that put the named ones first, and "sensor-9" before "sensor-10"."""
        label = pl.col("label")
        labels = self.table.select(
            unnamed=pl.col("name").is_null(),
            label=pl.coalesce("name", self.kind).str.to_lowercase(),
        )
        stem, length = label.str.strip_chars_end("0123456789"), label.str.len_bytes()
        return labels.select("unnamed", stem.alias("stem"), length.alias("length"), label)

    @cached_property
    def _words(self) -> pl.Series:
        """As in "mote|3|pump|cold store;weak link": only an id or a name is between two bars."""
        more = pl.concat_str(
            pl.col("tags").list.join(";"), "warning", separator=";", ignore_nulls=True
        )
        words = pl.concat_str(
            pl.lit(self.noun), self.kind, "name", more, separator="|", ignore_nulls=True
        )
        return self.table.select(words.str.to_lowercase().str.replace_all(_IGNORED, "")).to_series()

    def _is_called(self, text: str) -> pl.Series:
        typed = compact(text)
        return self._words.str.contains_any([f"|{typed}|", f"|{typed.removeprefix(self.noun)}|"])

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

    def _with_state(self, troubled: Mapping[tuple[str, str], Severity]) -> pl.DataFrame:
        """Adds the `severity` of each one's worst open incident, and the `attention` it needs."""
        schema = dict.fromkeys(("feed", self.kind, "severity"), pl.String)
        worst = pl.DataFrame([(*key, each) for key, each in troubled.items()], schema, orient="row")
        joined = self.table.select("feed", self.kind).join(
            worst, ["feed", self.kind], "left", maintain_order="left"
        )
        attention = pl.coalesce(
            pl.col("severity").replace_strict(_RANKS, default=None, return_dtype=pl.Int32),
            pl.when(pl.col("warning").is_not_null()).then(1).when("learning").then(-1).otherwise(0),
        )
        return self.table.with_columns(joined["severity"]).with_columns(attention=attention)

    def row(self, id: str, troubled: Mapping[tuple[str, str], Severity]) -> dict[str, Any]:
        return self._with_state(troubled).filter(pl.col(self.kind) == id).row(0, named=True)

    def listing(
        self, query: FleetQuery, troubled: Mapping[tuple[str, str], Severity]
    ) -> dict[str, Any]:
        """The counts of the whole table, and one page of the rows that match."""
        table = self._with_state(troubled)
        # Only row numbers are filtered and sorted, to spare copies of a large table.
        matches = table.with_columns(matches=self._condition(query))["matches"].fill_null(False)
        page = table[self._in_order(table, matches, query)].to_dicts() if query.limit else []
        severities = table["severity"].drop_nulls()
        return {
            "noun": self.noun,
            "quantities": self.quantities,
            "known": len(table),
            "learning": table["learning"].sum(),
            "troubled": len(severities),
            "worst": max(severities.unique(), key=SEVERITIES.index, default=None),
            "warned": table["warning"].count(),
            "matching": matches.sum(),
            f"{self.kind}s": page,
        }

    def _condition(self, query: FleetQuery) -> pl.Expr:
        states = {
            "incident": pl.col("severity").is_not_null(),
            "warning": pl.col("warning").is_not_null(),
            "learning": pl.col("learning"),
        }
        wanted = states.get("learning" if query.learning else query.state, pl.lit(True))
        if query.gateway:
            has_gateways = "gateway" in self.table.columns
            wanted &= pl.col("gateway") == query.gateway if has_gateways else pl.lit(False)
        for word in query.search.split():
            wanted &= self._words.str.contains(compact(word), literal=True)
        return wanted

    def _in_order(self, table: pl.DataFrame, matches: pl.Series, query: FleetQuery) -> pl.Series:
        """The page's row numbers. What is called exactly what was typed comes first."""
        column, descending = query.sort.removeprefix("-"), query.sort.startswith("-")
        keys = [(key, False) for key in self._name_order]
        if column in table.columns and table[column].dtype.is_numeric():
            keys.insert(0, (table[column].alias("value"), descending))
        else:
            keys = [(key, descending) for key, _ in keys]
        if query.search:
            keys.insert(0, (self._is_called(query.search).alias("is_exact"), True))
        rows = pl.LazyFrame([key for key, _ in keys]).with_row_index().filter(matches)
        # With the slice in the same query, Polars sorts no more than the page needs.
        ordered = rows.sort(
            [*(key.name for key, _ in keys), "index"],
            descending=[*(is_reversed for _, is_reversed in keys), False],
            nulls_last=True,
        )
        return ordered.slice(query.offset, query.limit).collect()["index"]
