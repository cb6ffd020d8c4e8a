"""The detector: it hands each event of the kernel to its threat, and saves the state."""

from collections.abc import Iterable

import msgspec
import polars as pl

from edgewarden import checkpoint
from edgewarden.detectors.display import Display
from edgewarden.detectors.lorawan.alerts import overview
from edgewarden.detectors.lorawan.alerts.gateway_overview import GATEWAY_QUANTITIES, gateway_table
from edgewarden.detectors.lorawan.alerts.grouping import AlertGroup, AlertGroups
from edgewarden.detectors.lorawan.alerts.history import HISTORY
from edgewarden.detectors.lorawan.alerts.student import Student
from edgewarden.detectors.lorawan.description import DESCRIPTION
from edgewarden.detectors.lorawan.stream.gateway_state import MAX_GATEWAYS
from edgewarden.detectors.lorawan.stream.network import Network, Report, Snapshot
from edgewarden.detectors.lorawan.stream.released import ReleasedSnapshot
from edgewarden.detectors.lorawan.threats import Context, handlers
from edgewarden.detectors.protocol import Detector
from edgewarden.incidents import Verdict
from edgewarden.models.model import Model
from edgewarden.sources import Intake

_HANDLERS = handlers()


class _Saved(msgspec.Struct):
    network: Snapshot
    groups: list[AlertGroup]


class _Released(msgspec.Struct):
    network: ReleasedSnapshot
    cases: list[AlertGroup]


class StreamingDetector(Detector):
    """Judges each device against its own past, and each gateway and channel against theirs."""

    display = Display(overview.DEVICE_QUANTITIES, GATEWAY_QUANTITIES, HISTORY)

    def __init__(self, model: Model, intake: Intake) -> None:
        self._intake, self._student = intake, Student(model)
        self._network = Network(intake.max_devices)
        self._groups = AlertGroups(self._network)

    @property
    def device_count(self) -> int:
        return self._network.device_slots.count

    @property
    def over_limit(self) -> int:
        return self._network.refused + self._network.evicted

    def feed(self, batch: pl.DataFrame) -> list[Verdict]:
        verdicts = self._judge(self._network.feed(batch))
        if self._network.refused:
            self._intake.note(
                f"Some ids were not followed: the limit is {self._intake.max_devices:,} devices "
                f"and {MAX_GATEWAYS:,} gateways. Split the network."
            )
        if self._network.clock["untimed"]:
            self._intake.note("The log has no times, so uplink rate and silence are not judged.")
        return verdicts

    def tick(self, now: float) -> list[Verdict]:
        return self._judge(self._network.tick(now))

    def outage(self, start: float, end: float) -> None:
        self._network.outage(start, end)

    def forget(self, device: str, now: float) -> list[Verdict]:
        slot = self._network.device_slots.slot_of(device)
        if not slot:
            return []
        verdicts = [
            msgspec.structs.replace(verdict, time=now)
            for threat in DESCRIPTION.threats
            for verdict in self._groups.clear_device(threat.name, slot)
        ]
        self._network.forget(slot)
        return verdicts

    def devices(self) -> pl.DataFrame:
        return overview.device_table(self._network)

    def gateways(self) -> pl.DataFrame:
        return gateway_table(self._network)

    def measurements(self, batch: pl.DataFrame) -> pl.DataFrame:
        return batch.with_columns(frames=self._network.frames)

    def save(self) -> bytes:
        return checkpoint.dump(_Saved(self._network.snapshot(), self._groups.open()))

    def restore(self, state: bytes) -> None:
        saved = checkpoint.load(state, _Saved, _from_released)
        self._network = Network.restored(saved.network, self._intake.max_devices)
        self._groups = AlertGroups(self._network, saved.groups)

    def _judge(self, reports: Iterable[Report]) -> list[Verdict]:
        context = Context(self._network, self._groups, self._student)
        return [
            verdict
            for event, slot, detail in reports
            for verdict in _HANDLERS[event](context, slot, detail)
        ]


def _from_released(state: bytes) -> _Saved:
    released = msgspec.msgpack.decode(state, type=_Released)
    return _Saved(released.network.upgraded(), released.cases)
