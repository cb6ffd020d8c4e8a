"""The components of a running site, and how each of them is doing."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from edgewarden.gateway.config import Site
from edgewarden.gateway.feeds.feed import Feed
from edgewarden.gateway.outputs.delivery import DeliveryWorker
from edgewarden.gateway.pipelines.pipeline import DROPS
from edgewarden.gateway.pipelines.sites import SitesPipeline
from edgewarden.gateway.processor import Processor
from edgewarden.gateway.storage.history import History
from edgewarden.gateway.storage.journal import Journal
from edgewarden.gateway.storage.store import Store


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


class OutputHealth(Struct):
    name: str
    address: str
    fault: str
    waiting: int
    dropped: int


class Health(Struct):
    ok: bool  # every feed is listening, and the disk takes what they bring
    storage_fault: str
    backlog_bytes: int
    feeds: list[FeedHealth]
    outputs: list[OutputHealth]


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
        fault = self.journal.database.fault or self.store.database.fault
        ok = not fault and all(feed.state == "up" for feed in feeds)
        return Health(ok, fault, self.journal.backlog_bytes, feeds, outputs)

    def _feed_health(self, feed: Feed, fault: str) -> FeedHealth:
        pipeline = self.processor.pipelines[feed.name]
        return FeedHealth(
            name=feed.name,
            detector=pipeline.kind,
            address=feed.address,
            state=feed.state,
            fault=fault,
            last_message_at=feed.last_message_at,
            records=pipeline.counts["records"],
            retimed=pipeline.counts["retimed"],
            dropped={cause: pipeline.counts[cause] for cause in DROPS} | dict(feed.discarded),
            last_rejection=pipeline.last_rejection,
            devices=pipeline.device_count,
            sites=dict(pipeline.online) if isinstance(pipeline, SitesPipeline) else {},
        )
