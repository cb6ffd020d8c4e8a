"""Events that wait to be delivered, queued in the same commit as the incident they tell of."""

import threading
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from edgewarden.gateway import limits
from edgewarden.gateway.escalation import Extent, has_escalated, rank, tags_of
from edgewarden.gateway.events import OWN_THREATS, Event, Kind, with_title
from edgewarden.gateway.storage.counters import Counters
from edgewarden.gateway.storage.database import Database
from edgewarden.gateway.storage.incidents import StoredIncident
from edgewarden.incidents import Severity

# Each update lists every device, so a large incident's updates are spaced to this rate.
LISTED_DEVICES_PER_S = 100


@dataclass(frozen=True)
class Subscription:
    """Which incidents an output wants. An empty list allows any."""

    output: str
    min_severity: Severity = "low"
    threats: tuple[str, ...] = ()
    feeds: tuple[str, ...] = ()  # or other sites
    tags: tuple[str, ...] = ()
    for_people: bool = False
    own_only: bool = False  # passing on other sites' events could make a loop
    wake: threading.Event = field(default_factory=threading.Event)

    def admits(self, stored: StoredIncident) -> bool:
        return rank(stored.incident.severity) >= rank(self.min_severity) and self.selects(stored)

    def selects(self, stored: StoredIncident) -> bool:
        """Whether the incident is this output's business, whatever its severity."""
        incident = stored.incident
        if incident.scope == "output" and not stored.site:
            return incident.subject != self.output
        if stored.site and self.own_only:
            return False
        if stored.feed and not self.reads(stored.feed, stored.site):
            return False
        # A fault of Edgewarden's own can hide any threat to any device.
        return incident.threat in OWN_THREATS or (
            (not self.threats or incident.threat in self.threats)
            and (not self.tags or any(tag.lower() in tags_of(incident) for tag in self.tags))
        )

    def reads(self, *origins: str) -> bool:
        return not self.feeds or any(origin in self.feeds for origin in origins)


@dataclass(frozen=True)
class _Told:
    """What an output last heard of an open incident."""

    revision: int
    uptime_s: float
    extent: Extent


class Outbox:
    def __init__(self, database: Database, counters: Counters) -> None:
        self._database, self._counters = database, counters
        self.subscriptions: list[Subscription] = []

    def post(self, stored: StoredIncident, event: Event, *, urgent: bool, flush: bool) -> bool:
        """Queue an incident's revision for each output to which it is news.

        Args:
            urgent: People hear of it even if it has not escalated.
            flush: No update is held back.

        Returns:
            Whether an update was held back, and must be posted again later.
        """
        incident, told, held = stored.incident, self._told(stored.incident.id), False
        for subscription in self.subscriptions:
            # An output that has heard of an incident follows it to its end.
            if subscription.output not in told and not subscription.admits(stored):
                continue
            past = told.get(subscription.output) or told.get("")
            if not _is_news(stored, past, subscription.for_people):
                continue
            if (
                past
                and incident.end is None
                and not (urgent or has_escalated(incident, past.extent))
            ):
                if subscription.for_people:
                    continue
                due_s = past.uptime_s + len(incident.devices) // LISTED_DEVICES_PER_S
                if not flush and self._counters.uptime_s < due_s:
                    held = True
                    continue
            kind: Kind = "closed" if incident.end is not None else "updated" if past else "opened"
            self._queue(subscription.output, replace(event, event=kind))
        if incident.end is not None:
            self._database.write("DELETE FROM told WHERE incident = ?", incident.id)
        return held

    def _told(self, id: str) -> dict[str, _Told]:
        query = "SELECT output, revision, uptime_s, body FROM told WHERE incident = ?"
        return {
            output: _Told(revision, uptime_s, msgspec.msgpack.decode(body, type=Extent))
            for output, revision, uptime_s, body in self._database.rows(query, id)
        }

    def _queue(self, output: str, event: Event) -> None:
        incident, uptime_s, encode = event.incident, self._counters.uptime_s, msgspec.msgpack.encode
        self._database.write(
            "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?, ?)",
            *(output, event.event, event.at, encode(event), uptime_s),
        )
        extent = Extent(incident.threat, incident.severity, incident.devices)
        self._database.write(
            "REPLACE INTO told VALUES (?, ?, ?, ?, ?)",
            *(incident.id, output, event.revision, int(uptime_s), encode(extent)),
        )

    def wake_outputs(self) -> None:
        for subscription in self.subscriptions:
            # At the limit the oldest updates go first, since a later event repeats what they say.
            if (excess := self.waiting(subscription.output) - limits.OUTBOX_EVENTS) > 0:
                self._drop(
                    subscription.output, "ORDER BY kind != 'updated', number LIMIT ?", excess
                )
            subscription.wake.set()

    def expire(self, before_uptime_s: float) -> None:
        oldest = "SELECT uptime_s FROM outbox ORDER BY number LIMIT 1"
        if any(uptime_s < before_uptime_s for (uptime_s,) in self._database.rows(oldest)):
            for (output,) in self._database.rows("SELECT DISTINCT output FROM outbox"):
                self._drop(output, "AND uptime_s < ?", before_uptime_s)

    def _drop(self, output: str, clause: str, parameter: float) -> None:
        chosen = f"SELECT number FROM outbox WHERE output = ? {clause}"
        with self._database.transaction():
            count = self._database.write(
                f"DELETE FROM outbox WHERE number IN ({chosen})", output, parameter
            )
            self._counters.add(f"dropped {output}", count)

    def waiting(self, output: str) -> int:
        return int(self._database.value("SELECT count(*) FROM outbox WHERE output = ?", output))

    def next_events(self, output: str, limit: int) -> list[tuple[int, Event]]:
        query = "SELECT number, body FROM outbox WHERE output = ? ORDER BY number LIMIT ?"
        rows = self._database.rows(query, output, limit)
        events = [(number, msgspec.msgpack.decode(body, type=Event)) for number, body in rows]
        return [(number, replace(one, incident=with_title(one.incident))) for number, one in events]

    def delivered(self, output: str, through: int) -> None:
        self._database.write("DELETE FROM outbox WHERE output = ? AND number <= ?", output, through)


def _is_news(stored: StoredIncident, past: _Told | None, for_people: bool) -> bool:
    if for_people and (stored.muted or stored.mark):
        return False
    # A machine that heard an incident open must hear it close, muted or not.
    return past.revision < stored.revision if past else not stored.muted
