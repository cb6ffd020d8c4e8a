"""Lines of text, from a serial port."""

import threading

import serial

from edgewarden.gateway import limits
from edgewarden.gateway.feeds.feed import POLL_S, Feed
from edgewarden.gateway.storage.journal import Message


class LineSplitter:
    """Whole lines out of pieces, holding at most one message's worth of an endless one."""

    def __init__(self) -> None:
        self.unfinished_bytes = 0
        self._rest = b""

    def split(self, piece: bytes) -> tuple[list[Message], int]:
        """The lines that this piece completes, and how many more were too long."""
        *lines, rest = (self._rest + piece).replace(b"\r", b"\n").split(b"\n")
        self.unfinished_bytes = len(rest) if lines else self.unfinished_bytes + len(piece)
        self._rest = rest[: limits.MESSAGE_BYTES + 1]
        fitting = [line for line in lines if len(line) <= limits.MESSAGE_BYTES]
        return [("", line) for line in fitting if line.strip()], len(lines) - len(fitting)


class SerialFeed(Feed):
    def listen(self, stop: threading.Event) -> None:
        splitter = LineSplitter()
        device = str(self.settings.path)
        with serial.Serial(device, self.settings.baud, timeout=POLL_S, exclusive=True) as port:
            self.deliver()
            while not stop.is_set():
                self.deliver(*splitter.split(port.read(port.in_waiting or 1)))
