"""The 48-byte power report that a mote sends over UDP, and the 8-byte reply. Big-endian."""

import struct
from typing import NamedTuple, Self

REPORT_BYTES = 48
HAS_LINK_COUNTS, HAS_IP_COUNTS, HAS_PARENT = 1, 2, 4  # the flags of version 2
NO_VERDICT = 255
# What a reply asks for. Fast reports drain the battery too, so a mote that has sent some is left
# alone for a while, however suspect it stays.
FAST_PERIOD_S, FAST_FOR_S, REST_S = 5, 120, 1800
_VERSION_1 = struct.Struct(">BBHHH10I")
_VERSION_2 = struct.Struct(">BBHHH4I7HBB8x")
_REPLY = struct.Struct(">BxHHH")


class Report(NamedTuple):
    """Version 1: the paper's ten values, in ticks, since boot and then since the last report."""

    boots: int  # with `seqno`, tells a new report from one sent again
    mote: int
    seqno: int
    period_s: int  # how long this report covers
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
        return _VERSION_1.pack(1, *self)


class PacketReport(NamedTuple):
    """Version 2: the ticks and the packets since the last report, and the mote's own verdict."""

    boots: int
    mote: int
    seqno: int
    period_s: int
    cpu: int
    lpm: int
    transmit: int
    listen: int
    link_tx: int
    link_acked: int
    link_rx: int
    ip_forwarded: int
    udp_rx: int
    udp_tx: int
    icmp_rx: int
    flags: int
    verdict: int = NO_VERDICT

    def pack(self) -> bytes:
        return _VERSION_2.pack(2, *self)


def unpack_report(datagram: bytes) -> Report | PacketReport | None:
    """A report of either version, or None if the datagram is not one that a mote could send."""
    report: Report | PacketReport
    if len(datagram) != REPORT_BYTES or datagram[0] not in (1, 2):
        return None
    if datagram[0] == 1:
        report = Report(*_VERSION_1.unpack(datagram)[1:])
    else:
        report = PacketReport(*_VERSION_2.unpack(datagram)[1:])
    ticks = report.cpu + report.lpm
    # Radio time is booked when the radio turns off, so it can spill over from the last report.
    possible = report.period_s > 0 and ticks > 0 and report.transmit + report.listen <= 2 * ticks
    return report if possible else None


class Reply(NamedTuple):
    """Report every `period_s` for the next `duration_s`, then go back to the usual period."""

    seqno: int  # of the report that this answers
    period_s: int
    duration_s: int

    def pack(self) -> bytes:
        return _REPLY.pack(1, *self)

    @classmethod
    def unpack(cls, datagram: bytes) -> Self:
        return cls(*_REPLY.unpack(datagram)[1:])
