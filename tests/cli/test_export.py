import json

import pytest
from typer.testing import CliRunner

import edgewarden
from edgewarden.cli import app
from edgewarden.errors import InputError


@pytest.fixture
def run(tmp_path, monkeypatch, program):
    program("cc")
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.mark.parametrize("detector", ["lorawan", "sleep"])
def test_a_default_model_keeps_its_answers_in_int8(detector, run):
    edgewarden.simulate(detector, "input.csv" if detector == "lorawan" else "input/mote.log")
    data = "input.csv" if detector == "lorawan" else "input"
    done = run(f"export {detector} --to C --int8 --data {data} --name guard -o out --json")
    result = json.loads(done.stdout)
    assert result["checked"]
    files = [f"out/guard{end}" for end in (".c", ".h", "_int8.ewm", "_test.c")]
    module = ["out/guard_contiki.c", "out/module-macros.h"] if detector == "sleep" else []
    assert result["files"] == sorted(files + module)
    assert result["fidelity"]["attack_rows"] > 100
    scores = (edgewarden.evaluate(one, data).macro_f1 for one in (detector, "out/guard_int8.ewm"))
    assert next(scores) - next(scores) == pytest.approx(result["fidelity"]["macro_f1_loss"])


def test_the_drone_model_goes_to_onnx_and_is_smaller_in_int8(run, tmp_path):
    assert "passes onnx.checker" in run("export drone --to onnx -o float").stdout
    run("export drone --to onnx --int8 -o int8")
    whole, small = (
        (tmp_path / form / "ew_drone.onnx").stat().st_size for form in ("float", "int8")
    )
    assert small < 0.4 * whole
    with pytest.raises(InputError, match="no C form"):
        run("export drone --to c -o c")
    assert not (tmp_path / "c").exists()


def test_a_stray_file_is_not_taken_for_data(run):
    with pytest.raises(InputError, match="Put --data before"):
        run("export sleep mote.log -o out")
