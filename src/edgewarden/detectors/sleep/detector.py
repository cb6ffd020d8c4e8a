"""The streaming detector: reports to scores, scores to evidence, and evidence to cases."""

import math

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.protocol import Overview
from edgewarden.detectors.sleep import features, suspicion
from edgewarden.detectors.sleep.cases import Case, Drain
from edgewarden.detectors.sleep.inputs import ModelInputs
from edgewarden.detectors.sleep.platforms import BATTERY_MAH, Platform
from edgewarden.detectors.sleep.records import CLASSES, MOST_MOTES, WORMHOLE
from edgewarden.detectors.sleep.suspicion import LISTEN, POWER, TRANSMIT
from edgewarden.errors import InputError
from edgewarden.incidents import Chart, Verdict
from edgewarden.models.model import Model

_STATE_VERSION = 1
_PIECE_ROWS = 16_384  # a piece's features then stay in the cache
_EVICTED_SHARE = 0.1
# Motes whose trouble began this close to a case's are in that attack, whatever they look like.
_SAME_ONSET_S = 240.0
# An attack congests the network, so a later, doubtful suspect is more likely its bystander.
_SECOND_ATTACK_SCORE = 0.95
_REVIEW_S = (30.0, 900.0)  # a case is reviewed when its age has doubled, within these limits


class _Saved(msgspec.Struct):
    version: int
    slots: dict[str, int]
    words: bytes
    motes: bytes
    fleet: bytes
    cases: list[Case]
    blind_until: float
    inputs: bytes


class SleepDetector:
    def __init__(self, model: Model, platform: Platform) -> None:
        self._model, self._platform = model, platform
        self._inputs = ModelInputs(model)
        self._state_mw = np.array(platform.currents_ma) * platform.volts
        self._raising_s = float(
            model.settings.get("raising_evidence_s", suspicion.RAISING_EVIDENCE_S)
        )
        self._slots: dict[str, int] = {}
        self._names: list[str | None] = []  # by slot; None where one is free
        self._free: list[int] = []
        self._words = np.zeros((0, features.STATE_WORDS), np.int64)
        self._motes = np.zeros(0, suspicion.MOTE)
        self._fleet = np.array([(-np.inf, 0, np.inf, self._raising_s)], suspicion.FLEET)
        self._cases: list[Case] = []
        self._blind_until = -math.inf

    def feed(self, batch: pl.DataFrame) -> list[Verdict]:
        verdicts, done = [], 0
        while done < len(batch):
            piece = batch.slice(done, _PIECE_ROWS)
            slots = self._admit(piece)
            if len(slots):
                verdicts += self._judge(piece.head(len(slots)), slots)
            else:
                verdicts += self._evict(piece["time"][0])
            done += len(slots)
        return verdicts

    def tick(self, now: float) -> list[Verdict]:
        """A mote that has fallen silent leaves its case."""
        changed = []
        for case in self._cases:
            if silent := [name for name in case.members if self._is_silent(name, now)]:
                changed.append(case)
                self._clear(case, silent)
        return self._verdicts(changed, now)

    def outage(self, start: float, end: float) -> None:
        self._blind_until = max(self._blind_until, end)

    def forget(self, device: str, now: float) -> list[Verdict]:
        if device not in self._slots:
            return []
        changed = [case for case in self._cases if device in case.members]
        for case in changed:
            self._clear(case, [device])
        slot = self._slots.pop(device)
        self._names[slot], self._words[slot], self._motes[slot] = None, 0, 0
        self._free.append(slot)
        self._inputs.forget(device)
        return self._verdicts(changed, now)

    def devices(self) -> pl.DataFrame:
        """`suspect` marks a mote with evidence against it that is in no incident yet."""
        motes = self._motes[list(self._slots.values())]
        threats = {name: CLASSES[case.threat()] for case in self._cases for name in case.members}
        always_on = motes["recent"][:, LISTEN] >= suspicion.ALWAYS_ON_DUTY
        return pl.DataFrame(
            {
                "device": pl.Series(list(self._slots), dtype=pl.String),
                "last_seen": motes["last_seen"].copy(),
                "learning": motes["seen_s"] < suspicion.LEARNING_S,
                "suspect": (motes["evidence_s"] > 0) & (motes["in_case"] == 0),
                "threat": pl.Series([threats.get(name) for name in self._slots], dtype=pl.String),
                "always_on": always_on,
                "period_s": motes["period_s"].copy(),
                "transmit_duty": motes["recent"][:, TRANSMIT].round(4),
                "listen_duty": motes["recent"][:, LISTEN].round(4),
                "power_mw": motes["recent"][:, POWER].round(3),
                "usual_mw": np.where(
                    motes["usual_s"] > 0, motes["usual"][:, POWER], motes["recent"][:, POWER]
                ).round(3),
            }
        )

    def overview(self) -> list[Overview]:
        state = pl.coalesce(
            "threat",
            pl.when("always_on").then(pl.lit("radio always on")),
            pl.when("learning").then(pl.lit("learning")),
            pl.lit("normal"),
        )
        charge_mw_days = self._platform.battery_days(1.0)
        table = self.devices().sort("power_mw", descending=True, maintain_order=True)
        table = table.select(
            pl.col("device").alias("Mote"),
            state.alias("State"),
            (100 * pl.col("transmit_duty")).round(2).alias("Transmit (%)"),
            (100 * pl.col("listen_duty")).round(2).alias("Listen (%)"),
            pl.col("power_mw").alias("Power (mW)"),
            pl.col("usual_mw").alias("Usual (mW)"),
            (charge_mw_days / pl.col("usual_mw")).round().alias("Usual battery life (days)"),
        )
        note = f"Duty and power over the last minute or so. Life is on {BATTERY_MAH:,.0f} mAh."
        return [Overview("Motes", table, note)]

    def save(self) -> bytes:
        arrays = (self._words.tobytes(), self._motes.tobytes(), self._fleet.tobytes())
        rest = (self._cases, self._blind_until, self._inputs.save())
        return msgspec.msgpack.encode(_Saved(_STATE_VERSION, self._slots, *arrays, *rest))

    def restore(self, state: bytes) -> None:
        try:
            saved = msgspec.msgpack.decode(state, type=_Saved)
            words = np.frombuffer(saved.words, np.int64).reshape(-1, features.STATE_WORDS)
            motes = np.frombuffer(saved.motes, suspicion.MOTE)
            fleet = np.frombuffer(saved.fleet, suspicion.FLEET).reshape(1)
            if saved.version != _STATE_VERSION or len(words) != len(motes):
                raise ValueError(f"its format is {saved.version}, not {_STATE_VERSION}")
        except (msgspec.DecodeError, ValueError) as error:
            raise InputError(f"The sleep detector's saved state is unusable: {error}.") from error
        self._words, self._motes, self._fleet = words.copy(), motes.copy(), fleet.copy()
        self._fleet["raising_s"] = self._raising_s
        self._slots, self._cases, self._blind_until = saved.slots, saved.cases, saved.blind_until
        by_slot = {slot: name for name, slot in self._slots.items()}
        self._names = [by_slot.get(slot) for slot in range(len(motes))]
        self._free = [slot for slot, name in enumerate(self._names) if name is None][::-1]
        self._inputs.restore(saved.inputs)

    def _admit(self, piece: pl.DataFrame) -> NDArray[np.int64]:
        """Each record's slot, up to the first record of a mote for which there is no room."""
        names, numbers = features.mote_numbers(piece)
        slots = []
        for name in names:
            if name not in self._slots:
                if len(self._slots) == MOST_MOTES:
                    numbers = numbers[: np.argmax(numbers == len(slots))]
                    break
                if not self._free:
                    self._grow()
                self._slots[name] = self._free.pop()
                self._names[self._slots[name]] = name
            slots.append(self._slots[name])
        return np.array(slots, np.int64)[numbers]

    def _grow(self) -> None:
        size, more = len(self._names), max(len(self._names), 16)
        self._words = np.concatenate(
            [self._words, np.zeros((more, features.STATE_WORDS), np.int64)]
        )
        self._motes = np.concatenate([self._motes, np.zeros(more, suspicion.MOTE)])
        self._names += [None] * more
        self._free = list(range(size + more - 1, size - 1, -1))

    def _evict(self, now: float) -> list[Verdict]:
        """Make room. Made-up ids cannot push out motes that are in a case or long known."""
        names = list(self._slots)
        motes = self._motes[list(self._slots.values())]
        known = (motes["seen_s"] >= suspicion.LEARNING_S) & (now - motes["last_seen"] < 86_400)
        order = np.lexsort((motes["last_seen"], known, motes["in_case"]))
        leaving = order[: math.ceil(_EVICTED_SHARE * len(names))]
        return [verdict for index in leaving for verdict in self.forget(names[index], now)]

    def _judge(self, records: pl.DataFrame, slots: NDArray[np.int64]) -> list[Verdict]:
        reports, times = features.reports_of(records), records["time"].to_numpy().astype(np.float64)
        rows = features.advance(self._words, slots, reports)
        scores = self._inputs.scores(records, rows)
        verdicts, row = [], -1
        arrays = (slots, times, reports, rows, scores, self._state_mw)
        while (row := suspicion.weigh(self._motes, self._fleet, row + 1, *arrays)) < len(slots):
            verdicts += self._hear(int(slots[row]), float(times[row]))
        return verdicts

    def _hear(self, slot: int, now: float) -> list[Verdict]:
        mote, name = self._motes[slot], str(self._names[slot])
        changed = [case for case in self._cases if now >= case.review]
        verdicts = self.tick(now) if changed else []
        changed = [case for case in changed if case.members]
        if mote["in_case"] and mote["evidence_s"] == 0:
            case = next(case for case in self._cases if name in case.members)
            self._clear(case, [name])
            changed += [] if case.members else [case]
        elif not mote["in_case"] and mote["stage"] >= suspicion.JOINS:
            changed += self._place(slot, now)
        return verdicts + self._verdicts(changed, now)

    def _place(self, slot: int, now: float) -> list[Case]:
        """Put a suspect into the case that explains it, or open one if the evidence is enough."""
        for case in self._cases:
            if self._explains(case, slot):
                return [case] if self._join(case, slot) else []
        mote = self._motes[slot]
        if self._cases and mote["stage"] < suspicion.OPENS_ALONE:
            return []
        if self._cases and mote["score"] < _SECOND_ATTACK_SCORE:
            return [self._cases[-1]] if self._join(self._cases[-1], slot) else []
        waiting = np.flatnonzero((self._motes["stage"] > 0) & (self._motes["in_case"] == 0))
        names = sorted(str(self._names[other]) for other in waiting)
        suspects = [self._slots[name] for name in names if not self._is_silent(name, now)]
        first = slot if self._cases else max(suspects, key=lambda one: self._motes[one]["stage"])
        # A flood or a barrage also shows at its source, if that reports. A wormhole has none.
        borne_out = len(suspects) > 1 or self._leading_threat(first) == WORMHOLE
        if self._motes[first]["stage"] < (suspicion.OPENS if borne_out else suspicion.OPENS_ALONE):
            return []
        start = max(float(self._motes[first]["onset"]), 0.0)
        case = Case(f"{self._names[first]}@{now:.3f}", start, now, now)
        self._cases.append(case)
        self._join(case, first)
        for other in suspects:
            if other != first and self._explains(case, other):
                self._join(case, other)
        return [case]

    def _leading_threat(self, slot: int) -> int:
        return 1 + int(self._motes[slot]["votes_s"][1:].argmax())

    def _explains(self, case: Case, slot: int) -> bool:
        mote = self._motes[slot]
        return bool(
            abs(mote["onset"] - case.start) <= _SAME_ONSET_S + mote["period_s"]
            or self._leading_threat(slot) == case.threat()
            or self._names[slot] in case.drains
        )

    def _join(self, case: Case, slot: int) -> bool:
        """Returns whether the mote is new to the case."""
        name = str(self._names[slot])
        if earlier := case.drains.get(name):
            case.earlier_mj += earlier.extra_mw * earlier.seconds
        self._motes[slot]["in_case"] = 1
        case.members.append(name)
        case.drains[name] = self._drain(name)
        return earlier is None

    def _clear(self, case: Case, names: list[str]) -> None:
        for name in names:
            case.drains[name] = self._drain(name)
            case.members.remove(name)
            mote = self._motes[self._slots[name]]
            mote["in_case"] = mote["stage"] = mote["evidence_s"] = mote["metered"] = 0

    def _is_silent(self, name: str, now: float) -> bool:
        mote = self._motes[self._slots[name]]
        patience_s = max(suspicion.SILENT_S, suspicion.SILENT_PERIODS * mote["period_s"])
        return bool(now - max(mote["last_seen"], self._blind_until) >= patience_s)

    def _drain(self, name: str) -> Drain:
        mote = self._motes[self._slots[name]]
        *totals, seconds = mote["drained"].tolist()
        meters = [total / seconds for total in totals]
        usual, is_own = mote["usual"], True
        if (
            mote["usual_s"] < suspicion.LEARNING_S
            or meters[POWER] < suspicion.DRAINED * usual[POWER]
        ):
            # It may never have been seen at rest.
            resting = self._motes["usual"][
                (self._motes["usual_s"] > 0) & (self._motes["stage"] == 0)
            ]
            if len(resting):
                median = resting[resting[:, POWER].argsort()[(len(resting) - 1) // 2]]
                if not mote["usual_s"] or suspicion.DRAINED * median[POWER] < usual[POWER]:
                    usual, is_own = median, False
        votes_s = mote["votes_s"].tolist()
        return Drain(seconds, meters, usual.tolist(), is_own, votes_s, float(mote["score"]))

    def _verdicts(self, cases: list[Case], now: float) -> list[Verdict]:
        verdicts = []
        for case in {case.name: case for case in cases}.values():
            for name in case.members:
                case.drains[name] = self._drain(name)
            case.review = now + min(max(now - case.raised, _REVIEW_S[0]), _REVIEW_S[1])
            verdicts.append(case.verdict(now, self._platform, self._chart(case)))
        self._cases = [case for case in self._cases if case.members]
        self._fleet["review"] = min((case.review for case in self._cases), default=np.inf)
        return verdicts

    def _chart(self, case: Case) -> Chart | None:
        """The subject's power, for as long as the chart still reaches back to the start."""
        subject = case.subject()
        if subject not in self._slots:
            return None
        mote = self._motes[self._slots[subject]]
        charted = int(mote["charted"])
        points = np.arange(max(charted - suspicion.CHART_POINTS, 0), charted)
        times, powers = mote["chart"][:, points % suspicion.CHART_POINTS].round(3).tolist()
        if charted > suspicion.CHART_POINTS and times[0] > case.start:
            return None
        usual_mw = round(case.drains[subject].usual[POWER], 3)
        return Chart(f"Power of mote {subject} (mW)", tuple(times), tuple(powers), usual_mw)
