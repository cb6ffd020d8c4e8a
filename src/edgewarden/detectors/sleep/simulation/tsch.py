"""Attacks, and harmless upsets that resemble them, laid over the reports of a real TSCH network.

A frame's costs were read off Contiki-NG in COOJA. The network's own reaction to an attack, such
as collisions and changes of parent, is not modelled.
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
        self._overhears = 0.5 if np.median(listen) > _SHARED_SLOTS_DUTY else rng.uniform(0, 0.06)
        self._frame_s, self._ack_s = rng.uniform(2e-3, 3.4e-3), rng.uniform(0.45e-3, 0.7e-3)
        self._ack_wait_s = rng.uniform(0.3e-3, 0.8e-3)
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
            self._withhold_acks(victims, span, min(0.66 + 0.45 * strength**1.5, 1.0))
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
        self._add(attempts * self._frame_s, attempts * self._ack_wait_s, counts)

    def loop(self, span: Interval) -> None:
        """A few motes pass the same packets round, until RPL notices."""
        rng, traffic = self._rng, np.zeros((self._motes, COUNTS))
        rate_hz = rng.uniform(0.3, 2.2) ** 2
        for mote in rng.permutation(self.others)[: rng.integers(2, 6)]:
            traffic[mote, [LINK_ACKED, LINK_RX, IP_FORWARDED]] = rate_hz * rng.uniform(0.3, 1)
        self._carry(traffic, self._during(span), rate_hz)

    def collapse(self, start_s: float) -> None:
        """RPL's repairs congest a part of the network, which then loses its routes."""
        rng, traffic = self._rng, np.zeros((self._motes, COUNTS))
        rate_hz, end_s = rng.uniform(0.5, 3), start_s + rng.uniform(50, 200)
        motes = rng.permutation(self.others)[: round(rng.uniform(0.3, 1) * len(self.others))]
        for mote in motes:
            traffic[mote, [LINK_ACKED, LINK_RX, ICMP_RX]] = rate_hz * rng.uniform(0.1, 1)
        self._carry(traffic, self._during((start_s, end_s)), rate_hz)
        for mote in motes[: rng.integers(len(motes) + 1)]:
            self.lose_parent(mote, end_s + rng.uniform(-40, 20))

    def lose_parent(self, mote: int, at_s: float) -> None:
        """A bad spell costs the mote its parent. It waits for another, and then rejoins."""
        rng = self._rng
        orphaned_s = at_s + rng.uniform(20, 70)
        lost_s = orphaned_s + rng.uniform(60, 200)
        self._drop_out(mote, (at_s, orphaned_s, lost_s, lost_s + rng.exponential(25)), 0.15)

    def isolate(self, mote: int, span: Interval, reboots: bool) -> None:
        """The mote is out of range: it retries in vain, then scans. After a boot it only scans."""
        lost_s = span[0] + self._rng.uniform(25, 90) * (not reboots)
        self._drop_out(mote, (span[0], lost_s, lost_s, span[1] + self._rng.exponential(30)), 0)

    def _drop_out(self, mote: int, times: tuple[float, ...], success: float) -> None:
        """The mote retries, falls quiet, scans and is back, each from one of these times."""
        rng, reports, own = self._rng, self.reports, self._mote == mote
        start, quiet, lost, back = times
        gone, scanning = self._during((start, back)) * own, self._during((lost, back)) * own
        trying_s = self._during((start, quiet)) * own * self._period_s
        attempts = _MOST_ATTEMPTS * rng.poisson(trying_s * rng.uniform(2, 10) / 60)
        reports["transmit"] = reports["transmit"] * (1 - gone)
        counts = -np.round(reports["packets"] * gone[:, None])
        counts[:, LINK_TX] += attempts
        counts[:, LINK_ACKED] += rng.binomial(attempts, success)
        # While it keeps the schedule, it still hears RPL's probes and acknowledges them.
        control = rng.poisson((gone - scanning).clip(min=0) * self._period_s * success / 2)
        counts[:, [LINK_RX, ICMP_RX]] += control[:, None]
        transmit_s = attempts * self._frame_s + control * self._ack_s
        self._add(transmit_s, attempts * self._ack_wait_s + control * _HALF_GUARD_S, counts)
        self._scan(scanning, own & (reports["time"] > quiet - 15) & (reports["time"] < back + 20))

    def _withhold_acks(self, victims: Sequence[int], span: Interval, withheld: float) -> None:
        """A victim retries until it gives its parent up, and may then lose the schedule too."""
        rng, reports, period_s = self._rng, self.reports, self._period_s
        success = (1 - withheld) * rng.uniform(0.75, 1)
        orphaned, scanning = np.zeros(len(reports), bool), np.zeros(len(reports))
        for victim in victims:
            own, now = self._mote == victim, span[0]
            while (now := now + 30 + rng.exponential(60 + 1_500 * success**1.5)) < span[1]:
                lost = now + rng.exponential(110)
                back = lost + rng.exponential(35) * (rng.random() < 0.3 + 0.6 * withheld**4)
                back = min(back, span[1])
                orphaned |= own & (reports["time"] > now) & (reports["time"] < back)
                scanning += own * self._during((lost, back))
                now = max(now, back)
        share = self._during(span) * np.isin(self._mote, victims) * self._synced
        active_s = share * (1 - scanning) * period_s
        sent_s = reports["transmit"] / self._ticks * period_s
        own_hz = np.minimum(0.6 * sent_s / self._frame_s / period_s, 0.13) + rng.uniform(3, 6) / 60
        packets = waiting = rng.poisson(
            active_s * np.where(orphaned, rng.uniform(0.2, 2) / 60, own_hz)
        )
        attempts = np.zeros(len(reports))
        for _ in range(_MOST_ATTEMPTS):
            attempts, waiting = attempts + waiting, rng.binomial(waiting, 1 - success)
        control = rng.poisson(active_s * rng.uniform(2, 8) / 60)
        replaced = np.round(reports["packets"] * share[:, None])
        counts = np.zeros_like(replaced)
        counts[:, LINK_TX] = attempts - replaced[:, LINK_TX]
        counts[:, LINK_ACKED] = packets - waiting - replaced[:, LINK_ACKED]
        counts[:, IP_FORWARDED] = -np.round(0.8 * replaced[:, IP_FORWARDED])
        counts[:, LINK_RX], counts[:, ICMP_RX] = control + counts[:, IP_FORWARDED], control
        counts[:, UDP_RX : UDP_TX + 1] = -replaced[:, UDP_RX : UDP_TX + 1] * orphaned[:, None]
        transmit_s = 0.85 * attempts * self._frame_s + control * self._ack_s - 0.8 * share * sent_s
        self._add(transmit_s, attempts * self._ack_wait_s + control * _HALF_GUARD_S, counts)
        self._scan(scanning, orphaned)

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
            attempts * self._ack_wait_s + (received + overheard) * (self._frame_s - _HALF_GUARD_S),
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

    def _scan(self, shares: Shares, orphaned: NDArray[np.bool_]) -> None:
        reports = self.reports
        reports["listen"] = reports["listen"] + (self._ticks - reports["listen"]) * shares
        parents = reports["packets"][:, RPL_PARENT]
        parents[orphaned & (parents > 0)] = 0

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
