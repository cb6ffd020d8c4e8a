"""ChirpStack 4: integration events, and the events of its gateway bridge."""

from typing import Any

from msgspec import UNSET, UnsetType

from edgewarden.detectors.lorawan.readers.battery import from_codec
from edgewarden.detectors.lorawan.readers.servers.rows import (
    UPLINK,
    Cells,
    Event,
    Id,
    Number,
    Part,
    add_event,
    add_frame,
    add_stats,
    device_id,
    seconds,
    status_percent,
)
from edgewarden.detectors.lorawan.readers.standard import (
    HEADER_BYTES,
    Frame,
    base64_bytes,
    identifier,
    read_frame,
)
from edgewarden.detectors.lorawan.records import Kind

LOG_KINDS = {"UPLINK_F_CNT_RETRANSMISSION": Kind.RETRANSMISSION, "UPLINK_F_CNT_RESET": Kind.RESET}


class _Device(Part, rename="camel"):
    device_name: Id = None
    dev_eui: Id = None


class _Reception(Part, rename="camel"):
    gateway_id: Id = None
    ns_time: str | None = None
    rssi: Number = None
    snr: Number = 0.0  # zeros are left out


class _Lora(Part, rename="camel"):
    bandwidth: Number = None
    spreading_factor: Number = None


class _Modulation(Part):
    lora: _Lora | None = None


class _Transmission(Part):
    frequency: Number = None
    modulation: _Modulation | None = None

    def channel(self) -> tuple[Number, Number, Number]:
        if self.modulation is None or (lora := self.modulation.lora) is None:
            return self.frequency, None, None
        return self.frequency, lora.spreading_factor, lora.bandwidth


class _Location(Part):
    altitude: Number = None


_NO_RECEPTION = (_Reception(snr=None),)
_NO_TRANSMISSION = _Transmission()


class Integration(Event, rename="camel", kw_only=True):
    """Any event about a device. The body does not name its type, so its fields tell."""

    time: str | None = None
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

    def add_to(self, cells: Cells) -> None:
        device, name = device_id(self.device_info.dev_eui), self.device_info.device_name
        if not self.rx_info and self.f_cnt is UNSET:
            return self._add_other(cells, device, name)
        receptions = self.rx_info or _NO_RECEPTION
        # `time` comes from a gateway's clock if it has one, and nothing checks that clock.
        time = seconds(receptions[0].ns_time or self.time)
        address = identifier(self.dev_addr)
        fcnt = 0.0 if self.f_cnt is UNSET else self.f_cnt
        size = HEADER_BYTES + base64_bytes(self.data or "")
        frequency, sf, bandwidth = (self.tx_info or _NO_TRANSMISSION).channel()
        percent, volts, altitude = from_codec(self.object)
        for heard in receptions:
            cells += (
                time, UPLINK, device, name, address, identifier(heard.gateway_id), fcnt,
                self.f_port, self.confirmed, size, frequency, sf, bandwidth, heard.rssi, heard.snr,
                percent, volts, altitude, None, None,
            )  # fmt: skip
        return None

    def _add_other(self, cells: Cells, device: str, name: str | None) -> None:
        time = seconds(self.time)
        flags = self.external_power_source, self.battery_level_unavailable
        if self.margin is not None or self.battery_level is not None or any(flags):
            readings = status_percent(self.battery_level, *flags)
            add_event(cells, time, Kind.STATUS, device, name, readings=readings)
        elif self.location is not None:
            readings = None, None, self.location.altitude
            add_event(cells, time, Kind.STATUS, device, name, readings=readings)
        elif self.code in LOG_KINDS:
            add_event(cells, time, LOG_KINDS[str(self.code)], device, name)
        elif self.dev_addr:
            add_event(cells, time, Kind.JOIN, device, name, address=self.dev_addr)


class _GatewayReception(_Reception):
    time: str | None = None
    gw_time: str | None = None
    crc_status: str | None = None


class GatewayFrame(Event, rename="camel"):
    """One reception, as a gateway publishes it."""

    phy_payload: str
    rx_info: _GatewayReception
    tx_info: _Transmission | None = None

    def add_to(self, cells: Cells) -> None:
        heard = self.rx_info
        frame = (
            Frame(Kind.BAD_CRC) if heard.crc_status == "BAD_CRC" else read_frame(self.phy_payload)
        )
        time = seconds(heard.ns_time or heard.gw_time or heard.time)
        channel = (self.tx_info or _NO_TRANSMISSION).channel()
        add_frame(cells, time, frame, channel, [(heard.gateway_id, heard.rssi, heard.snr)])


class GatewayStats(Event, rename="camel"):
    gateway_id: Id
    time: str | None = None
    rx_packets_received: Number = 0.0
    rx_packets_received_ok: Number = 0.0
    downlink_id: Number = None

    def add_to(self, cells: Cells) -> None:
        if self.downlink_id is None and self.time:  # not an acknowledgement or a connection state
            counts = self.rx_packets_received, self.rx_packets_received_ok
            add_stats(cells, seconds(self.time), self.gateway_id, *counts)
