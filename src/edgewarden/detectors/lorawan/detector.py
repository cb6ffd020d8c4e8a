"""The detector: it hands each event of the kernel to its threat, and saves the state."""

from collections.abc import Iterable

import msgspec
import polars as pl

from edgewarden import checkpoint
from edgewarden.detectors.display import Display
from edgewarden.detectors.lorawan import threats
from edgewarden.detectors.lorawan.alerts import overview
from edgewarden.detectors.lorawan.alerts.bursts import Burst, Bursts
from edgewarden.detectors.lorawan.alerts.findings import Finding
from edgewarden.detectors.lorawan.alerts.gateway_overview import GATEWAY_QUANTITIES, gateway_table
from edgewarden.detectors.lorawan.alerts.grouping import THE_GATEWAY, AlertGroup, AlertGroups
from edgewarden.detectors.lorawan.alerts.history import HISTORY
from edgewarden.detectors.lorawan.alerts.student import Student
from edgewarden.detectors.lorawan.description import DESCRIPTION
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.stream.gateway_state import MAX_GATEWAYS
from edgewarden.detectors.lorawan.stream.network import NetworkState, Report, Snapshot
from edgewarden.detectors.lorawan.stream.released import ReleasedSnapshot
from edgewarden.detectors.lorawan.threats.silence import server_verdict
from edgewarden.detectors.protocol import Detector
from edgewarden.incidents import Verdict
from edgewarden.models.model import Model
from edgewarden.sources import Intake

_THREATS = threats.modules()
_HANDLERS = {event: on for one in _THREATS.values() for event, on in one.HANDLERS.items()}
_BURST_RULES = [rule for one in _THREATS.values() for rule in getattr(one, "BURSTS", ())]


class _Saved(msgspec.Struct):
    network: Snapshot
    groups: list[AlertGroup]
    bursts: list[Burst] = []


class _Released(msgspec.Struct):
    network: ReleasedSnapshot
    cases: list[AlertGroup]


class StreamingDetector(Detector):
    """Judges each device against its own past, and each gateway and channel against theirs."""

    display = Display(overview.DEVICE_QUANTITIES, GATEWAY_QUANTITIES, HISTORY)

    def __init__(self, model: Model, intake: Intake) -> None:
        self._intake, self._student = intake, Student(model)
        self._begin(NetworkState(intake.max_devices), [], [])

    @property
    def device_count(self) -> int:
        return self._network.device_count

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
        if self._network.clock["uncounted"]:
            self._intake.note("Some devices keep no frame counter, so their loss is not judged.")
        return verdicts

    def refresh(self) -> list[Verdict]:
        verdicts = [server_verdict(self._network)] if self._network.clock["stalled"] else []
        for group in self._groups.open():
            member = (
                THE_GATEWAY
                if THE_GATEWAY in group.members
                else next(reversed(group.episodes), None)
            )
            finding = None if member is None else self._describe(group, member)
            verdicts.append(self._groups.restate(group, member or THE_GATEWAY, finding))
        return verdicts

    def tick(self, now: float) -> list[Verdict]:
        return self._judge(self._network.tick(now))

    def outage(self, start: float, end: float) -> None:
        self._network.outage(start, end)

    def rewind(self, now: float) -> None:
        self._network.rewind(now)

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
        return checkpoint.dump(
            _Saved(self._network.snapshot(), self._groups.open(), self._bursts.running())
        )

    def restore(self, state: bytes) -> None:
        saved = checkpoint.load(state, _Saved, _from_released)
        network = NetworkState.restored(saved.network, self._intake.max_devices)
        self._begin(network, saved.groups, saved.bursts)

    def _begin(self, network: NetworkState, groups: list[AlertGroup], bursts: list[Burst]) -> None:
        self._network, self._groups = network, AlertGroups(network, groups)
        self._bursts = Bursts(network, self._groups, _BURST_RULES, bursts)
        self._context = threats.Context(network, self._groups, self._bursts, self._student)

    def _judge(self, reports: Iterable[Report]) -> list[Verdict]:
        verdicts = []
        for event, slot, detail in reports:
            if event == Trigger.REVIEW:
                verdicts += self._bursts.review() + self._groups.list_waiting()
            else:
                verdicts += _HANDLERS[event](self._context, slot, detail)
        return verdicts

    def _describe(self, group: AlertGroup, member: int) -> Finding | None:
        if member == THE_GATEWAY:
            describe = getattr(_THREATS[group.threat], "describe_gateway", None)
            return describe(self._context, group.gateway, group, False) if describe else None
        episode = group.episodes[member]
        if finding := self._bursts.describe(episode.cause, member):
            return finding
        describe = getattr(_THREATS[group.threat], "describe_device", None)
        return describe(self._context, member, episode, False) if describe else None


def _from_released(state: bytes) -> _Saved:
    released = msgspec.msgpack.decode(state, type=_Released)
    return _Saved(released.network.upgraded(), released.cases)
