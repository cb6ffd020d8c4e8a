"""Actility ThingPark's tunnel interface, in JSON. Older releases write every number as text."""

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
    UnfitError,
    device_id,
    status_byte,
)
from edgewarden.detectors.lorawan.readers.standard import CONFIRMED_UP, HEADER_BYTES
from edgewarden.detectors.lorawan.records import Kind, join_tags


class _BaseStation(Reception):
    gateway: Id = field(name="Lrrid", default=None)
    rssi_dbm: Number = field(name="LrrRSSI", default=None)
    snr_db: Number = field(name="LrrSNR", default=None)


class _BaseStations(JsonObject):
    each: list[_BaseStation] | _BaseStation | None = field(name="Lrr", default=None)


class _Place(Location):
    latitude: Coordinate = field(name="lat", default=None)
    longitude: Coordinate = field(name="lon", default=None)


class _Description(JsonObject):
    name: Id = None
    tags: list[str] | None = None
    loc: _Place | None = None


class _Report(JsonObject, rename="pascal", kw_only=True):
    dev_eui: Id = field(name="DevEUI")
    time: Time = None
    dev_addr: Id = None
    customer_data: _Description | str | None = None

    def record(self, kind: Kind) -> Record:
        record = Record(self.time, kind, device_id(self.dev_eui), address=self.dev_addr)
        if isinstance(customer := self.customer_data, _Description):
            record.name, record.location = customer.name, customer.loc
            record.tags = join_tags(customer.tags or ())
        return record


class _Uplink(_Report, rename="pascal"):
    f_port: Number = 0.0
    f_cnt_up: Number = None
    m_type: Number = None
    payload_hex: str = field(name="payload_hex", default="")
    payload: Any = field(name="payload", default=None)  # as a driver decoded it
    sp_fact: Number = None
    frequency: Number = None
    lrrs: _BaseStations | None = None
    # The best reception, which is all that some plans report.
    lrrid: Id = None
    base_station_data: _Description | None = None
    rssi: Number = field(name="LrrRSSI", default=None)
    snr: Number = field(name="LrrSNR", default=None)
    latitude: Coordinate = field(name="LrrLAT", default=None)
    longitude: Coordinate = field(name="LrrLON", default=None)


class Uplink(ServerEvent):
    limits = APPLICATION_LIMITS.format("ThingPark")

    uplink: _Uplink = field(name="DevEUI_uplink")

    def records(self) -> tuple[Record]:
        uplink = self.uplink
        record = uplink.record(Kind.UPLINK)
        record.fcnt, record.port = uplink.f_cnt_up, uplink.f_port
        record.confirmed = uplink.m_type == CONFIRMED_UP
        record.size_bytes = HEADER_BYTES + len(uplink.payload_hex) // 2
        record.frequency_hz, record.sf = uplink.frequency, uplink.sp_fact
        record.add_readings(uplink.payload)
        best = _BaseStation(uplink.lrrid, uplink.rssi, uplink.snr)
        each = (uplink.lrrs and uplink.lrrs.each) or best
        record.receptions = each if isinstance(each, list) else [each]
        for heard in record.receptions:
            if heard.gateway == uplink.lrrid:
                heard.location = Location(uplink.latitude, uplink.longitude)
                heard.gateway_name = (uplink.base_station_data or _Description()).name
        return (record,)


class _Notice(_Report, rename="pascal"):
    type: str | None = None
    var1: str | float | None = None


class Notification(ServerEvent):
    notice: _Notice = field(name="DevEUI_notification")

    def records(self) -> tuple[Record, ...]:
        if self.notice.type == "devstatusans":
            record = self.notice.record(Kind.STATUS)
            record.battery_percent = status_byte(float(self.notice.var1 or 0))
            return (record,)
        record = self.notice.record(Kind.JOIN)
        record.accepted = True
        return (record,) if self.notice.type == "join" else ()


class Ignored(ServerEvent, forbid_unknown_fields=True):
    """Reports that tell nothing of an uplink."""

    sent: Any = field(name="DevEUI_downlink_Sent", default=None)
    location: Any = field(name="DevEUI_location", default=None)

    def records(self) -> tuple[()]:
        if self.sent is None and self.location is None:
            raise UnfitError("an empty report")
        return ()
