"""Jamming and battery depletion, put into records as a gateway would have seen them.

Each takes records in time order with a `label` column, and returns them changed and labelled.
The jammers take a network's records; the others take those of one device.
"""

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.radio import DAY_S, SNR_CEILING_DB, snr_floor_db
from edgewarden.detectors.lorawan.records import Kind
from edgewarden.detectors.lorawan.simulation.episodes import (
    IS_UPLINK,
    REPEAT_AFTER_S,
    Interval,
    as_events,
    frames_in,
    labelled,
)
from edgewarden.detectors.lorawan.stream.counters import COUNTER

NORMAL, JAMMING, DEPLETION = "normal", "jamming", "battery_depletion"
JOIN_BEFORE_S = 6.0  # the join accept's delay
VICTIM_FALL_DB = 3.0  # an uplink whose SNR falls less is not a victim
LONGEST_STEP = 100  # a counter that moves further at once has restarted
CHARGE_PER_FRAME = 1e-4  # 10,000 extra transmissions empty a small cell


def reactive_jammer(
    records: pl.DataFrame, episode: Interval, share: float, rng: np.random.Generator
) -> pl.DataFrame:
    """Destroy a share of one device's frames, at every gateway."""
    frame = records["fcnt"].fill_null(records["time"].cast(pl.Int64)).rle_id().to_numpy()
    hit = pl.Series(rng.random(records.height)[frame] < share)
    return labelled(records.filter(~(episode.inside & IS_UPLINK & hit)), episode.inside, JAMMING)


def channel_jammer(
    records: pl.DataFrame,
    episode: Interval,
    gateway: str | None,
    hz: int,
    share: float,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """Destroy a share of what one gateway would receive on one channel."""
    there = episode.inside & pl.col("gateway").eq_missing(gateway)
    hit = (
        there
        & pl.col("frequency_hz").eq_missing(hz)
        & pl.Series(rng.random(records.height) < share)
    )
    return labelled(records.filter(~hit), there, JAMMING)


def noise_jammer(
    records: pl.DataFrame, episode: Interval, gateway: str | None, rise_db: float
) -> pl.DataFrame:
    """Raise the noise at one gateway: SNR falls, RSSI may rise, and weak frames are lost."""
    rssi, snr = pl.col("rssi_dbm"), pl.col("snr_db")
    at_gateway = pl.col("gateway").eq_missing(gateway)
    noise_dbm, true_db = _link(gateway)
    jammed_db = pl.min_horizontal(snr, true_db - rise_db).round(1)
    power_dbm = 10 * (10 ** (rssi / 10) + 10 ** ((noise_dbm + rise_db) / 10)).log10()
    there = (episode.inside & at_gateway & snr.is_not_null()).fill_null(False)
    changed = labelled(records, there & (snr - jammed_db >= VICTIM_FALL_DB), JAMMING).with_columns(
        snr_db=pl.when(there).then(jammed_db).otherwise(snr),
        rssi_dbm=pl.when(there).then(power_dbm.round()).otherwise(rssi),
    )
    return changed.filter(~there | _decodable())


def antenna_fault(
    records: pl.DataFrame, episode: Interval, gateway: str | None, loss_db: float
) -> pl.DataFrame:
    """Weaken every signal at one gateway, whose own noise stays as it was."""
    rssi, snr = pl.col("rssi_dbm"), pl.col("snr_db")
    noise_dbm, true_db = _link(gateway)
    weakened_db = pl.min_horizontal(snr, true_db - loss_db).round(1)
    power_dbm = 10 * (10 ** ((rssi - loss_db) / 10) + 10 ** (noise_dbm / 10)).log10()
    there = episode.inside & pl.col("gateway").eq_missing(gateway) & snr.is_not_null()
    changed = labelled(records, there, "deaf_gateway").with_columns(
        snr_db=pl.when(there).then(weakened_db).otherwise(snr),
        rssi_dbm=pl.when(there).then(pl.min_horizontal(rssi, power_dbm.round())).otherwise(rssi),
    )
    return changed.filter(~there | _decodable())


def forced_uplinks(
    records: pl.DataFrame, episode: Interval, factor: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Make a device send `factor` frames for each one. They are lost as often as its own."""
    frames = frames_in(records, episode)
    if frames.height < 2:
        return records
    times, counters = frames["time"].to_numpy(), frames["fcnt"].fill_null(0).to_numpy()
    steps = np.diff(counters) % COUNTER
    steps[(steps == 0) | (steps > LONGEST_STEP)] = 1  # a restart, or no counter
    sent = factor * np.append(0, np.cumsum(steps))  # where the real frames fall among all
    extra = np.setdiff1d(np.arange(sent[-1]), sent)
    extra = extra[rng.random(len(extra)) < len(steps) / steps.sum()]
    before = np.searchsorted(sent, extra) - 1
    shifts = sent - sent // factor  # what the counter has gained by each real frame
    added = frames[before].with_columns(
        time=np.interp(extra, sent, times).round(3),
        frequency_hz=records["frequency_hz"]
        .filter(records["kind"] == Kind.UPLINK)
        .sample(len(extra), with_replacement=True, seed=int(rng.integers(1 << 32))),
        fcnt=pl.col("fcnt") + pl.Series(shifts[before] + extra - sent[before]),
    )
    latest = np.searchsorted(times, records["time"].to_numpy(), side="right")
    kept = records.with_columns(fcnt=pl.col("fcnt") + pl.Series(np.append(0, shifts)[latest]))
    return _depleted(kept, added, Interval(times[0], times[-1]))


def retransmissions(records: pl.DataFrame, episode: Interval, repeats: int) -> pl.DataFrame:
    """Keep acknowledgements from a device, so that it sends every frame several times more."""
    return _depleted(
        records, _repeated(frames_in(records, episode), repeats, REPEAT_AFTER_S), episode
    )


def rejoins(records: pl.DataFrame, episode: Interval, attempts: int) -> pl.DataFrame:
    """Make a device join again, in several attempts, after every frame."""
    frames = frames_in(records, episode)
    if frames.is_empty():
        return records
    joins = _repeated(frames, attempts, JOIN_BEFORE_S).with_columns(
        kind=pl.lit(Kind.JOIN.value, records["kind"].dtype), fcnt=pl.lit(None, pl.Int64)
    )
    fcnt, begun = pl.col("fcnt"), pl.col("time") > frames["time"][0] + REPEAT_AFTER_S
    since = ((fcnt - pl.lit(frames["fcnt"][-1], pl.Int64)) % COUNTER).cast(pl.Int64)
    restarted = pl.when(~begun).then(fcnt).when(episode.inside).then(fcnt * 0).otherwise(since)
    return _depleted(records.with_columns(fcnt=restarted), joins, episode)


def join_storm(
    records: pl.DataFrame, episode: Interval, every_s: float, rng: np.random.Generator
) -> pl.DataFrame:
    """Keep join accepts from a device, so that it sends nothing but join requests."""
    before = records.filter(IS_UPLINK, pl.col("time") < episode.start)
    count = int((episode.end - episode.start) / every_s)
    joins = as_events(before[[-1] * count], Kind.JOIN).with_columns(
        time=episode.start + every_s * (np.arange(count) + rng.uniform(0, 0.2, count)).round(3),
        dev_nonce=rng.permutation(COUNTER)[:count],
    )
    fcnt, after = pl.col("fcnt"), pl.col("time") >= episode.end
    restarted = pl.when(after).then((fcnt - fcnt.filter(after & IS_UPLINK).first()) % COUNTER)
    kept = records.filter(~episode.inside).with_columns(fcnt=restarted.otherwise(fcnt))
    return _depleted(kept, joins, episode)


def slow_rate(records: pl.DataFrame, episode: Interval) -> pl.DataFrame:
    """Force a device to SF12, where a frame takes up to 25 times as long to send."""
    slowed = pl.when(episode.inside & IS_UPLINK).then(12).otherwise("sf")
    return labelled(records.with_columns(sf=slowed), episode.inside, DEPLETION)


def low_battery(records: pl.DataFrame, start: float) -> pl.DataFrame:
    """Give a device a cell so old that it has a tenth left at `start`. This is no attack."""
    days = (pl.col("time") - start) / DAY_S
    level = pl.when(pl.col("battery_percent").is_not_null()).then((10 - days).round().clip(1, 100))
    return labelled(records.with_columns(battery_percent=level), days >= 0, "low_battery")


def hidden_drain(records: pl.DataFrame, episode: Interval, points: float) -> pl.DataFrame:
    """Spend a battery with no uplink to show for it, as a flood of downlinks does."""
    done = ((pl.col("time") - episode.start) / (episode.end - episode.start)).clip(0, 1)
    level = (pl.col("battery_percent") - points * done).round().clip(1)
    return labelled(records.with_columns(level), episode.inside, DEPLETION)


def _link(gateway: str | None) -> tuple[pl.Expr, pl.Expr]:
    """A gateway's usual noise in dBm, and each reception's true SNR."""
    rssi, snr = pl.col("rssi_dbm"), pl.col("snr_db")
    noise_dbm = rssi.filter(pl.col("gateway").eq_missing(gateway)).quantile(0.05)
    # Near its ceiling the reported SNR understates the link, and RSSI tells the truth.
    saturated = pl.when(snr > SNR_CEILING_DB - 4).then(pl.max_horizontal(snr, rssi - noise_dbm))
    return noise_dbm, saturated.otherwise(snr)


def _decodable() -> pl.Expr:
    floors_db = {sf: snr_floor_db(sf) for sf in range(5, 13)}
    return pl.col("snr_db") >= pl.col("sf").replace_strict(floors_db, default=floors_db[12])


def _repeated(frames: pl.DataFrame, count: int, every_s: float) -> pl.DataFrame:
    """Copies that follow each frame, as many of `count` as fit before the next."""
    room_s = pl.col("time").diff().shift(-1).fill_null(np.inf)
    delays_s = [number * every_s for number in range(1, count + 1)]
    return pl.concat(
        frames.filter(room_s > delay_s + every_s).with_columns(pl.col("time") + delay_s)
        for delay_s in delays_s
    )


def _depleted(kept: pl.DataFrame, added: pl.DataFrame, episode: Interval) -> pl.DataFrame:
    """Merge the extra transmissions in, and charge them to the battery."""
    extra = pl.Series([False] * kept.height + [True] * added.height)
    merged = pl.concat([kept, added]).with_columns(extra=extra).sort("time", maintain_order=True)
    spent = pl.col("extra").cum_sum() * CHARGE_PER_FRAME
    drained = merged.with_columns(
        (pl.col("battery_percent") - (100 * spent).round()).clip(1),
        pl.col("battery_v") - spent.round(2),
    )
    return labelled(drained, episode.inside | pl.col("extra"), DEPLETION).drop("extra")
