"""What the model sees of an uplink: the device against its own past, and against its neighbours.

No feature is an id, a time or an absolute signal level, so a model carries over between networks.
Model files hold these names: a feature may be added, but not renamed or given another meaning.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.stream.battery import battery_fall
from edgewarden.detectors.lorawan.stream.layout import Record, record
from edgewarden.detectors.lorawan.stream.link import (
    MAX_EXTRAS,
    RECENT_UPLINKS,
    VOLATILITY_UPLINKS,
    margin_db,
)
from edgewarden.errors import InputError
from edgewarden.jit import device_function

CLASSES = ("normal", "jamming", "battery_depletion")  # of the models that `train` makes

FEATURES = (
    "loss_evidence",
    "excursion_loss",
    "heavy_loss_evidence",
    "heavy_loss",
    "heavy_loss_gaps",
    "recent_loss",
    "usual_loss",
    "loss_unrest",
    "link_margin",
    "snr_shift",
    "rssi_shift",
    "peer_snr_shift",
    "peer_loss",
    "channel_starvation",
    "rate_evidence",
    "rate_ratio",
    "period_jitter",
    "rate_unrest",
    "retransmissions",
    "airtime_ratio",
    "battery_fall",
    "excursion_frames_lost",
    "longest_gap_share",
    "excursion_rssi_shift",
    "excursion_margin",
    "slow_evidence",
    "slow_unrest",
)
FEATURE_ROW = record(**dict.fromkeys(FEATURES, "f4"))

# More than these says nothing more, and would let one wild value outweigh the rest.
MARGIN_RANGE_DB = (-5.0, 20.0)
SNR_SHIFT_RANGE_DB = (-20.0, 5.0)
RSSI_SHIFT_RANGE_DB = (-10.0, 10.0)
PEER_SHIFT_RANGE_DB = (-15.0, 3.0)
RATE_RATIO_RANGE = (1.0, 20.0)
MAX_GAPS, MAX_BATTERY_FALL = 30.0, 0.5
MAX_FRAMES_LOST = 60.0
CHANCE_NATS = 5.0  # what a channel's CUSUM reaches by chance alone
LEAST_AIRTIME_S, LEAST_PERIOD_S = 0.01, 1e-3  # keep ratios finite


def columns_of(names: Sequence[str]) -> NDArray[np.intp]:
    if unknown := [name for name in names if name not in FEATURES]:
        raise InputError(f"Unknown feature {unknown[0]}. Choose from: {', '.join(FEATURES)}.")
    return np.array([FEATURES.index(name) for name in names], np.intp)


@device_function
def write_features(device: Record, primary: Record, out: Record) -> None:
    """Fill a FEATURE_ROW. Every value is finite and bounded."""
    mild, heavy, rate = device.mild_loss, device.heavy_loss, device.rate
    history = min(device.uplinks + 1.0, VOLATILITY_UPLINKS)
    out.loss_evidence = math.log1p(mild.level)
    out.excursion_loss = _loss_of(mild)
    out.heavy_loss_evidence = math.log1p(heavy.level)
    out.heavy_loss = _loss_of(heavy)
    out.heavy_loss_gaps = math.log1p(min(heavy.rises, MAX_GAPS))
    out.recent_loss = device.recent_lost / (1 + device.recent_lost)
    out.usual_loss = device.loss
    out.loss_unrest = math.log1p(mild.volatility / history)
    out.excursion_frames_lost = math.log1p(min(mild.total - mild.worst, MAX_FRAMES_LOST))
    out.longest_gap_share = mild.worst / (mild.total + 1)

    out.link_margin = _clip(margin_db(device), MARGIN_RANGE_DB)
    out.snr_shift = _clip(device.snr_shift, SNR_SHIFT_RANGE_DB)
    out.rssi_shift = _clip(device.rssi_shift, RSSI_SHIFT_RANGE_DB)
    signal = device.excursion
    frames = signal.frames + 1  # the usual signal counts as one, so that a few frames say little
    out.excursion_rssi_shift = _clip(signal.rssi_change / frames, RSSI_SHIFT_RANGE_DB)
    out.excursion_margin = _clip((signal.margin + margin_db(device)) / frames, MARGIN_RANGE_DB)

    out.peer_snr_shift = _clip(primary.peer_snr_shift, PEER_SHIFT_RANGE_DB)
    out.peer_loss = primary.peer_loss
    out.channel_starvation = max(primary.channel_evidence - CHANCE_NATS, 0.0)

    usual_rate = (1 + device.usual_extras) / (device.period_s + LEAST_PERIOD_S)
    expected = (device.active - rate.start) * usual_rate
    extras = device.recent_extras + min(device.extras, MAX_EXTRAS) / RECENT_UPLINKS
    out.rate_evidence = rate.level
    out.rate_ratio = math.log(_clip(rate.total / (expected + 1), RATE_RATIO_RANGE))
    out.period_jitter = device.jitter
    out.rate_unrest = math.log1p(rate.volatility / history)
    out.retransmissions = math.log1p(max(extras, 0.0))
    out.airtime_ratio = math.log(
        (device.recent_airtime_s + LEAST_AIRTIME_S) / (device.airtime_s + LEAST_AIRTIME_S)
    )
    out.slow_evidence = math.log1p(device.slow.level)
    out.slow_unrest = math.log1p(device.slow.volatility / history)
    out.battery_fall = min(battery_fall(device.battery), MAX_BATTERY_FALL)


@device_function
def _loss_of(cusum: Record) -> float:
    """The share lost, leaving out the longest gap: that alone may be an outage."""
    lost = cusum.total - cusum.worst
    return float(lost / (lost + cusum.steps + 1))


@device_function
def _clip(value: float, limits: tuple[float, float]) -> float:
    return min(max(value, limits[0]), limits[1])
