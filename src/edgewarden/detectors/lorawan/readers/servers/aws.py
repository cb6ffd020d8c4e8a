"""AWS IoT Core for LoRaWAN: uplinks as a destination gets them, and join and gateway events."""

from msgspec import field

from edgewarden.detectors.lorawan.readers.servers.messages import (
    APPLICATION_LIMITS,
    Id,
    JsonObject,
    Number,
    Reception,
    Record,
    ServerEvent,
    Time,
    device_id,
    status_byte,
)
from edgewarden.detectors.lorawan.readers.standard import HEADER_BYTES, base64_bytes, data_rate
from edgewarden.detectors.lorawan.records import Kind

_GATEWAY_STATES = {"connected": Kind.ONLINE, "disconnected": Kind.OFFLINE}


class _Gateway(Reception):
    gateway: Id = field(name="GatewayEui", default=None)
    rssi_dbm: Number = field(name="Rssi", default=None)
    snr_db: Number = field(name="Snr", default=None)


class _PublicGateway(_Gateway):
    gateway: Id = field(name="Id", default=None)


class _LoRaWan(JsonObject, rename="pascal"):
    dev_eui: Id = None
    dev_addr: Id = None
    gateway_eui: Id = None
    timestamp: Time = None
    f_cnt: Number = None
    f_port: Number = None
    m_type: str | None = None
    frequency: Number = None
    data_rate: Number = None
    spreading_factor: Number = None
    bandwidth: Number = None
    battery: Number = None
    gateways: list[_Gateway] | None = None
    public_gateways: list[_PublicGateway] | None = None


class _Metadata(JsonObject):
    lorawan: _LoRaWan = field(name="LoRaWAN")


class Uplink(ServerEvent, rename="pascal"):
    limits = APPLICATION_LIMITS.format("AWS IoT Core")

    wireless_metadata: _Metadata
    wireless_device_id: Id = None
    payload_data: str | None = None

    def records(self) -> tuple[Record]:
        frame = self.wireless_metadata.lorawan
        device = device_id(frame.dev_eui or self.wireless_device_id)
        record = Record(frame.timestamp, Kind.UPLINK, device, address=frame.dev_addr)
        record.fcnt, record.port = frame.f_cnt, frame.f_port
        record.confirmed = frame.m_type == "ConfirmedDataUp" if frame.m_type else None
        record.size_bytes = HEADER_BYTES + base64_bytes(self.payload_data or "")
        record.frequency_hz = frame.frequency
        record.sf, record.bandwidth_hz = frame.spreading_factor, frame.bandwidth
        if record.sf is None:
            record.sf, record.bandwidth_hz = data_rate(frame.data_rate, frame.frequency)
        record.battery_percent = status_byte(frame.battery)
        record.receptions = [*(frame.gateways or ()), *(frame.public_gateways or ())]
        return (record,)


class Notification(ServerEvent, rename="camel"):
    event_type: str
    lorawan: _LoRaWan = field(name="LoRaWAN")
    timestamp: Time = None

    def records(self) -> tuple[Record, ...]:
        ids = self.lorawan
        if state := _GATEWAY_STATES.get(self.event_type):
            return (Record(self.timestamp, state, receptions=[Reception(ids.gateway_eui)]),)
        if self.event_type not in ("join_req_received", "join_accepted"):
            return ()
        record = Record(self.timestamp, Kind.JOIN, device_id(ids.dev_eui), address=ids.dev_addr)
        record.accepted = self.event_type == "join_accepted" or None
        return (record,)
