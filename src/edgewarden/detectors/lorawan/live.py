"""Live feeds of a network server's messages."""

from collections.abc import Sequence

import polars as pl

from edgewarden.detectors.live import Arrival, LiveInputs, LiveReader, Rejection
from edgewarden.detectors.lorawan.readers import Message, read_messages
from edgewarden.detectors.lorawan.readers.coverage import NEEDS
from edgewarden.detectors.lorawan.readers.names import NameTable
from edgewarden.sources import Intake

_GATEWAY_TOPICS = ("event/stats", "state/conn")  # event/up has other networks' devices too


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
            f"It has {need.what}, so it can show {need.shows}."
            if need.is_met(records)
            else f"So far it has no {need.what}. Without them it cannot show {need.shows}."
            for need in NEEDS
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
