"""Simulated attacks laid over a site's own records."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from edgewarden.detectors.sleep.platforms import SKY_TICK_HZ
from edgewarden.detectors.sleep.readers.runs import Run
from edgewarden.detectors.sleep.records import CLASSES, STATES
from edgewarden.detectors.sleep.simulation.network import Network
from edgewarden.detectors.sleep.simulation.scenarios import draw_attack, spans_in_turn
from edgewarden.detectors.sleep.stream.evidence import ALWAYS_ON_DUTY
from edgewarden.detectors.sleep.stream.features import STEPS_PER_S, mote_numbers
from edgewarden.errors import InputError

_VICTIM_SHARE = 0.3  # more would look like a surge
_FEWEST_REPORTS = 10
_REST_REPORTS = 20


def inject(run: Run, threats: Sequence[str], weakest: float, rng: np.random.Generator) -> Run:
    """The run with each threat in turn on a few of its motes. The rest is labelled normal."""
    records, motes = run.records, mote_numbers(run.records)[1]
    ticks = records.select(STATES).to_numpy().astype(np.float64)
    times, periods_s = records["time"].to_numpy(), records["period_s"].to_numpy()
    elapsed, counts = ticks[:, 0] + ticks[:, 1], np.bincount(motes)
    sleeps = np.bincount(motes, ticks[:, 3] / elapsed) < ALWAYS_ON_DUTY / 2 * counts
    if not len(able := np.flatnonzero(sleeps & (counts >= _FEWEST_REPORTS))):
        raise InputError(
            f"{run.name} has no mote with a duty-cycled radio and {_FEWEST_REPORTS} reports, so "
            "there is no sleep to deny. Give a longer log, or one of sleeping motes."
        )
    labels = np.zeros(len(records), np.int64)
    spans = times[0] + np.array(spans_in_turn(len(threats), times[-1] - times[0]))
    for threat, (start_s, end_s) in zip(threats, spans, strict=True):
        during = (times >= start_s) & (times < end_s)
        for mote in rng.choice(able, max(round(_VICTIM_SHARE * len(able)), 1), replace=False):
            if len(rows := np.flatnonzero(during & (motes == mote))):
                period_s = max(float(np.median(periods_s[rows])), 1 / STEPS_PER_S)
                extra = _extra_duty(threat, len(rows), period_s, weakest, rng)
                ticks[rows] += extra * elapsed[rows, None]
                labels[rows] = CLASSES.index(threat)
    ticks = np.minimum(ticks, elapsed[:, None]).round()
    ticks[:, 1] = elapsed - ticks[:, 0]
    attacked = records.with_columns(
        pl.Series(name, ticks[:, index], pl.Int64) for index, name in enumerate(STATES)
    )
    return Run(run.name, attacked, labels)


def _extra_duty(
    threat: str, reports: int, period_s: float, weakest: float, rng: np.random.Generator
) -> np.ndarray:
    """What the attack costs a lone simulated mote beyond resting, as (reports, `STATES`)."""
    network = Network(2, rng)
    network.uptime_s += 86_400  # long past the chatter of a boot
    usual_gap_s, network.report_gap_s = network.report_gap_s, np.full(2, np.inf)
    rest = np.median(network.run(_REST_REPORTS, period_s)[:, 1], axis=0)
    if threat == "wormhole":  # it shows only when the victim sends
        network.report_gap_s = usual_gap_s
    attacked = network.run(reports, period_s, [draw_attack(network, threat, rng, weakest)])[:, 1]
    return np.asarray((attacked - rest)[:, : len(STATES)].clip(min=0) / (period_s * SKY_TICK_HZ))
