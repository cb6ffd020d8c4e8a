"""ChirpStack 3: both of its JSON marshalers, and the variant that is embedded in gateways."""

import base64
import re
from functools import lru_cache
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
    seconds,
    status_percent,
)
from edgewarden.detectors.lorawan.readers.standard import (
    HEADER_BYTES,
    base64_bytes,
    data_rate,
    identifier,
)
from edgewarden.detectors.lorawan.records import Kind

_ERROR_KINDS = {"UPLINK_FCNT_RETRANSMISSION": Kind.RETRANSMISSION, "UPLINK_FCNT_RESET": Kind.RESET}
# Some collectors store the payload in hex. Four characters are too few to tell it from base64.
_HEX_PAYLOAD = re.compile(r"(?!....$)[0-9a-f]*")


@lru_cache(maxsize=1 << 14)
def hex_id(text: str | None) -> str | None:
    """An id in hex. The protobuf marshaler writes base64, which at these lengths is padded."""
    return identifier(base64.b64decode(text).hex() if text and text.endswith("=") else text)


def frame_bytes(data: str | None) -> int:
    data = data or ""
    is_hex = len(data) % 2 == 0 and _HEX_PAYLOAD.fullmatch(data)
    return HEADER_BYTES + (len(data) // 2 if is_hex else base64_bytes(data))


class _Reception(Part, rename={"gateway_id": "gatewayID", "snr": "loRaSNR"}):
    gateway_id: Id = None
    time: str | None = None
    rssi: Number = None
    snr: Number = 0.0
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


_NO_RECEPTION = (_Reception(snr=None),)
_NO_TRANSMISSION = _Transmission()


class Integration(Event, rename="camel", kw_only=True):
    device_name: Id = None
    dev_eui: Id = msgspec.field(name="devEUI")
    rx_info: tuple[_Reception, ...] | None = None
    tx_info: _Transmission | None = None
    dr: Number = None
    f_cnt: Number = None
    f_port: Number = None
    data: str | None = None
    collected_ms: Number = msgspec.field(name="_timestamp", default=None)
    object: Any = None
    object_json: str | None = msgspec.field(name="objectJSON", default=None)
    published_at: str | None = None
    confirmed_uplink: bool | None = None
    dev_addr: Id = None
    margin: Number = None
    battery_level: Number = None
    external_power_source: bool | None = None
    battery_level_unavailable: bool | None = None
    type: str | None = None

    def add_to(self, cells: Cells) -> None:
        device, name, time = device_id(hex_id(self.dev_eui)), self.device_name, self._time()
        if self.type in _ERROR_KINDS:
            add_event(cells, time, _ERROR_KINDS[str(self.type)], device, name)
        elif self.margin is not None or self.battery_level is not None:
            flags = self.external_power_source, self.battery_level_unavailable
            readings = status_percent(self.battery_level, *flags)
            add_event(cells, time, Kind.STATUS, device, name, readings=readings)
        elif self.f_cnt is None and self.dev_addr:
            add_event(cells, time, Kind.JOIN, device, name, address=hex_id(self.dev_addr))
        elif self.rx_info or self.f_port is not None:  # acknowledgements have a counter too
            self._add_uplink(cells, time, device)

    def _time(self) -> float | None:
        if self.collected_ms is not None:
            return epoch_seconds(self.collected_ms)
        gateway_times = (heard.time for heard in self.rx_info or () if heard.time)
        return seconds(self.published_at or next(gateway_times, None))

    def _add_uplink(self, cells: Cells, time: Number, device: str) -> None:
        sent = self.tx_info or _NO_TRANSMISSION
        bandwidth: Number
        if lora := sent.lora or sent.rate:
            sf, bandwidth = lora.spreading_factor or lora.spread_factor, lora.bandwidth
        else:
            sf, bandwidth = data_rate(self.dr if sent.dr is None else sent.dr, sent.frequency)
        size = frame_bytes(self.data)
        decoded = parsed(self.object_json) if self.object is None else self.object
        percent, volts, altitude = from_codec(decoded)
        address = hex_id(self.dev_addr)
        for heard in self.rx_info or _NO_RECEPTION:
            cells += (
                time, UPLINK, device, self.device_name, address,
                hex_id(heard.gateway_id or heard.mac), self.f_cnt, self.f_port,
                self.confirmed_uplink, size, sent.frequency, sf, bandwidth, heard.rssi, heard.snr,
                percent, volts, altitude, None, None,
            )  # fmt: skip


def parsed(text: str | None) -> Any:
    """What a codec decoded. Its faults are no reason to lose the uplink."""
    try:
        return msgspec.json.decode(text) if text else None
    except (msgspec.DecodeError, RecursionError):
        return None
