"""Local times with no zone, across the night on which the clocks change."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.readers.sorting import by_time
from edgewarden.detectors.lorawan.records import conform
from edgewarden.sources import Intake

# Between them, these change at the dates and local hours of nearly every zone that changes.
ZONES = ["Europe/London", "Europe/Berlin", "Europe/Helsinki", "America/New_York"]
ZONES += ["Australia/Sydney", "Pacific/Auckland"]
MIN_HOURLY_RECORDS = 3  # with fewer, an hour more or less shows nothing, and raises nothing
DOUBLED = 1.5  # the records of a repeated hour, against those of its neighbours


def without_clock_changes(
    batches: Iterable[pl.DataFrame], intake: Intake
) -> Iterator[pl.DataFrame]:
    """Sorted batches, kept on the clock with which the log began."""
    offset_s = 0.0
    for records in batches:
        stated = records["time"].to_numpy()
        times = stated + offset_s
        for start_s, step_s in _possible_changes(stated):
            edges = stated.searchsorted(start_s + HOUR_S * np.arange(-1, 3))
            before, during, after = np.diff(edges)
            fits = during == 0 if step_s < 0 else 2 * during >= DOUBLED * (before + after)
            if not fits or min(before, after) < MIN_HOURLY_RECORDS:
                continue
            second_pass = _is_second_pass(records[edges[1] : edges[2]])
            if during and not second_pass.any():
                continue
            times[edges[1] : edges[2]] += step_s * second_pass
            times[edges[2] :] += step_s
            offset_s += step_s
            intake.note(
                f"The times have no zone, and the clocks changed on "
                f"{datetime.fromtimestamp(start_s, UTC):%Y-%m-%d}. Later times are given on the "
                "clock with which the log began."
            )
        yield by_time(records.with_columns(time=times))


def _possible_changes(times: NDArray[np.float64]) -> list[tuple[float, float]]:
    """The start of each hour that some zone skips or repeats, and the step that undoes it."""
    starts = pl.Series(np.unique(np.floor(times / HOUR_S)) + 1) * HOUR_S
    hours = pl.from_epoch(starts.filter(starts.is_between(0, 2**32)).cast(pl.Int64))
    changes = set()
    for zone in ZONES:
        skipped = hours.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        either = hours.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
        for at in either.is_null().arg_true():
            changes.add((hours.dt.epoch("s")[at], -HOUR_S if skipped[at] is None else HOUR_S))
    return sorted(changes)


def _is_second_pass(hour: pl.DataFrame) -> NDArray[np.bool_]:
    """A device's counter shows where its time went back. Without one, the two passes alternate."""
    went_back = (pl.col("time").diff() < -HOUR_S / 60).fill_null(False).cum_max()
    alternate = pl.int_range(pl.len()).over("device") % 2 == 1
    by_counter = went_back.over("device", order_by="fcnt")
    second = pl.when(pl.col("fcnt").is_null()).then(alternate).otherwise(by_counter)
    return conform(hour).select(second).to_series().to_numpy()
