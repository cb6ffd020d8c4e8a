"""The state that 0.1.0 saved, which is raw memory. These layouts must never change.

The fields have today's names, by which they are copied into today's records.
"""

from typing import Any

import msgspec
import numpy as np
from isal import isal_zlib

from edgewarden.checkpoint import copy_fields, in_pieces
from edgewarden.detectors.lorawan.stream.gateway_state import (
    DAMAGED,
    GATEWAY,
    NO_CHANNEL,
    GatewayStatus,
)
from edgewarden.detectors.lorawan.stream.layout import Records
from edgewarden.detectors.lorawan.stream.nameplates import Nameplates
from edgewarden.detectors.lorawan.stream.network import Snapshot
from edgewarden.detectors.lorawan.stream.state import DEVICE


def _layout(*runs: tuple[Any, str]) -> np.dtype[np.void]:
    """From runs of fields that have one type."""
    return np.dtype([(name, kind) for kind, names in runs for name in names.split()], align=True)


_CUSUM = _layout(
    ("f8", "start"), ("f4", "level peak steps rises total worst volatility"), ("?", "accepted")
)
_SUSPICION = _layout(("f8", "since"), ("f4", "level"), ("i4", "samples"), ("?", "alerting"))
_BATTERY = _layout(
    ("f8", "at mean_at"),
    ("f4", "weight mean spread trend level previous earlier highest"),
    ("i4", "falls"),
    ("?", "in_percent"),
)
_DEVICE = _layout(
    ("f8", "last active heard outage_s session due"),
    ("u8", "first_hops older_first_hops"),
    ("i8", "received lost gaps transmissions"),
    ("i4", "uplinks fcnt strays takeovers primary primary_votes first_gateway best_gateway"),
    ("f4", "best_rssi best_snr sf period_s jitter pause_s"),
    ("f4", "repeats extras usual_extras recent_extras joins"),
    ("f4", "loss loss_weight gap_rate recent_lost"),
    ("f4", "rssi rssi_shift snr snr_shift airtime_s recent_airtime_s"),
    ("?", "addressed has_snr joined healthy lossy"),
    ("u1", "status"),
    (_CUSUM, "mild_loss heavy_loss rate"),
    (_SUSPICION, "jamming depletion"),
    (_BATTERY, "battery"),
    ("(48,)u2", "history_s"),
    ("(48,)u1", "history_lost"),
    ("(48,)i1", "history_snr"),
)
_CHANNEL = _layout(
    ("f8", "hz start surplus_before variance_before"),
    ("u8", "devices"),
    ("f4", "offered carried level chances expected hits"),
)
_GATEWAY = _layout(
    ("f8", "began heard intact_at outage_s back_at deaf_since blocked_since"),
    ("f8", "surplus variance strong_sent strong_lost"),
    ("i8", "frame intact damaged receptions nameless"),
    ("u8", "first_blocked regulars"),
    ("f4", "interval_s pause_s deafness damaged_run longest_run"),
    ("f4", "peer_loss peer_snr_shift channel_evidence"),
    ("?", "reports"),
    ("u1", "status"),
    ((_CHANNEL, 61), "first_channels"),
    ("(512,)f8", "history_at"),
    ("(512,)u1", "history_mark"),
)
_CLOCK = _layout(
    ("f8", "now next_sweep resumed outage_until outage_s"),
    ("i8", "rows sessions found"),
    ("?", "untimed"),
    ("(256,)i4", "fresh"),
    ("(256,3)i8", "findings"),
)
_ENTRY = _layout(("f8", "key heard"), ("i4", "next head priority held"))


class ReleasedSnapshot(msgspec.Struct):
    device_ids: list[str | None]
    gateway_ids: list[str | None]
    names: dict[int, str]
    refused: int
    tables: list[list[bytes]]  # each in compressed pieces

    def upgraded(self) -> Snapshot:
        layouts = (_CLOCK, _DEVICE, _GATEWAY, _ENTRY, _ENTRY)
        clocks, devices, gateways, device_entries, gateway_entries = (
            _unpack(*pair) for pair in zip(self.tables, layouts, strict=True)
        )
        devices, gateways = _with_more_channels(devices, gateways)
        return Snapshot(
            self.device_ids,
            self.gateway_ids,
            self.refused,
            clocks,
            in_pieces(devices),
            gateways,
            device_entries,
            gateway_entries,
            Nameplates(self.names),
            Nameplates(),
        )


def _with_more_channels(devices: Records, gateways: Records) -> tuple[Records, Records]:
    """0.1.0 had 61 places for channels, which are today's first ones."""
    new_devices, new_gateways = np.zeros(len(devices), DEVICE), np.zeros(len(gateways), GATEWAY)
    copy_fields(devices, new_devices)
    new_devices["hops"][:, 0] = devices["first_hops"]
    new_devices["older_hops"][:, 0] = devices["older_first_hops"]
    copy_fields(gateways, new_gateways)
    copy_fields(gateways["first_channels"], new_gateways["channel_tests"][:, :61])
    new_gateways["blocked_channels"][:, 0] = gateways["first_blocked"]
    new_gateways["history_mark"][gateways["history_mark"] == 61] = DAMAGED
    new_gateways["history_mark"][gateways["history_mark"] == 62] = NO_CHANNEL
    new_gateways["failing_crc"] = gateways["status"] == GatewayStatus.DEAF
    return new_devices, new_gateways


def _unpack(pieces: list[bytes], layout: np.dtype[np.void]) -> Records:
    return np.frombuffer(b"".join(map(isal_zlib.decompress, pieces)), layout)
