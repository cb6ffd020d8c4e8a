"""The exported Contiki-NG module and the example, built for this computer and for a Cortex-M3."""

import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from servers import PATIENCE_S, free_port, until

import edgewarden
from edgewarden.detectors.sleep.live import PowerReportReader
from edgewarden.detectors.sleep.readers.logs import LogReader
from edgewarden.detectors.sleep.readers.power_report import Reply, unpack_report
from edgewarden.sources import Intake

STAND_IN = Path(__file__).with_name("contiki")
EXAMPLE = Path(__file__).parents[2] / "examples/contiki-ng/sensor.c"
# The flags of Contiki-NG's Makefile.arm.
CORTEX_M3 = ["-mcpu=cortex-m3", "-mthumb", "-std=c99", "-Os", "-fshort-enums"]
CORTEX_M3 += ["-ffunction-sections", "-fdata-sections", "-fno-strict-aliasing"]
FLOOD = 240  # datagrams a minute
NO_ROUTE, UPWARD, BOTH_WAYS = range(3)


@pytest.fixture(scope="module")
def module(tmp_path_factory, program):
    program("cc")
    folder = tmp_path_factory.mktemp("ew_sleep")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("edgewarden.export.c.export.BOARDS", ())
        edgewarden.export_model("sleep", folder, to="c", int8=True)
    return folder


def build(compiler, module, *arguments):
    """As Contiki-NG builds a folder that MODULES_REL names."""
    flags = ["-Wall", "-Werror", "-DCONTIKI=1", "-DNETSTACK_CONF_WITH_IPV6=1"]
    flags += ["-imacros", "module-macros.h", "-I.", "-I", STAND_IN]
    sources = sorted(module.glob("*.c"))
    subprocess.run([compiler, *flags, *sources, *arguments], cwd=module, check=True)


@contextmanager
def running(module, port, application=EXAMPLE):
    """Gives a call that lets a period pass, and returns the next one's length and the line."""
    settings = [f"-DEW_SLEEP_CONF_PORT={port}", "-DEW_SLEEP_CONF_SERIAL=1", "-fsanitize=undefined"]
    build("cc", module, *settings, "-fno-sanitize-recover", application, STAND_IN / "host.c")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(module / "a.out", text=True, bufsize=1, **pipes) as mote:

        def period(a_minute=0, route=BOTH_WAYS, wait_s=0):
            mote.stdin.write(f"{a_minute} {route} {int(wait_s * 1000)}\n")
            printed = mote.stdout.readline()
            return float(mote.stdout.readline().split()[1]), printed

        yield period


@pytest.fixture
def gateway():
    with socket.socket(type=socket.SOCK_DGRAM) as port:
        port.bind(("127.0.0.1", 0))
        port.settimeout(PATIENCE_S)
        yield port


@pytest.fixture
def mote(module, gateway):
    with running(module, gateway.getsockname()[1]) as period:
        yield period, gateway


def test_a_flooded_mote_is_asked_to_hurry_by_watch_and_then_named(module, start_watch):
    port = free_port()
    watch = start_watch("sleep", f"udp://127.0.0.1:{port}")
    with running(module, port) as period:
        for _ in range(10):
            period()
        period(FLOOD)
        until(lambda: any(mote["suspect"] for feed in watch.devices() for mote in feed["devices"]))
        assert period(FLOOD, wait_s=PATIENCE_S)[0] < 6.3
        printed = [period(FLOOD)[1] for _ in range(12)]
    assert printed[-1].endswith("(udp_flood)\n")
    (incident,) = until(watch.incidents)
    assert (incident["threat"], incident["devices"]) == ("udp_flood", ["7"])
    assert "UDP datagrams a minute" in incident["evidence"]


def test_reports_are_jittered_and_the_serial_port_says_the_same(mote):
    period, gateway = mote
    lengths_s, lines = zip(*(period(30) for _ in range(80)), strict=True)  # ticks wrap at 72
    assert 45 <= min(lengths_s) < 50 < 70 < max(lengths_s) <= 75
    arrivals = [("", gateway.recv(99), 0.0) for _ in lines]
    sent, rejected = PowerReportReader("sleep", Intake()).read(arrivals)
    printed = LogReader().read(["".join(lines).encode()]).records
    assert not rejected
    assert printed.drop("time").equals(sent.drop("time"))
    assert sent["period_s"][1:].to_list() == pytest.approx(lengths_s[:-1], abs=0.01)
    assert sent["udp_rx"].sum() == pytest.approx(sent["period_s"].sum() / 2, rel=0.03)


def test_periods_with_no_route_go_into_the_next_report(mote):
    period, gateway = mote
    lines = [period(30, route)[1] for route in (NO_ROUTE, NO_ROUTE, BOTH_WAYS)]
    printed = LogReader().read(["".join(lines).encode()]).records
    report = unpack_report(gateway.recv(99))
    assert (report.listen, report.udp_rx) == printed["listen", "udp_rx"].sum().row(0)
    assert printed["rpl_parent"].to_list() == [0, 0, 1]


def test_a_parent_is_enough_only_where_no_route_ever_leads_down(mote):
    period, gateway = mote
    for route in (UPWARD, NO_ROUTE, UPWARD, BOTH_WAYS, UPWARD, BOTH_WAYS):
        period(route=route)
    assert [unpack_report(gateway.recv(99)).seqno for _ in range(4)] == [1, 3, 4, 6]


def test_with_no_address_a_mote_reports_to_the_root(module, gateway, tmp_path):
    application = tmp_path / "sensor.c"
    application.write_text(EXAMPLE.read_text().replace('"fd00::1"', "NULL"))
    with running(module, gateway.getsockname()[1], application) as period:
        period()
    assert unpack_report(gateway.recv(99)).mote == 7


def test_forged_replies_cannot_keep_a_mote_reporting(mote):
    period, gateway = mote
    period()
    sender, lengths_s = gateway.recvfrom(99)[1], []
    gateway.sendto(Reply(99, 5, 120).pack(), sender)
    assert period(wait_s=PATIENCE_S)[0] >= 45
    for seqno in range(3, 53):
        gateway.sendto(Reply(seqno, 0, 65_535).pack(), sender)
        lengths_s.append(period(wait_s=PATIENCE_S)[0])
    fast_s = [length_s for length_s in lengths_s if length_s < 45]
    assert min(fast_s) >= 3.75
    assert 110 < sum(fast_s) < 145


def configured(folder, text):
    (folder / "project-conf.h").write_text(text)
    return "-I", folder, '-DPROJECT_CONF_PATH="project-conf.h"', "-fsyntax-only", EXAMPLE


@pytest.mark.parametrize(
    "text",
    [
        "#define ENERGEST_CONF_ON 1",
        "#undef LINK_STATS_CONF_PACKET_COUNTERS\n#define LINK_STATS_CONF_PACKET_COUNTERS 0",
        "#undef UIP_CONF_STATISTICS\n#define UIP_CONF_STATISTICS 0",
    ],
)
def test_the_module_builds_with_an_applications_own_settings(module, program, tmp_path, text):
    build(program("arm-none-eabi-gcc"), module, *CORTEX_M3, *configured(tmp_path, text))


def test_a_period_given_in_clock_ticks_is_refused(module, tmp_path, capfd):
    text = "#define EW_SLEEP_CONF_PERIOD (60 * CLOCK_SECOND)"
    with pytest.raises(subprocess.CalledProcessError):
        build("cc", module, *configured(tmp_path, text))
    assert "EW_SLEEP_CONF_PERIOD is in seconds" in capfd.readouterr().err


@pytest.mark.parametrize("serial", [0, 1])
def test_the_whole_module_fits_a_cortex_m3(module, program, serial):
    kept = "-Wl,-r,--gc-sections,-u,ew_sleep_start,-u,ew_sleep_verdict"
    flags = [*CORTEX_M3, f"-DEW_SLEEP_CONF_SERIAL={serial}", "-nostdlib", kept, "-o", "m3.o"]
    build(program("arm-none-eabi-gcc"), module, *flags)
    sizes = subprocess.check_output([program("arm-none-eabi-size"), module / "m3.o"], text=True)
    text, data, bss = map(int, sizes.splitlines()[1].split()[:3])
    assert 3_000 < text + data < 6 * 1_024
    assert data + bss < 400
