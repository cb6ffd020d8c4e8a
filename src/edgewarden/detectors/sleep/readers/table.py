"""Reads power reports from a table, such as the paper's ten columns."""

from collections import defaultdict

import polars as pl

from edgewarden.detectors.sleep.platforms import platform_named
from edgewarden.detectors.sleep.readers.restarts import run_numbers
from edgewarden.detectors.sleep.readers.timing import TICKS, running_time, usual_rate
from edgewarden.detectors.sleep.records import (
    CLASSES,
    EXTRA_COUNTERS,
    INTERVAL_COUNTERS,
    PACKET_COUNTERS,
    SCHEMA,
    STATES,
    TOTAL_COUNTERS,
    conform,
)
from edgewarden.errors import InputError
from edgewarden.labels import NORMAL, Classes
from edgewarden.sources import Intake, Source
from edgewarden.tables import LINE, Column, Table, UnsuitableError

# The paper's name for a barrage is "Legitimate Request".
LABELS = Classes(
    CLASSES,
    {"flood": "udp_flood", "legitimate request": "barrage", "silence": NORMAL, "drain": None},
)
DECIMAL_ID = r"^([0-9]+)[.,]0+$"  # a spreadsheet's 7.0 is mote 7
_ALIASES = {"transmit": ("tx",), "listen": ("rx",)}
_COLUMNS = (
    *(Column(name, aliases=_ALIASES.get(name, ()), required=True) for name in STATES),
    *(Column(name) for name in (*EXTRA_COUNTERS, *PACKET_COUNTERS, "clock_time", "seqno")),
    Column("device", "text", ("mote", "mote id", "node", "node id", "id")),
    Column("time", "time", ("timestamp",)),
    Column("label", "text", ("class", "attack")),
    Column("run", "text", ("run id",)),
)
_TOTALS = [f"all_{name}" for name in STATES]
_SHORTEST_PERIOD_S = 0.1  # below this, the numbers are in some other unit
# Jitter lengthens about half of a mote's reports. Totals grow in all, but for reboots and wraps.
_GROWING_SHARE, _FEWEST_STEPS = 0.9, 20
_COUNTER_RANGE = 2**32
# Powertrace reads a counter twice for one line. It moves in between, by more after an interrupt.
_SLACK_TICKS = 256
# Rounds of all the motes' reports: a mote is overdue after the first, and if it rebooted, it is
# back before the second.
_OVERDUE_ROUNDS, _REBOOT_ROUNDS = 1.5, 20
_MOST_FOLLOWED = 1_000


def read_table_runs(
    source: Source, mote: str, intake: Intake, labelled: bool
) -> list[pl.DataFrame]:
    """The records of each run in the table, with a `label` column if it has one that is wanted.

    `mote` names the mote of a table that names none, and cannot be told apart into several.
    """
    table = Table(source, _COLUMNS, intake, unnamed=(*TOTAL_COUNTERS, *INTERVAL_COUNTERS, "label"))
    if not (batches := list(table.batches())):
        raise UnsuitableError(f"{source.name} has a header but no readable rows.")
    rows = pl.concat(batches)
    counters = pl.col(name for name in (*STATES, *EXTRA_COUNTERS, *PACKET_COUNTERS) if name in rows)
    in_range = pl.all_horizontal(counters.is_between(0, 2**53).fill_null(True))
    possible = rows.select(in_range & (TICKS >= 1)).to_series()
    table.skip("rows with impossible counters", rows[LINE].filter(~possible))
    rows = rows.filter(possible).with_columns(counters.round())
    tick_hz = platform_named(intake.platform).tick_hz
    if rows.is_empty() or rows.select(TICKS.median()).item() < _SHORTEST_PERIOD_S * tick_hz:
        raise InputError(
            f"{source.name}: cpu + lpm is too small to be the ticks between two reports. "
            "Give the counters as Powertrace prints them, not in mW or percent."
        )
    if "device" not in rows:
        motes = _follow_counters(rows) if _has(rows, *_TOTALS) else pl.lit(mote)
        rows = rows.with_columns(device=motes)
        intake.note(
            f"{source.name} names no motes. By their counters, its rows were taken as those of "
            f"{rows['device'].n_unique():,}."
        )
    rows = rows.with_columns(pl.col("device").str.replace(DECIMAL_ID, "$1").fill_null(mote))
    _refuse_totals(rows, source.name)
    labels = []
    if labelled and "label" in rows and rows["label"].count():
        rows = rows.with_columns(label=LABELS.parse(rows["label"], rows[LINE], source.name))
        labels = ["label"]
    runs = rows.with_columns(run=_run_of(rows)).partition_by("run")
    return [
        conform(_timed(run, tick_hz), SCHEMA).hstack([run[name] for name in labels]) for run in runs
    ]


def _has(rows: pl.DataFrame, *names: str) -> bool:
    return all(name in rows and not rows[name].has_nulls() for name in names)


def _run_of(rows: pl.DataFrame) -> pl.Series:
    if _has(rows, "run"):
        return rows["run"]
    for clock in (["time"], ["clock_time"], ["seqno"], ["all_cpu", "all_lpm"]):
        if _has(rows, *clock):
            numbers = run_numbers(rows["device"], rows[clock].sum_horizontal())
            # A mote's own clock also restarts when it reboots, or wraps.
            if clock == ["time"] or rows["device"].n_unique() > 1:
                return numbers
    return pl.zeros(len(rows), eager=True)


def _refuse_totals(rows: pl.DataFrame, file: str) -> None:
    """Energest's own calls give totals since boot, which would pass for ever longer reports."""
    grew = rows.select((TICKS.diff() > 0).over("device")).to_series().drop_nulls()
    if len(grew) >= _FEWEST_STEPS and grew.sum() > _GROWING_SHARE * len(grew):
        raise InputError(
            f"{file}: cpu + lpm grows from each report to the next, as totals since boot do. "
            "Give the ticks since the mote's last report."
        )


def _timed(rows: pl.DataFrame, tick_hz: float) -> pl.DataFrame:
    """Adds `period_s`, and `time` if there is none. `tick_hz` holds unless times show a rate."""
    if "time" in rows:
        tick_s = (pl.col("time").diff().over("device").abs() / TICKS).median().fill_null(0)
        tick_hz = usual_rate(rows.select(tick_s).item()) or tick_hz
        return rows.with_columns(period_s=TICKS / tick_hz)
    seqno = pl.repeat(0, pl.len())
    if _has(rows, "seqno"):
        seqno = pl.col("seqno")
    elif _has(rows, "all_cpu", "all_lpm"):  # the totals show where rows are missing
        seqno = ((pl.col("all_cpu") + pl.col("all_lpm")).diff() / TICKS).round().fill_null(1)
        seqno = seqno.clip(lower_bound=1).cum_sum()
    return rows.with_columns(period_s=TICKS / tick_hz).with_columns(time=running_time(seqno))


def _follow_counters(rows: pl.DataFrame) -> pl.Series:
    """Tell motes apart by their counters: a row's totals less its interval are the last totals."""
    after = rows.select(_TOTALS).cast(pl.Int64).to_numpy()
    before = (after - rows.select(STATES).cast(pl.Int64).to_numpy()) % _COUNTER_RANGE
    waiting: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)  # totals, by their CPU time
    followed: dict[int, tuple[int, list[int]]] = {}  # the last row and totals of linked motes
    motes, count = [], 0
    for row, (was, now) in enumerate(zip(before.tolist(), after.tolist(), strict=True)):
        gaps = [
            (max(abs(a - b) for a, b in zip(totals, was, strict=True)), mote, key)
            for key in range(_key(was) - 1, _key(was) + 2)
            for mote, totals in waiting.get(key, {}).items()
        ]
        if gaps and min(gaps)[0] <= _SLACK_TICKS:
            _, mote, key = min(gaps)
            del waiting[key][mote]
            if mote in followed or len(followed) < _MOST_FOLLOWED:
                followed[mote] = row, now
        elif mote := _overdue(followed, row, was):
            del followed[mote]
        else:
            mote = count = count + 1
        waiting[_key(now)][mote] = now
        motes.append(mote)
    return pl.Series(motes).cast(pl.String)


def _key(totals: list[int]) -> int:
    return totals[0] // _SLACK_TICKS


def _overdue(followed: dict[int, tuple[int, list[int]]], row: int, was: list[int]) -> int:
    """The mote that a row with unknown totals must be, after a reboot or missing rows, or 0."""
    for mote, (last, totals) in followed.items():
        rounds = (row - last) / len(followed)
        has_grown = all(then <= now for then, now in zip(totals, was, strict=True))
        if rounds > _OVERDUE_ROUNDS and (has_grown or rounds <= _REBOOT_ROUNDS):
            return mote
    return 0
