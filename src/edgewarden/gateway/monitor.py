"""Raises incidents about the gateway itself, so that it is never blind in silence."""

import math
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from edgewarden.gateway.components import Components, FeedHealth
from edgewarden.gateway.config import INCIDENTS
from edgewarden.gateway.events import (
    DAMAGED_STATE,
    FEED_DOWN,
    GATEWAY,
    OUTPUT_DOWN,
    OWN_THREATS,
    STALLED,
)
from edgewarden.gateway.outputs.delivery import DeliveryWorker
from edgewarden.gateway.processor import REFRESH_S
from edgewarden.gateway.storage.incidents import Query
from edgewarden.gateway.storage.store import FeedIncident
from edgewarden.incidents import Incident, Severity, format_duration
from edgewarden.text import counted, printable

CHECK_S = 1.0
# Longer than a broker takes to restart, and than another site does.
DOWN_S, OUTPUT_DOWN_S, OFFLINE_S = 20.0, 30.0, 60.0
# A fault that is back this soon never ended.
RECOVERY_S = 10.0
# Soon enough that whoever has just mistyped a topic is still at the desk.
EMPTY_S = 90.0
QUIET_LULLS = 3.0  # times the longest that the feed has lately had
DAMAGE_SHOWN_S = 3600.0


@dataclass(frozen=True)
class Fault:
    threat: str
    subject: str
    cause: str  # faults of one subject with different causes are different incidents
    severity: Severity
    title: str
    evidence: str
    grace_s: float = 0.0  # for how long it must last to be raised
    feed: str = ""

    @property
    def key(self) -> tuple[str, str]:
        return self.subject, self.cause


class SiteMonitor:
    """Its durations are on the monotonic clock, so setting the time raises nothing."""

    def __init__(self, components: Components) -> None:
        self._components, self._started = components, time.monotonic()
        self._seen: dict[tuple[str, str], tuple[float, float]] = {}  # first and last
        self._records: dict[str, tuple[int, float]] = {}  # each feed's count, and since when
        self._first_counts: dict[str, int] = {}
        self._open = {
            (each.incident.subject, each.incident.details["cause"]): FeedIncident(
                each.feed, each.incident
            )
            for threat in OWN_THREATS
            for each in components.store.incidents.search(Query(open=True, threat=threat), limit=-1)
            if not each.site
        }

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(CHECK_S):
            with suppress(sqlite3.OperationalError):  # a full disk, which /healthz shows
                self.check()

    def check(self) -> None:
        now = time.monotonic()
        for fault in self._faults(now):
            since = self._seen.get(fault.key, (now, now))[0]
            self._seen[fault.key] = since, now
            if now - since >= fault.grace_s:
                self._raise(fault, now - since)
        for key in {*self._seen, *self._open}:
            if now - self._seen.get(key, (now, self._started))[1] > RECOVERY_S:
                self._close(key)

    def _raise(self, fault: Fault, lasted_s: float) -> None:
        wall, before = time.time(), self._open.get(fault.key)
        if before and abs(wall - (before.incident.as_of or 0.0)) < REFRESH_S:
            return
        incident = Incident(
            id=before.incident.id if before else secrets.token_hex(8),
            detector=GATEWAY,
            threat=fault.threat,
            scope="output" if fault.threat == OUTPUT_DOWN else "feed",
            subject=fault.subject,
            devices=(),
            start=before.incident.start if before else max(wall - lasted_s, 0.0),
            raised=before.incident.raised if before else wall,
            end=None,
            severity=fault.severity,
            score=1.0,
            evidence=printable(fault.evidence),
            title=fault.title,
            as_of=wall,
            details={"cause": fault.cause},
        )
        store, finding = self._components.store, FeedIncident(fault.feed, incident)
        (store.refresh if before else store.record)([finding])
        self._open[fault.key] = finding

    def _close(self, key: tuple[str, str]) -> None:
        if finding := self._open.get(key):
            ended = replace(finding.incident, end=max(time.time(), finding.incident.raised))
            self._components.store.record([FeedIncident(finding.feed, ended)])
        self._open.pop(key, None)
        self._seen.pop(key, None)

    def _faults(self, now: float) -> Iterator[Fault]:
        site, health = self._components.site.name, self._components.health()
        for feed in health.feeds:
            yield from self._feed_faults(feed, now)
            for name in (name for name, is_online in feed.sites.items() if not is_online):
                evidence = (
                    "It has lost its connection to the broker, or has stopped, so its incidents "
                    "do not come here. Check its power and its network."
                )
                title = f"Site {name} is offline"
                yield Fault(
                    FEED_DOWN, name, "offline", "high", title, evidence, OFFLINE_S, feed.name
                )
        for worker in self._components.workers:
            yield from self._output_faults(worker)
        if health.faults:
            evidence = f"{' '.join(health.faults)} Check the disk, then restart the service."
            yield Fault(STALLED, site, "stuck", "high", f"Site {site} is stuck", evidence)
        for found_at, damage in self._components.processor.damage:
            if now - found_at < DAMAGE_SHOWN_S:
                evidence = f"{damage} Judging goes on. Check the disk, and replace a worn SD card."
                title = f"Damaged data at site {site}"
                yield Fault(DAMAGED_STATE, site, damage, "high", title, evidence)

    def _output_faults(self, worker: DeliveryWorker) -> Iterator[Fault]:
        """The other outputs carry these. One that was open at our start stays until a delivery."""
        is_down = worker.stalled_s >= OUTPUT_DOWN_S
        if is_down or worker.fault or not worker.has_worked:
            cause = self._components.site.secrets.scrub(worker.fault) or "it does not answer"
            evidence = (
                f"Nothing can be sent to {worker.output.address}: {cause.rstrip('.')}. Its alerts "
                "are kept and tried again. Check its url, its account and the network."
            )
            title, grace_s = f"Output {worker.name} is failing", 0.0 if is_down else math.inf
            yield Fault(OUTPUT_DOWN, worker.name, "failing", "high", title, evidence, grace_s)

    def _feed_faults(self, feed: FeedHealth, now: float) -> Iterator[Fault]:
        def fault(
            cause: str, severity: Severity, title: str, evidence: str, grace_s: float
        ) -> Fault:
            title = f"Feed {feed.name} {title}"
            return Fault(FEED_DOWN, feed.name, cause, severity, title, evidence, grace_s, feed.name)

        source = self._components.feeds[feed.name]
        if source.finished:
            return
        if feed.state != "up":
            cause = (feed.fault or "it does not answer").rstrip(".")
            evidence = (
                f"Nothing comes from {feed.address}: {cause}. What it carries is not judged. "
                "Check the server, the url and the account."
            )
            yield fault("down", "high", "is down", evidence, DOWN_S)
        count, since = self._records.get(feed.name, (feed.records, now))
        if count != feed.records or feed.state != "up":  # while it is down, that says it all
            since = now
        self._records[feed.name] = feed.records, since
        idle_s, advice = now - since, "Check its topic or address, and that the server sends to it."
        if bad := feed.dropped["malformed"]:
            advice += (
                f" It has left out {counted(bad, 'message')}. The last: {feed.last_rejection}."
            )
        if not (feed.records or feed.sites):
            evidence = f"{feed.address} has brought no record so far. {advice}"
            grace_s = 0.0 if idle_s >= EMPTY_S else math.inf
            yield fault("empty", "medium", "has never had a record", evidence, grace_s)
        elif feed.detector != INCIDENTS:  # other sites are silent while all is well
            lull_s = self._components.processor.by_feed[feed.name].longest_lull_s
            is_quiet = idle_s >= max(source.settings.quiet_s, QUIET_LULLS * lull_s)
            # One that was open at our start stays so until a record comes.
            if is_quiet or feed.records == self._first_counts.setdefault(feed.name, feed.records):
                evidence = f"{feed.address} has brought no record for {format_duration(idle_s)}."
                grace_s = 0.0 if is_quiet else math.inf
                yield fault("quiet", "medium", "has gone quiet", f"{evidence} {advice}", grace_s)
