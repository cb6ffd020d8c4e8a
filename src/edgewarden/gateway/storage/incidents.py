"""The stored incidents: finding them, and keeping each with its index and its change log."""

from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from edgewarden.detectors.display import Kind
from edgewarden.gateway import limits
from edgewarden.gateway.events import with_title
from edgewarden.gateway.storage.database import Database
from edgewarden.incidents import CALENDAR_FROM_S, SEVERITIES, Incident, Severity

Mark = Literal["", "acknowledged", "confirmed", "false"]
LABELS = ("confirmed", "false")
ChangeKind = Literal["opened", "worse", "closed", "marked", "unmarked", "lapsed"]

_IS_LABEL = f"(mark IN {LABELS} OR id IN (SELECT incident FROM lapsed_labels))"
# What calls for attention first. Of the marks, only False alarm moves an incident.
_ORDER = """open DESC, open AND (mark = 'false' OR muted), open * severity DESC,
    open * victims DESC, CASE WHEN open THEN seen_at ELSE changed_at END DESC, id"""
_decode = msgspec.msgpack.Decoder(Incident).decode


@dataclass(frozen=True)
class StoredIncident:
    """The fields but `incident` are the table's columns. Times are the wall clock's."""

    feed: str
    site: str  # empty for our own
    incident: Incident
    seen_at: float
    changed_at: float = 0.0
    uptime_s: float = 0.0  # at the last change
    revision: int = 1
    worse_revision: int = 0  # the last at which it got worse
    muted: bool = False
    held: bool = False  # an output may have yet to be sent this revision
    mark: Mark = ""
    marked_by: str = ""
    marked_at: float | None = None

    @property
    def origin(self) -> str:
        """Where its devices' ids are unique."""
        return self.site or self.feed


_COLUMNS = [field.name for field in fields(StoredIncident) if field.name != "incident"]


@dataclass(frozen=True)
class LogEntry:
    at: float
    kind: ChangeKind
    text: str
    by: str = ""


class AlarmCount(NamedTuple):
    feed: str
    gateway: str
    threat: str
    severity: Severity
    incidents: int


@dataclass(frozen=True, kw_only=True)
class Query:
    """What an incident must match. An empty field matches any."""

    text: str = ""  # each word, in any case, and with or without dashes and colons
    open: bool | None = None
    threat: str = ""
    severity: Severity | Literal[""] = ""
    device: str = ""
    gateway: str = ""
    feed: str = ""
    site: str = ""
    mark: Mark | None = None
    since: float | None = None
    until: float | None = None

    def where(self) -> tuple[str, list[Any]]:
        member = "id IN (SELECT incident FROM members WHERE kind = '{}' AND members.id = ?)"
        terms = [
            ("open = ?", self.open),
            ("threat = ?", self.threat or None),
            ("severity = ?", SEVERITIES.index(self.severity) if self.severity else None),
            (member.format("device"), self.device or None),
            (member.format("gateway"), self.gateway or None),
            ("feed = ?", self.feed or None),
            ("site = ?", self.site or None),
            ("mark = ?", self.mark),
            ("(open OR end >= ?)", self.since),
            ("start <= ?", self.until),
            *(("instr(words, ?)", word) for word in search_key(self.text).split()),
        ]
        given = [(term, value) for term, value in terms if value is not None]
        return " AND ".join(term for term, _ in given) or "1", [value for _, value in given]


def search_key(text: str) -> str:
    """The same for an id or a name however it is typed."""
    return text.lower().replace("-", "").replace(":", "")


class Incidents:
    def __init__(self, database: Database) -> None:
        self._database = database
        if unindexed := self._select("WHERE words IS NULL"):
            with database.transaction():
                for stored in unindexed:
                    self.save(stored, None)

    def get(self, id: str) -> StoredIncident | None:
        return next(iter(self._select("WHERE id = ?", id)), None)

    def search(self, query: Query, limit: int = 20, offset: int = 0) -> list[StoredIncident]:
        """A page of incidents: the open ones, worst first, and then the latest to end.

        A `limit` of -1 gives all.
        """
        where, values = query.where()
        page = f"SELECT id FROM incidents WHERE {where} ORDER BY {_ORDER} LIMIT ? OFFSET ?"
        return self._select(f"WHERE id IN ({page}) ORDER BY {_ORDER}", *values, limit, offset)

    def count(self, query: Query) -> int:
        where, values = query.where()
        return int(self._database.value(f"SELECT count(*) FROM incidents WHERE {where}", *values))

    def held(self) -> list[StoredIncident]:
        return self._select("WHERE open = 1 AND held")

    def tally(self) -> dict[str, int]:
        """How many are open at each severity, less false alarms, and how many are closed."""
        counts = dict.fromkeys((*SEVERITIES, "closed"), 0)
        for is_open, severity, count in self._database.rows(
            "SELECT open, severity, count(*) FROM incidents"
            " WHERE NOT (open AND mark = 'false') GROUP BY 1, 2"
        ):
            counts[SEVERITIES[severity] if is_open else "closed"] += count
        return counts

    def alarms(self, by_gateway: bool = False) -> list[AlarmCount]:
        """Counts of the open incidents that are neither muted nor false alarms."""
        join = "JOIN members ON incident = incidents.id AND kind = 'gateway'" if by_gateway else ""
        gateway = "members.id" if by_gateway else "''"
        rows = self._database.rows(
            f"SELECT feed, {gateway}, threat, severity, count(*) FROM incidents {join}"
            " WHERE open = 1 AND mark != 'false' AND NOT muted GROUP BY 1, 2, 3, 4"
        )
        return [
            AlarmCount(feed, gateway, threat, SEVERITIES[severity], count)
            for feed, gateway, threat, severity, count in rows
        ]

    def threats(self) -> list[str]:
        rows = self._database.rows("SELECT DISTINCT threat FROM incidents ORDER BY threat")
        return [threat for (threat,) in rows]

    def troubled(self, kind: Kind) -> dict[tuple[str, str], Severity]:
        """For each feed and id, the worst of its open incidents, less false alarms.

        An incident about devices does not count against the gateway that hears them.
        """
        rows = self._database.rows(
            "SELECT feed, members.id, max(severity) FROM incidents CROSS JOIN members"
            " ON incident = incidents.id AND kind = ?"
            " WHERE open = 1 AND mark != 'false' AND (kind = 'device' OR NOT about_devices)"
            " GROUP BY 1, 2",
            kind,
        )
        return {(feed, id): SEVERITIES[severity] for feed, id, severity in rows}

    def changes(self, id: str) -> list[LogEntry]:
        query = "SELECT at, kind, text, author FROM changes WHERE incident = ? ORDER BY number"
        return [LogEntry(*row) for row in self._database.rows(query, id)]

    def last_change(self) -> int:
        return self._database.value("SELECT max(number) FROM changes") or 0

    def ended_after(self, change: int) -> list[StoredIncident]:
        ended = "SELECT incident FROM changes WHERE number > ? AND kind = 'closed'"
        return self._select(f"WHERE id IN ({ended}) ORDER BY severity DESC, end DESC", change)

    def labelled(self) -> list[StoredIncident]:
        """Our own incidents that were called real or false, also if that mark has lapsed."""
        return self._select(f"WHERE {_IS_LABEL} AND site = '' ORDER BY seen_at")

    def lapsed_label(self, id: str) -> tuple[Mark, Incident]:
        """The mark, and the incident as it was before it got worse."""
        query = "SELECT mark, body FROM lapsed_labels WHERE incident = ?"
        [(mark, body)] = self._database.rows(query, id)
        return mark, _decode(body)

    def _select(self, clause: str, *parameters: object) -> list[StoredIncident]:
        rows = self._database.rows(
            f"SELECT {', '.join(_COLUMNS)}, body FROM incidents"
            f" CROSS JOIN bodies ON incident = id {clause}",
            *parameters,
        )
        found = []
        for *cells, body in rows:
            row = dict(zip(_COLUMNS, cells, strict=True))
            row |= {flag: bool(row[flag]) for flag in ("muted", "held")}
            found.append(StoredIncident(**row, incident=with_title(_decode(body))))
        return found

    def save(self, stored: StoredIncident, before: Incident | None) -> None:
        """Write an incident. `before` is as the database has it, so that only changes are made."""
        incident = stored.incident
        row = {column: getattr(stored, column) for column in _COLUMNS}
        if incident is not before:
            row |= _index(stored)
        with self._database.transaction() as connection:
            connection.execute(
                f"INSERT INTO incidents (id, {', '.join(row)}) VALUES (?{', ?' * len(row)})"
                f" ON CONFLICT (id) DO UPDATE SET {', '.join(f'{c} = excluded.{c}' for c in row)}",
                (incident.id, *row.values()),
            )
            if incident is before:
                return
            body = msgspec.msgpack.encode(incident)
            connection.execute("REPLACE INTO bodies VALUES (?, ?)", (incident.id, body))
            now, then = _members(incident), _members(before) if before else set()
            connection.executemany("REPLACE INTO members VALUES (?, ?, ?)", now - then)
            connection.executemany(
                "DELETE FROM members WHERE incident = ? AND kind = ? AND id = ?", then - now
            )

    def log(self, id: str, entry: LogEntry) -> None:
        self._database.write(
            "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?)",
            *(id, entry.at, entry.kind, entry.text, entry.by),
        )

    def keep_label(self, stored: StoredIncident) -> None:
        body = msgspec.msgpack.encode(stored.incident)
        self._database.write(
            "REPLACE INTO lapsed_labels VALUES (?, ?, ?)", stored.incident.id, stored.mark, body
        )

    def expire(self, before_uptime_s: float) -> None:
        """Delete old closed incidents. Those that are labels go last, and only for room."""
        done = "(open = 0 OR site != '')"  # another site may never tell us of an end
        self._database.write(
            f"DELETE FROM incidents WHERE uptime_s < ? AND {done} AND NOT {_IS_LABEL}",
            before_uptime_s,
        )
        if self.count(Query()) > limits.KEPT_INCIDENTS:
            self._database.write(
                f"DELETE FROM incidents WHERE id IN (SELECT id FROM incidents WHERE {done}"
                f" ORDER BY {_IS_LABEL} DESC, open DESC, uptime_s DESC, changed_at DESC"
                " LIMIT -1 OFFSET ?)",
                limits.KEPT_INCIDENTS,
            )


def _index(stored: StoredIncident) -> dict[str, Any]:
    """The columns by which an incident is found and sorted."""
    incident = stored.incident
    is_dated = incident.start >= CALENDAR_FROM_S
    words = [
        *(incident.title, incident.evidence, incident.threat, incident.place, incident.subject),
        *(incident.id, stored.feed, stored.site, *incident.devices, *incident.gateways),
        *incident.names.values(),
        *{tag for tags in incident.tags.values() for tag in tags},
    ]
    return {
        "threat": incident.threat,
        "about_devices": incident.is_about_devices,
        "open": incident.end is None,
        "severity": SEVERITIES.index(incident.severity),
        "victims": len(incident.devices),
        "start": incident.start if is_dated else stored.seen_at,
        "end": incident.end if is_dated else stored.changed_at,
        "words": search_key(" ".join(words)),
    }


def _members(incident: Incident) -> set[tuple[str, Kind, str]]:
    return {(incident.id, kind, id) for kind in get_args(Kind) for id in incident.members(kind)}
