import gzip
import os
import threading
from contextlib import contextmanager

import pytest
from servers import until

from edgewarden.gateway.config import FeedSettings
from edgewarden.gateway.feeds.logs import LogFeed
from edgewarden.gateway.storage.journal import Journal


def text(start, end):
    return b"".join(b"line %d\n" % number for number in range(start, end))


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "motes.log").write_bytes(text(0, 200))
    return path


@pytest.fixture
def following(log, tmp_path):
    journal = Journal(tmp_path / "journal.db")

    def lines():
        entries = journal.take(0, journal.last_number)
        return b"".join(line + b"\n" for *_, entry in entries for _, line in entry.messages)

    @contextmanager
    def follow(until_line):
        feed, stop = LogFeed(FeedSettings(model="sleep", url=str(log)), journal), threading.Event()
        (thread := threading.Thread(target=feed.run, args=(stop,))).start()
        try:
            until(lambda: feed.state == "up")
            yield feed
            until(lambda: lines().endswith(text(until_line - 1, until_line)))
        finally:
            stop.set()
            thread.join()
        assert lines() == text(0, until_line)

    return follow


def test_a_writer_may_go_on_in_the_renamed_file(log, following):
    with following(until_line=400) as feed, log.open("ab", buffering=0) as writer:
        log.rename(f"{log}.1")
        log.touch()
        for _ in range(2):
            until(lambda before=feed.active_at: feed.active_at > before)
        writer.write(text(200, 300).rstrip())
        log.write_bytes(text(300, 400))


@pytest.mark.parametrize("compressed", [False, True])
def test_rotations_while_we_were_stopped_lose_nothing(log, following, compressed):
    with following(until_line=200):
        pass
    pack, suffix = (gzip.compress, ".gz") if compressed else (bytes, "")
    for age, lines in ((3, text(-50, 0)), (2, text(0, 250)), (1, text(250, 300))):
        (rotated := log.with_name(f"{log.name}.{age}{suffix}")).write_bytes(pack(lines))
        os.utime(rotated, (1000 - age, 1000 - age))
    log.write_bytes(text(300, 400))
    with following(until_line=400):
        pass
