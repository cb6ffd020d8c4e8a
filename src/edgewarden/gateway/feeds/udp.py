"""Datagrams from allowed networks, which the detector's reader may answer."""

import ipaddress
import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from edgewarden.errors import InputError
from edgewarden.gateway.config import FeedSettings, is_loopback
from edgewarden.gateway.feeds.feed import POLL_S, Feed
from edgewarden.gateway.storage.journal import Journal

DATAGRAMS_PER_COMMIT = 2_000
DATAGRAM_BYTES = 1280  # IPv6's smallest MTU, which is also 6LoWPAN's
RECEIVE_BUFFER_BYTES = 4 * 1024 * 1024


class UdpFeed(Feed):
    redelivers = True

    def __init__(
        self, settings: FeedSettings, journal: Journal, reply: Callable[[bytes], bytes | None]
    ) -> None:
        super().__init__(settings, journal)
        self._reply = reply
        parts = urlsplit(settings.url)
        if not parts.port:
            raise InputError(f"Feed {self.name} needs a port, as in udp://127.0.0.1:5688.")
        self._host, self._port = parts.hostname or "127.0.0.1", parts.port
        try:
            self._allowed = [
                ipaddress.ip_network(network, strict=False) for network in settings.allow
            ]
        except ValueError as error:
            raise InputError(f"Feed {self.name}: in `allow`, {error}.") from error
        if not self._allowed and not is_loopback(self._host):
            raise InputError(
                f"Feed {self.name} would take reports from any machine, since they have no token.\n"
                'Name the motes\' network in a site file, as in allow = ["fd00::/64"].'
            )

    def listen(self, stop: threading.Event) -> None:
        family, kind, _, _, address = socket.getaddrinfo(
            self._host, self._port, type=socket.SOCK_DGRAM
        )[0]
        with socket.socket(family, kind) as port:
            port.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
            port.bind(address)
            port.setblocking(False)
            while not stop.is_set():
                select.select([port], [], [], POLL_S)
                received = self._receive(port)
                replies = [(self._reply(datagram), sender) for datagram, sender in received]
                self.deliver([("", datagram) for datagram, _ in received])
                for reply, sender in replies:
                    if reply:
                        with suppress(OSError):  # a lost reply costs speed, not a record
                            port.sendto(reply, sender)

    def _receive(self, port: socket.socket) -> list[tuple[bytes, Any]]:
        received = []
        with suppress(BlockingIOError):
            for _ in range(DATAGRAMS_PER_COMMIT):
                datagram, sender = port.recvfrom(DATAGRAM_BYTES)
                if self._admits(sender[0]):
                    received.append((datagram, sender))
                else:
                    self.discarded["not_allowed"] += 1
        return received

    def _admits(self, host: str) -> bool:
        if not self._allowed:
            return True
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return any(address in network for network in self._allowed)
