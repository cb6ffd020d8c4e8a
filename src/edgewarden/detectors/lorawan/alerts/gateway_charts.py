"""The charts of incidents about a gateway, from the history that it keeps."""

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.alerts.charts import POINTS, Series, chart, in_order
from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.gateway_state import CHANNEL_PLACES, DAMAGED
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.incidents import Chart


def share_chart(gateway: Record, place: int, usual: float) -> Chart:
    times, marks = _history(gateway)
    uplinks = marks < CHANNEL_PLACES
    quantity = f"Uplinks on {gateway['channels'][place]['hz'] / 1e6:g} MHz (%)"
    return _share(quantity, times[uplinks], marks[uplinks] == place, 100 * usual)


def intact_chart(gateway: Record) -> Chart:
    times, marks = _history(gateway)
    if gateway["reports"]:  # its history has a mark for each report, which is not a reception
        marks = np.where(times > gateway["intact_at"], DAMAGED, marks)
    return _share("Receptions that passed CRC (%)", times, marks != DAMAGED, None)


def traffic_chart(gateway: Record, now: float) -> Chart:
    times, _ = _history(gateway)
    counts, edges = np.histogram(times, 2 * POINTS, (min(times.min(), now - 1), now))
    usual = HOUR_S / max(gateway["interval_s"], 1e-3)
    return chart("Receptions an hour", edges[1:], HOUR_S * counts / np.diff(edges), usual)


def _history(gateway: Record) -> tuple[Series, Series]:
    written = gateway["receptions"]
    return in_order(gateway["history_at"], written), in_order(gateway["history_mark"], written)


def _share(quantity: str, times: Series, hits: NDArray[np.bool_], usual: float | None) -> Chart:
    bins = np.array_split(np.arange(len(times)), max(min(POINTS, len(times)), 1))
    points = np.array([(times[rows[-1]], 100 * hits[rows].mean()) for rows in bins if len(rows)])
    return chart(quantity, points[:, 0], points[:, 1], usual)
