"""What every simulated attack or fault shares: its time, its victims' frames and their labels."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.records import LABEL, Kind

IS_UPLINK = pl.col("kind") == Kind.UPLINK.value
REPEAT_AFTER_S = 5.0  # both receive windows, then the acknowledgement timeout


@dataclass(frozen=True)
class Interval:
    start: float
    end: float

    @property
    def inside(self) -> pl.Expr:
        return pl.col("time").is_between(self.start, self.end, closed="left")

    def times(self, count: int, rng: np.random.Generator) -> pl.Series:
        """Random times within it, in order."""
        return pl.Series("time", np.sort(rng.uniform(self.start, self.end, count)).round(3))


def frames_in(records: pl.DataFrame, episode: Interval) -> pl.DataFrame:
    """The first reception of each of one device's frames."""
    fcnt = pl.col("fcnt")
    new = (fcnt != fcnt.shift()).fill_null(pl.col("time").diff().fill_null(np.inf) > REPEAT_AFTER_S)
    return records.filter(episode.inside & IS_UPLINK).filter(new)


def as_events(receptions: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    """Receptions like these, but of something that is no data frame."""
    return receptions.with_columns(
        *(
            pl.lit(None, receptions.schema[name]).alias(name)
            for name in ("fcnt", "port", "battery_percent", "battery_v")
        ),
        kind=pl.lit(kind.value, receptions.schema["kind"]),
    )


def labelled(records: pl.DataFrame, victims: pl.Expr, label: str) -> pl.DataFrame:
    named = victims & pl.col("device").is_not_null()
    return records.with_columns(pl.when(named).then(pl.lit(label)).otherwise(LABEL).alias(LABEL))


def merged(records: pl.DataFrame, added: pl.DataFrame, label: str) -> pl.DataFrame:
    added = added.with_columns(pl.lit(label).alias(LABEL))
    return pl.concat([records, added]).sort("time", maintain_order=True)
