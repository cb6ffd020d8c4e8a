"""LoRaWAN records as the events that ChirpStack 4 would publish for them."""

import base64
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import polars as pl

from edgewarden.detectors.lorawan.records import Kind

FRAME_OVERHEAD_BYTES = 13


class MqttMessage(NamedTuple):
    time: float
    topic: str
    body: bytes


def chirpstack_events(records: pl.DataFrame) -> Iterator[MqttMessage]:
    """An `up` event for each uplink, with all its receptions, and a `join` for each join."""
    told = records.filter(
        pl.col("kind").is_in([Kind.UPLINK, Kind.JOIN]), pl.col("device").is_not_null()
    )
    rows = told.sort("time", "device", maintain_order=True).iter_rows(named=True)
    for (time, device, kind), group in groupby(
        rows, lambda row: (row["time"], row["device"], row["kind"])
    ):
        receptions = list(group)
        event = {
            "time": datetime.fromtimestamp(time, UTC).isoformat(),
            "deviceInfo": {"devEui": device, "deviceName": receptions[0]["name"] or ""},
            "devAddr": receptions[0]["address"] or device[-8:],
        }
        name, more = ("join", {}) if kind == Kind.JOIN else ("up", _uplink(receptions))
        yield MqttMessage(
            time, f"application/1/device/{device}/event/{name}", msgspec.json.encode(event | more)
        )


def _uplink(receptions: list[dict[str, Any]]) -> dict[str, Any]:
    frame = receptions[0]
    payload = bytes(max((frame["size_bytes"] or 0) - FRAME_OVERHEAD_BYTES, 0))
    battery = {"battery_percent": frame["battery_percent"], "battery_v": frame["battery_v"]}
    lora = {"bandwidth": frame["bandwidth_hz"], "spreadingFactor": frame["sf"]}
    return {
        "fCnt": frame["fcnt"],
        "fPort": frame["port"],
        "confirmed": bool(frame["confirmed"]),
        "data": base64.b64encode(payload).decode(),
        "object": {key: value for key, value in battery.items() if value is not None},
        "rxInfo": [
            {"gatewayId": each["gateway"], "rssi": round(each["rssi_dbm"]), "snr": each["snr_db"]}
            for each in receptions
        ],
        "txInfo": {"frequency": frame["frequency_hz"], "modulation": {"lora": lora}},
    }
