"""What people call devices or gateways, and where those are: the last that the records told."""

from typing import Any

import msgspec
import polars as pl

from edgewarden.detectors.lorawan.records import split_tags
from edgewarden.detectors.lorawan.stream.rows import NAMEPLATE_COLUMNS


class Nameplates(msgspec.Struct):
    """Each is keyed by slot."""

    names: dict[int, str] = {}
    tags: dict[int, str] = {}
    places: dict[int, tuple[float, float]] = {}  # latitude and longitude

    def read(self, slot: int, records: pl.DataFrame, row: int, prefix: str) -> None:
        """Take what one record tells. `prefix` is that of the columns to read."""
        told: list[Any] = [records.item(row, prefix + column) for column in NAMEPLATE_COLUMNS]
        name, tags, latitude, longitude = told
        if name:
            self.names[slot] = name
        if tags is not None:
            self.tags[slot] = tags
        if latitude is not None and longitude is not None:
            self.places[slot] = latitude, longitude

    def place(self, slot: int) -> str:
        """The tag `place`, or else the coordinates, or nothing."""
        tags = dict(tag.partition("=")[::2] for tag in split_tags(self.tags.get(slot)))
        where = self.places.get(slot)
        return tags.get("place") or ("{:.4f}, {:.4f}".format(*where) if where else "")

    def drop(self, slot: int) -> None:
        self.names.pop(slot, None)
        self.tags.pop(slot, None)
        self.places.pop(slot, None)
