"""What the servers' formats have in common, and the records that their messages make."""

import base64
from collections.abc import Sequence
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.readers import standard
from edgewarden.detectors.lorawan.records import SCHEMA, Kind
from edgewarden.tables.times import parse_times

MAX_ID_CHARACTERS = 256
JOIN_REQUEST_BYTES = 23

Id = Annotated[str, msgspec.Meta(max_length=MAX_ID_CHARACTERS)] | None
Number = float | None
Time = Annotated[str, msgspec.Meta(max_length=64)] | float | None  # RFC 3339, or since the epoch


class UnfitError(ValueError):
    """A message is valid JSON of a known format, yet cannot be used."""


class Part(msgspec.Struct, gc=False):
    """An object in a message. Decoded JSON has no cycles, so the collector need not track it."""


class Reception(Part):
    """The columns of the schema that differ from gateway to gateway."""

    gateway: Id = None
    rssi_dbm: Number = None
    snr_db: Number = None


class Record(Part):
    """The other columns. It becomes one row for each reception."""

    time: Time
    kind: Kind
    device: str | None = None
    name: str | None = None
    address: str | None = None
    fcnt: Number = None
    port: Number = None
    confirmed: bool | None = None
    size_bytes: Number = None
    frequency_hz: Number = None
    sf: Number = None
    bandwidth_hz: Number = None
    battery_percent: Number = None
    battery_v: Number = None
    altitude_m: Number = None
    heard: Number = None
    heard_ok: Number = None
    receptions: Sequence[Reception] | None = None


class Event(Part):
    """A whole message in one server's format."""

    def records(self) -> Sequence[Record]:
        """May raise UnfitError."""
        raise NotImplementedError


def device_id(text: str | None) -> str:
    if device := standard.identifier(text):
        return device
    raise UnfitError("a message with no device id")


def status_percent(level: Number, external: bool | None, unavailable: bool | None) -> Number:
    """The battery of a status event, where 0 stands for "mains" and for "cannot tell"."""
    return None if external or unavailable or not level else level


def raw_frame(time: Time, encoded: str) -> Record:
    """What the unencrypted header tells of a whole frame, given in base64."""
    frame = base64.b64decode(encoded.rstrip("=") + "==", altchars=b"-_")
    record = Record(time, Kind.OTHER, size_bytes=len(frame))
    code = frame[0] >> 5 if frame and not frame[0] & 0b11 else None  # major version 0 only
    if code == 0 and len(frame) == JOIN_REQUEST_BYTES:
        record.kind, record.device = Kind.JOIN, frame[16:8:-1].hex()
    elif code in standard.UPLINK_CODES and len(frame) >= standard.HEADER_BYTES - 1:
        record.kind, record.confirmed = Kind.UPLINK, code == standard.CONFIRMED_UP
        record.device = record.address = frame[4:0:-1].hex()
        record.fcnt = int.from_bytes(frame[6:8], "little")
        port_at = 8 + (frame[5] & 0x0F)
        record.port = frame[port_at] if port_at < len(frame) - 4 else None
    return record


def to_frame(records: Sequence[Record]) -> tuple[pl.DataFrame, NDArray[np.intp]]:
    """A row for each reception, and the place of each row's record."""
    unheard = (Reception(),)
    receptions = [record.receptions or unheard for record in records]
    places = np.repeat(np.arange(len(records)), list(map(len, receptions)))
    shared = _columns(Record, records)
    own = _columns(Reception, list(chain.from_iterable(receptions)))
    rows = shared if len(places) == len(records) else shared[places]
    return rows.hstack(own)[SCHEMA.names()], places


def _columns(fields: type[Part], parts: Sequence[Part]) -> pl.DataFrame:
    names = [name for name in fields.__struct_fields__ if name in SCHEMA]
    cells = list(zip(*map(msgspec.structs.astuple, parts), strict=False)) or [()] * len(names)
    return pl.DataFrame(list(map(_column, names, cells)))


def _column(name: str, cells: Sequence[Any]) -> pl.Series:
    dtype = SCHEMA[name]
    if not cells or (cells[0] is None and cells.count(None) == len(cells)):
        return pl.Series(name, dtype=dtype).clear(len(cells))
    if name in ("address", "gateway"):
        return pl.Series(name, list(map(standard.identifier, cells)), dtype)
    if name == "time":  # a column at once is five times as fast as each by itself
        return parse_times(pl.Series(name, cells, pl.String, strict=False))
    if dtype.is_numeric():
        return standard.measured(name, pl.Series(name, cells, pl.Float64))
    return pl.Series(name, cells, pl.String if dtype == pl.Enum else dtype).cast(dtype)
