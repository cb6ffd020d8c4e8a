import os
import socket
import time

import numpy as np
import pytest
from gateway_rig import gist
from hypothesis import given
from hypothesis import strategies as st
from servers import PATIENCE_S, free_port, until

import edgewarden
from edgewarden.detectors.sleep.live import FAST_FOR_S, FAST_PERIOD_S, PowerLineReader
from edgewarden.detectors.sleep.readers.power_report import Reply, Report, unpack_report
from edgewarden.detectors.sleep.simulation.motes import STEP_S, ReportingMotes
from edgewarden.detectors.sleep.simulation.network import Attack, Mesh
from edgewarden.errors import InputError
from edgewarden.gateway.storage.journal import Entry
from edgewarden.sources import Intake

VICTIM = 3
REPORT = Report(0, 7, 1, 60, 0, 0, 0, 0, 0, 40_000, 1_926_080, 3_000, 15_000, 12_000)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A log's text, its count of reports, and what `detect` finds in it."""
    log = tmp_path_factory.mktemp("motes") / "motes.log"
    edgewarden.simulate("sleep", log)
    incidents = [incident.as_json() for incident in edgewarden.detect("sleep", log)]
    assert incidents
    return log.read_bytes(), log.read_bytes().count(b" P "), gist(incidents)


def test_a_log_is_followed_through_a_restart_and_a_rotation(serve, tmp_path, run):
    text, reports, expected = run
    log, third = tmp_path / "motes.log", len(text) // 3
    rotation = text.index(b"\n", 2 * third) + 1
    page = serve("sleep", log, healthy=False, lateness_s=0.5)
    assert "No such file" in until(lambda: page.health()["feeds"][0]["fault"])
    log.write_bytes(text[:third])  # which ends in the middle of a line
    until(page.records)
    page.stop()

    page = serve("sleep", log, lateness_s=0.5)
    with log.open("ab") as file:
        file.write(text[third:rotation])
    log.rename(tmp_path / "motes.log.1")
    log.write_bytes(text[rotation:])
    until(lambda: page.records() == reports)
    until(lambda: gist(page.incidents()) == expected)
    assert page.metric("dropped_total") == 0

    log.write_bytes(text[text.rindex(b"\n", 0, -1) + 1 :])  # cut short in place, as by copytruncate
    until(lambda: page.records() == reports + 1)


def test_a_serial_port_is_read_again_after_it_is_unplugged(serve, tmp_path, run):
    text, reports, expected = run
    half, link = text.index(b"\n", len(text) // 2) + 1, tmp_path / "ttyUSB0"
    page = serve("sleep", f"serial://{link}", healthy=False, lateness_s=0.5)
    for part, total in ((text[:half], text[:half].count(b" P ")), (text[half:], reports)):
        until(lambda: page.health()["feeds"][0]["state"] == "down")
        mote, port = os.openpty()
        link.symlink_to(os.ttyname(port))
        until(lambda: page.health()["ok"])
        with os.fdopen(mote, "wb") as line:
            line.write(b"\xff\x00 booting\r\n" + part.replace(b"\n", b"\r\n"))
            line.flush()
            until(lambda total=total: page.records() == total)
            link.unlink()
        os.close(port)
    assert until(lambda: gist(page.incidents()) == expected)


def test_unstamped_lines_are_timed_by_the_platforms_tick_rate():
    reader = PowerLineReader("mote", Intake(platform="cc2650"))
    records, _ = reader.read([("", b"Energest: 0 9000 646360 100 4000", 1e9)])
    assert records["period_s"].to_list() == [10.0]


@given(st.binary(min_size=40, max_size=50))
def test_a_datagram_is_a_report_only_if_it_is_all_of_one(noise):
    assert unpack_report(REPORT.pack()) == REPORT
    assert len(REPORT.pack()) == 48
    report = unpack_report(b"\x01" + noise)
    assert report is None or report.pack() == b"\x01" + noise


def test_a_suspect_mote_is_asked_to_report_faster_for_a_while(serve):
    address = ("127.0.0.1", free_port())
    page = serve("sleep", "udp://{}:{}".format(*address))
    parts, motes = (
        page.service.components,
        ReportingMotes(Mesh(6, np.random.default_rng(1)), period_s=15),
    )
    flood = [Attack("udp_flood", (VICTIM - 1,), gap_s=0.2)]
    pipeline, sent = parts.processor.pipelines["sleep"], 0
    reader = pipeline.reader

    def has_judged(at):
        with parts.processor.lock:
            return (pipeline.devices()["last_seen"] >= at).any()

    for step in range(-300, 0):  # 23 quiet minutes, then a flood until it is suspected
        messages = [("", report.pack()) for report in motes.step(flood if step >= -24 else ())]
        at = time.time() + step * STEP_S
        parts.journal.append(Entry("sleep", at, messages, listened_s=0.0))
        sent += len(messages)
        if step >= -24 and messages:
            until(lambda at=at: has_judged(at))
            with parts.processor.lock:
                if str(VICTIM) in reader.suspects:
                    break
    assert step < -1

    def victims_report():
        while True:
            for report in motes.step(flood):
                if report.mote == VICTIM:
                    return report

    with socket.socket(type=socket.SOCK_DGRAM) as radio:
        radio.settimeout(PATIENCE_S)
        radio.connect(address)
        radio.send(b"noise")
        radio.send(victims_report().pack())
        motes.obey(VICTIM, Reply.unpack(radio.recv(99)))
        fast = FAST_FOR_S // FAST_PERIOD_S
        reports = [victims_report() for _ in range(fast + 2)]
        assert [report.period_s for report in reports] == [FAST_PERIOD_S] * fast + [15, 15]
        for report in reports * 2:
            radio.send(report.pack())
        until(lambda: page.metric("dropped_total", reason="duplicate") == len(reports))
        radio.setblocking(False)
        with pytest.raises(BlockingIOError):  # it is left alone now
            radio.recv(99)
    assert page.metric("dropped_total", reason="malformed") == 1


def test_reports_come_only_from_allowed_networks(serve):
    port = free_port()
    with pytest.raises(InputError, match="allow = "):
        serve("sleep", f"udp://0.0.0.0:{port}")
    page = serve("sleep", f"udp://127.0.0.1:{port}", allow=("127.0.0.2/32",))
    for sender in ("127.0.0.1", "127.0.0.2"):
        with socket.socket(type=socket.SOCK_DGRAM) as radio:
            radio.bind((sender, 0))
            radio.sendto(REPORT.pack(), ("127.0.0.1", port))
    until(lambda: page.records() == 1)
    assert page.metric("dropped_total", reason="not_allowed") == 1
