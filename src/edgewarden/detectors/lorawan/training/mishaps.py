"""Harmless events that look like jamming, put into the logs so that the student learns them."""

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.radio import SNR_CEILING_DB, snr_floor_db
from edgewarden.detectors.lorawan.simulation.campaign import survey
from edgewarden.detectors.lorawan.stream.link import REGULAR_JITTER

SHARE = 0.3  # of the regular devices, for each kind
HOLE_PERIODS, FADE_PERIODS = (4, 60), (30, 600)
FADE_DB = (3.0, 14.0)
_FLOORS_DB = {sf: snr_floor_db(sf) for sf in range(5, 13)}


def with_mishaps(records: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Give some devices a hole, as a parked lorry would, and some a weaker signal for a while."""
    devices = survey(records).filter(pl.col("jitter") < REGULAR_JITTER)
    mishaps = pl.DataFrame(
        {
            "device": devices["device"],
            "hole": _spans(devices, HOLE_PERIODS, rng),
            "fade": _spans(devices, FADE_PERIODS, rng),
            "fade_db": rng.uniform(*FADE_DB, devices.height).round(),
        }
    )
    in_hole, in_fade = _during("hole"), _during("fade")
    fade_db, snr = pl.when(in_fade).then("fade_db").otherwise(0), pl.col("snr_db")
    saturated = snr > SNR_CEILING_DB - 4  # then the true SNR is higher, and a fade does not show
    floor_db = pl.col("sf").replace_strict(_FLOORS_DB, default=None)
    return (
        records.join(mishaps, "device", "left", maintain_order="left")
        .with_columns(
            pl.col("rssi_dbm") - fade_db, snr - pl.when(saturated).then(0).otherwise(fade_db)
        )
        .filter(~(in_hole | (in_fade & (snr < floor_db))).fill_null(False))
        .select(records.columns)
    )


def _during(span: str) -> pl.Expr:
    return pl.col("time").is_between(pl.col(span).struct["start"], pl.col(span).struct["end"])


def _spans(devices: pl.DataFrame, periods: tuple[int, int], rng: np.random.Generator) -> pl.Series:
    """For each device, a span of so many of its periods. Most are empty."""
    starts = np.array([rng.choice(times.to_numpy()) for times in devices["times"]], np.float64)
    lengths_s = (
        np.exp(rng.uniform(np.log(periods[0]), np.log(periods[1]), devices.height))
        * devices["period_s"].to_numpy()
    )
    ends = np.where(rng.random(devices.height) < SHARE, starts + lengths_s, -np.inf)
    return pl.DataFrame({"start": starts, "end": ends}).to_struct()
