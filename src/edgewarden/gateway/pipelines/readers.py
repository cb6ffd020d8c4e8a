"""Live messages to records, through the readers that `detect` uses."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import polars as pl

from edgewarden.gateway.pipelines.pipeline import Arrival, Rejection
from edgewarden.gateway.power_report import REPORT_BYTES, Report


class Reader(ABC):
    # A LoRaWAN message is one record however many gateways heard it. A mote's record may take
    # several lines, and most lines are none.
    counts_messages = True

    @abstractmethod
    def read(self, arrivals: Sequence[Arrival]) -> tuple[pl.DataFrame, Sequence[Rejection]]: ...

    def save(self) -> bytes:
        return b""

    def restore(self, state: bytes) -> None:  # noqa: B027
        """Go on in the middle of a record."""


class UplinkReader(Reader):
    def read(self, arrivals: Sequence[Arrival]) -> tuple[pl.DataFrame, Sequence[Rejection]]:
        from edgewarden.detectors.lorawan.readers import Message, read_messages

        reading = read_messages([Message(body, topic, "", at) for topic, body, at in arrivals])
        return reading.records, reading.rejected


class MoteLineReader(Reader):
    counts_messages = False

    def __init__(self, mote: str) -> None:
        from edgewarden.detectors.sleep.readers.logs import LogReader

        self._reader = LogReader(mote)

    def read(self, arrivals: Sequence[Arrival]) -> tuple[pl.DataFrame, Sequence[Rejection]]:
        block = b"".join(line + b"\n" for _, line, _ in arrivals)
        reading = self._reader.read([block], np.array([at for _, _, at in arrivals]))
        return reading.records, [
            (line, "a power line is cut or garbled") for line in reading.garbled
        ]

    def save(self) -> bytes:
        return self._reader.save()

    def restore(self, state: bytes) -> None:
        if state:
            self._reader.restore(state)


class PowerReportReader(Reader):
    def read(self, arrivals: Sequence[Arrival]) -> tuple[pl.DataFrame, Sequence[Rejection]]:
        from edgewarden.detectors.sleep.records import SCHEMA

        reports = [Report.unpack(datagram) for _, datagram, _ in arrivals]
        rows = [
            (at, *report) for (_, _, at), report in zip(arrivals, reports, strict=True) if report
        ]
        schema = {"time": pl.Float64} | dict.fromkeys(Report._fields, pl.Int64)
        records = pl.DataFrame(rows, schema, orient="row").rename({"mote": "device"})
        cause = f"not a power report of {REPORT_BYTES} bytes"
        rejections = [(place, cause) for place, report in enumerate(reports) if not report]
        return records.select(SCHEMA.names()).cast(SCHEMA), rejections
