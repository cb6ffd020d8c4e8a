"""A per-record model's verdicts as episodes: a sequential test for each device and threat."""

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.paper.columns import complete_uplinks
from edgewarden.detectors.lorawan.stream.state import MAX_DEVICES, Records
from edgewarden.detectors.protocol import Overview
from edgewarden.errors import InputError
from edgewarden.incidents import Chart, Verdict
from edgewarden.jit import kernel
from edgewarden.models.model import Floats, Model

STATE_VERSION = 1
STEP_NATS = 2.5  # the most that one record counts for, so that no stray record raises an alarm
ALARM_NATS = 8.0  # four clear records in a row; also the ceiling, so four clean ones end it
TRAIL = 24  # records kept for a chart
THREATS = 2

_DEVICE = np.dtype(
    [
        ("records", "i8"),
        ("level", "f8", THREATS),
        ("since", "f8", THREATS),
        ("looks", "i8", THREATS),  # records since the level left zero, and those flagged
        ("flagged", "i8", THREATS),
        ("open", "u1", THREATS),
        ("trail_time", "f8", TRAIL),
        ("trail_score", "f4", (TRAIL, THREATS)),
    ],
    align=True,
)
_NEXT_STEP = {
    "jamming": "Look for a new transmitter near the device and its gateway.",
    "battery_depletion": "Check the device's battery, and what has been making it transmit.",
}


class _Saved(msgspec.Struct):
    episodes_version: int
    rows: int
    names: list[str]
    devices: bytes


class EpisodeDetector:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._slots: dict[str, int] = {}
        self._state = np.zeros(MAX_DEVICES, _DEVICE)  # untouched pages take no memory
        self._rows = 0  # the clock of a table that has no times

    def feed(self, batch: pl.DataFrame) -> list[Verdict]:
        uplinks, x = complete_uplinks(batch, self._model.features)
        if uplinks.is_empty():
            return []
        devices = uplinks["device"]
        names = devices.unique(maintain_order=True).to_list()
        slots = devices.replace_strict(names, [self._slot(name) for name in names]).to_numpy()
        counted = pl.int_range(self._rows, self._rows + len(x), eager=True).cast(pl.Float64)
        times, self._rows = np.array(uplinks["time"].fill_null(counted)), self._rows + len(x)
        scores = np.ascontiguousarray(self._model.predictor.scores(x))
        verdicts: list[Verdict] = []
        row, slots = 0, np.array(slots, np.int64)
        while True:
            row, changed = _advance(self._state, slots, times, scores, row)
            if not changed:
                return verdicts
            values = zip(self._model.features, x[row], strict=True)
            readings = ", ".join(f"{name} {value:.4g}" for name, value in values)
            for threat in range(THREATS):
                if changed >> threat & 1:
                    verdicts.append(self._verdict(devices[row], threat, times[row], readings))
            row += 1

    def tick(self, now: float) -> list[Verdict]:
        return []  # this model judges only what arrives

    def outage(self, start: float, end: float) -> None:
        """Nothing here is inferred from a gap."""

    def forget(self, device: str, now: float) -> list[Verdict]:
        if device not in self._slots:
            return []
        state = self._state[self._slots[device]]
        threats = np.flatnonzero(state["open"]).tolist()
        state["open"] = False
        verdicts = [self._verdict(device, threat, now, "") for threat in threats]
        self._state[self._slots[device]] = np.zeros((), _DEVICE)
        return verdicts

    def devices(self) -> pl.DataFrame:
        state = self._state[: len(self._slots)]
        newest = state["trail_time"][np.arange(len(state)), (state["records"] - 1) % TRAIL]
        names = pl.Series("device", list(self._slots), pl.String)
        return (
            names.to_frame()
            .with_columns(last_seen=newest, learning=False, uplinks=state["records"].copy())
            .filter(pl.col("uplinks") > 0)
        )

    def overview(self) -> list[Overview]:
        busiest = self.devices().sort("uplinks", "device", descending=[True, False])
        return [Overview("Devices", busiest.select(Device="device", Uplinks="uplinks"))]

    def save(self) -> bytes:
        devices = self._state[: len(self._slots)].tobytes()
        return msgspec.msgpack.encode(_Saved(STATE_VERSION, self._rows, list(self._slots), devices))

    def restore(self, state: bytes) -> None:
        try:
            saved = msgspec.msgpack.decode(state, type=_Saved)
        except msgspec.DecodeError as error:
            raise InputError("The saved state is of a model on other features.") from error
        if saved.episodes_version > STATE_VERSION:
            raise InputError("The saved state is of a newer release. Upgrade Edgewarden.")
        self._rows, self._slots = saved.rows, {name: n for n, name in enumerate(saved.names)}
        self._state = np.zeros(MAX_DEVICES, _DEVICE)
        self._state[: len(saved.names)] = np.frombuffer(saved.devices, _DEVICE)

    def _slot(self, device: str) -> int:
        if device not in self._slots and len(self._slots) < MAX_DEVICES:
            self._slots[device] = len(self._slots)
        return self._slots.get(device, -1)

    def _verdict(self, device: str, threat: int, time: float, readings: str) -> Verdict:
        state, name = self._state[self._slots[device]], self._model.classes[threat + 1]
        trail = np.arange(max(state["records"] - TRAIL, 0), state["records"]) % TRAIL
        scores, ongoing = state["trail_score"][trail, threat], bool(state["open"][threat])
        words = name.replace("_", " ")
        now = f"the newest has {readings}" if ongoing else "it has since looked normal"
        return Verdict(
            case=f"{name} {device}",
            time=float(time),
            ongoing=ongoing,
            threat=name,
            scope="device",
            subject=device,
            devices=(device,),
            start=float(state["since"][threat]),
            severity="medium",
            score=float(scores.max()),
            evidence=f"{state['flagged'][threat]} of {state['looks'][threat]} uplinks looked like "
            f"{words} to the model; {now}. {_NEXT_STEP[name]}",
            chart=Chart(
                f"Score for {words}",
                tuple(state["trail_time"][trail].tolist()),
                tuple(scores.tolist()),
            ),
        )


@kernel
def _advance(
    state: Records, slots: NDArray[np.int64], times: NDArray[np.float64], scores: Floats, first: int
) -> tuple[int, int]:
    """Run until an episode opens or closes. Returns its row, and a bit for each threat that did."""
    for row in range(first, len(slots)):
        if slots[row] < 0:
            continue
        device, changed = state[slots[row]], 0
        device.trail_time[device.records % TRAIL] = times[row]
        for threat in range(THREATS):
            score = scores[row, threat + 1]
            device.trail_score[device.records % TRAIL, threat] = score
            if device.level[threat] == 0:
                device.since[threat], device.looks[threat], device.flagged[threat] = (
                    times[row],
                    0,
                    0,
                )
            step = min(max(np.log((score + 1e-6) / (1 - score + 1e-6)), -STEP_NATS), STEP_NATS)
            level = min(max(device.level[threat] + step, 0.0), ALARM_NATS)
            device.level[threat] = level
            device.looks[threat] += 1
            device.flagged[threat] += step > 0
            if level == (0.0 if device.open[threat] else ALARM_NATS):
                device.open[threat] = not device.open[threat]
                changed |= 1 << threat
        device.records += 1
        if changed:
            return row, changed
    return len(slots), 0
