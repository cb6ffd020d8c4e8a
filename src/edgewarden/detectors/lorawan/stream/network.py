"""Everything remembered about a network, and the pass of the kernel over it."""

import math
from collections.abc import Iterator
from functools import cache

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.checkpoint import Piece, copy_fields, copy_pieces, in_pieces
from edgewarden.defaults import MAX_DEVICES
from edgewarden.detectors.lorawan.radio import MINUTE_S
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.stream.features import FEATURE_ROW, FEATURES
from edgewarden.detectors.lorawan.stream.gateway_state import GATEWAY, MAX_GATEWAYS
from edgewarden.detectors.lorawan.stream.layout import Records
from edgewarden.detectors.lorawan.stream.nameplates import Nameplates
from edgewarden.detectors.lorawan.stream.rows import ROW, as_rows
from edgewarden.detectors.lorawan.stream.silence import BLOCK
from edgewarden.detectors.lorawan.stream.slots import SlotTable
from edgewarden.detectors.lorawan.stream.state import CLOCK, DEVICE
from edgewarden.detectors.lorawan.stream.update import DONE, scan
from edgewarden.models.model import Floats

Report = tuple[Trigger, int, int]  # the event, whose slot, and its detail

_NO_RECORDS = pl.DataFrame()
_NO_ROWS = np.empty(0, ROW)
_NO_MARKS = np.empty(0, np.uint8)
_ABOUT_NAMES = {
    Trigger.NEW_DEVICE,
    Trigger.NEW_GATEWAY,
    Trigger.DEVICE_NAMED,
    Trigger.GATEWAY_NAMED,
}
_ROWS_AT_ONCE = 16_384  # so that they stay in the cache


def is_alias(devices: Records) -> NDArray[np.bool_]:
    """Which are the DevAddr of a device that the server reports by its DevEUI."""
    return np.asarray(devices["alias_until"] > devices["heard"])


class Snapshot(msgspec.Struct):
    device_ids: list[str | None]
    gateway_ids: list[str | None]
    refused: int
    clocks: np.ndarray
    devices: list[Piece]
    gateways: np.ndarray
    device_entries: np.ndarray
    gateway_entries: np.ndarray
    device_plates: Nameplates
    gateway_plates: Nameplates


class NetworkState:
    def __init__(self, max_devices: int = MAX_DEVICES) -> None:
        self._clocks = np.zeros(1, CLOCK)
        self.clock = self._clocks[0]
        self.device_slots = SlotTable(max_devices, self.clock["device_slots"])
        self.gateway_slots = SlotTable(MAX_GATEWAYS, self.clock["gateway_slots"])
        # Untouched slots cost no memory. The last stays blank, to be copied over a reused one.
        self.devices = np.zeros(max_devices + 2, DEVICE)
        self.gateways = np.zeros(MAX_GATEWAYS + 2, GATEWAY)
        self.device_plates, self.gateway_plates = Nameplates(), Nameplates()
        self.refused = 0  # records of ids for which there was no room
        self.evicted = 0  # devices that made room for others, since this process began
        self.features = np.zeros((1, len(FEATURES)), np.float32)  # of the latest suspect
        self.frames = np.zeros(0, np.int32)  # `ROW.frames` of the latest batch
        self._deadlines = np.zeros(max_devices // BLOCK + 1)

    @classmethod
    def restored(cls, saved: Snapshot, max_devices: int) -> "NetworkState":
        """A lower limit than before drops no device, and admits no more."""
        network = cls(max(max_devices, len(saved.device_ids) - 1))
        copy_fields(saved.clocks, network._clocks)
        copy_pieces(saved.devices, network.devices)
        copy_fields(saved.gateways, network.gateways[: len(saved.gateway_ids)])
        network.device_slots.restore(saved.device_ids, saved.device_entries)
        network.gateway_slots.restore(saved.gateway_ids, saved.gateway_entries)
        network.device_plates, network.gateway_plates = saved.device_plates, saved.gateway_plates
        network.refused = saved.refused
        return network

    def snapshot(self) -> Snapshot:
        devices, gateways = self.device_slots, self.gateway_slots
        return Snapshot(
            device_ids=devices.ids,
            gateway_ids=gateways.ids,
            device_plates=self.device_plates,
            gateway_plates=self.gateway_plates,
            refused=self.refused,
            clocks=self._clocks,
            devices=in_pieces(self.devices[: len(devices.ids)]),
            gateways=self.gateways[: len(gateways.ids)],
            device_entries=devices.entries[: len(devices.ids)],
            gateway_entries=gateways.entries[: len(gateways.ids)],
        )

    @property
    def now(self) -> float:
        return float(self.clock["now"])

    @property
    def device_count(self) -> int:
        """Aliases are left out. Few logs have any, and finding them takes a pass over the slots."""
        slots = len(self.device_slots.ids) if self.clock["aliased"] else 0
        return self.device_slots.count - int(is_alias(self.devices[:slots]).sum())

    def device_id(self, slot: int) -> str:
        return self.device_slots.ids[slot] or ""

    def gateway_id(self, slot: int) -> str:
        return self.gateway_slots.ids[slot] or "(unnamed)"

    def device_name(self, slot: int) -> str:
        return self.device_plates.names.get(slot) or self.device_id(slot)

    def gateway_name(self, slot: int) -> str:
        return self.gateway_plates.names.get(slot) or self.gateway_id(slot)

    def at_gateway(self, slot: int) -> str:
        """Words that place something, or none where the log names no gateway."""
        return f" at gateway {self.gateway_name(slot)}" if self.gateway_slots.ids[slot] else ""

    def request_review(self, due: float) -> None:
        """Ask for `Trigger.REVIEW` at the next whole minute after `due`, or sooner."""
        due = (due // MINUTE_S + 1) * MINUTE_S
        self.clock["review_at"] = min(self.clock["review_at"] or due, due)

    def feed(self, records: pl.DataFrame) -> Iterator[Report]:
        """While a report is being looked at, the state is as it was when that was made."""
        self.frames = np.zeros(len(records), np.int32)
        for at in range(0, len(records), _ROWS_AT_ONCE):
            rows = as_rows(some := records.slice(at, _ROWS_AT_ONCE))
            yield from self._run(rows, some, -math.inf, self.features, _NO_MARKS)
            self.frames[at : at + len(rows)] = rows["frames"]

    def tick(self, now: float) -> Iterator[Report]:
        return self._run(_NO_ROWS, _NO_RECORDS, float(now), self.features, _NO_MARKS)

    def trace(self, records: pl.DataFrame) -> tuple[Floats, NDArray[np.uint8]]:
        """The features and a mark for each record. The mark is 0 where there was none to judge."""
        features = np.zeros((records.height, len(FEATURES)), np.float32)
        marks = np.zeros(records.height, np.uint8)
        for _ in self._run(as_rows(records), records, -math.inf, features, marks):
            pass
        return features, marks

    def outage(self, start: float, end: float) -> None:
        clock = self.clock
        clock["outage_s"] += max(end - max(start, clock["outage_until"]), 0.0)
        clock["outage_until"] = max(end, clock["outage_until"])

    def rewind(self, now: float) -> None:
        clock = self.clock
        clock["now"] = clock["next_sweep"] = clock["outage_until"] = now
        for name in ("resumed", "review_at", "traffic_at"):
            clock[name] = min(clock[name], now)

    def forget(self, slot: int) -> None:
        self.devices[slot] = self.devices[-1]
        self.device_slots.vacate(slot)
        self.device_plates.drop(slot)

    def _run(
        self,
        rows: Records,
        records: pl.DataFrame,
        until: float,
        features: Floats,
        marks: NDArray[np.uint8],
    ) -> Iterator[Report]:
        devices = (self.device_slots.entries, self.devices, self._deadlines)
        gateways = (self.gateway_slots.entries, self.gateways)
        outputs = (features.view(FEATURE_ROW).ravel(), marks)
        column, events, at = cache(records.get_column), self.clock["events"], 0
        while at != DONE:
            at = scan(rows, at, until, self._clocks, *devices, *gateways, *outputs)
            for event, slot, detail in events[: self.clock["reported"]].tolist():
                if event not in _ABOUT_NAMES:
                    yield event, slot, detail
                elif not slot:
                    self.refused += 1
                elif event == Trigger.NEW_DEVICE:
                    self.evicted += self.device_slots.assign(slot, column("device").item(detail))
                    self.device_plates.drop(slot)
                elif event == Trigger.NEW_GATEWAY:
                    self.gateway_slots.assign(slot, column("gateway").item(detail) or "")
                    self.gateway_plates.drop(slot)
                elif event == Trigger.DEVICE_NAMED:
                    self.device_plates.read(slot, records, detail, "")
                else:
                    self.gateway_plates.read(slot, records, detail, "gateway_")
