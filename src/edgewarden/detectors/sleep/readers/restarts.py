"""Finds where one run ends and the next begins, in a file that holds several."""

from itertools import pairwise

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

_ORDERED_SHARE = 0.9  # of the rows, whose clock is past that of their mote's row before
_EARLY_SHARE = 0.25  # of the time since the file's earliest row: a restart falls back this far
_STAYING_ROWS = 4  # a mote that rebooted is followed at once by the others, whose clocks went on
_FEWEST_REPORTS = 10  # of a mote, in a run


def run_numbers(devices: pl.Series, clock: pl.Series) -> pl.Series:
    """Each row's run, from 0. A run begins where the clocks of the whole network start again."""
    frame = pl.DataFrame({"device": devices, "clock": clock - clock.min()})
    numbers = np.zeros(len(frame), np.int64)
    if len(frame) <= _FEWEST_REPORTS or clock.is_sorted() or clock.has_nulls():
        return pl.Series(numbers)
    advances = frame.select((pl.col("clock").diff() > 0).over("device").sum()).item()
    if advances < _ORDERED_SHARE * len(frame):
        return pl.Series(numbers)
    elapsed = frame["clock"].to_numpy()
    following = sliding_window_view(elapsed[1:], _STAYING_ROWS).max(axis=1)
    restarts = np.flatnonzero(following < _EARLY_SHARE * elapsed[: len(following)]) + 1
    run, began, motes, span = 0, 0, set[str](), (np.inf, -np.inf)
    for first, end in pairwise([0, *restarts.tolist(), len(frame)]):
        own, times = set(devices[first:end]), elapsed[first:end]
        overlaps = times.min() < span[1] and span[0] < times.max()
        # A table sorted by mote restarts for each of them.
        is_new = not own.isdisjoint(motes) or len(own) > 1
        reports = min((first - began) / max(len(motes), 1), (end - first) / len(own))
        if overlaps and is_new and reports >= _FEWEST_REPORTS:
            run, began, motes, span = run + 1, first, set(), (np.inf, -np.inf)
        motes, span = motes | own, (min(span[0], times.min()), max(span[1], times.max()))
        numbers[first:end] = run
    return pl.Series(numbers)
