"""Frames that an attacker sends: replays, forgeries, a wormhole's copies and floods of joins.

Each takes records in time order with a `label` column. `join_flood` takes a network's; the others
take those of one device, which has uplinks before the episode.
"""

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.radio import SNR_CEILING_DB
from edgewarden.detectors.lorawan.records import Kind
from edgewarden.detectors.lorawan.simulation.episodes import (
    IS_UPLINK,
    Interval,
    as_events,
    frames_in,
    labelled,
    merged,
)
from edgewarden.detectors.lorawan.stream.counters import COUNTER

RECORDED_FRAMES = 100  # an attacker has listened for this many before it begins
ATTACKER_DBM = (-110.0, -60.0)  # how strongly the gateway hears it
LOUDEST_DBM = -20.0


def replay(
    records: pl.DataFrame, episode: Interval, count: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Send old frames again, among the device's own."""
    recorded = frames_in(records, Interval(-np.inf, episode.start)).tail(RECORDED_FRAMES)
    copies = recorded[rng.integers(recorded.height, size=count)]
    return merged(records, _from_attacker(copies, episode, rng), "replay")


def join_replay(
    records: pl.DataFrame, episode: Interval, count: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Send one join request over and over."""
    joins = as_events(_like_the_latest(records, episode, count), Kind.JOIN)
    joins = joins.with_columns(dev_nonce=pl.lit(rng.integers(COUNTER), pl.Int64))
    return merged(records, _from_attacker(joins, episode, rng), "replay")


def forged_frames(
    records: pl.DataFrame, episode: Interval, count: int, rng: np.random.Generator
) -> pl.DataFrame:
    """Send frames under the device's address but without its key, which fail their MIC."""
    forged = as_events(_like_the_latest(records, episode, count), Kind.MIC_FAILURE)
    return merged(records, _from_attacker(forged, episode, rng), "spoofing")


def wormhole(
    records: pl.DataFrame, episode: Interval, gain_db: float, share: float, rng: np.random.Generator
) -> pl.DataFrame:
    """Carry a share of the device's frames to a transmitter beside its gateways."""
    frame = records["time"].rle_id().to_numpy()
    carried = episode.inside & IS_UPLINK & pl.Series(rng.random(records.height)[frame] < share)
    rssi, snr = pl.col("rssi_dbm"), pl.col("snr_db")
    return labelled(records, carried, "spoofing").with_columns(
        pl.when(carried).then((rssi + round(gain_db)).clip(None, LOUDEST_DBM)).otherwise(rssi),
        pl.when(carried).then((snr + gain_db).clip(None, SNR_CEILING_DB)).otherwise(snr),
    )


def join_flood(
    records: pl.DataFrame,
    episode: Interval,
    gateway: str | None,
    count: int,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """Send join requests to one gateway, each under a DevEUI that nobody has."""
    heard = records.filter(IS_UPLINK, pl.col("gateway").eq_missing(gateway))
    radio = pl.col("kind", "^gateway.*$", "frequency_hz", "sf", "bandwidth_hz", "^(rssi|snr).*$")
    requests = heard[rng.integers(heard.height, size=count)].select(radio)
    joins = as_events(pl.concat([records.clear(), requests], how="diagonal"), Kind.JOIN)
    joins = joins.with_columns(
        device=pl.Series([rng.bytes(8).hex() for _ in range(count)]),
        dev_nonce=rng.integers(COUNTER, size=count),
    )
    return merged(records, _from_attacker(joins, episode, rng), "join_flood")


def _like_the_latest(records: pl.DataFrame, episode: Interval, count: int) -> pl.DataFrame:
    return records.filter(IS_UPLINK, pl.col("time") < episode.start)[[-1] * count]


def _from_attacker(sent: pl.DataFrame, episode: Interval, rng: np.random.Generator) -> pl.DataFrame:
    """Spread over the episode, and heard as from one place of the attacker's own."""
    rssi_dbm = pl.Series(rng.normal(rng.uniform(*ATTACKER_DBM), 2, sent.height).round())
    snr_db = pl.col("snr_db") + rssi_dbm - pl.col("rssi_dbm")
    return sent.with_columns(
        episode.times(sent.height, rng),
        snr_db.clip(-5, SNR_CEILING_DB),
        rssi_dbm=pl.when(pl.col("rssi_dbm").is_not_null()).then(rssi_dbm),
    )
