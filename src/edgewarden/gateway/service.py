"""One running site: a thread for each feed and output, one for the processor, one for the page."""

import fcntl
import logging
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from sqlite3 import Error as DatabaseError

from edgewarden.errors import InputError
from edgewarden.gateway import factory
from edgewarden.gateway.components import Components
from edgewarden.gateway.config import Site, check, state_folder
from edgewarden.gateway.feeds.camera import CameraFeed
from edgewarden.gateway.monitor import SiteMonitor
from edgewarden.gateway.outputs import check_routes, open_output
from edgewarden.gateway.outputs.delivery import DeliveryWorker
from edgewarden.gateway.outputs.output import RunningSite
from edgewarden.gateway.pipelines.records import RecordPipeline
from edgewarden.gateway.processor import Processor
from edgewarden.gateway.secrets import ScrubbingFormatter
from edgewarden.gateway.storage.history import History
from edgewarden.gateway.storage.journal import FILE_NAME, Entry, Journal
from edgewarden.gateway.storage.recovery import DAMAGE_TEXT, is_damage, repair_folder
from edgewarden.gateway.storage.store import Store
from edgewarden.gateway.supervision import notify_systemd, send_heartbeats
from edgewarden.gateway.web.server import WebServer

log = logging.getLogger(__name__)

# A commit takes the interpreter lock a dozen times; at Python's 5 ms each it would be late.
SWITCH_INTERVAL_S = 0.0005
# A feed or an output that is stuck on the network is not waited for: its work is on disk.
STOP_WAIT_S = 3.0
WATCHDOG_S = 0.2
# Damage that is back this soon after a repair is left to a supervisor, and so to a person.
REPAIR_AGAIN_S = 60.0


class Service:
    """Runs from `with` to its end. A thread that dies ends the run, for a supervisor to restart."""

    def __init__(self, site: Site) -> None:
        check(site)
        self.models = [factory.load_model(feed) for feed in site.feed]
        self.folder = state_folder(site)
        self.site = factory.named(site, self.models)
        check_routes(self.site, self.models)
        self.ending = threading.Event()
        self.reload_wanted = threading.Event()
        self.failure: BaseException | None = None
        self.is_damaged = False  # which ends a run too, and has the next look harder

    def __enter__(self) -> "Service":
        with ExitStack() as stack:
            stack.enter_context(_locked(self.folder))
            self._web = stack.enter_context(WebServer(self.site))
            damage = repair_folder(self.folder, suspected=self.is_damaged)
            self.failure, self.is_damaged = None, False
            self.ending.clear()
            self.components = self._make_components(stack)
            for sentence in damage:
                self.components.processor.note_damage(sentence)
            self._start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.ending.set()
        self._stack.close()

    @property
    def url(self) -> str:
        return self._web.url

    def _make_components(self, stack: ExitStack) -> Components:
        site = self.site
        journal = Journal(self.folder / FILE_NAME)
        stack.callback(journal.database.close)
        store = Store(self.folder, site.name, site.page_url, site.tag)
        stack.callback(store.database.close)
        history = History(self.folder)
        stack.callback(history.database.close)
        feeds, pipelines = factory.make_feeds(site, self.models, journal)
        for feed in feeds.values():
            if isinstance(feed, CameraFeed):
                feed.attach(site, self.folder, store)
        processor = Processor(journal, store, history, pipelines, site.retention_days * 86_400)
        running = RunningSite(journal.identity, store, processor.device_tables)
        workers = [
            DeliveryWorker(open_output(each, site, running), store.outbox) for each in site.output
        ]
        processor.after_round = self._after_round
        return Components(site, journal, store, history, processor, feeds, workers)

    def _start(self, stack: ExitStack) -> None:
        """The stack unwinds in reverse: page and feeds stop, the processor, then outputs."""
        components, processor = self.components, self.components.processor
        warmed = [self._restore_or_warm(name) for name in processor.pipelines]
        # On a full disk the site still starts, and says what is wrong.
        with suppress(DatabaseError):
            if any(warmed):
                processor.checkpoint()
            for name in components.feeds:  # one that stays down still has its messages judged
                components.journal.append(Entry.now(name, resumed=True, down=True))
        with ExitStack() as feeds:
            # They need only the journal, so they listen while the processor recovers.
            for feed in components.feeds.values():
                feeds.enter_context(self._thread(f"feed {feed.name}", feed.run))
            processor.recover()
            with suppress(DatabaseError):
                processor.catch_up()  # before /metrics can show a count that has gone back
            for worker in components.workers:
                stack.enter_context(self._thread(f"output {worker.name}", worker.run, worker.wake))
            stack.enter_context(
                self._thread("processor", processor.run, components.journal.grown.set, None)
            )
            stack.enter_context(feeds.pop_all())
        stack.enter_context(
            self._thread("page", lambda _: self._web.serve(components), self._web.stop)
        )
        processor.active_at = time.monotonic()
        stack.enter_context(self._thread("monitor", SiteMonitor(components).run))
        if url := self.site.heartbeat_url:
            stack.enter_context(
                self._thread("heartbeat", partial(send_heartbeats, url, self._works))
            )

    def _works(self) -> bool:
        return not (self.components.storage_fault or self.components.stuck_threads())

    def supervise(self) -> None:
        """Wait for the end of the run. systemd hears from us for as long as no thread is stuck."""
        components = self.components
        databases = (
            components.journal.database,
            components.store.database,
            components.history.database,
        )
        notify_systemd("READY=1")
        while not self.ending.is_set():
            if any(DAMAGE_TEXT in database.fault for database in databases):
                self.is_damaged = True
                return
            if not components.stuck_threads():
                notify_systemd("WATCHDOG=1")
            time.sleep(WATCHDOG_S)  # an endless wait would miss a signal that another thread took

    def _restore_or_warm(self, feed: str) -> bool:
        pipeline, settings = (
            self.components.processor.pipelines[feed],
            self.components.feeds[feed].settings,
        )
        restored = self.components.processor.restore(pipeline)
        if not (settings.warm and isinstance(pipeline, RecordPipeline)):
            return False
        if restored and pipeline.device_count:
            log.info("Feed %s has its baselines already, so its old logs are not read.", feed)
            return False
        for note in pipeline.warm():
            log.info("%s", note)
        log.info("Feed %s knows %d devices from its old logs.", feed, pipeline.device_count)
        return True

    @contextmanager
    def _thread(
        self,
        name: str,
        work: Callable[[threading.Event], None],
        wake: Callable[[], None] = lambda: None,
        wait_s: float | None = STOP_WAIT_S,
    ) -> Iterator[None]:
        stop = threading.Event()

        def guarded() -> None:
            try:
                work(stop)
                if not stop.is_set():
                    raise RuntimeError("It ended before it was asked to.")
            except BaseException as error:  # a panic in a library is no Exception
                self.is_damaged |= is_damage(error)
                log.exception("The %s has failed, so the site stops.", name)
                self.failure = error
                self.ending.set()

        thread = threading.Thread(target=guarded, name=name, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            wake()
            thread.join(wait_s)

    def _after_round(self) -> None:
        """On the processor's thread, between entries."""
        processor = self.components.processor
        if self.reload_wanted.is_set():
            self.reload_wanted.clear()
            for name in processor.pipelines:
                self._reload(name)
            processor.checkpoint()  # a replay must not judge old entries with the new model

    def _reload(self, name: str) -> None:
        feed, pipeline = self.components.feeds[name], self.components.processor.pipelines[name]
        try:
            if (model := factory.load_model(feed.settings)) is None:
                return
            if model.detector != pipeline.kind:
                raise InputError(f"{feed.settings.model} is now a {model.detector} model.")
            with self.components.processor.lock:
                pipeline.replace_model(model)
            feed.replace_model(model)
        except InputError as error:
            log.error("Feed %s keeps its old model. %s", name, error)
        else:
            log.info("Feed %s has loaded its model again.", name)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(
            f"Cannot keep state in {folder}: {error.strerror}. Give --state another folder."
        ) from error
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another watch is using {folder}. Stop it, or give --state another folder."
            ) from None
        yield
    finally:
        os.close(descriptor)


def run(service: Service, started: Callable[[Service], None] = lambda _: None) -> bool:
    """Run a site until it is interrupted. SIGHUP loads its models again. False if it failed."""
    handler = logging.StreamHandler()
    handler.setFormatter(ScrubbingFormatter(service.site.secrets))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("edgewarden").setLevel(logging.INFO)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    signal.signal(signal.SIGHUP, lambda *_: service.reload_wanted.set())
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    repaired_at = -math.inf
    with suppress(KeyboardInterrupt):
        while True:
            with service:
                log.info("The page is at %s, and the state is in %s.", service.url, service.folder)
                started(service)
                service.supervise()
            if not service.is_damaged or time.monotonic() < repaired_at + REPAIR_AGAIN_S:
                break
            log.warning("The site starts again, to set damaged data aside.")
            repaired_at = time.monotonic()
    return service.failure is None and not service.is_damaged
