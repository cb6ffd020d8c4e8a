"""When each report was made and how long it covers, from whatever clock its log has."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.sleep.platforms import SKY_TICK_HZ

TICKS = pl.col("cpu") + pl.col("lpm")
_USUAL_TICK_HZ = np.array([1e3, 15_625, SKY_TICK_HZ, 62_500, 65_536, 1e6, 16e6, 32e6])
_RATE_TOLERANCE = 0.03
_CLOCK_HZ = 128  # clock_time() on Sky, Z1, CC2538 and CC26xx
_SHORTEST_PERIOD_S = 0.95  # reports come every 1 s to 15 min


def estimate_clocks(sample: pl.DataFrame) -> tuple[float | None, float | None]:
    """The length in seconds of a bare integer stamp's unit, and the tick rate, where they show."""
    steps = (
        sample.sort("device", maintain_order=True)
        .select(
            pl.col("seqno", "clock", "time", "stamp").diff(),
            same=pl.col("device") == pl.col("device").shift(),
            ticks=TICKS,
        )
        .filter("same", seqno=1)
    )
    stamp = steps.select(pl.median("stamp")).item()
    stamp_s = None if stamp is None else 1e-6 if stamp >= _SHORTEST_PERIOD_S * 1e6 else 1e-3
    spacing = pl.coalesce("time", pl.col("stamp") * (stamp_s or 0), 0)
    by_clock, by_stamps, spacing_s = steps.select(
        by_clock=(pl.col("clock") / _CLOCK_HZ / pl.col("ticks")).median(),
        by_stamps=(spacing / pl.col("ticks")).median(),
        spacing_s=spacing.median(),
    ).row(0)
    # The mote's own clock comes first: an emulator's can run at another speed.
    tick_hz = usual_rate(by_clock or 0)
    if tick_hz is None and (spacing_s or 0) >= _SHORTEST_PERIOD_S:
        tick_hz = usual_rate(by_stamps) or 1 / by_stamps
    return stamp_s, tick_hz


def usual_rate(tick_s: float) -> float | None:
    """The known tick rate, if any, whose tick is about this long."""
    error = np.abs(_USUAL_TICK_HZ * tick_s - 1)
    return float(_USUAL_TICK_HZ[error.argmin()]) if error.min() < _RATE_TOLERANCE else None


def stated_periods(ticks: NDArray[np.int64], seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    """A length that is stated in whole seconds was rounded down. A usual rate gives the rest."""
    exact = ticks[:, None] / _USUAL_TICK_HZ
    fits = np.floor(exact) == seconds[:, None]
    chosen = exact[np.arange(len(ticks)), fits.argmax(axis=1)]
    return np.where(fits.any(axis=1), chosen, np.maximum(seconds, 0.5))


def running_time(seqno: pl.Expr) -> pl.Expr:
    """A clock for records that have none: each mote's periods added up, with the missed ones."""
    periods = seqno.diff().fill_null(1).clip(lower_bound=1)
    return (periods * pl.col("period_s")).cum_sum().over("device")
