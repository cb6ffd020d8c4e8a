"""Takes one output's events from the outbox, in order, at a bounded rate, until they arrive."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable

from edgewarden.gateway.outputs.output import Output
from edgewarden.gateway.storage.outbox import Outbox
from edgewarden.text import cause_of

log = logging.getLogger(__name__)

FIRST_RETRY_S, LONGEST_RETRY_S = 0.5, 60.0
IDLE_S = 2.0
# What piled up while an output was slow, down or over its rate goes as one delivery.
EVENTS_PER_DELIVERY = 100


class DeliveryWorker:
    def __init__(self, output: Output, outbox: Outbox) -> None:
        self.output = output
        self.name = output.settings.name
        self.fault = ""
        self.has_worked = False  # since the start
        self._stalled_at: float | None = None
        self._outbox = outbox
        self._subscription = output.subscription()
        outbox.subscriptions.append(self._subscription)
        self._per_minute = output.settings.per_minute or output.per_minute
        self._burst = self._tokens = max(self._per_minute, 1.0)
        self._refilled_at = time.monotonic()
        self._sent_through = 0

    @property
    def stalled_s(self) -> float:
        """For how long the output has been failing or hanging."""
        since = self._stalled_at
        return 0.0 if since is None else time.monotonic() - since

    def run(self, stop: threading.Event) -> None:
        wake, retry_s = self._subscription.wake, FIRST_RETRY_S
        while True:
            wake.clear()  # first, or a stop between the two would not wake us
            last_round = stop.is_set()
            try:
                self._drain(stop)
                self._attempt(self.output.maintain)
            except (OSError, sqlite3.Error) as error:
                if (fault := cause_of(error)) != self.fault:
                    log.warning("Output %s failed, and will be tried again: %s", self.name, fault)
                self.fault = fault
                if stop.wait(retry_s):
                    break
                retry_s = min(2 * retry_s, LONGEST_RETRY_S)
                continue
            retry_s = FIRST_RETRY_S
            if last_round:
                break
            wake.wait(IDLE_S)
        self.output.close()

    def wake(self) -> None:
        self._subscription.wake.set()

    def _attempt(self, action: Callable[[], None]) -> None:
        self._stalled_at = self._stalled_at or time.monotonic()
        action()
        self._stalled_at, self.fault, self.has_worked = None, "", True

    def _drain(self, stop: threading.Event) -> None:
        while True:
            # Apart from the sending, so that a full disk does not make us send again.
            if self._sent_through:
                self._outbox.delivered(self.name, self._sent_through)
                self._sent_through = 0
            if not self._outbox.waiting(self.name) or not self._wait_for_token(stop):
                return
            self._deliver()

    def _deliver(self) -> None:
        if queued := self._outbox.next_events(self.name, EVENTS_PER_DELIVERY):
            self._attempt(lambda: self.output.send([event for _, event in queued]))
            self._sent_through = queued[-1][0]
            self._tokens -= 1

    def _wait_for_token(self, stop: threading.Event) -> bool:
        while True:
            now, per_second = time.monotonic(), self._per_minute / 60
            self._tokens = min(self._tokens + (now - self._refilled_at) * per_second, self._burst)
            self._refilled_at = now
            if self._tokens >= 1:
                return True
            if stop.wait((1 - self._tokens) / per_second):
                return False
