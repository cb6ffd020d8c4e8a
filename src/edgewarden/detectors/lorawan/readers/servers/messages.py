"""What the servers' formats have in common, and the records that their messages make."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, starmap
from operator import attrgetter
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.readers import standard
from edgewarden.detectors.lorawan.readers.battery import from_codec
from edgewarden.detectors.lorawan.records import SCHEMA, Kind, join_tags
from edgewarden.tables.times import parse_times

MAX_ID_CHARACTERS = 256
APPLICATION_LIMITS = (
    "{} passes on only the frames that it accepts, so its uplinks cannot show repeated frames, "
    "replays, MIC failures or the joins of unknown devices."
)
GATEWAY_LIMITS = "Frames as a gateway reports them cannot show MIC failures or batteries."

Id = Annotated[str, msgspec.Meta(max_length=MAX_ID_CHARACTERS)] | None
Number = float | None
Coordinate = float | str | None  # odd text is no reason to lose the message
Time = Annotated[str, msgspec.Meta(max_length=64)] | float | None  # RFC 3339, or since the epoch


class UnfitError(ValueError):
    """A message is valid JSON of a known format, yet cannot be used."""


class JsonObject(msgspec.Struct, gc=False):
    """An object in a message. Decoded JSON has no cycles, so the collector need not track it."""


class Location(JsonObject):
    latitude: Coordinate = None
    longitude: Coordinate = None


class Reception(JsonObject):
    """The columns of the schema that differ from gateway to gateway."""

    gateway: Id = None
    rssi_dbm: Number = None
    snr_db: Number = None
    gateway_time: Time = None
    gateway_name: Id = None
    location: Location | None = None


class Record(JsonObject):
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
    dev_nonce: Number = None
    accepted: bool | None = None
    battery_low: bool | None = None
    tags: str | None = None
    location: Location | None = None
    receptions: Sequence[Reception] | None = None

    def add_readings(self, decoded: Any) -> None:
        """Take the battery and the altitude from what a payload codec decoded."""
        readings = from_codec(decoded)
        self.battery_percent, self.battery_v, self.battery_low, self.altitude_m = readings


class ServerEvent(JsonObject):
    """A whole message in one server's format."""

    limits: ClassVar[str] = ""  # what a log of these cannot show

    def records(self) -> Sequence[Record]:
        """May raise UnfitError."""
        raise NotImplementedError


def device_id(text: str | None) -> str:
    if device := standard.identifier(text):
        return device
    raise UnfitError("a message with no device id")


def tags_of(values: Mapping[str, Any]) -> str:
    return join_tags(f"{key}={value}" if value != "" else key for key, value in values.items())


def status_byte(level: Number) -> Number:
    """The percentage in a device's answer to a status request. 0 is mains, and 255 unknown."""
    return level / 2.54 if level and level < 255 else None


def refusal(reason: str) -> Kind | None:
    """The kind of record for a server's words on why it refused a join request."""
    if "nonce" in reason.lower():
        return Kind.NONCE_REUSE
    return Kind.MIC_FAILURE if re.search(r"(?i)(?<![a-z])mic", reason) else None


def raw_frame(time: Time, encoded: str) -> Record:
    """What the unencrypted header tells of a whole frame, given in base64."""
    frame = standard.from_base64(encoded)
    record = Record(time, Kind.OTHER, size_bytes=len(frame))
    code = frame[0] >> 5 if frame and not frame[0] & 0b11 else None  # major version 0 only
    if request := standard.join_request(frame):
        record.kind, (record.device, record.dev_nonce) = Kind.JOIN, request
    elif code in standard.UPLINK_CODES and len(frame) >= standard.HEADER_BYTES - 1:
        record.kind, record.confirmed = Kind.UPLINK, code == standard.CONFIRMED_UP
        record.device = record.address = frame[4:0:-1].hex()
        record.fcnt = int.from_bytes(frame[6:8], "little")
        port_at = 8 + (frame[5] & 0x0F)
        record.port = frame[port_at] if port_at < len(frame) - 4 else None
    return record


class RecordColumns:
    """Gathers records by column, so that each can be freed while the processor still caches it."""

    def __init__(self) -> None:
        self._shared = defaultdict[str, list[Any]](list)
        self._own = defaultdict[str, list[Any]](list)
        self._counts: list[int] = []

    def extend(self, records: Sequence[Record]) -> None:
        unheard = (Reception(),)
        receptions = [record.receptions or unheard for record in records]
        self._counts += map(len, receptions)
        _extend(self._shared, Record, records, "")
        _extend(self._own, Reception, list(chain.from_iterable(receptions)), "gateway_")

    def frame(self) -> tuple[pl.DataFrame, NDArray[np.intp]]:
        """A row for each reception, and the place of each row's record."""
        places = np.repeat(np.arange(len(self._counts)), self._counts)
        shared = pl.DataFrame(list(starmap(_column, self._shared.items())))
        rows = (shared if len(places) == len(shared) else shared[places]).to_dict()
        rows |= {name: _column(name, cells) for name, cells in self._own.items()}
        rows["snr_db"] = standard.without_stand_in_snr(rows["snr_db"], rows["sf"])
        rows["gateway_tags"] = _column("gateway_tags", [None] * len(places))
        return pl.DataFrame([rows[name] for name in SCHEMA]), places


def _extend(
    columns: dict[str, list[Any]], fields: type[JsonObject], parts: Sequence[Any], prefix: str
) -> None:
    for name in fields.__struct_fields__:
        if name in SCHEMA:
            columns[name] += map(attrgetter(name), parts)
    places = [part.location for part in parts]  # an unknown one is sent as 0, 0
    columns[prefix + "latitude"] += [at and (at.latitude or None) for at in places]
    columns[prefix + "longitude"] += [at and (at.longitude or None) for at in places]


def _column(name: str, cells: Sequence[Any]) -> pl.Series:
    dtype = SCHEMA[name]
    if not cells or (cells[0] is None and cells.count(None) == len(cells)):
        return pl.Series(name, dtype=dtype).clear(len(cells))
    if name in ("address", "gateway"):
        return pl.Series(name, list(map(standard.identifier, cells)), dtype)
    if name.endswith("time"):  # a column at once is five times as fast as each by itself
        return parse_times(pl.Series(name, cells, pl.String, strict=False))
    if dtype.is_numeric():
        return standard.measured(name, pl.Series(name, cells, pl.Float64, strict=False))
    return pl.Series(name, cells, pl.String if dtype == pl.Enum else dtype).cast(dtype)
