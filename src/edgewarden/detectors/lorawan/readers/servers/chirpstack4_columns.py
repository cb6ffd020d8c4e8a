"""The plain uplinks in a large block of ChirpStack 4 lines, read column by column.

This gives what `chirpstack4.Integration` gives, three times as fast, and leaves it every line
that is anything else or in any way unusual.
"""

from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.readers import flattening as json
from edgewarden.detectors.lorawan.readers.battery import from_codec, is_of_use
from edgewarden.detectors.lorawan.readers.flattening import Flat, Floats, flatten
from edgewarden.detectors.lorawan.readers.servers.rows import UPLINK, Id
from edgewarden.detectors.lorawan.readers.standard import HEADER_BYTES, identifier, measured
from edgewarden.detectors.lorawan.records import SCHEMA

_PATHS = {
    "time": json.TIME,
    "deviceInfo": json.OBJECT,
    "deviceInfo.deviceName": json.TEXT,
    "deviceInfo.devEui": json.TEXT,
    "devAddr": json.TEXT,
    "fCnt": json.NUMBER,
    "fPort": json.NUMBER,
    "confirmed": json.BOOLEAN,
    "data": json.BASE64,
    "object": json.OPEN,
    "rxInfo": json.ITEMS,
    "rxInfo.gatewayId": json.TEXT,
    "rxInfo.nsTime": json.TIME,
    "rxInfo.rssi": json.NUMBER,
    "rxInfo.snr": json.NUMBER,
    "txInfo": json.OBJECT,
    "txInfo.frequency": json.NUMBER,
    "txInfo.modulation": json.OBJECT,
    "txInfo.modulation.lora": json.OBJECT,
    "txInfo.modulation.lora.bandwidth": json.NUMBER,
    "txInfo.modulation.lora.spreadingFactor": json.NUMBER,
}
_UPLINK = pl.Series([UPLINK], dtype=SCHEMA["kind"])
_NAMES = msgspec.json.Decoder(list[Id])


class Uplinks(NamedTuple):
    records: pl.DataFrame
    lines: NDArray[np.intp]  # of each record, from 0
    others: list[tuple[int, bytes]]  # the lines that were left


def read_uplinks(block: bytes, lines: int) -> Uplinks | None:
    """Read a block of whole lines, or nothing of it if one of its names is unfit."""
    flat = flatten(block, lines, _PATHS)
    try:
        names: list[Any] = _NAMES.decode(b'["' + b'","'.join(flat.names) + b'"]')
    except (msgspec.DecodeError, UnicodeError):
        return None

    ids = [identifier(name) for name in names]
    # The last place of these stands for a missing value.
    as_written, as_id = (pl.Series([*texts, None], dtype=pl.String) for texts in (names, ids))
    is_id = as_id.is_not_null().to_numpy()

    def places(codes: Floats) -> NDArray[np.uint32]:
        return np.fmin(codes, len(names)).astype(np.uint32)

    readings, simple = _readings(flat, names)
    taken = flat.plain & simple & (np.bincount(flat.item_lines, minlength=lines) > 0)
    taken &= is_id[places(flat.columns["deviceInfo.devEui"])]
    items = np.flatnonzero(taken[flat.item_lines])
    line = flat.item_lines[items]

    def column(path: str, omitted: float | None = None) -> Floats:
        values = flat.columns[path].take(items if path.startswith("rxInfo.") else line)
        return values if omitted is None else np.where(np.isnan(values), omitted, values)

    def text(path: str, spellings: pl.Series) -> pl.Series:
        return spellings[pl.Series(places(column(path)))]

    server_time = column("rxInfo.nsTime")[line.searchsorted(line)]  # of the first reception
    numbers = {
        "fcnt": column("fCnt", 0),
        "port": column("fPort", 0),
        "size_bytes": HEADER_BYTES + column("data", 0).astype(np.int64) * 3 // 4 * 1.0,
        "frequency_hz": column("txInfo.frequency"),
        "sf": column("txInfo.modulation.lora.spreadingFactor"),
        "bandwidth_hz": column("txInfo.modulation.lora.bandwidth"),
        "rssi_dbm": column("rxInfo.rssi"),
        "snr_db": column("rxInfo.snr", 0),
        **dict(zip(("battery_percent", "battery_v", "altitude_m"), readings[line].T, strict=True)),
    }
    times = np.where(np.isnan(server_time), column("time"), server_time)
    columns = {
        "time": pl.Series(times, nan_to_null=True),
        "kind": _UPLINK.new_from_index(0, len(line)),
        "device": text("deviceInfo.devEui", as_id),
        "name": text("deviceInfo.deviceName", as_written),
        "address": text("devAddr", as_id),
        "gateway": text("rxInfo.gatewayId", as_id),
        "confirmed": pl.Series(column("confirmed", 0) == 1),
        **{name: measured(name, pl.Series(v, nan_to_null=True)) for name, v in numbers.items()},
    }
    absent = {
        n: pl.Series([None], dtype=t).new_from_index(0, len(line))
        for n, t in SCHEMA.items()
        if n not in columns
    }
    records = pl.DataFrame({name: (columns | absent)[name] for name in SCHEMA})
    starts = np.concatenate([[0], flat.ends + 1])
    others = [(at, block[starts[at] : flat.ends[at]]) for at in np.flatnonzero(~taken).tolist()]
    return Uplinks(records, line, others)


def _readings(flat: Flat, names: list[str]) -> tuple[Floats, NDArray[np.bool_]]:
    """Each line's percent, volts and altitude, and whether its codec gave them as plain numbers."""
    readings = np.full((len(flat.ends), 3), np.nan)
    simple = np.ones(len(flat.ends), bool)
    keys = flat.open_values[:, 1].astype(np.int32)
    for key, code in sorted((key, code) for code, key in enumerate(names) if is_of_use(key)):
        found = flat.open_values.take(np.flatnonzero(keys == code), axis=0)
        lines = found[:, 0].astype(np.intp)
        simple[lines[np.isnan(found[:, 2])]] = False
        values, which = np.unique(found[:, 2], return_inverse=True)
        meanings = np.array([from_codec({key: value}) for value in values.tolist()], float)
        new = meanings.reshape(-1, 3)[which]
        readings[lines] = np.where(np.isnan(new), readings[lines], new)
    return readings, simple
