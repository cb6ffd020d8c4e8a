"""Reads the journal through the pipelines, stores what they find, and checkpoints their state.

It runs apart from the feeds, so neither a slow detector nor a checkpoint delays a commit.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import msgspec
import polars as pl

from edgewarden.errors import InputError
from edgewarden.gateway import memory
from edgewarden.gateway.events import GATEWAY
from edgewarden.gateway.pipelines.pipeline import DamagedStateError, Pipeline
from edgewarden.gateway.storage.history import History
from edgewarden.gateway.storage.incidents import Query
from edgewarden.gateway.storage.journal import Entry, Journal
from edgewarden.gateway.storage.recovery import is_damage
from edgewarden.gateway.storage.store import FeedIncident, Store

log = logging.getLogger(__name__)

# Entries are read at most this often, since each visit to the journal holds up the feeds.
ROUND_S = 0.05
# A restart judges again what came after the checkpoint: a few seconds' work at this size.
CHECKPOINT_BYTES = 64 * 1024 * 1024
CHECKPOINT_S = 3600.0
MAINTENANCE_S = 10.0
REFRESH_S = 30.0
RETRY_S = 1.0


class Processor:
    def __init__(
        self,
        journal: Journal,
        store: Store,
        history: History,
        pipelines: Sequence[Pipeline],
        retention_s: float,
    ) -> None:
        self.pipelines = {pipeline.feed: pipeline for pipeline in pipelines}
        self.by_feed = {feed: pipeline for pipeline in pipelines for feed in pipeline.feeds}
        self.active_at = time.monotonic()
        self.fault = ""  # why the latest round failed
        self.damage: list[tuple[float, str]] = []  # when it was found, and a sentence
        self.lock = threading.Lock()  # held while a pipeline changes
        self.after_round: Callable[[], None] = lambda: None
        self.after_refresh: Callable[[], None] = lambda: None
        self._journal, self._store, self._retention_s = journal, store, retention_s
        self._history = history
        for pipeline in pipelines:
            pipeline.on_fed = history.add
        self._read = store.counters["checkpoint"]
        self._judged = store.counters["judged"]
        self._unstored: list[FeedIncident] = []
        self._unsaved_bytes = 0
        self._saved_at = self._maintained_at = self._refreshed_at = time.monotonic()
        journal.open_after(self._read, at_least=self._judged)

    def device_tables(self) -> Iterator[tuple[str, pl.DataFrame]]:
        """Each feed's name and devices, one at a time, since a table can be large."""
        for feed, pipeline in self.pipelines.items():
            with self.lock:
                table = pipeline.devices()
            yield feed, table

    def restore(self, pipeline: Pipeline) -> bool:
        """Load the pipeline's checkpoint. False if it has none."""
        if not (parts := self._store.saved_state(pipeline.feed)):
            return False
        try:
            pipeline.restore(parts)
        except DamagedStateError:
            self.note_damage(
                f"The baselines of feed {pipeline.feed} were damaged, so it learns anew."
            )
            return False
        except InputError as error:
            raise InputError(
                f"Feed {pipeline.feed} cannot go on from its saved state. {error}\nGo back to its "
                "old model, or start anew with another `name` for the feed or another --state."
            ) from error
        return True

    def note_damage(self, sentence: str) -> None:
        log.error("%s", sentence)
        self.damage.append((time.monotonic(), sentence))
        with suppress(sqlite3.OperationalError):
            self._store.counters.add("damaged", 1)

    def recover(self) -> None:
        """Judge again what came after the checkpoint, without repeating its alerts."""
        while self._read < self._judged and self._take(through=self._judged):
            pass
        self._read = max(self._read, self._judged)
        self._unstored = self._disagreements()

    def _disagreements(self) -> list[FeedIncident]:
        """These follow warming, or a change of feed or model while we were down."""
        held = {name: pipeline.open_incidents() for name, pipeline in self.pipelines.items()}
        findings = [
            FeedIncident(feed, each) for feed, incidents in held.items() for each in incidents or ()
        ]
        ids = {finding.incident.id for finding in findings}
        for stored in self._store.incidents.search(Query(open=True), limit=-1):
            incident = stored.incident
            is_held = incident.id in ids or held.get(stored.feed, []) is None
            if not is_held and (incident.detector != GATEWAY or stored.site):
                end = incident.raised + max(time.time() - stored.seen_at, 0.0)
                findings.append(
                    FeedIncident(
                        stored.feed, msgspec.structs.replace(incident, end=end), stored.site
                    )
                )
        return findings

    def catch_up(self) -> None:
        """Judge what the journal holds now. If the disk is full, a later call goes on."""
        last = self._journal.last_number
        self._store_findings()
        while self._read < last and self._take(through=last):
            self._store_findings()
            if self._unsaved_bytes > CHECKPOINT_BYTES or self._history.is_save_due:
                self.checkpoint()

    def _take(self, through: int) -> bool:
        entries = self._journal.take(self._read, through)
        with self.lock:
            for number, size, entry in entries:
                self._read, self.active_at = number, time.monotonic()
                self._unsaved_bytes += size
                self._unstored += self._through_pipeline(entry)
        return bool(entries)

    def _through_pipeline(self, entry: Entry) -> list[FeedIncident]:
        if (pipeline := self.by_feed.get(entry.feed)) is None:
            return []
        try:
            return pipeline.take(entry)
        except (Exception, pl.exceptions.PanicException):
            # The entry would be there again after a restart, so stopping would be for good.
            log.exception("Feed %s: a batch could not be judged, and is left out.", entry.feed)
            pipeline.counts["fault"] += 1
            return []

    def _store_findings(self) -> None:
        if self._unstored:
            self._store.record(self._unstored, self._read)
            self._unstored = []

    def checkpoint(self) -> None:
        self._store_findings()
        memory.trim_heap()  # before each of the two large writes, so that nothing adds up
        with self.lock:
            states = [(feed, pipeline.save()) for feed, pipeline in self.pipelines.items()]
        self._store.checkpoint(states, self._read)
        del states
        memory.trim_heap()
        self._history.save()
        self._unsaved_bytes, self._saved_at = 0, time.monotonic()
        memory.trim_heap()
        while self._journal.prune(self._read):
            time.sleep(0.001)  # let a feed that waits for the journal have it

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(ROUND_S):
            self._journal.grown.wait(RETRY_S)
            self._journal.grown.clear()
            self.active_at = time.monotonic()
            try:
                self.catch_up()
                self._maintain()
                self.after_round()
                self.fault = ""
            except sqlite3.Error as error:
                if is_damage(error):
                    raise
                if str(error) not in (self.fault, self._store.database.fault):
                    log.error("Judging is held up: %s.", error)
                self.fault = str(error)
                stop.wait(RETRY_S)
        with suppress(sqlite3.Error):  # the journal still has it all
            self.catch_up()
            self._store.release_held(everything=True)
            self.checkpoint()

    def _refresh(self) -> None:
        for pipeline in self.pipelines.values():
            try:
                with self.lock:
                    findings = pipeline.refresh()
            except (Exception, pl.exceptions.PanicException):
                log.exception("Feed %s: its incidents keep their old figures.", pipeline.feed)
            else:
                self._store.refresh(findings)

    def _maintain(self) -> None:
        now = time.monotonic()
        if now - self._maintained_at > MAINTENANCE_S:
            self._maintained_at = now
            self._store.release_held()
            self._store.expire(self._retention_s)
            memory.trim_heap()
        if now - self._refreshed_at > REFRESH_S:
            self._refreshed_at = now
            self._refresh()
            self.after_refresh()
        if self._journal.unreadable:
            batches, self._journal.unreadable = self._journal.unreadable, 0
            self.note_damage(f"The journal had unreadable batches of messages: {batches:,}.")
        # After a fault, only a write can show that the disk has room again.
        if now - self._saved_at > CHECKPOINT_S or self._store.database.fault:
            self.checkpoint()
