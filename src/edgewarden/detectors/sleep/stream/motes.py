"""The motes that a detector follows: a slot for each in the arrays that the kernels update."""

import math
from functools import cache
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.checkpoint import copy_fields
from edgewarden.detectors.sleep.alerts.groups import Drain
from edgewarden.detectors.sleep.stream.evidence import (
    ALWAYS_ON_DUTY,
    CHART_POINTS,
    DRAINED,
    LEARNING_S,
    LISTEN,
    MOTE,
    POWER,
    SILENT_PERIODS,
    SILENT_S,
    TRANSMIT,
)
from edgewarden.detectors.sleep.stream.features import STATE_WORDS, WORDS, mote_numbers
from edgewarden.incidents import Chart

_EVICTED_SHARE = 0.1  # at once, so that a stream of made-up ids seldom costs a sort
_REMEMBERED_S = 86_400.0  # a mote silent for longer is no more missed than a new one


_NAMED_WORDS = np.dtype([(name, np.int64) for name in WORDS])


class SavedMotes(msgspec.Struct):
    slots: dict[str, int]
    words: np.ndarray  # a record for each slot, with a field for each word
    records: np.ndarray


class Motes:
    def __init__(self, limit: int, saved: SavedMotes | None = None) -> None:
        size = len(saved.records) if saved else 0
        self.limit, self.slots = limit, saved.slots if saved else {}
        self.names = {slot: name for name, slot in self.slots.items()}
        self.words, self.records = np.zeros((size, STATE_WORDS), np.int64), np.zeros(size, MOTE)
        if saved:
            copy_fields(saved.words, self.words.view(_NAMED_WORDS)[:, 0])
            copy_fields(saved.records, self.records)
        self._free = [slot for slot in reversed(range(size)) if slot not in self.names]

    def __getitem__(self, name: str) -> Any:
        """The mote's `MOTE` record, which can be written to."""
        return self.records[self.slots[name]]

    def saved(self) -> SavedMotes:
        return SavedMotes(self.slots, self.words.view(_NAMED_WORDS)[:, 0], self.records)

    def admit(self, records: pl.DataFrame) -> NDArray[np.int64]:
        """Each record's slot, up to the first record of a mote for which there is no room."""
        names, numbers = mote_numbers(records)
        slots: list[int] = []
        for name in names:
            if name not in self.slots:
                if len(self.slots) >= self.limit:
                    numbers = numbers[: np.argmax(numbers == len(slots))]
                    break
                if not self._free:
                    self._grow()
                self.slots[name] = self._free.pop()
                self.names[self.slots[name]] = name
            slots.append(self.slots[name])
        return np.array(slots, np.int64)[numbers]

    def drop(self, name: str) -> None:
        slot = self.slots.pop(name)
        del self.names[slot]
        self.words[slot], self.records[slot] = 0, np.zeros((), MOTE)
        self._free.append(slot)

    def evictable(self, now: float) -> list[str]:
        """Those to drop for room. Made-up ids push out no mote that is alerting or well known."""
        names, motes = list(self.slots), self.records[list(self.slots.values())]
        known = (motes["seen_s"] >= LEARNING_S) & (now - motes["last_seen"] < _REMEMBERED_S)
        spare = np.flatnonzero(~known & (motes["alerting"] == 0))
        oldest_first = spare[motes["last_seen"][spare].argsort(kind="stable")]
        return [names[index] for index in oldest_first[: math.ceil(_EVICTED_SHARE * len(names))]]

    def suspects(self) -> list[str]:
        """The motes with enough evidence to join a case, and in none."""
        waiting = (self.records["stage"] > 0) & (self.records["alerting"] == 0)
        return sorted(self.names[slot] for slot in np.flatnonzero(waiting).tolist())

    def silent(self, names: list[str], now: float, outage_end: float) -> list[str]:
        slots = [self.slots[name] for name in names]
        patience_s = np.maximum(SILENT_S, SILENT_PERIODS * self.records["period_s"][slots])
        unheard_s = now - np.maximum(self.records["last_seen"][slots], outage_end)
        return [names[index] for index in np.flatnonzero(unheard_s >= patience_s)]

    def drains(self, names: list[str]) -> dict[str, Drain]:
        """What these suspects have spent. One never seen at rest is set against a typical mote."""
        records, slots = self.records, [self.slots[name] for name in names]
        typical = cache(self._typical)
        fields = ("drained", "usual", "usual_s", "votes_s", "score")
        columns = (records[field][slots].tolist() for field in fields)
        drains = {}
        for name, (*totals, seconds), usual, usual_s, votes_s, score in zip(
            names, *columns, strict=True
        ):
            meters, is_own = [total / seconds for total in totals], True
            unsure = usual_s < LEARNING_S or meters[POWER] < DRAINED * usual[POWER]
            other = typical() if unsure else None
            if other and (not usual_s or DRAINED * other[POWER] < usual[POWER]):
                usual, is_own = other, False
            drains[name] = Drain(
                seconds, meters, usual if any(usual) else meters, is_own, votes_s, score
            )
        return drains

    def chart(self, name: str, start: float, usual_mw: float) -> Chart | None:
        """The mote's power, for as long as the chart still reaches back to `start`."""
        if name not in self.slots:
            return None
        ring, charted = self[name]["chart"], int(self[name]["charted"])
        if charted > CHART_POINTS and ring[0, charted % CHART_POINTS] > start:
            return None
        points = np.arange(max(charted - CHART_POINTS, 0), charted) % CHART_POINTS
        times, powers = ring[:, points].round(3).tolist()
        return Chart(f"Power of mote {name} (mW)", tuple(times), tuple(powers), round(usual_mw, 3))

    def table(self) -> pl.DataFrame:
        """`suspect` marks a mote with evidence against it that is in no incident yet."""
        motes = self.records[list(self.slots.values())]
        recent = motes["recent"]
        usual_mw = np.where(motes["usual_s"] > 0, motes["usual"][:, POWER], recent[:, POWER])
        always_on = recent[:, TRANSMIT] + recent[:, LISTEN] >= ALWAYS_ON_DUTY
        return pl.DataFrame(
            {
                "device": pl.Series(list(self.slots), dtype=pl.String),
                "last_seen": motes["last_seen"].copy(),
                "learning": (motes["seen_s"] < LEARNING_S) | always_on,
                "suspect": (motes["evidence_s"] > 0) & (motes["alerting"] == 0),
                "always_on": always_on,
                "period_s": motes["period_s"].copy(),
                "transmit_duty": recent[:, TRANSMIT].round(4),
                "listen_duty": recent[:, LISTEN].round(4),
                "power_mw": recent[:, POWER].round(3),
                "usual_mw": usual_mw.round(3),
            }
        )

    def _typical(self) -> list[float] | None:
        """The usual meters of the median mote among those under no suspicion."""
        resting = self.records["usual"][
            (self.records["usual_s"] > 0) & (self.records["stage"] == 0)
        ]
        if not len(resting):
            return None
        return list(resting[resting[:, POWER].argsort()[(len(resting) - 1) // 2]].tolist())

    def _grow(self) -> None:
        size, more = len(self.records), max(len(self.records), 16)
        self.words = np.concatenate([self.words, np.zeros((more, STATE_WORDS), np.int64)])
        records, self.records = self.records, np.zeros(size + more, MOTE)
        self.records[:size] = records
        self._free = list(reversed(range(size, size + more)))
