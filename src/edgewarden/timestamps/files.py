"""The times of one file, whose order stands for the order of arrival."""

import math
import time
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.timestamps.clock import (
    DATED_SHARE,
    FILE_TOLERANCE_S,
    FIRST_MESSAGES,
    YEAR_S,
    Clock,
    Times,
    is_possible,
    sources_of,
)
from edgewarden.timestamps.lookahead import CERTAIN_MESSAGES

# A device with a wrong clock steps back in up to a quarter of its messages, a shuffled one in half.
ORDERED_SHARE = 0.7
SLACK = 2  # more steps, since a short shuffled file may reach that share by chance
RARE_SHARE = 0.02  # of long steps back, which leaves no doubt about the order
TAIL_ROWS = 1_000


class Repaired(NamedTuple):
    records: pl.DataFrame
    retimed: NDArray[np.bool_]  # which of them stated a wrong time, and have a new one


def repair(batches: Iterable[pl.DataFrame]) -> Iterator[Repaired]:
    """One file's rows in their order, with wrong and missing times replaced.

    In a file with no order, nothing can replace an impossible time, so it becomes null.
    """
    clock, held = Clock(live=False), None
    for batch, following in pairwise(chain(batches, [None])):
        assert batch is not None
        if "time" not in batch or batch["time"].null_count() == len(batch):
            yield Repaired(batch, np.zeros(len(batch), bool))
            continue
        records = batch if held is None else pl.concat([held, batch], how="diagonal")
        is_last = following is None or "time" not in following or following["time"].is_null().all()
        stated = records["time"].to_numpy()
        times = _times(clock, records, is_last)
        done = len(times)
        records, held = records[:done], records[done:] if done < len(records) else None
        changed = times != stated[:done]
        if changed.any():
            records = records.with_columns(pl.Series("time", times, nan_to_null=True))
            changed &= ~np.isnan(times) & ~np.isnan(stated[:done])
        if done:
            yield Repaired(records, changed)


def _times(clock: Clock, records: pl.DataFrame, is_last: bool) -> Times:
    """Those of the first records. The rest depend on the next batch."""
    stated, wall, sound = records["time"].to_numpy(), time.time(), 0
    steps = np.diff(stated, prepend=stated[0] if clock.newest is None else clock.newest)
    late_s = np.maximum.accumulate(np.maximum(stated, clock.newest or -math.inf)) - stated
    if late_s.max() <= FILE_TOLERANCE_S and steps.max() < YEAR_S and not clock.offset_s:
        # Nothing is contradicted. Only a leap at the very end could cost other devices.
        if "device" not in records or records["device"][-TAIL_ROWS:].n_unique() == 1:
            clock.newest = float(stated[-1])
            return stated
        if (sound := max(len(stated) - TAIL_ROWS, 0)) or clock.newest is None:
            clock.newest, clock.steps = float(stated[sound]), clock.steps + sound
    elif clock.newest is None and len(stated) < FIRST_MESSAGES and not is_last:
        return stated[:0]
    elif (direction := _direction(records, steps)) == -1:
        return _times(Clock(live=False), records.reverse(), is_last=True)[::-1]
    elif direction == 0:
        clock.newest, possible = None, is_possible(stated, wall)
        return np.where(possible | (possible.mean() < DATED_SHARE), stated, math.nan)
    waited_s = np.full(len(stated) - sound, math.inf if is_last else 0.0)
    times, _ = clock.place(stated[sound:], sources_of(records[sound:]), wall, waited_s)
    return _interpolated(stated, np.concatenate([stated[:sound], times]))


def _direction(records: pl.DataFrame, steps: Times) -> int:
    """1 for rows in order of arrival, -1 for newest first, and 0 for any other order."""
    forward, backward = int(np.sum(steps > 0)), int(np.sum(steps < 0))
    if backward <= forward and np.sum(steps < -FILE_TOLERANCE_S) <= RARE_SHARE * forward:
        return 1
    device = pl.col("device") if "device" in records else pl.lit(0)
    timed = records.drop_nulls("time").select("time", device=device)
    step, changes = pl.col("time").diff(), pl.col("device").ne_missing(pl.col("device").shift())
    own_steps = timed.select(step.over("device")).to_series()
    if (own_steps != 0).sum() >= CERTAIN_MESSAGES:
        forward, backward = int((own_steps > 0).sum()), int((own_steps < 0).sum())
    sign = -1 if backward > forward else 1
    is_grouped = timed.select(
        (changes.filter(step != 0).mean() < 0.5)
        & (changes.filter(sign * step < -FILE_TOLERANCE_S).mean() > ORDERED_SHARE)
    ).item()
    is_ordered = max(forward, backward) >= ORDERED_SHARE * (forward + backward) + SLACK
    return sign if is_ordered and not is_grouped else 0


def _interpolated(stated: Times, times: Times) -> Times:
    """Messages that are known only to follow the one before are spread up to the next."""
    stated = stated[: len(times)]
    if not (wrong := times != stated).any():
        return times
    is_first = np.diff(stated, prepend=math.nan) != 0
    messages, placed = np.cumsum(is_first) - 1, times[is_first]
    is_missing = np.isnan(stated[is_first])
    vague = is_missing | (wrong[is_first] & (np.diff(placed, prepend=math.nan) == 0))
    if not vague.all():
        known = np.flatnonzero(~vague)
        spread = np.interp(np.arange(len(placed)), known, placed[known], math.nan, math.nan)
        placed = np.where(is_missing | (vague & ~np.isnan(spread)), spread, placed)
    return np.asarray(placed.take(messages))
