import subprocess
from dataclasses import replace

import numpy as np
import pytest
from made_up_models import classical, dense, examples, model

from edgewarden.export import export_model
from edgewarden.export.agreement import MismatchError
from edgewarden.export.c import export, source
from edgewarden.export.c.boards import ATMEGA328P, CORTEX_M3, image_size, run_trial
from edgewarden.export.c.compiler import Call
from edgewarden.export.c.program import Program
from edgewarden.export.c.source import CSource
from edgewarden.export.probes import probe_rows, ranges_of
from edgewarden.export.quantization import quantize
from edgewarden.models.dense import Dense

pytestmark = pytest.mark.usefixtures("boards")


def written(predictor, int8, folder):
    named = model(predictor)
    ranges = ranges_of(named)
    final = quantize(predictor, ranges) if int8 and isinstance(predictor, Dense) else predictor
    source = CSource("m", named, Program(final, int8))
    rows = source.program.encode(probe_rows(predictor, ranges))
    source.write(folder, rows)
    return source, rows


@pytest.mark.parametrize(("board", "each"), [(ATMEGA328P, 101), (CORTEX_M3, 102)])
def test_the_clock_and_the_stack_gauge_read_known_work(board, each):
    loop = {
        ATMEGA328P: '"1: .rept 96\\n nop\\n .endr\\n sbiw %0, 1\\nbreq 2f\\nrjmp 1b\\n2:" : "+w"',
        CORTEX_M3: '"1: .rept 100\\n nop\\n .endr\\n subs %0, #1\\n bne 1b" : "+r"',
    }[board]
    prelude = f"""
        static int work(unsigned turns) {{
            volatile char array[200];
            array[0] = array[199] = 7;
            __asm__ volatile({loop}(turns));
            return -array[0];
        }}"""
    trial = run_trial(board, Call("work(input[0])", prelude, (), np.int32([[10], [3010]])))
    assert trial.answers.tolist() == [-7, -7]
    assert int(np.diff(trial.ticks)[0]) == pytest.approx(3000 * each, rel=0.001)
    assert 200 <= trial.stack_bytes <= 220


@pytest.mark.parametrize("int8", [False, True])
def test_a_forest_passes_its_self_test_on_both_boards(int8, tmp_path):
    forest = classical("forest", n_estimators=7, max_depth=5)
    result = export_model(model(forest), tmp_path, to="c", int8=int8)
    assert [one.board for one in result.footprints] == ["ATmega328P", "Cortex-M3"]


@pytest.mark.parametrize(
    ("int8", "flash", "ram", "cycles"), [(True, 1024, 64, 5000), (False, 2215, 235, 18_250)]
)
def test_student_8_meets_its_targets_on_the_atmega(int8, flash, ram, cycles, tmp_path):
    avr, arm = export_model(model(dense(3, 8, 3)), tmp_path, to="c", int8=int8).footprints
    assert avr.flash_bytes < flash
    assert avr.ram_bytes < ram
    assert 0 < arm.ticks < avr.ticks < cycles


def test_a_fault_that_shows_only_on_a_board_fails_the_export(tmp_path, monkeypatch):
    render = source.render

    def with_a_plain_int(template, **values):  # which has 16 bits on AVR
        return render(template, **values).replace("int32_t sum = 0", "int sum = 0")

    monkeypatch.setattr(source, "render", with_a_plain_int)
    with pytest.raises(MismatchError, match="emulated ATmega328P"):
        export_model(model(dense(3, 8, 3)), tmp_path, to="c", int8=True)
    assert not list(tmp_path.iterdir())


def test_a_broken_toolchain_is_reported_and_stops_nothing(tmp_path, monkeypatch):
    without_libc = replace(ATMEGA328P, flags=(*ATMEGA328P.flags, "-nostdinc"))
    monkeypatch.setattr(export, "BOARDS", (without_libc,))
    result = export_model(model(dense(3, 2)), tmp_path, to="c")
    assert result.checked
    assert not result.footprints
    assert result.notes[0].startswith("Not tried on the ATmega328P: avr-gcc failed")


def test_a_model_too_large_for_one_board_is_tried_on_the_other(tmp_path):
    result = export_model(model(dense(3, 100, 70, 3)), tmp_path, to="c")
    assert [one.board for one in result.footprints] == ["Cortex-M3"]
    assert "Too large to try on the ATmega328P" in result.notes[0]


@pytest.mark.parametrize(
    "predictor", [dense(3, 8, 3), classical("forest", n_estimators=3, max_depth=3)]
)
def test_int8_calls_no_floating_point_routine_and_keeps_tables_out_of_ram(predictor, tmp_path):
    written(predictor, True, tmp_path)
    subprocess.run(["avr-gcc", "-mmcu=atmega328p", "-Os", "-c", "m.c"], cwd=tmp_path, check=True)
    symbols = subprocess.check_output(["avr-nm", "m.o"], cwd=tmp_path, text=True)
    assert "m_scores" in symbols
    assert "sf" not in symbols  # as in __addsf3
    assert "__do_copy_data" not in symbols


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: dense(20, 4),
        lambda: dense(3, 2, 3),
        lambda: dense(20, 63, 4),
        lambda: dense(5, 7, 9, 11, 6),
        lambda: dense(300, 6, 40),
        lambda: classical("tree", max_depth=7),
        lambda: classical("forest", n_estimators=8, max_depth=4),
        lambda: classical("forest", examples(300, 300, 9), n_estimators=3, max_depth=3),
    ],
)
def test_the_estimate_is_never_below_the_binary_nor_far_above(make, int8, boards, tmp_path):
    source, rows = written(make(), int8, tmp_path)
    scores = f"{'uint16_t' if int8 else 'float'} scores[M_CLASSES];"
    call = source.call(tmp_path, "@_predict(input) + @_scores(input, scores)", rows[:1], scores)
    largest = max(image_size(board, call).flash_bytes for board in boards)
    assert largest <= source.program.flash_bytes <= largest + 450
