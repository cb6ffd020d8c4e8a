"""Turns the power lines of one log, a file or a live feed, into records."""

import io
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden import checkpoint
from edgewarden.defaults import MAX_DEVICES
from edgewarden.detectors.sleep.platforms import SKY_TICK_HZ
from edgewarden.detectors.sleep.readers.blocks import join_blocks
from edgewarden.detectors.sleep.readers.lines import LINES, LineKind, parse_lines
from edgewarden.detectors.sleep.readers.packet_counts import (
    IS_COUNTERS,
    IS_LINK_STATS,
    join_counters,
    join_link_stats,
)
from edgewarden.detectors.sleep.readers.timing import (
    TICKS,
    estimate_clocks,
    running_time,
    stated_periods,
)
from edgewarden.detectors.sleep.records import EXTRA_COUNTERS, SCHEMA, STATES, conform
from edgewarden.errors import InputError

MOST_POWER_LINES = 10_000_000  # in one reading, which holds about 400 bytes for each
MIXED_MOTES = (
    "the sequence numbers of several motes are mixed, and the lines have no known prefix that "
    'names the mote. Start each line with its time in seconds and its mote, as in "61.5 ID:7 ".'
)
# One mote's sequence number goes back only at a reboot, and then to its start.
_MIXED_STEPS, _MIXED_SHARE = 3, 0.1
_MOST_WAITING_LINES = 50_000  # so that a live feed's memory is bounded
_SAMPLE_LINES = 2_000  # enough to time a log by
_PACE = 0.99  # a little under the period, so that paced times fall back to the receiver's clock
_LARGEST_POWERTRACE_COUNT = 2**32 - 1
_KIND = pl.col("kind")
_FORMS: dict[str, pl.Expr] = {
    "prefixed": (_KIND.ne(LineKind.GARBLED.value)) & pl.col("mote").is_not_null(),
    "bare": (_KIND.ne(LineKind.GARBLED.value)) & pl.col("mote").is_null(),
    "tailed": _KIND.eq(LineKind.POWERTRACE.value),
    "tailless": _KIND.eq(LineKind.POWERTRACE_NO_TAIL.value),
}
# Digits that ran together or were lost give counts that no mote could print.
_IS_POSSIBLE = (
    (TICKS > 0)
    & (pl.col("lpm") >= 0)
    # Radio time is booked when the radio turns off, so a report can hold some of the last one's.
    & (pl.col("transmit") + pl.col("listen") <= 2 * TICKS)
    & (
        (_KIND.gt(LineKind.POWERTRACE_NO_TAIL.value))
        | (pl.max_horizontal(*STATES, *EXTRA_COUNTERS) <= _LARGEST_POWERTRACE_COUNT)
    )
)


class ParsedLog(NamedTuple):
    """Lines are counted from 0, in each call of `read`."""

    records: pl.DataFrame  # `SCHEMA`, in the order of the log
    garbled: NDArray[np.int64]  # the lines that were skipped
    mixed: NDArray[np.int64]  # those that were refused as `MIXED_MOTES`


class _State(msgspec.Struct):
    sample: pl.DataFrame = msgspec.field(default_factory=LINES.to_frame)  # the first reports
    unfinished: pl.DataFrame = msgspec.field(default_factory=LINES.to_frame)
    forms: dict[str, int] = {}  # how many lines had each of `_FORMS`
    waiting: pl.DataFrame = msgspec.field(default_factory=LINES.to_frame)  # for a line to join
    counting: set[str] = set()  # the motes that print `Counters` lines
    counted_at: dict[str, float] = {}
    latest: dict[str, float] = {}  # the last time given to each mote, where lines have none


class LogReader:
    """Reads one log. A file is one call of `read`, and a live feed is many."""

    def __init__(self, mote: str = "mote", tick_hz: float = SKY_TICK_HZ) -> None:
        """`mote` names a mote whose lines do not. `tick_hz` holds until the log shows its own."""
        # A Rime address is `id.0`. Under IPv6 every Sky mote prints 0.18, which names none.
        address = pl.col("address")
        by_address = pl.when(~address.str.starts_with("0.")).then(address.str.strip_suffix(".0"))
        self._device = pl.coalesce("mote", by_address, pl.lit(mote)).alias("device")
        self._tick_hz, self._stamp_s = tick_hz, 1e-3
        self._state = _State()
        self.is_stamped = self._is_mixed = False

    def read(
        self, blocks: Iterable[bytes], received: NDArray[np.float64] | None = None
    ) -> ParsedLog:
        """The records in blocks of whole lines.

        `received` holds a time for each line, which serves where the log has no stamps.
        """
        parts, first, found = [LINES.to_frame()], 0, 0
        for block in blocks:
            part, count = parse_lines(block)
            parts.append(part.with_columns(pl.col("line") + first))
            first += count
            if (found := found + len(part)) > MOST_POWER_LINES:
                raise InputError(
                    f"The log has over {MOST_POWER_LINES:,} power lines, the limit. Split it by "
                    "time, or follow it with `watch`."
                )
        if not found:
            return ParsedLog(SCHEMA.to_frame(), *np.empty((2, 0), np.int64))
        lines, state = pl.concat(parts), self._state
        lines, cut = _split(lines, self._is_whole(lines))
        lines, state.unfinished, broken = join_blocks(lines, state.unfinished)
        is_count = IS_COUNTERS | IS_LINK_STATS
        lines, impossible = _split(lines, is_count | _IS_POSSIBLE)
        if (room := _SAMPLE_LINES - len(state.sample)) and len(new := lines.filter(~is_count)):
            state.sample = pl.concat([state.sample, new.head(room)], rechunk=True)
            self._calibrate()
        mixed = lines["line"].clear()
        if self._is_mixed:
            lines, mixed = _split(lines, ~_FORMS["bare"])
        reports = self._reports(pl.concat([state.waiting, lines]), received)
        garbled = pl.concat([cut, broken, impossible]).sort()
        return ParsedLog(reports.select(SCHEMA.names()), garbled.to_numpy(), mixed.to_numpy())

    def save(self) -> bytes:
        """What `restore` needs to go on in the middle of a log."""
        return checkpoint.dump(self._state)

    def restore(self, saved: bytes) -> None:
        self._state = state = checkpoint.load(saved, _State, _from_format_1)
        for name in ("sample", "unfinished", "waiting"):
            setattr(state, name, conform(getattr(state, name), LINES))
        self._calibrate()

    def _is_whole(self, lines: pl.DataFrame) -> pl.Expr:
        """A line that lacks the prefix or the tail that most of the log has was cut."""
        seen = self._state.forms
        for form, count in lines.select(**_FORMS).sum().row(0, named=True).items():
            seen[form] = seen.get(form, 0) + count
        whole = _KIND.ne(LineKind.GARBLED.value)
        if seen["prefixed"] >= seen["bare"]:
            whole &= ~_FORMS["bare"]
        if seen["tailed"] >= seen["tailless"]:
            whole &= ~_FORMS["tailless"]
        return whole

    def _calibrate(self) -> None:
        sample, seqno = self._state.sample.with_columns(self._device), pl.col("seqno")
        bare = sample.filter(_FORMS["bare"])
        goes_back = (seqno.diff() <= 0).over("device") & (seqno > 1)
        steps = bare.select(goes_back.sum()).item()
        self._is_mixed = steps >= max(_MIXED_STEPS, _MIXED_SHARE * len(bare))
        stamp_s, tick_hz = estimate_clocks(sample)
        self._stamp_s, self._tick_hz = stamp_s or self._stamp_s, tick_hz or self._tick_hz

    def _reports(self, lines: pl.DataFrame, received: NDArray[np.float64] | None) -> pl.DataFrame:
        """A row for each report, with its time and its packet counts."""
        state, lines = self._state, lines.with_columns(self._device)
        if not state.counting and lines["kind"].lt(LineKind.COUNTERS.value).all():
            return self._timed(lines, received)
        if max(len(state.counting), len(state.counted_at)) > MAX_DEVICES:
            state.counting, state.counted_at = set(), {}
        state.counting |= set(lines.filter(IS_COUNTERS)["device"].unique())
        awaited = [] if received is None else list(state.counting)
        reports, waiting = join_counters(lines.filter(~IS_LINK_STATS), awaited)
        reports, left = self._timed(reports, received), lines.filter(IS_LINK_STATS)
        if len(left):
            reports, left = join_link_stats(reports, left, state.counted_at)
        waiting = pl.concat([conform(left, LINES), conform(waiting, LINES)])
        before_any = pl.int_range(-pl.len().cast(pl.Int64), 0)
        state.waiting = waiting.tail(_MOST_WAITING_LINES).with_columns(line=before_any)
        return reports

    def _timed(self, lines: pl.DataFrame, received: NDArray[np.float64] | None) -> pl.DataFrame:
        ticks, seconds = (lines["cpu"] + lines["lpm"]).to_numpy(), lines["seconds"].to_numpy()
        period_s = ticks / self._tick_hz
        stated = lines["seconds"].is_not_null().to_numpy()
        period_s[stated] = stated_periods(ticks[stated], seconds[stated])
        stamped = pl.coalesce("time", pl.col("stamp") * self._stamp_s).round(6).alias("time")
        lines = lines.with_columns(stamped, period_s=period_s)
        # The remains of a cut line can pass for a stamp, so most lines must have one.
        self.is_stamped = 2 * lines["time"].count() > len(lines)
        if self.is_stamped:
            time = pl.col("time").forward_fill().backward_fill()
        elif received is not None:
            time = pl.lit(self._paced(lines, received[lines["line"].clip(0).to_numpy()]))
        else:
            time = running_time(pl.col("seqno"))
        return lines.with_columns(time=time, counted_s=pl.lit(None, pl.Float64))

    def _paced(self, lines: pl.DataFrame, received: NDArray[np.float64]) -> pl.Series:
        """Lines that waited in a buffer arrive together, and get their spacing back here."""
        times, latest = [], self._state.latest
        for device, period_s, at in zip(lines["device"], lines["period_s"], received, strict=True):
            times.append(max(float(at), latest.pop(device, -np.inf) + _PACE * period_s))
            latest[device] = times[-1]
            if len(latest) > MAX_DEVICES:
                del latest[next(iter(latest))]
        return pl.Series(times, dtype=pl.Float64)


def _split(lines: pl.DataFrame, keep: pl.Expr) -> tuple[pl.DataFrame, pl.Series]:
    kept = lines.select(keep.fill_null(False)).to_series()
    return lines.filter(kept), lines["line"].filter(~kept)


def _from_format_1(saved: bytes) -> _State:
    """0.1.0 kept lines as a matrix of floats, with microseconds for a time."""
    fields = ["kind", "stamped", "mote", "line", "date", "stamp", "clock", "address", "seqno"]
    fields += ["seconds", "total", *STATES, *EXTRA_COUNTERS]
    unit_is_known = pl.col("stamped") != 2

    def lines(matrix: NDArray[np.float64]) -> pl.DataFrame:
        frame = pl.DataFrame(dict(zip(fields, matrix, strict=True))).cast(pl.Int64)
        return frame.with_columns(
            mote=pl.when(pl.col("mote") >= 0).then("mote"),
            address=pl.format("{}.{}", pl.col("address") // 256, pl.col("address") % 256),
            time=pl.when(unit_is_known).then(pl.col("stamp") / 1e6),
            stamp=pl.when(~unit_is_known).then("stamp"),
        )

    with np.load(io.BytesIO(saved)) as arrays:
        forms = dict(zip(_FORMS, arrays["tally"].tolist(), strict=True))
        latest = dict(zip(arrays["motes"].tolist(), arrays["times"].tolist(), strict=True))
        return _State(lines(arrays["sample"]), lines(arrays["open"]), forms, latest=latest)
