"""ChirpStack 4: integration events, and the events of its gateway bridge."""

from typing import Any

from msgspec import UNSET, UnsetType, field

from edgewarden.detectors.lorawan.readers.servers.messages import (
    GATEWAY_LIMITS,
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
    raw_frame,
    refusal,
    tags_of,
)
from edgewarden.detectors.lorawan.readers.standard import HEADER_BYTES, base64_bytes, data_rate
from edgewarden.detectors.lorawan.records import Kind

_LOG_KINDS = {
    "UPLINK_F_CNT_RETRANSMISSION": Kind.RETRANSMISSION,
    "UPLINK_F_CNT_RESET": Kind.RESET,
    "UPLINK_MIC": Kind.MIC_FAILURE,
}


class _Device(JsonObject, rename="camel"):
    device_name: Id = None
    dev_eui: Id = None
    tags: dict[str, Any] | None = None


class _Metadata(JsonObject):
    gateway_name: Id = None


class _Reception(Reception, rename="camel"):
    gateway: Id = field(name="gatewayId", default=None)
    rssi_dbm: Number = field(name="rssi", default=None)
    snr_db: Number = field(name="snr", default=0.0)  # zeros are left out
    gateway_time: Time = field(name="gwTime", default=None)
    ns_time: Time = None
    metadata: _Metadata | None = None


class _Relay(_Reception):
    """How a relay heard the device."""

    gateway: Id = field(name="devEui", default=None)
    frequency: Number = None
    dr: Number = 0.0


class _Lora(JsonObject, rename="camel"):
    bandwidth: Number = None
    spreading_factor: Number = None


class _Modulation(JsonObject):
    lora: _Lora | None = None


class _Transmission(JsonObject):
    frequency: Number = None
    modulation: _Modulation | None = None

    def describe(self, record: Record) -> None:
        record.frequency_hz = self.frequency
        if self.modulation and (lora := self.modulation.lora):
            record.sf, record.bandwidth_hz = lora.spreading_factor, lora.bandwidth


class _Location(Location):
    altitude: Number = None


class Integration(ServerEvent, rename="camel", kw_only=True):
    """Any event about a device. The body does not name its type, so its fields tell."""

    time: Time = None
    device_info: _Device
    dev_addr: Id = None
    f_cnt: Number | UnsetType = UNSET  # releases differ in whether they write a zero
    f_port: Number = 0.0
    confirmed: bool | None = False
    data: str | None = None
    object: Any = None
    rx_info: tuple[_Reception, ...] | None = None
    tx_info: _Transmission | None = None
    battery_level: Number = None
    external_power_source: bool | None = None
    battery_level_unavailable: bool | None = None
    margin: Number = None
    code: str | int | None = None
    description: str | None = None
    location: _Location | None = None
    relay_rx_info: _Relay | None = None
    queue_item_id: str | None = None
    acknowledged: bool | None = None

    def records(self) -> tuple[Record, ...]:
        # `time` comes from a gateway's clock if it has one, and nothing checks that clock.
        time = (self.rx_info[0].ns_time if self.rx_info else None) or self.time
        device = self.device_info
        record = Record(time, Kind.UPLINK, device_id(device.dev_eui), device.device_name)
        if device.tags is not None:
            record.tags = tags_of(device.tags) if device.tags else ""
        if not self.rx_info and self.f_cnt is UNSET:
            return self._other(record)
        record.address, record.receptions = self.dev_addr, self.rx_info
        for heard in self.rx_info or ():
            heard.gateway_name = heard.metadata.gateway_name if heard.metadata else None
        record.fcnt = 0.0 if self.f_cnt is UNSET else self.f_cnt
        record.port, record.confirmed = self.f_port, self.confirmed
        record.size_bytes = HEADER_BYTES + base64_bytes(self.data or "")
        record.add_readings(self.object)
        if self.tx_info:
            self.tx_info.describe(record)
        return _relayed(record, self.relay_rx_info) if self.relay_rx_info else (record,)

    def _other(self, record: Record) -> tuple[Record, ...]:
        no_level = self.external_power_source or self.battery_level_unavailable
        logged = (
            refusal(self.description or "")
            if self.code == "OTAA"
            else _LOG_KINDS.get(str(self.code))
        )
        if self.margin is not None or self.battery_level is not None or no_level:
            record.kind = Kind.STATUS
            record.battery_percent = None if no_level else self.battery_level or None
        elif self.location is not None:
            record.kind, record.location = Kind.STATUS, self.location
            record.altitude_m = self.location.altitude
        elif logged:
            record.kind = logged
        elif self.dev_addr:
            record.kind, record.address, record.accepted = Kind.JOIN, self.dev_addr, True
        elif self.queue_item_id and not (self.acknowledged or self.tx_info):
            record.kind = Kind.UNACKNOWLEDGED
        else:
            return ()
        return (record,)


def _relayed(uplink: Record, relay: _Relay) -> tuple[Record, Record]:
    """The device's own link is to the relay. What the gateways heard is the relay's frame."""
    forwarded = Record(uplink.time, Kind.OTHER, frequency_hz=uplink.frequency_hz, sf=uplink.sf)
    forwarded.receptions, uplink.receptions = uplink.receptions, (relay,)
    uplink.frequency_hz = relay.frequency
    uplink.sf, uplink.bandwidth_hz = data_rate(relay.dr, relay.frequency)
    return uplink, forwarded


class _GatewayReception(_Reception):
    time: Time = None
    crc_status: str | None = None


class GatewayFrame(ServerEvent, rename="camel"):
    """One reception, as a gateway publishes it."""

    limits = GATEWAY_LIMITS

    phy_payload: str
    rx_info: _GatewayReception
    tx_info: _Transmission | None = None

    def records(self) -> tuple[Record]:
        if (heard := self.rx_info).gateway is None:
            raise UnfitError("a message with no gateway id")
        time = heard.ns_time or heard.gateway_time or heard.time
        damaged = heard.crc_status == "BAD_CRC"
        record = Record(time, Kind.BAD_CRC) if damaged else raw_frame(time, self.phy_payload)
        record.receptions = (heard,)
        if self.tx_info:
            self.tx_info.describe(record)
        return (record,)
