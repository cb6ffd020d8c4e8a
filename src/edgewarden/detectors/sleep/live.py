"""Live feeds of motes: power lines, and reports over UDP."""

import time
from collections.abc import Sequence

import numpy as np
import polars as pl

from edgewarden.detectors.live import Arrival, LiveInputs, LiveReader, Rejection
from edgewarden.detectors.protocol import Detector
from edgewarden.detectors.sleep.platforms import platform_named
from edgewarden.detectors.sleep.readers.logs import MIXED_MOTES, LogReader
from edgewarden.detectors.sleep.readers.power_report import (
    FAST_FOR_S,
    FAST_PERIOD_S,
    HAS_IP_COUNTS,
    HAS_LINK_COUNTS,
    HAS_PARENT,
    REPORT_BYTES,
    REST_S,
    PacketReport,
    Reply,
    Report,
    unpack_report,
)
from edgewarden.detectors.sleep.readers.timing import stated_periods
from edgewarden.detectors.sleep.records import CLASSES, IP_COUNTERS, LINK_COUNTERS, SCHEMA
from edgewarden.sources import Intake


class PowerLineReader(LiveReader):
    counts_messages = False  # a report may take several lines, and most lines are none

    def __init__(self, feed: str, intake: Intake) -> None:
        self._reader = LogReader(feed, platform_named(intake.platform).tick_hz)

    def read(self, arrivals: Sequence[Arrival]) -> tuple[pl.DataFrame, Sequence[Rejection]]:
        block = b"".join(line + b"\n" for _, line, _ in arrivals)
        log = self._reader.read([block], np.array([at for _, _, at in arrivals]))
        causes = {"a power line is cut or garbled": log.garbled, MIXED_MOTES: log.mixed}
        return log.records, [(line, cause) for cause, lines in causes.items() for line in lines]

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
        reports = [unpack_report(datagram) for _, datagram, _ in arrivals]
        rows = [
            {**_fields(report), "time": at}
            for (_, _, at), report in zip(arrivals, reports, strict=True)
            if report
        ]
        records = pl.from_dicts(rows, SCHEMA)
        ticks, seconds = (
            (records["cpu"] + records["lpm"]).to_numpy(),
            records["period_s"].to_numpy(),
        )
        records = records.with_columns(period_s=stated_periods(ticks, seconds))
        cause = f"not a power report of {REPORT_BYTES} bytes"
        rejections = [(place, cause) for place, report in enumerate(reports) if not report]
        return records, rejections

    def observe(self, detector: Detector) -> None:
        self.suspects = frozenset(detector.devices().filter("suspect")["device"])

    def reply(self, message: bytes) -> bytes | None:
        """Most reports get no reply, since receiving one costs the mote energy."""
        if (report := unpack_report(message)) is None:
            return None
        now = time.monotonic()
        if report.period_s <= FAST_PERIOD_S:
            self._fast_at[report.mote] = now
        rested = report.mote not in self._fast_at or now - self._fast_at[report.mote] > REST_S
        if rested and str(report.mote) in self.suspects:
            return Reply(report.seqno, FAST_PERIOD_S, FAST_FOR_S).pack()
        return None


def _fields(report: Report | PacketReport) -> dict[str, object]:
    fields = report._asdict() | {"device": str(report.mote)}
    if isinstance(report, PacketReport):
        fields["rpl_parent"] = int(bool(report.flags & HAS_PARENT))
        fields["verdict"] = CLASSES[report.verdict] if report.verdict < len(CLASSES) else None
        for flag, names in ((HAS_LINK_COUNTS, LINK_COUNTERS), (HAS_IP_COUNTS, IP_COUNTERS)):
            fields |= {} if report.flags & flag else dict.fromkeys(names)
    return fields


INPUTS = LiveInputs(
    readers={"serial": PowerLineReader, "udp": PowerReportReader, "file": PowerLineReader}
)
