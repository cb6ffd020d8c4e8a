"""The clock of one file or feed, which follows its records and tells which times are wrong."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.timestamps.lookahead import Continuation, run_ahead, run_behind

Times = NDArray[np.float64]

EARLIEST_S = 1_262_304_000  # 2010. A gateway without a fix says 1970 or 1980
DAY_S, YEAR_S = 86_400.0, 366 * 86_400.0
# Clocks that differ by less than this agree. On a sparse feed the order of arrival is a coarser
# measure, so the tolerance is several times the usual spacing of messages.
AGREEMENT_S, TOLERANCE_SPACINGS, MAX_TOLERANCE_S = 60.0, 8.0, 3600.0
# A file's order is coarser still: collectors take each gateway's records in blocks of minutes.
FILE_TOLERANCE_S = 300.0
SPACING_MESSAGES = 20  # over which the usual spacing is averaged
FADE = 0.999  # of the longest spacing and the worst disorder, at each message
# Fewer messages than this never move the clock unusually far.
ENOUGH_MESSAGES = 3
LEARNING_MESSAGES = 100  # until then, no step is unusual
# How long a live feed waits for the next messages, and for enough of them.
LOOKAHEAD_S, MAX_LOOKAHEAD_S = 2.0, 600.0
# A feed whose records have kept pace with our own timer for this long runs in real time.
REAL_TIME_S = 300.0
# A source that agrees with our wall clock for this long, while the feed does not, is right.
WALL_AGREEMENT_S = 120.0
KNOWN_OFFSETS = 8
DATED_SHARE = 0.1  # of possible dates, in input that is not on a clock of its own
FIRST_MESSAGES, FIRST_CANDIDATES = 200, 8  # from which the clock's start is chosen
# After an interruption, a gap is ours if it is this long, and five times the usual spacing of
# messages, which chance gives less than once in a hundred.
OUTAGE_S, OUTAGE_SPACINGS = 10.0, 5.0


class Jump(NamedTuple):
    """Time that did not pass as the records say: an outage of our own, or a step back."""

    row: int  # the first after it
    before: float
    after: float


class Clock(msgspec.Struct):
    """All of its state is in its fields, so that a feed can save it."""

    live: bool = True  # a file is sorted afterwards, and has no times of arrival
    newest: float | None = None
    idle_s: float = 0.0  # spent listening since then
    steps: int = 0
    spacing_s: float = 0.0
    longest_s: float = 0.0  # the longest recent spacing
    disorder_s: float = 0.0  # how far behind recent messages came and were believed
    late_messages: int = 0  # still to come, of a block that catches up with the clock
    offsets: list[float] = []  # how far ahead each wrong clock is, the latest heard first
    offset_s: float = 0.0  # that of the last message
    paced_s: float = 0.0  # for how long the records have kept pace with the time spent listening
    drift_s: float = 0.0  # and how far they have strayed from it meanwhile
    wall_agreed_s: float | None = None
    restarted: bool = False  # since the feed last ran in real time
    away_s: float = 0.0
    blind_until: float | None = None  # gaps that start before this may be ours

    @property
    def now(self) -> float:
        return (self.newest or 0.0) + self.idle_s

    @property
    def is_real_time(self) -> bool:
        return self.paced_s >= REAL_TIME_S

    @property
    def tolerance_s(self) -> float:
        """How far ahead a time may be without a look at what follows. Behind, it is twice this."""
        if self.is_real_time:
            return AGREEMENT_S
        usual_s = max(TOLERANCE_SPACINGS * self.spacing_s, self.disorder_s)
        return min(max(usual_s, AGREEMENT_S if self.live else FILE_TOLERANCE_S), MAX_TOLERANCE_S)

    def listened(self, seconds: float) -> None:
        self.idle_s += seconds
        if self.wall_agreed_s is not None:
            self.wall_agreed_s += seconds

    def interrupted(self, away_s: float) -> None:
        """The feed was not listening for this long. A broker may have kept all of it, or none."""
        if self.newest is not None:
            self.blind_until = max(self.now, self.blind_until or -math.inf) + max(away_s, 0.0)
            self.away_s += max(away_s, 0.0)
            self.paced_s, self.drift_s, self.restarted = 0.0, 0.0, True

    def place(
        self, stated: Times, sources: pl.Series, wall: float, waited_s: Times
    ) -> tuple[Times, list[Jump]]:
        """The times of records given in order of arrival, for as many as can be told yet.

        `stated` is NaN for a record with no time. `sources` says whose clock each time is from,
        and `waited_s` how long each record has waited for later ones.
        """
        is_first = np.diff(stated, prepend=math.nan) != 0  # a message's receptions count once
        rows = np.flatnonzero(is_first)
        messages, waits = stated[rows], waited_s[rows]
        if self.newest is None:
            if len(rows) < FIRST_MESSAGES and waits.max(initial=0.0) < LOOKAHEAD_S:
                return stated[:0], []
            first = sources.gather(rows[:FIRST_MESSAGES])
            self._set(self._choose_start(messages[:FIRST_MESSAGES], first, wall))
        times, jumps = self._place(messages, wall, waits)
        end = rows[len(times)] if len(times) < len(rows) else len(stated)
        jumps = [jump._replace(row=int(rows[jump.row])) for jump in jumps]
        return times[np.cumsum(is_first[:end]) - 1], jumps

    def _choose_start(self, messages: Times, sources: pl.Series, wall: float) -> float:
        """Of several clocks, the one that most sources keep, and then most messages."""
        usable = is_possible(messages, wall)
        if usable.mean() < DATED_SHARE:  # a clock of its own, which may start at any sane number
            usable = np.abs(messages) < EARLIEST_S + wall
        if usable.all() and (np.maximum.accumulate(messages) - messages).max() <= self.tolerance_s:
            return float(messages[0])
        rows = np.flatnonzero(usable)
        firsts = rows[sources.gather(rows).arg_unique()]
        starts = messages[np.union1d(rows[:FIRST_CANDIDATES], firsts[:FIRST_CANDIDATES])].tolist()

        def support(start: float) -> tuple[int, bool, int]:
            trial = Clock(self.live, start)
            kept = trial._place(messages, wall, np.full(len(messages), math.inf))[0] == messages
            shares = pl.DataFrame({"source": sources, "kept": kept}).group_by("source").mean()
            voters = int((shares["kept"] > 0.5).sum())
            return voters, trial.now <= wall + AGREEMENT_S, kept.sum()

        return float(max(starts, key=support, default=wall if self.live else 0.0))

    def _place(self, stated: Times, wall: float, waits: Times) -> tuple[Times, list[Jump]]:
        messages: Any = stated.data  # whose items are Python floats, and so quick to work with
        times, jumps, index = stated.copy(), [], 0
        # For speed, a file is looked at only from shortly before each long step, and its end.
        long = np.flatnonzero(~(np.abs(np.diff(stated, append=math.nan)) <= FILE_TOLERANCE_S))
        while index < len(times):
            if self._wall_overrules(messages[index], wall):
                jumps.append(Jump(index, self.now, messages[index]))
                self._set(messages[index])
            if (time := self._judge(messages, index, wall, waits[index])) is None:
                break
            times[index], offset_s = time, messages[index] - time
            self._note_offset(offset_s)
            if self.late_messages:
                self.late_messages -= 1
            elif not offset_s or (math.isfinite(offset_s) and not self.is_real_time):
                jumps += [Jump(index, *each) for each in self._move(time)]
            index += 1
            if not (self.live or offset_s or self.late_messages):
                ahead = int(long[long.searchsorted(index - 1)]) - SPACING_MESSAGES
                if ahead > index:
                    self.newest = max(self.now, float(stated[index:ahead].max()))
                    self.steps, index = self.steps + ahead - index, ahead
        return times[:index], jumps

    def _wall_overrules(self, stated: float, wall: float) -> bool:
        """This is how a clock that has followed a wrong source comes back."""
        if not self.live or abs(self.now - wall) <= 2 * AGREEMENT_S:
            self.wall_agreed_s = None
        elif abs(stated - wall) <= AGREEMENT_S:
            self.wall_agreed_s = self.wall_agreed_s or 0.0
            return self.wall_agreed_s >= WALL_AGREEMENT_S
        return False

    def _judge(
        self, messages: Sequence[float], index: int, wall: float, waited_s: float
    ) -> float | None:
        """When a message happened. None while that depends on messages yet to come."""
        stated, now, newest = messages[index], self.now, self.newest or 0.0
        tolerance_s, real_time = self.tolerance_s, self.is_real_time
        earliest, latest = (now if real_time else newest) - 2 * tolerance_s, now + tolerance_s
        if not math.isfinite(stated):
            return now
        if earliest <= stated <= latest or self.late_messages:
            return stated
        for offset_s in self.offsets:
            if earliest <= stated - offset_s <= latest:
                # Never after its true time, which the offset then comes ever closer to.
                return now if real_time else max(stated - offset_s, newest)
        if stated > latest:
            run = run_ahead(messages, index, newest, tolerance_s, self.offsets)
        else:
            run = run_behind(messages, index, earliest)
        return now if run.contradicted else self._judge_run(stated, run, wall, waited_s)

    def _judge_run(
        self, stated: float, run: Continuation, wall: float, waited_s: float
    ) -> float | None:
        """The same, for a message that jumps from the clock and that nothing contradicts."""
        now, newest = self.now, self.newest or 0.0
        resumes = newest <= stated < now and run.messages >= ENOUGH_MESSAGES
        if self.is_real_time and run.span_s > 2 * (LOOKAHEAD_S if resumes else AGREEMENT_S):
            self.paced_s = 0.0  # they come faster than time passes: a backlog, or a replayed log
            if newest - 2 * self.tolerance_s <= stated < now:
                return stated
        if run.caught_up:
            self.late_messages = run.messages
            self.disorder_s = max(self.disorder_s, newest - stated)
            return stated
        if not run.certain and waited_s < LOOKAHEAD_S:
            return None
        if self.is_real_time:
            return now
        may_follow = self._may_follow(stated, run, wall)
        is_lull = self.offset_s and now < stated - self.offset_s < now + DAY_S
        if is_lull and (stated < now or not may_follow):  # while only a wrong clock is heard
            return stated - self.offset_s
        if not may_follow:
            return now
        if stated < now or self._has_support(stated, run, wall):
            return stated
        return None if waited_s < MAX_LOOKAHEAD_S else now

    def _may_follow(self, stated: float, run: Continuation, wall: float) -> bool:
        if stated < self.now:
            if self.live:  # a log that starts again on its own clock goes on from ours
                return run.certain and is_possible(stated, wall)
            return is_possible(stated, wall) or not is_possible(self.now, wall)
        # Our wall clock may be the wrong one: after a power cut, say, or under a simulation.
        wall_in_doubt = self.restarted or run.certain or self.now > wall + 2 * AGREEMENT_S
        if (wall_in_doubt or not self.live) and stated < self.now + YEAR_S:
            return True
        return stated <= wall + AGREEMENT_S

    def _has_support(self, stated: float, run: Continuation, wall: float) -> bool:
        usual = self.steps < LEARNING_MESSAGES or stated - self.now <= 2 * self.longest_s
        expected = self.restarted and abs(stated - wall) <= AGREEMENT_S
        return run.certain or run.messages >= ENOUGH_MESSAGES or usual or expected

    def _note_offset(self, offset_s: float) -> None:
        if math.isfinite(offset_s):
            self.offset_s = offset_s
        if offset_s and math.isfinite(offset_s):
            others = [each for each in self.offsets if abs(each - offset_s) > AGREEMENT_S]
            self.offsets = [offset_s, *others][:KNOWN_OFFSETS]

    def _set(self, time: float) -> None:
        self.newest, self.idle_s, self.offsets = time, 0.0, []
        self.paced_s, self.drift_s, self.wall_agreed_s = 0.0, 0.0, None

    def _move(self, time: float) -> list[tuple[float, float]]:
        """Go on to a believed time. Returns the step, if it is a jump."""
        before, now = self.newest or 0.0, self.now
        step_s = time - before
        if step_s <= 0:
            if -step_s <= 2 * self.tolerance_s:
                self.disorder_s = max(self.disorder_s, -step_s)
                return []
            self._set(time)
            return [(now, time)]
        # In real time, a source that is a little slow does not hold the clock back.
        lags = self.is_real_time and now - time > AGREEMENT_S / 2
        self.newest, self.idle_s = time, now - time if lags else 0.0
        self.disorder_s *= FADE
        self.paced_s, self.drift_s = self.paced_s + step_s, self.drift_s + self.now - now
        if abs(self.drift_s) > 2 * AGREEMENT_S:
            self.paced_s, self.drift_s = 0.0, 0.0
        is_outage = self._is_outage(step_s)
        if self.is_real_time:
            self.restarted, self.blind_until = False, None
        if self.blind_until is None or time >= self.blind_until:
            self.blind_until, self.away_s = None, 0.0
        if is_outage:
            return [(before, time)]
        self.steps += 1
        self.spacing_s += (step_s - self.spacing_s) / min(self.steps, SPACING_MESSAGES)
        self.longest_s = max(step_s, FADE * self.longest_s)
        return []

    def _is_outage(self, step_s: float) -> bool:
        long = step_s > max(OUTAGE_S, OUTAGE_SPACINGS * self.spacing_s)
        # A lull that this feed has of itself, and that far outlasts our absence, is not ours.
        usual = 2 * self.away_s < step_s < 2 * self.longest_s
        return self.blind_until is not None and long and not usual


def is_possible(time: Any, wall: float) -> Any:
    """Whether a time, or each of an array's, can be a date. A simulation may run on past today."""
    latest = wall + 10 * YEAR_S if wall > EARLIEST_S else math.inf
    return (time >= EARLIEST_S) & (time < latest)


def sources_of(records: pl.DataFrame) -> pl.Series:
    """Whose clock each record's time is most likely from."""
    named = [name for name in ("gateway", "device") if name in records]
    return records.select(pl.coalesce(named)).to_series() if named else records["time"] * 0
