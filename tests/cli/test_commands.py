"""The command line as a user's script sees it: output, exit status and messages."""

import json
import subprocess
import sys

import polars as pl
import pytest

INCIDENT_KEYS = {"id", "detector", "threat", "scope", "subject", "devices", "start", "raised"}
INCIDENT_KEYS |= {"end", "severity", "score", "evidence"}
METRIC_KEYS = {"rows", "accuracy", "macro_f1", "macro_auc", "per_class", "confusion"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("commands")


@pytest.fixture(scope="module")
def run(folder):
    def command(line, stdin=None, python=()):
        words = [sys.executable, *python, "-m", "edgewarden", *line.split()]
        return subprocess.run(words, cwd=folder, input=stdin, capture_output=True, text=True)

    return command


def json_lines(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def trained(run, folder):
    json_lines(run("simulate lorawan --recipe paper --devices 30 -o t.csv --json"))
    table = pl.read_csv(folder / "t.csv", infer_schema=False)
    table.drop("altitude").write_csv(folder / "flat.csv")
    table.with_columns(device=pl.lit("01")).write_csv(folder / "one.csv")
    table.filter(pl.col("label") == "normal").write_csv(folder / "calm.csv")
    table.with_columns(device="x\x1b[2J<script>" + pl.col("device")).write_csv(folder / "sly.csv")
    (facts,) = json_lines(
        run("train lorawan t.csv --features rssi,altitude,battery_level -o m.ewm --json")
    )
    (folder / "cut.ewm").write_bytes((folder / "m.ewm").read_bytes()[:-9])
    return facts


def test_train_and_info_tell_the_same(run, trained, folder):
    assert json_lines(run("info m.ewm --json")) == [trained]
    assert (trained["arch"], trained["parameters"]) == ("mlp:8", 59)
    assert trained["bytes"] == 4 * (59 + 2 * 3)
    assert trained["file_bytes"] == (folder / "m.ewm").stat().st_size
    assert trained["test"].keys() == METRIC_KEYS


def test_predict_and_evaluate_agree(run, trained, folder):
    (metrics,) = json_lines(run("evaluate m.ewm t.csv --json"))
    rows = json_lines(run("predict m.ewm t.csv --json"))
    assert rows[0].keys() == {"device", "time", "label", "scores"}
    assert rows[0]["time"].endswith("Z")
    labels = pl.Series([row["label"] for row in rows])
    assert (labels == pl.read_csv(folder / "t.csv")["label"]).mean() == metrics["accuracy"]


def test_detect_reads_standard_input_as_it_reads_a_file(run, trained, folder):
    incidents = json_lines(run("detect m.ewm t.csv --json"))
    assert incidents[0].keys() >= INCIDENT_KEYS
    assert json_lines(run("detect m.ewm - --json", (folder / "t.csv").read_text())) == incidents


def test_a_device_name_stays_text_on_the_terminal_and_in_the_report(run, trained, folder):
    shown = run("detect m.ewm sly.csv --report r.html").stdout
    page = (folder / "r.html").read_text()
    assert "[2J<script>" in shown
    assert "\x1b" not in shown
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("detect m.ewm flat.csv", "no altitude column"),
        ("train lorawan one.csv -o bad.ewm", "has 1 device"),
        ("train lorawan calm.csv -o bad.ewm", "labelled"),
        ("detect m.ewm t.csv --zone 0,0,1,1", "takes no zones"),
        ("train lorawan t.csv -o t.csv", "is an input"),
        ("train lorawan one.csv -o .", "is a folder"),
        ("info cut.ewm", "cut off"),
        ("info t.csv", "not an Edgewarden model"),
        ("info zigbee", "lorawan, sleep, drone"),
        ("detect m.ewm nowhere.csv", "does not exist"),
        ("detect m.ewm t.csv --column rssi", "role=name"),
        ("simulate lorawan -o bad.csv --duration soon", "6h or 7d"),
    ],
)
def test_bad_input_is_a_short_message_and_status_2(run, trained, folder, line, cause):
    done = run(line)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) <= 2
    assert not list(folder.glob("bad.*"))


def test_a_new_folder_is_not_taken_for_a_file_name(run, folder):
    done = run("simulate sleep -o motes/")
    assert (done.returncode, (folder / "motes").exists()) == (2, False)
    assert "motes/ is a folder" in done.stderr


@pytest.mark.parametrize(
    ("line", "heavy"),
    [
        ("--help", {"numpy", "polars", "numba", "starlette"}),
        ("detect lorawan t.csv", {"torch", "sklearn", "onnxruntime", "matplotlib", "cv2"}),
    ],
)
def test_a_command_loads_only_what_it_needs(run, trained, line, heavy):
    done = run(line, python=["-X", "importtime"])
    assert done.returncode == 0
    assert not heavy & {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_the_demo_finds_an_attack_with_each_detector(run):
    assert {one["detector"] for one in json_lines(run("demo --json"))} == {
        "lorawan",
        "sleep",
        "drone",
    }


def test_the_demo_fits_two_screens_and_ends_with_what_to_try(run):
    lines = run("demo").stdout.splitlines()
    assert sum(line.startswith(("HIGH", "MEDIUM", "LOW")) for line in lines) == 3
    assert sum(len(line) // 81 + 1 for line in lines) <= 60
    assert lines[-1].split()[0] == "edgewarden"
