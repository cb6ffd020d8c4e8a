"""What its packets cost a simulated mote in ticks, under ContikiMAC at 8 Hz.

The charges were read off Sky motes in COOJA. There are no queues and no packet timing.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from edgewarden.detectors.sleep.platforms import SKY_TICK_HZ
from edgewarden.detectors.sleep.records import INTERVAL_COUNTERS
from edgewarden.detectors.sleep.simulation.traffic import (
    FORWARDED,
    ORIGINATED,
    RECEIVED,
    REPLIED,
    SINK,
    Counts,
    Rates,
    indices,
)
from edgewarden.jit import kernel

WAKEUPS_HZ = 8
_MOST_ATTEMPTS = 5
_BACKOFF_S = 1.0  # so some retries fall into the next report
# Ticks. A sender repeats its frame until the receiver wakes and acknowledges it, which is at
# worst a whole wake-up interval. In between it listens and the CPU waits.
SHORTEST_STROBE, FULL_STROBE, _BROADCAST = 160, 3_075, 2_986
LISTEN_PER_STROBE_TICK, CPU_PER_STROBE_TICK = 0.36, 1.35
_CPU_PER_ATTEMPT, _CPU_PER_BROADCAST, _CPU_PER_RECEIPT, _CPU_PER_FORWARD = 450, 600, 120, 300
_CPU_PER_OVERHEARD = 6
_LISTEN_PER_ATTEMPT, LISTEN_PER_RECEIPT, _LISTEN_PER_OVERHEARD = 70, 195, 180
CHANNEL_CHECK_DUTY, _IDLE_CPU_DUTY = 1_040 / 163_840, 0.0178
# A mote that cannot send within these shares of its time drops the rest.
_MOST_STROBE_DUTY, _MOST_TRANSMIT_DUTY = 0.4, 0.6
_JOIN_S = 15.0
_FIRST_TRICKLE_S, _LAST_TRICKLE_S = 5.0, 600.0  # RPL's broadcasts slow down after a boot
_COUNTERS = len(INTERVAL_COUNTERS)


class Radios(NamedTuple):
    """What never changes in a network. The first three are (sender, hearer)."""

    neighbours: NDArray[np.float64]
    interferes: NDArray[np.float64]
    overhears: NDArray[np.float64]
    routing_cpu: Rates  # a duty cycle
    locked_strobe: Rates  # a reply or a forwarded frame leaves just after a wake-up
    receipt: Rates  # ticks of listening
    collides: Rates
    repair_gap_s: Rates  # while acknowledgements are withheld
    silent_s: float  # after a boot


@kernel
def spend(
    rng: Generator,
    radios: Radios,
    packets: Counts,
    period_s: float,
    parents: Counts,
    uptime_s: Rates,
    loss: Rates,
    unacked: Rates,
    noise_hz: Rates,
) -> Counts:
    """The ticks of each mote in each report, as (reports, motes, `INTERVAL_COUNTERS`)."""
    _, reports, motes = packets.shape
    up_s, joined = np.empty((reports, motes)), np.empty((reports, motes))
    sent = np.empty((reports, motes), np.int64)
    for report, mote in indices(reports, motes):
        up_s[report, mote] = uptime_s[mote] + period_s * report
        joined[report, mote] = up_s[report, mote] + period_s > radios.silent_s
        own = packets[:, report, mote]
        for kind in range(0 if joined[report, mote] else len(own)):
            own[kind] = 0
        sent[report, mote] = own[ORIGINATED] + own[REPLIED] + own[FORWARDED]
    failure = _failure(rng, radios, sent, period_s, loss, unacked)
    failed, dropped = _retries(rng, sent, failure, period_s)
    strobe, attempts = _strobes(rng, radios, packets[ORIGINATED], sent, failed, dropped, period_s)

    broadcasts, airtime = np.empty((reports, motes)), np.empty((reports, motes))
    received = np.zeros((reports, motes))
    for report, mote in indices(reports, motes):
        trickle_s = min(max(0.4 * up_s[report, mote], _FIRST_TRICKLE_S), _LAST_TRICKLE_S)
        rate_hz = 1 / trickle_s + unacked[mote] / radios.repair_gap_s[mote]
        broadcasts[report, mote] = rng.poisson(period_s * rate_hz) * joined[report, mote]
        airtime[report, mote] = joined[report, mote] * noise_hz[mote] * period_s
        received[report, mote] += packets[RECEIVED, report, mote]
        if mote != SINK:  # a parent that withholds an acknowledgement did get the frame
            received[report, parents[mote]] += failed[report, mote] * unacked[mote]
    _spread(broadcasts, 1.0, radios.neighbours, received)
    _spread(strobe, FULL_STROBE, radios.overhears, airtime)
    work = (strobe, attempts, broadcasts, received, airtime, packets[FORWARDED])
    return _ticks(rng, radios, period_s, up_s, *work)


@kernel
def _failure(
    rng: Generator, radios: Radios, sent: Counts, period_s: float, loss: Rates, unacked: Rates
) -> Rates:
    """The share of each mote's attempts that fail. Neighbours collide, and retries add to that."""
    reports, motes = sent.shape
    sending, failure = np.zeros(motes), np.empty(motes)
    for mote in range(motes):
        for report in range(reports):
            sending[mote] += sent[report, mote]
        sending[mote] /= reports * period_s * WAKEUPS_HZ
        failure[mote] = 1 - (1 - loss[mote]) * (1 - unacked[mote])
    for _ in range(2):
        on_air, busy = np.empty((1, motes)), np.zeros((1, motes))
        for mote in range(motes):
            tries = 0.0
            for retry in range(_MOST_ATTEMPTS):
                tries += failure[mote] ** retry
            on_air[0, mote] = min(sending[mote] * (tries - 0.5), _MOST_TRANSMIT_DUTY)
        _spread(on_air, 1.0, radios.interferes, busy)
        for mote in range(motes):
            collision = min(busy[0, mote] * radios.collides[mote] * rng.uniform(0.3, 1.0), 0.7)
            failure[mote] = 1 - (1 - loss[mote]) * (1 - unacked[mote]) * (1 - collision)
    return failure


@kernel
def _retries(
    rng: Generator, sent: Counts, failure: Rates, period_s: float
) -> tuple[Counts, Counts]:
    """The attempts that fail, and the packets that fail every time."""
    reports, motes = sent.shape
    failed, waiting = np.zeros((reports, motes), np.int64), sent.copy()
    for _, report, mote in indices(_MOST_ATTEMPTS, reports, motes):
        waiting[report, mote] = rng.binomial(waiting[report, mote], failure[mote])
        failed[report, mote] += waiting[report, mote]
    in_time = failed.copy()
    for report, mote in indices(reports - 1, motes):
        late = rng.binomial(in_time[report, mote], min(0.5, _BACKOFF_S / period_s))
        failed[report, mote] -= late
        failed[report + 1, mote] += late
    return failed, waiting


@kernel
def _strobes(
    rng: Generator,
    radios: Radios,
    originated: Counts,
    sent: Counts,
    failed: Counts,
    dropped: Counts,
    period_s: float,
) -> tuple[Rates, Rates]:
    """The ticks spent repeating frames, and the attempts made, in report i of mote m."""
    reports, motes = sent.shape
    free, strobe = np.empty((reports, motes)), np.empty((reports, motes))
    attempts, most = np.empty((reports, motes)), _MOST_STROBE_DUTY * round(period_s * SKY_TICK_HZ)
    for i, m in indices(reports, motes):  # the frames whose wait is not locked to a wake-up
        free[i, m] = rng.binomial(
            sent[i, m] - dropped[i, m], max(originated[i, m] / max(sent[i, m], 1), 0.3)
        )
    for i, m in indices(reports, motes):
        through = sent[i, m] - dropped[i, m]
        spread = (FULL_STROBE - SHORTEST_STROBE) * np.sqrt(free[i, m]) * (rng.random() - 0.5)
        wanted = free[i, m] * (SHORTEST_STROBE + FULL_STROBE) / 2 + spread
        wanted += (through - free[i, m]) * radios.locked_strobe[m] + failed[i, m] * FULL_STROBE
        fits = min(1.0, most / max(wanted, 1.0))
        strobe[i, m], attempts[i, m] = wanted * fits, (through + failed[i, m]) * fits
    return strobe, attempts


@kernel
def _spread(sent: Rates, unit: float, reach: Rates, heard: Rates) -> None:
    """heard += sent / unit @ reach, for which Numba would need SciPy."""
    for report, sender in indices(sent.shape):
        amount = sent[report, sender] / unit
        if amount != 0:
            for hearer in range(len(reach)):
                heard[report, hearer] += amount * reach[sender, hearer]


@kernel
def _ticks(
    rng: Generator,
    radios: Radios,
    period_s: float,
    up_s: Rates,
    strobe: Rates,
    attempts: Rates,
    broadcasts: Rates,
    received: Rates,
    airtime: Rates,
    forwarded: Counts,
) -> Counts:
    """The work in report i of mote m, charged with the scatter that COOJA shows."""
    shape = reports, motes = strobe.shape
    elapsed, wakeups = round(period_s * SKY_TICK_HZ), period_s * WAKEUPS_HZ
    overheard, idle, listen = np.empty(shape), np.empty(shape), np.empty(shape)
    for i, m in indices(reports, motes):
        overheard[i, m] = rng.binomial(max(round(wakeups), 1), -np.expm1(-airtime[i, m] / wakeups))
    for i, m in indices(reports, motes):
        idle[i, m] = CHANNEL_CHECK_DUTY * elapsed * rng.normal(1.0, 0.008)
    for i, m in indices(reports, motes):
        idle[i, m] += _LISTEN_PER_OVERHEARD * overheard[i, m] * rng.uniform(0.7, 1.3)
    for i, m in indices(reports, motes):
        sending = LISTEN_PER_STROBE_TICK * strobe[i, m] + _LISTEN_PER_ATTEMPT * attempts[i, m]
        listen[i, m] = idle[i, m] + sending
        listen[i, m] += radios.receipt[m] * received[i, m] * rng.uniform(0.8, 1.2)
    ticks = np.empty((*shape, _COUNTERS), np.int64)
    for i, m in indices(reports, motes):
        transmit = strobe[i, m] + _BROADCAST * broadcasts[i, m]
        resting = _IDLE_CPU_DUTY + radios.routing_cpu[m] * min(up_s[i, m] / _JOIN_S, 1.0)
        cpu = resting * elapsed * rng.normal(1.0, 0.02)
        cpu += CPU_PER_STROBE_TICK * transmit + _CPU_PER_ATTEMPT * attempts[i, m]
        cpu += _CPU_PER_BROADCAST * broadcasts[i, m] + _CPU_PER_RECEIPT * received[i, m]
        cpu += _CPU_PER_FORWARD * forwarded[i, m] + _CPU_PER_OVERHEARD * overheard[i, m]
        transmit, cpu = min(transmit, _MOST_TRANSMIT_DUTY * elapsed), np.rint(min(cpu, elapsed))
        counters = (cpu, elapsed - cpu, transmit, min(listen[i, m], elapsed - transmit), idle[i, m])
        for counter in range(_COUNTERS):
            ticks[i, m, counter] = counters[counter]
    return ticks
