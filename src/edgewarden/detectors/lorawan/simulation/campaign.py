"""Schedules episodes of attack, of varied kind and strength, over a network's records."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.records import LABEL
from edgewarden.detectors.lorawan.simulation import attacks, forgeries
from edgewarden.detectors.lorawan.simulation.episodes import IS_UPLINK, Interval
from edgewarden.detectors.lorawan.stream.counters import COUNTER
from edgewarden.detectors.lorawan.stream.link import REGULAR_JITTER
from edgewarden.labels import NORMAL

GATEWAY_ATTACKS = ("channel", "noise", "antenna", "outage", "join_flood")
# Repeated names are drawn more often, so that jamming and depletion get equal numbers of victims.
DEVICE_ATTACKS = (
    *("reactive",) * 5,
    *("uplinks", "uplinks", "retransmissions", "rejoins", "drain", "join_storm", "slow_rate"),
    *("replay", "join_replay", "spoofing", "wormhole", "low_battery"),
)
ATTACKS = (*GATEWAY_ATTACKS, *dict.fromkeys(DEVICE_ATTACKS))
MIX = tuple(kind for kind in ATTACKS if kind != "join_flood")  # which invents devices

PAST_UPLINKS = 30  # a victim has at least this many before its first episode, and as many after
UPLINKS_PER_EPISODE = 600
GATEWAY_UPLINKS = 500  # a gateway with fewer is not worth jamming
MAX_VICTIM_LOSS = 0.6  # on a worse link, jamming cannot be told from a bad day
MAX_SLOWED_SF = 9  # a slower device has little to lose
MAX_CARRIED_DBM = -85.0  # a wormhole is for a device far from its gateway
VICTIM_SHARE, MAX_VICTIMS = 0.6, 2000  # of the devices
ORDERLY_SHARE = 0.97  # of steps that go onward; with fewer, two devices share the address


def survey(records: pl.DataFrame) -> pl.DataFrame:
    """Devices that keep one counter: `device`, frame `times`, `period_s`, `loss`, `jitter`."""
    step = (pl.col("fcnt").diff() % COUNTER).over("device")
    new = step.ne_missing(0) & (step.is_not_null() | pl.col("time").diff().over("device").gt(2))
    frames = records.filter(IS_UPLINK).filter(new).with_columns(step=step.fill_null(1))
    onward = pl.col("step") <= attacks.LONGEST_STEP
    interval_s = (pl.col("time").diff() / pl.col("step")).filter(onward)
    devices = frames.group_by("device", maintain_order=True).agg(
        times="time",
        period_s=interval_s.median(),
        loss=1 - 1 / pl.col("step").filter(onward).mean(),
        jitter=(interval_s / interval_s.median() - 1).abs().clip(0, 1).mean(),
        orderly=onward.mean(),
    )
    enough = pl.col("times").list.len() >= 2 * PAST_UPLINKS
    return devices.filter(enough, pl.col("orderly") > ORDERLY_SHARE, pl.col("period_s") > 0).drop(
        "orderly"
    )


def attack(
    records: pl.DataFrame,
    rng: np.random.Generator,
    kinds: Sequence[str] = MIX,
) -> tuple[pl.DataFrame, Counter[str]]:
    """Labelled records, and a count of episodes by kind."""
    episodes: Counter[str] = Counter()
    if LABEL not in records:
        records = records.with_columns(pl.lit(NORMAL).alias(LABEL))
    choices = [kind for kind in DEVICE_ATTACKS if kind in kinds]
    devices = survey(records)
    count = min(int(np.ceil(VICTIM_SHARE * devices.height)), MAX_VICTIMS) if choices else 0
    chosen = devices[rng.permutation(devices.height)[:count]]
    is_chosen = pl.col("device").is_in(chosen["device"].implode()).fill_null(False)
    own = records.filter(is_chosen).partition_by("device", as_dict=True)
    parts = [records.filter(~is_chosen)]
    for device, times, period_s, loss, jitter in chosen.iter_rows():
        rows = own[(device,)]
        for stretch in np.array_split(times, max(len(times) // UPLINKS_PER_EPISODE, 1)):
            kind = str(rng.choice(choices))
            start = float(
                stretch[rng.integers(PAST_UPLINKS, max(len(stretch) * 3 // 4, PAST_UPLINKS + 1))]
            )
            if _would_show(kind, rows, loss):
                rows = _episode(rows, kind, start + 1, period_s, jitter < REGULAR_JITTER, rng)
                episodes[kind] += 1
        parts.append(rows)
    records = pl.concat(parts).sort("time", maintain_order=True)
    for kind in GATEWAY_ATTACKS:
        if kind in kinds and (attacked := _gateway_episode(records, kind, rng)) is not None:
            records = attacked
            episodes[kind] += 1
    return records, episodes


def _would_show(kind: str, rows: pl.DataFrame, loss: float) -> bool:
    match kind:
        case "reactive":
            return loss <= MAX_VICTIM_LOSS
        case "drain" | "low_battery":
            return rows["battery_percent"].count() >= PAST_UPLINKS
        case "slow_rate":
            return bool(rows.select(pl.col("sf").median() <= MAX_SLOWED_SF).item())
        case "wormhole":
            return bool(rows.select(pl.col("rssi_dbm").median() <= MAX_CARRIED_DBM).item())
    return True


def _episode(
    rows: pl.DataFrame,
    kind: str,
    start: float,
    period_s: float,
    regular: bool,
    rng: np.random.Generator,
) -> pl.DataFrame:
    def lasting(least: float, most: float) -> Interval:
        """A span of so many usual frames. A bursty device must be pushed for longer to show it."""
        frames = _log_uniform(rng, least, most) * (1 if regular or kind == "reactive" else 4)
        return Interval(start, start + min(frames * period_s, 2 * DAY_S))

    def hours(least: float, most: float) -> Interval:
        return Interval(start, start + rng.uniform(least, most) * HOUR_S)

    def count(least: int, most: int) -> int:
        return round(_log_uniform(rng, least, most))

    match kind:
        case "reactive":
            return attacks.reactive_jammer(rows, lasting(25, 90), rng.uniform(0.6, 0.92), rng)
        case "uplinks":
            factor = round(_log_uniform(rng, 3, 15))
            return attacks.forced_uplinks(rows, lasting(60 / factor, 250 / factor), factor, rng)
        case "retransmissions":
            return attacks.retransmissions(rows, lasting(15, 40), int(rng.integers(5, 9)))
        case "rejoins":
            return attacks.rejoins(rows, lasting(12, 40), int(rng.integers(3, 8)))
        case "join_storm":
            return attacks.join_storm(rows, hours(1, 6), rng.uniform(10, 60), rng)
        case "slow_rate":
            return attacks.slow_rate(rows, lasting(40, 200))
        case "replay":
            return forgeries.replay(rows, lasting(5, 30), count(5, 50), rng)
        case "join_replay":
            return forgeries.join_replay(rows, hours(0.2, 2), count(10, 200), rng)
        case "spoofing":
            return forgeries.forged_frames(rows, hours(0.1, 1), count(20, 200), rng)
        case "wormhole":
            gain_db, share = rng.uniform(55, 85), rng.uniform(0.3, 1)
            return forgeries.wormhole(rows, lasting(10, 40), gain_db, share, rng)
        case "low_battery":
            return attacks.low_battery(rows, start)
    return attacks.hidden_drain(rows, hours(6, 24), rng.uniform(30, 70))


def _gateway_episode(
    records: pl.DataFrame, kind: str, rng: np.random.Generator
) -> pl.DataFrame | None:
    """Strike where and when an uplink drawn at random was heard, once the gateway has a past."""
    past = pl.int_range(pl.len()).over("gateway") >= GATEWAY_UPLINKS
    needs = {"channel": "frequency_hz", "noise": "snr_db", "antenna": "snr_db"}.get(kind, "time")
    targets = records.filter(IS_UPLINK, pl.col(needs).is_not_null()).filter(past)
    if targets.is_empty():
        return None
    target = targets.row(int(rng.integers(targets.height)), named=True)
    start, gateway = target["time"], target["gateway"]
    episode = Interval(start, start + rng.uniform(1.5, 4) * HOUR_S)
    match kind:
        case "noise":
            return attacks.noise_jammer(records, episode, gateway, rng.uniform(8, 25))
        case "antenna":
            return attacks.antenna_fault(records, episode, gateway, rng.uniform(25, 40))
        case "outage":
            return records.filter(~(episode.inside & pl.col("gateway").eq_missing(gateway)))
        case "join_flood":
            episode = Interval(start, start + rng.uniform(10, 60) * MINUTE_S)
            count = int(rng.integers(200, 2000))
            return forgeries.join_flood(records, episode, gateway, count, rng)
    hz, share = target["frequency_hz"], min(rng.uniform(0.85, 1.1), 1.0)
    return attacks.channel_jammer(records, episode, gateway, hz, share, rng)


def _log_uniform(rng: np.random.Generator, least: float, most: float) -> float:
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))
