"""The JSON of the Semtech packet forwarder. The gateway's id is not in it."""

from edgewarden.detectors.lorawan.readers.servers.rows import (
    Cells,
    Event,
    Number,
    Part,
    UnfitError,
    add_frame,
    add_stats,
    seconds,
)
from edgewarden.detectors.lorawan.readers.standard import Frame, modulation, read_frame
from edgewarden.detectors.lorawan.records import Kind

_CRC_OK = 1


class _Antenna(Part):
    rssic: Number = None
    lsnr: Number = None


class _Packet(Part):
    time: str | None = None
    freq: Number = None
    stat: Number = _CRC_OK
    datr: str | float | None = None  # a number for FSK
    rssi: Number = None
    lsnr: Number = None
    rsig: tuple[_Antenna, ...] = ()
    data: str = ""


class _Status(Part):
    time: str | None = None
    rxnb: Number = None
    rxok: Number = None


class Push(Event):
    rxpk: tuple[_Packet, ...] = ()
    stat: _Status | None = None

    def add_to(self, cells: Cells) -> None:
        if not self.rxpk and self.stat is None:
            raise UnfitError("a message with neither rxpk nor stat")
        for packet in self.rxpk:
            frame = read_frame(packet.data) if packet.stat == _CRC_OK else Frame(Kind.BAD_CRC)
            channel = packet.freq, *modulation(str(packet.datr))
            antennas = packet.rsig or [_Antenna(packet.rssi, packet.lsnr)]
            receptions = [(None, antenna.rssic, antenna.lsnr) for antenna in antennas]
            add_frame(cells, seconds(packet.time), frame, channel, receptions)
        if status := self.stat:
            time = status.time and status.time.removesuffix(" GMT").removesuffix(" UTC")
            add_stats(cells, seconds(time), None, status.rxnb, status.rxok)
