"""Joins the lines that count a mote's packets to its next power report."""

import polars as pl

from edgewarden.defaults import MAX_DEVICES
from edgewarden.detectors.sleep.readers.lines import LineKind
from edgewarden.detectors.sleep.records import LINK_COUNTERS, PACKET_COUNTERS

IS_COUNT = pl.col("kind").is_in([LineKind.COUNTERS, LineKind.LINK_STATS])
_MOST_WAITING_LINES = 50_000  # so that a live feed's memory is bounded


def join_counts(
    reports: pl.DataFrame, counts: pl.DataFrame, counted_at: dict[str, float]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The reports with their counts and `counted_s`, and the counts whose report is yet to come.

    A `Counters` line covers the report's own period. `link-stats` prints a line for each
    neighbour, every 15 minutes unless it was changed. `counted_at` keeps when it last did.
    """
    places = reports.select("line", "device", report="line")
    matched = counts.join_asof(
        places, on="line", by="device", strategy="forward", check_sortedness=False
    )
    waiting = counts.filter(matched["report"].is_null()).tail(_MOST_WAITING_LINES)
    own, links = (
        matched.drop_nulls("report").filter(kind=kind).group_by(line="report")
        for kind in (LineKind.COUNTERS, LineKind.LINK_STATS)
    )
    summed = reports.select("line", "device", "time").join(
        links.agg(pl.sum(*LINK_COUNTERS)), on="line", maintain_order="left"
    )
    earlier = pl.Series([counted_at.get(device) for device in summed["device"]], dtype=pl.Float64)
    counted_s = pl.col("time") - pl.col("time").shift().over("device").fill_null(earlier)
    counted_at.update(zip(summed["device"], summed["time"], strict=True))
    if len(counted_at) > MAX_DEVICES:
        counted_at.clear()
    summed = summed.select("line", *LINK_COUNTERS, counted_s=counted_s)
    found = pl.concat(
        [own.agg(pl.last(*PACKET_COUNTERS)), summed.filter(pl.col("counted_s") > 0)], how="diagonal"
    )
    uncounted = reports.filter(pl.col("link_tx").is_null())  # the others carry their own
    found = found.unique("line", keep="first").join(uncounted, on="line", how="semi")
    return reports.update(found, on="line"), waiting.with_columns(line=pl.lit(-1, pl.Int64))
