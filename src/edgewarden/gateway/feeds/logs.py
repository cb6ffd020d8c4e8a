"""A log file that is followed as it grows, through rotation and truncation."""

import glob
import gzip
import hashlib
import os
import threading
import zlib
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

from edgewarden.gateway import limits
from edgewarden.gateway.feeds.feed import POLL_S, Feed
from edgewarden.gateway.feeds.lines import LineSplitter

# A log is known by how it starts, since an inode number is used again.
FINGERPRINT_BYTES = 1024
_UNREADABLE = (OSError, EOFError, zlib.error)


class LogFeed(Feed):
    """The bookmark is an offset, and a digest of the start of the file that it is in."""

    def listen(self, stop: threading.Event) -> None:
        path = self.settings.path
        while not stop.is_set():
            with path.open("rb") as file:
                bookmark = self.journal.bookmark(self.name)
                if bookmark and not _holds(path, bookmark):
                    self._finish_rotated(path, bookmark, stop)
                    bookmark = ""
                self._read(file, _offset(bookmark), stop, followed=path)

    def _finish_rotated(self, path: Path, bookmark: str, stop: threading.Event) -> None:
        """Read on in the log's copy or under its new name, and then any later rotations."""
        rotated = [
            each for each in path.parent.glob(f"{glob.escape(path.name)}[.-]*") if each.is_file()
        ]
        rotated.sort(key=lambda each: each.stat().st_mtime_ns)
        places = [place for place, each in enumerate(rotated) if _holds(each, bookmark)]
        offset = _offset(bookmark)
        for each in rotated[places[-1] :] if places else ():
            with suppress(*_UNREADABLE), _open(each) as file:
                self._read(file, offset, stop)
            offset = 0

    def _read(
        self, file: BufferedIOBase, offset: int, stop: threading.Event, followed: Path | None = None
    ) -> None:
        """To the file's end or, if it is followed, until it is truncated or has a successor."""
        head, splitter = file.read(min(offset, FINGERPRINT_BYTES)), LineSplitter()
        file.seek(offset)
        while not stop.is_set():
            if followed and _is_truncated(file, head):
                return
            # Asked before the read, so that the old file's last lines are not left behind.
            is_over = followed is None or _has_successor(followed, file)
            piece = file.read(limits.COMMIT_BYTES)
            head += piece[: FINGERPRINT_BYTES - len(head)]
            messages, oversized = splitter.split(piece or (b"\n" if is_over else b""))
            offset = file.tell() - splitter.unfinished_bytes
            self.deliver(messages, oversized, _bookmark(head, offset))
            if not piece:
                if is_over:
                    return
                stop.wait(POLL_S)


def _has_successor(path: Path, file: BufferedIOBase) -> bool:
    """Until the new file has a line, the writer may still be adding to the old one."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return not os.fstat(file.fileno()).st_nlink  # deleted, and not just renamed
    return status.st_size > 0 and not os.path.samestat(status, os.fstat(file.fileno()))


def _is_truncated(file: BufferedIOBase, head: bytes) -> bool:
    descriptor = file.fileno()
    return os.fstat(descriptor).st_size < file.tell() or os.pread(descriptor, len(head), 0) != head


def _open(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


def _offset(bookmark: str) -> int:
    return int(bookmark.partition(":")[0] or 0)


def _bookmark(head: bytes, offset: int) -> str:
    return f"{offset}:{hashlib.sha256(head[:offset]).hexdigest()[:16]}"


def _holds(path: Path, bookmark: str) -> bool:
    offset = _offset(bookmark)
    with suppress(*_UNREADABLE), _open(path) as file:
        if _bookmark(file.read(FINGERPRINT_BYTES), offset) == bookmark:
            file.seek(max(offset - 1, 0))
            return not offset or bool(file.read(1))
    return False
