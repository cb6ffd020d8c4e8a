"""Wild timestamps: a gateway without a GPS fix says 1980, and one with a bad fix says anything."""

import time
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.sources import Intake
from edgewarden.tables import LINE

Times = NDArray[np.float64]

EARLIEST_S = 1_262_304_000  # 2010, before there was LoRaWAN
LONGEST_LEAP_S = 366 * DAY_S  # into the future
# A time is wild when it is this far from its neighbours in the file, and many times as far as
# they are from each other.
JUMP_S = 3600
JUMP_SPREADS = 4
NEIGHBOURS = 20  # on each side
WINDOW = 2 * NEIGHBOURS + 1
JITTER_S = 60  # gateways that share a log deliver this late
ORDERED_SHARE = 0.9


def with_sound_times(
    batches: Iterable[pl.DataFrame], name: str, intake: Intake, repaired: list[tuple[int, int]]
) -> Iterator[pl.DataFrame]:
    """The batches of one file, without LINE. Each has a time in every row, or no time column.

    For each batch with wild times, the first one's line and their count are added to `repaired`.
    """
    clock = Clock()
    for batch in batches:
        if "time" in batch and batch.height:
            given = batch["time"].to_numpy()
            times, wild = clock.repair(given)
            lost = np.isnan(times)
            if lost.all():
                batch = batch.drop("time")
            elif times is not given:
                if (wild := wild & ~lost).any():
                    repaired.append((batch[LINE][int(wild.argmax())], int(wild.sum())))
                batch = batch.replace_column(
                    batch.get_column_index("time"), pl.Series("time", times)
                )
                if lost.any():
                    place = f"{name} line {batch[LINE][int(lost.argmax())]}"
                    intake.skip("a missing or impossible time", place, int(lost.sum()))
                    batch = batch.filter(~lost)
        if batch.height:
            yield batch[[column for column in batch.columns if column != LINE]]


class Clock:
    """Mends the times of one file from their neighbours, batch by batch."""

    def __init__(self) -> None:
        self._dated = False  # whether the file tells calendar time, and not its own
        self._latest = time.time()  # or later, in a simulation that runs on into the future

    def repair(self, times: Times) -> tuple[Times, NDArray[np.bool_]]:
        """The times with wild and missing ones replaced, and which were wild.

        Without neighbours on both sides, or in a file with no order, such times become NaN.
        """
        ahead = np.sort(np.append(times[times > self._latest], self._latest))
        self._latest = ahead[np.argmax(np.diff(ahead, append=np.inf) > LONGEST_LEAP_S)]
        possible = (times >= EARLIEST_S) & (times <= self._latest)
        self._dated |= bool(possible.mean() > 1 - ORDERED_SHARE)
        trusted = possible if self._dated else np.isfinite(times)
        steady = trusted.copy()
        steady[trusted] = ~_spikes(times[trusted])
        if steady.all():
            return times, ~steady
        repaired = np.where(trusted, times, np.nan)
        if steady.any() and direction(times[steady]):
            trusted, rows = steady, np.flatnonzero(steady)
            odd = np.flatnonzero(~steady)
            repaired[odd] = np.interp(odd, rows, times[rows], left=np.nan, right=np.nan)
        return repaired, ~trusted & ~np.isnan(times)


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
    jumps = np.abs(np.diff(distinct, prepend=distinct[0])) >= JUMP_S
    passed = np.cumsum(np.pad(jumps, (NEIGHBOURS + 1, NEIGHBOURS)))
    near = np.flatnonzero(passed[WINDOW:] > passed[:-WINDOW])
    windows = sliding_window_view(np.pad(distinct, NEIGHBOURS, mode="edge"), WINDOW)[near]
    low, middle, high = np.sort(windows)[:, [WINDOW // 4, NEIGHBOURS, WINDOW * 3 // 4]].T
    far = np.zeros(len(distinct), bool)
    far[near] = np.abs(distinct[near] - middle) > np.maximum(JUMP_S, JUMP_SPREADS * (high - low))
    return np.asarray(far[np.cumsum(is_new) - 1])
