"""From the user's files to runs. A run is one network on one clock."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden import labels as labelling
from edgewarden.detectors.sleep.platforms import platform_named
from edgewarden.detectors.sleep.readers.logs import MIXED_MOTES, LogReader
from edgewarden.detectors.sleep.readers.restarts import run_numbers
from edgewarden.detectors.sleep.readers.rotation import current_path, group_rotated
from edgewarden.detectors.sleep.readers.table import DECIMAL_ID, LABELS, read_table_runs
from edgewarden.detectors.sleep.records import CLASSES
from edgewarden.errors import InputError
from edgewarden.models.model import Labels
from edgewarden.sources import Intake, Source
from edgewarden.tables import UnsuitableError
from edgewarden.training.examples import UNLABELLED

_TEXT_SUFFIXES = (".csv", ".tsv")
TABLE_SUFFIXES = (*_TEXT_SUFFIXES, ".parquet", ".xlsx", ".xlsm", ".xls", ".ods")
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
    for parts in group_rotated(sources):
        source = parts[-1]
        if labelling.is_spans_file(source) and len(sources) > 1:
            continue
        try:
            runs = _read_records(parts, intake, labelled)
        except UnsuitableError:
            if source.folder is None:
                raise
            if source.suffix not in (".json", ".md"):
                intake.skip("files with no power lines", source.name)
            continue
        found, spans = True, None
        if labelled and source.path and "label" not in runs[0]:
            spans = read_spans(current_path(source.path), intake)
        if len(runs) > 1:
            intake.note(f"{source.name} holds {len(runs):,} runs, which were read apart.")
        for number, records in enumerate(runs, 1):
            yield _run(source.name + f" (run {number})" * (len(runs) > 1), records, spans)
    if not found:
        raise InputError(f"{sources[0].folder or sources[0].name} has no power lines.\n{_EXPECTED}")


def read_spans(log: Path, intake: Intake) -> pl.DataFrame | None:
    """The spans of the labels.csv beside a log, if it has one."""
    return labelling.read_spans(log, LABELS, intake, partial(re.sub, DECIMAL_ID, r"\1"))


def _run(name: str, records: pl.DataFrame, spans: pl.DataFrame | None) -> Run:
    places = None
    if not records["time"].is_sorted():
        places = np.argsort(records["time"].to_numpy(), kind="stable")
        records = records[places]
    if spans is not None:
        records = records.with_columns(labelling.label_records(records, spans))
    if "label" not in records:
        return Run(name, records, None, places)
    numbers = {label: number for number, label in enumerate(CLASSES)}
    labels = records["label"].replace_strict(numbers, default=UNLABELLED, return_dtype=pl.Int64)
    return Run(name, records.drop("label"), labels.to_numpy().copy(), places)


def _read_records(parts: list[Source], intake: Intake, labelled: bool) -> list[pl.DataFrame]:
    """A file's name only decides whether it is tried first as a table or as a log."""
    source = parts[-1]
    # A capture of one serial port names no mote, so the file's name does.
    mote = "mote" if source.spool or not source.path else Path(source.name).name.partition(".")[0]
    tabular = source.frame is not None or source.suffix in TABLE_SUFFIXES
    if not tabular and (runs := _read_log(parts, mote, intake)):
        return runs
    try:
        return [run for part in parts for run in read_table_runs(part, mote, intake, labelled)]
    except UnsuitableError as error:
        if not tabular:
            raise UnsuitableError(f"{source.name} has no power lines.\n{_EXPECTED}") from error
        if source.suffix in _TEXT_SUFFIXES and (runs := _read_log(parts, mote, intake)):
            return runs
        raise


def _read_log(parts: list[Source], mote: str, intake: Intake) -> list[pl.DataFrame]:
    first_lines = [0]  # of each part, in the whole log

    def blocks() -> Iterator[bytes]:
        for part in parts:
            lines = first_lines[-1]
            for block in part.blocks():
                lines += block.count(b"\n", 0, -1) + 1
                yield block
            first_lines.append(lines)

    reader = LogReader(mote, platform_named(intake.platform).tick_hz)
    records, garbled, mixed = reader.read(blocks())
    if len(mixed):
        raise InputError(f"{parts[-1].name}: {MIXED_MOTES}")
    if records.is_empty():
        return []
    for line in garbled.tolist():
        part = bisect_right(first_lines, line) - 1
        place = f"{parts[part].name} line {line - first_lines[part] + 1}"
        intake.skip("cut or garbled power lines", place)
    if not reader.is_stamped:
        return [records]
    numbers = run_numbers(records["device"], records["time"])
    return records.with_columns(run=numbers).partition_by("run", include_key=False)
