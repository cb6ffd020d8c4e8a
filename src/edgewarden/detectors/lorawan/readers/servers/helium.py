"""Helium Console."""

from copy import copy
from typing import Any

from msgspec import field

from edgewarden.detectors.lorawan.readers.servers.messages import (
    APPLICATION_LIMITS,
    Coordinate,
    Id,
    JsonObject,
    Location,
    Number,
    Reception,
    Record,
    ServerEvent,
    Time,
    device_id,
    raw_frame,
)
from edgewarden.detectors.lorawan.readers.standard import HEADER_BYTES, modulation
from edgewarden.detectors.lorawan.records import Kind, join_tags


class _Hotspot(Reception):
    gateway: Id = field(name="id", default=None)
    rssi_dbm: Number = field(name="rssi", default=None)
    snr_db: Number = field(name="snr", default=None)
    gateway_time: Time = field(name="reported_at", default=None)
    gateway_name: Id = field(name="name", default=None)
    lat: Coordinate = None
    long: Coordinate = None
    frequency: Number = None
    spreading: Id = None

    def describe(self, record: Record) -> Record:
        self.location = Location(self.lat, self.long)
        record.frequency_hz, record.receptions = self.frequency, (self,)
        record.sf, record.bandwidth_hz = modulation(self.spreading or "")
        return record


class _Decoded(JsonObject):
    payload: Any = None


class _Label(JsonObject):
    name: str = ""


class _Metadata(JsonObject):
    labels: list[_Label] | None = None


class Integration(ServerEvent, kw_only=True):
    limits = APPLICATION_LIMITS.format("Helium")

    name: Id = None
    dev_eui: Id
    devaddr: Id = None
    fcnt: Number = None
    port: Number = None
    payload_size: Number = None
    hotspots: tuple[_Hotspot, ...] | None = None
    reported_at: Number
    type: str | None = None
    collected_ms: Number = field(name="_timestamp", default=None)
    decoded: _Decoded | None = None
    raw_packet: str | None = None
    metadata: _Metadata | None = None

    def records(self) -> list[Record]:
        time = self.reported_at or self.collected_ms
        record = Record(time, Kind.JOIN, device_id(self.dev_eui), self.name)
        record.address = bytes.fromhex(self.devaddr or "")[::-1].hex()  # written back to front
        if self.metadata and self.metadata.labels is not None:
            record.tags = join_tags(label.name for label in self.metadata.labels)
        if self.type == "join":
            record.accepted = True
            return [record]
        record.kind, record.fcnt, record.port = Kind.UPLINK, self.fcnt, self.port
        record.size_bytes = None if self.payload_size is None else HEADER_BYTES + self.payload_size
        record.confirmed = raw_frame(time, self.raw_packet or "").confirmed
        record.add_readings(self.decoded and self.decoded.payload)
        return [heard.describe(copy(record)) for heard in self.hotspots or ()] or [record]
