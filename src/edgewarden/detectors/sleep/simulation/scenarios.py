"""What happens to a simulated network over a run: its traffic, its mishaps and its attacks."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from edgewarden.detectors.sleep.records import CLASSES, NORMAL
from edgewarden.detectors.sleep.simulation.network import Attack, Mesh
from edgewarden.detectors.sleep.simulation.traffic import SINK, Counts
from edgewarden.models.model import Labels
from edgewarden.training.examples import UNLABELLED

THREATS = CLASSES[1:]
RECIPES: dict[str, tuple[str, ...]] = {  # and the attacks in each
    "attacks": THREATS,
    **{threat: (threat,) for threat in THREATS},
    **dict.fromkeys(("normal", "busy", "lossy", "surge"), ()),
}
PLAIN_STRENGTH = 0.6
_STRETCH_S = 240.0  # conditions hold for this long, or for one report if that is longer
_REROUTE_GAP_S = 400.0  # on a link that loses everything; a clean link keeps its parent


@dataclass(frozen=True)
class ScheduledAttack:
    attack: Attack
    start_s: float
    end_s: float


@dataclass(frozen=True, kw_only=True)
class Scenario:
    network: Mesh
    duration_s: float
    episodes: list[ScheduledAttack] = field(default_factory=list)
    surge: tuple[float, float, float] = (0.0, 0.0, 1.0)  # start, end, and how much more is sent

    def play(self, period_s: float, rng: np.random.Generator) -> Counts:
        """Every report of the run, as (reports, motes, counters)."""
        network, (surge_start_s, surge_end_s, factor) = self.network, self.surge
        edges_s = [
            *np.arange(0, self.duration_s, _STRETCH_S),
            *(time for one in self.episodes for time in (one.start_s, one.end_s)),
            *(surge_start_s, surge_end_s, self.duration_s),
        ]
        edges = np.unique((np.minimum(edges_s, self.duration_s) / period_s).round().astype(int))
        usual_gap_s, stretches = network.report_gap_s, []
        for first, last in pairwise(edges.tolist()):
            now_s, reports = (first + 0.5) * period_s, last - first
            surging = surge_start_s <= now_s < surge_end_s
            network.report_gap_s = usual_gap_s / (factor if surging else 1)
            attacks = [one.attack for one in self.episodes if one.start_s <= now_s < one.end_s]
            stretches.append(network.run(reports, period_s, attacks))
            unsettled = network.loss[1:] * (reports * period_s / _REROUTE_GAP_S)
            for mote in (rng.random(len(unsettled)) < unsettled).nonzero()[0].tolist():
                network.reroute(mote + 1)
        network.report_gap_s = usual_gap_s
        return np.concatenate(stretches)

    def labels(self, period_s: float, reports: int, motes: int) -> Labels:
        """The truth about each report, as (reports, motes). An attacker's are UNLABELLED."""
        labels = np.full((reports, motes), NORMAL)
        middles_s = (np.arange(reports) + 0.5) * period_s
        for one in self.episodes:
            during = np.flatnonzero((one.start_s <= middles_s) & (middles_s < one.end_s))
            labels[during[:, None], list(one.attack.victims)] = CLASSES.index(one.attack.threat)
            if one.attack.attacker is not None:
                labels[during, one.attack.attacker] = UNLABELLED
        return labels


def draw_attack(network: Mesh, threat: str, rng: np.random.Generator, weakest: float) -> Attack:
    """An attack on a few motes. `weakest` runs from 0, barely there, to 1, always full strength."""
    motes = len(network.neighbours)
    strength = rng.uniform(weakest, 1)
    attacker = int(rng.integers(motes)) if threat == "udp_flood" and rng.random() < 0.75 else SINK
    reach = np.flatnonzero(network.neighbours[attacker] | (attacker == SINK))
    if not len(reach := reach[reach != SINK]):
        attacker, reach = SINK, np.arange(1, motes)
    count = rng.integers(1, max(1, min(len(reach), 3, motes // 2)) + 1)
    victims = tuple(sorted(rng.choice(reach, count, replace=False).tolist()))
    if threat == "wormhole":
        return Attack(threat, victims, None, unacked=min(1.0, 0.35 + 1.2 * strength))
    slowest_s, fastest_s = (2.0, 0.15) if threat == "udp_flood" else (5.0, 0.8)  # for each victim
    return Attack(
        threat, victims, attacker, slowest_s * (fastest_s / slowest_s) ** strength / count
    )


def varied_scenario(rng: np.random.Generator, duration_s: float, threat: str | None) -> Scenario:
    """A network with any mix of quiet or heavy traffic, polls, lossy links and a surge."""
    motes = int(rng.integers(5, 13))
    # Peaceful networks are often strained, since only those could be taken for attacked ones.
    crowded, lossy = rng.random(2) < ((0.0, 0.4) if threat else (0.35, 0.5))
    network = Mesh(motes, rng, depth=rng.uniform(0.6 if crowded else 0, 1))
    busiest, quietest = (0.12, 0.5) if crowded else (0.45, 4)
    network.report_gap_s *= np.exp(rng.uniform(np.log(busiest), np.log(quietest)))
    if rng.random() < 0.4:
        network.poll_gap_s = rng.uniform(15, 60)
    worst_loss = rng.uniform(0.15, 0.4 if threat else 0.8) if lossy else 0.05
    network.loss = rng.random(motes) * worst_loss
    if rng.random() < (0.1 if threat else 0.3):
        network.noise_hz = rng.random(motes) * rng.uniform(0.3, 2.5)
    if rng.random() < 0.3:
        network.uptime_s += 3_600

    start_s = rng.uniform(0.15, 0.5) * duration_s
    end_s = start_s + rng.uniform(0.25, 0.45) * duration_s
    if threat is None:
        surge = (start_s, end_s, rng.uniform(2, 6) if not crowded and rng.random() < 0.4 else 1.0)
        return Scenario(network=network, duration_s=duration_s, surge=surge)
    weakest = 0.0
    if threat == "wormhole" and rng.random() < 0.12:  # at full strength it needs no baseline
        start_s, weakest = 0.0, 1.0
    episode = ScheduledAttack(draw_attack(network, threat, rng, weakest), start_s, end_s)
    return Scenario(network=network, duration_s=duration_s, episodes=[episode])


def spans_in_turn(count: int, duration_s: float) -> list[tuple[float, float]]:
    """Start and end of each of `count` episodes, with as long a calm before, between and after."""
    length_s = duration_s / (2 * count + 1)
    return [((2 * turn + 1) * length_s, (2 * turn + 2) * length_s) for turn in range(count)]


def named_scenario(
    recipe: str, motes: int, duration_s: float, rng: np.random.Generator
) -> Scenario:
    """One of `RECIPES`. Its attacks are plain ones, of a middling strength or more."""
    network, threats = Mesh(motes, rng), RECIPES[recipe]
    network.loss = rng.random(motes) * (0.6 if recipe == "lossy" else 0.03)
    if recipe == "busy":
        network.report_gap_s /= 3
    spans = spans_in_turn(len(threats), duration_s)
    episodes = [
        ScheduledAttack(draw_attack(network, threat, rng, PLAIN_STRENGTH), *span)
        for threat, span in zip(threats, spans, strict=True)
    ]
    surge = (*spans_in_turn(1, duration_s)[0], 4.0 if recipe == "surge" else 1.0)
    return Scenario(network=network, duration_s=duration_s, episodes=episodes, surge=surge)
