"""A simulated LoRaWAN fleet with no attack in it, and with the behaviour that misleads detectors.

Gateways overlap, ADR changes power and data rate, links fade with the weather, sensors report in
bursts, devices rejoin and repeat frames, cold nights pull batteries down, and gateways pass on
damaged frames.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, SNR_CEILING_DB, snr_floor_db
from edgewarden.detectors.lorawan.records import Kind, conform

Reals = NDArray[np.float64]

START_S = 1_767_571_200.0  # a Monday: 2026-01-05, 00:00 UTC
CHANNELS_HZ = np.array([868_100, 868_300, 868_500, 867_100, 867_300, 867_500, 867_700, 867_900])
CHANNELS_HZ *= 1000
PERIODS_S = (120.0, 300.0, 300.0, 600.0, 600.0, 600.0, 900.0, 1200.0, 1800.0, 3600.0)
NOISE_DBM = -112.0  # in a town, some way above the thermal floor
ADR_MARGIN_DB = 10.0
ADR_SHARE = 0.25  # of the devices, whose power or SF the server changes
OVERLAP = 3  # the most gateways that hear one device


@dataclass(frozen=True)
class _Site:
    rng: np.random.Generator
    habits: np.random.Generator  # for what only some devices do, so that it moves nothing else
    span_s: float
    gateways: list[str]


def simulate_fleet(
    devices: int = 60, days: float = 4.0, *, gateways: int = 3, seed: int = 0
) -> pl.DataFrame:
    """Records of an EU868 network in time order: about 200 a device a day.

    >>> simulate_fleet(devices=5, days=1)["device"].drop_nulls().n_unique()
    5
    """
    rng = np.random.default_rng(seed)
    ids = [f"aa555a{rng.integers(1 << 40):010x}" for _ in range(gateways)]
    site = _Site(rng, rng.spawn(1)[0], days * DAY_S, ids)
    parts = [part for number in range(devices) for part in _device(site, number)]
    parts += [_damaged_frames(site, gateway) for gateway in site.gateways]
    names = {gateway: f"gateway-{number}" for number, gateway in enumerate(ids, 1)}
    named = pl.col("gateway").replace_strict(names, default=None)
    records = conform(pl.concat(parts, how="diagonal_relaxed").with_columns(gateway_name=named))
    return records.with_columns((pl.col("time") + START_S).round(3)).sort(
        "time", maintain_order=True
    )


def _device(site: _Site, number: int) -> list[pl.DataFrame]:
    rng = site.rng
    times = _send_times(site)
    fcnt = np.arange(len(times)) + rng.integers(60_000)
    identity = {"device": f"70b3d57e{rng.integers(1 << 32):08x}", "name": f"sensor-{number + 1}"}
    parts = []
    if rng.random() < 0.15 and len(times):  # a restart
        at = rng.integers(len(times))
        fcnt[at:] -= fcnt[at]
        join = {"time": [max(times[at] - 6.0, 0.0)], "kind": Kind.JOIN.value}
        parts.append(pl.DataFrame(join | identity))
    confirmed = bool(rng.random() < 0.15)
    if confirmed:  # some acknowledgements are lost, and the frame is sent again
        again = rng.random(len(times)) < rng.uniform(0.01, 0.15)
        times = np.concatenate([times, times[again] + rng.uniform(4, 9, again.sum())])
        fcnt = np.concatenate([fcnt, fcnt[again]])

    snr_db = rng.uniform(-13, 28)
    sf = next((sf for sf in range(7, 12) if snr_db - snr_floor_db(sf) >= ADR_MARGIN_DB), 12)
    channels = CHANNELS_HZ[: 3 if rng.random() < 0.2 else None]
    frames = pl.DataFrame(
        {"time": times, "kind": Kind.UPLINK.value, **identity, "fcnt": fcnt, "port": 1}
        | {"confirmed": confirmed, "size_bytes": int(rng.integers(18, 50)), "sf": sf}
        | {"frequency_hz": rng.choice(channels, len(times)), "bandwidth_hz": 125_000}
        | _battery(site, times)
    )
    collided = rng.random(len(times)) < rng.beta(1.0, 14.0)
    obstruction_db = _obstruction_db(site, times)
    sfs, power_db = _adr_steps(site, times, sf, snr_db)
    frames = frames.with_columns(sf=sfs)
    floor_db = snr_floor_db(sf) - 2.5 * (sfs - sf)
    for rank, gateway in enumerate(rng.permutation(site.gateways)[:OVERLAP]):
        draws = site if rank < 2 else replace(site, rng=site.habits)
        level = snr_db + power_db - obstruction_db - rank * draws.rng.uniform(4, 40)
        level += _fading_db(draws, times)
        heard = (level > floor_db) & ~collided
        power_dbm = NOISE_DBM + 10 * np.log10(1 + 10 ** (level / 10))
        shown_db = np.minimum(level, SNR_CEILING_DB + draws.rng.normal(0, 1, len(times)))
        receptions = frames.with_columns(
            gateway=pl.lit(str(gateway)), rssi_dbm=power_dbm.round(), snr_db=shown_db.round(1)
        )
        parts.append(receptions.filter(heard))
    return parts


def _adr_steps(site: _Site, times: Reals, sf: int, snr_db: float) -> tuple[Reals, Reals]:
    """Each frame's SF and change in power. For a while, ADR spends spare margin or buys more."""
    rng = site.habits
    start, end = np.sort(rng.uniform(0, 1.5 * site.span_s, 2))
    stepped = (start < times) & (times < end) & (rng.random() < ADR_SHARE)
    spare_db = snr_db - snr_floor_db(sf) - ADR_MARGIN_DB
    if spare_db > 4:
        return np.full(len(times), sf), -2 * (min(spare_db, 12) // 2) * stepped
    return np.minimum(sf + stepped, 12), np.zeros(len(times))


def _send_times(site: _Site) -> Reals:
    """Most devices keep a period. Some add events to it, and some send on events alone."""
    rng = site.rng
    period_s = rng.choice(PERIODS_S)
    beats = np.arange(rng.uniform(0, period_s), site.span_s, period_s)
    beats += rng.uniform(0, rng.choice([0.002, 0.05]) * period_s, len(beats))
    pattern = rng.random()
    if pattern < 0.75:
        return beats
    bursts = rng.uniform(0, site.span_s, 1 + rng.poisson(site.span_s / (6 * HOUR_S)))
    sizes = rng.geometric(1 / rng.uniform(2, 16), len(bursts))
    events = np.concatenate(
        [at + np.cumsum(10 + rng.exponential(60, n)) for at, n in zip(bursts, sizes, strict=True)]
    )
    events = events[events < site.span_s]
    return np.sort(np.concatenate([beats, events]) if pattern < 0.88 else events)


def _fading_db(site: _Site, times: Reals) -> Reals:
    """Shadowing that wanders over hours, and fast fading that differs for every frame."""
    knots = np.arange(0, site.span_s + DAY_S, site.rng.uniform(2, 12) * HOUR_S)
    slow = np.interp(times, knots, site.rng.normal(0, site.rng.uniform(0.5, 3), len(knots)))
    return np.asarray(slow + site.rng.normal(0, site.rng.uniform(1, 3), len(times)))


def _obstruction_db(site: _Site, times: Reals) -> Reals:
    """Now and then, snow or a parked lorry takes much of a device's signal for hours."""
    rng = site.rng
    depth_db = rng.uniform(5, 16) * (rng.random() < site.span_s / (20 * DAY_S))
    hours = np.cumsum(rng.uniform([0, 0.2, 2, 0.2], [site.span_s / HOUR_S, 6, 20, 6]))
    return np.interp(times, hours * HOUR_S, [0, depth_db, depth_db, 0])


def _battery(site: _Site, times: Reals) -> dict[str, Reals]:
    """A slow decline and a dip every night, in percent, in volts or not reported."""
    rng = site.rng
    nights = rng.uniform(0, rng.choice([0.01, 0.12]), int(site.span_s / DAY_S) + 2)
    cold = nights[(times / DAY_S + 0.5).astype(int)] * np.cos(np.pi * times / DAY_S) ** 4
    charge = np.clip(rng.uniform(0.2, 1) - rng.uniform(0, 0.004) * times / DAY_S - cold, 0.01, 1)
    choices = [{"battery_percent": (100 * charge).round()}, {"battery_v": (2.6 + charge).round(2)}]
    return [*choices, {}][rng.integers(3)]


def _damaged_frames(site: _Site, gateway: str) -> pl.DataFrame:
    rng = site.rng
    count = rng.poisson(site.span_s / HOUR_S * rng.uniform(2, 10))
    return pl.DataFrame(
        {"time": rng.uniform(0, site.span_s, count), "kind": Kind.BAD_CRC.value}
        | {"gateway": gateway, "frequency_hz": rng.choice(CHANNELS_HZ, count)}
        | {"rssi_dbm": rng.normal(NOISE_DBM, 2, count).round()}
        | {"snr_db": rng.normal(-14, 3, count).round(1)}
    )
