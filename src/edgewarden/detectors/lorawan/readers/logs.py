"""Any number of logs, in any format and order, as one stream of records in time order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np
import polars as pl

from edgewarden import timestamps
from edgewarden.detectors.lorawan.readers import labels as labelling
from edgewarden.detectors.lorawan.readers.captures import is_capture, read_capture
from edgewarden.detectors.lorawan.readers.json_logs import message_layout, read_json
from edgewarden.detectors.lorawan.readers.names import NameTable
from edgewarden.detectors.lorawan.readers.ordering import LogMerger
from edgewarden.detectors.lorawan.readers.roles import check_roles, open_log
from edgewarden.detectors.lorawan.readers.sorting import BATCH_ROWS
from edgewarden.detectors.lorawan.readers.tabular import read_log
from edgewarden.detectors.lorawan.records import LABEL, SCHEMA, Kind, conform
from edgewarden.errors import InputError
from edgewarden.labels import is_spans_file
from edgewarden.sources import PLACES_SHOWN, Intake, Source
from edgewarden.tables import LINE, Table, UnsuitableError, agree_on_dates
from edgewarden.tables.json_records import JsonLayout
from edgewarden.tables.parallel import in_parallel

# Past this many files, tiny ones are read together, which is ten times as fast.
_MANY_FILES = 50
_TINY_BYTES = 1 << 13
_KIND_NAMES = {
    Kind.JOIN: "joins",
    Kind.STATUS: "status events",
    Kind.RETRANSMISSION: "retransmission warnings",
    Kind.RESET: "counter resets",
    Kind.BAD_CRC: "receptions that failed CRC",
    Kind.OTHER: "frames that are not data uplinks",
    Kind.STATS: "gateway statistics",
    Kind.MIC_FAILURE: "MIC failures",
    Kind.NONCE_REUSE: "reused DevNonces",
    Kind.UNACKNOWLEDGED: "unacknowledged downlinks",
    Kind.ONLINE: "gateway connections",
    Kind.OFFLINE: "gateway disconnections",
}


@dataclass(eq=False)
class _Log:
    """One source and what was found in it. Logs are read side by side, each on its own account."""

    source: Source
    intake: Intake
    table: Table | None  # None for a server's messages, and for a packet capture
    # These are many where a collector saves each message by itself.
    files: list[tuple[Source, JsonLayout]] = field(default_factory=list)
    kinds: Counter[Kind] = field(default_factory=Counter)
    join_requests: int = 0  # that name their device, and so can be judged without an uplink
    retimed: Counter[str] = field(default_factory=Counter)  # by the first place in each batch

    def batches(self, codes: dict[str, str] | None) -> Iterator[pl.DataFrame]:
        """Records in the order of the file, labelled if there are `codes` for labels."""
        table, source, intake = self.table, self.source, self.intake
        if table:
            batches = read_log(table)
        else:
            batches = read_json(self.files, intake) if self.files else read_capture(source, intake)
        runs: Iterable[Iterable[pl.DataFrame]] = [filter(len, batches)]
        if len(self.files) > 1:  # the order of their names says nothing of time
            runs = ([batch.sort("time", maintain_order=True)] for batch in batches if len(batch))
        batches = filter(
            len, (self._timed(each) for run in runs for each in timestamps.repair(run))
        )
        if codes is not None:
            batches = labelling.with_labels(batches, source, codes, intake)
        for batch in batches:
            counts = np.bincount(batch["kind"].to_physical().to_numpy())
            self.kinds.update(dict(zip(Kind, counts.tolist(), strict=False)))
            self.join_requests += batch["dev_nonce"].count() if "dev_nonce" in batch else 0
            yield batch

    def _timed(self, repaired: timestamps.Repaired) -> pl.DataFrame:
        """The records without LINE. Each has a time, or else there is no time column."""
        batch, place = repaired.records, f"{self.source.name} line"
        if len(lines := batch[LINE].filter(repaired.retimed)):
            self.retimed[f"{place} {lines[0]}"] = len(lines)
        if "time" not in batch or not batch["time"].count():
            return batch.drop("time", LINE, strict=False)
        if batch["time"].has_nulls():
            lines = batch[LINE].filter(batch["time"].is_null())
            self.intake.skip("a missing or impossible time", f"{place} {lines[0]}", len(lines))
            batch = batch.drop_nulls("time")
        return batch.drop(LINE)


def read_records(
    sources: Sequence[Source],
    intake: Intake,
    *,
    labels: bool = False,
    extra: Sequence[str] = (),
    needs: Sequence[str] = ("device",),
    in_memory: bool = False,
) -> Iterator[pl.DataFrame]:
    """Batches of records, merged over all sources in time order.

    `labels` adds LABEL, null where there is none. `extra` adds these numeric columns of a table.
    `needs` are the roles that a table must have; if "device" is not among them, a table without
    one is taken as one device's. `in_memory` is for a caller that keeps every record anyway, and
    so gains nothing from a sort that spills to disk.
    """
    check_roles(intake)
    names = NameTable(intake.names, intake) if intake.names else None
    extra = [name for name in extra if name not in SCHEMA]
    logs = _open(sources, intake, needs, extra, labels)
    tables = [log.table for log in logs if log.table is not None]
    agree_on_dates(tables, intake)
    codes = labelling.label_codes(tables, intake) if labels else None

    def begun(log: _Log) -> Iterator[pl.DataFrame]:
        batches = log.batches(codes)
        return chain(list(islice(batches, 1)), batches)

    with closing(LogMerger(intake, in_memory)) as merger:
        for log, batches in zip(logs, in_parallel(begun, logs), strict=True):
            merger.add(batches, log.source.name)
        _give_account(logs, intake)
        local_times = all(log.table and log.table.has_local_times() for log in logs)
        # A large network's hour is cut up before it gains the schema's columns.
        parts = (hours.iter_slices(2 * BATCH_ROWS) for hours in merger.batches(local_times))
        for batch in chain.from_iterable(parts):
            absent = (pl.lit(None, pl.Float64).alias(name) for name in extra if name not in batch)
            batch = conform(batch.with_columns(absent) if extra else batch)
            batch = names.apply(batch) if names else batch
            yield batch[[*SCHEMA, *[LABEL] * labels, *extra]]


def _open(
    sources: Sequence[Source],
    intake: Intake,
    needs: Sequence[str],
    extra: Sequence[str],
    labels: bool,
) -> list[_Log]:
    """The sources that are logs. A folder may hold other files too."""
    logs: list[_Log] = []
    strays: dict[Source, UnsuitableError] = {}
    for source in sources:
        if is_spans_file(source) and len(sources) > 1:
            continue
        own = Intake(intake.columns, intake.date_order)
        try:
            captured = is_capture(source)
            layout = None if captured else message_layout(source, own)
            table = None if layout or captured else open_log(source, own, needs, extra, labels)
        except UnsuitableError as error:
            if source.folder is None:
                raise
            strays[source] = error
            continue
        if not (layout and len(logs) >= _MANY_FILES and _are_siblings(logs[-1], source)):
            logs.append(_Log(source, own, table))
        if layout:
            logs[-1].files.append((source, layout))
    if not logs:
        likeliest = sorted(strays, key=lambda source: source.suffix != ".csv")
        raise strays[likeliest[0]] if strays else InputError("Only labels were given, and no log.")
    for source in strays:
        intake.skip("files that are not LoRaWAN logs", source.name)
    return logs


def _are_siblings(log: _Log, source: Source) -> bool:
    """Whether both are tiny JSON files of one folder, as collectors that save each message make."""
    paths = [log.source.path, source.path]
    return (
        bool(log.files)
        and source.folder is not None
        and len({path and path.parent for path in paths}) == 1
        and all(path and path.stat().st_size < _TINY_BYTES for path in paths)
    )


def _give_account(logs: list[_Log], intake: Intake) -> None:
    """Tell what was left out. Refuse input with nothing to judge, or an empty named file."""
    if not any(log.kinds[Kind.UPLINK] or log.join_requests for log in logs):
        raise _no_uplink(logs)
    for log in logs:
        if not log.kinds.total():
            if log.source.folder is None:
                raise _no_uplink([log])
            intake.skip("files with no LoRaWAN record", log.source.name)
        else:
            _merge(log.intake, intake)
    if retimed := {place: count for log in logs for place, count in log.retimed.items()}:
        intake.note(
            "Wrong times were replaced by those of their neighbours: "
            f"{sum(retimed.values()):,} (first at {'; '.join(islice(retimed, PLACES_SHOWN))})."
        )


def _merge(part: Intake, whole: Intake) -> None:
    for note in part.notes:
        whole.note(note)
    for cause, places in part.places.items():
        for index, place in enumerate(places):
            whole.skip(cause, place, 0 if index else part.skipped[cause])


def _no_uplink(logs: list[_Log]) -> InputError:
    kinds, faults = Counter[Kind](), Intake()
    for log in logs:
        kinds += log.kinds
        _merge(log.intake, faults)
    found = [f"{name}: {kinds[kind]:,}" for kind, name in _KIND_NAMES.items() if kinds[kind]]
    found += [
        f"{cause}: {faults.skipped[cause]:,} (first at {places[0]})"
        for cause, places in faults.places.items()
    ]
    others = f" and {len(logs) - 1} more" if len(logs) > 1 else ""
    return InputError(
        f"There is no usable uplink in {logs[0].source.name}{others}. Found "
        f"{'; '.join(found) or 'no row or message about one'}.\nGive a table of uplinks, or a "
        "log from ChirpStack, The Things Stack, Helium, ThingPark, AWS or a packet forwarder."
    )
