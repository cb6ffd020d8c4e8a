"""How a detector's devices and gateways are shown: their figures and their history."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

Kind = Literal["device", "gateway"]


@dataclass(frozen=True)
class Quantity:
    """A column of `devices()` or `gateways()` that holds a figure as it is now."""

    column: str
    label: str
    unit: str = ""  # "s" is shown as a duration
    digits: int = 0
    usual: str = ""  # the column of its baseline
    peers: str = ""  # the column of its peers' median


@dataclass(frozen=True, eq=False)
class Measure:
    """The weighted mean of `value` in each step of time. With no value, the sum of the weights."""

    quantity: Quantity
    weight: pl.Expr
    value: pl.Expr | None = None


@dataclass(frozen=True, eq=False)
class Series:
    """What is kept of each device's or gateway's past, as expressions on `measurements()`."""

    name: str  # under which it is stored
    kind: Kind
    measures: tuple[Measure, ...]
    step_s: int = 3600
    label: str = ""
    # A series may be split into parts. Its first measure then counts each part's records.
    parts: Literal["", "gateway", "channel"] = ""
    part: pl.Expr = field(default_factory=lambda: pl.lit(""))
    peers: str = ""  # the word for one, if each is to be charted beside the median of them


@dataclass(frozen=True)
class Display:
    devices: tuple[Quantity, ...] = ()
    gateways: tuple[Quantity, ...] = ()
    history: tuple[Series, ...] = ()

    def quantities(self, kind: Kind) -> tuple[Quantity, ...]:
        return self.devices if kind == "device" else self.gateways
