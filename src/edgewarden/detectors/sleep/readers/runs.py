"""From the user's files to runs: each log or table is one network on one clock."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden import labels as labelling
from edgewarden.detectors.sleep.platforms import platform_named
from edgewarden.detectors.sleep.readers.logs import LogReader
from edgewarden.detectors.sleep.readers.timing import TICKS, running_time, usual_rate
from edgewarden.detectors.sleep.records import (
    CLASSES,
    EXTRA_COUNTERS,
    INTERVAL_COUNTERS,
    SCHEMA,
    STATES,
    TOTAL_COUNTERS,
)
from edgewarden.errors import InputError
from edgewarden.models.model import Labels
from edgewarden.sources import PLACES_SHOWN, Intake, Source
from edgewarden.tables import LINE, Column, Table, UnsuitableError
from edgewarden.training.examples import UNLABELLED

_TEXT_SUFFIXES = (".csv", ".tsv")
TABLE_SUFFIXES = (*_TEXT_SUFFIXES, ".parquet", ".xlsx", ".xlsm", ".xls", ".ods")
_ALIASES = {"transmit": ("tx",), "listen": ("rx",)}
_COLUMNS = (
    *(Column(name, aliases=_ALIASES.get(name, ()), required=True) for name in STATES),
    *(Column(name) for name in EXTRA_COUNTERS),
    Column("device", "text", ("mote", "mote id", "node", "node id", "id")),
    Column("time", "time", ("timestamp",)),
    Column("label", "text", ("class", "attack")),
)
_SHORTEST_PERIOD_S = 0.1  # below this, the numbers are in some other unit
# Jitter lengthens about half of a mote's reports. Totals grow in all, but for reboots and wraps.
_GROWING_SHARE, _FEWEST_STEPS = 0.9, 20
_DECIMAL_ID = r"^([0-9]+)[.,]0+$"  # a spreadsheet's 7.0 is mote 7
_LABELS = labelling.Classes(CLASSES, {"flood": "udp_flood"})
_EXPECTED = (
    'Expected Powertrace ("120327 P 0.18 187", then 12 counters), "Energest: 3 1595 489924 0 9910",'
    " Contiki-NG's simple-energest blocks, or a table with cpu, lpm, transmit and listen."
)


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    records: pl.DataFrame  # `SCHEMA`, in time order
    labels: Labels | None = None  # UNLABELLED for an attacker
    places: NDArray[np.intp] | None = None  # of the records in their file, if sorting moved any


def read_runs(sources: Sequence[Source], intake: Intake, labelled: bool = True) -> list[Run]:
    """Every run in the sources, with its labels if it has any and they are wanted."""
    return list(each_run(sources, intake, labelled))


def each_run(sources: Sequence[Source], intake: Intake, labelled: bool) -> Iterator[Run]:
    """A file with no power lines is an error if the user named it, and passed over in a folder."""
    found = False
    for source in sources:
        if labelling.is_spans_file(source) and len(sources) > 1:
            continue
        try:
            yield _read_run(source, intake, labelled)
            found = True
        except UnsuitableError:
            if source.folder is None:
                raise
            if source.suffix not in (".json", ".md"):
                intake.skip("files with no power lines", source.name)
    if not found:
        raise InputError(f"{sources[0].folder or sources[0].name} has no power lines.\n{_EXPECTED}")


def _read_run(source: Source, intake: Intake, labelled: bool) -> Run:
    records = _read_records(source, intake, labelled)
    places = None
    if not records["time"].is_sorted():
        places = np.argsort(records["time"].to_numpy(), kind="stable")
        records = records[places]
    labels = None
    if "label" in records.columns:
        labels = records.drop_in_place("label").to_numpy().copy()
    elif labelled and source.path and (spans := read_spans(source.path, intake)) is not None:
        labels = _indices(labelling.label_records(records, spans))
    return Run(source.name, records, labels, places)


def read_spans(log: Path, intake: Intake) -> pl.DataFrame | None:
    """The spans of the labels.csv beside a log, if it has one."""
    return labelling.read_spans(log, _LABELS, intake, partial(re.sub, _DECIMAL_ID, r"\1"))


def _indices(names: pl.Series) -> Labels:
    numbers = {name: number for number, name in enumerate(CLASSES)}
    return names.replace_strict(numbers, default=UNLABELLED).to_numpy().astype(np.int64)


def _read_records(source: Source, intake: Intake, labelled: bool) -> pl.DataFrame:
    """A file's name only decides whether it is tried first as a table or as a log."""
    tabular = source.frame is not None or source.suffix in TABLE_SUFFIXES
    if not tabular and len(records := _read_log(source, intake)):
        return records
    try:
        return _read_table(source, intake, labelled)
    except UnsuitableError as error:
        if not tabular:
            raise UnsuitableError(f"{source.name} has no power lines.\n{_EXPECTED}") from error
        if source.suffix in _TEXT_SUFFIXES and len(records := _read_log(source, intake)):
            return records
        raise


def _mote_of(source: Source) -> str:
    """A capture of one serial port names no mote, so the file's name does."""
    return "mote" if source.spool or not source.path else Path(source.name).name.partition(".")[0]


def _read_log(source: Source, intake: Intake) -> pl.DataFrame:
    reader = LogReader(_mote_of(source), platform_named(intake.platform).tick_hz)
    reading = reader.read(source.blocks())
    if len(reading.records):
        counts = [max(len(reading.garbled) - PLACES_SHOWN, 0) + 1] + [1] * (PLACES_SHOWN - 1)
        for line, count in zip(reading.garbled, counts, strict=False):
            intake.skip("cut or garbled power lines", f"{source.name} line {line + 1}", count)
    return reading.records


def _read_table(source: Source, intake: Intake, labelled: bool) -> pl.DataFrame:
    """The paper's ten columns, in ticks, and any of mote, time and label."""
    paper_order = (*TOTAL_COUNTERS, *INTERVAL_COUNTERS, "label")
    table = Table(source, _COLUMNS, intake, unnamed=paper_order)
    if not (batches := list(table.batches())):
        raise UnsuitableError(f"{source.name} has a header but no readable rows.")
    rows = pl.concat(batches)
    counters = pl.col(name for name in STATES + EXTRA_COUNTERS if name in rows.columns)
    in_range = pl.all_horizontal(counters.is_between(0, 2**53).fill_null(True))
    possible = rows.select(in_range & (TICKS >= 1)).to_series()
    table.skip("rows with impossible counters", rows[LINE].filter(~possible))
    rows = rows.filter(possible)
    tick_hz = platform_named(intake.platform).tick_hz
    if rows.is_empty() or rows.select(TICKS.median()).item() < _SHORTEST_PERIOD_S * tick_hz:
        raise InputError(
            f"{source.name}: cpu + lpm is too small to be the ticks between two reports. "
            "Give the counters as Powertrace prints them, not in mW or percent."
        )
    if "device" not in rows.columns:
        rows = rows.with_columns(device=_follow_counters(rows, _mote_of(source)))
        intake.note(
            f"{source.name} names no motes. By their counters, its rows were taken as those of "
            f"{rows['device'].n_unique():,}."
        )
    rows = rows.with_columns(
        pl.col("device").str.replace(_DECIMAL_ID, "$1").fill_null(_mote_of(source))
    )
    _refuse_totals(rows, source.name)
    records = pl.concat(
        [pl.DataFrame(schema=SCHEMA), _timed(rows, tick_hz).with_columns(counters.round())],
        how="diagonal_relaxed",
    )
    records = records.select(SCHEMA.names()).cast(SCHEMA)
    if labelled and "label" in rows.columns and rows["label"].count():
        labels = _indices(_LABELS.parse(rows["label"], rows[LINE], source.name))
        return records.with_columns(label=labels)
    return records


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
    if "time" in rows.columns:
        tick_s = (pl.col("time").diff().over("device").abs() / TICKS).median().fill_null(0)
        tick_hz = usual_rate(rows.select(tick_s).item()) or tick_hz
        return rows.with_columns(period_s=TICKS / tick_hz)
    return rows.with_columns(period_s=TICKS / tick_hz).with_columns(
        time=running_time(pl.repeat(0, pl.len()))
    )


def _follow_counters(rows: pl.DataFrame, only_mote: str) -> pl.Series:
    """Tell motes apart by their counters: a row's totals less its interval are the last totals."""
    totals = [f"all_{name}" for name in STATES]
    if any(name not in rows.columns or rows[name].has_nulls() for name in totals):
        return pl.repeat(only_mote, len(rows), eager=True)
    after = rows.select(totals).to_numpy()
    before = (after - rows.select(STATES).to_numpy()) % 2**32
    waiting: dict[tuple[float, ...], list[int]] = {}  # motes, by the totals they last reported
    motes, count = [], 0
    for was, now in zip(map(tuple, before.tolist()), map(tuple, after.tolist()), strict=True):
        if candidates := waiting.get(was):
            mote = candidates.pop(0)
        else:
            mote = count = count + 1
        waiting.setdefault(now, []).append(mote)
        motes.append(mote)
    return pl.Series(motes).cast(pl.String)
