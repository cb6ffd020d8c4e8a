"""Labelled reports, as another site might have given them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.records import CLASSES, NORMAL, STATES
from edgewarden.detectors.sleep.simulation.contikimac import (
    CHANNEL_CHECK_DUTY,
    CPU_PER_STROBE_TICK,
    LISTEN_PER_STROBE_TICK,
)
from edgewarden.detectors.sleep.simulation.tsch import Interval, Overlay
from edgewarden.detectors.sleep.stream.reports import (
    IP_FORWARDED,
    NOT_COUNTED,
    RPL_PARENT,
    STEPS_PER_S,
    Reports,
)
from edgewarden.models.model import Labels
from edgewarden.training.examples import UNLABELLED

_HARMLESS_UPSETS = ("isolation", "routing", "surge", "interference")
UPSETS = (*CLASSES[1:], *_HARMLESS_UPSETS)
_CPU_WORK_SCALES = (*[1] * 7, 1.2, 0.7, 0.5, 0.25, 0.12)  # a Firefly is the last
_CHANNEL_CHECK_SCALES, _FIRMWARE_SPREADS = (*[1] * 8, 2, 4), (0, 0, 0.1, 0.4)
_COUNTERS_KEPT = (*[0] * 4, *[IP_FORWARDED] * 2, *[RPL_PARENT + 1] * 4)  # none, the links', all
_NO_SLEEP_SHARE = 0.1  # of platforms, that book all their time as CPU
_BUSIER_SHARE, _LOSSY_SHARE = 0.35, 0.2  # of calm networks, given more traffic or worse links
_ORPHAN_SHARE = 0.15  # of isolated motes, that only lose their parent
_SCANNING_DUTY = 0.2


class Trace(NamedTuple):
    reports: Reports
    labels: Labels

    def take(self, rows: NDArray[np.bool_]) -> "Trace":
        return Trace(self.reports[rows], self.labels[rows])


def joined_places(motes: NDArray[np.int64], joined: int) -> NDArray[np.intp]:
    """Were each mote to report `joined` times less often: the places that each report covers."""
    order = np.argsort(motes, kind="stable")
    by_mote = np.split(order, np.flatnonzero(np.diff(motes[order])) + 1)
    whole = np.concatenate([rows[: len(rows) // joined * joined] for rows in by_mote])
    places = whole.reshape(-1, joined)
    return places[places[:, -1].argsort()]


def less_often(trace: Trace, period_s: float) -> Trace:
    """A longer report is labelled as what most of it was, so it takes the label of its middle."""
    reports, labels = trace
    joined = round(period_s * STEPS_PER_S / np.median(reports["period"]))
    if joined < 2 or np.bincount(reports["mote"]).max() < 5 * joined:
        return trace
    members = joined_places(reports["mote"], joined)
    longer = reports[members[:, -1]]
    for name in (*STATES, "period", "counted"):
        longer[name] = reports[name][members].sum(axis=1)
    counts = reports["packets"][members, :RPL_PARENT]
    longer["packets"][:, :RPL_PARENT] = np.where(counts.min(1) < 0, NOT_COUNTED, counts.sum(1))
    # One hidden report hides the whole, or held-out rows would leak into training.
    hidden = (labels[members] == UNLABELLED).any(axis=1)
    return Trace(longer, np.where(hidden, UNLABELLED, labels[members[:, joined // 2]]))


def watched_late(trace: Trace, rng: np.random.Generator) -> Trace:
    """From some way into its attack, or into the run if it has none."""
    times = trace.reports["time"]
    span = times[trace.labels > NORMAL] if (trace.labels > NORMAL).any() else times
    return trace.take(times >= span[0] + rng.uniform(0, 0.3) * (span[-1] - span[0]))


def partly_heard(trace: Trace, busiest: int) -> Trace:
    """Without the first mote and the busiest. A border router or an attacker may not report."""
    motes = trace.reports["mote"]
    sent = np.bincount(motes, trace.reports["transmit"])
    unheard = [0, *sent.argsort()[::-1][:busiest]]
    heard = np.isin(motes, motes[trace.labels > NORMAL]) | ~np.isin(motes, unheard)
    return trace.take(heard) if heard.any() else trace


def thinned(trace: Trace, rng: np.random.Generator) -> Trace:
    """Without some of the motes that are never attacked, as a smaller network might be."""
    motes = trace.reports["mote"]
    kept = rng.random(motes.max() + 1) < rng.uniform(0.5, 1)
    kept[[motes[0], *np.unique(motes[trace.labels > NORMAL])]] = True
    return trace.take(kept[motes])


def on_other_contikimac_motes(reports: Reports, rng: np.random.Generator) -> Reports:
    """With another processor, perhaps a faster channel check, and firmware of several kinds."""
    ticks, checks = reports["cpu"] + reports["lpm"], rng.choice(_CHANNEL_CHECK_SCALES)
    transmit = reports["transmit"] / checks  # a strobe lasts until the next check
    listen = reports["listen"] - LISTEN_PER_STROBE_TICK * (reports["transmit"] - transmit)
    listen = listen.clip(min=0) + (checks - 1) * CHANNEL_CHECK_DUTY * ticks
    # Compilers and processors change the work done, but not the CPU's wait for the radio.
    waiting = np.minimum(reports["cpu"], CPU_PER_STROBE_TICK * reports["transmit"])
    firmware = rng.lognormal(0, rng.choice(_FIRMWARE_SPREADS), reports["mote"].max() + 1)
    work = (reports["cpu"] - waiting) * rng.choice(_CPU_WORK_SCALES) * firmware[reports["mote"]]
    cpu = waiting / checks + work + (np.inf if rng.random() < _NO_SLEEP_SHARE else 0)
    radio = rng.lognormal(0, 0.07)
    return _with_ticks(reports, cpu, transmit * radio, listen * radio)


def on_other_tsch_motes(reports: Reports, rng: np.random.Generator) -> Reports:
    """With another schedule and frame length, fewer counters, and perhaps a CPU that sleeps."""
    ticks, radio = reports["cpu"] + reports["lpm"], rng.lognormal(0, 0.12)
    listen, transmit, cpu = reports["listen"], reports["transmit"] * radio, reports["cpu"]
    idle = np.quantile(listen / ticks, 0.1) * ticks
    scheduled = idle * rng.uniform(0.4, 1.4) + (listen - idle) * radio
    listen = np.where(listen > _SCANNING_DUTY * ticks, listen, scheduled.clip(min=0))
    if not reports["lpm"].any() and rng.random() < 0.4:
        waiting = rng.uniform(0.1, 1) * np.minimum(listen, idle + 0.03 * ticks)
        cpu = rng.uniform(0.003, 0.03) * ticks + waiting + rng.uniform(1, 3) * transmit
    changed = _with_ticks(reports, cpu, transmit, listen)
    changed["packets"][:, rng.choice(_COUNTERS_KEPT) :] = NOT_COUNTED
    return changed


def with_upset(calm: Trace, upset: str, rng: np.random.Generator) -> Trace:
    """A calm stretch of a TSCH network, with one of `UPSETS` laid over it."""
    overlay, times = Overlay(calm.reports, rng), calm.reports["time"]
    start = times[0] + rng.uniform(0.2, 0.65) * (times[-1] - times[0])
    span = (start, start + rng.uniform(500, 1_000)) if rng.random() > 0.15 else (0, np.inf)
    span = (max(span[0], times[0]), min(span[1], times[-1] + 1))
    if rng.random() < _BUSIER_SHARE:
        overlay.surge((0, np.inf), rng.uniform(0, 1) ** 2, is_polled=rng.random() < 0.6)
    if rng.random() < _LOSSY_SHARE:
        overlay.lose_frames((rng.choice([0, 0, start]), np.inf), rng.uniform(0.5, 2.5))
    if upset not in CLASSES:
        _harmless(overlay, upset, span, rng)
        return Trace(overlay.reports, calm.labels)
    victims = overlay.others[: rng.choice([1, 1, 2, 2, 3])]
    overlay.attack(upset, victims, span, rng.random())
    middles = times - calm.reports["period"] / STEPS_PER_S / 2
    hit = np.isin(calm.reports["mote"], victims) & (span[0] < middles) & (middles < span[1])
    labels = np.where(hit & (calm.labels == NORMAL), CLASSES.index(upset), calm.labels)
    return Trace(overlay.reports, labels)


def _harmless(overlay: Overlay, upset: str, span: Interval, rng: np.random.Generator) -> None:
    """A surge fills the span. The other upsets are brief, and come three times."""
    if upset == "surge":
        is_polled = rng.random() < 0.6
        overlay.surge(span, rng.uniform(0.2, 1.7 if is_polled else 3), is_polled)
    elif upset == "interference":
        overlay.interfere(span)
    times = overlay.reports["time"]
    for turn, at in enumerate(rng.uniform(times[0], times[-1], 3)):
        mote = overlay.others[turn % len(overlay.others)]
        if upset == "isolation" and rng.random() < _ORPHAN_SHARE:
            overlay.orphan(mote, at)
        elif upset == "isolation":
            reboots = rng.random() < 0.3
            away_s = rng.uniform(0, 30) if reboots else rng.uniform(120, 600)
            overlay.isolate(mote, (at, at + away_s), reboots)
        elif upset == "routing":
            overlay.collapse(at)


def _with_ticks(reports: Reports, cpu: NDArray[np.float64], *radio: NDArray[np.float64]) -> Reports:
    changed, ticks = reports.copy(), reports["cpu"] + reports["lpm"]
    changed["cpu"] = np.minimum(cpu, ticks)
    changed["lpm"] = ticks - changed["cpu"]
    changed["transmit"], changed["listen"] = radio
    return changed
