from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewarden.detectors.sleep import paper
from edgewarden.errors import InputError

WINDOWS = paper.features_for("lstm", ["cpu", "listen"])


def reports(count=120):
    """Two motes in turn. A report's `cpu` is its place in the log."""
    counters = {name: np.arange(count) * (k + 2) for k, name in enumerate(paper.FEATURES)}
    return pl.DataFrame({**counters, "cpu": np.arange(count), "device": ["1", "2"] * (count // 2)})


def test_a_row_is_the_ten_counters_in_the_papers_order():
    features = paper.features_for("forest")
    assert features[:2] + features[-2:] == ("all_cpu", "all_lpm", "listen", "idle_listen")
    assert paper.CounterRows(features).feed(reports())[1].tolist() == [
        2,
        3,
        4,
        5,
        6,
        1,
        8,
        9,
        10,
        11,
    ]


def test_a_window_holds_one_motes_past_and_nothing_later():
    rows = paper.CounterRows(WINDOWS).feed(reports())
    assert rows[101, ::2].tolist() == list(range(39, 102, 2))
    assert rows[5, ::2].tolist() == [1] * 30 + [3, 5]
    assert rows[101, WINDOWS.index("cpu[t-1]")] == 99


def test_training_takes_every_fourth_whole_window_of_each_mote():
    assert np.flatnonzero(paper.training_rows(reports(74), WINDOWS)).tolist() == [62, 63, 70, 71]
    assert paper.training_rows(reports(), paper.FEATURES).all()


@given(st.lists(st.integers(0, 120), max_size=6))
def test_any_cut_into_batches_gives_the_same_rows_across_restarts(cuts):
    records, parts, state = reports(), [], paper.CounterRows(WINDOWS).save()
    for start, end in pairwise([0, *sorted(cuts), 120]):
        counters = paper.CounterRows(WINDOWS)
        counters.restore(state)
        parts.append(counters.feed(records[start:end]))
        state = counters.save()
    assert np.array_equal(np.concatenate(parts), paper.CounterRows(WINDOWS).feed(records))


def test_a_forgotten_mote_and_another_models_state_start_afresh():
    counters, other = (
        paper.CounterRows(WINDOWS),
        paper.CounterRows(paper.features_for("lstm", ["cpu"])),
    )
    counters.feed(reports())
    other.restore(counters.save())
    counters.forget("1")
    assert not counters.feed(reports(2))[0].any()
    assert not other.feed(reports(2))[0].any()


def test_a_counter_that_is_missing_or_unknown_is_named():
    energest = reports().with_columns(all_cpu=None)
    with pytest.raises(InputError, match=r"(?s)no all_cpu.*--features cpu,lpm,transmit,listen"):
        paper.CounterRows(paper.FEATURES).feed(energest)
    with pytest.raises(InputError, match="rssi is not a counter"):
        paper.features_for("tree", ["cpu", "rssi"])


def test_only_models_of_the_counters_are_the_papers():
    assert paper.owns(WINDOWS)
    assert not paper.owns(("cpu", "listen_slow"))
