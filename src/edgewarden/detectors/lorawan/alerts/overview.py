"""The state of each device, as a table."""

import numpy as np
import polars as pl

from edgewarden.detectors.display import Quantity
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS
from edgewarden.detectors.lorawan.stream.network import Network
from edgewarden.detectors.lorawan.stream.state import DeviceStatus

_DEVICE_STATUS = {
    DeviceStatus.UP.value: "heard",
    DeviceStatus.SILENT.value: "silent",
    DeviceStatus.CUT_OFF.value: "gateway down",
    DeviceStatus.REJOINED.value: "rejoined",
}
DEVICE_QUANTITIES = (
    Quantity("loss_percent", "Usual loss", "%"),
    Quantity("period_s", "Period", "s"),
    Quantity("rssi_dbm", "RSSI", "dBm"),
    Quantity("snr_db", "SNR", "dB", 1),
    Quantity("battery_percent", "Battery", "%"),
    Quantity("battery_v", "Battery", "V", 2),
)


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
