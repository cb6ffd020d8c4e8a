"""The live devices and gateways, with their history, as the console's views take them."""

import math
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl

from edgewarden.detectors import describe
from edgewarden.detectors.display import Kind, Series
from edgewarden.gateway.components import Components
from edgewarden.gateway.pipelines.pipeline import Pipeline
from edgewarden.gateway.processor import REFRESH_S
from edgewarden.reports import history
from edgewarden.reports.fleet import Fleet, FleetQuery

# A table is used again for a second for each so many rows: no time to speak of for a small fleet,
# and a minute for the largest. So open pages take little of the processor's time.
ROWS_A_SECOND = 1_500
# A table of this many devices takes too long to make on request, and is kept ready.
LARGE_FLEET = REFRESH_S * ROWS_A_SECOND
PEERS = 7  # whose history is read for a median; all would take too long
LOCK_WAIT_S = 2.0  # for a busy or stuck processor, after which the last table has to do


class FeedTable(NamedTuple):
    feed: str
    fleet: Fleet
    series: list[Series]
    now: float  # on the feed's clock


def _read(pipeline: Pipeline, kind: Kind) -> FeedTable | None:
    if (rows := pipeline.devices() if kind == "device" else pipeline.gateways()).is_empty():
        return None
    noun, display = describe(pipeline.kind).noun(kind), pipeline.display
    rows = rows.with_columns(feed=pl.lit(pipeline.feed))
    series = [each for each in display.history if each.kind == kind]
    return FeedTable(
        pipeline.feed, Fleet(kind, noun, display.quantities(kind), rows), series, pipeline.now
    )


class Fleets:
    def __init__(self, components: Components) -> None:
        self._components = components
        self._cache: dict[tuple[str, Kind], FeedTable | None] = {}
        self._expires: dict[tuple[str, Kind], float] = {}
        self._lock = threading.Lock()

    def tables(self, kind: Kind, only_feed: str = "") -> Iterator[FeedTable]:
        """Raises TimeoutError if the processor is busy, and there is no earlier table."""
        for feed in self._components.processor.pipelines:
            if only_feed in ("", feed) and (table := self._table(feed, kind)):
                yield table

    def renew_large(self) -> None:
        """To be called every REFRESH_S."""
        for feed, pipeline in self._components.processor.pipelines.items():
            if pipeline.device_count > LARGE_FLEET:
                with self._lock:
                    self._renew(feed, "device")

    def _table(self, feed: str, kind: Kind) -> FeedTable | None:
        key = feed, kind
        with self._lock:
            if time.monotonic() >= self._expires.get(key, -math.inf):
                self._renew(feed, kind)
            if key not in self._cache:
                raise TimeoutError("The gateway is too busy to list its devices.")
            return self._cache[key]

    def _renew(self, feed: str, kind: Kind) -> None:
        processor, reuse_s = self._components.processor, LOCK_WAIT_S
        if processor.lock.acquire(timeout=LOCK_WAIT_S):
            try:
                self._cache.pop((feed, kind), None)  # before another takes as much memory
                table = self._cache[feed, kind] = _read(processor.pipelines[feed], kind)
                reuse_s = len(table.fleet) / ROWS_A_SECOND if table else 0.0
            finally:
                processor.lock.release()
        self._expires[feed, kind] = time.monotonic() + reuse_s

    def may_have_gateways(self) -> bool:
        return any(each.display.gateways for each in self._components.processor.pipelines.values())

    def id_called(self, kind: Kind, text: str, feed: str = "") -> str:
        """The id that a person means by this. What is not known here is taken as an id."""
        called = (id for each in self.tables(kind, feed) for _, id, _ in each.fleet.called(text))
        return next(called, text) if text else ""

    def listings(self, kind: Kind, query: FleetQuery) -> list[dict[str, Any]]:
        """For each feed, its counts and a page of those that match."""
        troubled = self._components.store.incidents.troubled(kind)
        listings = []
        for table in self.tables(kind, query.feed):
            listing = table.fleet.listing(query, troubled)
            if kind == "gateway":
                self._add_activity(table, listing["gateways"])
            listings.append({"feed": table.feed, "now": table.now} | listing)
        return listings

    def _add_activity(self, table: FeedTable, rows: list[dict[str, Any]]) -> None:
        for series in (each for each in table.series if not each.parts):
            since = table.now - history.ACTIVITY_BARS * series.step_s
            ids = [row["gateway"] for row in rows]
            rollups = self._components.history.read(table.feed, series, ids, since - series.step_s)
            activity = history.activity_json(series, rollups, table.now, series.step_s)
            unheard = {"values": [0] * history.ACTIVITY_BARS, "span_s": table.now - since}
            for row in rows:
                row["activity"] = activity.get(
                    row["gateway"], unheard if row["last_seen"] < since else None
                )

    def member(self, kind: Kind, text: str, feed: str) -> dict[str, Any] | None:
        """One device or gateway, by its id however typed or by its name."""
        found = [(each, id) for each in self.tables(kind) for _, id, _ in each.fleet.called(text)]
        wanted = [(table, id) for table, id in found if feed in ("", table.feed)]
        if not wanted:
            return None
        table, id = wanted[0]
        gateways = next(self.tables("gateway", table.feed), None)
        return {
            "id": id,
            "feed": table.feed,
            "now": table.now,
            "noun": table.fleet.noun,
            "quantities": table.fleet.quantities,
            "row": table.fleet.row(id, self._components.store.incidents.troubled(kind)),
            "can_retire": self._components.processor.pipelines[table.feed].can_retire,
            "history": list(self._history(table, id)),
            "gateway_names": gateways.fleet.names() if gateways else {},
            "also_in": [each.feed for each, same in found if same == id and each is not table],
        }

    def _history(self, table: FeedTable, id: str) -> Iterator[dict[str, Any]]:
        for series in table.series:
            ids = [*{id, *table.fleet.sample(PEERS)}] if series.peers else [id]
            rollups = self._components.history.read(table.feed, series, ids, -math.inf)
            shown = history.series_json(series, rollups, series.step_s)
            if own := shown.pop("members").get(id):
                yield shown | own
