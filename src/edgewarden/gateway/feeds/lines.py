"""Feeds of text lines: a serial port, and a log file that is followed as it grows."""

import hashlib
import os
import threading
from pathlib import Path
from typing import BinaryIO

import serial

from edgewarden.gateway import limits
from edgewarden.gateway.feeds.feed import POLL_S, Feed
from edgewarden.gateway.storage.journal import Message

# A log is known by how it starts, since an inode number is used again.
FINGERPRINT_BYTES = 1024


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


class LogFeed(Feed):
    """Reads a log from its start, or from where it was left, through rotation and truncation."""

    def listen(self, stop: threading.Event) -> None:
        path = self.settings.path
        while not stop.is_set():
            with path.open("rb", buffering=0) as file:
                self._follow(path, file, stop)

    def _follow(self, path: Path, file: BinaryIO, stop: threading.Event) -> None:
        bookmark = self.journal.bookmark(self.name)
        if _holds(file, bookmark):
            file.seek(int(bookmark.partition(":")[0]))
        else:
            bookmark = _bookmark(file, 0)
        splitter = LineSplitter()
        while not stop.is_set() and _holds(file, bookmark):
            # Asked before the read, so that the old file's last lines are not left behind.
            replaced = (
                not os.path.samestat(path.stat(), os.fstat(file.fileno()))
                if path.exists()
                else None
            )
            piece = file.read(limits.COMMIT_BYTES)
            messages, oversized = splitter.split(piece)
            bookmark = _bookmark(file, file.tell() - splitter.unfinished_bytes)
            self.deliver(messages, oversized, bookmark)
            if not piece:
                if replaced is not False:
                    return
                stop.wait(POLL_S)


def _bookmark(file: BinaryIO, offset: int) -> str:
    start = os.pread(file.fileno(), min(offset, FINGERPRINT_BYTES), 0)
    return f"{offset}:{hashlib.sha256(start).hexdigest()[:16]}"


def _holds(file: BinaryIO, bookmark: str) -> bool:
    offset = int(bookmark.partition(":")[0] or 0)
    return offset <= os.fstat(file.fileno()).st_size and _bookmark(file, offset) == bookmark
