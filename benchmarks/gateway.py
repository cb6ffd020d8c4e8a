"""`edgewarden watch` against a real Mosquitto: its rate, and its delay from publish to commit.

The messages are the real ChirpStack events, sent by ever more copies of their devices.
"""

import json
import shutil
import signal
import socket
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import paho.mqtt.client as paho
from harness import data_folder, report
from paho.mqtt.properties import VariableByteIntegers

from edgewarden.sources import find_sources

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from gateway_rig import Watch
from servers import Mosquitto, until

Message = tuple[str, bytes]

QUEUED, QUEUED_FOR_SCRIPT, WARM_UP = 80_000, 2_000, 500
# The longer run takes in a checkpoint.
RATE, PACED_S, SLOW_PACED_S = 2_000, 32, 8
# Logs when each commit ends and how many messages it held, and can slow it to an SD card's pace.
TIMED_WATCH = """
import sys, time
from edgewarden.cli import main
from edgewarden.gateway.storage.journal import Journal
log, delay_s = open(sys.argv.pop(1), "w", buffering=1), float(sys.argv.pop(1))
append = Journal.append
def timed(journal, entry, bookmark=None):
    if delay_s:
        time.sleep(delay_s)
    append(journal, entry, bookmark)
    print(time.time(), len(entry.messages), file=log)
Journal.append = timed
main()
"""


def real_events(count: int) -> list[Message]:
    """Distinct uplinks in time order, from as many copies of the fleet as it takes."""
    sources = find_sources(data_folder() / "lorawan" / "chirpstack4")
    lines = [line for source in sources for line in source.read(1 << 30).splitlines()]
    uplinks = [(json.loads(line), line) for line in lines if b'"rxInfo"' in line]
    uplinks.sort(key=lambda pair: pair[0]["time"])
    copies = -(-count // len(uplinks))
    return [
        (f"application/1/device/{device}/event/up", line.replace(own.encode(), device.encode()))
        for event, line in uplinks
        for own in [event["deviceInfo"]["devEui"]]
        for device in (f"{copy:04x}{own[4:]}" for copy in range(copies))
    ][:count]


@contextmanager
def fresh_broker(settings: str = "") -> Iterator[tuple[Mosquitto, Path]]:
    with TemporaryDirectory(dir=Path.home()) as scratch:  # /tmp may be in memory
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        broker = Mosquitto(program, Path(scratch, "broker"), f"allow_anonymous true\n{settings}")
        try:
            yield broker, Path(scratch)
        finally:
            broker.stop()


class Publisher:
    """Sends at QoS 1 from a bare socket, since paho would be the slowest part of the trial."""

    def __init__(self, broker: Mosquitto) -> None:
        self._socket = socket.create_connection(("127.0.0.1", broker.port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")
        self._replies = self._socket.makefile("rb")
        self._replies.read(4)
        self._sent = 0

    def send(self, messages: list[Message]) -> None:
        """Return once the broker has acknowledged them all."""
        for start in range(0, len(messages), 1000):
            packets = [self._packet(*message) for message in messages[start : start + 1000]]
            self._socket.sendall(b"".join(packets))
            self._replies.read(4 * len(packets))

    def _packet(self, topic: str, body: bytes) -> bytes:
        self._sent += 1
        rest = (
            len(topic).to_bytes(2) + topic.encode() + (1 + self._sent % 65_535).to_bytes(2) + body
        )
        return b"\x32" + VariableByteIntegers.encode(len(rest)) + rest


def paho_rate(messages: list[Message], handle: Callable[[bytes], None]) -> float:
    """Messages a second that a paho subscriber takes from the broker's queue."""
    with fresh_broker() as (broker, _):
        client = paho.Client(paho.CallbackAPIVersion.VERSION2, "peer", clean_session=False)
        client.on_connect = lambda *_: client.subscribe("application/#", 1)
        client.on_subscribe = lambda *_: client.disconnect()
        client.connect("127.0.0.1", broker.port)
        client.loop_forever()
        Publisher(broker).send(messages)
        left = len(messages)

        def on_message(_client: object, _data: object, message: paho.MQTTMessage) -> None:
            nonlocal left
            handle(message.payload)
            if not (left := left - 1):
                client.disconnect()

        client.on_connect, client.on_message = None, on_message
        began = time.perf_counter()
        client.reconnect()
        client.loop_forever()
        return len(messages) / (time.perf_counter() - began)


def script_rate(messages: list[Message]) -> float:
    """The obvious script: paho, json, scikit-learn, and a default SQLite commit per message."""
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier((8,), tol=1).fit(
        np.random.default_rng(0).normal(size=(90, 3)), [0, 1, 2] * 30
    )
    with TemporaryDirectory(dir=Path.home()) as scratch:
        database = sqlite3.connect(Path(scratch, "script.db"))
        database.execute("CREATE TABLE uplinks (device, time, label)")

        def handle(body: bytes) -> None:
            event = json.loads(body)
            radio = event["rxInfo"][0]
            label = model.predict([[radio.get("rssi", 0), radio.get("snr", 0), event["fCnt"]]])[0]
            row = event["deviceInfo"]["devEui"], event["time"], int(label)
            database.execute("INSERT INTO uplinks VALUES (?, ?, ?)", row)
            database.commit()

        return paho_rate(messages, handle)


@contextmanager
def timed_watch(broker: Mosquitto, folder: Path, delay_s: float = 0.0) -> Iterator[Watch]:
    launcher = (sys.executable, "-c", TIMED_WATCH, str(folder / "commits"), str(delay_s))
    watch = Watch(folder / "watch", "lorawan", broker.url, launcher=launcher).start()
    try:
        yield watch
    finally:
        watch.kill()


def judged(watch: Watch, count: int) -> None:
    until(lambda: watch.records() >= count, every_s=0.1)
    assert watch.records() == count


def warm_up(watch: Watch, publisher: Publisher, messages: list[Message]) -> list[Message]:
    """Let the detector load its compiled code. Returns the messages that are left."""
    publisher.send(messages[:WARM_UP])
    judged(watch, WARM_UP)
    time.sleep(3)
    return messages[WARM_UP:]


def watch_rate(messages: list[Message]) -> float:
    """Messages a second that are committed, parsed and judged, from the broker's queue."""
    with fresh_broker() as (broker, folder), timed_watch(broker, folder) as watch:
        publisher = Publisher(broker)
        rest = warm_up(watch, publisher, messages)
        watch.process.send_signal(signal.SIGSTOP)
        publisher.send(rest)
        began = time.perf_counter()
        watch.process.send_signal(signal.SIGCONT)
        judged(watch, len(messages))
        return len(rest) / (time.perf_counter() - began)


def paced(messages: list[Message], delay_s: float) -> tuple[float, int]:
    """The 99th percentile from publish to commit, and the loss, with Mosquitto's default queue."""
    with (
        fresh_broker("max_queued_messages 1000") as (broker, folder),
        timed_watch(broker, folder, delay_s) as watch,
    ):
        publisher = Publisher(broker)
        rest = warm_up(watch, publisher, messages)
        # Delays count from when a message was due, so a publisher that falls behind hides nothing.
        due, sent = time.time() + np.arange(len(rest)) / RATE, 0
        while sent < len(rest):
            time.sleep(max(due[sent] - time.time(), 0))
            reached = int(np.searchsorted(due, time.time()))
            publisher.send(rest[sent:reached])
            sent = reached
        with suppress(AssertionError):
            until(lambda: watch.records() == len(messages), patience_s=15, every_s=0.5)
        times, counts = np.loadtxt(folder / "commits", unpack=True)
        committed = np.repeat(times, counts.astype(int))[len(messages) - len(rest) :]
        return float(np.quantile(committed - due[: len(committed)], 0.99)), len(messages) - int(
            watch.records()
        )


def main() -> None:
    messages = real_events(QUEUED)
    ours, idle = watch_rate(messages), paho_rate(messages, lambda _: None)
    script = script_rate(messages[:QUEUED_FOR_SCRIPT])
    for peer, rate, target in (
        ("the obvious script", script, 10),
        ("paho doing nothing", idle, 0.5),
    ):
        measured = f"{ours / rate:.1f}x: {ours:,.0f} against {rate:,.0f} messages a second"
        report(f"MQTT ingest, against {peer}", f"{target:g}x", measured, ours / rate >= target)
    p99_s, lost = paced(messages[: WARM_UP + RATE * PACED_S], delay_s=0)
    report(
        "Publish to commit at 2,000 a second",
        "p99 under 50 ms",
        f"{p99_s * 1e3:.1f} ms",
        p99_s < 0.05 and not lost,
    )
    p99_s, lost = paced(messages[: WARM_UP + RATE * SLOW_PACED_S], delay_s=0.02)
    report(
        "The same with 20 ms commits", "no loss", f"{lost} lost; p99 {p99_s * 1e3:.0f} ms", not lost
    )


if __name__ == "__main__":
    main()
