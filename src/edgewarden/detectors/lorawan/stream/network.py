"""Everything remembered about a network, and the pass of the kernel over it."""

import math
from collections.abc import Iterator
from functools import cache

import msgspec
import numpy as np
import polars as pl
from isal import isal_zlib
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.stream import state
from edgewarden.detectors.lorawan.stream.directory import ENTRY, Directory
from edgewarden.detectors.lorawan.stream.features import FEATURES
from edgewarden.detectors.lorawan.stream.scan import WIDTH, Matrix, as_matrix, scan
from edgewarden.detectors.lorawan.stream.silence import BLOCK
from edgewarden.detectors.lorawan.stream.state import Records
from edgewarden.detectors.lorawan.stream.student import STUDENT
from edgewarden.models.model import Floats

Finding = tuple[int, int, int]  # what, whose slot, and a detail

_NO_RECORDS = pl.DataFrame()
_NO_ROWS = np.empty((WIDTH, 0))
_NO_STUDENT = np.zeros(1, STUDENT)
_ROWS_AT_ONCE = 16_384  # so that their matrix stays in the cache
_NO_MARKS = np.empty(0, np.uint8)
_SAVED_AT_ONCE = 4096  # records, so that saving needs no second copy of a table


class Snapshot(msgspec.Struct):
    device_ids: list[str | None]
    gateway_ids: list[str | None]
    names: dict[int, str]
    refused: int
    tables: list[list[bytes]]


class Network:
    def __init__(
        self, students: Records = _NO_STUDENT, max_devices: int = state.MAX_DEVICES
    ) -> None:
        self._students = students
        self.device_slots = Directory(max_devices)
        self.gateway_slots = Directory(state.MAX_GATEWAYS)
        # The last record of each table stays blank, to be copied over a slot that is reused.
        self.devices = np.zeros(max_devices + 2, state.DEVICE)
        self.gateways = np.zeros(state.MAX_GATEWAYS + 2, state.GATEWAY)
        self.names: dict[int, str] = {}  # what the operator calls a device, by slot
        self.refused = 0  # records of ids for which there was no room
        self.features = np.zeros((1, len(FEATURES)), np.float32)  # of the latest suspect
        self._clocks = np.zeros(1, state.CLOCK)
        self._soonest = np.zeros(max_devices // BLOCK + 1)
        self.clock = self._clocks[0]
        self._findings = self.clock["findings"]

    @property
    def now(self) -> float:
        return float(self.clock["now"])

    def device_id(self, slot: int) -> str:
        return self.device_slots.ids[slot] or ""

    def gateway_id(self, slot: int) -> str:
        return self.gateway_slots.ids[slot] or "(unnamed)"

    def at_gateway(self, slot: int) -> str:
        """Words that place something, or none where the log names no gateway."""
        name = self.gateway_slots.ids[slot]
        return f" at gateway {name}" if name else ""

    def feed(self, records: pl.DataFrame) -> Iterator[Finding]:
        """While a finding is being looked at, the state is as it was when that was found."""
        for start in range(0, records.height, _ROWS_AT_ONCE):
            some = records.slice(start, _ROWS_AT_ONCE)
            yield from self._run(as_matrix(some), some, -math.inf, self.features, _NO_MARKS)

    def tick(self, now: float) -> Iterator[Finding]:
        return self._run(_NO_ROWS, _NO_RECORDS, float(now), self.features, _NO_MARKS)

    def trace(self, records: pl.DataFrame) -> tuple[Floats, NDArray[np.uint8]]:
        """The features and a mark for each record. The mark is 0 where there was none to judge."""
        features = np.zeros((records.height, len(FEATURES)), np.float32)
        marks = np.zeros(records.height, np.uint8)
        for _ in self._run(as_matrix(records), records, -math.inf, features, marks):
            pass
        return features, marks

    def outage(self, start: float, end: float) -> None:
        clock = self.clock
        clock["blind_s"] += max(end - max(start, clock["blind_until"]), 0.0)
        clock["blind_until"] = max(end, clock["blind_until"])

    def forget(self, slot: int) -> None:
        self.devices[slot] = self.devices[-1]
        self.device_slots.vacate(slot)
        self.names.pop(slot, None)

    def snapshot(self) -> Snapshot:
        devices, gateways = self.device_slots, self.gateway_slots
        tables = (
            self._clocks,
            self.devices[: len(devices.ids)],
            self.gateways[: len(gateways.ids)],
            devices.entries[: len(devices.ids)],
            gateways.entries[: len(gateways.ids)],
        )
        packed = [_pack(table) for table in tables]
        return Snapshot(devices.ids, gateways.ids, self.names, self.refused, packed)

    def restore(self, saved: Snapshot) -> None:
        """Fill a new network. Raises ValueError for a snapshot that does not fit it."""
        entries = np.zeros(len(saved.device_ids), ENTRY), np.zeros(len(saved.gateway_ids), ENTRY)
        tables = (self._clocks, self.devices[:-1], self.gateways[:-1], *entries)
        for pieces, table in zip(saved.tables, tables, strict=True):
            for number, piece in enumerate(pieces):
                records = np.frombuffer(isal_zlib.decompress(piece), table.dtype)
                table[number * _SAVED_AT_ONCE :][: len(records)] = records
        self.device_slots.restore(saved.device_ids, entries[0])
        self.gateway_slots.restore(saved.gateway_ids, entries[1])
        self.names, self.refused = saved.names, saved.refused

    def _run(
        self,
        rows: Matrix,
        records: pl.DataFrame,
        until: float,
        features: Floats,
        marks: NDArray[np.uint8],
    ) -> Iterator[Finding]:
        devices = (self.device_slots.entries, self.devices, self._soonest)
        gateways = (self.gateway_slots.entries, self.gateways)
        column = cache(records.get_column)
        own, row = (self._clocks, self._students), 0
        while row >= 0:
            row = scan(rows, row, until, *own, *devices, *gateways, features, marks)
            for what, slot, detail in self._findings[: self.clock["found"]].tolist():
                if what > state.NEW_GATEWAY:
                    yield what, slot, detail
                elif not slot:
                    self.refused += 1
                elif what == state.NEW_GATEWAY:
                    self.gateway_slots.name(slot, column("gateway")[detail] or "")
                else:
                    self.device_slots.name(slot, column("device")[detail])
                    self.names.pop(slot, None)
                    if name := column("name")[detail]:
                        self.names[slot] = name


def _pack(table: Records) -> list[bytes]:
    pieces = (table[at : at + _SAVED_AT_ONCE] for at in range(0, len(table), _SAVED_AT_ONCE))
    return [isal_zlib.compress(piece.view(np.uint8).data, 1) for piece in pieces]
