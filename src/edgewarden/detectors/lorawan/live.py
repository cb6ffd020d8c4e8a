"""Live feeds of a network server's messages."""

from collections.abc import Sequence

import polars as pl

from edgewarden.detectors.live import Arrival, LiveInputs, LiveReader, Rejection
from edgewarden.detectors.lorawan.readers import Message, read_messages
from edgewarden.detectors.lorawan.readers.names import NameTable
from edgewarden.sources import Intake

_GATEWAY_TOPICS = ("event/stats", "state/conn")  # event/up has other networks' devices too
# The columns, of which one is enough; what they are; and what is judged by them.
_NEEDS = (
    (["fcnt"], "frame counters", "lost frames, a jammed device or a replayed frame"),
    (["rssi_dbm", "snr_db"], "signal levels", "whether loss is jamming or a weak link"),
    (["gateway"], "gateway ids", "a silent or deaf gateway"),
    (["frequency_hz"], "frequencies", "a jammed channel"),
    (["battery_percent", "battery_v", "battery_low"], "battery readings", "a low battery"),
    (["heard"], "gateway statistics", "how many of a gateway's receptions are damaged"),
)


class UplinkReader(LiveReader):
    def __init__(self, feed: str, intake: Intake) -> None:
        self._intake = intake
        self._names = NameTable(intake.names, intake) if intake.names else None

    def read(self, arrivals: Sequence[Arrival]) -> tuple[pl.DataFrame, Sequence[Rejection]]:
        messages = [Message(body, topic, "", at) for topic, body, at in arrivals]
        records, rejected = read_messages(messages, self._intake)
        return self._names.apply(records) if self._names else records, rejected

    def may_repeat(self, arrival: Arrival) -> bool:
        """ChirpStack 3's retransmissions have no time or id, nor has a gateway's state."""
        topic, body, _ = arrival
        return read_messages([Message(body, topic)]).records["time"].has_nulls()

    @property
    def notes(self) -> list[str]:
        return self._intake.notes

    def coverage(self, records: pl.DataFrame) -> list[str]:
        return [
            f"It has {what}, so it can show {shown}."
            if records.select(pl.any_horizontal(pl.col(columns).is_not_null()).any()).item()
            else f"So far it has no {what}. Without them it cannot show {shown}."
            for columns, what, shown in _NEEDS
        ]


INPUTS = LiveInputs(
    readers=dict.fromkeys(("mqtt", "webhook", "serial", "file"), UplinkReader),
    topics=("application/+/device/+/event/+", "v3/+/devices/+/up", "v3/+/devices/+/join"),
    extra_topics=(
        "v3/+/devices/+/down/nack",
        *(f"{region}gateway/+/{topic}" for region in ("", "+/") for topic in _GATEWAY_TOPICS),
    ),
    table_suffixes=frozenset({".csv", ".tsv"}),
)
