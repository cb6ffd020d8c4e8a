import json

import numpy as np
import polars as pl
import pytest

import edgewarden
from edgewarden import InputError, Intake

QUICK = {"arch": "mlp:8", "strategy": "direct"}


def flows(rows=1200, seed=0):
    """A flood is fast UDP and a scan is small packets, so both kinds of column are needed."""
    random = np.random.default_rng(seed)
    protocol = random.choice(["tcp", "udp", "icmp"], rows)
    rate, size = random.uniform(0, 100, rows).round(1), random.uniform(20, 900, rows).round(1)
    label = np.where(size < 200, "Scan", "Benign")
    label = np.where((protocol == "udp") & (rate > 40), "Flood", label)
    return pl.DataFrame({"Protocol": protocol, "Rate (1/s)": rate, "size": size, "class": label})


@pytest.fixture(scope="module")
def model():
    return edgewarden.train("table", flows(), **QUICK)


def test_it_learns_the_users_classes_from_numbers_and_text(model, tmp_path):
    assert model.classes == ("Benign", "Flood", "Scan")
    edgewarden.save(model, tmp_path / "m.ewm")
    metrics = edgewarden.evaluate(tmp_path / "m.ewm", flows(seed=1))
    assert metrics.macro_f1 > 0.95
    assert json.loads(json.dumps(metrics.to_dict()))["per_class"]["Flood"]["rows"] > 100


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_labels(model, tmp_path):
    clean = flows(50, seed=2).drop("class")
    other = clean.select("size", pl.col("Protocol").str.to_uppercase(), "Rate (1/s)")
    text = other.rename(str.upper).write_csv(separator=";", decimal_comma=True)
    (tmp_path / "t.csv").write_text(f"Flows of May\n\n{text}\n;;\n")
    found = edgewarden.predict(model, tmp_path / "t.csv")
    assert found["scores"].equals(edgewarden.predict(model, clean)["scores"])
    assert found["line"][0] == 4


def test_a_class_is_one_however_it_is_typed():
    typed = flows(300)["class"].to_list()
    typed[-9:] = ["benign.", "ＢＥＮＩＧＮ", " SCAN"] * 3
    model = edgewarden.train("table", flows(300).with_columns(pl.Series("class", typed)), **QUICK)
    assert model.classes == ("Benign", "Flood", "Scan")


def test_gaps_and_new_categories_are_labelled_and_a_missing_column_is_named(model):
    odd = pl.DataFrame({"Protocol": ["sctp", None], "Rate (1/s)": [None, 5.0], "size": [30, 800]})
    found = edgewarden.predict(model, odd, intake=(intake := Intake()))
    assert found["label"].to_list() == ["Scan", "Benign"]
    assert "1 gap in Rate (1/s)" in intake.notes[0]
    with pytest.raises(InputError, match=r"no size column(?s:.*)--column"):
        edgewarden.predict(model, odd.rename({"size": "bytes"}))
    renamed = Intake(columns={"size": "bytes"})
    assert edgewarden.predict(model, odd.rename({"size": "bytes"}), intake=renamed).equals(found)


def test_columns_that_give_the_answer_away_are_left_out_and_named():
    table = flows().sort("class").with_row_index("n")
    table = table.with_columns(
        label=(pl.col("class") != "Benign").cast(pl.Int8),
        family=pl.col("class") + (pl.col("n") % 2).cast(pl.String),
        seen=pl.col("n") // 2 + 1_600_000_000,
        day=pl.format("2024-01-{}", pl.col("n") // 100 + 10),
        srcIp=pl.format("10.0.0.{}", pl.col("n") // 30),
        session=pl.format("s{}", "n"),
        version=1,
    )
    intake = Intake(columns={"label": "class"})
    model = edgewarden.train("table", table, intake=intake, **QUICK)
    assert {name.partition("=")[0] for name in model.features} == {"Protocol", "Rate (1/s)", "size"}
    assert intake.account() == [
        "Columns left out: n (an id), seen (a time), day (a time), srcIp (an id), session (an id), "
        "version (constant), label (a second label), family (a second label). "
        "--features chooses the columns instead."
    ]
    assert "over 40 srcIp values" in model.origin.split
    chosen = edgewarden.train("table", table, intake=intake, features=["N", "size"], **QUICK)
    assert chosen.features == ("n", "size")


@pytest.mark.parametrize("columns", [{}, {"group": "site"}])
def test_copies_and_groups_never_cross_the_split(columns):
    """The labels are random, so a score above chance can only come from a leak."""
    random = np.random.default_rng(0)
    distinct = {"x": random.normal(size=1000), "label": random.choice(["a", "b"], 1000)}
    table = pl.concat([pl.DataFrame(distinct).with_row_index("site")] * 4)
    if columns:
        table = table.with_columns(pl.col("x") + random.normal(0, 1e-5, len(table)))
    intake = Intake(columns=columns)
    model = edgewarden.train("table", table, arch="knn", features=["x"], intake=intake)
    assert model.origin.test.accuracy < 0.62


def test_with_no_arch_a_tree_wins_where_it_is_best_and_exports(tmp_path):
    model = edgewarden.train("table", flows(), strategy="direct", epochs=1)
    assert (model.arch, model.origin.test.macro_f1 > 0.98) == ("tree", True)
    assert edgewarden.export_model(model, tmp_path, to="onnx", data=flows(seed=3)).checked


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (flows().drop("class"), "--column label="),
        (flows().with_columns(label="size"), "2 to 100 classes"),
        (flows().select("class", copy="class"), r"copy \(a second label\)"),
    ],
)
def test_a_table_that_cannot_be_learned_is_refused(table, cause):
    with pytest.raises(InputError, match=cause):
        edgewarden.train("table", table, **QUICK)


def test_what_a_table_model_cannot_do_is_said(model, tmp_path):
    with pytest.raises(InputError, match="Use `predict`"):
        edgewarden.detect(model, flows())
    with pytest.raises(InputError, match="no paper"):
        edgewarden.study("table", flows(), tmp_path)
