"""One time order for logs that are newest first, shuffled, overlapping or without times."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.radio import DAY_S, MINUTE_S
from edgewarden.detectors.lorawan.readers.daylight_saving import without_clock_changes
from edgewarden.detectors.lorawan.readers.sorting import Sorter, by_time
from edgewarden.detectors.lorawan.records import Kind, conform
from edgewarden.sources import Intake

# A stray is one of very few times that lie many days, and many usual gaps, outside the rest.
STRAY_TIMES, STRAY_GAP_DAYS, STRAY_SPACINGS = 3, 7, 100
# Times coarser than a minute are of no use once this share of a device's uplinks have the same.
TIED_SHARE, MIN_TIED = 0.01, 5
_LAST_PRINTABLE_S = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


class LogMerger:
    """Collects the batches of any number of files, and gives them back as one stream."""

    def __init__(self, intake: Intake, in_memory: bool) -> None:
        self._intake = intake
        self._timed, self._timeless = Sorter(in_memory), Sorter(in_memory)
        self._times_by_day: Counter[float] = Counter()
        self._timeless_rows: Counter[str] = Counter()
        self._has_timed_uplink = self._ties_disturbed = False

    def close(self) -> None:
        self._timed.close()
        self._timeless.close()

    def add(self, batches: Iterable[pl.DataFrame], name: str) -> None:
        """Take one file. Newest first, it is turned round, so that ties get their true order."""
        heading = 0  # from its first batch in which time moves
        for batch in batches:
            if "time" not in batch:
                rows = np.arange(batch.height, dtype=float) + self._timeless_rows.total()
                self._timeless.add(batch.with_columns(time=rows))
                self._timeless_rows[name] += batch.height
                continue
            steps = np.sign(np.diff(times := batch["time"].to_numpy()))
            heading = heading or np.sign(steps.sum())
            if steps.min(initial=0) < 0 or heading < 0:
                self._ties_disturbed |= np.array_equal(times, np.floor(times))
            self._has_timed_uplink |= (batch["kind"] == Kind.UPLINK.value).any()
            ordered = by_time(batch.reverse() if heading < 0 else batch)
            times = ordered["time"].to_numpy()
            days = pl.Series(np.floor(times[np.diff(times, prepend=np.nan) != 0] / DAY_S))
            self._times_by_day.update({run["value"]: run["len"] for run in days.rle()})
            self._timed.add(ordered)

    def batches(self, local_times: bool) -> Iterator[pl.DataFrame]:
        """Records in time order. Where times are absent or too coarse, they have no time column."""
        if self._timeless_rows and not self._has_timed_uplink:
            return (batch.drop("time") for batch in self._timeless.batches())
        for name, rows in self._timeless_rows.items():
            self._intake.skip("records with no time, among others that have one", name, rows)
        merged = self._without_strays(local_times)
        first = next(merged)
        merged = chain([first], merged)
        if step_s := _coarse_step_s(first):
            self._intake.note(
                f"The times move in steps of {step_s / MINUTE_S:,.0f} minutes or more, which is "
                "too coarse to judge rates or silence, so only the order was used. Export them to "
                "the second."
            )
            return (_counters_rising(batch).drop("time") for batch in merged)
        merged = without_clock_changes(merged, self._intake) if local_times else merged
        return map(_counters_rising, merged) if self._ties_disturbed else merged

    def _without_strays(self, whole_nights: bool) -> Iterator[pl.DataFrame]:
        days, counts = np.array(sorted(self._times_by_day.items())).T
        few, before = min(STRAY_TIMES, counts.sum() / 10), np.cumsum(counts)[:-1]
        gaps, early, late = np.diff(days), before <= few, counts.sum() - before <= few
        spacing = gaps[~early & ~late].sum() / counts.sum()
        wide = gaps > max(STRAY_GAP_DAYS, STRAY_SPACINGS * spacing)
        first_s = days[1:][wide & early].max(initial=-np.inf) * DAY_S
        end_s = (days[:-1][wide & late].min(initial=np.inf) + 1) * DAY_S
        for batch in self._timed.batches(whole_nights):
            times = batch["time"].to_numpy()
            start, end = times.searchsorted((first_s, end_s)).tolist()
            for strays in filter(len, (times[:start], times[end:])):
                self._intake.skip("records dated far from all others", _day(strays[0]), len(strays))
            if start < end:
                yield batch.slice(start, end - start)


def _day(time: float) -> str:
    printable = 0 <= time < _LAST_PRINTABLE_S
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}" if printable else f"{time:g} s"


def _coarse_step_s(records: pl.DataFrame) -> float | None:
    """The finest step of times that cannot tell a device's uplinks apart, as whole hours cannot."""
    steps = np.diff(records["time"].to_numpy())
    step_s = float(steps[steps > 0].min(initial=np.inf))
    if not MINUTE_S < step_s < np.inf:
        return None
    uplinks = conform(records).filter(pl.col("kind") == Kind.UPLINK.value)
    frames = uplinks.unique(["time", "device", "gateway", "fcnt", "rssi_dbm"])
    if uplinks["fcnt"].count():
        frames = uplinks.unique(["time", "device", "fcnt"]).with_columns(gateway=None)
    tied = frames.height - frames.n_unique(["time", "device", "gateway"])
    return step_s if tied >= max(MIN_TIED, TIED_SHARE * frames.height) else None


def _counters_rising(records: pl.DataFrame) -> pl.DataFrame:
    """Put each device's records of one time in the order of their counters.

    A table stamped to the minute and then sorted or reversed has lost that order.
    """
    if "fcnt" not in records:
        return records
    keys = records.select("time", "device", "fcnt").with_row_index("row")
    slots = keys.sort("time", "device", maintain_order=True)["row"].to_numpy()
    rows = np.empty_like(slots)
    rows[slots] = keys.sort("time", "device", "fcnt", maintain_order=True)["row"].to_numpy()
    return records[rows]
