"""The components of a running site, and how each of them is doing."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from edgewarden.gateway.config import Site
from edgewarden.gateway.feeds.feed import Feed
from edgewarden.gateway.outputs.delivery import DeliveryWorker
from edgewarden.gateway.pipelines.pipeline import DROPS
from edgewarden.gateway.pipelines.records import RecordPipeline
from edgewarden.gateway.pipelines.sites import SitesPipeline
from edgewarden.gateway.processor import Processor
from edgewarden.gateway.storage.history import History
from edgewarden.gateway.storage.journal import Journal
from edgewarden.gateway.storage.store import Store
from edgewarden.incidents import format_duration

# A thread that has not come round for this long is stuck. The processor may have to compile.
FEED_STUCK_S, PROCESSOR_STUCK_S, OUTPUT_STUCK_S = 90.0, 300.0, 600.0


class FeedHealth(Struct):
    name: str
    detector: str
    address: str
    state: str
    fault: str
    last_message_at: float | None
    records: int
    retimed: int
    dropped: dict[str, int]
    last_rejection: str
    devices: int
    sites: dict[str, bool]
    notes: list[str]


class OutputHealth(Struct):
    name: str
    address: str
    fault: str
    waiting: int
    dropped: int


class Health(Struct):
    ok: bool  # every feed is listening, the disk takes what they bring, and it is judged
    storage_fault: str
    backlog_bytes: int
    feeds: list[FeedHealth]
    outputs: list[OutputHealth]
    faults: list[str]  # a sentence about each thread that is stuck
    damaged: int  # how often damaged data was set aside


@dataclass(frozen=True)
class Components:
    site: Site
    journal: Journal
    store: Store
    history: History
    processor: Processor
    feeds: dict[str, Feed]
    workers: Sequence[DeliveryWorker]

    def health(self) -> Health:
        scrub = self.site.secrets.scrub
        feeds = [self._feed_health(feed, scrub(feed.fault)) for feed in self.feeds.values()]
        outputs = [
            OutputHealth(
                name=worker.name,
                address=worker.output.address,
                fault=scrub(worker.fault),
                waiting=self.store.outbox.waiting(worker.name),
                dropped=self.store.counters[f"dropped {worker.name}"],
            )
            for worker in self.workers
        ]
        fault, stuck = self.storage_fault, self.stuck_threads()
        ok = not fault and not stuck and all(feed.state == "up" for feed in feeds)
        damaged = self.store.counters["damaged"]
        return Health(ok, fault, self.journal.backlog_bytes, feeds, outputs, stuck, damaged)

    @property
    def storage_fault(self) -> str:
        return self.journal.database.fault or self.store.database.fault or self.processor.fault

    def stuck_threads(self) -> list[str]:
        """It takes no lock, since a stuck thread may hold any."""
        now = time.monotonic()
        threads = [
            (f"Feed {name}", now - feed.active_at, FEED_STUCK_S)
            for name, feed in self.feeds.items()
        ]
        threads.append(("The processor", now - self.processor.active_at, PROCESSOR_STUCK_S))
        hanging = (worker for worker in self.workers if not worker.fault)  # and not just failing
        threads += [(f"Output {each.name}", each.stalled_s, OUTPUT_STUCK_S) for each in hanging]
        return [
            f"{name} has done nothing for {format_duration(idle_s)}."
            for name, idle_s, limit_s in threads
            if idle_s > limit_s
        ]

    def _feed_health(self, feed: Feed, fault: str) -> FeedHealth:
        pipeline = self.processor.by_feed[feed.name]
        # What merged feeds share is counted once, under the one that they merge into.
        is_own = pipeline.feed == feed.name
        counts = pipeline.counts if is_own else Counter[str]()
        return FeedHealth(
            name=feed.name,
            detector=pipeline.kind,
            address=feed.address,
            state=feed.state,
            fault=fault,
            last_message_at=feed.last_message_at,
            records=pipeline.records_from(feed.name),
            retimed=counts["retimed"],
            dropped={cause: counts[cause] for cause in DROPS} | dict(feed.discarded),
            last_rejection=pipeline.last_rejection,
            devices=pipeline.device_count if is_own else 0,
            sites=dict(pipeline.online) if isinstance(pipeline, SitesPipeline) else {},
            notes=feed.notes
            + (pipeline.reader.notes if isinstance(pipeline, RecordPipeline) else []),
        )
