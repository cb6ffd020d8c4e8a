"""Live feeds of a network server's messages."""

from collections.abc import Sequence

import polars as pl

from edgewarden.detectors.live import Arrival, LiveInputs, LiveReader, Rejection
from edgewarden.detectors.lorawan.readers import Message, read_messages


class UplinkReader(LiveReader):
    def read(self, arrivals: Sequence[Arrival]) -> tuple[pl.DataFrame, Sequence[Rejection]]:
        reading = read_messages([Message(body, topic, "", at) for topic, body, at in arrivals])
        return reading.records, reading.rejected


INPUTS = LiveInputs(
    readers=dict.fromkeys(("mqtt", "webhook", "serial", "file"), UplinkReader),
    topics=("application/+/device/+/event/+", "v3/+/devices/+/up", "v3/+/devices/+/join"),
    table_suffixes=frozenset({".csv", ".tsv"}),
)
