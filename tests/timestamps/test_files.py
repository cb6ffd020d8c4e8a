import numpy as np
import polars as pl
import pytest

from edgewarden.timestamps import repair

START = 1_767_225_600.0
HOUR, WEEK = 3600.0, 7 * 86_400.0


def fleet(seed=0, devices=30, gateways=3, period_s=300.0, hours=9):
    random = np.random.default_rng(seed)
    beats = np.arange(0, hours * HOUR, period_s)
    times = START + beats + random.uniform(0, period_s, (devices, 1))
    ids = np.repeat(np.arange(devices), len(beats))
    times = times.ravel() + random.uniform(-1, 1, len(ids))
    return pl.DataFrame(
        {"time": times, "device": ids.astype(str), "gateway": (ids % gateways).astype(str)}
    ).sort("time")


def skewed(records, wrong, by_s):
    return records.with_columns(pl.col("time") + pl.when(wrong).then(by_s).otherwise(0))


def repaired(records, batch_rows=10**6):
    batches = list(repair(records.iter_slices(batch_rows)))
    assert sum(len(batch.records) for batch in batches) == len(records)
    return pl.concat(batch.records for batch in batches)["time"].to_numpy()


@pytest.mark.parametrize("seed", range(60))
def test_a_wrong_clock_changes_no_other_time_and_stays_near_its_own(seed):
    random = np.random.default_rng(seed)
    records = fleet(seed, period_s=random.choice([300.0, 1200.0]), hours=24)
    source = pl.col(random.choice(["gateway", "device"])) == "1"
    since = START + random.choice([0, 6 * HOUR])
    share = random.random(len(records)) < random.choice([0.1, 1.0])
    wrong = records.select(source & (pl.col("time") > since)).to_series() & pl.Series(share)
    by_s = random.choice([-1, 1]) * 10 ** random.uniform(0, 9.3)
    times = repaired(skewed(records, wrong, by_s), random.choice([150, 10**6]))
    errors_s = np.abs(times - records["time"].to_numpy())
    assert not errors_s[~wrong.to_numpy()].any()
    assert errors_s.max() < 0.5 * HOUR


@pytest.mark.parametrize("by_s", [1800.0, 1024 * WEEK, -1024 * WEEK])
@pytest.mark.parametrize("newest_first", [False, True])
def test_every_clock_wrong_for_minutes(by_s, newest_first):
    records = fleet().sort("time", descending=newest_first)
    minutes = pl.col("time").is_between(START + 3 * HOUR, START + 3.1 * HOUR)
    errors_s = np.abs(repaired(skewed(records, minutes, by_s)) - records["time"].to_numpy())
    assert errors_s.max() < 60


def test_a_last_message_that_is_fast_does_not_make_the_rest_look_silent():
    records = fleet()
    last = pl.col("time") == pl.col("time").max()
    assert repaired(skewed(records, last, 1800)).max() <= records["time"].max()


@pytest.mark.parametrize(
    "order",
    [
        lambda records: records.sample(fraction=1, shuffle=True, seed=1),
        lambda records: records.reverse(),
        lambda records: records.sort("device", "time"),
        lambda records: records.sort("gateway", "time"),
        lambda records: records.sort(pl.col("time") // HOUR, "device", "time"),
        lambda records: records.sort(pl.col("time") // 180, "gateway", "time"),
        lambda records: records.sort(pl.col("time") // 900, "gateway", "time"),
        lambda records: pl.concat([records[2000:], records[:2500]]),
        lambda records: records.filter(~pl.col("time").is_between(START + HOUR, START + 5 * HOUR)),
    ],
)
def test_right_times_are_kept_in_any_order(order):
    records = order(fleet())
    assert np.array_equal(repaired(records, 700), records["time"].to_numpy())


def test_a_backlog_keeps_its_times():
    held = (pl.col("gateway") == "1") & pl.col("time").is_between(START + HOUR, START + 4 * HOUR)
    arrival = pl.when(held).then(START + 4 * HOUR).otherwise("time")
    records = fleet().sort(arrival, maintain_order=True)
    assert np.array_equal(repaired(records), records["time"].to_numpy())


def test_a_missing_time_lies_between_its_neighbours_and_an_impossible_one_may_be_lost():
    times = repaired(pl.DataFrame({"time": [None, START, None, START + 10, START + 20]}))
    assert np.array_equal(times - START, [np.nan, 0, 5, 10, 20], equal_nan=True)
    shuffled = fleet().sample(fraction=1, shuffle=True, seed=1)
    shuffled[7, "time"] = 5.0
    assert np.flatnonzero(np.isnan(repaired(shuffled))).tolist() == [7]
