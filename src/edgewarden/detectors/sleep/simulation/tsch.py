"""Attacks, and harmless upsets that resemble them, laid over the reports of a real TSCH network.

A frame's costs, and how a mote loses its parent, were read off Contiki-NG in COOJA. The collisions
and changes of route that a flood or barrage causes are not modelled.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.stream.reports import (
    COUNTS,
    ICMP_RX,
    IP_FORWARDED,
    LINK_ACKED,
    LINK_RX,
    LINK_TX,
    RPL_PARENT,
    STEPS_PER_S,
    UDP_RX,
    UDP_TX,
    Reports,
)

Interval = tuple[float, float]
Shares = NDArray[np.float64]  # of each report
_MOST_ATTEMPTS = 8
_HALF_GUARD_S = 1.1e-3  # an idle slot listens for the whole guard time, and a used one for half
_SCANNING_DUTY = 0.2
_SHARED_SLOTS_DUTY = 0.028  # from here the schedule is taken for one in which motes overhear
_MOST_FRAMES_HZ = 8.0
_DIS_S, _DIS_GAP_S = 0.77e-3, 30.0  # RPL's call for a parent, which is all that an orphan sends
_CHILD_SHARE = 0.2  # of a victim's losses of its parent, that orphan another mote too
_RATES_HZ = {"udp_flood": (0.5, 8.0), "barrage": (0.2, 2.0)}  # at each victim
# A quiet ContikiMAC mote transmits over 0.1% of the time, and listens under 1%.
_MOST_QUIET_TRANSMIT, _LEAST_LISTEN = 0.0008, 0.01


def is_tsch(reports: Reports) -> bool:
    """Only Contiki-NG counts packets, and TSCH is its only MAC that sleeps."""
    if (reports["packets"][:, LINK_TX] >= 0).any():
        return True
    ticks = reports["cpu"] + reports["lpm"]
    elapsed, sent = (np.bincount(reports["mote"], each) for each in (ticks, reports["transmit"]))
    quiet = np.quantile(sent[elapsed > 0] / elapsed[elapsed > 0], 0.25)
    listen = np.median(reports["listen"] / ticks)
    return bool(quiet < _MOST_QUIET_TRANSMIT and listen > _LEAST_LISTEN)


class Overlay:
    """Changes a copy of a run's reports. `sink` is the mote that has no parent, or the first."""

    def __init__(self, reports: Reports, rng: np.random.Generator) -> None:
        self.reports, self._rng = reports.copy(), rng
        self._mote, self._motes = reports["mote"], int(reports["mote"].max()) + 1
        self._period_s = reports["period"] / STEPS_PER_S
        self._ticks = reports["cpu"] + reports["lpm"]
        listen = reports["listen"] / self._ticks
        self._synced = listen < _SCANNING_DUTY
        is_shared = np.median(listen) > _SHARED_SLOTS_DUTY
        self._overhears = 0.5 if is_shared else rng.uniform(0, 0.06)
        self._frame_s, self._ack_s = rng.uniform(2e-3, 3.4e-3), rng.uniform(0.45e-3, 0.7e-3)
        # An attempt waits for its ACK, but in a shared slot takes the place of listening.
        self._listen_per_attempt_s = rng.uniform(0.3e-3, 0.8e-3) - 2 * _HALF_GUARD_S * is_shared
        self._etx = 1 + rng.uniform(0.05, 0.7) * rng.uniform(0.3, 1.7, self._motes)
        self.sink = int(np.bincount(self._mote, reports["packets"][:, RPL_PARENT] == 0).argmax())
        self.others = rng.permutation(np.delete(np.arange(self._motes), self.sink)).tolist()
        # The log does not give the tree, but the motes that send most are those nearest its root.
        load = np.bincount(self._mote, reports["transmit"]) * rng.lognormal(0, 0.3, self._motes)
        self._paths, width = {self.sink: [self.sink]}, rng.integers(2, 9)
        for mote in sorted(self.others, key=lambda mote: -load[mote]):
            latest = list(self._paths.values())[-width:]
            self._paths[mote] = [*latest[rng.integers(len(latest))], mote]

    def attack(self, threat: str, victims: Sequence[int], span: Interval, strength: float) -> None:
        """`strength` runs from 0, barely there, to 1."""
        if threat == "wormhole":
            self._withhold_acks(victims, span, min(0.68 + 0.5 * strength**1.5, 1.0))
            return
        rng, (slowest, fastest) = self._rng, _RATES_HZ[threat]
        rate_hz = min(slowest * (fastest / slowest) ** strength, _MOST_FRAMES_HZ / len(victims))
        rest = [mote for mote in self.others if mote not in victims]
        is_routed = threat == "barrage" or not rest or rng.random() < 0.65
        traffic = np.zeros((self._motes, COUNTS))
        for victim in victims:
            senders = (self._paths[victim][:-1] or [victim]) if is_routed else rest[-1:]
            _route(traffic, [*senders, victim], rate_hz, is_answered=threat == "barrage")
        self._carry(traffic, self._during(span), rate_hz)

    def surge(self, span: Interval, rate_hz: float, is_polled: bool) -> None:
        """The motes together send the sink this much more, unasked or in answer to it."""
        traffic = np.zeros((self._motes, COUNTS))
        for mote in self.others:
            share = (1 if is_polled else self._rng.lognormal(0, 0.3)) / self._motes
            _route(traffic, self._paths[mote][::-1], share * rate_hz, is_answered=is_polled)
        self._carry(traffic, self._during(span), 3 * rate_hz / self._motes)

    def lose_frames(self, span: Interval, retries: float) -> None:
        """Bad links or an interferer: each mote's frames need up to this many more attempts."""
        rng, reports = self._rng, self.reports
        frames = 0.6 * reports["transmit"] / self._ticks * self._period_s / self._frame_s
        counts = np.zeros((len(reports), COUNTS))
        again = retries * rng.random(self._motes)[self._mote] * self._during(span)
        attempts = counts[:, LINK_TX] = rng.poisson(rng.gamma(frames, again))
        self._add(attempts * self._frame_s, attempts * self._listen_per_attempt_s, counts)

    def interfere(self, span: Interval) -> None:
        """Another network keeps some motes listening in idle slots, and may cut them off."""
        rng = self._rng
        near = rng.random(self._motes) < rng.uniform(0.2, 0.9)
        share = (near * rng.uniform(0.03, 0.35) * rng.uniform(0.5, 1, self._motes))[self._mote]
        listen_s = self.reports["listen"] / self._ticks * self._period_s * self._synced
        extra_s = listen_s * share * self._during(span) * rng.gamma(20, 1 / 20, len(share))
        self._add(0 * extra_s, extra_s, np.zeros((len(share), COUNTS)))
        self.lose_frames(span, rng.uniform(0.5, 3))
        if rng.random() < 0.5:
            self.collapse(span[0] + rng.uniform(0, 60))

    def collapse(self, start_s: float) -> None:
        """RPL's repairs spread through a part of the network, which then loses its routes."""
        rng = self._rng
        rate_hz, end_s = rng.uniform(0.7, 4), start_s + rng.uniform(50, 130)
        motes = rng.permutation(self.others)[: round(rng.uniform(0.3, 1) * len(self.others))]
        traffic = np.zeros((self._motes, COUNTS))
        traffic[motes, LINK_ACKED] = rate_hz * rng.uniform(0.1, 1, len(motes))
        traffic[self.sink, LINK_ACKED] = rate_hz * rng.uniform(0, 0.4)
        traffic[:, LINK_RX] = traffic[:, ICMP_RX] = traffic[:, LINK_ACKED]
        traffic[:, IP_FORWARDED] = traffic[:, LINK_ACKED] * rng.random()
        growth = ((self.reports["time"] - start_s) / (end_s - start_s)).clip(0.1, 0.6) / 0.6
        bursts = rng.gamma(self._period_s / 3, 3 / self._period_s)
        self._carry(traffic, self._during((start_s, end_s)) * growth**2 * bursts, rate_hz)
        for mote in motes[: round(rng.uniform(0.3, 1.3) * len(motes)) * (rng.random() < 0.7)]:
            self.orphan(mote, end_s + rng.uniform(-30, 20))

    def orphan(self, mote: int, at_s: float) -> float:
        """The mote loses its parent, and in a while the schedule. Returns when it is back."""
        rng = self._rng
        lost_s = at_s + (rng.uniform(85, 140) if rng.random() < 0.75 else rng.uniform(30, 600))
        back_s = lost_s + rng.exponential(25) * (rng.random() < 0.85)
        self._drop_out(mote, (at_s, lost_s, back_s), hears=True)
        self._set_orphaned(mote, (at_s, back_s))
        return back_s

    def isolate(self, mote: int, span: Interval, reboots: bool) -> None:
        """The mote is out of range: it retries in vain, then scans. After a boot it only scans."""
        rng = self._rng
        lost_s = span[0] + rng.uniform(60, 125) * (not reboots)
        orphaned_s = max(lost_s - rng.uniform(0, 35), span[0])
        back_s = span[1] + rng.exponential(25)
        self._retry(mote, (span[0], orphaned_s), 0, hears=False)
        self._drop_out(mote, (orphaned_s, lost_s, back_s), hears=False)
        self._set_orphaned(mote, (rng.uniform(span[0] + 30, lost_s + 30), back_s))

    def _withhold_acks(self, victims: Sequence[int], span: Interval, withheld: float) -> None:
        """A victim retries until it gives its parent up, loses the schedule, and joins again."""
        rng = self._rng
        success = (1 - withheld) * rng.uniform(0.8, 1)
        for victim in victims:
            now_s, busier = span[0], 1.0
            while now_s < span[1]:
                patience_s = 20 + rng.exponential(35 + 5_000 * success**2) / busier
                end_s = min(now_s + patience_s, span[1])
                self._retry(victim, (now_s, end_s), success, busier=busier)
                if end_s < span[1] and rng.random() < _CHILD_SHARE:
                    self.orphan(rng.choice(self.others), end_s + rng.uniform(0, 40))
                now_s = self.orphan(victim, end_s) if end_s < span[1] else end_s
                busier = rng.uniform(1, 3)  # a mote that has just joined has much to say
        # Its changes of rank and calls for a parent make its neighbours advertise theirs.
        traffic = np.zeros((self._motes, COUNTS))
        near = rng.random(self._motes) < rng.uniform(2, 8) / self._motes
        traffic[near, LINK_ACKED] = rng.uniform(0, 0.15) * rng.uniform(0.3, 1, near.sum())
        traffic[victims] = 0
        traffic[:, LINK_RX] = traffic[:, ICMP_RX] = traffic[:, LINK_ACKED]
        self._carry(traffic, self._during((span[0] + 30, span[1])), 0.01)

    def _retry(
        self, mote: int, span: Interval, success: float, hears: bool = True, busier: float = 1
    ) -> None:
        """Its packets, and RPL's probes of other parents, each take many attempts."""
        rng, reports, period_s = self._rng, self.reports, self._period_s
        share = self._during(span) * (self._mote == mote) * self._synced
        sent_s = reports["transmit"] / self._ticks * period_s
        own_hz = min(0.5 * (sent_s / period_s)[self._mote == mote].mean() / self._frame_s, 0.2)
        rate_hz = (own_hz + rng.uniform(0.01, 0.06)) * busier
        packets = waiting = rng.poisson(rng.gamma(4, share * period_s * rate_hz / 4))
        attempts = np.zeros(len(reports))
        for _ in range(_MOST_ATTEMPTS):
            attempts, waiting = attempts + waiting, rng.binomial(waiting, 1 - success)
        control = rng.poisson(share * period_s * rng.uniform(0.5, 6) / 60 * busier * hears)
        replaced = np.round(reports["packets"] * share[:, None])
        counts = -replaced * (not hears)
        counts[:, LINK_TX] = attempts - replaced[:, LINK_TX]
        counts[:, LINK_ACKED] = packets - waiting - replaced[:, LINK_ACKED]
        counts[:, UDP_TX] = 0
        counts[:, [LINK_RX, ICMP_RX]] += control[:, None]
        transmit_s = attempts * self._frame_s + control * self._ack_s - 0.6 * share * sent_s
        listen_s = attempts * self._listen_per_attempt_s + control * _HALF_GUARD_S
        self._add(0.85 * transmit_s, listen_s, counts)

    def _drop_out(self, mote: int, times: tuple[float, float, float], hears: bool) -> None:
        """From the first time it only calls for a parent. From the second it scans."""
        rng, reports, own = self._rng, self.reports, self._mote == mote
        gone, scanning = (self._during((start, times[2])) * own for start in times[:2])
        waiting_s = (gone - scanning).clip(min=0) * self._period_s * self._synced
        reports["transmit"] = reports["transmit"] * (1 - gone)
        counts = -np.round(reports["packets"] * gone[:, None])
        advertised = rng.poisson(waiting_s * rng.uniform(3, 20) / 60 * hears)
        counts[:, [LINK_RX, ICMP_RX]] += advertised[:, None]
        calls = np.diff(np.floor(waiting_s.cumsum() / _DIS_GAP_S + rng.random()), prepend=0)
        idle = np.quantile((reports["listen"] / self._ticks)[own], 0.2) * self._ticks
        reports["listen"] = reports["listen"] + (idle - reports["listen"]) * gone * self._synced
        self._add(calls * _DIS_S, advertised * _HALF_GUARD_S, counts)
        reports["listen"] = reports["listen"] + (self._ticks - reports["listen"]) * scanning

    def _set_orphaned(self, mote: int, span: Interval) -> None:
        times, parents = self.reports["time"], self.reports["packets"][:, RPL_PARENT]
        parents[(self._mote == mote) & (span[0] < times) & (times < span[1]) & (parents > 0)] = 0

    def _carry(self, traffic: NDArray[np.float64], shares: Shares, rate_hz: float) -> None:
        """`traffic` is each mote's packets a second, whose timers fire at about `rate_hz`."""
        rng, size = self._rng, len(shares)
        jitter = rng.normal(1, 0.4 / np.sqrt(np.maximum(rate_hz * self._period_s, 0.5))).clip(min=0)
        seconds = shares * self._synced * self._period_s * jitter
        counts = np.floor(traffic[self._mote] * seconds[:, None] + rng.random((size, 1)))
        sent, received = counts[:, LINK_ACKED], counts[:, LINK_RX]
        attempts = counts[:, LINK_TX] = sent + rng.poisson(sent * (self._etx[self._mote] - 1))
        in_range = rng.random(self._motes) * (rng.random(self._motes) < 0.6) * self._overhears
        on_air_hz = (traffic[:, LINK_ACKED] * self._etx).sum()
        overheard = np.minimum(on_air_hz * in_range, _MOST_FRAMES_HZ)[self._mote] * seconds
        self._add(
            attempts * self._frame_s + received * self._ack_s,
            attempts * self._listen_per_attempt_s
            + (received + overheard) * (self._frame_s - _HALF_GUARD_S),
            counts,
        )

    def _add(self, transmit_s: Shares, listen_s: Shares, counts: NDArray[np.float64]) -> None:
        reports, tick_hz = self.reports, self._ticks / self._period_s
        reports["transmit"] = np.maximum(reports["transmit"] + transmit_s * tick_hz, 0)
        reports["listen"] = np.minimum(reports["listen"] + listen_s * tick_hz, self._ticks)
        busy = np.minimum((transmit_s + listen_s).clip(min=0) * tick_hz, reports["lpm"]).astype(int)
        reports["cpu"], reports["lpm"] = reports["cpu"] + busy, reports["lpm"] - busy
        packets = reports["packets"][:, :RPL_PARENT]
        packets[:] = np.where(packets < 0, packets, (packets + counts[:, :RPL_PARENT]).clip(min=0))

    def _during(self, span: Interval) -> Shares:
        ends = self.reports["time"]
        inside_s = np.minimum(ends, span[1]) - np.maximum(ends - self._period_s, span[0])
        return np.asarray((inside_s / self._period_s).clip(0, 1))


def _route(
    traffic: NDArray[np.float64], path: list[int], rate_hz: float, is_answered: bool
) -> None:
    for motes in (path, path[::-1])[: 1 + is_answered]:
        traffic[motes[:-1], LINK_ACKED] += rate_hz
        traffic[motes[1:], LINK_RX] += rate_hz
        traffic[motes[1:-1], IP_FORWARDED] += rate_hz
        traffic[motes[0], UDP_TX] += rate_hz
        traffic[motes[-1], UDP_RX] += rate_hz
