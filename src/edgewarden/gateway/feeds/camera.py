"""A camera. One thread decodes, and the detector takes the newest frame whenever it is free."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import msgspec

from edgewarden.detectors import describe, plugin
from edgewarden.detectors.live import NO_PICTURE, CameraDetector, live_inputs
from edgewarden.errors import InputError
from edgewarden.gateway.config import FeedSettings, Site
from edgewarden.gateway.feeds.feed import POLL_S, Feed
from edgewarden.gateway.pipelines.camera import Watched
from edgewarden.gateway.storage.clips import IncidentClips
from edgewarden.gateway.storage.incidents import Query
from edgewarden.gateway.storage.journal import Journal
from edgewarden.gateway.storage.store import Store
from edgewarden.incidents import IncidentTracker, Verdict
from edgewarden.models.model import Model
from edgewarden.output import whole_file

log = logging.getLogger(__name__)

# With the second that it takes to see that a picture has frozen, a camera is down within 10 s.
SILENT_S = 8.0
CLOSE_S = 2.0
MAX_FRAME_GAP_S = 5.0  # in a clip that is played
COUNT_EVERY_S = 5.0
SAVE_EVERY_S = 900.0  # scenery changes slowly, and takes a megabyte
# A clip, unlike the sky, can wait: for a detector that is still compiling, say.
CLIP_SKIPS = 10


class _Decoder:
    """Keeps only the newest frame of a stream."""

    def __init__(self, frames: Iterator[Any]) -> None:
        self._newest: Any = None
        self._skipped = 0
        self._ended: Exception | None = None
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(None, self._decode, "decoder", (frames,), daemon=True)
        self._thread.start()

    def _decode(self, frames: Iterator[Any]) -> None:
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

    def take(self) -> tuple[Any, int]:
        """The newest frame if there is one, and how many it replaced."""
        with self._changed:
            self._changed.wait_for(lambda: self._newest or self._ended, POLL_S)
            if self._newest is None and self._ended:
                raise self._ended
            taken = self._newest, self._skipped
            self._newest, self._skipped = None, 0
            return taken

    def close(self) -> None:
        """Waits for the thread, since a process that exits while FFmpeg runs can crash."""
        self._closed = True
        self._thread.join(CLOSE_S)


class CameraFeed(Feed):
    def __init__(self, settings: FeedSettings, journal: Journal, model: Model) -> None:
        super().__init__(settings, journal)
        inputs = live_inputs(model.detector)
        assert inputs.camera is not None
        assert inputs.recorder is not None
        self._read, self._recorder = inputs.camera, inputs.recorder()
        self._model = self._wanted_model = model
        self._detector = self._start(model)
        self._judging = threading.Lock()
        self._marks_changed = threading.Event()
        self._is_local = settings.scheme in {"", "file"}
        self._is_clip = self._is_local and not str(settings.path).startswith("/dev/")
        # It gives the same ids as the pipeline's, which name the clips.
        self._incidents = IncidentTracker(describe(model.detector), self.name)

    def attach(self, site: Site, folder: Path, store: Store) -> None:
        """Call this before it listens. Its scenery and clips are kept in `folder`."""
        self._store, self._saved = store, folder / "cameras" / f"{self.name}.state"
        self._clips = IncidentClips(folder, site, self._recorder)
        store.on_mark.append(lambda _: self._marks_changed.set())
        self._marks_changed.set()
        try:
            self._detector.restore(self._saved.read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, InputError) as error:
            log.warning("Feed %s learns its scenery afresh. %s", self.name, error)

    def replace_model(self, model: Model) -> None:
        self._wanted_model = model

    def listen(self, stop: threading.Event) -> None:
        # A clip plays once, across restarts too, and again when the file changes.
        version = str(self.settings.path.stat().st_mtime_ns) if self._is_clip else None
        self.finished = version == self.journal.bookmark(self.name)
        if self.finished:
            raise ConnectionError("the clip has ended")
        with closing(_Decoder(self._frames())) as decoder:
            try:
                self._watch(decoder, stop)
            except EOFError:
                self._interrupted = True  # which ends its incidents
                self.deliver(bookmark=version)
                self.finished = self._is_clip
                raise ConnectionError(
                    "the clip has ended" if version else "the stream has ended"
                ) from None

    def _start(self, model: Model) -> CameraDetector:
        return cast(CameraDetector, plugin(model.detector).start(model, self.settings.intake()))

    def _watch(self, decoder: _Decoder, stop: threading.Event) -> None:
        frames, counted_at, has_judged = 0, -math.inf, False
        seen_at = saved_at = time.monotonic()
        try:
            while not stop.is_set():
                frame, skipped = decoder.take()
                self.discarded["skipped_frames"] += skipped
                now = time.monotonic()
                if frame is None:
                    if now - seen_at > SILENT_S and not self._is_clip and self.state != "down":
                        self._mark_down(NO_PICTURE)
                    continue
                frames, verdicts, seen_at, has_judged = frames + 1, self._judge(frame), now, True
                if verdicts or now - counted_at > COUNT_EVERY_S:
                    watched, frames, counted_at = Watched(frames, verdicts), 0, now
                    self.deliver([("", msgspec.msgpack.encode(watched))])
                else:
                    self.deliver()
                if now - saved_at > SAVE_EVERY_S:
                    saved_at = now
                    self._save()
        finally:
            self._clips.finish()
            if has_judged:
                self._save()
            if has_judged and not self._interrupted:
                last = Watched(frames, self._detector.refresh())
                self.deliver([("", msgspec.msgpack.encode(last))])

    def _judge(self, frame: Any) -> list[Verdict]:
        if self._model is not self._wanted_model:
            self._model, state = self._wanted_model, self._detector.save()
            self._detector = self._start(self._model)
            self._detector.restore(state)
            self._marks_changed.set()
        if self._marks_changed.is_set():
            self._marks_changed.clear()
            marked = self._store.incidents.search(Query(feed=self.name, mark="false"), limit=-1)
            self._detector.dismiss(stored.incident for stored in marked)
        if self._interrupted:  # the pipeline is about to end this camera's incidents
            self._detector.reconnect()
            self._incidents.open.clear()
        with self._judging:
            verdicts = self._detector.feed([frame])
            changes = self._incidents.apply(verdicts)
            opened = [change.incident.id for change in changes if change.kind == "opened"]
            self._clips.record(frame, self._detector, opened)
        return verdicts

    def _save(self) -> None:
        self._clips.prune()
        try:
            with whole_file(self._saved) as draft:
                draft.write_bytes(self._detector.save())
        except (OSError, InputError) as error:
            log.warning("Feed %s could not save its scenery. %s", self.name, error)

    def _frames(self) -> Iterator[Any]:
        """Frames timed by the wall clock."""
        if not self._is_local:
            return self._read(self.settings.url_with_credentials, "stream", self.name)
        path = str(self.settings.path.absolute())
        if self._is_clip:
            return self._played(self._read(path, "clip", self.name))
        return self._read(path, "device", self.name)

    def _played(self, frames: Iterator[Any]) -> Iterator[Any]:
        """A clip's frames, at its own pace."""
        began = -math.inf
        for number, frame in enumerate(frames):
            if number % CLIP_SKIPS == 0:
                with self._judging:
                    began = max(began, time.time() - frame.time_s)
            due = began + frame.time_s
            time.sleep(min(max(due - time.time(), 0.0), MAX_FRAME_GAP_S))
            yield replace(frame, time_s=due)
