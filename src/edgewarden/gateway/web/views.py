"""What the page shows, as JSON."""

import time
from typing import Annotated, Any

import polars as pl
import polars.selectors as cs
from msgspec import Meta, Struct

from edgewarden.gateway.components import Components
from edgewarden.gateway.storage.incidents import Query, StoredIncident

DEVICES_SHOWN = 15

Count = Annotated[int, Meta(ge=0, le=500)]


class Shown(Struct):
    """How many incidents the page wants."""

    open: Count = 20
    closed: Count = 10


class Search(Struct):
    search: Annotated[str, Meta(max_length=200)] = ""
    learning: bool = False


def state(parts: Components, shown: Shown) -> dict[str, Any]:
    store = parts.store
    return {
        "site": parts.site.name,
        "now": time.time(),
        "health": parts.health(),
        "tally": store.incidents.tally(),
        "open": [
            _incident(stored) for stored in store.incidents.search(Query(open=True), shown.open)
        ],
        "closed": [
            _incident(stored) for stored in store.incidents.search(Query(open=False), shown.closed)
        ],
        "mutes": store.mutes.current(),
    }


def _incident(stored: StoredIncident) -> dict[str, Any]:
    incident = stored.incident
    return incident.as_json() | {
        "feed": stored.feed,
        "site": stored.site,
        "mark": stored.mark,
        "muted": stored.muted,
        "revision": stored.revision,
        "picture": "snapshot" if incident.snapshot else "chart" if incident.chart else None,
    }


def devices(parts: Components, wanted: Search) -> list[dict[str, Any]]:
    """For each feed, the most recently heard devices that match, and how many do."""
    pattern = f"(?i){pl.escape_regex(wanted.search.strip())}"
    matches = pl.any_horizontal(cs.string().str.contains(pattern))
    matches &= pl.col("learning") | (not wanted.learning)
    listings = []
    for feed, pipeline in parts.processor.pipelines.items():
        if not pipeline.device_count:
            continue
        with parts.processor.lock:  # which also keeps to one copy of a large table at a time
            table = pipeline.devices()
            # Only row numbers are filtered and sorted, to spare further copies.
            rows = table.select(matches.fill_null(False)).to_series().arg_true()
            newest = table["last_seen"].gather(rows).arg_sort(descending=True, nulls_last=True)
            listings.append(
                {
                    "feed": feed,
                    "known": len(table),
                    "learning": table["learning"].sum(),
                    "matching": len(rows),
                    "devices": table[rows.gather(newest[:DEVICES_SHOWN])].to_dicts(),
                }
            )
            del table
    return listings
