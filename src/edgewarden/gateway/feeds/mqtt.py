"""A subscription in a persistent session, acknowledged only after the commit."""

import hashlib
import select
import socket
import ssl
import sys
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
# Two processes in one session throw each other off as soon as they connect.
BRIEF_SESSION_S, BRIEF_SESSIONS = 30.0, 2
QOS_0_NOTE = (
    "Messages arrive at QoS 0, so those sent while Edgewarden is stopped, cut off or out of disk "
    "are lost. Have the server publish at QoS 1 if it can."
)


class _Subscriber(paho.Client):
    """One connection, which gathers messages until they are committed."""

    def __init__(
        self, client_id: str, version: MQTTProtocolVersion, message_bytes: int, clean: bool
    ) -> None:
        super().__init__(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if version == paho.MQTTv5 else clean,
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self.subscribed = False
        self.refusal = ""
        self.messages: list[Message] = []
        self.oversized = 0
        self.at_qos_0: list[str] = []  # the topics of those that the broker will not send again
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
        elif not message.retain:
            self.at_qos_0.append(message.topic)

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
        self._cork(True)  # paho writes each acknowledgement apart, which would be a packet each
        for id in self._unacknowledged:
            self.ack(id, qos=1)
        self._cork(False)
        self.messages, self.oversized, self.at_qos_0, self._unacknowledged = [], 0, [], []

    def _cork(self, on: bool) -> None:
        if sys.platform == "linux" and isinstance(connection := self.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, on)


class MqttFeed(Feed):
    redelivers = True

    def __init__(
        self,
        settings: FeedSettings,
        journal: Journal,
        default_topics: Sequence[str],
        extra_topics: Sequence[str] = (),
        message_bytes: int = limits.MESSAGE_BYTES,
    ) -> None:
        super().__init__(settings, journal)
        self._broker = Broker(settings)
        self._named = settings.topics + ((self._broker.topic,) if self._broker.topic else ())
        self._topics = self._named or default_topics
        self._extra_topics = () if self._named else extra_topics
        self._message_bytes = message_bytes
        self.keeps_session = True  # so that the broker queues what we miss
        for topic in self._topics:
            _check_topic(topic, self.name)
        self._brief_sessions = 0

    @property
    def _client_id(self) -> str:
        # A session keeps its old subscriptions, so other topics need another session.
        session = repr((self.journal.identity, self.name, sorted(self._topics))).encode()
        return "edgewarden" + hashlib.sha256(session).hexdigest()[:12]

    def listen(self, stop: threading.Event) -> None:
        try:
            self._session(paho.MQTTv5, stop)
        except _NoSession:
            self._session(paho.MQTTv311, stop)  # The Things Stack speaks nothing newer

    def _session(self, version: MQTTProtocolVersion, stop: threading.Event) -> None:
        client, began = self._connect(version), time.monotonic()
        try:
            while not stop.is_set():
                client.poll()
                if QOS_0_NOTE not in self.notes and not all(map(self._is_extra, client.at_qos_0)):
                    self.note(QOS_0_NOTE)
                if client.subscribed or client.messages or client.oversized:
                    self.deliver(client.messages, client.oversized)
                    client.acknowledge()
                elif time.monotonic() > began + KEEPALIVE_S:
                    raise TimeoutError("the broker does not answer")
        except ConnectionError as error:
            if client.subscribed:
                self._note_end_of_session(time.monotonic() - began)
            elif version == paho.MQTTv5:
                raise _NoSession from error
            raise
        finally:
            if client.at_qos_0:
                self.discarded["unsaved"] += len(client.at_qos_0)
            client.disconnect()
            if connection := client.socket():
                connection.close()

    def _is_extra(self, topic: str) -> bool:
        return any(paho.topic_matches_sub(each, topic) for each in self._extra_topics)

    def _note_end_of_session(self, lasted_s: float) -> None:
        self._brief_sessions = self._brief_sessions + 1 if lasted_s < BRIEF_SESSION_S else 0
        if self._brief_sessions >= BRIEF_SESSIONS and self.journal.is_copy:
            self.journal.renew_identity()
            self.note("This state folder is a copy of one in use, so it now has its own session.")

    def _connect(self, version: MQTTProtocolVersion) -> _Subscriber:
        clean = not self.keeps_session
        client = _Subscriber(self._client_id, version, self._message_bytes, clean)

        def on_connect(
            _client: Any, _data: Any, _flags: Any, reason: ReasonCode, _more: Any
        ) -> None:
            if reason.is_failure:
                client.refusal = f"the broker refused the connection: {reason}"
            else:
                client.subscribe([(topic, 1) for topic in (*self._topics, *self._extra_topics)])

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
            properties.SessionExpiryInterval = 0 if clean else SESSION_EXPIRY_S
            arguments |= {"clean_start": clean, "properties": properties}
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
