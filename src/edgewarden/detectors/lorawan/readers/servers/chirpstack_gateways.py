"""What a gateway tells of itself through ChirpStack's gateway bridge, version 3 or 4."""

from typing import Any

from msgspec import field

from edgewarden.detectors.lorawan.readers.servers.chirpstack3 import hex_id
from edgewarden.detectors.lorawan.readers.servers.messages import (
    Id,
    Location,
    Number,
    Reception,
    Record,
    ServerEvent,
    Time,
    UnfitError,
)
from edgewarden.detectors.lorawan.records import Kind


class _GatewayEvent(ServerEvent, rename="camel"):
    gateway_id: Id = None
    gateway_id_legacy: Id = None
    gateway_id_3: Id = field(name="gatewayID", default=None)

    def gateway(self) -> Reception:
        if gateway := self.gateway_id or hex_id(self.gateway_id_3 or self.gateway_id_legacy):
            return Reception(gateway)
        raise UnfitError("a message with no gateway id")


class ConnectionState(_GatewayEvent, forbid_unknown_fields=True):
    state: str = "OFFLINE"  # which is 0, and so left out

    def records(self) -> tuple[Record]:
        kind = Kind.ONLINE if self.state == "ONLINE" else Kind.OFFLINE
        return (Record(None, kind, receptions=[self.gateway()]),)


class Stats(_GatewayEvent, rename="camel"):
    time: Time = None
    location: Location | None = None
    rx_packets_received: Number = 0.0
    rx_packets_received_ok: Number = 0.0
    received_ok_3: Number = field(name="rxPacketsReceivedOK", default=None)
    downlink_id: Number = None
    items: Any = None

    def records(self) -> tuple[Record, ...]:
        gateway = self.gateway()
        if self.downlink_id is not None or self.items is not None:  # about a downlink
            return ()
        if not (self.time or self.rx_packets_received):
            raise UnfitError("gateway statistics with no time")
        gateway.location = self.location
        record = Record(self.time, Kind.STATS, receptions=[gateway], heard=self.rx_packets_received)
        record.heard_ok = self.received_ok_3 or self.rx_packets_received_ok
        return (record,)
