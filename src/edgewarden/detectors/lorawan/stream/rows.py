"""Records as the kernel reads them: one struct of floats a row, with NaN for null."""

import secrets

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.records import Kind
from edgewarden.detectors.lorawan.stream.layout import Records, record

_CODES = {kind: code for code, kind in enumerate(Kind)}
UPLINK, JOIN, STATUS = _CODES[Kind.UPLINK], _CODES[Kind.JOIN], _CODES[Kind.STATUS]
RETRANSMISSION, RESET = _CODES[Kind.RETRANSMISSION], _CODES[Kind.RESET]
MIC_FAILURE, NONCE_REUSE = _CODES[Kind.MIC_FAILURE], _CODES[Kind.NONCE_REUSE]
UNACKNOWLEDGED = _CODES[Kind.UNACKNOWLEDGED]
BAD_CRC, STATS = _CODES[Kind.BAD_CRC], _CODES[Kind.STATS]
ONLINE, OFFLINE = _CODES[Kind.ONLINE], _CODES[Kind.OFFLINE]
NAMEPLATE_COLUMNS = ("name", "tags", "latitude", "longitude")  # a gateway's have a prefix
_SEED = secrets.randbits(63)  # so that nobody can choose ids that collide


def key_of(column: str) -> pl.Expr:
    """A hash of 53 bits, which a float holds exactly. Keys are never saved."""
    return (pl.col(column).hash(_SEED) // 2048).cast(pl.Float64)


def _nameplate_key(prefix: str) -> pl.Expr:
    """Changes with the name, the tags or a move of about 1 km. It is 0 where none is told."""
    name, tags, *place = (pl.col(prefix + column) for column in NAMEPLATE_COLUMNS)
    texts = (pl.when(text.is_not_null()).then(text.hash(_SEED) % 2**32) for text in (name, tags))
    return pl.sum_horizontal(*texts, *(degrees.round(2) for degrees in place))


_NUMBERS = ("time", "fcnt", "frequency_hz", "sf", "size_bytes", "rssi_dbm", "snr_db")
_FIELDS = {
    **{name: pl.col(name) for name in (*_NUMBERS, "battery_percent", "battery_v")},
    "heard": pl.col("heard"),
    "heard_ok": pl.col("heard_ok"),
    "kind": pl.col("kind").to_physical(),
    "device": key_of("device"),
    "address": key_of("address"),
    "gateway": key_of("gateway"),
    "device_plate": _nameplate_key(""),
    "gateway_plate": _nameplate_key("gateway_"),
    "dev_nonce": pl.col("dev_nonce"),
    "accepted": pl.col("accepted").fill_null(False),
    "battery_low": pl.col("battery_low"),
    "has_device": pl.col("device").ne("").fill_null(False),
    "has_gateway": pl.col("gateway").ne("").fill_null(False),
    "frames": pl.lit(0),  # the kernel's answer: for a new frame, 1 and the frames lost before it
}
_COLUMNS = [value.cast(pl.Float64).alias(name) for name, value in _FIELDS.items()]
ROW = record(**dict.fromkeys(_FIELDS, "f8"))


def as_rows(records: pl.DataFrame) -> Records:
    matrix = records.select(_COLUMNS).to_numpy(order="c", writable=True)
    return np.ascontiguousarray(matrix).view(ROW).ravel()
