"""Nothing reports home: in a network with no route out, no command tries to use one."""

import os
import subprocess
import sys

import pytest

# Python's own sockets are seen by the audit hook. A library's C code shows in the kernel's counts.
SCRIPT = """
import sys
from pathlib import Path

tried = []
calls = ("socket.connect", "socket.sendto", "socket.getaddrinfo")
sys.addaudithook(lambda event, arguments: event in calls and tried.append((event, arguments)))
{work}
names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
ip = dict(zip(names, counts))
print(len(tried), int(ip["OutNoRoutes"]) + int(ip["OutRequests"]))
"""
EVERYDAY_WORK = """
import edgewarden
for detector, log in (("lorawan", "up.csv"), ("sleep", "motes.log"), ("drone", "sky.mp4")):
    edgewarden.simulate(detector, log, **({"devices": 12} if detector == "lorawan" else {}))
    assert edgewarden.detect(detector, log, report=f"{detector}.html")
edgewarden.export_model("lorawan", "onnx", to="onnx")
import apprise, matplotlib, optuna, sklearn, uvicorn
"""
A_REPORT_HOME = """
import contextlib, socket
with contextlib.suppress(OSError):
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"", ("127.0.0.1", 9))
"""


@pytest.fixture
def offline(program, tmp_path):
    """Runs Python in its own network namespace and home. Returns its attempts to send."""
    unshare = [program("unshare"), "--net", "--map-root-user"]
    if subprocess.run([*unshare, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("namespaces are not allowed")
    kept = {key: os.environ[key] for key in ("PATH", "PYTHONPATH") if key in os.environ}

    def run(work):
        command = [*unshare, sys.executable, "-c", SCRIPT.format(work=work)]
        environment = kept | {"HOME": str(tmp_path / "home")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment).split()[-2:]

    (tmp_path / "home").mkdir()
    return run


def test_an_attempt_to_send_is_noticed(offline):
    assert offline(A_REPORT_HOME) == [b"1", b"1"]


def test_everyday_work_sends_nothing_and_queues_nothing(offline, tmp_path):
    assert offline(EVERYDAY_WORK) == [b"0", b"0"]
    assert [path for path in (tmp_path / "home").rglob("*") if path.is_file()] == []
