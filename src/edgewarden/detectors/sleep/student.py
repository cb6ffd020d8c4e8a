"""What the student learns from: the user's runs, bent several ways, and simulated networks.

A dozen runs hold too few relays, lossy links and surges to learn the difference from an attack,
so most rows are simulated. The runs keep the simulator honest.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep import features
from edgewarden.detectors.sleep.features import FEATURES, STEPS_PER_S, Reports
from edgewarden.detectors.sleep.records import CLASSES, NORMAL
from edgewarden.detectors.sleep.runs import Run
from edgewarden.detectors.sleep.scenarios import THREATS, varied_scenario
from edgewarden.models.model import Floats, Labels, Predictor
from edgewarden.progress import track
from edgewarden.training.examples import UNLABELLED, Examples
from edgewarden.training.fitting import fit
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import Split

ARCH = "mlp:21"  # with its scaler, the most that stays under 2 KB as float32
NETWORKS = 1_600
_ROWS_PER_NETWORK = 110
_RUN_ROWS = 80_000  # shared equally among the runs, so that a long one has no more say
_VALIDATION_SHARE = 0.15
_ATTACK_WEIGHT = 2.5  # attack rows are drawn this much more often, which favours macro F1
_SIMULATED_PERIODS_S = (5, 5, 5, 5, 5, 5, 5, 2, 10, 15, 30, 60, 60, 60, 300)
_JOINED_REPORTS = (1, 1, 1, 1, 1, 1, 1, 2, 3, 12, 12, 60)  # a run's reports, summed into one
_FEWEST_REPORTS = 5
_LONG_RUN_S, _LONG_RUN_SHARE = 4 * 3600.0, 0.03  # a baseline sinks as it meets quieter spells
_ALWAYS_ON_SHARE = 0.03

Rows = tuple[Floats, Labels]


def student_options(options: TrainOptions) -> TrainOptions:
    strategy = options.strategy or (None if options.teacher else "direct")
    return replace(options, arch=options.arch or ARCH, strategy=strategy)


def fit_student(runs: Sequence[Run], seed: int) -> Predictor:
    """The default recipe, on every labelled record of these runs."""
    train, validation = lessons(runs, seed)
    split = Split(train, validation, validation.take(np.arange(0)), "")
    return fit(split, student_options(TrainOptions(seed=seed))).predictor


def lessons(runs: Sequence[Run], seed: int) -> tuple[Examples, Examples]:
    """Rows to train on, and rows to stop by: other networks, and other bendings of the runs."""
    rng = np.random.default_rng(seed)
    parts = []
    for part, share in enumerate((1.0, _VALIDATION_SHARE)):
        rows = [_simulated_rows(round(NETWORKS * share), seed, part)]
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
        scenario = varied_scenario(rng, duration_s, (None, *THREATS)[number % len(CLASSES)])
        ticks = scenario.play(period_s, rng)
        labels = scenario.labels(period_s, *ticks.shape[:2])
        if rng.random() < _ALWAYS_ON_SHARE:
            span = slice(*np.sort(rng.integers(-len(ticks), 2 * len(ticks), 2)).clip(min=0))
            ticks[span, :, 3] = ticks[span, :, 0] + ticks[span, :, 1] - ticks[span, :, 2]
            labels[span] = NORMAL
        steps = np.full(labels.size, round(period_s * STEPS_PER_S))
        reports = np.vstack([ticks.reshape(labels.size, -1).T[:4], steps])
        motes = np.tile(np.arange(labels.shape[1]), len(labels))
        rows.append(_draw(motes, reports, labels.ravel(), _ROWS_PER_NETWORK, rng))
    return np.concatenate([x for x, _ in rows]), np.concatenate([y for _, y in rows])


def _run_rows(run: Run, count: float, rng: np.random.Generator) -> list[Rows]:
    if run.labels is None:
        return []
    motes, reports = features.mote_numbers(run.records)[1], features.reports_of(run.records)
    each = count / len(_JOINED_REPORTS)
    return [
        _draw(*join_reports(motes, reports, run.labels, joined), each, rng)
        for joined in _JOINED_REPORTS
        if joined == 1 or len(motes) >= _FEWEST_REPORTS * joined * (motes.max() + 1)
    ]


def join_reports(
    motes: NDArray[np.int64], reports: Reports, labels: Labels, joined: int
) -> tuple[NDArray[np.int64], Reports, Labels]:
    """As if each mote reported `joined` times less often. The label is that of the middle."""
    order = np.argsort(motes, kind="stable")
    by_mote = np.split(order, np.flatnonzero(np.diff(motes[order])) + 1)
    members = np.concatenate([rows[: len(rows) // joined * joined] for rows in by_mote])
    members = members.reshape(-1, joined)
    # One hidden report hides the whole, or held-out rows would leak into training.
    hidden = (labels[members] == UNLABELLED).any(axis=1)
    middle = np.where(hidden, UNLABELLED, labels[members[:, joined // 2]])
    return motes[members[:, 0]], reports[:, members].sum(axis=2), middle


def _draw(
    motes: NDArray[np.int64],
    reports: Reports,
    labels: Labels,
    count: float,
    rng: np.random.Generator,
) -> Rows:
    """About `count` rows, as another build of the firmware on another radio might give them."""
    cpu, lpm, transmit, listen, steps = reports
    elapsed = cpu + lpm
    # Compilers change the work done, but not the CPU's wait for the radio.
    waiting = np.minimum(cpu, 1.35 * transmit)
    cpu = np.minimum(waiting + (cpu - waiting) * rng.choice([1, rng.uniform(0.4, 1.2)]), elapsed)
    radio = rng.lognormal(0, 0.07)
    bent = np.array([cpu, elapsed - cpu, transmit * radio, listen * radio, steps], np.int64)
    x = features.fresh_features(motes, bent)
    weights = np.where(labels > NORMAL, _ATTACK_WEIGHT, labels == NORMAL)
    keep = rng.random(len(labels)) * weights.sum() < weights * count
    return x[keep], labels[keep]
