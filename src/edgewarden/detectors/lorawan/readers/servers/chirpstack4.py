"""ChirpStack 4: integration events, and the events of its gateway bridge."""

from typing import Any

from msgspec import UNSET, UnsetType, field

from edgewarden.detectors.lorawan.readers.battery import from_codec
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
    status_percent,
)
from edgewarden.detectors.lorawan.readers.standard import HEADER_BYTES, base64_bytes
from edgewarden.detectors.lorawan.records import Kind

LOG_KINDS = {"UPLINK_F_CNT_RETRANSMISSION": Kind.RETRANSMISSION, "UPLINK_F_CNT_RESET": Kind.RESET}


class _Device(Part, rename="camel"):
    device_name: Id = None
    dev_eui: Id = None


class _Reception(Reception, rename="camel"):
    gateway: Id = field(name="gatewayId", default=None)
    rssi_dbm: Number = field(name="rssi", default=None)
    snr_db: Number = field(name="snr", default=0.0)  # zeros are left out
    ns_time: Time = None


class _Lora(Part, rename="camel"):
    bandwidth: Number = None
    spreading_factor: Number = None


class _Modulation(Part):
    lora: _Lora | None = None


class _Transmission(Part):
    frequency: Number = None
    modulation: _Modulation | None = None

    def describe(self, record: Record) -> None:
        record.frequency_hz = self.frequency
        if self.modulation and (lora := self.modulation.lora):
            record.sf, record.bandwidth_hz = lora.spreading_factor, lora.bandwidth


class _Location(Part):
    altitude: Number = None


class Integration(Event, rename="camel", kw_only=True):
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
    location: _Location | None = None

    def records(self) -> tuple[Record, ...]:
        # `time` comes from a gateway's clock if it has one, and nothing checks that clock.
        time = (self.rx_info[0].ns_time if self.rx_info else None) or self.time
        device = self.device_info
        record = Record(time, Kind.UPLINK, device_id(device.dev_eui), device.device_name)
        if not self.rx_info and self.f_cnt is UNSET:
            return self._other(record)
        record.address, record.receptions = self.dev_addr, self.rx_info
        record.fcnt = 0.0 if self.f_cnt is UNSET else self.f_cnt
        record.port, record.confirmed = self.f_port, self.confirmed
        record.size_bytes = HEADER_BYTES + base64_bytes(self.data or "")
        record.battery_percent, record.battery_v, record.altitude_m = from_codec(self.object)
        if self.tx_info:
            self.tx_info.describe(record)
        return (record,)

    def _other(self, record: Record) -> tuple[Record, ...]:
        flags = self.external_power_source, self.battery_level_unavailable
        if self.margin is not None or self.battery_level is not None or any(flags):
            record.kind = Kind.STATUS
            record.battery_percent = status_percent(self.battery_level, *flags)
        elif self.location is not None:
            record.kind, record.altitude_m = Kind.STATUS, self.location.altitude
        elif self.code in LOG_KINDS:
            record.kind = LOG_KINDS[str(self.code)]
        elif self.dev_addr:
            record.kind, record.address = Kind.JOIN, self.dev_addr
        else:
            return ()
        return (record,)


class _GatewayReception(_Reception):
    time: Time = None
    gw_time: Time = None
    crc_status: str | None = None


class GatewayFrame(Event, rename="camel"):
    """One reception, as a gateway publishes it."""

    phy_payload: str
    rx_info: _GatewayReception
    tx_info: _Transmission | None = None

    def records(self) -> tuple[Record]:
        heard = self.rx_info
        time = heard.ns_time or heard.gw_time or heard.time
        damaged = heard.crc_status == "BAD_CRC"
        record = Record(time, Kind.BAD_CRC) if damaged else raw_frame(time, self.phy_payload)
        record.receptions = (heard,)
        if self.tx_info:
            self.tx_info.describe(record)
        return (record,)


class GatewayStats(Event, rename="camel"):
    gateway_id: Id
    time: Time = None
    rx_packets_received: Number = 0.0
    rx_packets_received_ok: Number = 0.0
    downlink_id: Number = None

    def records(self) -> tuple[Record, ...]:
        if self.downlink_id is not None or not self.time:  # an acknowledgement or a state
            return ()
        record = Record(self.time, Kind.STATS, receptions=[Reception(self.gateway_id)])
        record.heard, record.heard_ok = self.rx_packets_received, self.rx_packets_received_ok
        return (record,)
