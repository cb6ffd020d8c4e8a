"""Finds what a person means to mute: a device or gateway by its id or name, or a tag."""

from collections.abc import Iterator

import polars as pl

from edgewarden.detectors import describe
from edgewarden.errors import InputError
from edgewarden.gateway.components import Components
from edgewarden.gateway.storage.incidents import Query, StoredIncident, search_key
from edgewarden.gateway.storage.mutes import Target, TargetKind

# Other sites' devices are known only from their incidents; this many are looked through.
INCIDENTS_SEARCHED = 200

_SCHEMA = pl.Schema({"id": pl.String(), "name": pl.String(), "tags": pl.List(pl.String)})


def find_target(components: Components, text: str, origin: str = "") -> Target:
    """The one thing that `text` names, in any feed or in `origin`. No text is the whole site."""
    text, incidents = text.strip(), components.store.incidents
    if origin and origin not in components.feeds and not incidents.count(Query(site=origin)):
        raise InputError(f"There is no feed or other site called {origin!r}.")
    if not text:
        return Target(origin=origin)
    by_id, by_name, by_tag = [], {}, []
    for where, kind, noun, table in _known(components, text):
        if origin not in {"", where}:
            continue
        keys = {_key(text), _key(text).removeprefix(noun)} - {""}  # as in "mote 3"
        for id, name, _ in table.filter(_keyed("id").is_in(list(keys))).iter_rows():
            by_id.append(Target(kind, id, name or "", origin))
        for id, name, _ in table.filter(_keyed("name") == _key(text)).iter_rows():
            by_name[where, id] = Target(kind, id, name, where)
        tags = table["tags"].explode().drop_nulls()
        by_tag += [
            Target("tag", tag, origin=origin)
            for tag in tags.filter(tags.str.to_lowercase() == text.lower()).head(1)
        ]
    if not by_id and len(by_name) > 1:
        ids = ", ".join(id for _, id in list(by_name)[:5])
        raise InputError(f"Several are called {text!r}. Give the id of one: {ids}.")
    if not (found := by_id or list(by_name.values()) or by_tag):
        raise InputError(f"No device, gateway or tag is called {text!r}, so nothing was muted.")
    return found[0]


def _key(text: str) -> str:
    return search_key(text).replace(" ", "")


def _keyed(column: str) -> pl.Expr:
    return pl.col(column).str.to_lowercase().str.replace_all("[-: ]", "")


def _known(
    components: Components, text: str
) -> Iterator[tuple[str, TargetKind, str, pl.DataFrame]]:
    """Tables of ids, names and tags, each with its origin, its kind and the word for one row."""
    processor = components.processor
    for feed, pipeline in processor.pipelines.items():
        with processor.lock:
            devices = pipeline.devices()
            gateways = pipeline.detector.gateways() if pipeline.detector else pl.DataFrame()
        yield feed, "device", describe(pipeline.kind).device_noun, _table(devices, "device")
        yield feed, "gateway", "gateway", _table(gateways, "gateway")
        # A camera's incidents are about its feed.
        yield feed, "device", "camera", pl.DataFrame([(feed, None, None)], _SCHEMA, orient="row")
    for query in (Query(device=text), Query(text=text)):
        for stored in components.store.incidents.search(query, INCIDENTS_SEARCHED):
            yield from _members(stored)


def _table(table: pl.DataFrame, id_column: str) -> pl.DataFrame:
    table = table.rename({id_column: "id"}, strict=False)
    return pl.concat([pl.DataFrame(schema=_SCHEMA), table], how="diagonal_relaxed").select(*_SCHEMA)


def _members(stored: StoredIncident) -> Iterator[tuple[str, TargetKind, str, pl.DataFrame]]:
    incident = stored.incident
    gateways = {*incident.gateways, *([incident.subject] if incident.scope == "gateway" else [])}
    kinds: dict[TargetKind, set[str]] = {
        "gateway": gateways,
        "device": {*incident.devices, incident.subject} - gateways,
    }
    for kind, ids in kinds.items():
        rows = [(id, incident.names.get(id), list(incident.tags.get(id, ()))) for id in ids]
        yield stored.origin, kind, kind, pl.DataFrame(rows, _SCHEMA, orient="row")
