"""One line an event, on standard output or at the end of a file."""

import os
import sys
from collections.abc import Sequence

from edgewarden.errors import InputError
from edgewarden.gateway.config import OutputSettings
from edgewarden.gateway.events import Event
from edgewarden.gateway.outputs.formats import as_line
from edgewarden.gateway.outputs.output import Output


class LinesOutput(Output):
    def __init__(self, settings: OutputSettings) -> None:
        self._path = None if settings.url == "-" else settings.path
        super().__init__(settings, str(self._path or "standard output"))
        self.for_people = settings.format == "text"
        path = self._path
        if path and not (path.is_file() if path.exists() else path.parent.is_dir()):
            raise InputError(
                f"Cannot write events to {path}. "
                "Name a plain file in a folder that exists, or - for standard output."
            )

    def send(self, events: Sequence[Event]) -> None:
        text = b"".join(as_line(event, self.settings.format) + b"\n" for event in events)
        if self._path is None:
            sys.stdout.buffer.write(text)
            sys.stdout.buffer.flush()
            return
        # Opened each time, so that logrotate needs no signal.
        with self._path.open("a+b") as file:
            file.seek(max(file.tell() - len(text), 0))
            file.write(text[_already_written(file.read(), text) :])
            file.flush()
            os.fsync(file.fileno())


def _already_written(tail: bytes, text: bytes) -> int:
    """How much of `text` the file ends with, after a crash or a full disk cut a delivery short."""
    start = 0
    while not text.startswith(tail[start:]):
        start = tail.find(b"\n", start) + 1 or len(tail)
    return len(tail) - start
