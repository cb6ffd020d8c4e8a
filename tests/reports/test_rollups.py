import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from uplinks import HOUR, at, between, device, eui, network, start

from edgewarden.reports import history


def rolled_up(records, cuts=()):
    detector = start()
    rollups = history.Rollups(detector.display.history)
    for begin, end in zip((0, *cuts), (*cuts, len(records)), strict=True):
        detector.feed(batch := records[begin:end])
        rollups.add(detector.measurements(batch))
        rollups.tables()
    return {s.name: table.sort("id", "part", "time") for s, table in rollups.tables().items()}


@pytest.fixture(scope="module")
def records():
    half_lost = device(1, 6, loss=0).filter(~between(3, 4) | (pl.col("fcnt") % 2 == 0))
    return network(half_lost, others=2, hours=6)


def test_each_hour_has_what_was_heard_in_it(records):
    tables = rolled_up(records)
    own = tables["devices"].filter(id=eui(1))
    assert own["time"].to_list() == [at(hour) for hour in range(6)]
    assert own["uplinks"].to_list() == [12, 12, 12, 6, 12, 12]
    assert own["loss"][3] == pytest.approx(50, abs=5)
    assert own["loss"][:3].to_list() == [0, 0, 0]
    first_hour = records.filter(between(0, 1))
    assert own["rssi"][0] == pytest.approx(first_hour.filter(device=eui(1))["rssi_dbm"].mean())
    assert own["battery"].null_count() == 6
    assert tables["gateways"]["receptions"][0] == len(first_hour)
    assert (
        tables["channels"]["uplinks"].sum() == tables["links"]["receptions"].sum() == len(records)
    )


def test_a_frame_that_two_gateways_hear_counts_once_with_its_best_signal():
    near = device(1, 2, loss=0)
    far = near.with_columns(gateway=pl.lit("gw0"), rssi_dbm=-120.0)
    tables = rolled_up(pl.concat([far, near]).sort("time", maintain_order=True))
    assert tables["devices"]["uplinks"].to_list() == [12, 12]
    assert tables["devices"]["rssi"].mean() == pytest.approx(near["rssi_dbm"].mean())
    assert tables["links"].select("part", "receptions").rows() == [("gw0", 24), ("gw1", 24)]


@given(st.lists(st.integers(0, 150), max_size=2).map(sorted))
def test_how_records_are_cut_changes_no_rollup(records, cuts):
    assert_frame_equal(rolled_up(records, cuts)["devices"], rolled_up(records)["devices"])


def test_a_wild_reading_spoils_no_mean(records):
    wild = np.where(np.arange(len(records)) % 5, -100.0, np.nan)
    assert set(rolled_up(records.with_columns(rssi_dbm=wild))["links"]["rssi"]) == {-100}


def test_activity_tells_silence_from_the_time_before_the_first_record(records):
    series = next(each for each in start().display.history if each.name == "gateways")
    bars = history.activity_json(series, rolled_up(records)["gateways"], at(8.5), int(HOUR))
    assert [value and 1 for value in bars["gw1"]["values"][-9:]] == [None, *[1] * 6, 0, 0]
