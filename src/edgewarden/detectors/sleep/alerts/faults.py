"""Motes that have stopped sleeping or reporting, for no known cause."""

import msgspec

from edgewarden.detectors.sleep.stream.evidence import POWER, SILENT_S
from edgewarden.detectors.sleep.stream.motes import Motes

DRAIN, SILENCE = "drain", "silence"
FLAGS = {DRAIN: "draining", SILENCE: "silent"}  # the field of a mote that is in such an incident
_SAME_ONSET_S = SILENT_S  # motes that fail this close together are one incident


class FaultSpan(msgspec.Struct, frozen=True):
    """One mote's time without sleep, or without a report."""

    start: float
    end: float
    awake_s: float = 0.0
    extra_mj: float = 0.0
    usual_mw: float = 0.0
    period_s: float = 0.0


class FaultGroup(msgspec.Struct):
    name: str
    threat: str
    start: float
    members: dict[str, float] = {}  # the motes that it still holds for, and since when
    ended: dict[str, FaultSpan] = {}

    def drop(self, name: str) -> None:
        """Leave a retired mote out of later verdicts."""
        self.ended.pop(name, None)

    def spans(self, motes: Motes, now: float) -> dict[str, FaultSpan]:
        """Of every mote that it has held for, as they are now."""
        return self.ended | {name: self.span(motes, name, now) for name in self.members}

    def span(self, motes: Motes, name: str, now: float) -> FaultSpan:
        mote, start = motes[name], self.members[name]
        if self.threat == SILENCE:
            return FaultSpan(start, now, period_s=float(mote["longest_period_s"]))
        end, awake_s, extra_mj = mote[["last_awake", "awake_s", "awake_mj"]].tolist()
        return FaultSpan(start, end, awake_s, extra_mj, float(mote["usual"][POWER]))


class FaultGroups:
    """The open drains and silences. Each method returns those that have news to tell at once."""

    def __init__(self, motes: Motes, groups: list[FaultGroup]) -> None:
        self._motes, self.groups = motes, groups

    def add(self, threat: str, names: list[str], now: float) -> list[FaultGroup]:
        changed = {}
        for name in names:
            mote = self._motes[name]
            mote[FLAGS[threat]] = True
            start = max(float(mote["woke" if threat == DRAIN else "last_seen"]), 0.0)
            alike = (g for g in self.groups if g.threat == threat)
            group = next((g for g in alike if abs(start - g.start) <= _SAME_ONSET_S), None)
            if group is None:
                self.groups.append(group := FaultGroup(f"{threat} {name}@{now:.3f}", threat, start))
            group.members[name], changed[group.name] = start, group
        return list(changed.values())

    def clear(self, threat: str, name: str, now: float) -> list[FaultGroup]:
        """The mote is well again. Its incident has news if it was the last."""
        group = next(g for g in self.groups if g.threat == threat and name in g.members)
        group.ended[name] = group.span(self._motes, name, now)
        del group.members[name]
        self._motes[name][FLAGS[threat]] = False
        if group.members:
            return []
        self.groups.remove(group)
        return [group]
