"""A subscription in a persistent session, acknowledged only after the commit."""

import hashlib
import select
import threading
import time
from contextlib import suppress
from typing import Any

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edgewarden.errors import InputError
from edgewarden.gateway import limits
from edgewarden.gateway.broker import KEEPALIVE_S, TOPIC_ROOT, Broker
from edgewarden.gateway.config import INCIDENTS, FeedSettings
from edgewarden.gateway.feeds.feed import POLL_S, Feed
from edgewarden.gateway.feeds.packets import PacketCutter
from edgewarden.gateway.storage.journal import Journal

UPLINK_TOPICS = ("application/+/device/+/event/+", "v3/+/devices/+/up", "v3/+/devices/+/join")
INCIDENT_TOPICS = (f"{TOPIC_ROOT}/+/incidents", f"{TOPIC_ROOT}/+/status")
# Mosquitto's default of 20 in flight allows 1,000 messages a second when a commit takes 20 ms.
IN_FLIGHT = limits.REMEMBERED_MESSAGES // 2
SESSION_EXPIRY_S = 30 * 86_400
READ_BYTES = 256 * 1024


class _Subscriber(paho.Client):
    """paho runs the connection; published messages go round it, through the cutter."""

    def __init__(self, client_id: str, version: MQTTProtocolVersion, message_bytes: int) -> None:
        modern = version == paho.MQTTv5
        super().__init__(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if modern else False,
            protocol=version,
            reconnect_on_failure=False,
        )
        self.cutter = PacketCutter(message_bytes, has_properties=modern)
        self.subscribed = False
        self.refusal = ""

    def _sock_recv(self, bufsize: int) -> bytes:
        if not self.cutter.control:
            raise BlockingIOError
        wanted = bytes(self.cutter.control[:bufsize])
        del self.cutter.control[:bufsize]
        return wanted

    def poll(self) -> None:
        """Read all that the broker has sent, up to one commit's worth, and keep the line alive."""
        if (connection := self.socket()) is None:
            raise ConnectionError("the broker closed the connection")
        budget = limits.COMMIT_BYTES
        received = None
        select.select([connection], [connection] if self.want_write() else [], [], POLL_S)
        with suppress(BlockingIOError):
            while budget > 0 and (received := super()._sock_recv(READ_BYTES)):
                self.cutter.cut(received)
                budget -= len(received)
        status = MQTTErrorCode.MQTT_ERR_SUCCESS
        while self.cutter.control and not status and self.socket():
            status = self.loop_read()
        status = status or self.loop_write() or self.loop_misc()
        # What came just before the close is delivered first; the next poll sees the close again.
        closed = received == b"" and budget == limits.COMMIT_BYTES
        if self.refusal or closed or status:
            raise ConnectionError(self.refusal or "the broker closed the connection")

    def acknowledge(self, packets: bytearray) -> None:
        if packets:
            self._packet_queue(paho.PUBACK, packets, 0, 1)


class MqttFeed(Feed):
    redelivers = True

    def __init__(self, settings: FeedSettings, journal: Journal) -> None:
        super().__init__(settings, journal)
        self._broker = Broker(settings)
        relayed = settings.model == INCIDENTS
        named = settings.topics + ((self._broker.topic,) if self._broker.topic else ())
        self._topics = named or (INCIDENT_TOPICS if relayed else UPLINK_TOPICS)
        self._message_bytes = limits.INCIDENT_BYTES if relayed else limits.MESSAGE_BYTES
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
                published = client.cutter.take()
                if client.subscribed or published.messages or published.oversized:
                    self.deliver(published.messages, published.oversized)
                    client.acknowledge(published.acknowledgements)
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
            # The default topics cover two network servers, and a broker may allow only its own.
            if len(refused) == len(self._topics) or (refused and self._topics != UPLINK_TOPICS):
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
