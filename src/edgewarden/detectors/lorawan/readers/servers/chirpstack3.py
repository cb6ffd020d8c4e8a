"""ChirpStack 3: both JSON marshalers, the variant embedded in gateways, and frame logs."""

import base64
import re
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import field

from edgewarden.detectors.lorawan.readers.servers.messages import (
    GATEWAY_LIMITS,
    Id,
    JsonObject,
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

_ERROR_KINDS = {
    "UPLINK_FCNT_RETRANSMISSION": Kind.RETRANSMISSION,
    "UPLINK_FCNT_RESET": Kind.RESET,
    "UPLINK_MIC": Kind.MIC_FAILURE,
}
# Some collectors store the payload in hex. Four characters are too few to tell it from base64.
_HEX_PAYLOAD = re.compile(r"(?!....$)[0-9a-f]*")


@lru_cache(maxsize=1 << 14)
def hex_id(text: str | None) -> str | None:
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
    gateway_time: Time = field(name="time", default=None)
    gateway_name: Id = field(name="name", default=None)
    mac: Id = None
    crc_status: str | None = field(name="crcStatus", default=None)


class _Lora(JsonObject, rename="camel"):
    bandwidth: Number = None
    spreading_factor: Number = None
    spread_factor: Number = None


class _Transmission(JsonObject, rename={"lora": "loRaModulationInfo", "rate": "dataRate"}):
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


class Integration(ServerEvent, rename="camel", kw_only=True):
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
    error: str | None = None
    acknowledged: bool | None = None
    tags: dict[str, Any] | None = None

    def records(self) -> tuple[Record, ...]:
        device = device_id(hex_id(self.dev_eui))
        record = Record(self._time(), Kind.UPLINK, device, self.device_name)
        record.tags = None if self.tags is None else tags_of(self.tags)
        logged = (
            refusal(self.error or "") if self.type == "OTAA" else _ERROR_KINDS.get(self.type or "")
        )
        if logged or self.acknowledged is False:
            record.kind = logged or Kind.UNACKNOWLEDGED
        elif self.margin is not None or self.battery_level is not None:
            no_level = self.external_power_source or self.battery_level_unavailable
            record.kind = Kind.STATUS
            record.battery_percent = None if no_level else self.battery_level or None
        elif self.f_cnt is None and self.dev_addr:
            record.kind, record.address, record.accepted = Kind.JOIN, hex_id(self.dev_addr), True
        elif self.rx_info or self.f_port is not None:  # acknowledgements have a counter too
            self._describe_uplink(record)
        else:
            return ()
        return (record,)

    def _time(self) -> Time:
        gateway_times = (heard.gateway_time for heard in self.rx_info or () if heard.gateway_time)
        return self.collected_ms or self.published_at or next(gateway_times, None)

    def _describe_uplink(self, record: Record) -> None:
        for heard in self.rx_info or ():
            heard.gateway = hex_id(heard.gateway or heard.mac)
        record.address, record.receptions = hex_id(self.dev_addr), self.rx_info
        record.fcnt, record.port, record.confirmed = self.f_cnt, self.f_port, self.confirmed_uplink
        record.size_bytes = _frame_bytes(self.data)
        record.add_readings(_parsed(self.object_json) if self.object is None else self.object)
        if self.tx_info:
            self.tx_info.describe(record, self.dr)


class _FrameHeader(JsonObject, rename="camel"):
    dev_addr: Id = None
    f_cnt: Number = 0.0


class _MacPayload(JsonObject, rename="camel"):
    fhdr: _FrameHeader | None = None
    f_port: Number = None
    dev_eui: Id = field(name="devEUI", default=None)
    dev_nonce: Number = None


class _DecodedFrame(JsonObject, rename="camel"):
    mhdr: dict[str, str]
    mac_payload: _MacPayload

    def record(self, time: Time) -> Record:
        frame_type, mac = self.mhdr.get("mType", ""), self.mac_payload
        if frame_type == "JoinRequest":
            return Record(time, Kind.JOIN, device_id(mac.dev_eui), dev_nonce=mac.dev_nonce)
        if mac.fhdr is None or not frame_type.endswith("DataUp"):
            return Record(time, Kind.OTHER)
        address = device_id(mac.fhdr.dev_addr)
        record = Record(time, Kind.UPLINK, address, address=address, fcnt=mac.fhdr.f_cnt)
        record.port, record.confirmed = mac.f_port, frame_type == "ConfirmedDataUp"
        return record


class GatewayFrame(ServerEvent, rename="camel"):
    """A frame as the gateway bridge publishes it, or decoded as the web interface exports it."""

    limits = GATEWAY_LIMITS

    phy_payload: str | _DecodedFrame
    rx_info: list[_Reception] | _Reception | None = None
    tx_info: _Transmission | None = None
    published_at: Time = None

    def records(self) -> tuple[Record, ...]:
        if not self.rx_info:  # a downlink
            return ()
        receptions = self.rx_info if isinstance(self.rx_info, list) else [self.rx_info]
        for heard in receptions:
            if (gateway := hex_id(heard.gateway or heard.mac)) is None:
                raise UnfitError("a message with no gateway id")
            heard.gateway = gateway
        time, frame = self.published_at or receptions[0].gateway_time, self.phy_payload
        if receptions[0].crc_status == "BAD_CRC":
            record = Record(time, Kind.BAD_CRC)
        else:
            record = raw_frame(time, frame) if isinstance(frame, str) else frame.record(time)
        record.receptions = receptions
        if self.tx_info:
            self.tx_info.describe(record, None)
        return (record,)


def _parsed(text: str | None) -> Any:
    """What a codec decoded. Its faults are no reason to lose the uplink."""
    try:
        return msgspec.json.decode(text) if text else None
    except (msgspec.DecodeError, RecursionError):
        return None
