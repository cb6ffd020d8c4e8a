"""The Things Stack: MQTT and webhook messages, the storage integration, and console exports."""

from typing import Any

import msgspec

from edgewarden.detectors.lorawan.readers.battery import Readings, from_codec
from edgewarden.detectors.lorawan.readers.servers.messages import (
    Event,
    Id,
    Number,
    Part,
    Reception,
    Record,
    Time,
    device_id,
    raw_frame,
)
from edgewarden.detectors.lorawan.readers.standard import HEADER_BYTES, base64_bytes
from edgewarden.detectors.lorawan.records import Kind


class _Device(Part):
    device_id: Id = None
    dev_eui: Id = None
    dev_addr: Id = None


class _Gateway(Part):
    gateway_id: Id = None
    eui: Id = None


class _Forwarder(_Gateway):
    gateway_id: Id = msgspec.field(name="forwarder_gateway_id", default=None)
    eui: Id = msgspec.field(name="forwarder_gateway_eui", default=None)


class _Reception(Part):
    gateway_ids: _Gateway | None = None
    rssi: Number = None
    channel_rssi: Number = None
    snr: Number = 0.0  # zeros are left out, everywhere
    packet_broker: _Forwarder | None = None

    def summary(self) -> Reception:
        # Every gateway of another network has the id "packetbroker".
        ids = self.packet_broker or self.gateway_ids
        gateway = (ids.gateway_id or ids.eui) if ids else None
        rssi = self.rssi or self.channel_rssi
        return Reception(gateway, rssi, self.snr if rssi or self.snr else None)


class _Lora(Part):
    bandwidth: Number = None
    spreading_factor: Number = None


class _DataRate(Part):
    lora: _Lora | None = None


class _Settings(Part):
    data_rate: _DataRate | None = None
    frequency: Number = None


class _Radio(Part):
    rx_metadata: tuple[_Reception, ...] | None = None
    settings: _Settings | None = None
    received_at: Time = None

    def describe(self, record: Record) -> None:
        record.receptions = [heard.summary() for heard in self.rx_metadata or ()]
        if settings := self.settings:
            record.frequency_hz = settings.frequency
            if settings.data_rate and (lora := settings.data_rate.lora):
                record.sf, record.bandwidth_hz = lora.spreading_factor, lora.bandwidth


class _Battery(Part):
    f_cnt: Number = 0.0
    value: Number = 0.0


class _Location(Part):
    altitude: Number = None
    source: str | None = None


class _Uplink(_Radio):
    f_port: Number = 0.0
    f_cnt: Number = 0.0
    frm_payload: str | None = None
    decoded_payload: Any = None
    confirmed: bool | None = False
    locations: dict[str, _Location] | None = None
    last_battery_percentage: _Battery | None = None

    def readings(self) -> Readings:
        percent, volts, altitude = from_codec(self.decoded_payload)
        battery = self.last_battery_percentage
        if battery and battery.f_cnt == self.f_cnt:  # later uplinks repeat it
            percent = battery.value
        if altitude is None and self.locations:
            measured = (
                place.altitude
                for key, place in self.locations.items()
                if key != "user" and place.source != "SOURCE_REGISTRY"
            )
            altitude = next(measured, None)
        return percent, volts, altitude


class ApplicationUp(Event):
    end_device_ids: _Device
    received_at: Time = None
    uplink_message: _Uplink | None = None
    join_accept: Part | None = None
    simulated: bool | None = False

    def records(self) -> tuple[Record, ...]:
        ids, uplink = self.end_device_ids, self.uplink_message
        # Devices activated by personalisation may have no EUI, or all share one of zeros.
        has_eui = ids.dev_eui and ids.dev_eui.strip("0")
        device = device_id(ids.dev_eui if has_eui else ids.device_id or ids.dev_addr)
        time = (uplink.received_at if uplink else None) or self.received_at
        record = Record(time, Kind.JOIN, device, ids.device_id, ids.dev_addr)
        if uplink is None or self.simulated:
            return (record,) if self.join_accept else ()
        record.kind, record.fcnt, record.port = Kind.UPLINK, uplink.f_cnt, uplink.f_port
        record.confirmed = uplink.confirmed
        record.size_bytes = HEADER_BYTES + base64_bytes(uplink.frm_payload or "")
        record.battery_percent, record.battery_v, record.altitude_m = uplink.readings()
        uplink.describe(record)
        return (record,)


class Stored(Event):
    result: ApplicationUp

    def records(self) -> tuple[Record, ...]:
        return self.result.records()


class _FrameHeader(Part):
    dev_addr: Id = None
    f_cnt: Number = 0.0


class _MacPayload(Part):
    f_hdr: _FrameHeader
    f_port: Number = 0.0


class _MacHeader(Part):
    m_type: str | None = None


class _Payload(Part):
    m_hdr: _MacHeader
    mac_payload: _MacPayload | None = None


class _GatewayUplink(_Radio):
    raw_payload: str | None = None
    payload: _Payload | None = None
    crc_status: bool | None = None
    message: "_GatewayUplink | None" = None  # later releases wrap it

    def frame(self, time: Time) -> Record:
        if self.crc_status is False:
            return Record(time, Kind.BAD_CRC)
        if self.raw_payload:
            return raw_frame(time, self.raw_payload)
        if self.payload is None or (mac := self.payload.mac_payload) is None:
            return Record(time, Kind.OTHER)
        address = device_id(mac.f_hdr.dev_addr)
        record = Record(time, Kind.UPLINK, address, address=address, fcnt=mac.f_hdr.f_cnt)
        record.port, record.confirmed = mac.f_port, self.payload.m_hdr.m_type == "CONFIRMED_UP"
        return record


_GATEWAY_UPLINK = msgspec.json.Decoder(_GatewayUplink, strict=False)
_APPLICATION_UP = msgspec.json.Decoder(ApplicationUp, strict=False)


class ConsoleEvent(Event):
    """An entry of the console's live data. A frame makes many, of which one is taken."""

    name: str
    time: str
    unique_id: str
    data: msgspec.Raw = msgspec.Raw(b"{}")

    def records(self) -> tuple[Record, ...]:
        if self.name == "gs.up.receive":
            uplink = _GATEWAY_UPLINK.decode(self.data)
            uplink = uplink.message or uplink
            record = uplink.frame(uplink.received_at or self.time)
            uplink.describe(record)
            return (record,)
        if self.name in ("as.up.data.forward", "as.up.join.forward"):
            return _APPLICATION_UP.decode(self.data).records()
        return ()
