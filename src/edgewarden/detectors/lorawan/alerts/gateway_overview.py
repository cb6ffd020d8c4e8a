"""The state of each gateway, as a table."""

import numpy as np
import polars as pl

from edgewarden.detectors.display import Quantity
from edgewarden.detectors.lorawan.radio import HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.records import split_tags
from edgewarden.detectors.lorawan.stream import receptions
from edgewarden.detectors.lorawan.stream.gateway_state import DAMAGED, REPORT
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS, Records
from edgewarden.detectors.lorawan.stream.network import NetworkState

GATEWAY_QUANTITIES = (
    Quantity("per_hour", "Frames an hour", usual="usual_per_hour"),
    Quantity("noise_dbm", "Noise floor", "dBm", usual="usual_noise_dbm"),
    Quantity("crc_percent", "Passed CRC", "%", usual="usual_crc_percent"),
    Quantity("devices", "Devices served"),
    Quantity("receptions", "Receptions"),
)
LATELY_S, LATELY_RECORDS = 10 * MINUTE_S, 20  # "now" is whichever is longer
POOR_CRC_PERCENT = 30


def gateway_table(network: NetworkState) -> pl.DataFrame:
    ids = network.gateway_slots.ids
    gateways = network.gateways[: len(ids)]
    plates = network.gateway_plates
    tags = [split_tags(plates.tags.get(slot)) for slot in range(len(ids))]
    noise, usual = gateways["noise"], gateways["drop"]["usual"]
    devices = network.devices[: len(network.device_slots.ids)]
    served = devices["primary"][devices["uplinks"] >= LEARNING_UPLINKS]
    span_s, frames, damaged = _lately(gateways, network.now)
    has_noise = noise["samples"] >= LEARNING_UPLINKS
    total = gateways["intact"] + gateways["damaged"]
    with np.errstate(divide="ignore", invalid="ignore"):
        # A network server drops damaged frames, and then only the statistics tell of them.
        usual_crc = np.where(gateways["damaged"] > 0, 100 * gateways["intact"] / total, np.nan)
        crc = np.where(usual["damaged"] + damaged > 0, 100 * frames / (frames + damaged), usual_crc)
        columns = {
            "gateway": pl.Series(ids, dtype=pl.String),
            "name": pl.Series(map(plates.names.get, range(len(ids))), dtype=pl.String),
            "tags": pl.Series(tags, dtype=pl.List(pl.String)),
            "first_seen": gateways["began"],
            "last_seen": gateways["heard"],
            "learning": gateways["heard"] < gateways["began"] + receptions.SETTLED_S,
            "per_hour": HOUR_S * frames / span_s,
            "usual_per_hour": HOUR_S * usual["frames"] / usual["span_s"],
            "noise_dbm": np.where(has_noise, noise["recent_dbm"], np.nan),
            "usual_noise_dbm": np.where(has_noise, noise["floor_dbm"], np.nan),
            "crc_percent": crc,
            "usual_crc_percent": usual_crc,
            "devices": np.bincount(served, minlength=len(ids)),
            "receptions": total,
        }
    floats, passed = pl.col(pl.Float32, pl.Float64), pl.col("usual_crc_percent")
    poor = (passed < POOR_CRC_PERCENT) & (pl.col("receptions") >= LEARNING_UPLINKS)
    return (
        pl.DataFrame(columns)
        .filter(pl.col("gateway") != "")
        .with_columns(pl.when(floats.is_finite()).then(floats.cast(pl.Float64)))
        .with_columns(
            warning=pl.when(poor).then(pl.format("only {}% pass CRC", passed.round().cast(int)))
        )
    )


def _lately(gateways: Records, now: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The span of each gateway's recent history, and the intact and damaged frames in it."""
    times, marks = gateways["history_at"], gateways["history_mark"]
    span_s = np.maximum(LATELY_S, LATELY_RECORDS * gateways["interval_s"])
    oldest = np.maximum(times.min(axis=1), gateways["began"])
    span_s = np.minimum(span_s, now - oldest)
    recent = (times > (now - span_s)[:, None]) & (marks != REPORT)
    damaged = (recent & (marks == DAMAGED)).sum(axis=1)
    return span_s, recent.sum(axis=1) - damaged, damaged
