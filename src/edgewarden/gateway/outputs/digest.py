"""The daily message that carries what was not worth waking anyone for."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta

import polars as pl

from edgewarden.gateway.config import Site
from edgewarden.gateway.outputs.formats import listed
from edgewarden.gateway.outputs.output import RunningSite
from edgewarden.gateway.storage.incidents import Query, StoredIncident
from edgewarden.gateway.storage.outbox import Subscription
from edgewarden.incidents import CALENDAR_FROM_S, format_duration
from edgewarden.text import counted

DAY_S = 86_400.0
LINES_PER_SECTION = 10


class Digest:
    def __init__(
        self, time_of_day: str, subscription: Subscription, site: Site, running: RunningSite
    ) -> None:
        due = datetime.strptime(time_of_day, "%H:%M")
        self._after_midnight = timedelta(hours=due.hour, minutes=due.minute)
        self._subscription, self._site = subscription, site
        self._store, self._device_tables = running.store, running.device_tables
        # The day of the last digest, and how far into the change log it reached.
        self._keys = [f"digest {what} {subscription.output}" for what in ("day", "change")]
        self._day, self._change = (self._store.counters[key] for key in self._keys)

    def send_if_due(self, send: Callable[[str, list[str]], None]) -> None:
        """One that fell due while we were down goes late, and the first waits for its hour."""
        now = time.time()
        day = (datetime.fromtimestamp(now, self._site.zone) - self._after_midnight).toordinal()
        if day == self._day or now < CALENDAR_FROM_S:
            return
        if day > self._day:  # a clock that is set back brings no second digest
            change = self._store.incidents.last_change()
            if self._day:
                send(*self._compose(self._change))
            self._change = change
        self._day = day  # first, so that a full disk does not make us send again
        with self._store.database.transaction():
            for key, value in zip(self._keys, (self._day, self._change), strict=True):
                self._store.counters[key] = value

    def _compose(self, since_change: int) -> tuple[str, list[str]]:
        incidents = self._store.incidents
        still_open = self._lines(incidents.search(Query(open=True), limit=-1))
        ended = self._lines(incidents.ended_after(since_change))
        lines = [*_section("Open", still_open), *_section("Ended", ended)]
        for feed, table in self._device_tables():
            if len(table) and self._subscription.reads(feed):
                lines += _fleet(feed, self._tagged(table))
        counts = f"{len(still_open):,} open, {len(ended):,} ended"
        return f"[{self._site.name}] Daily digest: {counts}", lines or ["Nothing to report."]

    def _lines(self, incidents: Sequence[StoredIncident]) -> list[str]:
        return [
            _line(stored)
            for stored in incidents
            if stored.mark != "false" and self._subscription.selects(stored)
        ]

    def _tagged(self, table: pl.DataFrame) -> pl.DataFrame:
        if not (wanted := [tag.lower() for tag in self._subscription.tags]):
            return table
        if "tags" not in table:
            return table.clear()
        is_wanted = pl.element().str.to_lowercase().is_in(wanted)
        return table.filter(pl.col("tags").list.eval(is_wanted).list.any())


def _line(stored: StoredIncident) -> str:
    incident = stored.incident
    notes = [incident.severity, stored.site, stored.mark, "muted" * stored.muted]
    if incident.end is not None:
        notes.append(f"lasted {format_duration(incident.end - incident.start)}")
    return f"{incident.title} ({', '.join(filter(None, notes))})"


def _section(heading: str, lines: Sequence[str]) -> list[str]:
    if not lines:
        return []
    unlisted = len(lines) - LINES_PER_SECTION
    rest = [f"and {unlisted:,} more"] if unlisted > 0 else []
    return [f"{heading}:", *(f"- {line}" for line in [*lines[:LINES_PER_SECTION], *rest]), ""]


def _fleet(feed: str, table: pl.DataFrame) -> Iterator[str]:
    """Days are counted back from the latest record, since motes have no calendar."""
    if table.is_empty():
        return
    name = pl.coalesce(pl.col("name").replace("", None), "device") if "name" in table else "device"
    table = table.with_columns(shown=name)
    latest = pl.col("last_seen").max()
    groups = {"Lost, unheard for a day": (latest - pl.col("last_seen")) // DAY_S == 1}
    if "first_seen" in table:
        groups["New"] = latest - pl.col("first_seen") < DAY_S
    lines = [
        f"{heading}: {listed(names.to_list())}"
        for heading, is_member in groups.items()
        if len(names := table.filter(is_member)["shown"])
    ]
    if "warning" in table:
        warned = table.drop_nulls("warning").group_by("warning", maintain_order=True).agg("shown")
        lines += [f"{listed(names)}: {warning}" for warning, names in warned.iter_rows()]
    heading = f"Feed {feed} has {counted(len(table), 'device')}"
    yield from _section(heading, lines) or [f"{heading}.", ""]
