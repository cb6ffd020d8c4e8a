"""Named integers that outlast a restart, and the clock by which stored things age."""

import time

from edgewarden.gateway.storage.database import Database


class Counters:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._started = time.monotonic() - self["uptime_s"]

    def __getitem__(self, name: str) -> int:
        return self._database.value("SELECT value FROM counters WHERE name = ?", name) or 0

    def __setitem__(self, name: str, value: int) -> None:
        self._database.write("REPLACE INTO counters VALUES (?, ?)", name, value)

    def add(self, name: str, amount: int) -> None:
        with self._database.transaction():
            self[name] += amount

    @property
    def uptime_s(self) -> float:
        """How long this state folder has been in use. Setting the wall clock does not move it."""
        return time.monotonic() - self._started

    def save_uptime(self, unless_within_s: float = 0.0) -> None:
        if self.uptime_s - self["uptime_s"] >= unless_within_s:
            self["uptime_s"] = int(self.uptime_s)
