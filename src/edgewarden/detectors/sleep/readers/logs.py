"""Turns the power lines of one log, a file or a live feed, into records."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.sleep.platforms import SKY_TICK_HZ
from edgewarden.detectors.sleep.readers.lines import FIELDS, ROW, Kind, Scanner, Stamp
from edgewarden.detectors.sleep.records import EXTRA_COUNTERS, MOST_MOTES, SCHEMA, STATES
from edgewarden.errors import InputError

Lines = NDArray[np.float64]  # (FIELDS, lines), as the scanner gives them

_USUAL_TICK_HZ = np.array([1e3, 15_625, SKY_TICK_HZ, 62_500, 65_536, 1e6, 16e6, 32e6])
_RATE_TOLERANCE = 0.03
_CLOCK_HZ = 128  # clock_time() on Sky, Z1, CC2538 and CC26xx
# A bare integer stamp is in milliseconds or microseconds. Reports come every 1 s to 15 min.
_SHORTEST_PERIOD_US = 950_000
_PACE = 0.99  # a little under the period, so that paced times fall back to the receiver's clock
MOST_POWER_LINES = 10_000_000  # in one reading, which holds about 400 bytes for each
_SAMPLE_LINES, _TIMED_PAIRS = 2_000, 100  # enough to time a log by
_MOST_OPEN_LINES = 50_000  # of unfinished blocks, so that a live feed's memory is bounded
_LARGEST_POWERTRACE_COUNT = 2**32 - 1
_BLOCK = np.arange(Kind.SUMMARY, Kind.RADIO_RX + 1)
_TALLIED = ("prefixed", "bare", "tailed", "tailless")


@dataclass(frozen=True)
class Reading:
    records: pl.DataFrame  # `SCHEMA`, in the order of the log
    garbled: NDArray[np.int64]  # the lines that were skipped, counted from 0 in this reading


class LogReader:
    """Reads one log. A file is one call of `read`, and a live feed is many."""

    def __init__(self, mote: str = "mote", tick_hz: float = SKY_TICK_HZ) -> None:
        """`mote` names a mote whose lines do not. `tick_hz` holds until the log shows its own."""
        self._mote = mote
        self._scanner = Scanner()
        self._tick_hz, self._stamp_us = tick_hz, 1e3
        self._sample: Lines = np.empty((len(FIELDS), 0))
        self._open: Lines = np.empty((len(FIELDS), 0))
        self._tally = np.zeros(len(_TALLIED), np.int64)
        self._latest: dict[str, float] = {}

    def read(self, blocks: Iterable[bytes], received: NDArray[np.float64] | None = None) -> Reading:
        """The records in blocks of whole lines.

        `received` holds a time for each line, which serves where the log has no stamps.
        """
        parts, first, found = [self._sample[:, :0]], 0, 0
        for block in blocks:
            part, count = self._scanner.scan(block)
            part[ROW["line"]] += first
            parts.append(part)
            first += count
            if (found := found + part.shape[1]) > MOST_POWER_LINES:
                raise InputError(
                    f"The log has over {MOST_POWER_LINES:,} power lines, the limit. Split it by "
                    "time, or follow it with `watch`."
                )
        lines = np.concatenate(parts, axis=1)
        del parts
        lines, cut = _split(lines, self._is_whole(lines))
        lines, broken = self._join_blocks(lines)
        lines, impossible = _split(lines, _is_possible(lines))
        self._calibrate(lines)
        garbled = np.sort(np.concatenate([cut, broken, impossible]))
        return Reading(self._records(lines, received), garbled)

    def save(self) -> bytes:
        """What `restore` needs to go on in the middle of a log."""
        buffer = io.BytesIO()
        motes, times = np.array(list(self._latest), str), np.array(list(self._latest.values()))
        np.savez(
            buffer,
            sample=self._sample,
            open=self._open,
            tally=self._tally,
            motes=motes,
            times=times,
        )
        return buffer.getvalue()

    def restore(self, saved: bytes) -> None:
        with np.load(io.BytesIO(saved)) as arrays:
            self._open, self._tally = arrays["open"], arrays["tally"]
            self._latest = dict(zip(arrays["motes"].tolist(), arrays["times"], strict=True))
            self._sample = self._sample[:, :0]
            self._calibrate(arrays["sample"])

    def _is_whole(self, lines: Lines) -> NDArray[np.bool_]:
        """A line that lacks the prefix or the tail that most of the log has was cut."""
        kind, prefixed = lines[ROW["kind"]], lines[ROW["mote"]] >= 0
        whole, tailless = kind != Kind.GARBLED, kind == Kind.POWERTRACE_NO_TAIL
        forms = (whole & prefixed, whole & ~prefixed, kind == Kind.POWERTRACE, tailless)
        self._tally += [np.count_nonzero(form) for form in forms]
        seen = dict(zip(_TALLIED, self._tally, strict=True))
        if seen["prefixed"] >= seen["bare"]:
            whole &= prefixed
        if seen["tailed"] >= seen["tailless"]:
            whole &= ~tailless
        return np.asarray(whole)

    def _join_blocks(self, lines: Lines) -> tuple[Lines, NDArray[np.int64]]:
        """Makes one line of each whole simple-energest block. Motes' blocks may interleave."""
        in_block = lines[ROW["kind"]] >= Kind.SUMMARY
        if not in_block.any():
            return lines, np.empty(0, np.int64)
        self._open[ROW["line"]] = lines[ROW["line"], in_block.argmax()]
        parts = np.concatenate([self._open, lines[:, in_block]], axis=1)
        order = np.argsort(parts[ROW["mote"]], kind="stable")
        kind, mote, total = (parts[ROW[name], order] for name in ("kind", "mote", "total"))
        heads = np.flatnonzero(kind == Kind.SUMMARY)
        places = heads[:, None] + np.arange(len(_BLOCK))  # (blocks, lines of a block)
        present = places < np.searchsorted(mote, mote[heads], side="right")[:, None]
        places = np.minimum(places, len(order) - 1)
        right = kind[places] == _BLOCK
        right[:, 2:] &= total[places[:, 2:]] == total[places[:, 1:2]]
        sound, finished = (right | ~present).all(axis=1), present.all(axis=1)

        unfinished = places[present & (sound & ~finished)[:, None]]
        self._open = parts[:, order[unfinished]][:, -_MOST_OPEN_LINES:]
        members = order[places[sound & finished]]
        joined = parts[:, members[:, -1]]  # a block is known, and so stamped, at its last line
        for name in ("seqno", "seconds", *STATES):
            joined[ROW[name]] = parts[ROW[name]][members].sum(axis=1)
        joined[ROW["lpm"]] = joined[ROW["total"]] - joined[ROW["cpu"]]
        broken = parts[ROW["line"], order[heads[~sound]]].astype(np.int64)
        lines = np.concatenate([lines[:, ~in_block], joined], axis=1)
        return lines.take(np.argsort(lines[ROW["line"]]), axis=1), broken

    def _calibrate(self, lines: Lines) -> None:
        """Finds the stamps' unit and the tick rate from a mote's successive reports."""
        room = _SAMPLE_LINES - self._sample.shape[1]
        if room == 0 or lines.shape[1] == 0:
            return
        self._sample = np.concatenate([self._sample, lines[:, :room]], axis=1)
        identities = _identities(self._sample)
        order = np.argsort(identities, kind="stable")
        follows = np.diff(self._sample[ROW["seqno"], order]) == 1
        pairs = np.flatnonzero(follows & (np.diff(identities[order]) == 0))
        if not len(pairs):
            return
        pairs = pairs[:: -(-len(pairs) // _TIMED_PAIRS)]
        later = self._sample[:, order[pairs + 1]]
        step = later - self._sample[:, order[pairs]]
        ticks = later[ROW["cpu"]] + later[ROW["lpm"]]
        spacing = step[ROW["stamp"]]
        self._stamp_us = 1.0 if median(spacing.tolist()) >= _SHORTEST_PERIOD_US else 1e3
        spacing_s = self._stamps_us(later, spacing) / 1e6
        # The mote's own clock comes first: an emulator's can run at another speed.
        by_clock = usual_rate(median((step[ROW["clock"]] / _CLOCK_HZ / ticks).tolist()))
        tick_s = median((spacing_s / ticks).tolist())
        spaced = median(spacing_s.tolist()) >= _SHORTEST_PERIOD_US / 1e6
        by_stamps = (usual_rate(tick_s) or 1 / tick_s) if spaced else None
        self._tick_hz = float(by_clock or by_stamps or self._tick_hz)

    def _stamps_us(self, lines: Lines, stamps: NDArray[np.float64]) -> NDArray[np.float64]:
        unknown = lines[ROW["stamped"]] == Stamp.UNKNOWN_UNIT
        return np.where(unknown, stamps * self._stamp_us, stamps)

    def _records(self, lines: Lines, received: NDArray[np.float64] | None) -> pl.DataFrame:
        kind, ticks = lines[ROW["kind"]], lines[ROW["cpu"]] + lines[ROW["lpm"]]
        period_s = ticks / self._tick_hz
        if (blocks := kind == Kind.RADIO_RX).any():
            period_s[blocks] = _block_periods(ticks[blocks], lines[ROW["seconds"], blocks])
        identities = _identities(lines).astype(np.int64)
        known = np.unique(identities)
        names = pl.Series([self._name(identity) for identity in known.tolist()], dtype=pl.String)
        devices = names.gather(np.searchsorted(known, identities))
        # The remains of a cut line can pass for a stamp, so most lines must have one.
        if 2 * np.count_nonzero(lines[ROW["stamped"]]) > lines.shape[1]:
            time = self._stamps_us(lines, lines[ROW["stamp"]]) / 1e6 + _midnights(lines)
        elif received is not None:
            time = self._paced(devices, received[lines[ROW["line"]].astype(np.intp)], period_s)
        else:
            time = running_time(devices, period_s, lines[ROW["seqno"]])
        counters = {name: lines[ROW[name]].astype(np.int64) for name in STATES + EXTRA_COUNTERS}
        records = pl.DataFrame({"time": time, "device": devices, "period_s": period_s, **counters})
        if not (powertrace := kind <= Kind.POWERTRACE_NO_TAIL).all():
            printed = pl.when(pl.Series(powertrace))
            records = records.with_columns(printed.then(pl.col(name)) for name in EXTRA_COUNTERS)
        return records.cast(SCHEMA) if records.is_empty() else records

    def _paced(
        self, devices: pl.Series, received: NDArray[np.float64], period_s: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Lines that waited in a buffer arrive together, and get their spacing back here."""
        times = []
        for device, arrival, period in zip(devices, received, period_s, strict=True):
            times.append(max(arrival, self._latest.pop(device, -np.inf) + _PACE * period))
            self._latest[device] = times[-1]
            if len(self._latest) > MOST_MOTES:
                del self._latest[next(iter(self._latest))]
        return np.array(times, np.float64)

    def _name(self, identity: int) -> str:
        if identity >= 0:
            return str(identity)
        # A Rime address is `id.0`. Under IPv6 every Sky mote prints 0.18, which names none.
        high, low = divmod(-identity - 1, 256)
        return self._mote if high == 0 else f"{high}.{low}".removesuffix(".0")


def running_time(
    devices: pl.Series, period_s: NDArray[np.float64], seqno: NDArray[np.float64]
) -> NDArray[np.float64]:
    """A clock for records that have none: each mote's periods added up, with the missed ones."""
    frame = pl.DataFrame({"device": devices, "period_s": period_s, "seqno": seqno})
    periods = pl.col("seqno").diff().fill_null(1).clip(lower_bound=1)
    times = frame.select((periods * pl.col("period_s")).cum_sum().over("device"))
    return np.asarray(times.to_series(), np.float64)


def _split(lines: Lines, keep: NDArray[np.bool_]) -> tuple[Lines, NDArray[np.int64]]:
    dropped = lines[ROW["line"], ~keep].astype(np.int64)
    return (lines.compress(keep, axis=1) if len(dropped) else lines), dropped


def _is_possible(lines: Lines) -> NDArray[np.bool_]:
    """Digits that ran together or were lost give counts that no mote could print."""
    cpu, lpm, transmit, listen = (lines[ROW[name]] for name in STATES)
    ticks = cpu + lpm
    # Radio time is booked when the radio turns off, so a report can hold some of the last one's.
    possible = (ticks > 0) & (lpm >= 0) & (transmit + listen <= 2 * ticks)
    too_large = lines[ROW["cpu"] :].max(axis=0) > _LARGEST_POWERTRACE_COUNT
    possible &= ~too_large | (lines[ROW["kind"]] > Kind.POWERTRACE_NO_TAIL)
    return np.asarray(possible & ~np.isnan(_midnights(lines)))


def _identities(lines: Lines) -> NDArray[np.float64]:
    """The mote's id from the prefix or, as a negative number, its address."""
    return np.asarray(
        np.where(lines[ROW["mote"]] >= 0, lines[ROW["mote"]], -1 - lines[ROW["address"]])
    )


def _midnights(lines: Lines) -> NDArray[np.float64] | float:
    """Unix time at the start of each line's date: 0 with no date, NaN for one that is none."""
    dated = lines[ROW["stamped"]] == Stamp.DATED
    if not dated.any():
        return 0.0
    digits = pl.Series(lines[ROW["date"]]).cast(pl.Int64, strict=False).cast(pl.String)
    days = digits.str.to_date("%Y%m%d", strict=False).cast(pl.Float64).to_numpy()
    return np.where(dated, days * 86_400, 0.0)


def usual_rate(tick_s: float) -> float | None:
    """The known tick rate, if any, whose tick is about this long."""
    error = np.abs(_USUAL_TICK_HZ * tick_s - 1)
    return float(_USUAL_TICK_HZ[error.argmin()]) if error.min() < _RATE_TOLERANCE else None


def _block_periods(ticks: NDArray[np.float64], seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    """A block gives its length rounded down to seconds. A usual tick rate gives the rest."""
    exact = ticks[:, None] / _USUAL_TICK_HZ
    fits = np.floor(exact) == seconds[:, None]
    chosen = exact[np.arange(len(ticks)), fits.argmax(axis=1)]
    return np.where(fits.any(axis=1), chosen, np.maximum(seconds, 0.5))
