"""Events on `edgewarden/SITE/incidents`, and a retained `edgewarden/SITE/status`."""

import threading
from collections.abc import Sequence
from typing import Any

import msgspec
import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edgewarden.errors import InputError
from edgewarden.gateway.broker import KEEPALIVE_S, TOPIC_ROOT, Broker
from edgewarden.gateway.config import OutputSettings
from edgewarden.gateway.events import Event
from edgewarden.gateway.outputs.delivery import Output
from edgewarden.gateway.outputs.formats import as_line
from edgewarden.gateway.secrets import public_address

CONNECT_S = 3.0


class MqttOutput(Output):
    own_only = True

    def __init__(self, settings: OutputSettings, site: str, identity: str) -> None:
        broker = Broker(settings)
        if set(broker.topic) & {"+", "#"}:
            raise InputError(f"Output {settings.name} cannot publish to a topic with + or # in it.")
        # A topic is made of the operator's words alone, never of a device's name.
        self._root = f"{broker.topic.rstrip('/') or TOPIC_ROOT}/{site}"
        super().__init__(settings, f"{public_address(settings.url)}/{self._root}/incidents")
        self._connected = threading.Event()
        self._refusal = ""
        self._sent: dict[str, int] = {}  # event id -> message id
        self._confirmed: set[int] = set()
        self._confirmation = threading.Condition()
        self._client = paho.Client(CallbackAPIVersion.VERSION2, f"ew{identity}{settings.name}")
        self._client.will_set(f"{self._root}/status", "offline", qos=1, retain=True)
        self._client.reconnect_delay_set(1, 10)
        self._client.on_connect, self._client.on_publish = self._on_connect, self._on_publish
        self._client.on_disconnect = lambda *_: self._connected.clear()
        self._client.connect_async(**broker.prepare(self._client))

    def _on_connect(
        self, _client: Any, _data: Any, _flags: Any, reason: ReasonCode, _more: Any
    ) -> None:
        self._refusal = f"the broker refused the connection: {reason}" if reason.is_failure else ""
        if not reason.is_failure:
            self._client.publish(f"{self._root}/status", "online", qos=1, retain=True)
            self._connected.set()

    def open(self) -> None:
        self._client.loop_start()

    def send(self, events: Sequence[Event]) -> None:
        if not self._connected.wait(CONNECT_S):
            raise ConnectionError(self._refusal or "the broker cannot be reached")
        # paho keeps a message until it is confirmed, so a retry must not hand it over again.
        self._sent = {e.id: self._sent.get(e.id) or self._publish(e).mid for e in events}
        with self._confirmation:
            if not self._confirmation.wait_for(
                lambda: self._confirmed >= {*self._sent.values()}, KEEPALIVE_S
            ):
                raise TimeoutError("the broker has not confirmed an event")
            self._confirmed.clear()

    def _on_publish(self, _client: Any, _data: Any, mid: int, *_: Any) -> None:
        with self._confirmation:
            self._confirmed.add(mid)
            self._confirmation.notify()

    def _publish(self, event: Event) -> paho.MQTTMessageInfo:
        if self.settings.format == "json":
            # `incident` has the chart and snapshot, for another site's page.
            body = msgspec.json.encode(event.as_json() | msgspec.structs.asdict(event))
        else:
            body = as_line(event, self.settings.format)
        return self._client.publish(f"{self._root}/incidents", body, qos=1)

    def close(self) -> None:
        if self._connected.is_set():
            self._client.publish(f"{self._root}/status", "offline", qos=1, retain=True)
        self._client.disconnect()
        self._client.loop_stop()
