"""Simulated motes: where they stand, whom they hear, and the RPL tree that joins them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.simulation.contikimac import (
    FULL_STROBE,
    LISTEN_PER_RECEIPT,
    SHORTEST_STROBE,
    WAKEUPS_HZ,
    Radios,
    spend,
)
from edgewarden.detectors.sleep.simulation.traffic import (
    ANSWERED,
    SINK,
    Counts,
    Rates,
    count_packets,
)

_RANGE_M, _INTERFERENCE_M = 50.0, 100.0
_CPU_DUTY_PER_NEIGHBOUR, _MOST_NEIGHBOURS = 0.0011, 7  # RPL's timers walk its tables


@dataclass(frozen=True)
class Attack:
    """Motes are indices into the network, where 0 is the sink."""

    threat: str
    victims: tuple[int, ...]
    attacker: int | None = SINK  # a wormhole has none
    gap_s: float = 0.5  # between the packets of a flood or barrage, over all its victims
    unacked: float = 1.0  # the share of acknowledgements that a wormhole withholds


class Mesh:
    """Motes that report to a sink. `run` advances them; the attributes may change in between."""

    def __init__(self, motes: int, rng: np.random.Generator, depth: float = 0.5) -> None:
        """`depth` runs from 0, close to a star, to 1, close to a chain."""
        self._rng = rng
        positions = _place(motes, depth, rng)
        distance_m = np.linalg.norm(positions[:, None] - positions, axis=2)
        others = ~np.eye(motes, dtype=bool)
        self.neighbours = (distance_m <= _RANGE_M) & others
        interferes = ((distance_m <= _INTERFERENCE_M) & others).astype(np.float64)
        overhears = np.where(self.neighbours, 1.0, 0.05 * interferes)
        overhears *= rng.uniform(0.2, 1.6, (motes, motes))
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
        tables = np.minimum(self.neighbours.sum(axis=1), _MOST_NEIGHBOURS)
        self._radios = Radios(
            self.neighbours.astype(np.float64),
            interferes,
            overhears,
            routing_cpu=_CPU_DUTY_PER_NEIGHBOUR * tables * rng.uniform(0.5, 1.5, motes),
            locked_strobe=rng.uniform(SHORTEST_STROBE, FULL_STROBE, motes),
            receipt=LISTEN_PER_RECEIPT * rng.uniform(0.85, 1.35, motes),
            silent_s=rng.uniform(5, 12),
            collides=rng.uniform(0, 1.2, motes) ** 2,
            repair_gap_s=rng.uniform(25, 120, motes),
        )

    def reroute(self, mote: int) -> None:
        """The mote picks a parent anew among its neighbours nearer the sink."""
        (nearer,) = (self.neighbours[mote] & (self._hops < self._hops[mote])).nonzero()
        self._parents[mote] = nearer[self._rng.integers(len(nearer))]

    def run(self, reports: int, period_s: float, attacks: Sequence[Attack] = ()) -> Counts:
        """The ticks of each mote in its next reports, as (reports, motes, `INTERVAL_COUNTERS`)."""
        motes, period_s = len(self._parents), float(period_s)
        unacked, attack_hz = np.zeros(motes), np.zeros((len(attacks), motes))
        sources: list[int | None] = []
        for attack in attacks:
            victims = list(attack.victims)
            if attack.threat == "wormhole":
                unacked[victims] = attack.unacked
            else:
                attack_hz[len(sources), victims] = min(1 / attack.gap_s, WAKEUPS_HZ) / len(victims)
                sources.append(ANSWERED if attack.threat == "barrage" else attack.attacker)
        report_hz = 1 / self.report_gap_s
        report_hz[SINK] = 0
        # A victim that hears no acknowledgement keeps probing and repairing its route.
        repair_hz = 2 * unacked**2 / self._radios.repair_gap_s
        rates_hz = (report_hz, repair_hz, 1 / (motes - 1) / self.poll_gap_s, attack_hz)
        packets = count_packets(
            self._rng, reports, period_s, self._parents, *rates_hz, np.array(sources, np.int64)
        )
        conditions = (self._parents, self.uptime_s, self.loss, unacked, self.noise_hz)
        self.uptime_s = self.uptime_s + period_s * reports
        return spend(self._rng, self._radios, packets, period_s, *conditions)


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
