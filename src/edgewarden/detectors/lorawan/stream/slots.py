"""Gives each id a slot in a table of fixed size, without letting a flood push out real ones."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from edgewarden.checkpoint import copy_fields
from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.detectors.lorawan.stream.layout import (
    LEARNING_UPLINKS,
    NOBODY,
    Record,
    Records,
    record,
)
from edgewarden.detectors.lorawan.stream.rows import key_of
from edgewarden.jit import device_function, kernel

# The entries are a chained hash table: each is both a slot and a bucket.
ENTRY = record(
    key="f8",
    nameplate="f8",  # the key of the name, tags and place last read
    heard="f8",
    next="i4",  # in its chain
    head="i4",  # of the chain of its bucket
    priority="i4",  # how much of a baseline would be lost with it
    held="i4",  # the open incidents that name it, which keep it from being reused
)
STALE_AFTER_S = 30 * DAY_S  # a baseline unheard for this long may give up its slot
CANDIDATES = 8  # slots looked at for each newcomer to a full table


class SlotTable:
    def __init__(self, limit: int, counters: Record) -> None:
        self.entries = np.zeros(limit + 1, ENTRY)
        self.ids: list[str | None] = [None]  # by slot; None where it is vacant
        self.count = 0  # of the ids
        self._counters = counters

    def slot_of(self, identity: str) -> int:
        return find(self.entries, _keys([identity]).item())

    def slots_of(self, ids: Sequence[str]) -> list[int]:
        """Of those that are known."""
        slots = (find(self.entries, key) for key in _keys(ids)) if ids else ()
        return [slot for slot in slots if slot]

    def assign(self, slot: int, identity: str) -> bool:
        """Returns whether another id had to give the slot up."""
        taken = any(self.ids[slot : slot + 1])
        self.ids[slot : slot + 1] = [identity]
        self.count += not taken
        return taken

    def hold(self, slot: int, change: int) -> None:
        self.entries["held"][slot] += change

    def vacate(self, slot: int) -> None:
        self.ids[slot] = None
        self.count -= 1
        self.entries["priority"][slot] = 0
        _rekey(self.entries, slot, 0.0)

    def restore(self, ids: list[str | None], saved: Records) -> None:
        """Fill an empty table. The chains are built anew, since keys differ between processes."""
        self.ids, self._counters["used"] = ids, len(ids) - 1
        self.count = len(ids) - ids.count(None)
        copy_fields(saved[["heard", "priority", "held"]], self.entries[: len(ids)])
        for slot, key in enumerate(_keys(ids)):
            if ids[slot] is not None:
                _rekey(self.entries, slot, key)


def _keys(ids: Sequence[str | None]) -> pl.Series:
    # A gateway with no name is null in the records and "" here.
    frame = pl.DataFrame({"id": [name or None for name in ids]}, {"id": pl.String})
    return frame.select(key_of("id")).to_series()


@kernel
def find(entries: Records, key: float) -> int:
    """The slot of a known key, else NOBODY."""
    slot = int(entries[int(key) % len(entries)].head)
    while slot and entries[slot].key != key:
        slot = int(entries[slot].next)
    return slot


@kernel
def admit(entries: Records, counters: Record, key: float, now: float) -> int:
    """A slot for a new key, or NOBODY. A full table gives up only what has no baseline to lose."""
    slot = NOBODY
    if counters.used + 1 < len(entries):
        counters.used += 1
        slot = int(counters.used)
    else:
        least = LEARNING_UPLINKS
        for _ in range(CANDIDATES):
            counters.cursor = counters.cursor % (len(entries) - 1) + 1
            other = entries[counters.cursor]
            priority = 0 if now - other.heard > STALE_AFTER_S else other.priority
            if priority < least and not other.held:
                slot, least = int(counters.cursor), priority
    if slot:
        entries[slot].priority = entries[slot].nameplate = 0
        _rekey(entries, slot, key)
    return slot


@device_function
def touch(entry: Record, learned: bool, now: float) -> None:
    entry.heard, entry.priority = now, min(entry.priority + learned, LEARNING_UPLINKS)


@kernel
def _rekey(entries: Records, slot: int, key: float) -> None:
    """Move a slot from the chain of its old key to that of a new one. Key 0 is in no chain."""
    entry = entries[slot]
    if entry.key:
        bucket = entries[int(entry.key) % len(entries)]
        if bucket.head == slot:
            bucket.head = entry.next
        else:
            before = entries[bucket.head]
            while before.next != slot:
                before = entries[before.next]
            before.next = entry.next
    entry.key = key
    if key:
        bucket = entries[int(key) % len(entries)]
        entry.next, bucket.head = bucket.head, slot
