"""Events that wait to be delivered, queued in the same commit as the incident they tell of."""

import threading
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from edgewarden.gateway import limits
from edgewarden.gateway.events import Event, with_title
from edgewarden.gateway.storage.database import Database
from edgewarden.incidents import SEVERITIES, Incident, Severity


@dataclass(frozen=True)
class Subscription:
    output: str
    min_severity: Severity = "low"
    for_people: bool = False
    own_only: bool = False  # passing on other sites' events could make a loop
    wake: threading.Event = field(default_factory=threading.Event)

    def admits(self, incident: Incident | None) -> bool:
        rank = SEVERITIES.index
        return incident is not None and rank(incident.severity) >= rank(self.min_severity)


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.subscriptions: list[Subscription] = []

    def post(self, event: Event, past: Incident | None, *, relayed: bool, quiet: bool) -> None:
        """Queue an event for each output that wants it. `past` is the incident as last told."""
        incident = event.incident
        for subscription in self.subscriptions:
            if not subscription.admits(incident) or (relayed and subscription.own_only):
                continue
            known = subscription.admits(past)
            if subscription.for_people and (quiet or (known and not _is_news(incident, past))):
                continue
            first = event.event == "updated" and not known
            sent = replace(event, event="opened") if first else event
            self._database.write(
                "INSERT INTO outbox VALUES (NULL, ?, ?, ?, ?)",
                *(subscription.output, sent.event, sent.at, msgspec.msgpack.encode(sent)),
            )

    def wake_outputs(self) -> None:
        for subscription in self.subscriptions:
            self._trim(subscription.output)
            subscription.wake.set()

    def _trim(self, output: str) -> None:
        """At the limit the oldest updates go first, since a later event repeats what they say."""
        if (excess := self.waiting(output) - limits.OUTBOX_EVENTS) <= 0:
            return
        with self._database.transaction() as connection:
            connection.execute(
                "DELETE FROM outbox WHERE number IN (SELECT number FROM outbox WHERE output = ?"
                " ORDER BY kind != 'updated', number LIMIT ?)",
                (output, excess),
            )
            connection.execute(
                "INSERT INTO counters VALUES (?, ?)"
                " ON CONFLICT (name) DO UPDATE SET value = value + excluded.value",
                (f"dropped {output}", excess),
            )

    def waiting(self, output: str) -> int:
        return int(self._database.value("SELECT count(*) FROM outbox WHERE output = ?", output))

    def next_events(self, output: str, limit: int) -> list[tuple[int, Event]]:
        query = "SELECT number, body FROM outbox WHERE output = ? ORDER BY number LIMIT ?"
        rows = self._database.rows(query, output, limit)
        events = [(number, msgspec.msgpack.decode(body, type=Event)) for number, body in rows]
        return [(number, replace(one, incident=with_title(one.incident))) for number, one in events]

    def delivered(self, output: str, through: int) -> None:
        self._database.write("DELETE FROM outbox WHERE output = ? AND number <= ?", output, through)


def _is_news(incident: Incident, past: Incident | None) -> bool:
    """A person hears of an incident's end, or of its getting worse, and not of each update."""
    if past is None or incident.end is not None:
        return True
    return (incident.severity, incident.threat) != (past.severity, past.threat)
