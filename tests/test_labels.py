from itertools import permutations

import polars as pl
import pytest

from edgewarden import InputError, Intake
from edgewarden.labels import Classes, Span, label_records, read_spans, write_spans

CLASSES = Classes(("normal", "jamming", "silence"), {"jam": "jamming"})
RECORDS = pl.DataFrame(
    {"time": [0.0, 10, 20, 30] * 2, "device": ["a"] * 4 + ["b"] * 4, "gateway": ["g", "h"] * 4}
)


def labelled(folder):
    spans = read_spans(folder / "up.log", CLASSES, Intake())
    return "".join((name or "-")[0] for name in label_records(RECORDS, spans))


def test_the_order_of_overlapping_spans_does_not_matter(tmp_path):
    spans = [
        Span("a", "normal", 0),
        Span("a", "silence", 10),
        Span("a", "Jam", 20, 20),
        Span("a", "jamming", 30, role="Attacker"),
    ]
    for order in permutations(spans):
        write_spans(order, tmp_path / "labels.csv")
        assert labelled(tmp_path) == "nsj-nnnn"


def test_a_span_may_cover_a_gateway_or_everything(tmp_path):
    spans = [Span(None, "jamming", 10, gateway="h"), Span("*", "unknown", 0, 5)]
    write_spans(spans, tmp_path / "labels.csv")
    assert labelled(tmp_path) == "-jnj-jnj"


@pytest.mark.parametrize("name", ["Labels.csv", "up.labels.csv", "up.LABELS.CSV"])
def test_the_file_may_have_any_case_or_name_its_log(tmp_path, name):
    (tmp_path / name).write_text("Device;Label;From\nb;Jamming Attack;15\n")
    assert labelled(tmp_path) == "nnnnnnjj"


def test_spans_for_another_log_are_not_this_one_s(tmp_path):
    (tmp_path / "other.log").touch()
    write_spans([Span("a", "jamming", 0)], tmp_path / "labels.csv", log="other.log")
    assert read_spans(tmp_path / "up.log", CLASSES, Intake()) is None


@pytest.mark.parametrize(
    ("row", "message"),
    [("a,-1,0,9", 'line 2: "-1" is not a label'), ("a,normal,9,0", "line 2: the span ends before")],
)
def test_a_bad_span_is_named(tmp_path, row, message):
    (tmp_path / "labels.csv").write_text(f"device,label,start,end\n{row}\n")
    with pytest.raises(InputError, match=message):
        labelled(tmp_path)
