"""The JSON of the Semtech packet forwarder. The gateway's id is not in it."""

from edgewarden.detectors.lorawan.readers.servers.messages import (
    Event,
    Number,
    Part,
    Reception,
    Record,
    Time,
    UnfitError,
    raw_frame,
)
from edgewarden.detectors.lorawan.readers.standard import modulation
from edgewarden.detectors.lorawan.records import Kind

_CRC_OK = 1


class _Antenna(Part):
    rssic: Number = None
    lsnr: Number = None


class _Packet(Part):
    time: Time = None
    freq: Number = None
    stat: Number = _CRC_OK
    datr: str | float | None = None  # a number for FSK
    rssi: Number = None
    lsnr: Number = None
    rsig: tuple[_Antenna, ...] = ()
    data: str = ""

    def record(self) -> Record:
        time = self.time
        record = raw_frame(time, self.data) if self.stat == _CRC_OK else Record(time, Kind.BAD_CRC)
        record.frequency_hz = self.freq
        record.sf, record.bandwidth_hz = modulation(str(self.datr))
        antennas = self.rsig or [_Antenna(self.rssi, self.lsnr)]
        record.receptions = [Reception(None, antenna.rssic, antenna.lsnr) for antenna in antennas]
        return record


class _Status(Part):
    time: Time = None
    rxnb: Number = None
    rxok: Number = None


class Push(Event):
    rxpk: tuple[_Packet, ...] = ()
    stat: _Status | None = None

    def records(self) -> list[Record]:
        if not self.rxpk and self.stat is None:
            raise UnfitError("a message with neither rxpk nor stat")
        records = [packet.record() for packet in self.rxpk]
        if status := self.stat:
            records.append(Record(status.time, Kind.STATS, heard=status.rxnb, heard_ok=status.rxok))
        return records
