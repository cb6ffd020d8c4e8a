"""The streaming detector: reports to scores, scores to evidence, and evidence to cases."""

import math

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.protocol import Overview
from edgewarden.detectors.sleep.alerts.cases import Case
from edgewarden.detectors.sleep.inputs import ModelInputs
from edgewarden.detectors.sleep.platforms import BATTERY_MAH, Platform
from edgewarden.detectors.sleep.records import CLASSES, WORMHOLE
from edgewarden.detectors.sleep.stream import features, suspicion
from edgewarden.detectors.sleep.stream.motes import Motes, SavedMotes
from edgewarden.detectors.sleep.stream.suspicion import JOINS, OPENS, OPENS_ALONE, POWER
from edgewarden.errors import InputError
from edgewarden.incidents import Verdict
from edgewarden.models.model import Model

_STATE_VERSION = 1
_PIECE_ROWS = 16_384  # a piece's features then stay in the cache
# Motes whose trouble began this close to a case's are in that attack, whatever they look like.
_SAME_ONSET_S = 240.0
# An attack congests the network, so a later, doubtful suspect is more likely its bystander.
_SECOND_ATTACK_SCORE = 0.95
_SOONEST_REVIEW_S, _LATEST_REVIEW_S = 30.0, 900.0  # in between, when a case's age has doubled
_ANNOUNCED_SINGLY = 20  # motes of a case; more than that wait for a review, or the cost is n^2


class _Saved(msgspec.Struct):
    version: int
    motes: SavedMotes
    fleet: bytes
    cases: list[Case]
    blind_until: float
    inputs: bytes


class SleepDetector:
    def __init__(self, model: Model, platform: Platform) -> None:
        self._platform, self._inputs = platform, ModelInputs(model)
        self._raising_s = model.settings.get("raising_evidence_s", suspicion.RAISING_EVIDENCE_S)
        if not isinstance(self._raising_s, int | float) or not self._raising_s > 0:
            raise InputError("The model's raising_evidence_s must be a positive number.")
        self._motes = Motes()
        self._fleet = np.zeros(1, suspicion.FLEET)
        self._fleet[["checked", "review", "raising_s"]] = (-np.inf, np.inf, self._raising_s)
        self._cases: list[Case] = []
        self._blind_until = -math.inf

    def feed(self, batch: pl.DataFrame) -> list[Verdict]:
        verdicts, done = [], 0
        while done < len(batch):
            piece = batch.slice(done, _PIECE_ROWS)
            slots = self._motes.admit(piece)
            if len(slots):
                verdicts += self._judge(piece.head(len(slots)), slots)
            else:
                now = piece["time"][0]
                for name in self._motes.least_missed(now):
                    verdicts += self.forget(name, now)
            done += len(slots)
        return verdicts

    def tick(self, now: float) -> list[Verdict]:
        """A mote that has fallen silent leaves its case."""
        changed = []
        for case in self._cases:
            if silent := self._motes.silent(case.members, now, self._blind_until):
                changed.append(case)
                self._clear(case, silent)
        return self._verdicts(changed, now)

    def outage(self, start: float, end: float) -> None:
        self._blind_until = max(self._blind_until, end)

    def forget(self, device: str, now: float) -> list[Verdict]:
        if device not in self._motes.slots:
            return []
        changed = [case for case in self._cases if device in case.members]
        for case in changed:
            self._clear(case, [device])
        self._motes.drop(device)
        self._inputs.forget(device)
        return self._verdicts(changed, now)

    def devices(self) -> pl.DataFrame:
        threats = {name: CLASSES[case.threat] for case in self._cases for name in case.members}
        table = self._motes.table()
        return table.with_columns(
            pl.Series("threat", [threats.get(name) for name in table["device"]], pl.String)
        )

    def overview(self) -> list[Overview]:
        state = pl.coalesce(
            "threat",
            pl.when("always_on").then(pl.lit("radio always on")),
            pl.when("learning").then(pl.lit("learning")),
            pl.lit("normal"),
        )
        days_at_1_mw = self._platform.battery_days(1.0)
        table = self.devices().sort("power_mw", descending=True, maintain_order=True)
        table = table.select(
            pl.col("device").alias("Mote"),
            state.alias("State"),
            (100 * pl.col("transmit_duty")).round(2).alias("Transmit (%)"),
            (100 * pl.col("listen_duty")).round(2).alias("Listen (%)"),
            pl.col("power_mw").alias("Power (mW)"),
            pl.col("usual_mw").alias("Usual (mW)"),
            (days_at_1_mw / pl.col("usual_mw")).round().alias("Usual battery life (days)"),
        )
        note = f"Duty and power over the last minute or so. Life is on {BATTERY_MAH:,.0f} mAh."
        return [Overview("Motes", table, note)]

    def save(self) -> bytes:
        motes, fleet, inputs = self._motes.saved(), self._fleet.tobytes(), self._inputs.save()
        saved = _Saved(_STATE_VERSION, motes, fleet, self._cases, self._blind_until, inputs)
        return msgspec.msgpack.encode(saved)

    def restore(self, state: bytes) -> None:
        try:
            saved = msgspec.msgpack.decode(state, type=_Saved)
            if saved.version != _STATE_VERSION:
                raise ValueError(f"its format is {saved.version}, not {_STATE_VERSION}")
            motes, fleet = (
                Motes(saved.motes),
                np.frombuffer(saved.fleet, suspicion.FLEET).reshape(1),
            )
        except (msgspec.DecodeError, ValueError) as error:
            raise InputError(f"The sleep detector's saved state is unusable: {error}.") from error
        self._motes, self._fleet = motes, fleet.copy()
        self._fleet["raising_s"] = self._raising_s
        self._cases, self._blind_until = saved.cases, saved.blind_until
        self._inputs.restore(saved.inputs)

    def _judge(self, records: pl.DataFrame, slots: NDArray[np.int64]) -> list[Verdict]:
        reports, times = features.reports_of(records), records["time"].to_numpy().astype(np.float64)
        rows = features.advance(self._motes.words, slots, reports)
        scores = self._inputs.scores(records, rows)
        arrays = (slots, times, reports, rows, scores, np.array(self._platform.state_mw))
        verdicts, row, motes = [], -1, self._motes.records
        while (row := suspicion.weigh(motes, self._fleet, row + 1, *arrays)) < len(slots):
            verdicts += self._hear(self._motes.names[int(slots[row])], float(times[row]))
        return verdicts

    def _hear(self, name: str, now: float) -> list[Verdict]:
        mote = self._motes[name]
        changed = [case for case in self._cases if now >= case.review]
        verdicts = self.tick(now) if changed else []
        changed = [case for case in changed if case.members and now >= case.review]
        if mote["in_case"] and mote["evidence_s"] == 0:
            case = next(case for case in self._cases if name in case.members)
            self._clear(case, [name])
            changed += [] if case.members else [case]
        elif not mote["in_case"] and mote["stage"] >= JOINS:
            changed += self._place(name, now)
        return verdicts + self._verdicts(changed, now)

    def _place(self, name: str, now: float) -> list[Case]:
        """Put a suspect into the case that explains it, or open one if the evidence is enough."""
        for case in self._cases:
            if self._explains(case, name):
                return self._join(case, [name], now)
        if self._cases and self._motes[name]["stage"] < OPENS_ALONE:
            return []
        if self._cases and self._motes[name]["score"] < _SECOND_ATTACK_SCORE:
            return self._join(self._cases[-1], [name], now)
        if self._motes.records["stage"].max() < OPENS:
            return []
        suspects = self._motes.suspects()
        silent = set(self._motes.silent(suspects, now, self._blind_until))
        suspects = [other for other in suspects if other not in silent]
        stages = self._motes.records["stage"][[self._motes.slots[other] for other in suspects]]
        first = name if self._cases else suspects[stages.argmax()]
        # A flood or a barrage also shows at its source, if that reports. A wormhole has none.
        borne_out = len(suspects) > 1 or self._leading_threat(first) == WORMHOLE
        if self._motes[first]["stage"] < (OPENS if borne_out else OPENS_ALONE):
            return []
        start = min(max(float(self._motes[first]["onset"]), 0.0), now)
        case = Case(f"{first}@{now:.3f}", self._leading_threat(first), start, now, now)
        self._cases.append(case)
        self._join(case, [other for other in suspects if self._explains(case, other)], now)
        return [case]

    def _leading_threat(self, name: str) -> int:
        return 1 + int(self._motes[name]["votes_s"][1:].argmax())

    def _explains(self, case: Case, name: str) -> bool:
        mote = self._motes[name]
        return bool(
            name in case.drains
            or abs(mote["onset"] - case.start) <= _SAME_ONSET_S + mote["period_s"]
            or self._leading_threat(name) == case.threat
        )

    def _join(self, case: Case, names: list[str], now: float) -> list[Case]:
        """Returns the case if it has news to tell at once."""
        new = any(name not in case.drains for name in names)
        case.earlier |= {name: case.drains[name] for name in names if name in case.drains}
        case.members += names
        for name in names:
            self._motes[name]["in_case"] = 1
        if new and len(case.members) <= _ANNOUNCED_SINGLY:
            return [case]
        if new:
            case.review = min(case.review, now + _SOONEST_REVIEW_S)
        return []

    def _clear(self, case: Case, names: list[str]) -> None:
        case.update(self._motes.drains(names))
        for name in names:
            case.members.remove(name)
            mote = self._motes[name]
            mote["in_case"] = mote["stage"] = mote["evidence_s"] = mote["metered"] = 0

    def _verdicts(self, cases: list[Case], now: float) -> list[Verdict]:
        verdicts = []
        for case in {case.name: case for case in cases}.values():
            case.update(self._motes.drains(case.members))
            case.review = now + min(max(now - case.raised, _SOONEST_REVIEW_S), _LATEST_REVIEW_S)
            subject = case.judge()
            chart = self._motes.chart(subject, case.start, case.drains[subject].usual[POWER])
            verdicts.append(case.verdict(subject, now, self._platform, chart))
        self._cases = [case for case in self._cases if case.members]
        self._fleet["review"] = min((case.review for case in self._cases), default=np.inf)
        return verdicts
