"""The JSON of the Semtech packet forwarder. The gateway's id is not in it."""

from edgewarden.detectors.lorawan.readers.servers.messages import (
    GATEWAY_LIMITS,
    Coordinate,
    JsonObject,
    Location,
    Number,
    Reception,
    Record,
    ServerEvent,
    Time,
    UnfitError,
    raw_frame,
)
from edgewarden.detectors.lorawan.readers.standard import modulation
from edgewarden.detectors.lorawan.records import Kind

_CRC_OK = 1


class _Antenna(JsonObject):
    rssic: Number = None
    lsnr: Number = None


class _Packet(JsonObject):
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


class _Status(JsonObject):
    time: Time = None
    rxnb: Number = None
    rxok: Number = None
    lati: Coordinate = None
    long: Coordinate = None

    def record(self) -> Record:
        gateway = Reception(location=Location(self.lati, self.long))
        return Record(
            self.time, Kind.STATS, heard=self.rxnb, heard_ok=self.rxok, receptions=[gateway]
        )


class Push(ServerEvent):
    limits = GATEWAY_LIMITS

    rxpk: tuple[_Packet, ...] = ()
    stat: _Status | None = None

    def records(self) -> list[Record]:
        if not self.rxpk and self.stat is None:
            raise UnfitError("a message with neither rxpk nor stat")
        return [part.record() for part in (*self.rxpk, self.stat) if part]
