"""The motes that a detector follows: a slot for each in the arrays that the kernels update."""

import math
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.checkpoint import copy_fields
from edgewarden.detectors.sleep.stream import features
from edgewarden.detectors.sleep.stream.averages import WORDS
from edgewarden.detectors.sleep.stream.evidence import (
    DRAINED,
    LEARNING_S,
    MOTE,
    POWER,
    SILENT_PERIODS,
    SILENT_S,
)
from edgewarden.detectors.sleep.stream.reports import Reports, mote_numbers
from edgewarden.models.model import Floats

_EVICTED_SHARE = 0.1  # at once, so that a stream of made-up ids seldom costs a sort
_REMEMBERED_S = 86_400.0  # a mote silent for longer is no more missed than a new one
_NAMED_WORDS = np.dtype([(name, np.int32) for name in WORDS])


class SavedMotes(msgspec.Struct):
    slots: dict[str, int]
    words: np.ndarray  # a record for each slot, with a field for each word
    records: np.ndarray
    survey: np.ndarray = msgspec.field(default_factory=features.new_survey)


class Motes:
    def __init__(self, limit: int, saved: SavedMotes | None = None) -> None:
        size = len(saved.records) if saved else 0
        self.limit, self.slots = limit, saved.slots if saved else {}
        self.names = {slot: name for name, slot in self.slots.items()}
        self._words, self.records = np.zeros((size, len(WORDS)), np.int32), np.zeros(size, MOTE)
        self._survey = features.new_survey()
        if saved:
            copy_fields(saved.words, self._words.view(_NAMED_WORDS)[:, 0])
            copy_fields(saved.records, self.records)
            copy_fields(saved.survey, self._survey)
        self._heard_at = self.records["last_seen"].copy()  # features run ahead of the evidence
        self._free = [slot for slot in reversed(range(size)) if slot not in self.names]

    def __getitem__(self, name: str) -> Any:
        """The mote's `MOTE` record, which can be written to."""
        return self.records[self.slots[name]]

    def saved(self) -> SavedMotes:
        words = self._words.view(_NAMED_WORDS)[:, 0]
        return SavedMotes(self.slots, words, self.records, self._survey)

    def features(self, reports: Reports) -> Floats:
        return features.advance(self._words, self._heard_at, self._survey, reports)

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
        self._words[slot], self.records[slot] = 0, np.zeros((), MOTE)
        self._free.append(slot)

    def rewind(self, now: float) -> None:
        for times in (self.records["last_seen"], self._heard_at):
            np.minimum(times, now, out=times)

    def where(self, chosen: NDArray[np.bool_]) -> list[str]:
        """The names of the motes that a mask over `records` picks."""
        return sorted(self.names[slot] for slot in np.flatnonzero(chosen).tolist())

    def evictable(self, now: float) -> list[str]:
        """Those to drop for room. Made-up ids push out no mote that is known or in an incident."""
        names, motes = list(self.slots), self.records[list(self.slots.values())]
        known = (motes["seen_s"] >= LEARNING_S) & (now - motes["last_seen"] < _REMEMBERED_S)
        spare = np.flatnonzero(~(known | motes["alerting"] | motes["draining"] | motes["silent"]))
        oldest_first = spare[motes["last_seen"][spare].argsort(kind="stable")]
        return [names[index] for index in oldest_first[: math.ceil(_EVICTED_SHARE * len(names))]]

    def silent_at(self, outage_end: float) -> NDArray[np.float64]:
        """For each slot, when its mote will be overdue. Never, if it is new or already silent."""
        motes = self.records
        patience_s = np.maximum(SILENT_S, SILENT_PERIODS * motes["longest_period_s"])
        due = np.maximum(motes["last_seen"], outage_end) + patience_s
        is_known = (motes["seen_s"] >= LEARNING_S) & (motes["seen_s"] > 2 * motes["period_s"])
        return np.where(is_known & ~motes["silent"], due, np.inf)

    def references(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """For each slot, the meters to set its mote against, and whether they are its own.

        A typical mote's stand in for those of a suspect that was never seen at rest.
        """
        motes = self.records
        usual, has_usual = motes["usual"], motes["usual_s"] > 0
        suspect = (motes["stage"] > 0) | motes["alerting"]
        own = np.where(has_usual[:, None], usual, motes["recent"])
        if not len(resting := usual[has_usual & ~suspect]):
            return own, np.ones(len(motes), bool)
        typical = resting[resting[:, POWER].argsort()[(len(resting) - 1) // 2]]
        drained_mj, seconds = motes["drained"][:, POWER], motes["drained"][:, -1]
        is_steady = drained_mj < DRAINED * usual[:, POWER] * seconds
        was_high = DRAINED * typical[POWER] < usual[:, POWER]
        unsure = ~has_usual | (was_high & (is_steady | (motes["usual_s"] < LEARNING_S)))
        borrows = unsure & suspect
        return np.where(borrows[:, None], typical, own), ~borrows

    def _grow(self) -> None:
        size, more = len(self.records), max(len(self.records), 16)
        self._words = np.pad(self._words, ((0, more), (0, 0)))
        self._heard_at = np.pad(self._heard_at, (0, more))
        records, self.records = self.records, np.zeros(size + more, MOTE)
        self.records[:size] = records
        self._free = list(reversed(range(size, size + more)))
