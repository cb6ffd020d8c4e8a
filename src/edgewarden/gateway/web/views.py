"""What the page shows, as JSON."""

import time
from typing import Any

import polars as pl
import polars.selectors as cs

from edgewarden.gateway.parts import Parts
from edgewarden.gateway.store import Stored

INCIDENTS_SHOWN = 500
DEVICES_SHOWN = 25


def state(parts: Parts, open_shown: int, closed_shown: int) -> dict[str, Any]:
    def bounded(count: int) -> int:
        return min(max(count, 0), INCIDENTS_SHOWN)

    store = parts.store
    return {
        "site": parts.site.name,
        "now": time.time(),
        "health": parts.health(),
        "tally": store.tally(),
        "open": [_incident(stored) for stored in store.open_incidents(bounded(open_shown))],
        "closed": [_incident(stored) for stored in store.closed_incidents(bounded(closed_shown))],
        "mutes": store.mutes(),
    }


def _incident(stored: Stored) -> dict[str, Any]:
    incident = stored.incident
    return incident.as_json() | {
        "feed": stored.feed,
        "site": stored.site,
        "mark": stored.mark,
        "muted": not stored.announced,
        "revision": stored.revision,
        "picture": "snapshot" if incident.snapshot else "chart" if incident.chart else None,
    }


def devices(parts: Parts, search: str, learning_only: bool) -> list[dict[str, Any]]:
    """For each feed, the most recently heard devices that match, and how many do."""
    listings = []
    for feed, lane in parts.judge.lanes.items():
        if not lane.admitted:
            continue
        with parts.judge.lock:
            table = lane.devices()
        found = table.lazy()
        if needle := search.strip().lower():
            found = found.filter(
                pl.any_horizontal(cs.string().str.to_lowercase().str.contains(needle, literal=True))
            )
        if learning_only:
            found = found.filter("learning")
        matching = found.collect()
        newest = matching.top_k(DEVICES_SHOWN, by="last_seen").sort(
            "last_seen", "device", descending=[True, False]
        )
        listings.append(
            {
                "feed": feed,
                "known": len(table),
                "learning": table["learning"].sum(),
                "matching": len(matching),
                "devices": newest.to_dicts(),
            }
        )
    return listings
