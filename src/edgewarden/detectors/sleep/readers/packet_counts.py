"""Joins the lines that count a mote's packets to its power reports."""

import polars as pl

from edgewarden.detectors.sleep.readers.lines import LineKind
from edgewarden.detectors.sleep.records import LINK_COUNTERS, PACKET_COUNTERS

IS_COUNTERS = pl.col("kind").eq(LineKind.COUNTERS.value)
IS_LINK_STATS = pl.col("kind").eq(LineKind.LINK_STATS.value)


def join_counters(lines: pl.DataFrame, awaited: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The reports with the counts of their `Counters` lines, and the lines to keep for later.

    Two timers print them, so the line comes just before its report or just after. The last report
    of an `awaited` mote is kept back if its line may be yet to come.
    """

    def own(expression: pl.Expr, steps: int) -> pl.Expr:
        return expression.shift(steps).over("device")

    follows_counts = own(IS_COUNTERS, 1).fill_null(False)
    lines = lines.with_columns(is_bare=~IS_COUNTERS & ~follows_counts)
    lines = lines.with_columns(trails=IS_COUNTERS & own(pl.col("is_bare"), 1).fill_null(False))
    is_last, is_awaited = pl.col("device").is_last_distinct(), pl.col("device").is_in(awaited)
    waits = is_last & ((IS_COUNTERS & ~pl.col("trails")) | (pl.col("is_bare") & is_awaited))
    leads = IS_COUNTERS & ~pl.col("trails")
    counts = (
        pl.coalesce(name, own(pl.when(leads).then(name), 1), own(pl.when("trails").then(name), -1))
        for name in PACKET_COUNTERS
    )
    joined = lines.with_columns(counts, waits=waits)
    return joined.filter(~IS_COUNTERS & ~pl.col("waits")), lines.filter(waits)


def join_link_stats(
    reports: pl.DataFrame, counts: pl.DataFrame, counted_at: dict[str, float]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The reports with the counts printed since their mote's last, and the counts that are left.

    `link-stats` prints a line for each neighbour, every 15 minutes unless it was changed.
    `counted_at` keeps when it last did. How long a mote's first counts cover is not known.
    """
    matched = counts.join_asof(
        reports.select("line", "device", report="line"),
        on="line",
        by="device",
        strategy="forward",
        check_sortedness=False,
    )
    sums = matched.group_by(line="report").agg(pl.sum(*LINK_COUNTERS))
    uncounted = reports.filter(pl.col("link_tx").is_null()).select("line", "device", "time")
    found = uncounted.join(sums, on="line", maintain_order="left")
    earlier = pl.Series([counted_at.get(device) for device in found["device"]], dtype=pl.Float64)
    counted_s = pl.col("time") - pl.col("time").shift().over("device").fill_null(earlier)
    counted_at.update(zip(found["device"], found["time"], strict=True))
    found = found.select("line", *LINK_COUNTERS, counted_s=counted_s).filter(
        pl.col("counted_s") > 0
    )
    return reports.update(found, on="line"), counts.filter(matched["report"].is_null())
