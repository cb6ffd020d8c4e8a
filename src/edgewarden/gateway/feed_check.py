"""Listens to a site's feeds for a moment, and says what each can and cannot show."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import polars as pl

from edgewarden.detectors import describe
from edgewarden.detectors.live import Arrival
from edgewarden.gateway import factory
from edgewarden.gateway.config import INCIDENTS, Site
from edgewarden.gateway.feeds.camera import CameraFeed
from edgewarden.gateway.feeds.feed import POLL_S, Feed
from edgewarden.gateway.feeds.mqtt import MqttFeed
from edgewarden.gateway.feeds.webhook import WebhookFeed
from edgewarden.gateway.pipelines.pipeline import Pipeline
from edgewarden.gateway.pipelines.records import RecordPipeline
from edgewarden.gateway.storage.journal import FILE_NAME, Journal
from edgewarden.gateway.storage.store import Store
from edgewarden.incidents import format_duration
from edgewarden.text import cause_of, counted, printable
from edgewarden.timestamps.clock import AGREEMENT_S

LISTEN_S, SAMPLE_S = 10.0, 2.0  # for a first message, and from then on
SAMPLE_BYTES = 8 * 1024 * 1024
_IN_USE = ("Address already in use", "exclusively lock")


class Checked(NamedTuple):
    name: str
    ok: bool
    lines: list[str]


def check_feeds(site: Site) -> Iterator[Checked]:
    """It has a journal and broker sessions of its own, so a running `watch` loses nothing."""
    logging.getLogger("edgewarden.gateway.feeds").setLevel(logging.ERROR)  # the lines say it all
    models = [factory.load_model(feed) for feed in site.feed]
    with TemporaryDirectory(prefix="edgewarden-") as folder:
        journal, store = Journal(Path(folder, FILE_NAME)), Store(Path(folder))
        feeds, pipelines = factory.make_feeds(factory.named(site, models), models, journal)
        for feed in feeds.values():
            if isinstance(feed, CameraFeed):
                feed.attach(site, Path(folder), store)
        with ThreadPoolExecutor(len(feeds)) as threads:
            faults = dict(zip(feeds, threads.map(_listen, feeds.values()), strict=True))
        arrivals: dict[str, list[Arrival]] = {name: [] for name in feeds}
        read = 0
        while entries := journal.take(read, journal.last_number):
            read = entries[-1][0]
            for _, _, entry in entries:
                arrivals[entry.feed] += [(*message, entry.at) for message in entry.messages]
        journal.database.close()
        store.database.close()
    for pipeline in pipelines:
        for name in pipeline.feeds:
            ok, lines = _findings(feeds[name], faults[name], pipeline, arrivals[name])
            yield Checked(name, ok, [printable(site.secrets.scrub(line)) for line in lines])


def _listen(feed: Feed) -> str:
    """Returns the fault, if there is one."""
    if isinstance(feed, WebhookFeed):
        return ""
    if isinstance(feed, MqttFeed):
        feed.keeps_session = False
    stop, faults = threading.Event(), []

    def listen() -> None:
        try:
            feed.listen(stop)
        except Exception as error:  # drivers and codecs raise all kinds
            faults.append("" if feed.finished else cause_of(error))

    (thread := threading.Thread(target=listen, daemon=True)).start()
    deadline = time.monotonic() + LISTEN_S
    while thread.is_alive() and time.monotonic() < deadline:
        if feed.last_message_at:
            is_ample = feed.journal.backlog_bytes > SAMPLE_BYTES
            deadline = min(deadline, time.monotonic() + (0 if is_ample else SAMPLE_S))
        thread.join(POLL_S)
    stop.set()
    thread.join(SAMPLE_S)
    return faults[0] if faults else "" if feed.state == "up" else "it does not answer"


def _findings(
    feed: Feed, fault: str, pipeline: Pipeline, arrivals: list[Arrival]
) -> tuple[bool, list[str]]:
    ok = True
    if any(sign in fault for sign in _IN_USE):
        lines = [f"{feed.address} is in use, perhaps by a running `watch`, so it was not tried."]
    elif fault:
        ok, lines = False, [f"Cannot listen to {feed.address}: {fault.rstrip('.')}."]
    elif isinstance(feed, WebhookFeed):
        lines = [f"It takes {feed.address} while `watch` runs, so it cannot be tried from here."]
    elif not arrivals:
        waited = format_duration(LISTEN_S)
        lines = [f"{feed.address} answers, but brought nothing in {waited}."]
    else:
        lines = [f"{feed.address} answers.", *feed.notes]
    if pipeline.kind == INCIDENTS:
        return ok, [*lines, "It shows other sites' incidents, and which sites are offline."]
    threats = ", ".join(threat.label for threat in describe(pipeline.kind).threats)
    lines.append(f"Its detector looks for: {threats}.")
    if arrivals and isinstance(pipeline, RecordPipeline):
        is_readable, more = _sampled(feed, pipeline, arrivals)
        return ok and is_readable, lines + more
    return ok, lines


def _sampled(
    feed: Feed, pipeline: RecordPipeline, arrivals: list[Arrival]
) -> tuple[bool, list[str]]:
    records, rejections = pipeline.reader.read(arrivals)
    devices = counted(
        records["device"].drop_nulls().n_unique(), describe(pipeline.kind).device_noun
    )
    lines = [f"It brought {counted(len(arrivals), 'message')}, from {devices}."]
    if rejections:
        lines.append(f"{len(rejections):,} could not be read. The last: {rejections[-1][1]}.")
    if records.is_empty():
        return not rejections, lines
    ahead_s = records.select(pl.col("time").median()).item() - arrivals[-1][2]
    if isinstance(feed, MqttFeed) and abs(ahead_s) > AGREEMENT_S:
        side = "ahead of" if ahead_s > 0 else "behind"
        lines.append(f"Its times are {format_duration(abs(ahead_s))} {side} this machine's clock.")
    return True, lines + pipeline.reader.notes + pipeline.reader.coverage(records)
