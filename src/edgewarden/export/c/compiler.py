"""Running compilers and what they build."""

import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgewarden.errors import InputError
from edgewarden.export.c.text import C_TYPES, render

STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
TOOL_TIMEOUT_S = 600


class ToolError(InputError):
    """A compiler, an emulator or a compiled program failed."""


@dataclass(frozen=True, eq=False)
class Call:
    """A C expression of type int, to evaluate with each of `rows` in an array named `input`."""

    expression: str
    prelude: str  # includes and declarations
    arguments: tuple[str | Path, ...]  # for the compiler: sources and flags
    rows: np.ndarray


def host_compiler() -> list[str] | None:
    """The first of $CC and the usual compilers whose programs run here.

    In a firmware engineer's shell, $CC is often the cross compiler.
    """
    commands = (shlex.split(os.environ.get("CC", "")), ["cc"], ["gcc"], ["clang"])
    trivial = Call("0", "", STRICT, np.zeros((1, 1), np.int32))
    for command in filter(None, commands):
        with suppress(ToolError):
            run_on_host(command, trivial, np.dtype((np.int32, (1,))))
            return command
    return None


def run_tool(command: Sequence[str | Path]) -> subprocess.CompletedProcess[bytes]:
    tool = Path(command[0]).name
    try:
        done = subprocess.run(command, input=b"", capture_output=True, timeout=TOOL_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ToolError(f"{tool} did not run to its end: {error}") from error
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines()
        cause = next((line for line in lines if "error" in line), f"status {done.returncode}")
        raise ToolError(f"{tool} failed on the exported code: {cause}")
    return done


def run_on_host(compiler: list[str], call: Call, scores: np.dtype) -> np.ndarray:
    """Each row's `label`, and the `scores` of this type that the call left in an array so named."""
    answer = np.dtype([("label", np.int32), ("scores", scores)])
    with tempfile.TemporaryDirectory() as folder:
        stem = Path(folder, "check")
        source, binary, rows, answers = map(stem.with_suffix, (".c", ".exe", ".in", ".out"))
        source.write_text(
            render(
                "host.c.j2",
                call=call,
                input_type=C_TYPES[call.rows.dtype],
                width=call.rows.shape[1],
                score_type=C_TYPES[scores.base],
                classes=scores.shape[0],
            )
        )
        call.rows.tofile(rows)
        run_tool([*compiler, "-O2", source, *call.arguments, "-o", binary])
        run_tool([binary, rows, answers])
        return np.fromfile(answers, answer)
