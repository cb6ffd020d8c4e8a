"""The packets that each simulated mote sends and receives, under an RPL tree."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgewarden.jit import kernel

Counts = NDArray[np.int64]
Rates = NDArray[np.float64]  # one for each mote, unless said
indices: Callable[..., Iterator[tuple[int, ...]]] = np.ndindex  # NumPy's stubs lose the int

SINK = 0
ORIGINATED, REPLIED, FORWARDED, RECEIVED, KINDS = range(5)
ANSWERED = -1  # in place of a flood's source: the packets are the sink's requests
_PROBE_GAP_S = 90.0  # RPL's link probes and route refreshes
_JITTER = 0.6  # of a timer, against the spread of a Poisson process


@kernel
def count_packets(
    rng: Generator,
    reports: int,
    period_s: float,
    parents: Counts,
    report_hz: Rates,
    repair_hz: Rates,
    poll_hz: float,
    attack_hz: Rates,  # (attacks, motes): the packets aimed at each
    sources: Counts,  # of each attack
) -> Counts:
    """The packets of each mote in each report, as (`KINDS`, reports, motes)."""
    motes = len(parents)
    packets = np.zeros((KINDS, reports, motes), np.int64)
    upward = _timed(rng, reports, period_s, report_hz)
    for report, mote in indices(reports, motes):
        local = rng.poisson(period_s * ((mote != SINK) / _PROBE_GAP_S + repair_hz[mote]))
        packets[ORIGINATED, report, mote] += local
        _send(packets, parents, report, mote, SINK, upward[report, mote])
    for report, mote in indices(reports, motes):
        polls = rng.poisson(period_s * (mote != SINK) * poll_hz)
        _send(packets, parents, report, ANSWERED, mote, polls)
    for attack in range(len(sources)):
        aimed = _timed(rng, reports, period_s, attack_hz[attack])
        for report, mote in indices(reports, motes):
            _send(packets, parents, report, sources[attack], mote, aimed[report, mote])
    children = np.zeros(motes)
    for mote in range(1, motes):
        children[parents[mote]] += 1
    for report, mote in indices(reports, motes):
        packets[RECEIVED, report, mote] += rng.poisson(period_s / _PROBE_GAP_S * children[mote])
    return packets


@kernel
def _timed(rng: Generator, reports: int, period_s: float, rate_hz: Rates) -> Counts:
    """How often timers with jitter fire in each report, which is steadier than at random."""
    motes = len(rate_hz)
    steps, fired = np.empty((reports, motes)), np.empty((reports, motes), np.int64)
    for report, mote in indices(reports, motes):
        expected = rate_hz[mote] * period_s
        spread = _JITTER * np.sqrt(expected * min(expected, 1.0))
        steps[report, mote] = expected + spread * (rng.random() - 0.5)
    for mote in range(motes):
        passed = rng.random()
        for report in range(reports):
            before, passed = passed, passed + steps[report, mote]
            fired[report, mote] = max(int(passed) - int(before), 0)
    return fired


@kernel
def _send(
    packets: Counts, parents: Counts, report: int, source: int, target: int, count: int
) -> None:
    """Packets to or from the sink follow the tree. Any others go straight to a neighbour."""
    if not count:
        return
    trips = 1
    if source == ANSWERED:
        source, trips = SINK, 2
        packets[REPLIED, report, target] += count
        packets[RECEIVED, report, SINK] += count
    packets[ORIGINATED, report, source] += count
    packets[RECEIVED, report, target] += count
    relay = parents[target] if source == SINK else parents[source] if target == SINK else SINK
    while relay != SINK:
        packets[FORWARDED, report, relay] += trips * count
        packets[RECEIVED, report, relay] += trips * count
        relay = parents[relay]
