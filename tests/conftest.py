import os
import shutil
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real logs, photos and clips."""
    folder = os.environ.get("EDGEWARDEN_DATA")
    if not folder:
        pytest.skip("EDGEWARDEN_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def program():
    """Finds a program on PATH or in the given folders. Without it a test skips, or in CI fails."""

    def find(name, *folders):
        path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture(scope="session")
def free_port():
    """Gives a loopback port that nothing listens on."""

    def find():
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            return probe.getsockname()[1]

    return find
