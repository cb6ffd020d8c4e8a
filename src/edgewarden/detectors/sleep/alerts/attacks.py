"""Attacks: which suspects are one attack's victims, and which motes only carry it."""

from typing import Any

import msgspec
import numpy as np

from edgewarden.detectors.sleep.records import BARRAGE, UDP_FLOOD, WORMHOLE
from edgewarden.detectors.sleep.stream.evidence import LISTEN, OPENS, OPENS_ANOTHER, POWER, TRANSMIT
from edgewarden.detectors.sleep.stream.features import FEWEST_PEERS
from edgewarden.detectors.sleep.stream.motes import Motes
from edgewarden.detectors.sleep.stream.reports import IP_FORWARDED, UDP_RX, UDP_TX

# Motes whose trouble began this close to an attack's are in it, whatever they look like.
_SAME_ONSET_S = 240.0
_SOONEST_REVIEW_S, _LATEST_REVIEW_S = 30.0, 900.0  # in between, when its age has doubled
_ANNOUNCED_SINGLY = 20  # victims; more than that wait for a review, or the cost is n^2
_CARRIED_SHARE = 0.6  # of what a victim gets, that passes through a relay or leaves the source
_HEARD_SHARE = 0.8  # of its extra listening, the least that whoever sends to it must spend
_CLEAR_SHARE, _DOUBTFUL_SHARE = 0.65, 0.5  # of the surest victim's votes
# Without packet counts: a mote that overhears a flood listens less than its victim, and one that
# passes on both the requests and the replies of a barrage sends twice as much.
_OVERHEARD_SHARE, _RELAY_FACTOR = 0.75, 1.6
_SURGE_FACTOR, _BEYOND_A_SURGE = 1.5, 2.0
_LOADED = 5.0  # times what a quiet mote transmits


class Drain(msgspec.Struct, frozen=True):
    """One mote while there was evidence against it. Meters are mW, transmit and listen duty."""

    seconds: float
    meters: list[float]
    usual: list[float]
    usual_is_own: bool  # if not, the mote was never seen at rest and other motes stand in
    votes_s: list[float]
    score: float
    rates: list[float] = []  # of its packets, a second; below 0 if not counted

    @property
    def extra_mw(self) -> float:
        return self.extra(POWER)

    @property
    def counts_udp(self) -> bool:
        return bool(self.rates) and self.rates[UDP_RX] >= 0

    def extra(self, meter: int) -> float:
        return max(self.meters[meter] - self.usual[meter], 0.0)

    def after(self, earlier: "Drain") -> "Drain":
        """This and the same mote's earlier spell under suspicion, as one."""
        seconds = self.seconds + earlier.seconds
        meters = [
            (now * self.seconds + then * earlier.seconds) / seconds
            for now, then in zip(self.meters, earlier.meters, strict=True)
        ]
        votes_s = [now + then for now, then in zip(self.votes_s, earlier.votes_s, strict=True)]
        usual, is_own = earlier.usual, earlier.usual_is_own
        return Drain(seconds, meters, usual, is_own, votes_s, self.score, self.rates)


class AttackGroup(msgspec.Struct):
    name: str
    threat: int
    start: float
    raised: float
    review: float  # when its figures are next brought up to date
    members: list[str] = []  # the motes still under suspicion
    drains: dict[str, Drain] = {}  # of every mote that has been
    earlier: dict[str, Drain] = {}  # of those that were cleared and came back
    carriers: dict[str, str] = {}  # "attacker" or "relay", for motes that are no victims

    def updated(self, motes: Motes) -> "AttackGroup":
        """A copy with its members' figures as they are now, and the threat that they vote for."""
        usual, is_own = motes.references()
        drains = dict(self.drains)
        for name in self.members:
            mote, slot = motes[name], motes.slots[name]
            *totals, seconds = mote["drained"].tolist()
            drain = Drain(
                seconds,
                [total / seconds for total in totals],
                usual[slot].tolist(),
                bool(is_own[slot]),
                mote["votes_s"].tolist(),
                float(mote["score"]),
                mote["attacked_rates"].tolist(),
            )
            drains[name] = drain.after(self.earlier[name]) if name in self.earlier else drain
        threat = _leading_threat(np.sum([drain.votes_s for drain in drains.values()], axis=0))
        carriers = _carriers(motes, self.members, threat, usual) | self.carriers
        carriers = {name: role for name, role in carriers.items() if name not in drains}
        return msgspec.structs.replace(self, drains=drains, threat=threat, carriers=carriers)

    def drop(self, name: str) -> None:
        """Leave a retired mote out of later verdicts, unless it is all that they are about."""
        self.carriers.pop(name, None)
        if self.members:
            self.drains.pop(name, None)
            self.earlier.pop(name, None)

    def victims(self) -> list[str]:
        """Those of its motes that plainly show this attack, the worst drained first."""
        shares = self._vote_shares()
        clear = {name: self.drains[name] for name in shares if shares[name] >= _CLEAR_SHARE}
        surest = self.drains[max(shares, key=lambda name: shares[name])]
        names = list(clear)
        if self.threat == UDP_FLOOD and not surest.counts_udp:
            least = _OVERHEARD_SHARE * surest.extra(LISTEN)
            names = [name for name in clear if clear[name].extra(LISTEN) >= least]
        elif self.threat == BARRAGE and not surest.counts_udp:
            most = _RELAY_FACTOR * min(drain.extra(TRANSMIT) for drain in clear.values())
            names = [name for name in clear if clear[name].extra(TRANSMIT) <= most]
        return sorted(names, key=lambda name: -clear[name].extra_mw)

    def roles(self) -> dict[str, str]:
        """The carriers, with any of its own motes that is in doubt and far outsends the victims."""
        most = _RELAY_FACTOR * max(self.drains[name].extra(TRANSMIT) for name in self.victims())
        shares = self._vote_shares()
        senders = [
            name
            for name, drain in self.drains.items()
            if shares[name] < _DOUBTFUL_SHARE
            and not drain.counts_udp
            and drain.extra(TRANSMIT) > max(most, drain.extra(LISTEN))
        ]
        if self.threat == WORMHOLE or not senders:
            return self.carriers
        return _uncounted_roles([*self.carriers, *senders], self.threat)

    def _vote_shares(self) -> dict[str, float]:
        """Each mote's votes for this attack, as a share of the most that any has."""
        votes_s = {name: drain.votes_s[self.threat] for name, drain in self.drains.items()}
        most_s = max(votes_s.values())
        return {name: own_s / most_s if most_s else 1.0 for name, own_s in votes_s.items()}


class Attacks:
    """The open attacks. Each method returns those that have news to tell at once."""

    def __init__(self, motes: Motes, groups: list[AttackGroup]) -> None:
        self._motes, self.groups = motes, groups

    def place(self, name: str, now: float) -> list[AttackGroup]:
        """Put a suspect into the attack that explains it, or open one if there is enough."""
        motes = self._motes
        # An attack whose victims have all gone quiet stays open, but must not hide a new one.
        heard = [g for g in self.groups if not all(motes[m]["silent"] for m in g.members)]
        for group in heard:
            if self._explains(group, name):
                return self._join(group, [name], now)
        if _only_relays(motes, name, heard):
            motes[name]["stage"] = OPENS_ANOTHER  # so it stays excused until it looks normal
            return []
        if motes[name]["stage"] < (OPENS_ANOTHER if heard else OPENS):
            return []
        start = min(max(float(motes[name]["onset"]), 0.0), now)
        threat = _leading_threat(motes[name]["votes_s"])
        self.groups.append(group := AttackGroup(f"{name}@{now:.3f}", threat, start, now, now))
        records = motes.records
        waiting = motes.where((records["stage"] > 0) & ~records["alerting"] & ~records["silent"])
        self._join(group, [other for other in waiting if self._explains(group, other)], now)
        return [group]

    def clear(self, name: str) -> list[AttackGroup]:
        """The mote looks normal again. Its attack has news if it was the last victim."""
        group = next(group for group in self.groups if name in group.members)
        self._update(group)
        group.members.remove(name)
        mote = self._motes[name]
        mote["alerting"] = mote["stage"] = mote["evidence_s"] = mote["metered"] = 0
        return [] if group.members else [group]

    def review(self, group: AttackGroup, now: float) -> None:
        """Bring its figures up to date, and drop it if it has ended."""
        self._update(group)
        group.review = now + min(max(now - group.raised, _SOONEST_REVIEW_S), _LATEST_REVIEW_S)
        self.groups = [other for other in self.groups if other.members or other is not group]

    def _update(self, group: AttackGroup) -> None:
        new = group.updated(self._motes)
        group.drains, group.threat, group.carriers = new.drains, new.threat, new.carriers

    def _explains(self, group: AttackGroup, name: str) -> bool:
        mote = self._motes[name]
        began_with_it = abs(mote["onset"] - group.start) <= _SAME_ONSET_S + mote["period_s"]
        return bool(
            name in group.drains
            or _leading_threat(mote["votes_s"]) == group.threat
            or (began_with_it and mote["stage"] >= OPENS)
        )

    def _join(self, group: AttackGroup, names: list[str], now: float) -> list[AttackGroup]:
        is_news = any(name not in group.drains for name in names)
        group.earlier |= {name: group.drains[name] for name in names if name in group.drains}
        group.members += names
        for name in names:
            self._motes[name]["alerting"] = True
        if is_news and len(group.members) > _ANNOUNCED_SINGLY:
            group.review = min(group.review, now + _SOONEST_REVIEW_S)
            return []
        return [group] if is_news else []


def _only_relays(motes: Motes, name: str, attacks: list[AttackGroup]) -> bool:
    """With no packet counts, a relay of an earlier attack or of a surge can pass for a victim."""
    mote = motes[name]
    if mote["rates"][UDP_RX] >= 0:
        return False
    earlier = (group for group in attacks if mote["onset"] - group.start > _SAME_ONSET_S)
    return any(name in group.carriers for group in earlier) or (
        _leading_threat(mote["votes_s"]) == BARRAGE and _is_in_surge(motes, name)
    )


def _is_in_surge(motes: Motes, name: str) -> bool:
    """Whether most motes send much more than usual, and this one is not far beyond them."""
    records = motes.records
    known = records["usual"][:, TRANSMIT] > 0
    if not known[motes.slots[name]] or known.sum() < FEWEST_PEERS:
        return False
    factors = records["recent"][:, TRANSMIT] / np.where(known, records["usual"][:, TRANSMIT], 1)
    most, typical = np.quantile(factors[known], [0.25, 0.5])
    return bool(most >= _SURGE_FACTOR and factors[motes.slots[name]] <= _BEYOND_A_SURGE * typical)


def _leading_threat(votes_s: Any) -> int:
    return 1 + int(np.argmax(votes_s[1:]))


def _carriers(motes: Motes, victims: list[str], threat: int, usual: Any) -> dict[str, str]:
    """The other motes that send or pass on the attack's packets, as far as they can be told."""
    records, slots = motes.records, [motes.slots[name] for name in victims]
    if threat == WORMHOLE or not victims:
        return {}
    others = (records["seen_s"] > 0) & ~records["alerting"] & ~records["silent"]
    rates, received = records["rates"], records["attacked_rates"][slots, UDP_RX].min()
    if received > 0:
        sources = others & (rates[:, UDP_TX] >= _CARRIED_SHARE * received)
        relays = others & (rates[:, IP_FORWARDED] >= _CARRIED_SHARE * received)
        roles = dict.fromkeys(motes.where(relays), "relay")
        return roles | dict.fromkeys(motes.where(sources), "attacker")
    sent = records["recent"][:, TRANSMIT]
    typical = np.quantile(usual[records["seen_s"] > 0, TRANSMIT], 0.25)
    more = np.where(others & (sent > _LOADED * typical), sent - typical, 0)
    drained = records["drained"][slots]
    heard = (drained[:, LISTEN] / drained[:, -1] - usual[slots, LISTEN]).max()
    least = max(_CARRIED_SHARE * sent[slots].min(), _HEARD_SHARE * heard, more.max() / 4)
    return _uncounted_roles(motes.where(more > least), threat)


def _uncounted_roles(senders: list[str], threat: int) -> dict[str, str]:
    """A flood's source and its relays send alike, so it can be told only if it has none."""
    is_source = threat == UDP_FLOOD and len(senders) == 1
    return dict.fromkeys(senders, "attacker" if is_source else "relay")
