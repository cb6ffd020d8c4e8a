"""What a log or feed can show, by the columns that it fills."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from edgewarden.sources import Intake


class Need(NamedTuple):
    columns: tuple[str, ...]  # one of them is enough
    what: str
    shows: str

    def is_met(self, records: pl.DataFrame) -> bool:
        return any(records[column].count() for column in self.columns)


# Nearly every source has these, so their absence is worth a note.
_USUAL = (
    Need(("rssi_dbm", "snr_db"), "signal levels", "whether loss is jamming or a weak link"),
    Need(("gateway",), "gateway ids", "which gateway is silent or deaf"),
    Need(("frequency_hz",), "frequencies", "a jammed channel"),
)
NEEDS = (
    Need(("fcnt",), "frame counters", "lost frames, a jammed device or a replayed frame"),
    *_USUAL,
    Need(("battery_percent", "battery_v", "battery_low"), "battery readings", "a low battery"),
    Need(("heard",), "gateway statistics", "how many of a gateway's receptions are damaged"),
)


def noting_gaps(batches: Iterable[pl.DataFrame], intake: Intake) -> Iterator[pl.DataFrame]:
    """The same batches. After the last, `intake` has a note on what none of them could show."""
    unmet = list(_USUAL)
    for batch in batches:
        unmet = [need for need in unmet if not need.is_met(batch)]
        yield batch
    for need in unmet:
        intake.note(f"The log has no {need.what}, so it cannot show {need.shows}.")
