"""The clips of camera incidents, in the state folder, under the site's limit on their size."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from edgewarden.detectors.live import CameraDetector, Recorder
from edgewarden.gateway.config import Site

log = logging.getLogger(__name__)

FOLDER_NAME = "clips"


class IncidentClips:
    """One camera's part in a folder that all the cameras share."""

    def __init__(self, state: Path, site: Site, recorder: Recorder) -> None:
        self._folder = state / FOLDER_NAME
        self._limit_bytes = site.clips_mb * 1e6
        self._retention_s = site.retention_days * 86_400
        self._recorder = recorder

    def record(self, frame: Any, detector: CameraDetector, opened: Sequence[str]) -> None:
        """Takes each frame that was judged, with the ids of the incidents that it opened."""
        if not self._limit_bytes:
            return
        with self._never_failing():
            if self._recorder.add(frame, detector):
                self.prune()
            for incident in opened:
                self._recorder.start(self._folder / f"{incident}.mp4")

    def finish(self) -> None:
        with self._never_failing():
            self._recorder.finish()

    def prune(self) -> None:
        """Deletes the oldest clips, and those that have outlived the retention."""
        with suppress(OSError):  # another camera is at it too
            clips = [(path.stat(), path) for path in self._folder.glob("*.mp4")]
            total = 0
            for stat, path in sorted(clips, key=lambda clip: -clip[0].st_mtime_ns):
                total += stat.st_size
                if total > self._limit_bytes or time.time() - stat.st_mtime > self._retention_s:
                    path.unlink(missing_ok=True)

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        """A full disk costs the clip, and never the alert."""
        try:
            yield
        except Exception as error:  # the encoder has errors of its own
            log.warning("A clip could not be written to %s: %s", self._folder, error)
            with suppress(Exception):
                self._recorder.finish()
