"""The streaming detector: reports to scores, scores to evidence, and evidence to groups."""

import math

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden import checkpoint
from edgewarden.defaults import MAX_DEVICES
from edgewarden.detectors.display import Display, Quantity
from edgewarden.detectors.protocol import Detector
from edgewarden.detectors.sleep.alerts.groups import AlertGroup
from edgewarden.detectors.sleep.alerts.history import HISTORY
from edgewarden.detectors.sleep.inputs import ModelInputs
from edgewarden.detectors.sleep.platforms import Platform, with_energy
from edgewarden.detectors.sleep.records import CLASSES, WORMHOLE
from edgewarden.detectors.sleep.stream import evidence, features, released
from edgewarden.detectors.sleep.stream.evidence import JOINS, OPENS, OPENS_ALONE, POWER
from edgewarden.detectors.sleep.stream.motes import Motes, SavedMotes
from edgewarden.errors import InputError
from edgewarden.incidents import Verdict
from edgewarden.models.model import Model

_FULL_FOR_S = 60.0  # when no mote can make room, newcomers are refused this long without a look
_PIECE_ROWS = 16_384  # a piece's features then stay in the cache
# Motes whose trouble began this close to a group's are in that attack, whatever they look like.
_SAME_ONSET_S = 240.0
# An attack congests the network, so a later, doubtful suspect is more likely its bystander.
_SECOND_ATTACK_SCORE = 0.95
_SOONEST_REVIEW_S, _LATEST_REVIEW_S = 30.0, 900.0  # in between, when a group's age has doubled
_ANNOUNCED_SINGLY = 20  # motes of a group; more than that wait for a review, or the cost is n^2


class _Saved(msgspec.Struct):
    motes: SavedMotes
    fleet: np.ndarray
    groups: list[AlertGroup]
    outage_end: float
    inputs: bytes


def _from_format_1(state: bytes) -> _Saved:
    old = msgspec.msgpack.decode(state, type=dict)
    words = np.frombuffer(old["motes"]["words"], released.WORDS)
    records = np.frombuffer(old["motes"]["records"], released.MOTE)
    return _Saved(
        SavedMotes(old["motes"]["slots"], words, records),
        np.frombuffer(old["fleet"], released.FLEET),
        msgspec.convert(old["cases"], list[AlertGroup]),
        old["blind_until"],
        old["inputs"],
    )


class SleepDetector(Detector):
    display = Display((Quantity("power_mw", "Power", "mW", 2, usual="usual_mw"),), history=HISTORY)

    def __init__(self, model: Model, platform: Platform, max_devices: int = MAX_DEVICES) -> None:
        self._platform, self._inputs = platform, ModelInputs(model)
        self._raising_s = model.settings.get("raising_evidence_s", evidence.RAISING_EVIDENCE_S)
        if not isinstance(self._raising_s, int | float) or not self._raising_s > 0:
            raise InputError("The model's raising_evidence_s must be a positive number.")
        self._motes = Motes(max_devices)
        self._over_limit = 0
        self._fleet = np.zeros(1, evidence.FLEET)
        self._fleet[["checked", "review", "raising_s"]] = (-np.inf, np.inf, self._raising_s)
        self._groups: list[AlertGroup] = []
        self._outage_end = -math.inf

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

    def _make_room(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Evict for the newcomer that leads the batch. Failing that, leave newcomers out of it."""
        now, fleet = batch["time"][0], self._fleet[0]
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

    def tick(self, now: float) -> list[Verdict]:
        """A mote that has fallen silent leaves its group."""
        changed = []
        for group in self._groups:
            if silent := self._motes.silent(group.members, now, self._outage_end):
                changed.append(group)
                self._clear(group, silent)
        return self._verdicts(changed, now)

    def outage(self, start: float, end: float) -> None:
        self._outage_end = max(self._outage_end, end)

    def forget(self, device: str, now: float) -> list[Verdict]:
        if device not in self._motes.slots:
            return []
        changed = [group for group in self._groups if device in group.members]
        for group in changed:
            self._clear(group, [device])
        self._motes.drop(device)
        self._inputs.forget(device)
        return self._verdicts(changed, now)

    def devices(self) -> pl.DataFrame:
        threats = {name: CLASSES[group.threat] for group in self._groups for name in group.members}
        table = self._motes.table()
        return table.with_columns(
            pl.Series("threat", [threats.get(name) for name in table["device"]], pl.String)
        )

    def measurements(self, batch: pl.DataFrame) -> pl.DataFrame:
        return with_energy(batch, self._platform).with_columns(batch["period_s"])

    def save(self) -> bytes:
        motes, inputs = self._motes.saved(), self._inputs.save()
        return checkpoint.dump(_Saved(motes, self._fleet, self._groups, self._outage_end, inputs))

    def restore(self, state: bytes) -> None:
        saved = checkpoint.load(state, _Saved, _from_format_1)
        self._motes = Motes(self._motes.limit, saved.motes)
        checkpoint.copy_fields(saved.fleet, self._fleet)
        self._fleet["raising_s"] = self._raising_s
        self._groups, self._outage_end = saved.groups, saved.outage_end
        self._inputs.restore(saved.inputs)

    def _update(self, records: pl.DataFrame, slots: NDArray[np.int64]) -> list[Verdict]:
        reports, times = features.reports_of(records), records["time"].to_numpy().astype(np.float64)
        rows = features.advance(self._motes.words, slots, reports)
        scores = self._inputs.scores(records, rows)
        arrays = (slots, times, reports, rows, scores, np.array(self._platform.state_mw))
        verdicts, row, motes = [], -1, self._motes.records
        while (row := evidence.accumulate(motes, self._fleet, row + 1, *arrays)) < len(slots):
            verdicts += self._handle(self._motes.names[int(slots[row])], float(times[row]))
        return verdicts

    def _handle(self, name: str, now: float) -> list[Verdict]:
        mote = self._motes[name]
        changed = [group for group in self._groups if now >= group.review]
        verdicts = self.tick(now) if changed else []
        changed = [group for group in changed if group.members and now >= group.review]
        if mote["alerting"] and mote["evidence_s"] == 0:
            group = next(group for group in self._groups if name in group.members)
            self._clear(group, [name])
            changed += [] if group.members else [group]
        elif not mote["alerting"] and mote["stage"] >= JOINS:
            changed += self._place(name, now)
        return verdicts + self._verdicts(changed, now)

    def _place(self, name: str, now: float) -> list[AlertGroup]:
        """Put a suspect into the group that explains it, or open one if the evidence is enough."""
        for group in self._groups:
            if self._explains(group, name):
                return self._join(group, [name], now)
        if self._groups and self._motes[name]["stage"] < OPENS_ALONE:
            return []
        if self._groups and self._motes[name]["score"] < _SECOND_ATTACK_SCORE:
            return self._join(self._groups[-1], [name], now)
        if self._motes.records["stage"].max() < OPENS:
            return []
        suspects = self._motes.suspects()
        silent = set(self._motes.silent(suspects, now, self._outage_end))
        suspects = [other for other in suspects if other not in silent]
        stages = self._motes.records["stage"][[self._motes.slots[other] for other in suspects]]
        first = name if self._groups else suspects[stages.argmax()]
        # A flood or a barrage also shows at its source, if that reports. A wormhole has none.
        corroborated = len(suspects) > 1 or self._leading_threat(first) == WORMHOLE
        if self._motes[first]["stage"] < (OPENS if corroborated else OPENS_ALONE):
            return []
        start = min(max(float(self._motes[first]["onset"]), 0.0), now)
        group = AlertGroup(f"{first}@{now:.3f}", self._leading_threat(first), start, now, now)
        self._groups.append(group)
        self._join(group, [other for other in suspects if self._explains(group, other)], now)
        return [group]

    def _leading_threat(self, name: str) -> int:
        return 1 + int(self._motes[name]["votes_s"][1:].argmax())

    def _explains(self, group: AlertGroup, name: str) -> bool:
        mote = self._motes[name]
        return bool(
            name in group.drains
            or abs(mote["onset"] - group.start) <= _SAME_ONSET_S + mote["period_s"]
            or self._leading_threat(name) == group.threat
        )

    def _join(self, group: AlertGroup, names: list[str], now: float) -> list[AlertGroup]:
        """Returns the group if it has news to tell at once."""
        new = any(name not in group.drains for name in names)
        group.earlier |= {name: group.drains[name] for name in names if name in group.drains}
        group.members += names
        for name in names:
            self._motes[name]["alerting"] = 1
        if new and len(group.members) <= _ANNOUNCED_SINGLY:
            return [group]
        if new:
            group.review = min(group.review, now + _SOONEST_REVIEW_S)
        return []

    def _clear(self, group: AlertGroup, names: list[str]) -> None:
        group.update(self._motes.drains(names))
        for name in names:
            group.members.remove(name)
            mote = self._motes[name]
            mote["alerting"] = mote["stage"] = mote["evidence_s"] = mote["metered"] = 0

    def _verdicts(self, groups: list[AlertGroup], now: float) -> list[Verdict]:
        verdicts = []
        for group in {group.name: group for group in groups}.values():
            group.update(self._motes.drains(group.members))
            group.review = now + min(max(now - group.raised, _SOONEST_REVIEW_S), _LATEST_REVIEW_S)
            subject = group.classify()
            chart = self._motes.chart(subject, group.start, group.drains[subject].usual[POWER])
            verdicts.append(group.verdict(subject, now, self._platform, chart))
        self._groups = [group for group in self._groups if group.members]
        self._fleet["review"] = min((group.review for group in self._groups), default=np.inf)
        return verdicts
