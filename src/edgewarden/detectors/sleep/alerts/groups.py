"""One attack and the motes that it drains, put into words and numbers."""

import msgspec

from edgewarden.detectors.sleep.description import DESCRIPTION
from edgewarden.detectors.sleep.platforms import BATTERY_MAH, Platform
from edgewarden.detectors.sleep.records import BARRAGE, CLASSES, UDP_FLOOD, WORMHOLE
from edgewarden.detectors.sleep.stream.evidence import LISTEN, POWER, TRANSMIT
from edgewarden.incidents import Chart, Severity, Verdict, format_duration

# A flood's source and relays send so much that they pass for victims of the other two attacks,
# and under a barrage collisions pass for a wormhole. The reverse is rare.
_VOTE_WEIGHTS = {UDP_FLOOD: 2.5, WORMHOLE: 1.0, BARRAGE: 1.3}
_HIGH_DRAIN, _MEDIUM_DRAIN = 3.0, 1.5  # times a mote's usual power
_MOTES_NAMED = 6
_SIGNS = {
    "udp_flood": "Mote {} keeps waking to receive, as under a UDP flood.",
    "wormhole": "Mote {} sends in long bursts of retries, as when acknowledgements are withheld.",
    "barrage": "Mote {} receives and sends without pause, as under a barrage of requests.",
}


class Drain(msgspec.Struct, frozen=True):
    """One mote while there was evidence against it. Meters are mW, transmit and listen duty."""

    seconds: float
    meters: list[float]
    usual: list[float]
    usual_is_own: bool  # if not, the mote was never seen at rest and other motes stand in
    votes_s: list[float]
    score: float

    @property
    def extra_mw(self) -> float:
        return max(self.meters[POWER] - self.usual[POWER], 0.0)

    def after(self, earlier: "Drain") -> "Drain":
        """This and the same mote's earlier spell under suspicion, as one."""
        seconds = self.seconds + earlier.seconds
        meters = [
            (now * self.seconds + then * earlier.seconds) / seconds
            for now, then in zip(self.meters, earlier.meters, strict=True)
        ]
        votes_s = [now + then for now, then in zip(self.votes_s, earlier.votes_s, strict=True)]
        return Drain(seconds, meters, earlier.usual, earlier.usual_is_own, votes_s, self.score)


class AlertGroup(msgspec.Struct):
    name: str
    threat: int
    start: float
    raised: float
    review: float  # when its figures are next brought up to date
    members: list[str] = []  # the motes still under suspicion
    drains: dict[str, Drain] = {}  # of every mote that has been
    earlier: dict[str, Drain] = {}  # of those that were cleared and came back

    def update(self, drains: dict[str, Drain]) -> None:
        for name, drain in drains.items():
            self.drains[name] = drain.after(self.earlier[name]) if name in self.earlier else drain

    def classify(self) -> str:
        """Name the attack by the motes' votes, and return its clearest victim."""
        votes_s = [
            sum(votes) for votes in zip(*(d.votes_s for d in self.drains.values()), strict=True)
        ]
        self.threat = max(_VOTE_WEIGHTS, key=lambda threat: _VOTE_WEIGHTS[threat] * votes_s[threat])
        names = list(self.drains)
        if self.threat == BARRAGE and len(names) > 1:
            # The sink passes the requests on and looks the same, but otherwise sends the least.
            names.remove(min(names, key=lambda name: self.drains[name].usual[TRANSMIT]))
        return max(names, key=lambda name: self.drains[name].votes_s[self.threat])

    def verdict(self, subject: str, now: float, platform: Platform, chart: Chart | None) -> Verdict:
        threat = CLASSES[self.threat]
        drain = self.drains[subject]
        usual_mw = max(drain.usual[POWER], 1e-6)
        usual_days = platform.battery_days(usual_mw)
        days = platform.battery_days(usual_mw + drain.extra_mw)
        extra_mj = sum(d.extra_mw * d.seconds for d in self.drains.values())
        whose = "its usual" if drain.usual_is_own else "other motes'"
        power_mw, transmit, listen = drain.meters
        cost = (
            f"That is {drain.extra_mw:.2f} mW more, which cuts the life of a "
            f"{BATTERY_MAH:,.0f} mAh battery from {usual_days:,.0f} to {days:,.0f} days. "
        )
        evidence = (
            f"Mote {subject} drew {power_mw:.2f} mW for {format_duration(drain.seconds)}, against "
            f"{whose} {usual_mw:.2f}: it sent {transmit:.1%} of the time and listened "
            f"{listen:.1%}, against {drain.usual[TRANSMIT]:.1%} and {drain.usual[LISTEN]:.1%}. "
            f"{cost if drain.extra_mw else ''}{self._others(subject, extra_mj)}"
            f"{_SIGNS[threat].format(subject)} {DESCRIPTION.threat(threat).advice}"
        )
        return Verdict(
            case=self.name,
            time=now,
            ongoing=bool(self.members),
            threat=threat,
            scope="device",
            subject=subject,
            devices=tuple(self.drains),
            start=self.start,
            severity=_severity(usual_days / days),
            score=min(max(drain.score, 0.0), 1.0),
            evidence=evidence,
            chart=chart,
            details={
                "victims": [subject],  # the others may be its relays, or the attacker
                "extra_mw": {name: round(d.extra_mw, 3) for name, d in self.drains.items()},
                "extra_mj": round(extra_mj, 1),
                "battery_days": round(days, 1),
                "usual_battery_days": round(usual_days, 1),
            },
        )

    def _others(self, subject: str, extra_mj: float) -> str:
        others = [name for name in self.drains if name != subject]
        if not others:
            return ""
        unnamed = len(others) - _MOTES_NAMED
        names = ", ".join(others[:_MOTES_NAMED]) + (f" and {unnamed} more" if unnamed > 0 else "")
        return f"Also drained: {names}; {extra_mj:,.0f} mJ lost in all. "


def _severity(drain: float) -> Severity:
    return "high" if drain >= _HIGH_DRAIN else "medium" if drain >= _MEDIUM_DRAIN else "low"
