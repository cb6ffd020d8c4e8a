"""Write a model as C, then compile and run it here and on every board whose tools are installed."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.export.agreement import MismatchError, require_same
from edgewarden.export.c.boards import BOARDS, Board, image_size, run_trial
from edgewarden.export.c.compiler import Call, ToolError, host_compiler, run_on_host
from edgewarden.export.c.feature_extractor import NO_VERDICT, Readings
from edgewarden.export.c.source import TEST_READINGS, VECTOR_BYTES, CSource
from edgewarden.export.result import Exported, Footprint
from edgewarden.models.model import Floats
from edgewarden.models.quantized import CERTAIN

STATE, LABEL = "static @_state state;", "static int label;"
SPARE_RAM_BYTES = 400  # for saved registers, the features' state and the trial itself
TIMED_ROWS = 64
TIMED_TABLE_BYTES = 1 << 21  # over all timed calls: an emulator is slow on a large model


def export_c(
    source: CSource, folder: Path, probes: Floats, rows: Floats | None, result: Exported
) -> None:
    program = source.program
    inputs = program.encode(probes)
    if program.integer and program.predictor.kind == "trees":
        inputs = np.vstack([inputs, inputs - np.sign(inputs), inputs + (np.abs(inputs) < 2**30)])
    source.write(folder, inputs)
    with ThreadPoolExecutor() as pool:
        boards = [board for board in BOARDS if _can_try(board, source, result)]
        trials = [pool.submit(_try_on, board, source, folder, inputs) for board in boards]
        if compiler := host_compiler():
            real = inputs[:0] if rows is None else program.encode(rows)
            _check_on_host(compiler, source, folder, np.vstack([inputs, real]))
            given = f" and {len(real):,} rows of your data" if len(real) else ""
            result.passed.append(f"The C answers as Python does on {len(inputs):,} probes{given}.")
            if source.feature_extractor:
                check_stream(
                    compiler, source, folder, readings := source.feature_extractor.sample()
                )
                result.passed.append(f"Its features are Python's over {len(readings):,} readings.")
            result.checked = True
        else:
            result.notes.append(
                "The check did not run: no C compiler for this computer was found. Install gcc or "
                f"clang, or set CC; or call {source.name}_self_test() on the board."
            )
        for board, trial in zip(boards, trials, strict=True):
            try:
                result.footprints.append(trial.result())
                result.passed.append(f"The self-test passes on an emulated {board.name}.")
            except ToolError as error:  # as with a cross compiler that lacks its C library
                result.notes.append(f"Not tried on the {board.name}: {error}")


def _check_on_host(compiler: list[str], source: CSource, folder: Path, rows: NDArray[Any]) -> None:
    program = source.program
    # A label of -2 where the two functions disagree with each other.
    both = "(label = @_predict(input)) == @_scores(input, scores) ? label : -2"
    found = run_on_host(compiler, source.call(folder, both, rows, LABEL), program.score_type)
    got = found["label"], found["scores"] / np.float32(CERTAIN if program.integer else 1)
    require_same("The compiled C", got, program.python_answers(rows), source.tolerance)


def check_stream(compiler: list[str], source: CSource, folder: Path, readings: Readings) -> None:
    """The features must have the same bits after every reading, and so the same class."""
    inputs, (labels, scores) = source.stream(readings)
    assert source.feature_extractor
    both = f"(label = {source.feature_extractor.update}, @_features(&state, scores), label)"
    call = source.call(folder, both, readings, STATE + LABEL)
    found = run_on_host(compiler, call, np.dtype((inputs.dtype, inputs.shape[1:])))
    ready = labels != NO_VERDICT
    if not np.array_equal(found["scores"][ready], inputs[ready]):
        raise MismatchError(
            "The features in C differ from Python's, so nothing was written. Please report this."
        )
    got = found["label"], scores
    require_same("The C fed with readings", got, (labels, scores), source.tolerance)


def _can_try(board: Board, source: CSource, result: Exported) -> bool:
    program = source.program
    if missing := board.missing_tools:
        result.notes.append(f"Not tried on the {board.name}: that needs {' and '.join(missing)}.")
    elif (
        program.table_bytes > board.table_bytes
        or program.array_ram_bytes + SPARE_RAM_BYTES > board.ram_bytes
    ):
        result.notes.append(
            f"Too large to try on the {board.name}. `train --budget` can shrink it."
        )
    else:
        return True
    return False


def _try_on(board: Board, source: CSource, folder: Path, probes: NDArray[Any]) -> Footprint:
    self_test = source.call(folder, "@_self_test()", np.zeros((1, 1), np.int32))
    if wrong := run_trial(board, self_test).answers[0]:
        raise MismatchError(
            f"The self-test got {wrong} wrong answers on the emulated {board.name}, so nothing "
            "was written. Please report this."
        )
    if source.feature_extractor:
        readings = source.feature_extractor.sample()[:TEST_READINGS]
        call = source.call(folder, source.feature_extractor.update, readings, STATE)
    else:
        affordable = TIMED_TABLE_BYTES // source.program.table_bytes
        count = max(min(TIMED_ROWS, VECTOR_BYTES // probes[0].nbytes, affordable), 1)
        call = source.call(folder, "@_predict(input)", probes[:: len(probes) // count][:count])
    return footprint(board, call)


def footprint(board: Board, call: Call) -> Footprint:
    size, trial = image_size(board, call), run_trial(board, call)
    ram_bytes = size.static_ram_bytes + trial.stack_bytes
    return Footprint(board.name, size.flash_bytes, ram_bytes, int(trial.ticks.max()), board.tick)
