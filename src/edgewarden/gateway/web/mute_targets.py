"""Finds what a person means to mute: a device or gateway by its id or name, or a tag."""

from collections.abc import Iterator
from typing import get_args

import polars as pl

from edgewarden.detectors.display import Kind
from edgewarden.errors import InputError
from edgewarden.gateway.components import Components
from edgewarden.gateway.storage.incidents import Incidents, Query
from edgewarden.gateway.storage.mutes import Target
from edgewarden.gateway.web.fleets import Fleets
from edgewarden.reports.fleet import Fleet, compact

# Other sites' devices are known only from their incidents; this many are looked through.
INCIDENTS_SEARCHED = 200


def find_target(components: Components, fleets: Fleets, text: str, origin: str = "") -> Target:
    """The one thing that `text` names, in any feed or in `origin`. No text is the whole site."""
    text, incidents = text.strip(), components.store.incidents
    if origin and origin not in components.feeds and not incidents.count(Query(site=origin)):
        raise InputError(f"There is no feed or other site called {origin!r}.")
    if not text:
        return Target(origin=origin)
    live = [table.fleet for kind in get_args(Kind) for table in fleets.tables(kind, origin)]
    known = [*live, *_in_incidents(incidents, text, origin)]
    by_name = {}
    for fleet in known:
        for feed, id, name in fleet.called(text):
            if compact(name or "") != compact(text) or compact(id) == compact(text):
                return Target(fleet.kind, id, name or "", origin)
            by_name[feed, id] = Target(fleet.kind, id, name or "", feed)
    if len(by_name) > 1:
        ids = ", ".join(id for _, id in list(by_name)[:5])
        raise InputError(f"Several are called {text!r}. Give the id of one: {ids}.")
    if by_name:
        return by_name.popitem()[1]
    if any(fleet.has_tag(text) for fleet in known):
        return Target("tag", text, origin=origin)
    raise InputError(f"No device, gateway or tag is called {text!r}, so nothing was muted.")


def _in_incidents(incidents: Incidents, text: str, origin: str) -> Iterator[Fleet]:
    found = [
        stored
        for query in (Query(device=text), Query(text=text))
        for stored in incidents.search(query, INCIDENTS_SEARCHED)
        if origin in ("", stored.origin)
    ]
    for kind in get_args(Kind):
        rows = [
            (each.origin, id, each.incident.names.get(id), list(each.incident.tags.get(id, ())))
            for each in found
            for id in each.incident.members(kind)
        ]
        schema = dict.fromkeys(("feed", kind, "name"), pl.String()) | {"tags": pl.List(pl.String)}
        yield Fleet(kind, kind, (), pl.DataFrame(rows, schema, orient="row"))
