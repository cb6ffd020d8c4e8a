"""What each finished model scored, kept on disk so that an interrupted study goes on from there."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from edgewarden.output import whole_file

Result = TypeVar("Result")

FOLDER_NAME = ".unfinished"


class ResultCache:
    """A result is filed under all that it depends on, so other data or options never reuse it."""

    def __init__(self, output: Path) -> None:
        self._folder = output / FOLDER_NAME

    def recall(self, inputs: object, kind: type[Result], work: Callable[[], Result]) -> Result:
        path = self._folder / hashlib.sha256(repr(inputs).encode()).hexdigest()
        if not path.exists():
            encoded = msgspec.msgpack.encode(work())
            with whole_file(path) as draft:
                draft.write_bytes(encoded)
        return msgspec.msgpack.decode(path.read_bytes(), type=kind)

    def close(self) -> None:
        shutil.rmtree(self._folder)
