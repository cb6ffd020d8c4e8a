"""The commands that the manual shows on a real site or real data, run on stand-ins for them."""

import json
import os
import re
import runpy
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import httpx
import msgspec
import psycopg
import pytest
from drawn_photos import drawn_photo, write_class_folders, write_public_collection
from gateway_rig import Page, attacked_traffic
from manual import PAGES, ROOT, blocks, command_lines, quoted_commands
from servers import PATIENCE_S, Mosquitto, camera, free_port, https_sink, self_signed, until

pytest.importorskip("torch")

import edgewarden
from edgewarden.detectors.drone.training import collection
from edgewarden.detectors.drone.training.photos import teacher
from edgewarden.detectors.drone.training.photos.localization import TEACHER
from edgewarden.detectors.drone.training.photos.mobilenet import BACKBONE
from edgewarden.detectors.drone.training.photos.networks import pretrained
from edgewarden.detectors.drone.training.video import network
from edgewarden.detectors.sleep.training import dataset
from edgewarden.gateway import feed_check
from edgewarden.gateway.events import Event
from edgewarden.gateway.power_report import Report
from edgewarden.gateway.storage.store import FeedIncident, Store
from edgewarden.studies.sleep import experiments
from edgewarden.training.options import StudyOptions, TrainOptions

pytestmark = pytest.mark.deep

SERIAL_PORT = "dev/serial/by-id/usb-FTDI_MTM-CM5000MSP-if00-port0"
VARIABLES = {
    "EDGEWARDEN_DATA": "data",
    "XDG_STATE_HOME": "state",
    "XDG_CACHE_HOME": "cache",
    "EDGEWARDEN_TOKEN": "0123456789abcdef",
    "BROKER_PASSWORD": "hunter2",
    "CAMERA_PASSWORD": "hunter2",
    "TTS_API_KEY": "hunter2",
    "NTFY_TOPIC": "alerts",
}
REPORT = Report(0, 7, 1, 60, *(40_000, 1_926_080, 3_000, 15_000, 12_000) * 2)


@pytest.fixture(autouse=True)
def shortened(monkeypatch):
    """Every run is quick, with one epoch and two trials at most, and the largest parts shrink."""
    for options, short in ((TrainOptions, {}), (StudyOptions, {"quick": True})):

        def shorten(self, check=options.__post_init__, short=short):
            check(self)
            vars(self).update(short, epochs=1, tune=self.tune and min(self.tune, 2))

        monkeypatch.setattr(options, "__post_init__", shorten)
    monkeypatch.setattr(network, "BATCHES_PER_EPOCH", 2)
    monkeypatch.setattr(network, "EPOCHS", 1)
    monkeypatch.setattr(collection, "DRAWINGS_PER_CLASS", 2)
    monkeypatch.setattr(collection, "PHOTO_EPOCHS", 1)
    monkeypatch.setattr(
        teacher, "pretrained", lambda name: pretrained(name if name == TEACHER else BACKBONE)
    )
    monkeypatch.setattr(dataset, "NETWORKS", 8)
    monkeypatch.setattr(experiments, "fit_student", partial(dataset.fit_student, networks=8))
    for arch, settings in {
        "forest": {"n_estimators": 3},
        "ann": {"units_0": 8, "units_1": 8},
        "lstm": {"units_1": 4, "units_2": 4},
    }.items():
        monkeypatch.setitem(experiments.QUICK_SETTINGS, arch, settings)


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    return attacked_traffic(tmp_path_factory.mktemp("traffic"), devices=12)


@pytest.fixture(scope="module")
def files(tmp_path_factory, traffic):
    """A folder with a small simulated input under each name that the manual uses."""
    root = tmp_path_factory.mktemp("files")

    def copy(source, *names):
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, root / name)

    copy(traffic.log, "last-week.ndjson", "logs/up.ndjson", "var/log/uplinks/up.ndjson")
    for day in ("loed/01", "loed_later/23", "loed_later/30"):
        copy(traffic.log, f"data/lorawan/{day}_07_2020.ndjson")
    (root / "var/lib/edgewarden").mkdir(parents=True)
    store, incidents = Store(root / "var/lib/edgewarden"), edgewarden.detect("lorawan", traffic.log)
    jamming = next(one for one in incidents if one.threat == "jamming")
    store.record([FeedIncident("fields", jamming)], judged=0)
    store.mark(jamming.id, "confirmed")
    store.database.close()

    edgewarden.simulate("lorawan", root / "rows.csv", recipe="paper", devices=12)
    edgewarden.simulate("sleep", root / "mote-logs/mote.log", devices=5, period_s=30)
    copy(root / "mote-logs/mote.log", "site.log", "var/log/motes.log")
    copy(root / "mote-logs", "data/sleep/cooja")

    drawn_photo("drone", 0).save(root / "photo.jpg")
    copy(write_class_folders(root / "photos", each=6), "holiday", "labelled")
    for scene in range(3):
        edgewarden.simulate("drone", root / f"clips/{scene}.mp4", duration_s=1, seed=scene)
    (root / "clips/scenes.csv").write_text("file,scene\n0.mp4,a\n1.mp4,b\n2.mp4,c\n")
    copy(root / "clips", "more-clips")
    write_public_collection(root / "data/drone", root / "clips")
    copy(root / "clips/0.mp4", "sky.mp4")
    return root


@pytest.fixture(scope="module")
def site(program, postgres, files, traffic, tmp_path_factory):
    """A server for each kind of URL, and `send`, which puts something on every kind of feed."""
    folder = tmp_path_factory.mktemp("servers")
    ports = {scheme: free_port() for scheme in ("mqtts", "rtsp", "udp")}
    certificate, key = self_signed(program("openssl"), folder)
    tls = f"listener {ports['mqtts']} 127.0.0.1\ncertfile {certificate}\nkeyfile {key}"
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as admin:
        admin.execute("CREATE DATABASE searches")
    topic, uplink = next(one for one in traffic.messages if one[0].endswith("/up"))
    event = Event("opened", "farm", 1, 0.0, edgewarden.detect("lorawan", traffic.log)[0])
    messages = [(topic, uplink), ("v3/my-app@ttn/devices/meter/up", uplink)]
    messages.append(("edgewarden/farm/incidents", msgspec.json.encode(event)))
    power_line = re.findall(rb".* P .*\n", (files / "site.log").read_bytes())[0]
    mote, port = os.openpty()

    def send(page):
        broker.publish(messages)
        radio.sendto(REPORT.pack(), ("127.0.0.1", ports["udp"]))
        os.write(mote, power_line)
        page.http.post("/hooks/lorawan", content=uplink)

    with ExitStack() as stack:
        stack.callback(os.close, mote)
        stack.callback(os.close, port)
        broker = Mosquitto(
            program("mosquitto", "/usr/sbin"), folder / "broker", f"allow_anonymous true\n{tls}"
        )
        stack.callback(broker.stop)
        stack.enter_context(camera(program("mediamtx"), folder, ports["rtsp"], files / "sky.mp4"))
        radio = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        web_port = stack.enter_context(https_sink(certificate, key))
        ports |= {"mqtt": broker.port, "ntfys": web_port, "https": web_port}
        ports["postgresql"] = urlsplit(postgres).port
        yield SimpleNamespace(ports=ports, ca=str(certificate), serial=os.ttyname(port), send=send)


def localised(text, ports):
    """Hosts become our own servers, and absolute paths start from the test's folder."""
    text = re.sub(
        r"(\w+)://(\w+@)?[^/\s\"']+",
        lambda url: f"{url[1]}://{url[2] or ''}127.0.0.1:{ports[url[1]]}",
        text,
    )
    text = re.sub(r"(?<=[\s\"])/(?=\w)", f"{Path.cwd()}/", text)
    return text.replace("fd00::/64", "127.0.0.1").replace("PASSWORD=...", "PASSWORD=hunter2")


def typed(line):
    """The arguments of `python -m`, and the environment, that the shell makes of a line."""
    show = "import json, os, sys; print(json.dumps([sys.argv[2:], dict(os.environ)]))"
    shell = f'python() {{ "$0" -S -c "{show}" "$@"; }}\n'
    shell += 'edgewarden() { python -m edgewarden "$@"; }'
    return json.loads(subprocess.check_output(["bash", "-c", f"{shell}\n{line}", sys.executable]))


def run_to_its_end(words, monkeypatch):
    """In this process, which has PyTorch loaded and its runs shortened."""
    assert words[0] == "edgewarden" or words[-1].endswith(".ewm"), "a rebuild must name its output"
    monkeypatch.setattr(sys, "argv", words)
    try:
        runpy.run_module(words[0], run_name="__main__")
    except SystemExit as end:
        assert not end.code, words


def run_until_every_feed_brings_records(words, variables, site):
    page = Page(f"http://127.0.0.1:{(port := free_port())}")
    page.http.auth = ("", variables.get("EDGEWARDEN_TOKEN", ""))
    command = [sys.executable, "-m", *words, "--listen", f"127.0.0.1:{port}"]

    def is_fed():
        assert process.poll() is None, words
        with suppress(httpx.TransportError):
            site.send(page)
            return all(feed["records"] for feed in page.health()["feeds"])

    with subprocess.Popen(command, env=variables | {"SSL_CERT_FILE": site.ca}) as process:
        try:
            until(is_fed, every_s=0.5)
        finally:
            process.terminate()
        assert process.wait(PATIENCE_S) == 0, words


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if command_lines(page, "console") or quoted_commands(page)],
    ids=lambda page: page.name,
)
def test_the_commands_run(page, files, site, postgres, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "home"))
    Path(SERIAL_PORT).parent.mkdir(parents=True)
    Path(SERIAL_PORT).symlink_to(site.serial)
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", site.ca)
    monkeypatch.setattr(feed_check, "LISTEN_S", 1.0)
    monkeypatch.setenv("PGPASSWORD", unquote(urlsplit(postgres).password))
    own = [block for block in blocks(page, "toml") if "[[feed]]" in block]
    site_file = own[0] if own else (ROOT / "examples/site.toml").read_text()
    Path("site.toml").write_text(localised(site_file, site.ports))

    exports = ""
    for line in command_lines(page, "console") + quoted_commands(page):
        if line.startswith("export "):
            exports += f"{line}\n"
            continue
        words, variables = typed(exports + localised(line, site.ports))
        if {"watch", "--serve"} & set(words):
            run_until_every_feed_brings_records(words, variables, site)
        else:
            run_to_its_end(words, monkeypatch)
