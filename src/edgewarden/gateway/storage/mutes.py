"""Spells in which the incidents of a device, a gateway, a tag or the whole site are not sent."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import msgspec

from edgewarden.errors import InputError
from edgewarden.gateway import limits
from edgewarden.gateway.escalation import concerns_only, tags_of
from edgewarden.gateway.storage.database import Database
from edgewarden.incidents import Incident

TargetKind = Literal["site", "device", "gateway", "tag"]

# Lifting can be undone, and a clock that ran ahead comes back, so ended mutes stay for a while.
ENDED_MUTES_KEPT = 1_000
_SEARCHES = 10  # take about as long as reading every incident
_COLUMNS = "id, device, start, end, reason, origin, kind, name, author"


@dataclass(frozen=True)
class Target:
    kind: TargetKind = "site"
    id: str = ""  # or the tag
    name: str = ""
    origin: str = ""  # one feed or other site, since mote ids repeat; empty for any


class Mute(msgspec.Struct, frozen=True):
    id: int
    device: str  # the target's id or tag; empty for the whole site
    start: float
    end: float
    reason: str
    origin: str
    kind: TargetKind
    name: str
    by: str


@dataclass(frozen=True)
class ActiveMutes:
    """Those in force at one moment, each as its origin, whether it is of a tag, and its key."""

    keys: frozenset[tuple[str, bool, str]]

    def cover(self, incident: Incident, origin: str) -> bool:
        def has(key: str, is_tag: bool = False) -> bool:
            return any((where, is_tag, key.lower()) in self.keys for where in ("", origin))

        def is_muted(id: str) -> bool:
            return has(id) or any(has(tag, is_tag=True) for tag in tags_of(incident, id))

        return bool(self.keys) and (has("") or concerns_only(incident, is_muted))

    def differences(self, earlier: "ActiveMutes | None") -> set[str]:
        """Searches that find each incident whose muting may have changed. "" finds all."""
        keys = {key for *_, key in self.keys ^ earlier.keys} if earlier else {""}
        return {""} if "" in keys or len(keys) > _SEARCHES else keys


class Mutes:
    def __init__(self, database: Database, on_change: Callable[[], None]) -> None:
        self._database, self._on_change = database, on_change

    def current(self) -> list[Mute]:
        """Those in force and those planned."""
        return self._select("NOT lifted AND end > ? ORDER BY start", time.time())

    def active(self) -> ActiveMutes:
        mutes = self._select("NOT lifted AND ? BETWEEN start AND end", time.time())
        return ActiveMutes(frozenset((m.origin, m.kind == "tag", m.device.lower()) for m in mutes))

    def add(self, target: Target, start: float, end: float, reason: str = "", by: str = "") -> Mute:
        """Mute a target between two wall times. A mute of it that overlaps them is extended."""
        with self._database.transaction() as connection:
            same = self._select(
                "device = ? AND (kind = 'tag') = ? AND origin = ? AND NOT lifted"
                " AND start <= ? AND end >= ? ORDER BY id",
                *(target.id, target.kind == "tag", target.origin, end, start),
            )
            if not same and len(self.current()) >= limits.MUTES:
                raise InputError(f"There are {limits.MUTES:,} mutes, the limit. Lift some first.")
            for mute in same:
                start, end = min(start, mute.start), max(end, mute.end)
                reason = reason or mute.reason
                connection.execute("DELETE FROM mutes WHERE id = ?", (mute.id,))
            row = (target.id, start, end, reason, target.origin, target.kind, target.name, by)
            id = connection.execute(
                f"INSERT INTO mutes ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (same[0].id if same else None, *row),
            ).lastrowid
        self._on_change()
        return Mute(id or 0, *row)

    def lift(self, id: int) -> bool:
        """End a mute now. False if there never was one with this id."""
        return self._set_lifted(id, True)

    def restore(self, id: int) -> bool:
        """Undo `lift`."""
        return self._set_lifted(id, False)

    def expire(self) -> None:
        self._database.write(
            "DELETE FROM mutes WHERE id IN (SELECT id FROM mutes WHERE lifted OR end < ?"
            " ORDER BY id DESC LIMIT -1 OFFSET ?)",
            *(time.time(), ENDED_MUTES_KEPT),
        )

    def _set_lifted(self, id: int, lifted: bool) -> bool:
        is_known = self._database.write("UPDATE mutes SET lifted = ? WHERE id = ?", lifted, id) > 0
        self._on_change()
        return is_known

    def _select(self, clause: str, *parameters: object) -> list[Mute]:
        query = f"SELECT {_COLUMNS} FROM mutes WHERE {clause}"
        return [Mute(*row) for row in self._database.rows(query, *parameters)]
