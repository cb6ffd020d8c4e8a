"""Section 3.2 of the paper: give real traffic a battery, an altitude and labelled attacks.

The paper publishes the class shares, the altitudes and the full batteries. The other sizes here
are ours, chosen so that each attack shows in one record, as its results imply.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.records import LABEL, Kind
from edgewarden.errors import InputError

CLASSES = ("normal", "jamming", "battery_depletion")
NORMAL, JAMMING, DEPLETION = range(3)

ATTACK_SHARE = 0.05  # of the labels, for each attack
ALTITUDE_M, ALTITUDE_NOISE_M = (2.0, 10.0), 0.15
FULL_SHARE, FULL_PERCENT, USED_PERCENT = 0.65, (90.0, 98.0), (60.0, 90.0)
DRAIN_PERCENT = (0.001, 0.004)  # a record
MOST_DRAIN_PERCENT = 10.0  # over the whole log, so that a talkative device is not run flat
EPISODE_RECORDS, SHORTEST_EPISODE = (20, 60), 10
JAMMED_DBM, JAMMED_NOISE_DB = (-148.0, -136.0), 2.5
DEPLETED_PERCENT, FAST_DRAIN_PERCENT = (20.0, 42.0), (0.1, 0.3)  # at an episode's start; a record


def augment(records: pl.DataFrame, seed: int, label_noise: float = 0.0) -> pl.DataFrame:
    """The uplinks among the records, in their order, as the paper's table.

    `label_noise` is the share of rows whose label is drawn again, evenly from the three classes.
    """
    uplinks = records.filter(pl.col("kind") == Kind.UPLINK.value, pl.col("rssi_dbm").is_not_null())
    if uplinks.is_empty():
        raise InputError("The logs have no uplink with an RSSI, which the paper's recipe needs.")
    random = np.random.default_rng(seed)
    device = uplinks["device"].rank("dense").to_numpy().astype(np.int64) - 1
    rank = _place_in_group(device)
    counts = np.bincount(device)

    def each_device(bounds: tuple[float, float]) -> NDArray[np.float64]:
        return random.uniform(*bounds, len(counts))[device]

    altitude = each_device(ALTITUDE_M) + random.normal(0, ALTITUDE_NOISE_M, len(device))
    full = each_device((0, 1)) < FULL_SHARE
    drain = np.minimum(each_device(DRAIN_PERCENT), MOST_DRAIN_PERCENT / counts[device])
    battery = np.where(full, each_device(FULL_PERCENT), each_device(USED_PERCENT)) - drain * rank

    length = each_device(EPISODE_RECORDS).astype(np.int64)
    stretch = np.unique(device * (rank.max() + 1) + rank // length, return_inverse=True)[1]
    true_share = max(ATTACK_SHARE - label_noise / 3, ATTACK_SHARE / 2) / (1 - label_noise)
    truth = _assign_attacks(np.bincount(stretch), true_share, random)[stretch]
    step = rank % length

    def each_episode(bounds: tuple[float, float]) -> NDArray[np.float64]:
        return random.uniform(*bounds, int(stretch.max()) + 1)[stretch]

    jammed = each_episode(JAMMED_DBM) + random.normal(0, JAMMED_NOISE_DB, len(device))
    depleted = each_episode(DEPLETED_PERCENT) - each_episode(FAST_DRAIN_PERCENT) * step
    redrawn = random.random(len(device)) < label_noise
    labels = np.where(redrawn, random.integers(len(CLASSES), size=len(device)), truth)
    table = uplinks.select(
        "time",
        "device",
        "gateway",
        "fcnt",
        "frequency_hz",
        "sf",
        snr="snr_db",
        rssi=np.where(truth == JAMMING, jammed.round(), uplinks["rssi_dbm"].to_numpy()),
        altitude=altitude.round(2),
        battery_level=np.where(truth == DEPLETION, depleted, battery).round(3),
    ).with_columns(
        battery_drop_speed=(-pl.col("battery_level").diff().over("device")).fill_null(0).round(3),
        event_step=np.where(truth == NORMAL, 0, step + 1),
        time_rank=rank,
        **{LABEL: pl.Series(CLASSES).gather(labels)},
    )
    return table.select(column.name for column in table if column.null_count() < len(table))


def _place_in_group(groups: NDArray[np.int64]) -> NDArray[np.int64]:
    return (
        pl.DataFrame({"g": groups}).select(pl.int_range(pl.len()).over("g")).to_series().to_numpy()
    )


def _assign_attacks(
    sizes: NDArray[np.int64], share: float, random: np.random.Generator
) -> NDArray[np.int64]:
    """A class for each stretch of a device's records.

    Each run of neighbouring stretches gets one attack of each kind, so that every part of a split
    by device has about the same shares, as in the paper's Table 1.
    """
    long_enough = np.flatnonzero(sizes >= SHORTEST_EPISODE)
    if len(long_enough) < len(CLASSES):
        raise InputError(
            f"The logs are too short to hold attacks: they need {len(CLASSES)} runs of "
            f"{SHORTEST_EPISODE} uplinks from one device or several. Give longer logs."
        )
    episodes = round(share * sizes.sum() / sizes[long_enough].mean())
    classes = np.full(len(sizes), NORMAL)
    for run in np.array_split(long_enough, min(max(episodes, 1), len(long_enough) // 2)):
        classes[random.choice(run, 2, replace=False)] = JAMMING, DEPLETION
    return classes
