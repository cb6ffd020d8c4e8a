"""Files of a server's JSON messages, as records."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import polars as pl

from edgewarden.detectors.lorawan.readers.roles import COLUMNS
from edgewarden.detectors.lorawan.readers.servers import RecordBuilder, has_message_keys
from edgewarden.sources import Intake, Source
from edgewarden.tables import LINE, json_records
from edgewarden.tables.columns import match
from edgewarden.tables.containers import json_table_layout
from edgewarden.tables.delimited import count_lines
from edgewarden.tables.faults import Faults
from edgewarden.tables.json_records import JsonLayout

BATCH_MESSAGES = 1 << 14
_NESTING_KEYS = (
    "deviceInfo",
    "end_device_ids",
    "result",
    "rxInfo",
    "txInfo",
    "hotspots",
    "rxpk",
    "DevEUI_uplink",
    "WirelessMetadata",
)
# Where no message can be decoded, this keeps its receptions from passing for the rows of a table.
_SERVERS_OWN_KEY = re.compile(rb'"(?:deviceInfo|end_device_ids|rxInfo)":\s*[{\[]')


def message_layout(source: Source, intake: Intake) -> JsonLayout | None:
    """How a file holds JSON messages, or None if it is a table, even one saved as JSON."""
    head = b"" if source.frame is not None else source.head()
    layout = json_records.find_json_layout(head, _likeness)
    if layout.score or _SERVERS_OWN_KEY.search(head):
        return layout
    if not json_records.starts_as_json(head):
        return None
    is_table = json_table_layout(head, lambda keys: len(match(COLUMNS, keys, intake.columns)))
    return None if is_table else layout


def _likeness(fields: dict[str, Any]) -> int:
    """A table may call a column devEUI or gatewayId too, but its receptions are flat."""
    if not has_message_keys(fields):
        return 0
    if any(isinstance(fields.get(key), dict | list) for key in _NESTING_KEYS):
        return 2
    return 0 if _are_a_tables(tuple(fields)) else 1


@lru_cache(maxsize=64)
def _are_a_tables(keys: tuple[str, ...]) -> bool:
    roles = match(COLUMNS, keys, {}).keys()
    return bool(roles & {"rssi", "snr"}) or roles >= {"time", "fcnt"}


def read_json(files: Iterable[tuple[Source, JsonLayout]], intake: Intake) -> Iterator[pl.DataFrame]:
    """Batches of records in the order of the files, with LINE."""
    builder = RecordBuilder(intake)
    for source, layout in files:
        for _ in _add_file(builder, source, layout, Faults(intake, f"{source.name} line")):
            if len(builder) >= BATCH_MESSAGES:
                yield _taken(builder)
    yield _taken(builder)


def _add_file(
    builder: RecordBuilder, source: Source, layout: JsonLayout, faults: Faults
) -> Iterator[None]:
    """Add a file's messages, pausing often so that the caller can take a batch."""

    def add_each(messages: Iterable[tuple[int, bytes]]) -> Iterator[None]:
        for line, message in messages:
            if cause := builder.add(message, line):
                faults.add(cause, line)
            else:
                faults.good_rows += 1
                yield

    if layout.openings:
        yield from add_each(json_records.json_records(source, layout))
        return
    first = 1
    for block in source.blocks(json_records.BLOCK_BYTES):
        count = count_lines(block) + (not block.endswith(b"\n"))
        if builder.add_lines(block, first, count):
            faults.good_rows += count
            yield
        else:
            yield from add_each(json_records.line_records(block, first))
        first += count


def _taken(builder: RecordBuilder) -> pl.DataFrame:
    records, lines = builder.take()
    return records.hstack([lines.alias(LINE)])
