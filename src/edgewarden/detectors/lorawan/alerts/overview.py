"""The state of each device, as a table."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.display import Quantity
from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S
from edgewarden.detectors.lorawan.records import split_tags
from edgewarden.detectors.lorawan.stream.battery import days_left
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS, Records
from edgewarden.detectors.lorawan.stream.link import REGULAR_JITTER
from edgewarden.detectors.lorawan.stream.network import NetworkState, is_alias
from edgewarden.detectors.lorawan.stream.state import DEVICE_HISTORY, DeviceStatus

_DEVICE_STATUS = {
    DeviceStatus.UP.value: "heard",
    DeviceStatus.SILENT.value: "silent",
    DeviceStatus.CUT_OFF.value: "gateway down",
    DeviceStatus.REJOINED.value: "rejoined",
}
_STATUS_TYPE = pl.Enum(_DEVICE_STATUS.values())
DEVICE_QUANTITIES = (
    Quantity("recent_loss_percent", "Frames lost", "%", usual="loss_percent"),
    Quantity("recent_per_hour", "Sent an hour", digits=1, usual="per_hour"),
    Quantity("recent_rssi_dbm", "RSSI", "dBm", usual="rssi_dbm"),
    Quantity("recent_snr_db", "SNR", "dB", 1, usual="snr_db"),
    Quantity("battery_percent", "Battery", "%"),
    Quantity("battery_v", "Battery", "V", 2),
    Quantity("days_left", "Battery days left"),
    Quantity("joins_per_day", "Joins a day"),
)
JOIN_LOOP = 4.0  # joins within about a day
SOON_PERCENT, SOON_DAYS = 25, 90  # a battery to plan a visit for
HEAVY_LOSS = 0.5
RECENT_INTERVALS = 8
SLOTS_AT_ONCE = 16_384  # the work on a table takes more memory than the table

_FIELDS = (
    *("first_seen", "heard", "active", "joined_at", "faded_at", "uplinks", "received", "takeovers"),
    *("status", "primary", "period_s", "jitter", "sent", "usual_extras", "joins"),
    *("loss", "recent_lost", "rssi", "rssi_shift", "snr", "snr_shift", "has_snr"),
)
_WHOLE_COLUMNS = (
    *("period_s", "loss_percent", "recent_loss_percent", "rssi_dbm", "recent_rssi_dbm"),
    *("battery_percent", "days_left", "joins_per_day"),
)
_BATTERY_FIELDS = ("level", "weight", "in_percent", "low", "flagged")


def device_table(network: NetworkState) -> pl.DataFrame:
    slots = range(len(network.device_slots.ids))
    tags = {text: split_tags(text) for text in set(network.device_plates.tags.values())}
    return pl.concat(
        _rows(network, slots[at : at + SLOTS_AT_ONCE], tags) for at in slots[::SLOTS_AT_ONCE]
    )


def _rows(network: NetworkState, slots: range, tags: dict[str, tuple[str, ...]]) -> pl.DataFrame:
    """`tags` has the list for each distinct text, since building one for each row is slow."""
    plates, now, chosen = network.device_plates, network.now, slice(slots.start, slots.stop)
    devices = network.devices[chosen]
    battery = devices["battery"]
    state = pl.DataFrame(
        {name: devices[name].copy() for name in _FIELDS}
        | {name: battery[name].copy() for name in _BATTERY_FIELDS}
        | {"days_left": days_left(battery), "recent_s": _recent_interval_s(devices)}
    ).with_columns(pl.col(pl.Float32).cast(pl.Float64))
    texts = pl.Series([*map(plates.tags.get, slots)], dtype=pl.String)
    col, when = pl.col, pl.when
    measured, paced, charged = (
        col("received") > 0,
        (col("period_s") > 0) & (not network.clock["untimed"]),
        col("weight") > 0,
    )
    joins = col("joins") * DAY_S / (DAY_S + (now - col("joined_at")).clip(0))
    recent_s = pl.max_horizontal("recent_s", (now - col("active")) / RECENT_INTERVALS)
    # The period of a device that sends in bursts is that within a burst.
    usual_hz = (
        when(col("jitter") < REGULAR_JITTER)
        .then((1 + col("usual_extras")) / col("period_s"))
        .otherwise(col("sent") / (now - col("first_seen")).clip(1))
    )
    table = state.select(
        device=pl.Series(network.device_slots.ids[chosen], dtype=pl.String),
        name=pl.Series([*map(plates.names.get, slots)], dtype=pl.String),
        tags=texts.replace_strict(tags, default=None, return_dtype=pl.List(pl.String)),
        first_seen=when(col("first_seen") > 0).then("first_seen"),
        last_seen=pl.max_horizontal("heard", "first_seen"),
        learning=col("uplinks") < LEARNING_UPLINKS,
        status=col("status").replace_strict(_DEVICE_STATUS, return_dtype=_STATUS_TYPE),
        warning=_warning(joins, now),
        gateway=pl.Series(network.gateway_slots.ids, dtype=pl.String).gather(state["primary"]),
        period_s=when(paced).then(col("period_s").round()),
        per_hour=when(paced).then(HOUR_S * usual_hz).round(1),
        recent_per_hour=when(paced, recent_s > 0).then(HOUR_S / recent_s).round(1),
        loss_percent=when(measured).then(100 * col("loss")).round(),
        recent_loss_percent=when(measured).then(100 - 100 / (1 + col("recent_lost"))).round(),
        rssi_dbm=when(col("rssi") != 0).then("rssi").round(),
        recent_rssi_dbm=when(col("rssi") != 0).then(col("rssi") + col("rssi_shift")).round(),
        snr_db=when("has_snr").then("snr").round(1),
        recent_snr_db=when("has_snr").then(col("snr") + col("snr_shift")).round(1),
        battery_percent=when(charged, "in_percent").then("level").round(),
        battery_v=when(charged, ~col("in_percent")).then("level").round(2),
        days_left=col("days_left").fill_nan(None).round(),
        joins_per_day=joins.round(),
    )
    table = table.cast(dict.fromkeys(_WHOLE_COLUMNS, pl.Float32))  # half the memory
    return table.filter(col("device").is_not_null(), pl.Series(~is_alias(devices)))


def _warning(joins: pl.Expr, now: float) -> pl.Expr:
    """The first thing that is worth a look, in a few words."""
    col = pl.col
    soon = (col("in_percent") & (col("level") <= SOON_PERCENT)) | (col("days_left") <= SOON_DAYS)
    learned = col("uplinks") >= LEARNING_UPLINKS
    reasons = {
        "flags its battery as low": col("flagged"),
        "battery is low": col("low"),
        "battery is running down": soon,
        "keeps joining": joins >= JOIN_LOOP,
        "link has got weaker": (col("faded_at") > 0) & (now - col("faded_at") < DAY_S),
        "loses most frames": learned & (col("loss") >= HEAVY_LOSS),
        "address is shared": ~learned & (col("takeovers") > 1),
    }
    return pl.coalesce(pl.when(holds).then(pl.lit(words)) for words, holds in reasons.items())


def _recent_interval_s(devices: Records) -> NDArray[np.float64]:
    """The mean time between its latest transmissions, those that were lost included."""
    rows, written = np.arange(len(devices)), devices["transmissions"].copy()
    spans_s, lost = np.zeros((2, len(devices)))
    for back in range(1, RECENT_INTERVALS + 1):
        places = rows, (written - back) % DEVICE_HISTORY
        spans_s += devices["history_s"][places]
        lost += devices["history_lost"][places]
    heard = (written - 1).clip(1, RECENT_INTERVALS)
    return np.asarray(spans_s / (heard + lost))
