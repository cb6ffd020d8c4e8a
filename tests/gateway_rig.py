"""A real `watch` process and its traffic, for the gateway's tests and benchmarks."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

import httpx
import polars as pl
from servers import PATIENCE_S, free_port, until

import edgewarden
from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.simulation.chirpstack import chirpstack_events
from edgewarden.sources import Intake, find_sources


class Traffic(NamedTuple):
    messages: list  # topic and body
    log: Path  # the same bodies, one a line
    incidents: list  # as `detect` finds them


def attacked_traffic(folder, devices):
    table, log = folder / "fleet.parquet", folder / "uplinks.ndjson"
    edgewarden.simulate("lorawan", table, devices=devices, seed=3)
    events = list(chirpstack_events(pl.concat(read_records(find_sources(table), Intake()))))
    log.write_bytes(b"".join(event.body + b"\n" for event in events))
    incidents = [incident.as_json() for incident in edgewarden.detect("lorawan", log)]
    assert incidents
    return Traffic([(event.topic, event.body) for event in events], log, incidents)


def gist(incidents):
    """What `watch` and `detect` must agree on."""
    keys = ("threat", "subject", "devices", "start", "raised", "end", "severity", "evidence")
    return sorted(json.dumps([incident[key] for key in keys]) for incident in incidents)


class Page:
    """A running site, seen through its HTTP interface."""

    def __init__(self, url):
        self.url = url
        self.http = httpx.Client(base_url=url, trust_env=False, verify=False, timeout=PATIENCE_S)

    def metric(self, name, **labels):
        lines = self.http.get("/metrics").text.splitlines()
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        series = [line for line in lines if re.match(rf"(edgewarden_)?{name}[ {{]", line)]
        return sum(float(line.split()[-1]) for line in series if all(w in line for w in wanted))

    def records(self):
        return self.metric("records_total")

    def health(self):
        return self.http.get("/healthz").json()

    def state(self):
        return self.http.get("/api/state", params={"open": 500, "closed": 500}).json()

    def incidents(self):
        state = self.state()
        return state["open"] + state["closed"]

    def devices(self, **query):
        return self.http.get("/api/devices", params=query).json()


class Watch(Page):
    """`edgewarden watch` as a process, with its events and its log in files."""

    def __init__(self, folder, *arguments, launcher=()):
        port = free_port()
        super().__init__(f"http://127.0.0.1:{port}")
        folder.mkdir(exist_ok=True)
        self.folder, self._events, self._log = folder / "state", folder / "events", folder / "log"
        self._command = [
            *(launcher or (sys.executable, "-m", "edgewarden")),
            *("watch", *map(str, arguments), "--state", self.folder),
            *("--listen", f"127.0.0.1:{port}", "--output", self._events),
        ]

    def start(self, healthy=True):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)

        def is_ready():
            assert self.process.poll() is None, self.log()
            with suppress(httpx.TransportError):
                return self.health()["ok"] or not healthy

        until(is_ready)
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(PATIENCE_S)

    def kill(self):
        self.stop(signal.SIGKILL)

    def log(self):
        return self._log.read_text()

    def events(self):
        text = self._events.read_text() if self._events.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]


def kill_trial(watch, broker, traffic, kills):
    """Publish it all, killing `watch` with messages in flight, and wait until it has settled."""
    random, messages, client = Random(kills), traffic.messages, broker.client()
    for part in range(kills):
        share = messages[len(messages) * part // kills : len(messages) * (part + 1) // kills]
        early = random.randrange(len(share))
        broker.publish(share[:early])
        time.sleep(random.uniform(0, 0.5))  # some are judged, some committed, some only sent
        sent = [client.publish(topic, body, 1) for topic, body in share[early:]]
        sent[len(sent) // 2].wait_for_publish(PATIENCE_S)
        watch.kill()
        sent[-1].wait_for_publish(PATIENCE_S)
        watch.start()
    client.loop_stop()
    until(lambda: watch.records() >= len(messages))
    with suppress(AssertionError):  # the caller says what differs
        until(lambda: gist(watch.incidents()) == gist(traffic.incidents), patience_s=30)
    until(lambda: not watch.metric("outbox_events"))
