"""The charts of incidents about a gateway, from the history that it keeps."""

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.alerts.charts import POINTS, Series, chart, in_order
from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.gateway_state import CHANNEL_PLACES, DAMAGED, REPORT
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS, Record
from edgewarden.incidents import Chart


def share_chart(gateway: Record, place: int, usual: float) -> Chart:
    times, marks = _history(gateway)
    uplinks = marks < CHANNEL_PLACES
    quantity = f"Uplinks on {gateway['channel_tests'][place]['hz'] / 1e6:g} MHz (%)"
    return _share(quantity, times[uplinks], marks[uplinks] == place, 100 * usual)


def loss_chart(gateway: Record, now: float) -> Chart:
    """The frames that it received or, with no usual rate of them, the share that passed CRC."""
    usual = gateway["drop"]["usual"]
    times, marks = _history(gateway)
    if usual["frames"] < LEARNING_UPLINKS and gateway["damaged"]:
        intact = np.where(marks == REPORT, times <= gateway["intact_at"], marks != DAMAGED)
        return _share("Receptions that passed CRC (%)", times, intact, None)
    frames = ~np.isin(marks, (DAMAGED, REPORT))
    counts, edges = np.histogram(times[frames], POINTS, (min(times.min(), now - 1), now))
    per_hour = HOUR_S * usual["frames"] / max(usual["span_s"], 1)
    return chart("Frames received an hour", edges[1:], HOUR_S * counts / np.diff(edges), per_hour)


def _history(gateway: Record) -> tuple[Series, Series]:
    written = gateway["receptions"]
    return in_order(gateway["history_at"], written), in_order(gateway["history_mark"], written)


def _share(quantity: str, times: Series, hits: NDArray[np.bool_], usual: float | None) -> Chart:
    bins = np.array_split(np.arange(len(times)), max(min(POINTS, len(times)), 1))
    points = np.array([(times[rows[-1]], 100 * hits[rows].mean()) for rows in bins if len(rows)])
    return chart(quantity, points[:, 0], points[:, 1], usual)
