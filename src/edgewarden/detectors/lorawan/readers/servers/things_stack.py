"""The Things Stack: MQTT and webhook messages, the storage integration, and console exports."""

from typing import Any

import msgspec

from edgewarden.detectors.lorawan.readers.battery import Readings, from_codec
from edgewarden.detectors.lorawan.readers.servers.rows import (
    NO_RECEPTION,
    UPLINK,
    Cells,
    Event,
    Id,
    Number,
    Part,
    Reception,
    add_event,
    add_frame,
    device_id,
    seconds,
)
from edgewarden.detectors.lorawan.readers.standard import (
    HEADER_BYTES,
    Frame,
    base64_bytes,
    identifier,
    read_frame,
)
from edgewarden.detectors.lorawan.records import Kind


class _Device(Part):
    device_id: Id = None
    dev_eui: Id = None
    dev_addr: Id = None


class _Gateway(Part):
    gateway_id: Id = None
    eui: Id = None


class _Forwarder(Part):
    forwarder_gateway_id: Id = None
    forwarder_gateway_eui: Id = None


class _Reception(Part):
    gateway_ids: _Gateway | None = None
    rssi: Number = None
    channel_rssi: Number = None
    snr: Number = 0.0  # zeros are left out, everywhere
    packet_broker: _Forwarder | None = None

    def summary(self) -> Reception:
        # Every gateway of another network has the id "packetbroker".
        if other := self.packet_broker:
            gateway = other.forwarder_gateway_id or other.forwarder_gateway_eui
        else:
            gateway = (
                (self.gateway_ids.gateway_id or self.gateway_ids.eui) if self.gateway_ids else None
            )
        rssi = self.rssi or self.channel_rssi
        return gateway, rssi, self.snr if rssi or self.snr else None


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
    received_at: str | None = None

    def channel(self) -> tuple[Number, Number, Number]:
        if self.settings is None:
            return None, None, None
        rate = self.settings.data_rate
        if rate is None or rate.lora is None:
            return self.settings.frequency, None, None
        return self.settings.frequency, rate.lora.spreading_factor, rate.lora.bandwidth

    def receptions(self) -> list[Reception] | tuple[Reception]:
        return [heard.summary() for heard in self.rx_metadata or ()] or NO_RECEPTION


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
    received_at: str | None = None
    uplink_message: _Uplink | None = None
    join_accept: Part | None = None
    simulated: bool | None = False

    def add_to(self, cells: Cells) -> None:
        ids, uplink = self.end_device_ids, self.uplink_message
        # Devices activated by personalisation may have no EUI, or all share one of zeros.
        has_eui = ids.dev_eui and ids.dev_eui.strip("0")
        device = device_id(ids.dev_eui if has_eui else ids.device_id or ids.dev_addr)
        if self.join_accept:
            time = seconds(self.received_at)
            add_event(cells, time, Kind.JOIN, device, ids.device_id, address=ids.dev_addr)
        if uplink is None or self.simulated:
            return
        time = seconds(uplink.received_at or self.received_at)
        address = identifier(ids.dev_addr)
        size = HEADER_BYTES + base64_bytes(uplink.frm_payload or "")
        frequency, sf, bandwidth = uplink.channel()
        percent, volts, altitude = uplink.readings()
        for gateway, rssi, snr in uplink.receptions():
            cells += (
                time, UPLINK, device, ids.device_id, address, identifier(gateway), uplink.f_cnt,
                uplink.f_port, uplink.confirmed, size, frequency, sf, bandwidth, rssi, snr,
                percent, volts, altitude, None, None,
            )  # fmt: skip


class Stored(Event):
    result: ApplicationUp

    def add_to(self, cells: Cells) -> None:
        self.result.add_to(cells)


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

    def frame(self) -> Frame:
        if self.crc_status is False:
            return Frame(Kind.BAD_CRC)
        if self.raw_payload:
            return read_frame(self.raw_payload)
        if self.payload is None or (mac := self.payload.mac_payload) is None:
            return Frame(Kind.OTHER)
        address = device_id(mac.f_hdr.dev_addr)
        confirmed = self.payload.m_hdr.m_type == "CONFIRMED_UP"
        return Frame(Kind.UPLINK, None, address, address, mac.f_hdr.f_cnt, mac.f_port, confirmed)


_GATEWAY_UPLINK = msgspec.json.Decoder(_GatewayUplink, strict=False)
_APPLICATION_UP = msgspec.json.Decoder(ApplicationUp, strict=False)


class ConsoleEvent(Event):
    """An entry of the console's live data. A frame makes many, of which one is taken."""

    name: str
    time: str
    unique_id: str
    data: msgspec.Raw = msgspec.Raw(b"{}")

    def add_to(self, cells: Cells) -> None:
        if self.name == "gs.up.receive":
            uplink = _GATEWAY_UPLINK.decode(self.data)
            uplink = uplink.message or uplink
            time = seconds(uplink.received_at or self.time)
            add_frame(cells, time, uplink.frame(), uplink.channel(), uplink.receptions())
        elif self.name in ("as.up.data.forward", "as.up.join.forward"):
            _APPLICATION_UP.decode(self.data).add_to(cells)
