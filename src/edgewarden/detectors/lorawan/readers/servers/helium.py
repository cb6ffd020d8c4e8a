"""Helium Console."""

from typing import Any

import msgspec

from edgewarden.detectors.lorawan.readers.battery import from_codec
from edgewarden.detectors.lorawan.readers.servers.rows import (
    UPLINK,
    Cells,
    Event,
    Id,
    Number,
    Part,
    add_event,
    device_id,
    epoch_seconds,
)
from edgewarden.detectors.lorawan.readers.standard import (
    HEADER_BYTES,
    identifier,
    modulation,
    read_frame,
)
from edgewarden.detectors.lorawan.records import Kind


class _Hotspot(Part):
    frequency: Number = None
    id: Id = None
    rssi: Number = None
    snr: Number = None
    spreading: Id = None


class _Decoded(Part):
    payload: Any = None


_NO_HOTSPOT = (_Hotspot(),)


class Integration(Event, kw_only=True):
    name: Id = None
    dev_eui: Id
    devaddr: Id = None
    fcnt: Number = None
    port: Number = None
    payload_size: Number = None
    hotspots: tuple[_Hotspot, ...] | None = None
    reported_at: Number
    type: str | None = None
    collected_ms: Number = msgspec.field(name="_timestamp", default=None)
    decoded: _Decoded | None = None
    raw_packet: str | None = None

    def add_to(self, cells: Cells) -> None:
        device = device_id(self.dev_eui)
        time_ms = self.reported_at or self.collected_ms
        time = None if time_ms is None else epoch_seconds(time_ms)
        address = bytes.fromhex(self.devaddr or "")[::-1].hex() or None  # written back to front
        if self.type == "join":
            return add_event(cells, time, Kind.JOIN, device, self.name, address=address)
        size = None if self.payload_size is None else HEADER_BYTES + self.payload_size
        confirmed = read_frame(self.raw_packet).confirmed if self.raw_packet else None
        percent, volts, altitude = from_codec(self.decoded and self.decoded.payload)
        for heard in self.hotspots or _NO_HOTSPOT:
            sf, bandwidth = modulation(heard.spreading or "")
            cells += (
                time, UPLINK, device, self.name, address, identifier(heard.id), self.fcnt,
                self.port, confirmed, size, heard.frequency, sf, bandwidth, heard.rssi, heard.snr,
                percent, volts, altitude, None, None,
            )  # fmt: skip
        return None
