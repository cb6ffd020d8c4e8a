"""Rare events of a device, such as MIC failures, which matter when many come together."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from edgewarden.detectors.lorawan.alerts.charts import chart
from edgewarden.detectors.lorawan.alerts.findings import SURE, Finding, Grouping
from edgewarden.detectors.lorawan.alerts.grouping import AlertGroups
from edgewarden.detectors.lorawan.stream.network import NetworkState
from edgewarden.incidents import Severity, Verdict, format_duration
from edgewarden.text import counted

CHART_POINTS = 32


@dataclass(frozen=True)
class BurstRule:
    threat: str
    cause: str  # tells it from the threat's other causes; it is saved
    low_at: int  # the events that make an incident
    medium_at: float  # and one worth waking someone for
    quiet_s: float  # a pause this long ends a burst
    noun: str  # of one event
    evidence: str  # with {events}, such as "12 frames in 5 min", and perhaps {detail}
    advice: str
    grouping: Grouping

    def severity(self, count: int) -> Severity:
        return "medium" if count >= self.medium_at else "low"


class Burst(msgspec.Struct):
    cause: str
    slot: int
    device: str  # so that the next holder of the slot does not inherit it
    start: float
    count: int = 0
    detail: int = 0  # of the latest event
    curve: list[tuple[float, int]] = []  # times and counts, ending with the latest


class Bursts:
    def __init__(
        self,
        network: NetworkState,
        groups: AlertGroups,
        rules: Sequence[BurstRule],
        saved: Sequence[Burst] = (),
    ) -> None:
        self._network, self._groups = network, groups
        self._rules = {rule.cause: rule for rule in rules}
        self._bursts = {(burst.cause, burst.slot): burst for burst in saved}

    def running(self) -> list[Burst]:
        return list(self._bursts.values())

    def add(self, rule: BurstRule, slot: int, count: int = 1, detail: int = 0) -> list[Verdict]:
        now, device = self._network.now, self._network.device_id(slot)
        burst = self._bursts.get((rule.cause, slot))
        if burst is None or burst.device != device:
            burst = self._bursts[rule.cause, slot] = Burst(rule.cause, slot, device, now)
            self._network.request_review(now + rule.quiet_s)
        burst.count, burst.detail = burst.count + count, detail
        if len(burst.curve) >= CHART_POINTS:
            del burst.curve[1::2]
        burst.curve.append((now, burst.count))
        known = self._groups.episode(rule.threat, slot)
        if burst.count < rule.low_at or (
            known and not known.is_outranked_by(rule.severity(burst.count))
        ):
            return []
        return self._groups.raise_device(slot, self._finding(burst), rule.grouping)

    def review(self) -> list[Verdict]:
        """End the bursts that have paused for long enough."""
        verdicts = []
        for key, burst in list(self._bursts.items()):
            rule, (latest, _) = self._rules[burst.cause], burst.curve[-1]
            if abs(self._network.now - latest) >= rule.quiet_s:  # the clock may have stepped back
                del self._bursts[key]
                episode = self._groups.episode(rule.threat, burst.slot)
                if episode and episode.cause == burst.cause:
                    final = self._finding(burst)
                    verdicts += self._groups.clear_device(rule.threat, burst.slot, final=final)
            else:
                self._network.request_review(latest + rule.quiet_s)
        return verdicts

    def describe(self, cause: str, slot: int) -> Finding | None:
        burst = self._bursts.get((cause, slot))
        return self._finding(burst) if burst else None

    def _finding(self, burst: Burst) -> Finding:
        rule, (latest, _) = self._rules[burst.cause], burst.curve[-1]
        events = counted(burst.count, rule.noun)
        if latest > burst.start:
            events += f" in {format_duration(latest - burst.start)}"
        events_at, counts = np.array(burst.curve).T
        steps = np.linspace(burst.start - rule.quiet_s, self._network.now, CHART_POINTS)
        times = np.union1d(steps, [burst.start - 1, *events_at])
        return Finding(
            threat=rule.threat,
            cause=rule.cause,
            start=burst.start,
            severity=rule.severity(burst.count),
            score=SURE * burst.count / (burst.count + rule.low_at / 2),
            evidence=rule.evidence.format(events=events, detail=burst.detail),
            advice=rule.advice,
            chart=chart(
                f"{rule.noun[0].upper()}{rule.noun[1:]}s so far",
                times,
                np.interp(times, events_at, counts, left=0).round(),
            ),
        )
