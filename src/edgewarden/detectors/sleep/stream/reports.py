"""Records as the kernels take them."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.sleep.records import CLASSES, PACKET_COUNTERS, STATES

STEPS_PER_S = 4  # a mote counts time in quarter seconds
NOT_COUNTED = -1
LINK_TX, LINK_ACKED, LINK_RX, IP_FORWARDED, UDP_RX, UDP_TX, ICMP_RX, RPL_PARENT, COUNTS = range(9)

REPORT = np.dtype(
    [
        ("time", np.float64),
        ("mote", np.int64),  # its slot, or its number within a run
        *[(name, np.int64) for name in STATES],
        ("period", np.int64),  # in steps
        ("counted", np.int64),  # the steps that `packets` cover
        ("packets", np.int64, COUNTS),  # `PACKET_COUNTERS`, each a count or NOT_COUNTED
        ("alarmed", np.int64),  # whether the mote's own verdict is an attack
    ]
)
Reports = NDArray[Any]


def mote_numbers(records: pl.DataFrame) -> tuple[list[str], NDArray[np.int64]]:
    """The motes in order of first appearance, and each record's place among them."""
    names = records["device"].unique(maintain_order=True).to_list()
    return names, records["device"].cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)


def reports_of(records: pl.DataFrame, motes: NDArray[np.int64] | None = None) -> Reports:
    """`motes` gives each record's slot. The records need only the columns that they have used."""
    given = {column.name: column for column in records if column.count()}
    reports = np.zeros(len(records), REPORT)
    if records.is_empty():
        return reports
    reports["mote"] = mote_numbers(records)[1] if motes is None else motes
    for name in ("time", *STATES):
        reports[name] = given[name].to_numpy()
    period_s = given["period_s"]
    counted_s = given["counted_s"].fill_null(period_s) if "counted_s" in given else period_s
    for name, seconds in (("period", period_s), ("counted", counted_s)):
        reports[name] = np.floor(seconds.to_numpy() * STEPS_PER_S + 0.5).clip(min=1)
    for place, name in enumerate(PACKET_COUNTERS):
        counts = given[name].fill_null(NOT_COUNTED).to_numpy() if name in given else NOT_COUNTED
        reports["packets"][:, place] = counts
    if "verdict" in given:
        reports["alarmed"] = given["verdict"].is_in(CLASSES[1:]).fill_null(False).to_numpy()
    return reports
