"""One connection to a broker, over which each message is confirmed or refused."""

import logging
import threading
from collections.abc import Callable, Sequence
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from edgewarden.gateway.broker import KEEPALIVE_S, Broker

log = logging.getLogger(__name__)


class PublishRefused(ConnectionError):
    """The broker answered that it will not pass a message on."""


class _Closed(ConnectionError):
    """The connection ended, as an old broker ends one that asks for MQTT 5."""


def connect(broker: Broker, client_id: str, will_topic: str) -> "Publisher":
    """By MQTT 5 where the broker has it: 3.1.1 confirms even a message that it throws away."""
    try:
        return Publisher(broker, client_id, will_topic, paho.MQTTv5)
    except _Closed:
        publisher = Publisher(broker, client_id, will_topic, paho.MQTTv311)
        log.warning("%s speaks only MQTT 3.1.1, so it cannot say if it refuses.", broker.host)
        return publisher


class Publisher:
    """It never connects again, so paho resends nothing: the outbox does that."""

    def __init__(
        self, broker: Broker, client_id: str, will_topic: str, version: MQTTProtocolVersion
    ) -> None:
        self.is_open = True
        self._answered = threading.Condition()
        self._connack: ReasonCode | None = None
        self._pubacks: dict[int, ReasonCode] = {}
        self._client = client = paho.Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False
        )
        if will_topic:
            client.will_set(will_topic, "offline", qos=1, retain=True)
        client.on_connect, client.on_publish = self._on_connect, self._on_publish
        client.on_disconnect = self._on_disconnect
        client.connect(**broker.prepare(client))
        client.loop_start()
        self._wait(lambda: self._connack is not None)
        if self._connack and self._connack.is_failure:
            self.close()
            kind = _Closed if self._connack == "Unsupported protocol version" else ConnectionError
            raise kind(f"the broker refused the connection: {self._connack}")

    def publish(self, topic: str, bodies: Sequence[bytes], retain: bool = False) -> None:
        """Return once the broker has accepted every message, or raise OSError."""
        ids = [self._client.publish(topic, body, qos=1, retain=retain).mid for body in bodies]
        reasons = []
        for id in ids:
            self._wait(lambda: id in self._pubacks)  # noqa: B023
            reasons.append(self._pubacks.pop(id))
        for reason in reasons:
            if reason.is_failure:
                raise PublishRefused(f"the broker refused a message on {topic}: {reason}")

    def close(self) -> None:
        self.is_open = False
        self._client.disconnect()
        self._client.loop_stop()

    def _wait(self, is_answered: Callable[[], bool]) -> None:
        with self._answered:
            in_time = self._answered.wait_for(
                lambda: is_answered() or not self.is_open, KEEPALIVE_S
            )
        if not is_answered():
            self.close()
            if in_time:
                raise _Closed("the broker closed the connection")
            raise TimeoutError("the broker does not answer")

    def _on_connect(
        self, _client: Any, _data: Any, _flags: Any, reason: ReasonCode, _: Any
    ) -> None:
        with self._answered:
            self._connack = reason
            self._answered.notify()

    def _on_publish(self, _client: Any, _data: Any, id: int, reason: ReasonCode, _: Any) -> None:
        with self._answered:
            self._pubacks[id] = reason
            self._answered.notify()

    def _on_disconnect(self, *_: Any) -> None:
        with self._answered:
            self.is_open = False
            self._answered.notify()
