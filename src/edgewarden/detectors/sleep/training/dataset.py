"""What the student learns from: the user's runs, augmented, and simulated networks.

A dozen runs hold too few relays, lossy links and surges to learn the difference from an attack,
so most rows are simulated. The runs keep the simulator honest.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.readers.runs import Run
from edgewarden.detectors.sleep.records import CLASSES, STATES
from edgewarden.detectors.sleep.simulation.contikimac import CPU_PER_STROBE_TICK
from edgewarden.detectors.sleep.simulation.scenarios import THREATS, varied_scenario
from edgewarden.detectors.sleep.simulation.traffic import Counts
from edgewarden.detectors.sleep.stream import features
from edgewarden.detectors.sleep.stream.features import FEATURES, STEPS_PER_S, Reports
from edgewarden.models.model import Floats, Labels, Predictor
from edgewarden.progress import track
from edgewarden.training.examples import UNLABELLED, Examples
from edgewarden.training.fitting import fit
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import Split

ARCH = "mlp:16,8"  # 444 weights: under 2 KB as float32, and 4 KB of AVR flash with the features
NETWORKS = 2_000
_MIX = (None, None, *THREATS)
_ROWS_PER_NETWORK = 150
_RUN_ROWS = 90_000  # shared equally among the runs, so that a long one has no more say
_VALIDATION_SHARE = 0.15
# How often a row of each class is drawn. Congestion passes for a wormhole, so that gets least.
_CLASS_WEIGHTS = np.array([1.0, 2.8, 1.3, 1.8])
_SIMULATED_PERIODS_S = (*[5] * 11, 2, 10, 15, 15, 30, 60, 60, 60, 300)
_JOINED_REPORTS = (1, 1, 1, 1, 1, 1, 1, 1, 12, 12, 60)  # a run's reports, summed into one
_CPU_WORK_SCALES = (*[1] * 7, 1.2, 0.7, 0.5, 0.25, 0.12)  # a Firefly is the last
_FEWEST_REPORTS = 5
_LONG_RUN_S, _LONG_RUN_SHARE = 4 * 3600.0, 0.03  # a baseline sinks as it meets quieter spells
_AWAKE_SHARE = 0.08

Rows = tuple[Floats, Labels]


def student_options(options: TrainOptions) -> TrainOptions:
    strategy = options.strategy or (None if options.teacher else "direct")
    return replace(options, arch=options.arch or ARCH, strategy=strategy)


def fit_student(runs: Sequence[Run], seed: int, networks: int = NETWORKS) -> Predictor:
    """The default recipe, on every labelled record of these runs and on simulated networks."""
    train, validation = training_sets(runs, seed, networks)
    split = Split(train, validation, validation.take(np.arange(0)), "")
    return fit(split, student_options(TrainOptions(seed=seed))).predictor


def training_sets(runs: Sequence[Run], seed: int, networks: int) -> tuple[Examples, Examples]:
    """Rows to train on, and rows to stop by: other networks, and the runs augmented anew."""
    rng = np.random.default_rng(seed)
    parts = []
    for part, share in enumerate((1.0, _VALIDATION_SHARE)):
        rows = [_simulated_rows(math.ceil(networks * share), seed, part)] if networks else []
        for run in runs:
            rows += _run_rows(run, share * _RUN_ROWS / len(runs), rng)
        x, y = (np.concatenate(column) for column in zip(*rows, strict=True))
        groups = np.repeat(np.arange(len(rows)), [len(labels) for _, labels in rows])
        parts.append(Examples(x=x, y=y, groups=groups, features=FEATURES, classes=CLASSES))
    return parts[0], parts[1]


@lru_cache(maxsize=2)  # a study trains many times with one seed
def _simulated_rows(networks: int, seed: int, part: int) -> Rows:
    rng = np.random.default_rng([seed, part])
    rows = []
    for number in track(range(networks), "Simulating networks"):
        period_s = float(rng.choice(_SIMULATED_PERIODS_S))
        duration_s = max(1_800.0, 20 * period_s)
        if rng.random() < _LONG_RUN_SHARE:
            duration_s = _LONG_RUN_S
        scenario = varied_scenario(rng, duration_s, _MIX[number % len(_MIX)])
        ticks = scenario.play(period_s, rng)
        labels = scenario.labels(period_s, *ticks.shape[:2])
        if not scenario.episodes and rng.random() < _AWAKE_SHARE:
            _keep_awake(ticks, rng)
        steps = np.full(labels.size, round(period_s * STEPS_PER_S))
        reports = np.vstack([ticks.reshape(labels.size, -1).T[: len(STATES)], steps])
        motes = np.tile(np.arange(labels.shape[1]), len(labels))
        rows.append(_augmented(motes, reports, labels.ravel(), _ROWS_PER_NETWORK, rng))
    return np.concatenate([x for x, _ in rows]), np.concatenate([y for _, y in rows])


def _keep_awake(ticks: Counts, rng: np.random.Generator) -> None:
    """For all or part of the run, radios stay on: always, or in windows of the protocol's own."""
    span = ticks[slice(*np.sort(rng.integers(-len(ticks), 2 * len(ticks), 2)).clip(min=0))]
    idle = span[..., 0] + span[..., 1] - span[..., 2] - span[..., 3]
    share = 1.0 if rng.random() < 0.4 else rng.uniform(0.1, 0.6)
    awake = rng.random((len(span), 1)) < rng.choice([1, rng.uniform(0.2, 1)])
    span[..., 3] += (idle * share * awake).astype(np.int64)


def _run_rows(run: Run, count: float, rng: np.random.Generator) -> list[Rows]:
    if run.labels is None:
        return []
    motes, reports = features.mote_numbers(run.records)[1], features.reports_of(run.records)
    each = count / len(_JOINED_REPORTS)
    return [
        _augmented(*_joined_reports(motes, reports, run.labels, joined), each, rng)
        for joined in _JOINED_REPORTS
        if joined == 1 or len(motes) >= _FEWEST_REPORTS * joined * (motes.max() + 1)
    ]


def joined_places(motes: NDArray[np.int64], joined: int) -> NDArray[np.intp]:
    """Were each mote to report `joined` times less often: the places that each report covers."""
    order = np.argsort(motes, kind="stable")
    by_mote = np.split(order, np.flatnonzero(np.diff(motes[order])) + 1)
    whole = np.concatenate([rows[: len(rows) // joined * joined] for rows in by_mote])
    return whole.reshape(-1, joined)


def _joined_reports(
    motes: NDArray[np.int64], reports: Reports, labels: Labels, joined: int
) -> tuple[NDArray[np.int64], Reports, Labels]:
    """A longer report is labelled as what most of it was, so it takes the label of its middle."""
    members = joined_places(motes, joined)
    # One hidden report hides the whole, or held-out rows would leak into training.
    hidden = (labels[members] == UNLABELLED).any(axis=1)
    middle = np.where(hidden, UNLABELLED, labels[members[:, joined // 2]])
    return motes[members[:, 0]], reports[:, members].sum(axis=2), middle


def _augmented(
    motes: NDArray[np.int64],
    reports: Reports,
    labels: Labels,
    count: float,
    rng: np.random.Generator,
) -> Rows:
    """About `count` rows, as another build of the firmware on another radio might give them."""
    cpu, lpm, transmit, listen, steps = reports
    elapsed = cpu + lpm
    # Compilers and processors change the work done, but not the CPU's wait for the radio.
    waiting = np.minimum(cpu, CPU_PER_STROBE_TICK * transmit)
    cpu = np.minimum(waiting + (cpu - waiting) * rng.choice(_CPU_WORK_SCALES), elapsed)
    radio = rng.lognormal(0, 0.07)
    scaled = np.array([cpu, elapsed - cpu, transmit * radio, listen * radio, steps], np.int64)
    x = features.fresh_features(motes, scaled)
    weights = np.where(labels == UNLABELLED, 0, _CLASS_WEIGHTS[labels])
    keep = rng.random(len(labels)) * weights.sum() < weights * count
    return x[keep], labels[keep]
