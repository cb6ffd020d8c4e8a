"""An energy model of duty-cycled motes: ContikiMAC at 8 Hz under an RPL tree.

It counts the frames that each mote sends, receives and overhears, and charges ticks for each.
The charges were read off Sky motes in COOJA. There are no queues and no packet timing.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.logs import SKY_TICK_HZ
from edgewarden.detectors.sleep.records import STATES

COUNTERS = (*STATES, "idle_listen")
SINK = 0

_RANGE_M, _INTERFERENCE_M = 50.0, 100.0
_MOST_ATTEMPTS = 5
_BACKOFF_S = 1.0  # so some retries fall into the next report
_WAKEUPS_HZ = 8
# Ticks. A sender repeats its frame until the receiver wakes and acknowledges it, which is at
# worst a whole wake-up interval. In between it listens and the CPU waits.
_SHORTEST_STROBE, _FULL_STROBE, _BROADCAST = 160, 3_075, 2_986
_LISTEN_PER_STROBE_TICK, _CPU_PER_STROBE_TICK = 0.36, 1.35
_CPU_PER_ATTEMPT, _CPU_PER_BROADCAST, _CPU_PER_RECEIPT, _CPU_PER_FORWARD = 450, 600, 120, 300
_LISTEN_PER_ATTEMPT, _LISTEN_PER_RECEIPT, _LISTEN_PER_OVERHEARD = 70, 195, 180
_CHANNEL_CHECK_DUTY = 1_040 / 163_840
_IDLE_CPU_DUTY, _CPU_DUTY_PER_NEIGHBOUR = 0.0178, 0.0011  # RPL's timers walk its tables
_JOIN_S = 15.0
_PROBE_GAP_S = 90.0  # RPL's link probes and route refreshes
_TRICKLE_GAP_S = (5.0, 600.0)  # RPL's broadcasts slow down from the first to the second

Counts = NDArray[np.int64]
Rates = NDArray[np.float64]


@dataclass(frozen=True)
class Attack:
    """Motes are indices into the network, where 0 is the sink."""

    threat: str
    victims: tuple[int, ...]
    attacker: int | None = SINK  # a wormhole has none
    gap_s: float = 0.5  # between the packets of a flood or barrage, over all its victims
    unacked: float = 1.0  # the share of acknowledgements that a wormhole withholds


class Network:
    """Motes that report to a sink. `run` advances them; the attributes may change in between."""

    def __init__(self, motes: int, rng: np.random.Generator, depth: float = 0.5) -> None:
        """`depth` runs from 0, close to a star, to 1, close to a chain."""
        self._rng = rng
        positions = _place(motes, depth, rng)
        distance_m = np.linalg.norm(positions[:, None] - positions, axis=2)
        others = ~np.eye(motes, dtype=bool)
        self.neighbours = (distance_m <= _RANGE_M) & others
        self._interferes = ((distance_m <= _INTERFERENCE_M) & others).astype(np.float64)
        self._overhears = np.where(self.neighbours, 1.0, 0.05 * self._interferes)
        self._overhears *= rng.uniform(0.2, 1.6, (motes, motes))
        self._hops = np.zeros(motes, np.int64)
        for _ in range(motes):
            self._hops[1:] = np.where(self.neighbours, self._hops, motes).min(axis=1)[1:] + 1
        self._parents = np.zeros(motes, np.int64)
        for mote in range(1, motes):
            self.reroute(mote)

        self.report_gap_s: Rates = 25.0 * rng.uniform(0.6, 1.4, motes)
        self.poll_gap_s = np.inf  # between the sink's ordinary requests
        self.loss: Rates = np.zeros(motes)  # the share of each mote's attempts that fail
        self.noise_hz: Rates = np.zeros(motes)  # wake-ups for other networks' traffic
        self.uptime_s: Rates = np.zeros(motes)
        tables = np.minimum(self.neighbours.sum(axis=1), 7) * rng.uniform(0.5, 1.5, motes)
        self._routing_cpu = _CPU_DUTY_PER_NEIGHBOUR * tables
        # A reply or a forwarded frame leaves just after a wake-up, so its wait hardly varies.
        self._locked_strobe = rng.uniform(_SHORTEST_STROBE, _FULL_STROBE, motes)
        self._receipt = _LISTEN_PER_RECEIPT * rng.uniform(0.85, 1.35, motes)
        self._silent_s = rng.uniform(5, 12)  # after a boot
        self._collides = rng.uniform(0, 1.2, motes) ** 2
        self._repair_gap_s = rng.uniform(25, 120, motes)

    def reroute(self, mote: int) -> None:
        """The mote picks a parent anew among its neighbours nearer the sink."""
        nearer = self.neighbours[mote] & (self._hops < self._hops[mote])
        self._parents[mote] = self._rng.choice(np.flatnonzero(nearer))

    def run(self, reports: int, period_s: float, attacks: Sequence[Attack] = ()) -> Counts:
        """The ticks of each mote in its next reports, as (reports, motes, `COUNTERS`)."""
        rng, motes = self._rng, len(self._parents)
        shape = (reports, motes)
        unacked = np.zeros(motes)
        for attack in attacks:
            if attack.threat == "wormhole":
                unacked[list(attack.victims)] = attack.unacked
        uptime_s = self.uptime_s + period_s * np.arange(reports)[:, None]
        self.uptime_s = self.uptime_s + period_s * reports
        joined = uptime_s + period_s > self._silent_s
        *counts, inbound = self._traffic(reports, period_s, attacks, unacked)
        originated, replied, forwarded, received = (count * joined for count in counts)
        packets = originated + replied + forwarded

        # A neighbour's strobes collide with ours, and its retries make that worse.
        failure = 1 - (1 - self.loss) * (1 - unacked)
        sending = packets.mean(axis=0) / (period_s * _WAKEUPS_HZ)
        for _ in range(2):
            tries = sum(failure**retry for retry in range(_MOST_ATTEMPTS))
            busy = self._interferes @ np.minimum(sending * (tries - 0.5), 0.6)
            collision = np.minimum(busy * self._collides * rng.uniform(0.3, 1, motes), 0.7)
            failure = 1 - (1 - self.loss) * (1 - unacked) * (1 - collision)
        failed, waiting = np.zeros(shape, np.int64), packets
        for _ in range(_MOST_ATTEMPTS):
            waiting = rng.binomial(waiting, failure)
            failed += waiting
        late = rng.binomial(failed[:-1], min(0.5, _BACKOFF_S / period_s))
        failed[:-1] -= late
        failed[1:] += late
        through = packets - waiting
        free = rng.binomial(through, np.maximum(originated / np.maximum(packets, 1), 0.3))
        spread = (_FULL_STROBE - _SHORTEST_STROBE) * np.sqrt(free) * (rng.random(shape) - 0.5)
        strobe = free * (_SHORTEST_STROBE + _FULL_STROBE) / 2 + spread
        strobe += (through - free) * self._locked_strobe + failed * _FULL_STROBE
        elapsed = round(period_s * SKY_TICK_HZ)
        fits = np.minimum(1, 0.4 * elapsed / np.maximum(strobe, 1))  # the rest is dropped
        strobe, attempts = strobe * fits, (through + failed) * fits

        trickle_s = np.clip(0.4 * uptime_s, *_TRICKLE_GAP_S)
        broadcasts = rng.poisson(period_s * (1 / trickle_s + unacked / self._repair_gap_s)) * joined
        received = received + (failed * unacked) @ inbound + broadcasts @ self.neighbours
        airtime = strobe / _FULL_STROBE @ self._overhears + joined * self.noise_hz * period_s
        most = period_s * _WAKEUPS_HZ
        overheard = rng.binomial(max(round(most), 1), -np.expm1(-airtime / most))

        idle = _CHANNEL_CHECK_DUTY * elapsed * rng.normal(1, 0.008, shape)
        idle += _LISTEN_PER_OVERHEARD * overheard * rng.uniform(0.7, 1.3, shape)
        transmit = strobe + _BROADCAST * broadcasts
        listen = idle + _LISTEN_PER_STROBE_TICK * strobe + _LISTEN_PER_ATTEMPT * attempts
        listen += self._receipt * received * rng.uniform(0.8, 1.2, shape)
        idle_cpu = _IDLE_CPU_DUTY + self._routing_cpu * np.minimum(uptime_s / _JOIN_S, 1)
        cpu = idle_cpu * elapsed * rng.normal(1, 0.02, shape)
        cpu += _CPU_PER_STROBE_TICK * transmit + _CPU_PER_ATTEMPT * attempts
        cpu += _CPU_PER_BROADCAST * broadcasts + _CPU_PER_RECEIPT * received
        cpu += _CPU_PER_FORWARD * forwarded + 6 * overheard
        transmit, cpu = np.minimum(transmit, 0.6 * elapsed), np.minimum(cpu, elapsed).round()
        listen = np.minimum(listen, elapsed - transmit)
        return np.stack([cpu, elapsed - cpu, transmit, listen, idle], axis=2).astype(np.int64)

    def _traffic(
        self, reports: int, period_s: float, attacks: Sequence[Attack], unacked: Rates
    ) -> tuple[Counts, Counts, Counts, Counts, Rates]:
        """Packets originated, replied, forwarded and received, and who is whose parent."""
        rng, motes = self._rng, len(self._parents)
        shape = (reports, motes)
        parent = np.eye(motes, dtype=np.int64)[self._parents]  # (child, parent)
        parent[SINK] = 0
        above, step = parent.copy(), parent  # (mote, each mote between it and the sink, or that)
        while (step := step @ parent).any():
            above += step
        relays = above.copy()
        relays[:, SINK] = 0

        def arrivals(rate_hz: Rates | float) -> Counts:
            """Timers with jitter: steadier than a Poisson process."""
            expected = np.broadcast_to(rate_hz * period_s, shape)
            steps = expected + 0.6 * np.sqrt(expected * np.minimum(expected, 1)) * (
                rng.random(shape) - 0.5
            )
            passed = np.cumsum(np.vstack([rng.random(motes), steps]), axis=0)
            return np.diff(passed.astype(np.int64), axis=0).clip(min=0)

        sensors = np.arange(motes) != SINK
        upward = arrivals(sensors / self.report_gap_s)
        # A victim that hears no acknowledgement keeps probing and repairing its route.
        local = rng.poisson(
            period_s * (sensors / _PROBE_GAP_S + 2 * unacked**2 / self._repair_gap_s), shape
        )
        requests = rng.poisson(period_s * sensors / (motes - 1) / self.poll_gap_s, shape)
        floods, direct = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        for attack in attacks:
            if attack.attacker is None or attack.threat == "wormhole":
                continue
            rate_hz = np.zeros(motes)
            rate_hz[list(attack.victims)] = min(1 / attack.gap_s, _WAKEUPS_HZ) / len(attack.victims)
            packets = arrivals(rate_hz)
            if attack.threat == "barrage":
                requests += packets
            elif attack.attacker == SINK:
                floods += packets
            else:
                direct += packets
                local[:, attack.attacker] += packets.sum(axis=1)
        originated = upward + local
        originated[:, SINK] += (requests + floods).sum(axis=1)
        forwarded = (upward + 2 * requests + floods) @ relays
        received = forwarded + requests + floods + direct
        received[:, SINK] += (upward + requests).sum(axis=1)
        received += rng.poisson(period_s / _PROBE_GAP_S * parent.sum(axis=0), shape)
        return originated, requests, forwarded, received, parent.astype(np.float64)


def _place(motes: int, depth: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Each mote within range of an earlier one: a star, a chain, or something between."""
    positions = np.zeros((motes, 2))
    spread = rng.uniform(0.3, 1) * np.pi
    for mote in range(1, motes):
        anchor = (
            rng.integers(mote // 2, mote) if rng.random() < depth else rng.integers(mote // 3 + 1)
        )
        angle = rng.uniform(-spread, spread)
        reach_m = rng.uniform(0.55, 0.9) * _RANGE_M
        positions[mote] = positions[anchor] + reach_m * np.array([np.cos(angle), np.sin(angle)])
    return positions
