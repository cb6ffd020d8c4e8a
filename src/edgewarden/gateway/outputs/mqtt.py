"""Events on `edgewarden/SITE/incidents`, and a retained `edgewarden/SITE/status`."""

import logging
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from edgewarden.errors import InputError
from edgewarden.gateway.broker import TOPIC_ROOT, Broker
from edgewarden.gateway.config import OutputSettings, Site
from edgewarden.gateway.events import Event
from edgewarden.gateway.outputs import home_assistant
from edgewarden.gateway.outputs.formats import as_line
from edgewarden.gateway.outputs.output import Output, RunningSite
from edgewarden.gateway.outputs.publisher import Publisher, PublishRefused, connect
from edgewarden.gateway.secrets import public_address

log = logging.getLogger(__name__)

# The will of an earlier run's connection can come late, and must not have the last word.
STATUS_EVERY_S = 60.0


class MqttOutput(Output):
    own_only = True

    def __init__(self, settings: OutputSettings, site: Site, running: RunningSite | None) -> None:
        self._broker = Broker(settings)
        if set(self._broker.topic) & {"+", "#"}:
            raise InputError(f"Output {settings.name} cannot publish to a topic with + or # in it.")
        # A topic is made of the operator's words alone, never of a device's name.
        self._root = f"{self._broker.topic.rstrip('/') or TOPIC_ROOT}/{site.name}"
        super().__init__(settings, f"{public_address(settings.url)}/{self._root}/incidents")
        self._site, self._running = site, running
        self._identity = running.identity if running else ""
        self._client_id = f"edgewarden{secrets.token_hex(6)}"
        # A test alert must not end by calling a running site offline.
        self._status_topic = f"{self._root}/status" if running else ""
        self._publisher: Publisher | None = None
        self._retained: dict[str, bytes] = {}  # as sent over this connection
        self._status_at = 0.0

    def maintain(self) -> None:
        self._connected()
        if time.monotonic() - self._status_at > STATUS_EVERY_S:
            self._say_online()
        if self._running and self.settings.home_assistant:
            incidents = self._running.store.incidents
            for topic, body in home_assistant.messages(self._site, self._root, incidents).items():
                self._retain(topic, body)

    def send(self, events: Sequence[Event]) -> None:
        self._connected().publish(f"{self._root}/incidents", [self._body(each) for each in events])

    def close(self) -> None:
        if self._publisher and self._publisher.is_open:
            with suppress(OSError):
                self._retain(self._status_topic, b"offline")
            self._publisher.close()

    def _body(self, event: Event) -> bytes:
        if self.settings.format != "json":
            return as_line(event, self.settings.format)
        event = msgspec.structs.replace(event, instance=self._identity)
        # `incident` has the chart and snapshot, for another site's page.
        return msgspec.json.encode(event.as_json() | msgspec.structs.asdict(event))

    def _connected(self) -> Publisher:
        if not (self._publisher and self._publisher.is_open):
            self._publisher = connect(self._broker, self._client_id, self._status_topic)
            self._retained = {}
            self._say_online()
        return self._publisher

    def _say_online(self) -> None:
        self._status_at = time.monotonic()
        self._retain(self._status_topic, b"online", again=True)

    def _retain(self, topic: str, body: bytes, again: bool = False) -> None:
        if not (self._publisher and topic) or (self._retained.get(topic) == body and not again):
            return
        try:
            self._publisher.publish(topic, [body], retain=True)
        except PublishRefused as refusal:  # an account may be allowed the events alone
            if topic not in self._retained:
                log.warning("Output %s: %s.", self.settings.name, refusal)
        self._retained[topic] = body
