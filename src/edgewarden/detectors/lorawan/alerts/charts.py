"""The charts of incidents about a device, from the history that it keeps."""

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream.battery import HISTORY_STEP_S
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.incidents import Chart

Series = NDArray[np.float64]

DEVICE_WINDOW = 4  # transmissions that a point sums over
POINTS = 16  # of a chart that is drawn in bins


def loss_chart(device: Record, baseline: bool = True) -> Chart:
    lost = _windowed(_history(device, "history_lost"))
    usual = 100 * device["loss"] if baseline else None
    return chart("Frames lost (%)", _times(device), 100 * lost / (lost + 1), usual)


def snr_chart(device: Record) -> Chart:
    return chart("SNR (dB)", _times(device), _history(device, "history_snr"), device["snr"])


def rate_chart(device: Record, usual_per_hour: float) -> Chart:
    times, sent = _times(device), np.cumsum(_history(device, "history_lost") + 1)
    edges = np.linspace(min(times[0], times[-1] - 1), times[-1], POINTS + 1)
    per_hour = HOUR_S * np.diff(np.interp(edges, times, sent)) / np.diff(edges)
    return chart("Transmissions an hour", edges[1:], per_hour, usual_per_hour)


def sf_chart(device: Record, usual: float) -> Chart:
    return chart("Spreading factor", _times(device), _history(device, "history_sf"), usual)


def battery_chart(battery: Record, now: float, usual: float | None = None) -> Chart:
    """Its level over the last days. The latest is taken to hold until `now`."""
    step = int(battery["at"] // HISTORY_STEP_S)
    levels = in_order(battery["history"], step + 1)[:-1] / 100
    ends = HISTORY_STEP_S * np.arange(step + 1 - len(levels), step + 1)
    return chart(
        "Battery (%)" if battery["in_percent"] else "Battery (V)",
        np.append(ends[levels > 0], [battery["at"], now]),
        np.append(levels[levels > 0], [battery["level"]] * 2),
        usual,
    )


def silence_chart(device: Record, now: float) -> Chart:
    waits_s = np.append(_history(device, "history_s"), now - device["heard"])
    times, usual = np.append(_times(device), now), device["period_s"] / MINUTE_S
    return chart("Time since the uplink before (min)", times, waits_s / MINUTE_S, usual)


def intervals_s(device: Record) -> Series:
    """The time to each recent frame from the one that was sent before it."""
    return _history(device, "history_s") / (_history(device, "history_lost") + 1)


def in_order(ring: NDArray[np.generic], written: int) -> Series:
    kept = np.arange(max(written - len(ring), 0), written)
    return ring[kept % len(ring)].astype(np.float64)


def _history(device: Record, field: str) -> Series:
    # A device's first transmission has none before it to be measured from.
    return in_order(device[field], device["transmissions"])[1:]


def _times(device: Record) -> Series:
    passed = np.cumsum(_history(device, "history_s"))
    return np.asarray(device["active"] - passed.max(initial=0) + passed)


def _windowed(values: Series) -> Series:
    """The mean of each value and the few before it."""
    sums = np.convolve(np.append(values, 0), np.ones(DEVICE_WINDOW))[: len(values)]
    return np.asarray(sums / np.minimum(np.arange(1, len(values) + 1), DEVICE_WINDOW))


def chart(quantity: str, times: Series, values: Series, baseline: float | None = None) -> Chart:
    usual = None if baseline is None else round(float(baseline), 2)
    return Chart(
        quantity, tuple(times.tolist()), tuple(values.astype(float).round(2).tolist()), usual
    )
