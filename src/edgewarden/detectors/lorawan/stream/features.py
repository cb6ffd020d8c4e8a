"""What the model sees of an uplink: the device against its own past, and against its neighbours.

No feature is an id, a time or an absolute signal level, so a model carries over between networks.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.stream.battery import battery_fall
from edgewarden.detectors.lorawan.stream.links import UNREST_UPLINKS, margin_db
from edgewarden.detectors.lorawan.stream.state import Record
from edgewarden.errors import InputError
from edgewarden.jit import device_function
from edgewarden.models.model import Floats

CLASSES = ("normal", "jamming", "battery_depletion")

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
)


def columns_of(names: Sequence[str]) -> NDArray[np.intp]:
    if unknown := [name for name in names if name not in FEATURES]:
        raise InputError(f"Unknown feature {unknown[0]}. Choose from: {', '.join(FEATURES)}.")
    return np.array([FEATURES.index(name) for name in names], np.intp)


@device_function
def _loss_of(run: Record) -> float:
    """The share lost, leaving out the longest gap: that alone may be an outage."""
    lost = run.total - run.worst
    return float(lost / (lost + run.steps + 1))


@device_function
def write_features(device: Record, home: Record, out: Floats) -> None:
    """Fill `out` in the order of FEATURES. Every value is finite and bounded."""
    history = min(device.uplinks + 1.0, UNREST_UPLINKS)
    rate = device.rate
    expected = (device.active - rate.start) * (1 + device.usual_extras) / (device.period_s + 1e-3)
    out[0] = math.log1p(device.mild.level)
    out[1] = _loss_of(device.mild)
    out[2] = math.log1p(device.heavy.level)
    out[3] = _loss_of(device.heavy)
    out[4] = math.log1p(min(device.heavy.rises, 30.0))
    out[5] = device.recent_lost / (1 + device.recent_lost)
    out[6] = device.loss
    out[7] = math.log1p(device.mild.unrest / history)
    out[8] = min(max(margin_db(device), -5.0), 20.0)
    out[9] = min(max(device.snr_shift, -20.0), 5.0)
    out[10] = min(max(device.rssi_shift, -10.0), 10.0)
    out[11] = min(max(home.peer_snr_shift, -15.0), 3.0)
    out[12] = home.peer_loss
    out[13] = max(home.starvation - 5.0, 0.0)  # chance alone gives a few nats
    out[14] = rate.level
    out[15] = math.log(min(max(rate.total / (expected + 1), 1.0), 20.0))
    out[16] = device.jitter
    out[17] = math.log1p(rate.unrest / history)
    out[18] = math.log1p(max(device.recent_extras + min(device.extras, 8.0) / 8, 0.0))
    out[19] = math.log((device.recent_airtime_s + 0.01) / (device.airtime_s + 0.01))
    out[20] = min(battery_fall(device.battery), 0.5)
