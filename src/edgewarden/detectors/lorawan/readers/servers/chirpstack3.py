"""ChirpStack 3: both of its JSON marshalers, and the variant that is embedded in gateways."""

import base64
import re
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import field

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
    status_percent,
)
from edgewarden.detectors.lorawan.readers.standard import HEADER_BYTES, base64_bytes, data_rate
from edgewarden.detectors.lorawan.records import Kind

_ERROR_KINDS = {"UPLINK_FCNT_RETRANSMISSION": Kind.RETRANSMISSION, "UPLINK_FCNT_RESET": Kind.RESET}
# Some collectors store the payload in hex. Four characters are too few to tell it from base64.
_HEX_PAYLOAD = re.compile(r"(?!....$)[0-9a-f]*")


@lru_cache(maxsize=1 << 14)
def _hex_id(text: str | None) -> str | None:
    """An id in hex. The protobuf marshaler writes base64, which at these lengths is padded."""
    return base64.b64decode(text).hex() if text and text.endswith("=") else text


def _frame_bytes(data: str | None) -> int:
    data = data or ""
    is_hex = len(data) % 2 == 0 and _HEX_PAYLOAD.fullmatch(data)
    return HEADER_BYTES + (len(data) // 2 if is_hex else base64_bytes(data))


class _Reception(Reception):
    gateway: Id = field(name="gatewayID", default=None)
    rssi_dbm: Number = field(name="rssi", default=None)
    snr_db: Number = field(name="loRaSNR", default=0.0)
    time: Time = None
    mac: Id = None


class _Lora(Part, rename="camel"):
    bandwidth: Number = None
    spreading_factor: Number = None
    spread_factor: Number = None


class _Transmission(Part, rename={"lora": "loRaModulationInfo", "rate": "dataRate"}):
    frequency: Number = None
    dr: Number = None
    lora: _Lora | None = None
    rate: _Lora | None = None

    def describe(self, record: Record, dr: Number) -> None:
        record.frequency_hz = self.frequency
        if lora := self.lora or self.rate:
            record.sf = lora.spreading_factor or lora.spread_factor
            record.bandwidth_hz = lora.bandwidth
        else:
            dr = dr if self.dr is None else self.dr
            record.sf, record.bandwidth_hz = data_rate(dr, self.frequency)


class Integration(Event, rename="camel", kw_only=True):
    device_name: Id = None
    dev_eui: Id = field(name="devEUI")
    rx_info: tuple[_Reception, ...] | None = None
    tx_info: _Transmission | None = None
    dr: Number = None
    f_cnt: Number = None
    f_port: Number = None
    data: str | None = None
    collected_ms: Number = field(name="_timestamp", default=None)
    object: Any = None
    object_json: str | None = field(name="objectJSON", default=None)
    published_at: Time = None
    confirmed_uplink: bool | None = None
    dev_addr: Id = None
    margin: Number = None
    battery_level: Number = None
    external_power_source: bool | None = None
    battery_level_unavailable: bool | None = None
    type: str | None = None

    def records(self) -> tuple[Record, ...]:
        device = device_id(_hex_id(self.dev_eui))
        record = Record(self._time(), Kind.UPLINK, device, self.device_name)
        if self.type in _ERROR_KINDS:
            record.kind = _ERROR_KINDS[str(self.type)]
        elif self.margin is not None or self.battery_level is not None:
            flags = self.external_power_source, self.battery_level_unavailable
            record.kind = Kind.STATUS
            record.battery_percent = status_percent(self.battery_level, *flags)
        elif self.f_cnt is None and self.dev_addr:
            record.kind, record.address = Kind.JOIN, _hex_id(self.dev_addr)
        elif self.rx_info or self.f_port is not None:  # acknowledgements have a counter too
            self._describe_uplink(record)
        else:
            return ()
        return (record,)

    def _time(self) -> Time:
        gateway_times = (heard.time for heard in self.rx_info or () if heard.time)
        return self.collected_ms or self.published_at or next(gateway_times, None)

    def _describe_uplink(self, record: Record) -> None:
        for heard in self.rx_info or ():
            heard.gateway = _hex_id(heard.gateway or heard.mac)
        record.address, record.receptions = _hex_id(self.dev_addr), self.rx_info
        record.fcnt, record.port, record.confirmed = self.f_cnt, self.f_port, self.confirmed_uplink
        record.size_bytes = _frame_bytes(self.data)
        decoded = _parsed(self.object_json) if self.object is None else self.object
        record.battery_percent, record.battery_v, record.altitude_m = from_codec(decoded)
        if self.tx_info:
            self.tx_info.describe(record, self.dr)


def _parsed(text: str | None) -> Any:
    """What a codec decoded. Its faults are no reason to lose the uplink."""
    try:
        return msgspec.json.decode(text) if text else None
    except (msgspec.DecodeError, RecursionError):
        return None
