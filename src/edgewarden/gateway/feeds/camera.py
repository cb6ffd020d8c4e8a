"""A camera. One thread decodes, and the detector takes the newest frame whenever it is free."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, Literal

import msgspec

from edgewarden.detectors import plugin
from edgewarden.detectors.live import live_inputs
from edgewarden.errors import InputError
from edgewarden.gateway.config import FeedSettings
from edgewarden.gateway.feeds.feed import POLL_S, Feed
from edgewarden.gateway.pipelines.camera import Watched
from edgewarden.gateway.storage.journal import Journal
from edgewarden.models.model import Model
from edgewarden.sources import Intake

Frame = Any  # the detector's own, a dataclass with `time_s`

MAX_FRAME_GAP_S = 10.0
# When even decoding falls this far behind, connecting again skips to the present.
BEHIND_S = 10.0
COUNT_EVERY_S = 5.0
# A clip, unlike the sky, can wait: for a detector that is still compiling, say.
CLIP_SKIPS = 10


class _Decoder:
    """Keeps only the newest frame of a stream."""

    def __init__(self, frames: Iterator[Frame]) -> None:
        self._newest: Frame | None = None
        self._skipped = 0
        self._ended: Exception | None = None
        self._closed = False
        self._changed = threading.Condition()
        threading.Thread(target=self._decode, args=(frames,), name="decoder", daemon=True).start()

    def _decode(self, frames: Iterator[Frame]) -> None:
        ended: Exception = EOFError()
        try:
            for frame in frames:
                with self._changed:
                    self._skipped += self._newest is not None
                    self._newest = frame
                    self._changed.notify()
                if self._closed:
                    break
        except (OSError, InputError) as error:
            ended = error
        finally:
            with self._changed:
                self._ended = ended
                self._changed.notify()

    def take(self) -> tuple[Frame | None, int]:
        """The newest frame if there is one, and how many it replaced."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._ended, POLL_S)
            if self._newest is None and self._ended:
                raise self._ended
            taken = self._newest, self._skipped
            self._newest, self._skipped = None, 0
            return taken

    def close(self) -> None:
        self._closed = True


class CameraFeed(Feed):
    def __init__(self, settings: FeedSettings, journal: Journal, model: Model) -> None:
        super().__init__(settings, journal)
        self._model = model
        self._judging = threading.Lock()
        self._is_local = settings.scheme in {"", "file"}
        self._is_clip = self._is_local and not str(settings.path).startswith("/dev/")

    def replace_model(self, model: Model) -> None:
        self._model = model

    def listen(self, stop: threading.Event) -> None:
        # A clip plays once, across restarts too, and again when the file changes.
        version = str(self.settings.path.stat().st_mtime_ns) if self._is_clip else None
        if version == self.journal.bookmark(self.name):
            raise ConnectionError("the clip has ended")
        with closing(_Decoder(self._frames())) as decoder:
            try:
                self._watch(decoder, stop)
            except EOFError:
                self._interrupted = True  # which ends its incidents
                self.deliver(bookmark=version)
                raise ConnectionError(
                    "the clip has ended" if version else "the stream has ended"
                ) from None

    def _watch(self, decoder: _Decoder, stop: threading.Event) -> None:
        model = self._model
        detector = plugin(model.detector).start(model, Intake())
        frames, counted_at = 0, -math.inf
        try:
            while not stop.is_set():
                frame, skipped = decoder.take()
                self.discarded["skipped_frames"] += skipped
                if frame is None:
                    continue
                if model is not self._model:
                    model, state = self._model, detector.save()
                    detector = plugin(model.detector).start(model, Intake())
                    detector.restore(state)
                with self._judging:
                    frames, verdicts = frames + 1, detector.feed([frame])
                if verdicts or time.monotonic() - counted_at > COUNT_EVERY_S:
                    watched, frames, counted_at = Watched(frames, verdicts), 0, time.monotonic()
                    self.deliver([("", msgspec.msgpack.encode(watched))])
                else:
                    self.deliver()
        finally:
            if frames:
                self.deliver([("", msgspec.msgpack.encode(Watched(frames, [])))])

    def _frames(self) -> Iterator[Frame]:
        """Frames timed by the wall clock. A clip is played at its own pace."""
        is_rtsp = self.settings.scheme.startswith("rtsp")
        kind: Literal["clip", "device", "stream"] = "stream"
        address = self.settings.url_with_credentials
        if self._is_local:
            kind, address = (
                "clip" if self._is_clip else "device",
                str(self.settings.path.absolute()),
            )
        camera = live_inputs(self._model.detector).camera
        assert camera is not None
        began = None
        for number, frame in enumerate(camera(address, kind, self.name)):
            now = time.time()
            began = began or now
            if self._is_clip and number % CLIP_SKIPS == 0:
                with self._judging:
                    began = max(began, time.time() - frame.time_s)
            due = began + frame.time_s
            if self._is_clip:
                time.sleep(min(max(due - now, 0.0), MAX_FRAME_GAP_S))
            elif not is_rtsp:
                due = now  # Motion JPEG has no stamps of its own
            elif abs(now - due) > BEHIND_S:
                raise ConnectionError("decoding fell behind; use the camera's smaller stream")
            yield replace(frame, time_s=due)
