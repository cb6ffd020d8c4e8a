"""A site's own table of names, tags and places, which add to and override the server's."""

from pathlib import Path

import polars as pl

from edgewarden.detectors.lorawan.readers.standard import identifier, measured
from edgewarden.errors import InputError
from edgewarden.sources import Intake, find_sources
from edgewarden.tables import LINE, Column, read_table, translate

_COLUMNS = (
    Column("id", "text", ("dev eui", "device eui", "eui", "device id", "device", "id", "dev addr")),
    Column("gateway", "text", ("gateway id", "gateway eui")),
    Column("name", "text", ("name", "device name", "gateway name", "label")),
    Column("tags", "text", ("tags", "tag")),
    Column("place", "text", ("place", "location")),
    Column("latitude", aliases=("lat",)),
    Column("longitude", aliases=("lon", "lng", "long")),
)


class NameTable:
    """A row for each device or gateway, under its id or the server's name for it.

    An empty cell leaves what the server tells.
    """

    def __init__(self, path: str | Path, intake: Intake) -> None:
        rows = read_table(find_sources(path)[0], _COLUMNS, intake, renamed={})
        ids = translate(rows["id"].fill_null(rows["gateway"]), identifier)
        if not ids.count():
            raise InputError(f"{path} names no device or gateway. Give it a column called id.")
        for line in rows.filter(ids.is_null())[LINE]:
            intake.skip("names with no id", f"{path} line {line}")
        # People part tags with commas as often as with semicolons.
        tags = pl.col("tags").str.replace_all(",", ";")
        place = "place=" + pl.col("place").str.replace_all(";", ",")
        self._rows = rows.select(
            "name",
            measured("latitude", rows["latitude"]),
            measured("longitude", rows["longitude"]),
            tags=pl.concat_str(tags, place, separator="; ", ignore_nulls=True).replace("", None),
        )
        self._places = {name: place for place, name in enumerate(ids)}

    def apply(self, records: pl.DataFrame) -> pl.DataFrame:
        for ids, prefix in (("device", ""), ("gateway", "gateway_")):
            places = translate(records[ids], self._places.get, pl.UInt32)
            by_name = translate(records[prefix + "name"], self._places.get, pl.UInt32)
            places = places.fill_null(by_name)
            if places.count():
                own = self._rows.select(pl.all().gather(places).name.prefix(prefix))
                both = records[tags := prefix + "tags"] + "; " + own[tags]
                own = own.with_columns(both.fill_null(own[tags]))
                records = records.with_columns(c.fill_null(records[c.name]) for c in own)
        return records
