"""The streaming detector: reports to scores, scores to evidence, and evidence to incidents."""

from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden import checkpoint
from edgewarden.defaults import MAX_DEVICES
from edgewarden.detectors.display import Display
from edgewarden.detectors.protocol import Detector
from edgewarden.detectors.sleep.alerts.attacks import AttackGroup, Attacks
from edgewarden.detectors.sleep.alerts.faults import DRAIN, FLAGS, SILENCE, FaultGroup, FaultGroups
from edgewarden.detectors.sleep.alerts.history import HISTORY
from edgewarden.detectors.sleep.alerts.overview import QUANTITIES, mote_table
from edgewarden.detectors.sleep.alerts.wording import attack_verdict, fault_verdict
from edgewarden.detectors.sleep.inputs import ModelInputs
from edgewarden.detectors.sleep.platforms import Platform, with_energy
from edgewarden.detectors.sleep.records import CLASSES
from edgewarden.detectors.sleep.stream import evidence, released
from edgewarden.detectors.sleep.stream.motes import Motes, SavedMotes
from edgewarden.detectors.sleep.stream.reports import NOT_COUNTED, reports_of
from edgewarden.errors import InputError
from edgewarden.incidents import Verdict
from edgewarden.models.model import Model

_PIECE_ROWS = 8_192  # a piece's features then stay in the cache
_FULL_FOR_S = 60.0  # when no mote can make room, newcomers are refused this long without a look
_SILENCE_STEP_S = 30.0  # motes that fall silent together are then announced together

Groups = Sequence[AttackGroup | FaultGroup]


class _Saved(msgspec.Struct):
    motes: SavedMotes
    fleet: np.ndarray
    attacks: list[AttackGroup]
    inputs: bytes
    faults: list[FaultGroup] = []


def _from_format_1(state: bytes) -> _Saved:
    old = msgspec.msgpack.decode(state, type=dict)
    words = np.frombuffer(old["motes"]["words"], released.WORDS)
    records = np.zeros(len(words), evidence.MOTE)
    checkpoint.copy_fields(np.frombuffer(old["motes"]["records"], released.MOTE), records)
    records["longest_period_s"] = records["period_s"]
    records["rates"] = records["attacked_rates"] = NOT_COUNTED
    now = records["last_seen"].max(initial=0.0)
    times = {"now": now, "last_report": now, "review": now, "outage_end": old["blind_until"]}
    return _Saved(
        SavedMotes(old["motes"]["slots"], words, records),
        np.array([tuple(times.values())], [(name, np.float64) for name in times]),
        msgspec.convert(old["cases"], list[AttackGroup]),
        old["inputs"],
    )


class SleepDetector(Detector):
    display = Display(QUANTITIES, history=HISTORY)

    def __init__(self, model: Model, platform: Platform, max_devices: int = MAX_DEVICES) -> None:
        self._platform, self._inputs = platform, ModelInputs(model)
        self._raising_s = model.settings.get("raising_evidence_s", evidence.RAISING_EVIDENCE_S)
        if not isinstance(self._raising_s, int | float) or not self._raising_s > 0:
            raise InputError("The model's raising_evidence_s must be a positive number.")
        self._motes, self._over_limit = Motes(max_devices), 0
        self._attacks, self._faults = Attacks(self._motes, []), FaultGroups(self._motes, [])
        self._fleets = np.zeros(1, evidence.FLEET)
        self._fleet = self._fleets[0]
        self._fleet["raising_s"] = self._raising_s

    @property
    def over_limit(self) -> int:
        return self._over_limit

    @property
    def device_count(self) -> int:
        return len(self._motes.slots)

    def feed(self, batch: pl.DataFrame) -> list[Verdict]:
        verdicts = []
        while len(batch):
            slots = self._motes.admit(batch.head(_PIECE_ROWS))
            if len(slots):
                verdicts += self._update(batch.head(len(slots)), slots)
                batch = batch.slice(len(slots))
            else:
                batch = self._make_room(batch)
        return verdicts

    def tick(self, now: float) -> list[Verdict]:
        self._fleet["now"] = max(self._fleet["now"], now)
        return self._verdicts(self._review(now), now) if now >= self._fleet["review"] else []

    def outage(self, start: float, end: float) -> None:
        self._fleet["outage_end"] = max(self._fleet["outage_end"], end)

    def rewind(self, now: float) -> None:
        """The clock ran ahead, and goes on from `now`."""
        self._motes.rewind(now)
        for name in ("now", "last_report", "review", "outage_end"):
            self._fleet[name] = now
        for group in self._attacks.groups:
            group.review = now

    def forget(self, device: str, now: float) -> list[Verdict]:
        if device not in self._motes.slots:
            return []
        mote = self._motes[device]
        changed: list[AttackGroup | FaultGroup] = [
            group for group in self._groups() if device in group.members
        ]
        if mote["alerting"]:
            self._attacks.clear(device)
        for threat, flag in FLAGS.items():
            if mote[flag]:
                self._faults.clear(threat, device, now)
        for group in self._groups():
            group.drop(device)
        verdicts = self._verdicts(changed, now)
        self._motes.drop(device)
        self._inputs.forget(device)
        return verdicts

    def refresh(self) -> list[Verdict]:
        attacks = (group.updated(self._motes) for group in self._attacks.groups)
        current: Groups = [*attacks, *self._faults.groups]
        return [self._verdict(group, float(self._fleet["now"])) for group in current]

    def devices(self) -> pl.DataFrame:
        threats = {name: group.threat for group in self._faults.groups for name in group.members}
        threats |= {name: CLASSES[g.threat] for g in self._attacks.groups for name in g.members}
        threat = pl.col("device").replace_strict(threats, default=None, return_dtype=pl.String)
        return mote_table(self._motes, self._platform).with_columns(threat=threat)

    def measurements(self, batch: pl.DataFrame) -> pl.DataFrame:
        records = self._motes.records
        unusable = self._motes.where((records["seen_s"] > 0) & ~records["cpu_sleeps"])
        asleep = pl.col("cpu") * pl.col("device").is_in(unusable)
        batch = batch.with_columns(pl.col("cpu") - asleep, pl.col("lpm") + asleep)
        return with_energy(batch, self._platform).with_columns(batch["period_s"])

    def save(self) -> bytes:
        attacks, faults, inputs = self._attacks.groups, self._faults.groups, self._inputs.save()
        return checkpoint.dump(_Saved(self._motes.saved(), self._fleets, attacks, inputs, faults))

    def restore(self, state: bytes) -> None:
        saved = checkpoint.load(state, _Saved, _from_format_1)
        self._motes = motes = Motes(self._motes.limit, saved.motes)
        self._attacks, self._faults = (
            Attacks(motes, saved.attacks),
            FaultGroups(motes, saved.faults),
        )
        checkpoint.copy_fields(saved.fleet, self._fleets)
        self._fleet["raising_s"] = self._raising_s
        self._inputs.restore(saved.inputs)

    def _groups(self) -> Groups:
        return [*self._attacks.groups, *self._faults.groups]

    def _make_room(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Evict for the newcomer that leads the batch. Failing that, leave newcomers out of it."""
        now, fleet = batch["time"][0], self._fleet
        if now >= fleet["full_until"]:
            if evicted := self._motes.evictable(now):
                for name in evicted:
                    self.forget(name, now)
                self._over_limit += len(evicted)
                return batch
            fleet["full_until"] = now + _FULL_FOR_S
        known = pl.col("device").is_in(list(self._motes.slots))
        kept = batch.filter(known | (pl.col("time") >= fleet["full_until"]))
        self._over_limit += len(batch) - len(kept)
        return kept

    def _update(self, records: pl.DataFrame, slots: NDArray[np.int64]) -> list[Verdict]:
        reports = reports_of(records, slots)
        scores = self._inputs.scores(records, self._motes.features(reports))
        arrays = (reports, scores, np.array(self._platform.state_mw))
        verdicts, row, motes = [], -1, self._motes.records
        while (row := evidence.accumulate(motes, self._fleets, row + 1, *arrays)) < len(slots):
            name, now = self._motes.names[int(slots[row])], float(reports["time"][row])
            changed = [*self._follow(name, now)]
            changed += self._review(now) if now >= self._fleet["review"] else []
            verdicts += self._verdicts(changed, now)
        return verdicts

    def _follow(self, name: str, now: float) -> Groups:
        """Bring a mote's incidents into line with its latest report."""
        mote = self._motes[name]
        changed: list[AttackGroup | FaultGroup] = []
        if mote["silent"]:
            changed += self._faults.clear(SILENCE, name, now)
        if mote["draining"] and not mote["sleepless_s"]:
            changed += self._faults.clear(DRAIN, name, now)
        elif not mote["draining"] and mote["sleepless_s"] >= evidence.SLEEPLESS_S:
            changed += self._faults.add(DRAIN, [name], now)
        if mote["alerting"] and not mote["evidence_s"]:
            changed += self._attacks.clear(name)
        elif not mote["alerting"] and mote["stage"] >= evidence.JOINS:
            changed += self._attacks.place(name, now)
        return changed

    def _review(self, now: float) -> Groups:
        """Find the motes that have fallen silent, and the attacks whose figures are due."""
        silent_at = self._motes.silent_at(self._fleet["outage_end"])
        silent = self._motes.where(silent_at <= now)
        soonest = silent_at[silent_at > now].min(initial=now + evidence.SILENT_S)
        self._fleet["review"] = max(soonest, now + _SILENCE_STEP_S)
        due = [
            group
            for group in self._attacks.groups
            if now >= group.review or not set(group.members).isdisjoint(silent)
        ]
        return [*self._faults.add(SILENCE, silent, now), *due]

    def _verdicts(self, groups: Groups, now: float) -> list[Verdict]:
        verdicts = []
        for group in {group.name: group for group in groups}.values():
            if isinstance(group, AttackGroup):
                self._attacks.review(group, now)
            verdicts.append(self._verdict(group, now))
        reviews = (group.review for group in self._attacks.groups)
        self._fleet["review"] = min([self._fleet["review"], *reviews])
        return verdicts

    def _verdict(self, group: AttackGroup | FaultGroup, now: float) -> Verdict:
        if isinstance(group, AttackGroup):
            return attack_verdict(group, self._motes, now, self._platform)
        return fault_verdict(group, self._motes, now, self._platform)
