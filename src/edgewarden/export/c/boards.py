"""Real targets: cross-compile a call, read its size from the binary, and run it in an emulator."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgewarden.export.c.compiler import Call, ToolError, run_tool
from edgewarden.export.c.text import C_TYPES, render

BOARD_FILES = Path(__file__).parent / "templates" / "boards"
FOR_SIZE = ("-Os", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")


@dataclass(frozen=True)
class Board:
    name: str
    tool_prefix: str
    flags: tuple[str, ...]
    emulator: tuple[str, ...]
    tick: str  # what its clock counts
    table_bytes: int  # the most that constant tables may take
    ram_bytes: int

    @property
    def missing_tools(self) -> list[str]:
        tools = (f"{self.tool_prefix}gcc", self.emulator[0])
        return [tool for tool in tools if shutil.which(tool) is None]


ATMEGA328P = Board(
    name="ATmega328P",
    tool_prefix="avr-",
    flags=("-mmcu=atmega328p",),
    emulator=("simavr", "--mcu", "atmega328p", "--freq", "16000000"),
    tick="cycles",
    table_bytes=24 * 1024,  # of 32 KB; the rest is for code and the self-test
    ram_bytes=2 * 1024,
)
CORTEX_M3 = Board(
    name="Cortex-M3",
    tool_prefix="arm-none-eabi-",
    flags=(
        *("-mcpu=cortex-m3", "-mthumb", "-nostartfiles", "--specs=nano.specs"),
        *("-T", str(BOARD_FILES / "cortex-m3.ld"), str(BOARD_FILES / "cortex-m3-start.c")),
    ),
    emulator=(
        *("qemu-system-arm", "-machine", "mps2-an385", "-nographic", "-monitor", "none"),
        *("-semihosting", "-icount", "shift=7,sleep=off", "-kernel"),
    ),
    tick="instructions",
    table_bytes=4000 * 1024,
    ram_bytes=64 * 1024,  # as much as the trial paints to find the stack's depth
)
BOARDS = (ATMEGA328P, CORTEX_M3)


@dataclass(frozen=True)
class ImageSize:
    """The smallest firmware that makes a call: vectors, start-up code and input array included."""

    flash_bytes: int
    static_ram_bytes: int


@dataclass(frozen=True)
class EmulatorRun:
    """A call made on each of its rows."""

    answers: np.ndarray
    ticks: np.ndarray
    stack_bytes: int


def image_size(board: Board, call: Call) -> ImageSize:
    with _firmware(board, call, "smallest") as binary:
        sizes = run_tool([f"{board.tool_prefix}size", binary]).stdout.splitlines()[1]
    text, data, bss = map(int, sizes.split()[:3])
    return ImageSize(flash_bytes=text + data, static_ram_bytes=data + bss)


def run_trial(board: Board, call: Call) -> EmulatorRun:
    with _firmware(board, call, "trial") as binary:
        done = run_tool([*board.emulator, binary])
    pairs = re.findall(rb"=([0-9a-f]{8}) ([0-9a-f]{8})", done.stdout + done.stderr)
    if len(pairs) != len(call.rows) + 1:
        raise ToolError(f"{board.emulator[0]} stopped before the firmware had finished.")
    words = np.array([[int(word, 16) for word in pair] for pair in pairs], np.uint32)
    return EmulatorRun(words[:-1, 0].astype(np.int32), words[:-1, 1], int(words[-1, 0]))


@contextmanager
def _firmware(board: Board, call: Call, main: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder, "main.c"), Path(folder, "main.elf")
        source.write_text(
            render(
                f"boards/{main}.c.j2",
                board=board.name.lower(),
                call=call,
                input_type=C_TYPES[call.rows.dtype],
                width=call.rows.shape[1],
                row_bytes=call.rows.tobytes(),
            )
        )
        compiler = [f"{board.tool_prefix}gcc", *board.flags, *FOR_SIZE]
        run_tool([*compiler, source, *call.arguments, "-o", binary])
        yield binary
