"""A per-record model's scores as incidents, one for each episode of a device."""

import numpy as np
import polars as pl

from edgewarden import checkpoint
from edgewarden.detectors.display import Display, Quantity
from edgewarden.detectors.lorawan.description import DESCRIPTION
from edgewarden.detectors.lorawan.paper.columns import complete_uplinks
from edgewarden.detectors.lorawan.paper.state import (
    CUSUM,
    DEVICE,
    RECENT,
    Saved,
    advance,
    from_format_1,
)
from edgewarden.detectors.protocol import Detector
from edgewarden.incidents import Chart, Verdict
from edgewarden.models.model import Model
from edgewarden.sources import Intake

EVICTION_CANDIDATES = 8  # slots looked at for each newcomer to a full table


class PaperDetector(Detector):
    display = Display((Quantity("uplinks", "Uplinks"),))

    def __init__(self, model: Model, intake: Intake) -> None:
        self._model, self._threats = model, model.classes[1:]
        self._max_devices = intake.max_devices
        self._over_limit = 0
        self._load(Saved(0, [], np.zeros(0, DEVICE), {}))

    def _load(self, saved: Saved) -> None:
        self._rows = saved.rows  # the clock of a table that has no times
        self._ids, self._next_reused = saved.ids, saved.next_reused
        self._slots = {name: slot for slot, name in enumerate(saved.ids) if name is not None}
        used, size = len(saved.ids), max(len(saved.ids), self._max_devices)
        self._devices = np.zeros(size, DEVICE)  # untouched pages take no memory
        self._cusums = np.zeros((size, len(self._threats)), CUSUM)
        checkpoint.copy_fields(saved.devices, self._devices[:used])
        for number, name in enumerate(self._threats):
            if name in saved.cusums:
                checkpoint.copy_fields(saved.cusums[name], self._cusums[:used, number])

    @property
    def over_limit(self) -> int:
        return self._over_limit

    @property
    def device_count(self) -> int:
        return len(self._slots)

    def feed(self, batch: pl.DataFrame) -> list[Verdict]:
        uplinks, x = complete_uplinks(batch, self._model.features)
        if uplinks.is_empty():
            return []
        code_of = {name: code for code, name in enumerate(uplinks["device"].unique())}
        codes = np.array(uplinks["device"].replace_strict(code_of), np.int64)
        slots = np.array([self._slots.get(name, -1) for name in code_of], np.int64)
        counted = pl.int_range(self._rows, self._rows + len(x), eager=True).cast(pl.Float64)
        times, self._rows = np.array(uplinks["time"].fill_null(counted)), self._rows + len(x)
        scores = np.ascontiguousarray(self._model.predictor.scores(x))
        verdicts: list[Verdict] = []
        row = 0
        while True:
            row, changed = advance(self._devices, self._cusums, slots, codes, times, scores, row)
            if row == len(x):
                return verdicts
            device = uplinks["device"][row]
            if changed:
                values = zip(self._model.features, x[row], strict=True)
                readings = ", ".join(f"{name} {value:.4g}" for name, value in values)
                threats = (n for n in range(len(self._threats)) if changed >> n & 1)
                verdicts += [self._verdict(device, n, times[row], readings) for n in threats]
                row += 1
            elif (slot := self._free_slot()) is None:
                row += 1
            else:
                if self._ids[slot] in code_of:
                    slots[code_of[self._ids[slot]]] = -1
                self._assign(slot, device)
                slots[codes[row]] = slot

    def tick(self, now: float) -> list[Verdict]:
        return []  # this model judges only what arrives

    def outage(self, start: float, end: float) -> None:
        """Nothing here is inferred from a gap."""

    def rewind(self, now: float) -> None:
        """Nor from the time between records."""

    def refresh(self) -> list[Verdict]:
        newest = float(self._devices["recent_times"][: len(self._ids)].max(initial=0))
        alerting = np.argwhere(self._cusums["alerting"][: len(self._ids)]).tolist()
        return [self._verdict(self._ids[slot] or "", n, newest, "") for slot, n in alerting]

    def forget(self, device: str, now: float) -> list[Verdict]:
        if (slot := self._slots.get(device)) is None:
            return []
        threats = np.flatnonzero(self._cusums["alerting"][slot]).tolist()
        self._cusums["alerting"][slot] = False
        verdicts = [self._verdict(device, threat, now, "") for threat in threats]
        self._assign(slot, None)
        return verdicts

    def devices(self) -> pl.DataFrame:
        devices = self._devices[: len(self._ids)]
        newest = devices["recent_times"][np.arange(len(devices)), (devices["records"] - 1) % RECENT]
        return (
            pl.DataFrame({"device": self._ids}, {"device": pl.String})
            .with_columns(last_seen=newest, learning=False, uplinks=devices["records"].copy())
            .drop_nulls("device")
        )

    def save(self) -> bytes:
        used = len(self._ids)
        cusums = {name: self._cusums[:used, n].copy() for n, name in enumerate(self._threats)}
        saved = Saved(self._rows, self._ids, self._devices[:used], cusums, self._next_reused)
        return checkpoint.dump(saved)

    def restore(self, state: bytes) -> None:
        self._load(checkpoint.load(state, Saved, from_format_1))

    def _free_slot(self) -> int | None:
        """A new slot or, at the limit, that of a device with no evidence against it to lose."""
        if len(self._ids) < len(self._devices):
            self._ids.append(None)
            return len(self._ids) - 1
        self._over_limit += 1
        for _ in range(EVICTION_CANDIDATES):
            slot, self._next_reused = self._next_reused, (self._next_reused + 1) % len(self._ids)
            if not self._cusums["level"][slot].any():
                return slot
        return None

    def _assign(self, slot: int, device: str | None) -> None:
        if (before := self._ids[slot]) is not None:
            del self._slots[before]
            self._devices[slot], self._cusums[slot] = np.zeros((), DEVICE), np.zeros((), CUSUM)
        self._ids[slot] = device
        if device is not None:
            self._slots[device] = slot

    def _verdict(self, device: str, number: int, time: float, readings: str) -> Verdict:
        slot, threat = self._slots[device], DESCRIPTION.threat(self._threats[number])
        cusum, records = self._cusums[slot, number], self._devices[slot]["records"]
        recent = np.arange(max(records - RECENT, 0), records) % RECENT
        scores, ongoing = cusum["recent_scores"][recent], bool(cusum["alerting"])
        words = threat.label.lower()
        newest = f"; the newest has {readings}" if readings else ""
        now = newest if ongoing else "; it has since looked normal"
        return Verdict(
            case=f"{threat.name} {device}",
            time=float(time),
            ongoing=ongoing,
            threat=threat.name,
            scope="device",
            subject=device,
            devices=(device,),
            start=float(cusum["since"]),
            severity="medium",
            score=float(scores.max()),
            evidence=f"{cusum['flagged']} of {cusum['records']} uplinks looked like {words} to "
            f"the model{now}. {threat.advice}",
            chart=Chart(
                f"Score for {words}",
                tuple(self._devices[slot]["recent_times"][recent].tolist()),
                tuple(scores.tolist()),
            ),
        )
