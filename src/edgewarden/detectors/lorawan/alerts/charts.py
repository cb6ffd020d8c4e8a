"""The chart of an incident, from the trails that devices and gateways keep."""

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream import state
from edgewarden.detectors.lorawan.stream.state import Record
from edgewarden.incidents import Chart

Series = NDArray[np.float64]

DEVICE_WINDOW = 4  # transmissions that a point sums over
POINTS = 16  # of a chart that is drawn in bins


def loss_chart(device: Record, baseline: bool = True) -> Chart:
    lost = _windowed(_device_trail(device, "trail_lost"))
    usual = 100 * device["loss"] if baseline else None
    return _chart("Frames lost (%)", _times(device), 100 * lost / (lost + 1), usual)


def snr_chart(device: Record) -> Chart:
    return _chart("SNR (dB)", _times(device), _device_trail(device, "trail_snr"), device["snr"])


def rate_chart(device: Record, usual_per_hour: float) -> Chart:
    times, sent = _times(device), np.cumsum(_device_trail(device, "trail_lost") + 1)
    edges = np.linspace(min(times[0], times[-1] - 1), times[-1], POINTS + 1)
    per_hour = HOUR_S * np.diff(np.interp(edges, times, sent)) / np.diff(edges)
    return _chart("Transmissions an hour", edges[1:], per_hour, usual_per_hour)


def battery_chart(battery: Record) -> Chart:
    quantity = "Battery (%)" if battery["in_percent"] else "Battery (V)"
    times, levels = [battery["mean_at"], battery["at"]], [battery["mean"], battery["level"]]
    return _chart(quantity, np.array(times), np.array(levels), battery["mean"])


def silence_chart(device: Record, now: float) -> Chart:
    waits_s = np.append(_device_trail(device, "trail_s"), now - device["heard"])
    times, usual = np.append(_times(device), now), device["period_s"] / MINUTE_S
    return _chart("Time since the uplink before (min)", times, waits_s / MINUTE_S, usual)


def share_chart(gateway: Record, place: int, usual: float) -> Chart:
    times, marks = _gateway_trail(gateway)
    uplinks = marks < state.CHANNEL_PLACES
    quantity = f"Uplinks on {gateway['channels'][place]['hz'] / 1e6:g} MHz (%)"
    return _share(quantity, times[uplinks], marks[uplinks] == place, 100 * usual)


def intact_chart(gateway: Record) -> Chart:
    times, marks = _gateway_trail(gateway)
    if gateway["reports"]:  # its trail has a mark for each report, which is not a reception
        marks = np.where(times > gateway["intact_at"], state.DAMAGED, marks)
    return _share("Receptions that passed CRC (%)", times, marks != state.DAMAGED, None)


def traffic_chart(gateway: Record, now: float) -> Chart:
    times, _ = _gateway_trail(gateway)
    counts, edges = np.histogram(times, 2 * POINTS, (min(times.min(), now - 1), now))
    usual = HOUR_S / max(gateway["interval_s"], 1e-3)
    return _chart("Receptions an hour", edges[1:], HOUR_S * counts / np.diff(edges), usual)


def _in_order(ring: NDArray[np.generic], written: int) -> Series:
    kept = np.arange(max(written - len(ring), 0), written)
    return ring[kept % len(ring)].astype(np.float64)


def _device_trail(device: Record, field: str) -> Series:
    # A device's first transmission has none before it to be measured from.
    return _in_order(device[field], device["transmissions"])[1:]


def _gateway_trail(gateway: Record) -> tuple[Series, Series]:
    written = gateway["receptions"]
    return _in_order(gateway["trail_at"], written), _in_order(gateway["trail_mark"], written)


def _times(device: Record) -> Series:
    passed = np.cumsum(_device_trail(device, "trail_s"))
    return np.asarray(device["active"] - passed.max(initial=0) + passed)


def _windowed(values: Series) -> Series:
    """The mean of each value and the few before it."""
    sums = np.convolve(np.append(values, 0), np.ones(DEVICE_WINDOW))[: len(values)]
    return np.asarray(sums / np.minimum(np.arange(1, len(values) + 1), DEVICE_WINDOW))


def _share(quantity: str, times: Series, hits: NDArray[np.bool_], usual: float | None) -> Chart:
    bins = np.array_split(np.arange(len(times)), max(min(POINTS, len(times)), 1))
    points = np.array([(times[rows[-1]], 100 * hits[rows].mean()) for rows in bins if len(rows)])
    return _chart(quantity, points[:, 0], points[:, 1], usual)


def _chart(quantity: str, times: Series, values: Series, baseline: float | None) -> Chart:
    usual = None if baseline is None else round(float(baseline), 2)
    return Chart(
        quantity, tuple(times.tolist()), tuple(values.astype(float).round(2).tolist()), usual
    )
