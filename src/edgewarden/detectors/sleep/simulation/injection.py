"""Simulated attacks laid over a site's own records."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from edgewarden.detectors.sleep.platforms import SKY_TICK_HZ
from edgewarden.detectors.sleep.readers.runs import Run
from edgewarden.detectors.sleep.records import CLASSES, PACKET_COUNTERS, STATES
from edgewarden.detectors.sleep.simulation.network import Mesh
from edgewarden.detectors.sleep.simulation.scenarios import draw_attack, spans_in_turn
from edgewarden.detectors.sleep.simulation.tsch import Overlay, is_tsch
from edgewarden.detectors.sleep.stream.evidence import ALWAYS_ON_DUTY
from edgewarden.detectors.sleep.stream.reports import STEPS_PER_S, reports_of
from edgewarden.errors import InputError

_VICTIM_SHARE, _TSCH_VICTIM_SHARE = 0.3, 0.15  # more would look like a surge
_FEWEST_REPORTS = 10
_REST_REPORTS = 20


def inject(run: Run, threats: Sequence[str], weakest: float, rng: np.random.Generator) -> Run:
    """The run with each threat in turn on a few of its motes. The rest is labelled normal."""
    reports = reports_of(run.records)
    times, motes, periods_s = reports["time"], reports["mote"], run.records["period_s"].to_numpy()
    elapsed, counts = reports["cpu"] + reports["lpm"], np.bincount(motes)
    sleeps = np.bincount(motes, reports["listen"] / elapsed) < ALWAYS_ON_DUTY / 2 * counts
    overlay = Overlay(reports, rng) if is_tsch(reports) else None
    if overlay:
        reports = overlay.reports
        sleeps[overlay.sink] &= not overlay.others
    if not len(able := np.flatnonzero(sleeps & (counts >= _FEWEST_REPORTS))):
        raise InputError(
            f"{run.name} has no mote with a duty-cycled radio and {_FEWEST_REPORTS} reports, so "
            "there is no sleep to deny. Give a longer log, or one of sleeping motes."
        )
    labels = np.zeros(len(reports), np.int64)
    spans = times[0] + np.array(spans_in_turn(len(threats), times[-1] - times[0]))
    for threat, (start_s, end_s) in zip(threats, spans, strict=True):
        share = _TSCH_VICTIM_SHARE if overlay else _VICTIM_SHARE
        victims = rng.choice(able, max(round(share * len(able)), 1), replace=False).tolist()
        attacked = (times >= start_s) & (times < end_s) & np.isin(motes, victims)
        labels[attacked] = CLASSES.index(threat)
        if overlay:
            overlay.attack(threat, victims, (start_s, end_s), rng.uniform(weakest, 1))
            continue
        for rows in filter(len, (np.flatnonzero(attacked & (motes == mote)) for mote in victims)):
            period_s = max(float(np.median(periods_s[rows])), 1 / STEPS_PER_S)
            extra = _extra_duty(threat, len(rows), period_s, weakest, rng) * elapsed[rows, None]
            for name, ticks in zip(STATES, extra.round().T, strict=True):
                reports[name][rows] = np.minimum(reports[name][rows] + ticks, elapsed[rows])
    reports["lpm"] = elapsed - reports["cpu"]
    packets = pl.DataFrame(reports["packets"].copy(), PACKET_COUNTERS, orient="row")
    records = run.records.with_columns(
        *(pl.Series(name, reports[name].copy()) for name in STATES),
        *packets.select(pl.when(pl.all() >= 0).then(pl.all())),
    )
    return Run(run.name, records, labels)


def _extra_duty(
    threat: str, reports: int, period_s: float, weakest: float, rng: np.random.Generator
) -> np.ndarray:
    """What the attack costs a lone simulated mote beyond resting, as (reports, `STATES`)."""
    network = Mesh(2, rng)
    network.uptime_s += 86_400  # long past the chatter of a boot
    usual_gap_s, network.report_gap_s = network.report_gap_s, np.full(2, np.inf)
    rest = np.median(network.run(_REST_REPORTS, period_s)[:, 1], axis=0)
    if threat == "wormhole":  # it shows only when the victim sends
        network.report_gap_s = usual_gap_s
    attacked = network.run(reports, period_s, [draw_attack(network, threat, rng, weakest)])[:, 1]
    return np.asarray((attacked - rest)[:, : len(STATES)].clip(min=0) / (period_s * SKY_TICK_HZ))
