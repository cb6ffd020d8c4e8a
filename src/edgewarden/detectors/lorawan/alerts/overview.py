"""The state of the fleet, as tables for people."""

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S
from edgewarden.detectors.lorawan.stream.battery import days_left
from edgewarden.detectors.lorawan.stream.gateway_state import GatewayStatus
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS
from edgewarden.detectors.lorawan.stream.network import Network
from edgewarden.detectors.lorawan.stream.screens import LOSSY_FRAMES
from edgewarden.detectors.lorawan.stream.state import DeviceStatus
from edgewarden.detectors.protocol import Overview
from edgewarden.incidents import format_duration, format_time

SHOWN = 15  # rows in a table of the worst
JOIN_LOOP = 4.0  # joins within about a day
LOW_PERCENT, LOW_DAYS = 25, 90
_DEVICE_STATUS = {
    DeviceStatus.UP.value: "heard",
    DeviceStatus.SILENT.value: "silent",
    DeviceStatus.CUT_OFF.value: "gateway down",
    DeviceStatus.REJOINED.value: "rejoined",
}
_GATEWAY_STATUS = {
    GatewayStatus.UP: "working",
    GatewayStatus.SILENT: "silent",
    GatewayStatus.DEAF: "deaf",
}


def device_table(network: Network) -> pl.DataFrame:
    ids = network.device_slots.ids
    devices, slots = network.devices[: len(ids)], range(len(ids))
    battery = devices["battery"]
    gateways = pl.Series(network.gateway_slots.ids, dtype=pl.String)
    measured, charged = devices["received"] > 0, battery["weight"] > 0

    def known(values: np.ndarray, where: np.ndarray, digits: int) -> pl.Series:
        return (
            pl.Series(np.where(where, values, np.nan), dtype=pl.Float64)
            .round(digits)
            .fill_nan(None)
        )

    table = pl.DataFrame(
        {
            "device": pl.Series(ids, dtype=pl.String),
            "name": pl.Series(map(network.names.get, slots), dtype=pl.String),
            "last_seen": devices["heard"].copy(),
            "learning": devices["uplinks"] < LEARNING_UPLINKS,
            "status": pl.Series(devices["status"].copy()).replace_strict(_DEVICE_STATUS),
            "gateway": gateways.gather(devices["primary"].copy()),
            "period_s": known(devices["period_s"], devices["period_s"] > 0, 0),
            "loss_percent": known(100 * devices["loss"], measured, 0),
            "rssi_dbm": known(devices["rssi"], devices["rssi"] != 0, 0),
            "snr_db": known(devices["snr"], devices["has_snr"], 1),
            "battery_percent": known(battery["level"], charged & battery["in_percent"], 0),
            "battery_v": known(battery["level"], charged & ~battery["in_percent"], 2),
        }
    )
    return table.filter(pl.col("device").is_not_null())


def fleet_tables(network: Network) -> list[Overview]:
    slots = [slot for slot, name in enumerate(network.device_slots.ids) if name is not None]
    devices = network.devices
    faded = DAY_S / (DAY_S + np.maximum(network.now - devices["active"][slots], 0))
    fleet = device_table(network).with_columns(
        slot=np.array(slots, np.int64),
        uplinks=devices["uplinks"][slots] + 1,
        frames=devices["received"][slots] + devices["lost"][slots],
        joins=devices["joins"][slots] * faded,
        shared=devices["takeovers"][slots] > 1,
    )
    return [
        _worst_links(fleet),
        _join_loops(fleet),
        _batteries(fleet, network),
        _gateways(fleet, network),
        _learning(fleet),
    ]


def _show(title: str, rows: pl.DataFrame, columns: dict[str, pl.Expr | str], note: str) -> Overview:
    named = {"Name": "name"} if rows["name"].is_not_null().any() else {}
    seen = pl.col("last_seen").map_elements(format_time, pl.String)
    table = rows.head(SHOWN).select(Device="device", **named, **columns, **{"Last heard": seen})
    return Overview(title, table, note)


def _worst_links(fleet: pl.DataFrame) -> Overview:
    judged = fleet.filter(~pl.col("learning"), pl.col("frames") >= LOSSY_FRAMES)
    lossy = judged.filter(pl.col("loss_percent") > 0).sort("loss_percent", "slot", descending=True)
    columns: dict[str, pl.Expr | str] = {
        "Usual loss (%)": pl.col("loss_percent").cast(pl.Int64),
        "RSSI (dBm)": pl.col("rssi_dbm").cast(pl.Int64),
        "SNR (dB)": "snr_db",
        "Period": pl.col("period_s").map_elements(format_duration, pl.String),
        "Gateway": "gateway",
    }
    heavy = (judged["loss_percent"] >= 50).sum()
    note = f"{heavy:,} of the {judged.height:,} learned devices lose at least half their frames."
    return _show("Worst links", lossy, columns, note)


def _join_loops(fleet: pl.DataFrame) -> Overview:
    looping = fleet.filter(pl.col("joins") >= JOIN_LOOP).sort("joins", "slot", descending=True)
    note = "A device that keeps joining is restarting, or is not hearing the answer."
    joins = pl.col("joins").round().cast(pl.Int64)
    return _show("Join loops", looping, {"Joins in about a day": joins}, note)


def _batteries(fleet: pl.DataFrame, network: Network) -> Overview:
    known = fleet.filter(
        pl.col("battery_percent").is_not_null() | pl.col("battery_v").is_not_null()
    )
    days = pl.Series(days_left(network.devices["battery"][known["slot"].to_numpy()])).fill_nan(None)
    low = known.with_columns(days=days).filter(
        (pl.col("battery_percent") <= LOW_PERCENT) | (pl.col("days") <= LOW_DAYS)
    )
    columns: dict[str, pl.Expr | str] = {
        "Battery": pl.coalesce(
            pl.format("{}%", pl.col("battery_percent").cast(pl.Int64)),
            pl.format("{} V", "battery_v"),
        ),
        "Days left": pl.col("days").round().cast(pl.Int64),
    }
    note = (
        f"{known.height:,} devices report a battery. Listed are those at {LOW_PERCENT}% or less, "
        f"or with under {LOW_DAYS} days left by the last week's trend."
    )
    return _show(
        "Low batteries", low.sort("days", "battery_percent", nulls_last=True), columns, note
    )


def _gateways(fleet: pl.DataFrame, network: Network) -> Overview:
    served = dict(fleet.filter(~pl.col("learning"))["gateway"].value_counts().iter_rows())
    rows = []
    for slot, name in list(enumerate(network.gateway_slots.ids))[1:]:
        gateway = network.gateways[slot]
        heard, interval_s = (
            int(gateway["intact"] + gateway["damaged"]),
            float(gateway["interval_s"]),
        )
        status = _GATEWAY_STATUS[GatewayStatus(gateway["status"])]
        if status == "working" and network.now - gateway["heard"] > DAY_S:
            status = "not heard for a day"
        elif status == "working" and gateway["blocked"]:
            status = "channel blocked"
        rows.append(
            {
                "Gateway": network.gateway_id(slot),
                "State": status,
                "Devices": served.get(name, 0),
                "Receptions": heard,
                "An hour, lately": round(HOUR_S / interval_s) if interval_s else None,
                "Passed CRC (%)": round(100 * int(gateway["intact"]) / heard) if heard else None,
                "Last heard": format_time(gateway["heard"]),
            }
        )
    rows.sort(key=lambda row: (row["State"] == "working", -int(row["Receptions"] or 0)))
    note = "A device counts at the gateway that hears it best. Network servers drop bad-CRC frames."
    return Overview(
        "Gateway health", pl.DataFrame(rows[: 4 * SHOWN], infer_schema_length=None), note
    )


def _learning(fleet: pl.DataFrame) -> Overview:
    learning = fleet.filter("learning").sort("uplinks", "slot", descending=True)
    why = pl.when("shared").then(pl.lit("its address is shared or reused")).otherwise(pl.lit("new"))
    note = (
        f"{learning.height:,} of {fleet.height:,} devices are not yet judged against their past, "
        f"which takes {LEARNING_UPLINKS} uplinks on one counter."
    )
    return _show("Still being learned", learning, {"Uplinks": "uplinks", "Why": why}, note)
