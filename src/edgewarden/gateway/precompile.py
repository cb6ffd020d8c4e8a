"""Compiles the detectors in a process of its own, since the compiler keeps its memory for good."""

import subprocess
import sys
from collections.abc import Iterable
from functools import partial

import numpy as np

from edgewarden import api, jit
from edgewarden.detectors import plugin
from edgewarden.detectors.live import live_inputs
from edgewarden.gateway.config import INCIDENTS, FeedSettings
from edgewarden.sources import Intake


def precompile(feeds: Iterable[FeedSettings]) -> None:
    """If that fails, or its cache cannot be written, this process compiles when it must."""
    for model in {feed.model for feed in feeds} - {INCIDENTS}:
        if not jit.is_cached(partial(_start_detector, model)):
            command = [sys.executable, "-P", "-m", __name__, model]
            subprocess.run(command, stderr=subprocess.DEVNULL, check=False)


def _start_detector(name: str) -> None:
    """Run what a feed will: its reader, its detector and its model."""
    model, intake = api.load(name), Intake()
    if not (readers := live_inputs(model.detector).readers):
        return
    detector = plugin(model.detector).start(model, intake)
    for reader in {*readers.values()}:
        detector.feed(reader(name, intake).read([])[0])
    detector.tick(0.0)
    model.scores(np.zeros((1, len(model.features)), np.float32))


if __name__ == "__main__":
    _start_detector(sys.argv[1])
