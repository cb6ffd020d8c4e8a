"""Packet captures of the Semtech packet forwarder's UDP traffic, as tcpdump writes them."""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import IO

import polars as pl

from edgewarden.detectors.lorawan.readers.json_logs import BATCH_MESSAGES
from edgewarden.detectors.lorawan.readers.servers import RecordBuilder
from edgewarden.sources import Intake, Source
from edgewarden.tables import LINE, UnsuitableError
from edgewarden.tables.faults import Faults

_PCAP = (b"\xa1\xb2\xc3\xd4", b"\xa1\xb2\x3c\x4d")  # times in microseconds, or nanoseconds
_MAGIC = (*_PCAP, *(magic[::-1] for magic in _PCAP), b"\n\r\r\n")
# A capture on all interfaces has a datagram once for each hop. A later copy is a replay.
_HOP_S = 0.005


def is_capture(source: Source) -> bool:
    return source.frame is None and source.head(4) in _MAGIC


def read_capture(source: Source, intake: Intake) -> Iterator[pl.DataFrame]:
    """Batches of records, timed by the capture, with the packet's number as LINE."""
    builder, faults = RecordBuilder(intake), Faults(intake, f"{source.name} packet")
    pushes = _pushes(source, faults)
    while batch := list(islice(pushes, BATCH_MESSAGES)):
        for index, (number, _, datagram) in enumerate(batch):
            if cause := builder.add(datagram[12:], index):
                faults.add(cause, number)
        records, indices = builder.take()
        faults.good_rows += records.height
        headers = [(number, time, datagram[4:12].hex()) for number, time, datagram in batch]
        told = pl.DataFrame(headers, [LINE, "time", "gateway"], orient="row")[indices]
        yield records.with_columns(*told, gateway_time="time")


def _pushes(source: Source, faults: Faults) -> Iterator[tuple[int, float, bytes]]:
    """PUSH_DATA on any port: version, token, type 0, the gateway's id, and then JSON."""
    last_time, last = 0.0, b""
    with source.open() as stream:
        for number, time, datagram in _datagrams(stream, faults):
            if (datagram[3:4], datagram[12:13]) == (b"\0", b"{"):
                if datagram != last or time - last_time > _HOP_S:
                    yield number, time, datagram
                last_time, last = time, datagram


def _datagrams(stream: IO[bytes], faults: Faults) -> Iterator[tuple[int, float, bytes]]:
    import dpkt

    # What decodes a packet, by the capture's link type.
    links = {0: dpkt.loopback.Loopback, 1: dpkt.ethernet.Ethernet, 101: dpkt.ip.IP}
    links |= {113: dpkt.sll.SLL, 276: dpkt.sll2.SLL2}
    number = 0
    try:
        packets = dpkt.pcap.UniversalReader(stream)
        decode = links[packets.datalink()]
        for number, (time, packet) in enumerate(packets, 1):
            try:
                layer = decode(packet)
            except (dpkt.Error, IndexError, RecursionError):
                faults.add("a damaged packet", number)
                continue
            while isinstance(layer, dpkt.Packet) and not isinstance(layer, dpkt.udp.UDP):
                layer = layer.data
            if isinstance(layer, dpkt.udp.UDP):
                yield number, float(time), layer.data
    except UnsuitableError:
        raise
    except (dpkt.Error, struct.error, KeyError, MemoryError, ValueError):
        faults.add("a capture that is cut, damaged or not of IP traffic", number + 1)
