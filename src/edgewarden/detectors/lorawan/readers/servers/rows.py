"""Records being gathered from messages, and what the servers' formats have in common."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
import polars as pl

from edgewarden.detectors.lorawan.readers.battery import NO_READINGS, Readings
from edgewarden.detectors.lorawan.readers.standard import Frame, identifier, measured
from edgewarden.detectors.lorawan.records import SCHEMA, Kind

MAX_ID_CHARACTERS = 256
UPLINK = Kind.UPLINK.value
WIDTH = len(SCHEMA)
FIRST_MILLISECOND = 1e11  # in 1973; as seconds, in the year 5138

Id = Annotated[str, msgspec.Meta(max_length=MAX_ID_CHARACTERS)] | None
Number = float | None
# Rows one after the other in one list, each in the order of SCHEMA. Slicing this into columns
# is several times faster than transposing tuples, and reading JSON is mostly this step.
Cells = list[Any]
Reception = tuple[str | None, Number, Number]  # gateway, RSSI, SNR
NO_RECEPTION: tuple[Reception] = ((None, None, None),)


class UnfitError(ValueError):
    """A message is valid JSON of a known format, yet cannot be used."""


class Part(msgspec.Struct, gc=False):
    """An object in a message. Decoded JSON has no cycles, so the collector need not track it."""


class Event(Part):
    """A whole message in one server's format."""

    def add_to(self, cells: Cells) -> None:
        """Append its records, if it makes any. May raise UnfitError."""
        raise NotImplementedError


def seconds(text: str | None) -> float | None:
    """Epoch seconds of an RFC 3339 time."""
    if not text:
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise UnfitError("a time that is not RFC 3339") from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def epoch_seconds(milliseconds: float) -> float:
    """Seconds of a time in milliseconds, unless a collector has already made it seconds."""
    return milliseconds / 1000 if milliseconds >= FIRST_MILLISECOND else milliseconds


def device_id(text: str | None) -> str:
    if device := identifier(text):
        return device
    raise UnfitError("a message with no device id")


def add_event(
    cells: Cells,
    time: Number,
    kind: Kind,
    device: str,
    name: str | None,
    *,
    address: str | None = None,
    readings: Readings = NO_READINGS,
) -> None:
    """Append something that the server tells about a device."""
    cells += (time, kind.value, device, name, identifier(address), *[None] * 10)
    cells += (*readings, None, None)


def add_frame(
    cells: Cells,
    time: Number,
    frame: Frame,
    channel: tuple[Number, Number, Number],  # frequency, spreading factor, bandwidth
    receptions: Iterable[Reception],
) -> None:
    """Append a frame as gateways report it, before any server has matched it to a device."""
    for gateway, rssi, snr in receptions:
        cells += (time, frame.kind.value, frame.device, None, frame.address, identifier(gateway))
        cells += (frame.fcnt, frame.port, frame.confirmed, frame.size_bytes, *channel, rssi, snr)
        cells += (*NO_READINGS, None, None)


def add_stats(cells: Cells, time: Number, gateway: Id, heard: Number, heard_ok: Number) -> None:
    cells += (time, Kind.STATS.value, None, None, None, identifier(gateway), *[None] * 12)
    cells += (heard, heard_ok)


def status_percent(level: Number, external: bool | None, unavailable: bool | None) -> Readings:
    """The battery of a status event, where 0 stands for "mains" and for "cannot tell"."""
    return (None if external or unavailable or not level else level), None, None


def to_frame(cells: Cells) -> pl.DataFrame:
    columns = []
    for position, (name, dtype) in enumerate(SCHEMA.items()):
        values = cells[position::WIDTH]
        if name != "time" and dtype.is_numeric():
            columns.append(measured(name, pl.Series(name, values, pl.Float64)))
        else:
            columns.append(
                pl.Series(name, values, pl.String if name == "kind" else dtype).cast(dtype)
            )
    return pl.DataFrame(columns)
