"""Tells a message that is delivered again from one that was sent again."""

import hashlib
import math
from collections.abc import Callable, Sequence

from edgewarden.detectors.live import Arrival
from edgewarden.gateway import limits

# ChirpStack can send one event on two topics at once. A device waits longer before it repeats.
COPY_S = 1.0
# What was not acknowledged comes again as soon as the feed is back.
REDELIVERY_S = 10.0


class DuplicateFilter:
    def __init__(self, may_repeat: Callable[[Arrival], bool]) -> None:
        """`may_repeat` says whether a message has nothing, such as a time, to set it apart."""
        self.seen: dict[bytes, float] = {}  # when the latest good messages came, oldest first
        self.resumed_at = -math.inf
        self._may_repeat = may_repeat

    def unseen(self, arrivals: Sequence[Arrival]) -> list[Arrival]:
        """Those that are no duplicates, which are then remembered."""
        if len(self.seen) > 2 * limits.REMEMBERED_MESSAGES:
            self.seen = dict(list(self.seen.items())[-limits.REMEMBERED_MESSAGES :])
        fresh = []
        for arrival in arrivals:
            digest = _digest(arrival)
            if digest not in self.seen or self._is_repeat(arrival, digest):
                self.seen[digest] = arrival[2]
                fresh.append(arrival)
        return fresh

    def forget(self, arrival: Arrival) -> None:
        self.seen.pop(_digest(arrival), None)

    def _is_repeat(self, arrival: Arrival, digest: bytes) -> bool:
        before, at = self.seen[digest], arrival[2]
        if at < before + COPY_S or before < self.resumed_at <= at < self.resumed_at + REDELIVERY_S:
            return False
        if not (repeats := self._may_repeat(arrival)):
            self.seen[digest] = math.inf  # so that it is not read again
        return repeats


def _digest(arrival: Arrival) -> bytes:
    return hashlib.blake2s(arrival[1], digest_size=12).digest()
