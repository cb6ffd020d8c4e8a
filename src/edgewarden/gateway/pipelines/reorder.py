"""The reorder buffer: a feed's records in time order, and the passing of its time.

The clock is the records' own, so old logs and live traffic are judged alike. It runs on by
itself only while the feed is listening.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from edgewarden import checkpoint
from edgewarden.timestamps.clock import AGREEMENT_S, Clock, Times, sources_of

# A dead connection can take this long to show, so the clock waits before it runs on alone.
IDLE_GRACE_S = 30.0
# A late record takes the time of the last judged one. A backlog would then look like a flood.
MAX_LATE_S = 600.0


class Outage(NamedTuple):
    start: float
    end: float


class Rewind(NamedTuple):
    now: float


class Tick(NamedTuple):
    now: float


Step = pl.DataFrame | Outage | Rewind | Tick


class _BufferState(msgspec.Struct):
    clock: Clock = msgspec.field(default_factory=Clock)
    released: float = -math.inf  # everything up to here has gone to the detector
    wall: float | None = None  # of the last tick
    held: pl.DataFrame | None = None  # records that stragglers may yet come before
    undecided: pl.DataFrame | None = None  # records whose times are in doubt, as they arrived
    waited_s: list[float] = []  # for each of those


class ReorderBuffer:
    def __init__(self, lateness_s: float, count: Callable[[str, int], None]) -> None:
        """`count` is told how many records were "retimed", or left out as "late"."""
        self._lateness_s, self._count = lateness_s, count
        self._state = _BufferState()

    @property
    def now(self) -> float:
        return max(self._state.released, 0.0)

    @property
    def longest_lull_s(self) -> float:
        return self._state.clock.longest_s

    def continue_from(self, time: float) -> None:
        """The detector has seen old logs up to `time`."""
        self._state.clock.newest = self._state.released = time

    def interrupted(self, away_s: float) -> None:
        self._state.clock.interrupted(away_s)
        self._state.wall = None

    def advance(self, records: pl.DataFrame | None, listened_s: float, wall: float) -> list[Step]:
        """Take the records of the last `listened_s`. Returns what the detector is to do."""
        state, clock = self._state, self._state.clock
        if state.wall is not None and abs(wall - state.wall - listened_s) > AGREEMENT_S:
            clock.interrupted(wall - state.wall)  # the machine slept, or its clock was set
        state.wall = wall
        clock.listened(listened_s)
        expected = clock.now
        steps = self._place(records, listened_s, wall)
        if clock.newest is None:
            return steps
        # In a burst, stragglers come at once, however far behind they are.
        burst_s = 0.0 if records is None else min(clock.now - expected, 2 * clock.tolerance_s)
        watermark = clock.newest - max(self._lateness_s - clock.idle_s, burst_s, 0.0)
        if state.undecided is None:
            watermark += max(clock.idle_s - IDLE_GRACE_S, 0.0)
        if 0 < clock.now - wall <= AGREEMENT_S + self._lateness_s:
            watermark = min(watermark, wall - self._lateness_s)  # some source is a little fast
        steps += self._release(max(watermark, state.released))
        if watermark > state.released:
            state.released = watermark
            steps.append(Tick(watermark))
        return steps

    def _place(self, new: pl.DataFrame | None, listened_s: float, wall: float) -> list[Step]:
        state, clock = self._state, self._state.clock
        if (records := _joined(state.undecided, new)) is None:
            return []
        waited_s = np.zeros(len(records))
        waited_s[: len(state.waited_s)] = np.add(state.waited_s, listened_s)
        stated, newest = records["time"].to_numpy(), clock.newest
        times, jumps = clock.place(stated, sources_of(records), wall, waited_s)
        state.undecided = records[len(times) :] if len(times) < len(records) else None
        state.waited_s = waited_s[len(times) :].tolist()
        if len(times):  # the clock has stood at the last of them since that arrived
            clock.idle_s = max(clock.idle_s, float(waited_s[len(times) - 1]))

        steps: list[Step] = []
        ticked_to, start = state.released - 2 * AGREEMENT_S, 0
        if newest is not None and len(times) and newest < times[0] < ticked_to:
            state.released = float(times[0])  # time ran on while a backlog was held upstream
            steps.append(Rewind(state.released))
        for row, before, after in jumps:
            self._hold(records[start:row], times[start:row])
            steps += self._release(math.inf)
            steps.append(Outage(before, after) if after > before else Rewind(after))
            state.released, start = max(state.released, before) if after > before else after, row
        self._hold(records[start : len(times)], times[start:])
        return steps

    def _hold(self, records: pl.DataFrame, times: Times) -> None:
        if (late := times < self._state.released - MAX_LATE_S).any():
            self._count("late", int(late.sum()))
            records, times = records.filter(~late), times[~late]
        times = np.maximum(times, self._state.released)
        self._count("retimed", int(np.count_nonzero(times != records["time"].to_numpy())))
        self._state.held = _joined(self._state.held, records.with_columns(time=times))

    def _release(self, watermark: float) -> list[Step]:
        if (held := self._state.held) is None:
            return []
        if not held["time"].is_sorted():
            held = held.sort("time", maintain_order=True)
        ready = int(held["time"].to_numpy().searchsorted(watermark, side="right"))
        self._state.held = held[ready:].rechunk() if ready < len(held) else None
        return [held[:ready].rechunk()] if ready else []

    def save(self) -> bytes:
        return checkpoint.dump(self._state)

    def restore(self, saved: bytes, empty: pl.DataFrame) -> None:
        """`empty` has the columns of today's records, of which saved ones may lack some."""

        def conformed(records: pl.DataFrame | None) -> pl.DataFrame | None:
            if records is None:
                return None
            kept = [
                pl.col(name).cast(empty[name].dtype) for name in empty.columns if name in records
            ]
            return pl.concat([empty, records.select(kept)], how="diagonal")

        self._state = state = checkpoint.load(saved, _BufferState, _from_format_1)
        state.held, state.undecided = conformed(state.held), conformed(state.undecided)


def _joined(*frames: pl.DataFrame | None) -> pl.DataFrame | None:
    present = [frame for frame in frames if frame is not None and len(frame)]
    return pl.concat(present) if present else None


def _from_format_1(saved: bytes) -> _BufferState:
    fields, held = msgspec.msgpack.decode(saved, type=tuple[dict[str, Any], bytes])
    offset_s = -fields["offset_s"]  # it was what to add
    wrong = {"offset_s": offset_s, "offsets": [offset_s] if offset_s else []}
    clock = msgspec.convert(fields | wrong, Clock)
    return _BufferState(clock, fields["released"], held=pl.read_ipc(held) if held else None)
