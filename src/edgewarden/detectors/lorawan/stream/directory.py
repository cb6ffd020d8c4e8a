"""Gives each id a slot in a table of fixed size, without letting a flood push out real ones.

It is a chained hash table. Entry 0 is no id's: its `next` counts the slots handed out, and its
`worth` is where the search for room goes on.
"""

import secrets

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.detectors.lorawan.stream.state import LEARNING_UPLINKS, Records
from edgewarden.jit import kernel

ENTRY = np.dtype(
    [
        ("key", "f8"),
        ("heard", "f8"),
        ("next", "i4"),
        ("head", "i4"),
        ("worth", "i4"),
        ("held", "i4"),
    ]
)
STALE_AFTER_S = 30 * DAY_S  # a baseline unheard for this long may give up its slot
CANDIDATES = 8  # slots looked at for each newcomer to a full table
_SEED = secrets.randbits(63)  # so that nobody can choose ids that collide


def key_of(column: str) -> pl.Expr:
    """A hash of 53 bits, which a float holds exactly. Keys are never saved."""
    return (pl.col(column).hash(_SEED) // 2048).cast(pl.Float64)


class Directory:
    def __init__(self, limit: int) -> None:
        self.entries = np.zeros(limit + 1, ENTRY)
        self.ids: list[str | None] = [None]  # by slot; None where it is vacant

    def slot_of(self, identity: str) -> int:
        return find(self.entries, pl.DataFrame({"id": [identity]}).select(key_of("id")).item())

    def name(self, slot: int, identity: str) -> None:
        self.ids[slot : slot + 1] = [identity]

    def hold(self, slot: int, change: int) -> None:
        """Count the open incidents that name this slot, which keep it from being reused."""
        self.entries["held"][slot] += change

    def vacate(self, slot: int) -> None:
        self.ids[slot] = None
        self.entries["worth"][slot] = 0
        _rekey(self.entries, slot, 0.0)

    def restore(self, ids: list[str | None], saved: Records) -> None:
        self.ids = ids
        self.entries = np.zeros(len(self.entries), ENTRY)
        for field in ("heard", "worth", "held"):
            self.entries[field][: len(ids)] = saved[field]
        self.entries["next"][0] = len(ids) - 1
        # A gateway with no name is null in the records and "" here.
        frame = pl.DataFrame({"id": [name or None for name in ids]}, {"id": pl.String})
        for slot, key in enumerate(frame.select(key_of("id")).to_series()):
            if ids[slot] is not None:
                _rekey(self.entries, slot, key)


@kernel
def find(entries: Records, key: float) -> int:
    """The slot of a known key, else 0."""
    slot = int(entries[int(key) % len(entries)].head)
    while slot and entries[slot].key != key:
        slot = int(entries[slot].next)
    return slot


@kernel
def admit(entries: Records, key: float, now: float) -> int:
    """A slot for a new key, or 0. A full table gives up only what has no baseline to lose."""
    header, slot = entries[0], 0
    if header.next + 1 < len(entries):
        header.next += 1
        slot = int(header.next)
    else:
        least = LEARNING_UPLINKS
        for _ in range(CANDIDATES):
            header.worth = header.worth % (len(entries) - 1) + 1
            other = entries[header.worth]
            worth = 0 if now - other.heard > STALE_AFTER_S else other.worth
            if worth < least and not other.held:
                slot, least = int(header.worth), worth
    if slot:
        entries[slot].worth = 0
        _rekey(entries, slot, key)
    return slot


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
