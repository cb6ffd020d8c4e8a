"""What the detectors found and what the operator decided, each change in one commit."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from edgewarden.errors import InputError
from edgewarden.gateway.config import TagSettings
from edgewarden.gateway.escalation import is_worse, with_tag_severity
from edgewarden.gateway.events import Event, with_title
from edgewarden.gateway.storage.counters import Counters
from edgewarden.gateway.storage.database import Database
from edgewarden.gateway.storage.incidents import (
    LABELS,
    Incidents,
    LogEntry,
    Mark,
    Query,
    StoredIncident,
)
from edgewarden.gateway.storage.mutes import ActiveMutes, Mutes
from edgewarden.gateway.storage.outbox import Outbox
from edgewarden.gateway.storage.schema import MIGRATIONS
from edgewarden.incidents import CALENDAR_FROM_S, Incident
from edgewarden.reports.change_log import milestones

FILE_NAME = "state.db"
# SQLite copies a blob twice on its way in, and a detector's state can be tens of megabytes.
PIECE_BYTES = 1024 * 1024
# An incident in which only the figures move is sent to files and brokers this often.
FIGURES_SENT_EVERY_S = 900.0
# An idle site writes seldom, to spare an SD card.
UPTIME_SAVED_EVERY_S = 600.0

_MARKED = {
    "": "The mark was cleared.",
    "acknowledged": "Acknowledged.",
    "confirmed": "Confirmed as real.",
    "false": "Marked as a false alarm.",
}
_LAPSED = "The mark no longer holds, since the incident got worse."


@dataclass(frozen=True)
class FeedIncident:
    """An incident as it now stands, and where it came from. `site` is empty for our own."""

    feed: str
    incident: Incident
    site: str = ""


class Store:
    def __init__(
        self, folder: Path, site: str = "", url: str = "", tag_rules: Sequence[TagSettings] = ()
    ) -> None:
        """Open `state.db`. Events carry the site's name, and a link under the page's `url`."""
        self.database = Database(folder / FILE_NAME, MIGRATIONS)
        self.counters = Counters(self.database)
        self.incidents = Incidents(self.database)
        self.mutes = Mutes(self.database, on_change=self.release_held)
        self.outbox = Outbox(self.database, self.counters)
        self.on_mark: list[Callable[[StoredIncident], None]] = []
        self._site, self._url, self._tag_rules = site, url, tag_rules
        self._applied_mutes: ActiveMutes | None = None

    def record(self, findings: Iterable[FeedIncident], judged: int | None = None) -> None:
        """Store findings and queue their alerts as one commit, with any journal entry reached."""
        with self.database.transaction():
            mutes = self.mutes.active()
            for finding in _first_and_last(list(findings)):
                incident = self._prepared(finding.incident)
                before = self.incidents.get(incident.id)
                if before is None or _supersedes(incident, before.incident):
                    self._revise(replace(finding, incident=incident), before, mutes)
            if judged is not None:
                self.counters["judged"] = judged
            self.counters.save_uptime()
            self.outbox.wake_outputs()

    def refresh(self, findings: Iterable[FeedIncident]) -> None:
        """Bring open incidents' figures up to date. Outputs hear of that only now and then."""
        with self.database.transaction():
            mutes = self.mutes.active()
            for finding in findings:
                incident = self._prepared(finding.incident)
                before = self.incidents.get(incident.id)
                if (
                    not before
                    or before.incident.end is not None
                    or _same(incident, before.incident)
                ):
                    continue
                is_due = self.counters.uptime_s - before.uptime_s >= FIGURES_SENT_EVERY_S
                if is_due or is_worse(incident, before.incident):
                    self._revise(replace(finding, incident=incident), before, mutes)
                else:
                    self.incidents.save(replace(before, incident=incident), before.incident)
            self.outbox.wake_outputs()

    def _prepared(self, incident: Incident) -> Incident:
        return with_tag_severity(with_title(incident), self._tag_rules)

    def _revise(
        self, finding: FeedIncident, before: StoredIncident | None, mutes: ActiveMutes
    ) -> None:
        incident, now = finding.incident, time.time()
        stored = replace(
            before or StoredIncident(finding.feed, finding.site, incident, seen_at=now),
            incident=incident,
            revision=before.revision + 1 if before else 1,
            changed_at=now,
            uptime_s=self.counters.uptime_s,
            muted=mutes.cover(incident, finding.site or finding.feed),
        )
        # A mark or a mute holds for what the person saw, so anything more is news.
        urgent = False
        if before and is_worse(incident, before.incident):
            urgent = bool(before.mark or before.muted)
            stored = replace(
                stored, worse_revision=stored.revision, mark="", marked_by="", marked_at=None
            )
            if before.mark in LABELS:
                self.incidents.keep_label(before)
        self.incidents.save(stored, past := before.incident if before else None)
        for at, kind, text in milestones(past, incident):
            is_dated = at >= CALENDAR_FROM_S
            self.incidents.log(incident.id, LogEntry(at if is_dated else now, kind, text))
        if before and before.mark and not stored.mark:
            self.incidents.log(incident.id, LogEntry(now, "lapsed", _LAPSED))
        self._post(stored, urgent=urgent)

    def _post(self, stored: StoredIncident, urgent: bool = False, flush: bool = False) -> None:
        incident = stored.incident
        url = self._url and f"{self._url}/incidents/{incident.id}"
        event = Event(
            "updated", stored.site or self._site, stored.revision, time.time(), incident, url
        )
        if (held := self.outbox.post(stored, event, urgent=urgent, flush=flush)) != stored.held:
            self.incidents.save(replace(stored, held=held), incident)

    def release_held(self, everything: bool = False) -> None:
        """Send what has outlasted its mute, and the updates that were held back and are due."""
        with self.database.transaction():
            mutes = self.mutes.active()
            for text in mutes.differences(self._applied_mutes):
                for stored in self.incidents.search(Query(open=True, text=text), limit=-1):
                    if (muted := mutes.cover(stored.incident, stored.origin)) != stored.muted:
                        changed = replace(stored, muted=muted, held=True)
                        self.incidents.save(changed, stored.incident)
            for stored in self.incidents.held():
                self._post(stored, flush=everything)
            self.outbox.wake_outputs()
        self._applied_mutes = mutes

    def mark(self, id: str, mark: Mark, by: str = "", revision: int | None = None) -> Mark | None:
        """Set an incident's mark, which lapses when the incident gets worse.

        Args:
            by: Who made the mark.
            revision: The one that they saw. If it has got worse since, the mark is refused.

        Returns:
            The mark that it had, or None if there is no such incident.
        """
        with self.database.transaction():
            if (before := self.incidents.get(id)) is None:
                return None
            if mark == before.mark:
                return mark
            if mark and revision is not None and revision < before.worse_revision:
                raise InputError("This incident got worse since you looked. Look again, then mark.")
            now = time.time()
            stored = replace(
                before, mark=mark, marked_by=by if mark else "", marked_at=now if mark else None
            )
            self.incidents.save(stored, before.incident)
            self.incidents.log(
                id, LogEntry(now, "marked" if mark else "unmarked", _MARKED[mark], by)
            )
        for listener in self.on_mark:
            listener(stored)
        return before.mark

    def expire(self, retention_s: float) -> None:
        """Delete what is older than this, by the time for which we have been running."""
        with self.database.transaction():
            cutoff_s = self.counters.uptime_s - retention_s
            self.incidents.expire(cutoff_s)
            self.outbox.expire(cutoff_s)
            self.mutes.expire()
            self.counters.save_uptime(unless_within_s=UPTIME_SAVED_EVERY_S)

    def checkpoint(self, states: Iterable[tuple[str, Sequence[bytes]]], entry: int) -> None:
        """Replace the saved state of these feeds, which covers the journal up to `entry`."""
        with self.database.transaction() as connection:
            for feed, parts in states:
                connection.execute("DELETE FROM checkpoints WHERE feed = ?", (feed,))
                for number, part in enumerate(memoryview(each) for each in parts):
                    starts = range(0, len(part) + 1, PIECE_BYTES)
                    pieces = ((feed, number, part[at : at + PIECE_BYTES]) for at in starts)
                    connection.executemany("INSERT INTO checkpoints VALUES (?, ?, ?)", pieces)
            self.counters["checkpoint"] = entry
            self.counters.save_uptime()

    def saved_state(self, feed: str) -> list[bytes]:
        parts: dict[int, list[bytes]] = {}
        query = "SELECT part, piece FROM checkpoints WHERE feed = ? ORDER BY rowid"
        for part, piece in self.database.rows(query, feed):
            parts.setdefault(part, []).append(piece)
        return [b"".join(pieces) for pieces in parts.values()]


def _first_and_last(findings: Sequence[FeedIncident]) -> list[FeedIncident]:
    """Of each incident in one commit: its first finding, its last while open, and its end."""
    first: dict[str, int] = {}
    last: dict[tuple[str, bool], int] = {}
    for place, finding in enumerate(findings):
        first.setdefault(finding.incident.id, place)
        last[finding.incident.id, finding.incident.end is None] = place
    return [findings[place] for place in sorted({*first.values(), *last.values()})]


def _same(incident: Incident, other: Incident) -> bool:
    """Compared as bytes, since a chart may hold NaN."""
    return msgspec.msgpack.encode(incident) == msgspec.msgpack.encode(other)


def _supersedes(incident: Incident, stored: Incident) -> bool:
    """An end is final. After a restart, a detector repeats figures that we have since refreshed."""
    if stored.end is not None or _same(incident, stored):
        return False
    is_older = (incident.as_of or 0) < (stored.as_of or 0) and incident.devices == stored.devices
    return incident.end is not None or not is_older or is_worse(incident, stored)
