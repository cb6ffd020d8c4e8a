"""A subscription in a persistent session, acknowledged only after the commit."""

import hashlib
import select
import socket
import ssl
import threading
import time
from collections.abc import Sequence
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edgewarden.errors import InputError
from edgewarden.gateway import limits
from edgewarden.gateway.broker import KEEPALIVE_S, Broker
from edgewarden.gateway.config import FeedSettings
from edgewarden.gateway.feeds.feed import POLL_S, Feed
from edgewarden.gateway.storage.journal import Journal, Message

# Mosquitto's default of 20 in flight allows 1,000 messages a second when a commit takes 20 ms.
IN_FLIGHT = limits.REMEMBERED_MESSAGES // 2
SESSION_EXPIRY_S = 30 * 86_400


class _Subscriber(paho.Client):
    """One connection, which gathers messages until they are committed."""

    def __init__(self, client_id: str, version: MQTTProtocolVersion, message_bytes: int) -> None:
        super().__init__(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if version == paho.MQTTv5 else False,
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self.subscribed = False
        self.refusal = ""
        self.messages: list[Message] = []
        self.oversized = 0
        self._message_bytes, self._received_bytes = message_bytes, 0
        self._unacknowledged: list[int] = []
        self.on_message = self._gather

    def _gather(self, _client: Any, _data: Any, message: paho.MQTTMessage) -> None:
        self._received_bytes += 1 + len(message.payload)
        if len(message.payload) > self._message_bytes:
            self.oversized += 1
        else:
            self.messages.append((message.topic, bytes(message.payload)))
        if message.qos:
            self._unacknowledged.append(message.mid)

    def poll(self) -> None:
        """Read all that the broker has sent, up to one commit's worth, and keep the line alive."""
        if (connection := self.socket()) is None:
            raise ConnectionError(self.refusal or "the broker closed the connection")
        # TLS may hold bytes that it has decrypted, which `select` cannot see.
        if not (isinstance(connection, ssl.SSLSocket) and connection.pending()):
            select.select([connection], [connection] if self.want_write() else [], [], POLL_S)
        status, before, self._received_bytes = MQTTErrorCode.MQTT_ERR_SUCCESS, -1, 0
        while not status and before < self._received_bytes < limits.COMMIT_BYTES:
            before, status = self._received_bytes, self.loop_read()
        status = status or self.loop_write() or self.loop_misc()
        # What came just before the close is delivered first; the next poll sees the close again.
        if self.refusal or (status and not self._received_bytes):
            raise ConnectionError(self.refusal or "the broker closed the connection")

    def acknowledge(self) -> None:
        """Tell the broker that all messages so far are committed."""
        if self._unacknowledged and isinstance(connection := self.socket(), socket.socket):
            # paho writes each acknowledgement apart. Corked, they leave as a few packets.
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
            for id in self._unacknowledged:
                self.ack(id, qos=1)
            if self.socket():
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
        self.messages, self.oversized, self._unacknowledged = [], 0, []


class MqttFeed(Feed):
    redelivers = True

    def __init__(
        self,
        settings: FeedSettings,
        journal: Journal,
        default_topics: Sequence[str],
        message_bytes: int = limits.MESSAGE_BYTES,
    ) -> None:
        super().__init__(settings, journal)
        self._broker = Broker(settings)
        self._named = settings.topics + ((self._broker.topic,) if self._broker.topic else ())
        self._topics = self._named or default_topics
        self._message_bytes = message_bytes
        for topic in self._topics:
            _check_topic(topic, self.name)
        # A session keeps its old subscriptions, so other topics need another session.
        session = repr((journal.identity, self.name, sorted(self._topics))).encode()
        self._client_id = "edgewarden" + hashlib.sha256(session).hexdigest()[:12]

    def listen(self, stop: threading.Event) -> None:
        try:
            self._session(paho.MQTTv5, stop)
        except _NoSession:
            self._session(paho.MQTTv311, stop)  # The Things Stack speaks nothing newer

    def _session(self, version: MQTTProtocolVersion, stop: threading.Event) -> None:
        client = self._connect(version)
        deadline = time.monotonic() + KEEPALIVE_S
        try:
            while not stop.is_set():
                client.poll()
                if client.subscribed or client.messages or client.oversized:
                    self.deliver(client.messages, client.oversized)
                    client.acknowledge()
                elif time.monotonic() > deadline:
                    raise TimeoutError("the broker does not answer")
        except ConnectionError as error:
            if version == paho.MQTTv5 and not client.subscribed:
                raise _NoSession from error
            raise
        finally:
            client.disconnect()
            if connection := client.socket():
                connection.close()

    def _connect(self, version: MQTTProtocolVersion) -> _Subscriber:
        client = _Subscriber(self._client_id, version, self._message_bytes)

        def on_connect(
            _client: Any, _data: Any, _flags: Any, reason: ReasonCode, _more: Any
        ) -> None:
            if reason.is_failure:
                client.refusal = f"the broker refused the connection: {reason}"
            else:
                client.subscribe([(topic, 1) for topic in self._topics])

        def on_subscribe(
            _client: Any, _data: Any, _id: int, reasons: list[ReasonCode], _more: Any
        ) -> None:
            refused = [
                topic
                for topic, reason in zip(self._topics, reasons, strict=False)
                if reason.is_failure
            ]
            # The default topics may cover several servers, and a broker may allow only its own.
            if len(refused) == len(self._topics) or (refused and self._named):
                client.refusal = f"the broker refused the subscription to {', '.join(refused)}"
            else:
                client.subscribed = True

        client.on_connect, client.on_subscribe = on_connect, on_subscribe
        arguments = self._broker.prepare(client)
        if version == paho.MQTTv5:
            properties = Properties(PacketTypes.CONNECT)
            properties.ReceiveMaximum = IN_FLIGHT
            properties.SessionExpiryInterval = SESSION_EXPIRY_S
            arguments |= {"clean_start": False, "properties": properties}
        client.connect(**arguments)
        return client


class _NoSession(ConnectionError):
    """The broker answered, but did not take this version of the protocol."""


def _check_topic(topic: str, feed: str) -> None:
    if topic.startswith("$share/"):
        raise InputError(
            f"Feed {feed}: a shared subscription scatters a device's frames, like loss.\n"
            "Give each process its own applications instead, as in application/ID/#."
        )
    levels = topic.split("/")
    if (
        not topic
        or "#" in levels[:-1]
        or any(len(level) > 1 and set(level) & {"+", "#"} for level in levels)
    ):
        raise InputError(
            f"Feed {feed}: {topic!r} is not a topic. + stands for a whole level, # for the last."
        )
