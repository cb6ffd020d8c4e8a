"""Any number of logs, in any format and order, as one stream of records in time order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from tempfile import SpooledTemporaryFile

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.readers import labels as labelling
from edgewarden.detectors.lorawan.readers.clock import Calendar, Clock, direction
from edgewarden.detectors.lorawan.readers.json_logs import is_json, read_json
from edgewarden.detectors.lorawan.readers.ordering import Sorter, counters_rising, in_time_order
from edgewarden.detectors.lorawan.readers.tabular import check_roles, open_log, read_log
from edgewarden.detectors.lorawan.records import LABEL, SCHEMA, Kind, conform
from edgewarden.errors import InputError
from edgewarden.sources import Intake, Source
from edgewarden.tables import LINE, Table, UnsuitableError, agree_on_dates

_KIND_NAMES = {
    Kind.JOIN: "joins",
    Kind.STATUS: "status events",
    Kind.RETRANSMISSION: "retransmission warnings",
    Kind.RESET: "counter resets",
    Kind.BAD_CRC: "receptions that failed CRC",
    Kind.OTHER: "frames that are not data uplinks",
    Kind.STATS: "gateway statistics",
}


def read_records(
    sources: Sequence[Source],
    intake: Intake,
    *,
    labels: bool = False,
    extra: Sequence[str] = (),
    needs: Sequence[str] = ("device",),
) -> Iterator[pl.DataFrame]:
    """Batches of records, merged over all sources in time order.

    `labels` adds LABEL, null where there is none. `extra` adds these numeric columns of a table.
    `needs` are the roles that a table must have; if "device" is not among them, a table without
    one is taken as one device's.
    """
    check_roles(intake)
    extra = [name for name in extra if name not in SCHEMA]
    logs = _open(sources, intake, needs, extra, labels)
    tables = [table for table in logs.values() if table is not None]
    agree_on_dates(tables, intake)
    codes = labelling.label_codes(tables, intake) if labels else {}
    with SpooledTemporaryFile(1) as timed, SpooledTemporaryFile(1) as timeless:
        collection = _Collection(Sorter(timed), Sorter(timeless), intake)
        for source, table in logs.items():
            batches = read_json(source, intake) if table is None else read_log(table)
            batches = _with_sound_times(batches, source, intake)
            if labels:
                spans = labelling.spans_beside(source, intake)
                batches = (labelling.with_labels(batch, codes, spans) for batch in batches)
            collection.add(source, batches)
        collection.require_uplinks(list(logs))
        for batch in collection.batches():
            absent = (pl.lit(None, pl.Float64).alias(name) for name in extra if name not in batch)
            if labels or extra:
                batch = (
                    conform(batch).with_columns(absent).select(*SCHEMA, *[LABEL] * labels, *extra)
                )
            yield conform(batch)


def _open(
    sources: Sequence[Source],
    intake: Intake,
    needs: Sequence[str],
    extra: Sequence[str],
    labels: bool,
) -> dict[Source, Table | None]:
    """The sources that are logs, each with its table unless it is JSON."""
    logs: dict[Source, Table | None] = {}
    strays: dict[Source, UnsuitableError] = {}
    for source in sources:
        if source.path and source.path.name == labelling.SPANS_FILE and len(sources) > 1:
            continue
        try:
            logs[source] = (
                None if is_json(source) else open_log(source, intake, needs, extra, labels)
            )
        except UnsuitableError as error:
            if source.folder is None:
                raise
            strays[source] = error
    if not logs:
        tabular = (error for source, error in strays.items() if source.suffix == ".csv")
        raise next(tabular, None) or next(iter(strays.values()), InputError("No log was given."))
    for source in strays:
        intake.skip("files that are not LoRaWAN logs", source.name)
    return logs


def _with_sound_times(
    batches: Iterable[pl.DataFrame], source: Source, intake: Intake
) -> Iterator[pl.DataFrame]:
    """The batches of one file without LINE. Each has a time in every row, or no time column."""
    clock, noted = Clock(), False
    for batch in batches:
        if "time" in batch and batch.height:
            times, wild = clock.mend(batch["time"].to_numpy())
            lost = np.isnan(times)
            if lost.all():
                yield batch.drop("time", LINE)
                continue
            batch = batch.with_columns(pl.Series("time", times))
            if not noted and (mended := np.flatnonzero(wild & ~lost)).size:
                noted = True
                intake.note(
                    f"{source.name} has impossible times, the first on line "
                    f"{batch[LINE][int(mended[0])]}. They were replaced by their neighbours' times."
                )
            if lost.any():
                place = f"{source.name} line {batch[LINE][int(lost.argmax())]}"
                intake.skip("a missing or impossible time", place, int(lost.sum()))
                batch = batch.filter(~lost)
        if batch.height:
            yield batch.drop(LINE)


def _oldest_first(batches: Iterable[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Turn newest-first batches round. Also tells whether a batch was in order as it came."""
    tied: list[pl.DataFrame] = []
    for batch in batches:
        if (
            "time" not in batch
            or ((heading := direction(batch["time"].to_numpy())) == 1
            and not tied)
        ):
            yield batch, True
            continue
        batch = pl.concat([*tied, batch])
        # Rows of one time may go on in the next batch, and must be turned round together.
        same = batch["time"].to_numpy()[::-1] == batch["time"][-1]
        end = batch.height - int(same.argmin()) if heading == -1 else batch.height
        tied = [batch.slice(end)] if end < batch.height else []
        yield batch.head(end).reverse() if heading == -1 else batch, False
    for batch in tied:
        yield batch.reverse(), False


class _Collection:
    """Everything that has been read, waiting to be given back in order."""

    def __init__(self, timed: Sorter, timeless: Sorter, intake: Intake) -> None:
        self._timed, self._timeless, self._intake = timed, timeless, intake
        self._calendar = Calendar()
        self._kinds: dict[Source, Counter[str]] = {}
        self._timeless_rows: Counter[Source] = Counter()
        self._has_timed_uplink = False
        self._ties_disturbed = False

    def add(self, source: Source, batches: Iterable[pl.DataFrame]) -> None:
        kinds = self._kinds[source] = Counter[str]()
        for batch, was_in_order in _oldest_first(batches):
            counts = np.bincount(batch["kind"].to_physical().to_numpy())
            kinds.update(dict(zip(Kind, counts.tolist(), strict=False)))
            if "time" not in batch:
                self._timeless_rows[source] += batch.height
                self._timeless.add(batch.with_columns(time=0.0))
                continue
            batch = in_time_order(batch)
            times = batch["time"].to_numpy()
            self._has_timed_uplink |= bool(counts[0])
            self._ties_disturbed |= not was_in_order and not (times % 1).any()
            self._calendar.add(times)
            self._timed.add(batch)

    def require_uplinks(self, sources: list[Source]) -> None:
        """Refuse input with no uplink at all, or a file that the user named with no record."""
        if not any(kinds[Kind.UPLINK] for kinds in self._kinds.values()):
            raise self._no_uplink(sources)
        for source in sources:
            if not self._kinds[source].total():
                if source.folder is None:
                    raise self._no_uplink([source])
                self._intake.skip("files with no LoRaWAN record", source.name)

    def batches(self) -> Iterator[pl.DataFrame]:
        if not self._has_timed_uplink:
            yield from (batch.drop("time") for batch in self._timeless.batches())
            return
        for source, rows in self._timeless_rows.items():
            self._intake.skip("records with no time, among others that have one", source.name, rows)
        first, last = self._calendar.span()
        for batch in self._timed.batches():
            times = batch["time"].to_numpy()
            start, end = times.searchsorted([first, last]).tolist()
            for strays in (times[:start], times[end:]):
                if strays.size:
                    cause = "records dated far from all the others"
                    self._intake.skip(cause, _day(strays[0]), strays.size)
            batch = batch.slice(start, end - start)
            if batch.height:
                disturbed = self._ties_disturbed and "fcnt" in batch
                yield counters_rising(batch) if disturbed else batch

    def _no_uplink(self, sources: list[Source]) -> InputError:
        kinds = sum((self._kinds[source] for source in sources), Counter[str]())
        found = [f"{name}: {kinds[kind]:,}" for kind, name in _KIND_NAMES.items() if kinds[kind]]
        found += [
            f"{cause}: {self._intake.skipped[cause]:,} (first at {places[0]})"
            for cause, places in self._intake.places.items()
            if any(places[0].startswith(source.name) for source in sources)
        ]
        others = f" and {len(sources) - 1} more" if len(sources) > 1 else ""
        return InputError(
            f"No usable uplink is in {sources[0].name}{others}. Found "
            f"{'; '.join(found) or 'no rows or messages about uplinks'}.\nGive a log of uplinks from "
            "ChirpStack, The Things Stack, Helium or a packet forwarder, or a table of them."
        )


def _day(time: float) -> str:
    printable = 0 <= time < datetime(9999, 1, 1, tzinfo=UTC).timestamp()
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}" if printable else f"{time:g} s"
