import gzip
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import edgewarden
from edgewarden.detectors.sleep import paper
from edgewarden.detectors.sleep.readers.runs import read_runs
from edgewarden.detectors.sleep.records import STATES
from edgewarden.errors import InputError
from edgewarden.sources import Intake, find_sources

LINES = "".join(
    f"{15 * n}.0\tID:{m}\tEnergest: {n} 9000 482520 100 4000\n" for n in (1, 2, 3) for m in (1, 2)
)


def runs_in(path, intake=None):
    return read_runs(find_sources(path), intake or Intake())


def labelled(tmp_path, spans):
    (tmp_path / "mote.log").write_text(LINES)
    (tmp_path / "labels.csv").write_text(spans)
    (run,) = runs_in(tmp_path)
    return run.labels.reshape(3, 2).T.tolist()


def test_only_a_victim_gets_the_attacks_label(tmp_path):
    spans = "mote,role,label,start_s,end_s\n1,sink,normal,0,20\n1,attacker,barrage,20,60\n"
    spans += "2,sensor,normal,0,60\n2,victim,barrage,20,40\n"
    assert labelled(tmp_path, spans) == [[0, -1, -1], [0, 3, 0]]


def test_spans_as_an_operator_saves_them(tmp_path):
    assert labelled(tmp_path, "Device;Label;Start;End\n2,0;UDP Flood;22,5;\n") == [
        [0] * 3,
        [0, 1, 1],
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [("1,jam,0,9", 'line 2: "jam" is not a label'), ("1,normal,9,0", "ends before")],
)
def test_a_bad_span_is_named(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        labelled(tmp_path, f"mote,label,start_s,end_s\n{row}\n")


@pytest.mark.parametrize("text", ["", "booting\nradio on\n", "\x00\x01\x02"])
def test_a_log_with_no_power_lines_shows_the_expected_form(tmp_path, text):
    (tmp_path / "a.log").write_text(text)
    for path in (tmp_path / "a.log", tmp_path):
        with pytest.raises(InputError, match=r"(?s)no power lines.*P 0\.18"):
            runs_in(path)


def test_skipped_lines_and_files_are_accounted_for(tmp_path):
    (tmp_path / "a.log.gz").write_bytes(
        gzip.compress((LINES + "9.0\tID:1\tEnergest: 4 9\n" * 5).encode())
    )
    (tmp_path / "notes.txt").write_text("Moved the sink.")
    runs_in(tmp_path, intake := Intake())
    assert intake.skipped == {"cut or garbled power lines": 5, "files with no power lines": 1}
    assert intake.places["cut or garbled power lines"][0].endswith("a.log.gz line 7")


def test_the_papers_ten_columns_are_told_apart_into_motes(tmp_path):
    edgewarden.simulate("sleep", tmp_path / "full.csv", devices=4, duration_s=700.0)
    (full,) = runs_in(tmp_path / "full.csv")
    bare = full.records.select(*paper.FEATURES, label=full.labels.clip(min=0))
    bare.write_csv(tmp_path / "paper.csv")
    (run,) = runs_in(tmp_path / "paper.csv")
    assert run.records.drop("time").equals(full.records.drop("time"))
    assert np.array_equal(run.labels, full.labels.clip(min=0))


def test_predictions_keep_the_order_of_the_file(tmp_path):
    (tmp_path / "a.log").write_text("".join(reversed(LINES.splitlines(keepends=True))))
    assert edgewarden.predict("sleep", tmp_path / "a.log")["time"].to_list() == [
        45,
        45,
        30,
        30,
        15,
        15,
    ]


def test_a_table_in_other_units_is_refused():
    milliwatts = pl.DataFrame({"cpu": [0.2], "lpm": [0.16], "transmit": [0.5], "listen": [0.7]})
    with pytest.raises(InputError, match="not in mW"):
        runs_in(milliwatts)


def test_ticks_become_milliwatts_by_the_platform(tmp_path):
    (tmp_path / "a.log").write_text(LINES)
    row = edgewarden.predict("sleep", tmp_path / "a.log").row(0, named=True)
    power_mw = 3 * (9_000 * 1.8 + 482_520 * 0.0545 + 100 * 17.7 + 4_000 * 20) / 491_520
    assert (row["power_mw"], row["energy_mj"]) == pytest.approx((power_mw, 15 * power_mw), rel=1e-3)
    other = edgewarden.predict("sleep", tmp_path / "a.log", intake=Intake(platform="Firefly"))
    assert other["power_mw"][0] > 1.5 * power_mw
    with pytest.raises(InputError, match="Choose sky"):
        runs_in(tmp_path, Intake(platform="uno"))


def test_every_public_log_is_read_whole(data):
    runs = runs_in(data / "sleep/public", intake := Intake())
    assert len(runs) == 8
    assert not intake.skipped
    for run in runs:
        text = gzip.decompress(Path(run.name).read_bytes())
        assert len(run.records) == sum(map(text.count, (b" P ", b"Energest: ", b"Radio Rx")))
        assert len(edgewarden.detect("sleep", run.name)) <= 2


def steady_table(tick_hz):
    ticks = np.array([0.02, 0.98, 0.001, 0.007]) * 5 * tick_hz
    rows = [(5.0 * turn, mote, *ticks) for turn in range(30) for mote in (1, 2)]
    return pl.DataFrame(rows, ["time", "mote", *STATES], orient="row")


@pytest.mark.parametrize("tick_hz", [32_768, 65_536, 1_000_000])
def test_a_tables_times_give_its_tick_rate(tick_hz):
    for table in (steady_table(tick_hz), steady_table(tick_hz).reverse()):
        assert runs_in(table)[0].records["period_s"].to_numpy() == pytest.approx(5)


def test_a_table_of_totals_is_refused():
    totals = steady_table(32_768).with_columns(pl.col(STATES).cum_sum().over("mote"))
    with pytest.raises(InputError, match="totals since boot"):
        runs_in(totals)


def test_a_table_whose_name_ends_in_labels_is_still_read(tmp_path):
    for name in ("calm.csv", "flood_with_labels.csv"):
        steady_table(32_768).write_csv(tmp_path / name)
    assert len(runs_in(tmp_path)) == 2


@pytest.mark.parametrize("name", ["Labels.csv", "LABELS.CSV", "mote.Labels.csv"])
def test_spans_are_found_in_any_letter_case(tmp_path, name):
    (tmp_path / "mote.log").write_text(LINES)
    (tmp_path / name).write_text("mote,label,start_s\n2,barrage,0\n")
    assert runs_in(tmp_path)[0].labels.tolist() == [0, 3] * 3


@pytest.mark.parametrize("end", ["\r", "\r\n", "\n\r", "\r\r\n"])
def test_lines_may_end_as_any_terminal_saves_them(tmp_path, end):
    text = LINES * 5_000  # past the limit for one line
    (tmp_path / "a.log").write_bytes(text.encode())
    (tmp_path / "b.log").write_bytes(text.replace("\n", end).encode() + b"\n")
    clean, saved = runs_in(tmp_path, intake := Intake())
    assert saved.records.equals(clean.records)
    assert not intake.skipped


def test_an_empty_label_column_is_no_labels():
    assert runs_in(steady_table(32_768).with_columns(label=pl.lit("")))[0].labels is None


@pytest.mark.parametrize("name", ["mote.csv", "mote.tsv"])
def test_a_log_is_read_whatever_its_extension(tmp_path, name):
    edgewarden.simulate("sleep", tmp_path / "mote.log", duration_s=700.0)
    (as_log,) = runs_in(tmp_path / "mote.log")
    (tmp_path / "mote.log").rename(tmp_path / name)
    assert runs_in(tmp_path / name)[0].records.equals(as_log.records)


@pytest.fixture(scope="module")
def log_lines(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "mote.log"
    edgewarden.simulate("sleep", path, devices=5, duration_s=700.0)
    return path.read_text().splitlines(keepends=True)


@pytest.mark.parametrize(
    "names",
    [
        ("mote.log.10.gz", "mote.log.2", "mote.log"),
        ("mote.log-20260301", "mote.log-20260302.gz", "mote.log"),
        ("mote.log.2026-03-01_23", "mote.log.2026-03-02_00", "mote.log.2026-03-02_01"),
    ],
)
def test_a_folder_of_rotated_logs_is_one_log(tmp_path, log_lines, names):
    parts = [log_lines[:200], ["5:1: 7 P 0.18\n", *log_lines[200:400]], log_lines[400:]]
    for name, lines in zip(names, parts, strict=True):
        text = "".join(lines).encode()
        (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith("gz") else text)
    (tmp_path / "mote.labels.csv").write_text("mote,label,start_s\n2,barrage,0\n")
    (run,) = runs_in(tmp_path, intake := Intake())
    assert (len(run.records), run.places, run.labels.max()) == (len(log_lines), None, 3)
    assert intake.places["cut or garbled power lines"] == [f"{tmp_path / names[1]} line 1"]


def test_logs_whose_clocks_restart_are_runs_whatever_their_names(tmp_path, log_lines):
    for name in ("run.log.1", "run.log.2"):
        (tmp_path / name).write_text("".join(log_lines))
    assert [len(run.records) for run in runs_in(tmp_path)] == [len(log_lines)] * 2


def test_an_unknown_prefix_is_explained(tmp_path, log_lines):
    (tmp_path / "a.log").write_text("".join(line.replace(":", "|") for line in log_lines))
    with pytest.raises(InputError, match="several motes are mixed"):
        runs_in(tmp_path)


@pytest.fixture
def paper_table(tmp_path, log_lines):
    """As real Powertrace gives it: totals and intervals differ by a few ticks."""
    (tmp_path / "mote.log").write_text("".join(log_lines))
    records = runs_in(tmp_path / "mote.log")[0].records
    slack = np.random.default_rng(0).integers(-3, 4, len(records))
    return records.select(
        *paper.FEATURES,
        pl.col("device").alias("Mote ID"),
        "time",
        clock_time=(pl.col("time") * 128).round(),
        seqno=pl.int_range(pl.len()).over("device"),
    ).with_columns(pl.col("cpu") + slack)


@pytest.mark.parametrize("rows", [1, 60])
def test_counters_that_are_a_few_ticks_off_or_miss_rows_still_tell_motes_apart(paper_table, rows):
    missing = pl.col("seqno").is_between(40, 40 + rows - 1) & (pl.col("Mote ID") == "3")
    table = paper_table.filter(~missing)
    (run,) = runs_in(table.select(paper.FEATURES))
    assert run.records["device"].n_unique() == 5
    assert run.records.sort("device", "all_lpm")["cpu"].equals(table.sort("Mote ID", "time")["cpu"])


@pytest.mark.parametrize("order", ["time", "Mote ID"])
@pytest.mark.parametrize(
    "extra", [(), ("Mote ID",), ("Mote ID", "time"), ("Mote ID", "clock_time", "seqno")]
)
def test_several_runs_in_one_table_are_read_apart(paper_table, extra, order):
    one = paper_table.sort(order, maintain_order=True).select(*paper.FEATURES, *extra)
    assert len(runs_in(one)) == 1
    if extra or order == "time":
        runs = runs_in(pl.concat([one] * 3))
        assert [(len(r.records), r.records["device"].n_unique()) for r in runs] == [(700, 5)] * 3


def test_a_reboot_or_a_shuffle_starts_no_run(paper_table):
    table = paper_table.drop("time")
    late = (pl.col("Mote ID") == "3") & (pl.col("seqno") > 70)
    rebooted = table.with_columns(pl.col("clock_time") - late * 70 * 640)
    assert (
        len(runs_in(rebooted)) == len(runs_in(table.sample(fraction=1, shuffle=True, seed=0))) == 1
    )


def test_every_report_of_a_tsch_run_has_its_own_counters(data):
    log = data / "sleep/tsch/t59_noack_min3/mote.log.gz"
    printed = re.findall(
        rb"(\d+) (\d+) .INFO: Counters  . tx=(\d+)", gzip.decompress(log.read_bytes())
    )
    rows = runs_in(log)[0].records.select("time", "device", "link_tx").rows()
    assert rows == [(int(us) / 1e6, mote.decode(), int(tx)) for us, mote, tx in printed]


@pytest.mark.parametrize("log", ["cooja/a_barrage", "public/powertrace_listener.txt.gz"])
def test_real_powertrace_in_the_papers_ten_columns_keeps_its_motes(data, log):
    records = runs_in(data / "sleep" / log)[0].records
    (run,) = runs_in(records.select(paper.FEATURES))
    assert sorted(run.records["device"].unique_counts()) == sorted(
        records["device"].unique_counts()
    )
