"""Wild timestamps: a gateway without a GPS fix says 1980, and one with a bad fix says anything."""

import time
from collections import Counter

import numpy as np
import polars as pl
from numpy.typing import NDArray

Times = NDArray[np.float64]

DAY_S = 86_400
EARLIEST_S = 1_262_304_000  # 2010, before there was LoRaWAN
FURTHEST_AHEAD_S = 366 * DAY_S
# A time is wild when it is this far from its neighbours in the file, and many times as far as
# they are from each other.
JUMP_S = 3600
JUMP_SPREADS = 20
NEIGHBOURS = 20  # on each side
JITTER_S = 60  # gateways that share a log deliver this late
ORDERED_SHARE = 0.9
# A stray is a few rows that lie at least this many days before or after all the rest.
STRAY_GAP_DAYS = 7
STRAY_ROWS = 3
STRAY_SHARE = 0.005
STRAY_SPACINGS = 100


class Clock:
    """Mends the times of one file from their neighbours, batch by batch."""

    def __init__(self) -> None:
        self._dated = False  # whether the file tells calendar time, and not its own
        self._last = np.nan

    def mend(self, times: Times) -> tuple[Times, NDArray[np.bool_]]:
        """The times with wild and missing ones replaced, and which were wild.

        In a file that is not in order, neighbours tell nothing, and such times become NaN.
        """
        possible = (times >= EARLIEST_S) & (times <= time.time() + FURTHEST_AHEAD_S)
        self._dated |= bool(possible.mean() > 1 - ORDERED_SHARE)
        trusted = possible if self._dated else np.isfinite(times)
        trusted[trusted] = ~_spikes(times[trusted])
        wild = ~trusted & ~np.isnan(times)
        good = times[trusted]
        if len(good) < len(times):
            if len(good) == 0:
                times = np.full(len(times), self._last)
            elif direction(good) != 0:
                rows = np.arange(len(times))
                times = np.where(trusted, times, np.interp(rows, rows[trusted], good))
            else:
                times = np.where(trusted, times, np.nan)
        self._last = times[-1]
        return times, wild


def direction(times: Times) -> int:
    """1 for times that run forwards, -1 for newest first, and 0 for no order."""
    steps = np.diff(times)
    sign = -1 if np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0) else 1
    against = np.count_nonzero(steps * sign < -JITTER_S)
    return sign if against <= (1 - ORDERED_SHARE) * np.count_nonzero(steps) else 0


def _spikes(times: Times) -> NDArray[np.bool_]:
    """The times that leave the run of their neighbours and come back. A gap is not one."""
    steps = np.diff(times)
    if len(steps) == 0 or steps.max() < JUMP_S or steps.min() > -JUMP_S:
        return np.zeros(len(times), bool)
    is_new = np.concatenate([[True], steps != 0])  # the receptions of a message count once
    distinct = times[is_new]
    padded = pl.Series(np.pad(distinct, NEIGHBOURS, mode="edge"))
    low, middle, high = (
        padded.rolling_quantile(share, window_size=2 * NEIGHBOURS + 1).to_numpy()[2 * NEIGHBOURS :]
        for share in (0.25, 0.5, 0.75)
    )
    far = np.abs(distinct - middle) > np.maximum(JUMP_S, JUMP_SPREADS * (high - low))
    return np.asarray(far[np.cumsum(is_new) - 1])


class Calendar:
    """Counts the rows of each day, to find strays that no neighbour in a file could expose."""

    def __init__(self) -> None:
        self._rows: Counter[int] = Counter()

    def add(self, ordered: Times) -> None:
        start = 0
        while start < len(ordered):
            day = ordered[start] // DAY_S
            end = max(start + 1, int(np.searchsorted(ordered, (day + 1) * DAY_S)))
            self._rows[int(day)] += end - start
            start = end

    def span(self) -> tuple[float, float]:
        """The times between which everything but strays lies."""
        days = np.array(sorted(self._rows), float)
        rows = np.array([self._rows[day] for day in sorted(self._rows)])
        few = min(max(STRAY_ROWS, STRAY_SHARE * rows.sum()), rows.sum() / 10)
        before = np.cumsum(rows)[:-1]  # rows before each gap
        gaps = np.diff(days)
        early, late = before <= few, rows.sum() - before <= few
        spacing = gaps[~early & ~late].sum() / max(rows.sum(), 1)
        wide = gaps > max(STRAY_GAP_DAYS, STRAY_SPACINGS * spacing)
        first = days[1:][wide & early].max(initial=-np.inf)
        last = days[:-1][wide & late].min(initial=np.inf)
        return first * DAY_S, (last + 1) * DAY_S
