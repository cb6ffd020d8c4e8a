import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from made_up_models import classical, dense, examples, model, rows_for

from edgewarden.errors import InputError
from edgewarden.export import export_model
from edgewarden.export.agreement import MismatchError
from edgewarden.export.c import source
from edgewarden.export.c.compiler import STRICT, Call, run_on_host
from edgewarden.models.dense import Dense
from edgewarden.models.file import load_model
from edgewarden.models.quantized import fixed_point
from edgewarden.models.trees import LEAF, Trees
from edgewarden.training.examples import UNLABELLED

pytestmark = pytest.mark.usefixtures("host_only")

KINDS = {
    "logistic": lambda: dense(4, 2),
    "student": lambda: dense(3, 8, 3),
    "deep": lambda: dense(5, 300, 7, 9, 4),
    "tree": lambda: classical("tree", max_depth=7),
    "pure forest": lambda: classical("forest", examples(400), n_estimators=6),
    "mixed forest": lambda: classical("forest", examples(classes=5), n_estimators=9, max_depth=5),
    "many features": lambda: classical("tree", examples(300, features=260), max_depth=4),
    "one leaf": lambda: classical("tree", min_samples_split=10_000),
}


def ask(folder, rows, classes, score_type=np.float32, flags=()):
    """Calls the export as its user would, apart from the export's own check."""
    arguments = ("-I", folder, folder / "ew_lorawan.c", *flags)
    call = Call("ew_lorawan_scores(input, scores)", '#include "ew_lorawan.h"', arguments, rows)
    return run_on_host(["cc"], call, np.dtype((score_type, (classes,))))


def damage(monkeypatch, pattern, replacement):
    """Makes a fault in the C that is written."""
    render = source.render

    def damaged(template, **values):
        text = render(template, **values)
        return re.sub(pattern, replacement, text) if template == "model.c.j2" else text

    monkeypatch.setattr(source, "render", damaged)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_passes_its_check_and_is_clean_cpp(kind, int8, tmp_path, program):
    result = export_model(model(KINDS[kind]()), tmp_path, to="c", int8=int8)
    assert result.checked
    sources = list(tmp_path.glob("*.c"))
    as_cpp = [program("g++"), "-x", "c++", *STRICT[1:], "-fsyntax-only", *sources]
    subprocess.run(as_cpp, check=True)
    code = re.sub(r"/\*.*?\*/", "", (tmp_path / "ew_lorawan.c").read_text(), flags=re.S)
    assert set(re.findall("#include <(.*)>", code)) == {"avr/pgmspace.h"}
    assert bool(re.search(r"\b(float|double)\b", code)) != int8


def test_a_forest_gives_the_labels_of_python_on_its_own_rows(tmp_path):
    data, forest = examples(), classical("forest", n_estimators=12, max_depth=6)
    export_model(model(forest), tmp_path, to="c")
    answers = ask(tmp_path, data.x, 3)
    assert np.array_equal(answers["label"], forest.predict(data.x))
    assert np.abs(answers["scores"] - forest.scores(data.x)).max() < 1e-6


def test_thresholds_at_zero_and_below_part_the_same_floats(tmp_path):
    tiny = np.float32(1e-45)
    x = np.float32([[0.0], [-0.0], [tiny], [-tiny], [-1.5], [-1.5000001], [-1.4999999], [3e38]])
    for limit in (0.0, -0.0, -1.5, -tiny):
        stump = Trees(1, [0], [0, LEAF, LEAF], [limit, 0, 0], [1, 0, 1], np.eye(2))
        export_model(model(stump), tmp_path, to="c")
        assert np.array_equal(ask(tmp_path, x, 2)["label"], x[:, 0] > np.float32(limit))


def test_int8_gives_the_integers_of_its_python_form_for_any_input(tmp_path):
    network = dense(6, 10, 5, 3)
    export_model(model(network), tmp_path, to="c", int8=True)
    quantized = load_model(tmp_path / "ew_lorawan_int8.ewm").predictor
    wild = np.random.default_rng(0).choice([-(2**31), 2**31 - 1, 0, -1, 70_000], (500, 6))
    x = np.vstack([fixed_point(rows_for(network), quantized.input_scales), wild], dtype=np.int32)
    traps = ("-fsanitize=undefined,address", "-fno-sanitize-recover")
    answers = ask(tmp_path, x, 3, np.uint16, traps)
    assert np.array_equal(answers["scores"], quantized.integer_scores(x))


@pytest.mark.parametrize("kind", ["student", "tree"])
def test_a_value_that_is_not_finite_gets_no_class(kind, tmp_path):
    export_model(model(KINDS[kind]()), tmp_path, to="c")
    x = np.float32([[np.nan] * 3, [np.inf] * 3, [-np.inf] * 3])
    assert ask(tmp_path, x, 3)["label"].tolist() == [-1, -1, -1]


def test_the_self_test_passes_and_can_fail(tmp_path):
    export_model(model(dense(3, 8, 3)), tmp_path, to="c", int8=True, name="guard")
    build = "cc -DGUARD_TEST_MAIN guard.c guard_test.c && ./a.out"
    assert subprocess.check_output(build, shell=True, cwd=tmp_path).startswith(b"passed")
    code = tmp_path / "guard.c"
    code.write_text(code.read_text().replace("if (value) sum +=", "if (value) sum -="))
    failed = subprocess.run(build, shell=True, cwd=tmp_path, capture_output=True)
    assert (failed.returncode, failed.stdout[:6]) == (1, b"FAILED")


@pytest.mark.parametrize(
    ("kind", "int8", "pattern", "replacement"),
    [
        ("student", False, r" - READ\(float, next\[0\]\)", ""),  # no scaler
        ("student", True, "value <= base", "value <= base + 1000"),
        ("tree", False, r"value > \(int32_t\)threshold", "value >= (int32_t)threshold"),
        ("tree", True, "value > threshold", "value >= threshold"),
        ("mixed forest", False, "ALL_VOTES / 2", "ALL_VOTES / 9"),
    ],
)
def test_a_wrong_export_fails_and_leaves_nothing(
    kind, int8, pattern, replacement, tmp_path, monkeypatch
):
    damage(monkeypatch, pattern, replacement)
    with pytest.raises(MismatchError, match="differs from Python"):
        export_model(model(KINDS[kind]()), tmp_path / "out", to="c", int8=int8)
    assert not list(tmp_path.iterdir())


def test_a_failed_export_keeps_the_one_before_it(tmp_path, monkeypatch):
    export_model(model(dense(3, 2)), tmp_path, to="c")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    damage(monkeypatch, "return best;", "return best")
    with pytest.raises(InputError, match="failed on the exported code"):
        export_model(model(dense(3, 4, 2)), tmp_path, to="c")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_with_no_compiler_it_says_that_the_check_did_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = export_model(model(dense(3, 2)), tmp_path, to="c")
    assert not result.checked
    assert not result.passed
    assert "The check did not run" in result.notes[0]
    assert all(path.exists() for path in result.files)


@pytest.mark.parametrize("compiler", ["avr-gcc -mmcu=atmega328p", "arm-none-eabi-gcc"])
def test_a_cross_compiler_in_cc_is_passed_over(compiler, tmp_path, monkeypatch, program):
    program(compiler.split()[0])
    monkeypatch.setenv("CC", compiler)
    assert export_model(model(dense(3, 2)), tmp_path, to="c").checked


def test_real_rows_are_checked_but_never_written(tmp_path):
    network = dense(3, 8, 3)
    x = rows_for(network, 3000)
    data = replace(examples(), x=x, y=np.full(len(x), UNLABELLED))
    found = export_model(model(network), tmp_path / "a", to="c", int8=True, examples=data).fidelity
    assert (found.rows, found.macro_f1_loss) == (3000, None)
    assert found.agreement >= 0.995
    export_model(model(network), tmp_path / "b", to="c", examples=data)
    export_model(model(network), tmp_path / "c", to="c")
    assert len({(tmp_path / one / "ew_lorawan_test.c").read_text() for one in "bc"}) == 1


def test_int8_that_loses_the_attacks_is_refused(tmp_path):
    # The class hangs on a difference far below what 16 bits of these features can hold.
    network = Dense([0, 0], [1, 1], [[[0, 1e6], [0, -1e6]]], [[0, 0]])
    data = examples(features=2, classes=2)
    level = np.random.default_rng(0).normal(size=len(data))
    x = np.column_stack([level, level + 1e-5 * (-1) ** data.y]).astype(np.float32)
    with pytest.raises(MismatchError, match="Export without --int8"):
        export_model(model(network), tmp_path, to="c", int8=True, examples=replace(data, x=x))
    assert not list(tmp_path.iterdir())


def test_a_kind_with_no_c_form_is_sent_to_distillation(tmp_path):
    with pytest.raises(InputError, match=r"no C form. Distil it.*--teacher svm"):
        export_model(model(classical("svm", examples(200)), arch="svm"), tmp_path / "out", to="c")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["../up", "a b", "9lives", "x" * 33, "ok\n"])
def test_a_name_must_be_an_identifier(name, tmp_path):
    with pytest.raises(InputError, match="must be a letter"):
        export_model(model(dense(3, 2)), tmp_path, to="c", name=name)
