"""The 48-byte power report that a mote sends over UDP, and the 8-byte reply. Big-endian."""

import struct
from typing import NamedTuple, Self

VERSION = 1
_REPORT = struct.Struct(">BBHHH10I")
_REPLY = struct.Struct(">BxHHH")
REPORT_BYTES = _REPORT.size


class Report(NamedTuple):
    boots: int  # with `seqno`, tells a new report from one sent again
    mote: int
    seqno: int
    period_s: int  # how long this report covers
    # The paper's ten values, in ticks: since boot, then since the last report.
    all_cpu: int
    all_lpm: int
    all_transmit: int
    all_listen: int
    all_idle_listen: int
    cpu: int
    lpm: int
    transmit: int
    listen: int
    idle_listen: int

    def pack(self) -> bytes:
        return _REPORT.pack(VERSION, *self)

    @classmethod
    def unpack(cls, datagram: bytes) -> Self | None:
        if len(datagram) != REPORT_BYTES or datagram[0] != VERSION:
            return None
        report = cls(*_REPORT.unpack(datagram)[1:])
        ticks = report.cpu + report.lpm
        # Radio time is booked when the radio turns off, so it can spill over from the last report.
        possible = (
            report.period_s > 0 and ticks > 0 and report.transmit + report.listen <= 2 * ticks
        )
        return report if possible else None


class Reply(NamedTuple):
    """Report every `period_s` for the next `duration_s`, then go back to the usual period."""

    seqno: int  # of the report that this answers
    period_s: int
    duration_s: int

    def pack(self) -> bytes:
        return _REPLY.pack(VERSION, *self)

    @classmethod
    def unpack(cls, datagram: bytes) -> Self:
        return cls(*_REPLY.unpack(datagram)[1:])
