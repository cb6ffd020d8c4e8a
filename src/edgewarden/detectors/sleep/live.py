"""Live feeds of motes: power lines, and reports over UDP."""

import time
from collections.abc import Sequence

import numpy as np
import polars as pl

from edgewarden.detectors.live import Arrival, LiveInputs, LiveReader, Rejection
from edgewarden.detectors.protocol import Detector
from edgewarden.detectors.sleep.platforms import platform_named
from edgewarden.detectors.sleep.readers.logs import LogReader
from edgewarden.detectors.sleep.readers.power_report import REPORT_BYTES, Reply, Report
from edgewarden.detectors.sleep.records import SCHEMA
from edgewarden.sources import Intake

FAST_PERIOD_S = 5
FAST_FOR_S = 120
# Fast reports drain the battery too. A mote that has sent some is left alone for this long,
# however suspect it stays.
REST_S = 1800


class PowerLineReader(LiveReader):
    counts_messages = False  # a report may take several lines, and most lines are none

    def __init__(self, feed: str, intake: Intake) -> None:
        self._reader = LogReader(feed, platform_named(intake.platform).tick_hz)

    def read(self, arrivals: Sequence[Arrival]) -> tuple[pl.DataFrame, Sequence[Rejection]]:
        block = b"".join(line + b"\n" for _, line, _ in arrivals)
        reading = self._reader.read([block], np.array([at for _, _, at in arrivals]))
        cause = "a power line is cut or garbled"
        return reading.records, [(line, cause) for line in reading.garbled]

    def save(self) -> bytes:
        return self._reader.save()

    def restore(self, state: bytes) -> None:
        if state:
            self._reader.restore(state)


class PowerReportReader(LiveReader):
    """Asks a suspect mote to report faster, for a while."""

    def __init__(self, feed: str, intake: Intake) -> None:
        # Motes against which evidence is building. Once it is enough, speed gains nothing.
        self.suspects: frozenset[str] = frozenset()
        self._fast_at: dict[int, float] = {}  # by mote, of which there are 65,536 at most

    def read(self, arrivals: Sequence[Arrival]) -> tuple[pl.DataFrame, Sequence[Rejection]]:
        reports = [Report.unpack(datagram) for _, datagram, _ in arrivals]
        rows = [
            (at, *report) for (_, _, at), report in zip(arrivals, reports, strict=True) if report
        ]
        schema = {"time": pl.Float64} | dict.fromkeys(Report._fields, pl.Int64)
        records = pl.DataFrame(rows, schema, orient="row").rename({"mote": "device"})
        cause = f"not a power report of {REPORT_BYTES} bytes"
        rejections = [(place, cause) for place, report in enumerate(reports) if not report]
        return records.select(SCHEMA.names()).cast(SCHEMA), rejections

    def observe(self, detector: Detector) -> None:
        self.suspects = frozenset(detector.devices().filter("suspect")["device"])

    def reply(self, message: bytes) -> bytes | None:
        """Most reports get no reply, since receiving one costs the mote energy."""
        if (report := Report.unpack(message)) is None:
            return None
        now = time.monotonic()
        if report.period_s <= FAST_PERIOD_S:
            self._fast_at[report.mote] = now
        rested = report.mote not in self._fast_at or now - self._fast_at[report.mote] > REST_S
        if rested and str(report.mote) in self.suspects:
            return Reply(report.seqno, FAST_PERIOD_S, FAST_FOR_S).pack()
        return None


INPUTS = LiveInputs(
    readers={"serial": PowerLineReader, "udp": PowerReportReader, "file": PowerLineReader}
)
