import math

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from edgewarden.gateway.pipelines.reorder import IDLE_GRACE_S, STRAYS_TO_REBASE, ReorderBuffer

NOW = 1_800_000_000.0


def add(timeline, *seconds):
    times = [None if second is None else NOW + second for second in seconds]
    return timeline.add(pl.DataFrame({"time": times}, {"time": pl.Float64}), wall=NOW + 100)


def released(timeline):
    records = timeline.release().records
    return [] if records is None else (records["time"] - NOW).to_list()


def steady():
    timeline = ReorderBuffer(lateness_s=2)
    add(timeline, *range(101))
    timeline.listened(2)
    timeline.release()
    return timeline


@given(st.lists(st.lists(st.integers(0, 15), max_size=8), max_size=12))
def test_records_within_the_lateness_come_out_in_order_whatever_the_batches(batches):
    timeline, sent, seen = ReorderBuffer(lateness_s=2), [], []
    for batch in batches:
        times = [len(sent) + place - delay / 8 for place, delay in enumerate(batch)]
        assert add(timeline, *times) == 0
        sent += times
        seen += released(timeline)
        saved, timeline = timeline.save(), ReorderBuffer(lateness_s=2)
        timeline.restore(saved)
    timeline.listened(2)
    assert seen + released(timeline) == sorted(sent)


def test_late_and_wildly_timed_records_are_kept_and_do_not_move_the_clock():
    timeline = steady()
    assert add(timeline, 50, -1e9, 1e8, math.inf, None, 103) == 5
    timeline.listened(2)
    assert released(timeline) == [100, 102, 102, 102, 102, 103]


def test_a_log_that_starts_again_keeps_its_spacing():
    timeline = steady()
    add(timeline, *(-90_000 + 5 * step for step in range(STRAYS_TO_REBASE + 3)))
    timeline.listened(2)
    assert released(timeline)[-4:] == [102, 107, 112, 117]


def test_time_runs_on_only_while_listening():
    timeline = steady()
    timeline.interrupted(away_s=3600)
    assert timeline.release().now is None
    timeline.listened(IDLE_GRACE_S + 58)
    assert timeline.release().now == NOW + 160


def test_only_what_the_broker_did_not_keep_is_an_outage():
    timeline = steady()
    timeline.interrupted(away_s=1000)
    add(timeline, *range(101, 400), *range(1100, 1200), 2000)
    assert timeline.release().outages == [(NOW + 399, NOW + 1100)]


def test_a_hole_while_we_listened_is_not_ours():
    timeline = steady()
    add(timeline, 2000)
    assert timeline.release().outages == []


def test_a_usual_lull_after_a_short_break_is_not_ours():
    timeline = steady()
    add(timeline, *range(400, 500))
    timeline.interrupted(away_s=3)
    add(timeline, 800)
    assert timeline.release().outages == []
