"""Runs a study's work on every core, and keeps each result so that an interrupted study goes on."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
from joblib import Parallel, delayed

from edgewarden.output import whole_file
from edgewarden.progress import track

Result = TypeVar("Result")

FOLDER_NAME = ".unfinished"


class Task(NamedTuple):
    inputs: object  # all that the result depends on, so other data or options never reuse it
    work: Callable[[], object]


class ResultCache:
    def __init__(self, output: Path) -> None:
        self._folder = output / FOLDER_NAME

    def results(self, tasks: Sequence[Task], kind: type[Result], title: str) -> list[Result]:
        """Each task's result, in order. Only those that are not on disk are worked out."""
        names = (hashlib.sha256(repr(task.inputs).encode()).hexdigest() for task in tasks)
        paths = [self._folder / name for name in names]
        missing = {path: task for path, task in zip(paths, tasks, strict=True) if not path.exists()}
        workers = Parallel(-1, return_as="generator_unordered", batch_size=1, max_nbytes=None)
        finished = workers(delayed(_keep)(task.work, path) for path, task in missing.items())
        for _ in track(finished, title, len(missing)):
            pass
        return [msgspec.msgpack.decode(path.read_bytes(), type=kind) for path in paths]

    def close(self) -> None:
        shutil.rmtree(self._folder)


def _keep(work: Callable[[], object], path: Path) -> None:
    encoded = msgspec.msgpack.encode(work())
    with whole_file(path) as draft:
        draft.write_bytes(encoded)
