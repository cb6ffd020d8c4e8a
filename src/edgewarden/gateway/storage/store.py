"""What the detectors found and what the operator decided: incidents, mutes and checkpoints."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from edgewarden.errors import InputError
from edgewarden.gateway import limits
from edgewarden.gateway.events import Event, Kind, with_title
from edgewarden.gateway.storage.database import Database
from edgewarden.gateway.storage.outbox import Outbox
from edgewarden.gateway.storage.schema import MIGRATIONS
from edgewarden.incidents import SEVERITIES, Incident

FILE_NAME = "state.db"
# SQLite copies a blob twice on its way in, and a detector's state can be tens of megabytes.
PIECE_BYTES = 1024 * 1024

Mark = Literal["", "acknowledged", "confirmed", "false"]
_COLUMNS = "feed, site, mark, announced, revision, seen_at, body"
_decode = msgspec.msgpack.Decoder(Incident).decode


@dataclass(frozen=True)
class Finding:
    """An incident as it now stands, and where it came from. `site` is empty for our own."""

    feed: str
    incident: Incident
    site: str = ""


@dataclass(frozen=True)
class Stored:
    feed: str
    site: str
    mark: Mark
    announced: bool  # false while it has been muted since it opened
    revision: int
    seen_at: float
    incident: Incident


class Mute(msgspec.Struct, frozen=True):
    id: int
    device: str  # empty for the whole site: a maintenance window
    start: float
    end: float
    reason: str
    origin: str  # one feed or other site, since mote ids repeat; empty for any


class Store:
    def __init__(self, folder: Path, site: str = "") -> None:
        self.database = Database(folder / FILE_NAME, MIGRATIONS)
        self.outbox = Outbox(self.database)
        self._site = site

    def counter(self, name: str) -> int:
        return self.database.value("SELECT value FROM counters WHERE name = ?", name) or 0

    def _set(self, name: str, value: int) -> None:
        self.database.write("REPLACE INTO counters VALUES (?, ?)", name, value)

    def record(self, findings: Iterable[Finding], judged: int) -> None:
        """Store what the journal gave up to entry `judged`, and queue its alerts, as one commit."""
        with self.database.transaction():
            for finding in findings:
                self._record(finding)
            self._set("judged", judged)
            self.outbox.wake_outputs()

    def _record(self, finding: Finding) -> None:
        incident, now = with_title(finding.incident), time.time()
        before = self.incident(incident.id)
        if before and before.incident.end is not None:
            return
        told = before is not None and before.announced
        muted = self._is_muted(incident, finding.site or finding.feed, now)
        body = msgspec.msgpack.encode(incident)  # compared as bytes, since a chart may hold NaN
        if before and msgspec.msgpack.encode(before.incident) == body and (told or muted):
            return
        revision = before.revision + 1 if before else 1
        mark = before.mark if before else ""
        self.database.write(
            "REPLACE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(incident.id, finding.feed, finding.site, incident.end is None),
            *(SEVERITIES.index(incident.severity), mark, told or not muted, revision),
            *(before.seen_at if before else now, now, body),
        )
        if told or not muted:
            kind: Kind = "closed" if incident.end is not None else "updated" if told else "opened"
            event = Event(kind, finding.site or self._site, revision, now, incident)
            past = before.incident if before and told else None
            self.outbox.post(event, past, relayed=bool(finding.site), quiet=muted or bool(mark))

    def _is_muted(self, incident: Incident, origin: str, now: float) -> bool:
        def muted(device: str) -> bool:
            clause = "device = ? AND origin IN ('', ?) AND ? BETWEEN start AND end"
            return bool(
                self.database.rows(f"SELECT 1 FROM mutes WHERE {clause}", device, origin, now)
            )

        if muted("") or muted(incident.subject):
            return True
        return bool(incident.devices) and all(map(muted, incident.devices))

    def _select(self, clause: str, *parameters: object) -> list[Stored]:
        rows = self.database.rows(f"SELECT {_COLUMNS} FROM incidents {clause}", *parameters)
        return [
            Stored(feed, site, mark, bool(told), revision, seen_at, with_title(_decode(body)))
            for feed, site, mark, told, revision, seen_at, body in rows
        ]

    def incident(self, id: str) -> Stored | None:
        return next(iter(self._select("WHERE id = ?", id)), None)

    def open_incidents(self, limit: int = -1) -> list[Stored]:
        """Those that nobody has looked at first, then the worst, then the newest."""
        order = "mark = '' AND announced DESC, severity DESC, seen_at DESC"
        return self._select(f"WHERE open = 1 ORDER BY {order} LIMIT ?", limit)

    def closed_incidents(self, limit: int = -1) -> list[Stored]:
        return self._select("WHERE open = 0 ORDER BY changed_at DESC LIMIT ?", limit)

    def labelled_incidents(self) -> list[Stored]:
        """Our own incidents that the operator called real or false."""
        return self._select("WHERE mark IN ('confirmed', 'false') AND site = '' ORDER BY seen_at")

    def tally(self) -> dict[str, int]:
        """How many incidents are open at each severity, and how many are closed."""
        rows = self.database.rows("SELECT open, severity, count(*) FROM incidents GROUP BY 1, 2")
        counts = dict.fromkeys((*SEVERITIES, "closed"), 0)
        for is_open, severity, count in rows:
            counts[SEVERITIES[severity] if is_open else "closed"] += count
        return counts

    def mark(self, id: str, mark: Mark) -> bool:
        return self.database.write("UPDATE incidents SET mark = ? WHERE id = ?", mark, id) > 0

    def mutes(self) -> list[Mute]:
        rows = self.database.rows("SELECT * FROM mutes WHERE end > ? ORDER BY start", time.time())
        return [Mute(*row) for row in rows]

    def mute(self, device: str, start: float, end: float, reason: str, origin: str = "") -> None:
        if self.database.value("SELECT count(*) FROM mutes") >= limits.MUTES:
            raise InputError(f"There are {limits.MUTES:,} mutes, the limit. Lift some first.")
        self.database.write(
            "INSERT INTO mutes VALUES (NULL, ?, ?, ?, ?, ?)", device, start, end, reason, origin
        )

    def unmute(self, id: int) -> bool:
        return self.database.write("DELETE FROM mutes WHERE id = ?", id) > 0

    def announce_unmuted(self) -> None:
        """Tell of the incidents that opened under a mute and have outlasted it."""
        # The middle term adds nothing but the use of the index `attention`.
        unannounced = "WHERE open = 1 AND (mark = '' AND announced) = 0 AND NOT announced"
        with self.database.transaction():
            for stored in self._select(unannounced):
                self._record(Finding(stored.feed, stored.incident, stored.site))
            self.outbox.wake_outputs()

    def expire(self, retention_s: float) -> None:
        """Delete old closed incidents. Those that are labels go last, and only for room."""
        now = time.time()
        label = "mark IN ('confirmed', 'false')"
        done = "(open = 0 OR site != '')"  # another site may never tell us of an end
        with self.database.transaction() as connection:
            connection.execute(
                f"DELETE FROM incidents WHERE {done} AND changed_at < ? AND NOT {label}",
                (now - retention_s,),
            )
            connection.execute(
                f"DELETE FROM incidents WHERE id IN (SELECT id FROM incidents WHERE {done}"
                f" ORDER BY {label} DESC, open DESC, changed_at DESC LIMIT -1 OFFSET ?)",
                (limits.KEPT_INCIDENTS,),
            )
            connection.execute("DELETE FROM mutes WHERE end < ?", (now,))
            connection.execute("DELETE FROM outbox WHERE at < ?", (now - retention_s,))

    def checkpoint(self, states: Iterable[tuple[str, Sequence[bytes]]], entry: int) -> None:
        """Replace the saved state of these feeds, which covers the journal up to `entry`."""
        with self.database.transaction() as connection:
            for feed, parts in states:
                connection.execute("DELETE FROM checkpoints WHERE feed = ?", (feed,))
                for number, part in enumerate(memoryview(each) for each in parts):
                    starts = range(0, len(part) + 1, PIECE_BYTES)
                    pieces = ((feed, number, part[at : at + PIECE_BYTES]) for at in starts)
                    connection.executemany("INSERT INTO checkpoints VALUES (?, ?, ?)", pieces)
            self._set("checkpoint", entry)

    def saved_state(self, feed: str) -> list[bytes]:
        parts: dict[int, list[bytes]] = {}
        query = "SELECT part, piece FROM checkpoints WHERE feed = ? ORDER BY rowid"
        for part, piece in self.database.rows(query, feed):
            parts.setdefault(part, []).append(piece)
        return [b"".join(pieces) for pieces in parts.values()]
