"""The parts of a running site, and how each of them is doing."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from edgewarden.gateway.feeds.feed import Feed
from edgewarden.gateway.journal import Journal
from edgewarden.gateway.judge import Judge
from edgewarden.gateway.lanes.lane import DROPS
from edgewarden.gateway.lanes.sites import SitesLane
from edgewarden.gateway.outputs.courier import Courier
from edgewarden.gateway.site import Site
from edgewarden.gateway.store import Store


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
class Parts:
    site: Site
    journal: Journal
    store: Store
    judge: Judge
    feeds: dict[str, Feed]
    couriers: Sequence[Courier]

    def health(self) -> Health:
        scrub = self.site.secrets.scrub
        feeds = [self._feed_health(feed, scrub(feed.fault)) for feed in self.feeds.values()]
        outputs = [
            OutputHealth(
                name=courier.name,
                address=courier.output.address,
                fault=scrub(courier.fault),
                waiting=self.store.outbox.waiting(courier.name),
                dropped=self.store.counter(f"dropped {courier.name}"),
            )
            for courier in self.couriers
        ]
        fault = self.journal.database.fault or self.store.database.fault
        ok = not fault and all(feed.state == "up" for feed in feeds)
        return Health(ok, fault, self.journal.backlog_bytes, feeds, outputs)

    def _feed_health(self, feed: Feed, fault: str) -> FeedHealth:
        lane = self.judge.lanes[feed.name]
        return FeedHealth(
            name=feed.name,
            detector=lane.kind,
            address=feed.address,
            state=feed.state,
            fault=fault,
            last_message_at=feed.last_message_at,
            records=lane.counts["records"],
            retimed=lane.counts["retimed"],
            dropped={cause: lane.counts[cause] for cause in DROPS} | dict(feed.unheard),
            last_rejection=lane.last_rejection,
            devices=len(lane.admitted),
            sites=dict(lane.online) if isinstance(lane, SitesLane) else {},
        )
