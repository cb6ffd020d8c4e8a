"""Signs of life for those outside: systemd's watchdog, and a heartbeat URL."""

import logging
import os
import socket
import threading
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPException

log = logging.getLogger(__name__)

HEARTBEAT_S, HEARTBEAT_TIMEOUT_S = 60.0, 10.0


def notify_systemd(message: str) -> None:
    """As sd_notify(3). It does nothing unless systemd started this process and listens."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            is_abstract = address.startswith("@")
            systemd.setblocking(False)
            systemd.sendto(message.encode(), f"\0{address[1:]}" if is_abstract else address)


def send_heartbeats(url: str, is_alive: Callable[[], bool], stop: threading.Event) -> None:
    """Request the URL each minute while the site works. Its owner notices when that stops."""
    fault, wait_s = "", 0.0
    while not stop.wait(wait_s):
        wait_s = HEARTBEAT_S
        if not is_alive():
            continue
        try:
            with urllib.request.urlopen(url, timeout=HEARTBEAT_TIMEOUT_S):
                fault = ""
        except (OSError, HTTPException) as error:
            cause = str(error) if isinstance(error, OSError) else type(error).__name__
            if cause != fault:
                log.warning("The heartbeat was not taken, and will be sent again: %s", cause)
            fault = cause
