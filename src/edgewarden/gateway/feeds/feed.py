"""What every feed shares: committing to the journal, its health, and reconnecting."""

import logging
import sqlite3
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from edgewarden.gateway.config import FeedSettings
from edgewarden.gateway.secrets import public_address
from edgewarden.gateway.storage.journal import Entry, Journal, Message
from edgewarden.models.model import Model
from edgewarden.text import cause_of
from edgewarden.timestamps.clock import LOOKAHEAD_S

log = logging.getLogger(__name__)

POLL_S = 0.2
# Records are judged at ticks, in batches.
TICK_S = 0.2
# A quiet feed ticks seldom, to spare an SD card.
IDLE_TICK_S = 15.0
# Records wait in memory for the next tick.
TICK_MESSAGES = 2_000
# A feed that was not polled for this long was not listening: the machine slept, or the disk hung.
STALL_S = 10.0
FIRST_RETRY_S, LONGEST_RETRY_S = 0.25, 10.0


class Feed(ABC):
    # Whether a message that repeats another, byte for byte, is the same one delivered again.
    redelivers = False

    def __init__(self, settings: FeedSettings, journal: Journal) -> None:
        self.settings = settings
        self.name = settings.name
        self.address = public_address(settings.url)
        self.journal = journal
        self.state: Literal["starting", "up", "down"] = "starting"
        self.fault = ""
        self.finished = False  # down because its input, such as a clip, has come to its end
        self.notes: list[str] = []  # what the operator should know, though it is no fault
        self.last_message_at: float | None = None
        self.discarded: Counter[str] = Counter()  # what never reached the journal, by cause
        self._lock = threading.Lock()
        self._interrupted = True
        self.active_at = self._polled = self._ticked = time.monotonic()
        self._waited_s = 0.0  # from the last tick with messages to the last tick
        self._unticked = 0

    @abstractmethod
    def listen(self, stop: threading.Event) -> None:
        """Connect, then call `deliver` at least every POLL_S until stopped. Raise on a fault."""

    def replace_model(self, model: Model) -> None:  # noqa: B027
        """For a feed that runs its detector itself."""

    def run(self, stop: threading.Event) -> None:
        wait_s = FIRST_RETRY_S
        while not stop.is_set():
            began = self.active_at = time.monotonic()
            try:
                self.listen(stop)
            except sqlite3.Error as error:
                self._mark_down(f"cannot write the journal: {error}")
            except Exception as error:  # drivers and codecs raise all kinds
                self._mark_down(cause_of(error))
            if time.monotonic() - began > LONGEST_RETRY_S:
                wait_s = FIRST_RETRY_S
            stop.wait(wait_s)
            wait_s = min(2 * wait_s, LONGEST_RETRY_S)

    def deliver(
        self, messages: Sequence[Message] = (), oversized: int = 0, bookmark: str | None = None
    ) -> None:
        """Put messages on disk, with a tick if one is due. The caller may then acknowledge them."""
        entry = Entry.now(self.name, messages=list(messages), oversized=oversized)
        with self._lock:
            self._stamp(entry)
        if messages or oversized or entry.resumed or entry.listened_s is not None:
            try:
                self.journal.append(entry, bookmark)
            except sqlite3.Error:
                self._interrupted = True
                raise
        if self.state != "up":
            self.state, self.fault = "up", ""
            log.info("Feed %s is listening to %s.", self.name, self.address)

    def note(self, remark: str) -> None:
        if remark not in self.notes:
            self.notes.append(remark)
            log.warning("Feed %s: %s", self.name, remark)

    def _stamp(self, entry: Entry) -> None:
        now = time.monotonic()
        if self._interrupted or now - self._polled > STALL_S:
            entry.resumed, self._interrupted = True, False
            self._ticked, self._waited_s = now, 0.0
        self.active_at = self._polled = now
        if entry.messages:
            self.last_message_at = entry.at
            self._unticked += len(entry.messages)
        # The last records wait for stragglers, and any with a doubtful time for what follows.
        waits_s = sorted({self.settings.lateness_s, LOOKAHEAD_S})
        left_s = [wait_s for wait_s in waits_s if self._waited_s <= wait_s]
        if self._unticked:
            due_s = TICK_S
        else:
            due_s = left_s[0] - self._waited_s + TICK_S if left_s else IDLE_TICK_S
        if now - self._ticked >= due_s or self._unticked >= TICK_MESSAGES:
            entry.listened_s = now - self._ticked
            self._waited_s = 0.0 if self._unticked else self._waited_s + entry.listened_s
            self._ticked, self._unticked = now, 0

    def _mark_down(self, fault: str) -> None:
        if fault != self.fault:
            log.warning("Feed %s is down, and will be tried again: %s", self.name, fault)
        if self.state == "up":
            # Nothing more will come, so let the records that wait for stragglers be judged.
            with suppress(sqlite3.Error):
                for listened_s in (0.0, max(self.settings.lateness_s, LOOKAHEAD_S)):
                    self.journal.append(Entry.now(self.name, listened_s=listened_s, down=True))
        self.state, self.fault, self._interrupted = "down", fault, True
