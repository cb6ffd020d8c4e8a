"""The Things Stack: MQTT and webhook messages, the storage integration, and console exports."""

from typing import Any

import msgspec

from edgewarden.detectors.lorawan.readers.servers.messages import (
    APPLICATION_LIMITS,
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
    refusal,
    tags_of,
)
from edgewarden.detectors.lorawan.readers.standard import HEADER_BYTES, base64_bytes
from edgewarden.detectors.lorawan.records import Kind


class _Device(JsonObject):
    device_id: Id = None
    dev_eui: Id = None
    dev_addr: Id = None

    def record(self, time: Time, kind: Kind) -> Record:
        # Devices activated by personalisation may have no EUI, or all share one of zeros.
        has_eui = self.dev_eui and self.dev_eui.strip("0")
        device = device_id(self.dev_eui if has_eui else self.device_id or self.dev_addr)
        return Record(time, kind, device, self.device_id, self.dev_addr)


class _Gateway(JsonObject):
    gateway_id: Id = None
    eui: Id = None


class _Forwarder(_Gateway):
    gateway_id: Id = msgspec.field(name="forwarder_gateway_id", default=None)
    eui: Id = msgspec.field(name="forwarder_gateway_eui", default=None)


class _Reception(JsonObject):
    gateway_ids: _Gateway | None = None
    rssi: Number = None
    channel_rssi: Number = None
    snr: Number = 0.0  # zeros are left out, everywhere
    packet_broker: _Forwarder | None = None
    time: Time = None
    location: Location | None = None

    def summary(self) -> Reception:
        # Every gateway of another network has the id "packetbroker".
        ids = self.packet_broker or self.gateway_ids
        gateway = (ids.gateway_id or ids.eui) if ids else None
        rssi = self.rssi or self.channel_rssi
        snr = self.snr if rssi or self.snr else None
        return Reception(gateway, rssi, snr, self.time, location=self.location)


class _Lora(JsonObject):
    bandwidth: Number = None
    spreading_factor: Number = None


class _DataRate(JsonObject):
    lora: _Lora | None = None


class _Settings(JsonObject):
    data_rate: _DataRate | None = None
    frequency: Number = None


class _Radio(JsonObject):
    rx_metadata: tuple[_Reception, ...] | None = None
    settings: _Settings | None = None
    received_at: Time = None

    def describe(self, record: Record) -> None:
        record.receptions = [heard.summary() for heard in self.rx_metadata or ()]
        if settings := self.settings:
            record.frequency_hz = settings.frequency
            if settings.data_rate and (lora := settings.data_rate.lora):
                record.sf, record.bandwidth_hz = lora.spreading_factor, lora.bandwidth


class _Battery(JsonObject):
    f_cnt: Number = 0.0
    value: Number = 0.0


class _Location(Location):
    altitude: Number = None
    source: str | None = None


class _Uplink(_Radio):
    f_port: Number = None
    f_cnt: Number = None
    frm_payload: str | None = None
    decoded_payload: Any = None
    confirmed: bool | None = False
    locations: dict[str, _Location] | None = None
    last_battery_percentage: _Battery | None = None
    attributes: dict[str, Any] | None = None

    def describe_uplink(self, record: Record) -> None:
        self.describe(record)
        # Zeros are left out, but so is all that a field mask does not ask for, such as `settings`.
        absent = 0.0 if self.settings else None
        record.kind, record.confirmed = Kind.UPLINK, self.confirmed
        record.fcnt, record.port = self.f_cnt or absent, self.f_port or absent
        if self.frm_payload or self.settings:
            record.size_bytes = HEADER_BYTES + base64_bytes(self.frm_payload or "")
        record.tags = tags_of(self.attributes) if self.attributes else None
        record.add_readings(self.decoded_payload)
        battery = self.last_battery_percentage
        if battery and battery.f_cnt == record.fcnt:  # later uplinks repeat it
            record.battery_percent = battery.value
        for key, place in (self.locations or {}).items():
            is_measured = key != "user" and place.source != "SOURCE_REGISTRY"
            record.location = place if is_measured else record.location or place
            if is_measured and record.altitude_m is None:
                record.altitude_m = place.altitude


class ApplicationUp(ServerEvent):
    limits = APPLICATION_LIMITS.format("The Things Stack")

    end_device_ids: _Device
    received_at: Time = None
    uplink_message: _Uplink | None = None
    join_accept: JsonObject | None = None
    downlink_nack: JsonObject | None = None
    simulated: bool | None = False

    def records(self) -> tuple[Record, ...]:
        uplink = self.uplink_message
        time = (uplink.received_at if uplink else None) or self.received_at
        record = self.end_device_ids.record(time, Kind.UNACKNOWLEDGED)
        if self.join_accept:
            record.kind, record.accepted = Kind.JOIN, True
        elif uplink and not self.simulated:
            uplink.describe_uplink(record)
        elif not self.downlink_nack:
            return ()
        return (record,)


class StorageResult(ServerEvent):
    limits = ApplicationUp.limits

    result: ApplicationUp

    def records(self) -> tuple[Record, ...]:
        return self.result.records()


class _FrameHeader(JsonObject):
    dev_addr: Id = None
    f_cnt: Number = 0.0


class _MacPayload(JsonObject):
    f_hdr: _FrameHeader
    f_port: Number = 0.0


class _MacHeader(JsonObject):
    m_type: str | None = None


class _Payload(JsonObject):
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


class _Identifiers(JsonObject):
    device_ids: _Device | None = None
    gateway_ids: _Gateway | None = None


class _Details(JsonObject):
    """Of an error, or of a gateway's status."""

    name: str = ""
    metrics: dict[str, float] | None = None


_GATEWAY_UPLINK = msgspec.json.Decoder(_GatewayUplink, strict=False)
_APPLICATION_UP = msgspec.json.Decoder(ApplicationUp, strict=False)
_DETAILS = msgspec.json.Decoder(_Details, strict=False)
_GATEWAY_EVENTS = {
    "gs.gateway.connect": Kind.ONLINE,
    "gs.gateway.disconnect": Kind.OFFLINE,
    "gs.status.receive": Kind.STATS,
}


class ConsoleEvent(ServerEvent):
    """An entry of the console's live data. A frame makes many, of which one is taken."""

    name: str
    time: Time
    unique_id: str
    identifiers: list[_Identifiers] | None = None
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
        ids = self.identifiers[0] if self.identifiers else _Identifiers()
        if self.name == "js.join.reject" and ids.device_ids:
            kind = refusal(_DETAILS.decode(self.data).name)
            return (ids.device_ids.record(self.time, kind),) if kind else ()
        if (kind := _GATEWAY_EVENTS.get(self.name)) and ids.gateway_ids:
            record = Record(self.time, kind, receptions=[Reception(ids.gateway_ids.gateway_id)])
            counts = _DETAILS.decode(self.data).metrics or {}
            record.heard, record.heard_ok = counts.get("rxin"), counts.get("rxok")
            return (record,) if kind != Kind.STATS or "rxin" in counts else ()
        return ()
