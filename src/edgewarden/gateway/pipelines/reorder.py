"""The reorder stage: a feed's clock, its records in time order, and the holes that we caused.

The clock is the records' own, so old logs and live traffic are judged alike. It runs on by
itself only while the feed is listening.
"""

import math
from dataclasses import dataclass

import msgspec
import numpy as np
import polars as pl

from edgewarden import checkpoint

# A record this far behind the clock, or ahead of it and of the wall, has a wrong time.
STALE_S, AHEAD_S = 600.0, 3600.0
# This many wrong times in a row mean that the source's clock was set anew.
STRAYS_TO_REBASE = 20
# A dead connection can take this long to show, so the clock waits before it runs on alone.
IDLE_GRACE_S = 30.0
# After an interruption, a hole is ours if it is this long, and five times the usual spacing
# of records, which chance gives less than once in a hundred.
HOLE_S, HOLE_SPACINGS = 10.0, 5.0
SPACING_WEIGHT = 0.05
LONGEST_FADE = 0.999  # for each record


@dataclass(frozen=True, eq=False)
class Release:
    records: pl.DataFrame | None
    outages: list[tuple[float, float]]
    now: float | None  # set when time has moved on


class _Clock(msgspec.Struct):
    newest: float | None = None
    idle_s: float = 0.0  # spent listening since `newest` moved
    released: float = -math.inf  # everything up to here has gone to the detector
    offset_s: float = 0.0  # added to the times of a source whose clock went back
    strays: int = 0
    last_stray: float = 0.0
    spacing_s: float = 0.0
    longest_s: float = 0.0  # the longest recent spacing
    away_s: float = 0.0
    blind_until: float | None = None  # holes that start before this may be ours
    holes: list[tuple[float, float]] = []


class _SavedBuffer(msgspec.Struct):
    clock: _Clock
    held: pl.DataFrame | None


def _from_format_1(state: bytes) -> _SavedBuffer:
    clock, held = msgspec.msgpack.decode(state, type=tuple[_Clock, bytes])
    return _SavedBuffer(clock, pl.read_ipc(held) if held else None)


class ReorderBuffer:
    def __init__(self, lateness_s: float) -> None:
        self._lateness_s = lateness_s
        self._clock = _Clock()
        self._held: pl.DataFrame | None = None

    @property
    def now(self) -> float:
        return max(self._clock.released, 0.0)

    def continue_from(self, time: float) -> None:
        """The detector has seen old logs up to `time`."""
        self._clock.newest = self._clock.released = time

    def interrupted(self, away_s: float) -> None:
        """The feed was not listening for this long. The broker may have kept all of it, or none."""
        clock = self._clock
        if clock.newest is not None:
            reached = max(clock.newest + clock.idle_s, clock.blind_until or -math.inf)
            clock.blind_until = reached + max(away_s, 0.0)
            clock.away_s += max(away_s, 0.0)

    def listened(self, seconds: float) -> None:
        self._clock.idle_s += seconds

    def add(self, records: pl.DataFrame, wall: float) -> int:
        """Hold records, given in order of arrival. Returns how many had to be given a new time."""
        if records.is_empty():
            return 0
        stated = records["time"].fill_null(math.nan).to_numpy()
        times = np.array([self._place(time, wall) for time in stated.tolist()])
        records = records.with_columns(time=times)
        self._held = records if self._held is None else pl.concat([self._held, records])
        return int(np.count_nonzero(times != stated))

    def _place(self, stated: float, wall: float) -> float:
        clock = self._clock
        time = stated + clock.offset_s
        if clock.newest is None:
            clock.newest, clock.idle_s = time if 0 <= time <= wall + AHEAD_S else wall, 0.0
        if max(clock.released - STALE_S, 0.0) <= time <= max(clock.newest, wall) + AHEAD_S:
            clock.strays = 0
        else:
            time = self._stray(stated, clock.newest + clock.idle_s, wall)
        if time > clock.newest:
            self._advance(clock.newest, time)
        return max(time, clock.released)

    def _stray(self, stated: float, now: float, wall: float) -> float:
        clock = self._clock
        # Receptions of one frame share a time, and are one witness.
        clock.strays += stated != clock.last_stray
        clock.last_stray = stated
        if clock.strays < STRAYS_TO_REBASE or not 0 <= stated < 2 * wall:
            # While a hole may be ours the clock is behind, and only the wall knows by how much.
            return max(now, min(clock.blind_until or now, wall))
        clock.strays, clock.offset_s = 0, max(now - stated, 0.0)
        return stated + clock.offset_s

    def _advance(self, before: float, time: float) -> None:
        clock, step_s = self._clock, time - before
        long = step_s > max(HOLE_S, HOLE_SPACINGS * clock.spacing_s)
        # A lull that this feed has of itself, and that far outlasts our absence, is not ours.
        if (
            clock.blind_until is not None
            and long
            and not 2 * clock.away_s < step_s < 2 * clock.longest_s
        ):
            clock.holes.append((before, time))
        else:
            clock.spacing_s += SPACING_WEIGHT * (step_s - clock.spacing_s)
            clock.longest_s = max(step_s, LONGEST_FADE * clock.longest_s)
        if clock.blind_until is not None and time >= clock.blind_until:
            clock.blind_until, clock.away_s = None, 0.0
        clock.newest, clock.idle_s = time, 0.0

    def release(self) -> Release:
        """What no straggler can now come before."""
        clock = self._clock
        if clock.newest is None:
            return Release(None, [], None)
        waited_s = min(clock.idle_s - self._lateness_s, 0.0)
        now = max(clock.newest + waited_s + max(clock.idle_s - IDLE_GRACE_S, 0.0), clock.released)
        moved, clock.released = now > clock.released, now
        holes, clock.holes = clock.holes, []
        records = None
        if self._held is not None:
            held = self._held
            if not held["time"].is_sorted():
                held = held.sort("time", maintain_order=True)
            ready = int(np.searchsorted(held["time"].to_numpy(), now, side="right"))
            records = held[:ready].rechunk() if ready else None
            self._held = held[ready:].rechunk() if ready < len(held) else None
        return Release(records, holes, now if moved else None)

    def save(self) -> bytes:
        return checkpoint.dump(_SavedBuffer(self._clock, self._held))

    def restore(self, state: bytes) -> None:
        saved = checkpoint.load(state, _SavedBuffer, _from_format_1)
        self._clock, self._held = saved.clock, saved.held
