"""Attacks, put into records as a gateway would have seen them.

Each takes records in time order with a `label` column, and returns them changed and labelled.
The jammers take a network's records; the others take those of one device.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.radio import SNR_CEILING_DB, snr_floor_db
from edgewarden.detectors.lorawan.records import LABEL, Kind
from edgewarden.detectors.lorawan.stream.frames import COUNTER

NORMAL, JAMMING, DEPLETION = "normal", "jamming", "battery_depletion"
IS_UPLINK = pl.col("kind") == Kind.UPLINK.value
REPEAT_AFTER_S = 5.0  # both receive windows, then the acknowledgement timeout
JOIN_BEFORE_S = 6.0  # the join accept's delay
VICTIM_FALL_DB = 3.0  # an uplink whose SNR falls less is not a victim
LONGEST_STEP = 100  # a counter that moves further at once has restarted
CHARGE_PER_FRAME = 1e-4  # 10,000 extra transmissions empty a small cell


@dataclass(frozen=True)
class Span:
    start: float
    end: float

    @property
    def inside(self) -> pl.Expr:
        return pl.col("time").is_between(self.start, self.end, closed="left")


def reactive_jammer(
    records: pl.DataFrame, span: Span, share: float, rng: np.random.Generator
) -> pl.DataFrame:
    """Destroy a share of one device's frames, at every gateway."""
    frame = records["fcnt"].fill_null(records["time"].cast(pl.Int64)).rle_id().to_numpy()
    hit = pl.Series(rng.random(records.height)[frame] < share)
    return _labelled(records.filter(~(span.inside & IS_UPLINK & hit)), span.inside, JAMMING)


def channel_jammer(
    records: pl.DataFrame,
    span: Span,
    gateway: str | None,
    hz: int,
    share: float,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """Destroy a share of what one gateway would receive on one channel."""
    there = span.inside & pl.col("gateway").eq_missing(gateway)
    hit = (
        there
        & pl.col("frequency_hz").eq_missing(hz)
        & pl.Series(rng.random(records.height) < share)
    )
    return _labelled(records.filter(~hit), there, JAMMING)


def noise_jammer(
    records: pl.DataFrame, span: Span, gateway: str | None, rise_db: float
) -> pl.DataFrame:
    """Raise the noise at one gateway: SNR falls, RSSI may rise, and weak frames are lost."""
    rssi, snr = pl.col("rssi_dbm"), pl.col("snr_db")
    at_gateway = pl.col("gateway").eq_missing(gateway)
    noise_dbm = rssi.filter(at_gateway).quantile(0.05)
    # Near its ceiling the reported SNR understates the link, and RSSI tells the truth.
    true_db = pl.when(snr > SNR_CEILING_DB - 4).then(pl.max_horizontal(snr, rssi - noise_dbm))
    jammed_db = pl.min_horizontal(snr, true_db.otherwise(snr) - rise_db).round(1)
    power_dbm = 10 * (10 ** (rssi / 10) + 10 ** ((noise_dbm + rise_db) / 10)).log10()
    there = (span.inside & at_gateway & snr.is_not_null()).fill_null(False)
    changed = _labelled(records, there & (snr - jammed_db >= VICTIM_FALL_DB), JAMMING).with_columns(
        snr_db=pl.when(there).then(jammed_db).otherwise(snr),
        rssi_dbm=pl.when(there).then(power_dbm.round()).otherwise(rssi),
    )
    floors_db = {sf: snr_floor_db(sf) for sf in range(5, 13)}
    floor_db = pl.col("sf").replace_strict(floors_db, default=floors_db[12])
    return changed.filter(~there | (snr >= floor_db))


def forced_uplinks(
    records: pl.DataFrame, span: Span, factor: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Make a device send `factor` frames for each one. They are lost as often as its own."""
    frames = _frames(records, span)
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
        fcnt=pl.col("fcnt") + pl.Series(shifts[before] + extra - sent[before]),
    )
    latest = np.searchsorted(times, records["time"].to_numpy(), side="right")
    kept = records.with_columns(fcnt=pl.col("fcnt") + pl.Series(np.append(0, shifts)[latest]))
    return _depleted(kept, added, Span(times[0], times[-1]))


def retransmissions(records: pl.DataFrame, span: Span, repeats: int) -> pl.DataFrame:
    """Keep acknowledgements from a device, so that it sends every frame several times more."""
    return _depleted(records, _repeated(_frames(records, span), repeats, REPEAT_AFTER_S), span)


def rejoins(records: pl.DataFrame, span: Span, attempts: int) -> pl.DataFrame:
    """Make a device join again, in several attempts, after every frame."""
    frames = _frames(records, span)
    if frames.is_empty():
        return records
    joins = _repeated(frames, attempts, JOIN_BEFORE_S).with_columns(
        kind=pl.lit(Kind.JOIN.value, records["kind"].dtype), fcnt=pl.lit(None, pl.Int64)
    )
    fcnt, begun = pl.col("fcnt"), pl.col("time") > frames["time"][0] + REPEAT_AFTER_S
    since = ((fcnt - pl.lit(frames["fcnt"][-1], pl.Int64)) % COUNTER).cast(pl.Int64)
    restarted = pl.when(~begun).then(fcnt).when(span.inside).then(fcnt * 0).otherwise(since)
    return _depleted(records.with_columns(fcnt=restarted), joins, span)


def hidden_drain(records: pl.DataFrame, span: Span, points: float) -> pl.DataFrame:
    """Spend a battery with no uplink to show for it, as a flood of downlinks does."""
    done = ((pl.col("time") - span.start) / (span.end - span.start)).clip(0, 1)
    level = (pl.col("battery_percent") - points * done).round().clip(1)
    return _labelled(records.with_columns(level), span.inside, DEPLETION)


def _frames(records: pl.DataFrame, span: Span) -> pl.DataFrame:
    """The first reception of each frame in the span."""
    fcnt = pl.col("fcnt")
    new = (fcnt != fcnt.shift()).fill_null(pl.col("time").diff().fill_null(np.inf) > REPEAT_AFTER_S)
    return records.filter(span.inside & IS_UPLINK).filter(new)


def _repeated(frames: pl.DataFrame, count: int, every_s: float) -> pl.DataFrame:
    """Copies that follow each frame, as many of `count` as fit before the next."""
    room_s = pl.col("time").diff().shift(-1).fill_null(np.inf)
    delays_s = [number * every_s for number in range(1, count + 1)]
    return pl.concat(
        frames.filter(room_s > delay_s + every_s).with_columns(pl.col("time") + delay_s)
        for delay_s in delays_s
    )


def _depleted(kept: pl.DataFrame, added: pl.DataFrame, span: Span) -> pl.DataFrame:
    """Merge the extra transmissions in, and charge them to the battery."""
    extra = pl.Series([False] * kept.height + [True] * added.height)
    merged = pl.concat([kept, added]).with_columns(extra=extra).sort("time", maintain_order=True)
    spent = pl.col("extra").cum_sum() * CHARGE_PER_FRAME
    drained = merged.with_columns(
        (pl.col("battery_percent") - (100 * spent).round()).clip(1),
        pl.col("battery_v") - spent.round(2),
    )
    return _labelled(drained, span.inside | pl.col("extra"), DEPLETION).drop("extra")


def _labelled(records: pl.DataFrame, victims: pl.Expr, label: str) -> pl.DataFrame:
    named = victims & pl.col("device").is_not_null()
    return records.with_columns(pl.when(named).then(pl.lit(label)).otherwise(LABEL).alias(LABEL))
