"""What the paper's detector remembers: a sequential test for each device and threat."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgewarden.jit import kernel
from edgewarden.models.model import Floats

STEP_NATS = 2.5  # the most that one record counts for, so that no stray record raises an alarm
ALARM_NATS = 8.0  # four clear records in a row; also the ceiling, so four clean ones end it
RECENT = 24  # records kept for a chart

DEVICE = np.dtype([("records", "i8"), ("recent_times", "f8", RECENT)])
CUSUM = np.dtype(
    [
        ("level", "f8"),
        ("since", "f8"),
        ("records", "i8"),  # since the level left zero, and those of them that looked like it
        ("flagged", "i8"),
        ("alerting", "?"),
        ("recent_scores", "f4", RECENT),
    ]
)


class Saved(msgspec.Struct):
    rows: int
    ids: list[str | None]
    devices: np.ndarray
    cusums: dict[str, np.ndarray]  # by threat
    next_reused: int = 0


@kernel
def advance(
    devices: NDArray[Any],
    cusums: NDArray[Any],  # (devices, threats)
    slots: NDArray[np.int64],  # by code
    codes: NDArray[np.int64],  # of each row's device
    times: NDArray[np.float64],
    scores: Floats,
    first: int,
) -> tuple[int, int]:
    """Run until a device has no slot, or an episode opens or closes.

    Returns that row, and a bit for each threat whose episode changed.
    """
    for row in range(first, len(codes)):
        slot, changed = slots[codes[row]], 0
        if slot < 0:
            return row, 0
        device = devices[slot]
        at = device.records % RECENT
        device.recent_times[at] = times[row]
        device.records += 1
        for threat in range(cusums.shape[1]):
            cusum, score = cusums[slot, threat], scores[row, threat + 1]
            cusum.recent_scores[at] = score
            if cusum.level == 0:
                cusum.since, cusum.records, cusum.flagged = times[row], 0, 0
            step = min(max(np.log((score + 1e-6) / (1 - score + 1e-6)), -STEP_NATS), STEP_NATS)
            cusum.level = min(max(cusum.level + step, 0.0), ALARM_NATS)
            cusum.records += 1
            cusum.flagged += step > 0
            if cusum.level == (0.0 if cusum.alerting else ALARM_NATS):
                cusum.alerting = not cusum.alerting
                changed |= 1 << threat
        if changed:
            return row, changed
    return len(codes), 0


class _Format1(msgspec.Struct):
    episodes_version: int
    rows: int
    names: list[str | None]
    devices: bytes


def from_format_1(state: bytes) -> Saved:
    """What 0.1.0 saved: one raw record a device, with the two threats side by side."""
    saved = msgspec.msgpack.decode(state, type=_Format1)
    tests = {"level": "f8", "since": "f8", "records": "i8", "flagged": "i8", "alerting": "u1"}
    cusums = np.dtype([(name, kind, 2) for name, kind in tests.items()])
    layout = [("records", "i8"), ("cusums", cusums), ("recent_times", "f8", 24)]
    old = np.frombuffer(saved.devices, np.dtype([*layout, ("scores", "f4", (24, 2))], align=True))
    by_threat = {name: np.zeros(len(old), CUSUM) for name in ("jamming", "battery_depletion")}
    for threat, new in enumerate(by_threat.values()):
        new["recent_scores"] = old["scores"][:, :, threat]
        for name in tests:
            new[name] = old["cusums"][name][:, threat]
    return Saved(saved.rows, saved.names, old, by_threat)
