"""What the student learns from: the user's runs, augmented, and simulated networks.

Recorded runs hold too few relays, lossy links and surges to learn the difference from an attack.
So ContikiMAC networks are simulated whole, and attacks and upsets are laid over calm TSCH runs.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.readers.runs import Run
from edgewarden.detectors.sleep.records import BARRAGE, CLASSES, NORMAL, STATES, WORMHOLE
from edgewarden.detectors.sleep.simulation.scenarios import THREATS, varied_scenario
from edgewarden.detectors.sleep.simulation.traffic import Counts
from edgewarden.detectors.sleep.simulation.tsch import is_tsch
from edgewarden.detectors.sleep.stream.features import FEATURES, OWN_FEATURES, fresh_features
from edgewarden.detectors.sleep.stream.reports import (
    LINK_TX,
    NOT_COUNTED,
    REPORT,
    STEPS_PER_S,
    UDP_RX,
    Reports,
    reports_of,
)
from edgewarden.detectors.sleep.training import augmentation
from edgewarden.detectors.sleep.training.augmentation import UPSETS, Trace
from edgewarden.models.model import Floats, Labels, Predictor
from edgewarden.progress import track
from edgewarden.training.examples import UNLABELLED, Examples
from edgewarden.training.fitting import fit
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import Split

ARCH = "mlp:30,18"  # as int8, with its features and the Contiki-NG module, under 6 KB of flash
_EPOCHS = 20
NETWORKS = 2_000
_MIX = (None, None, *THREATS)
_ROWS_PER_NETWORK = 200
# A run is shown in many versions. Each gives as many rows, so that a long run has no more say.
_VERSIONS, _UPSET_VERSIONS, _ROWS_PER_VERSION, _FEWEST_RUN_ROWS = 16, 56, 400, 90_000
# No simulator gives TSCH its variety, so a run that is short enough has more and smaller versions.
_SHORT_RUN_REPORTS, _SHORT_RUN_REPEATS = 20_000, 4
_FEATURE_NOISE = 2.0  # an eighth of an octave, so that the few recorded upsets are not memorised
_VALIDATION_SHARE = 0.1
# How often a row of each class is drawn. The less that a mote can show, the less sure the model
# gets, and the more an attack must weigh to be found.
_CONTIKIMAC_WEIGHTS = np.array([1.0, 4.1, 1.1, 4.1])
_TSCH_WEIGHTS = np.array([[1.0, 28, 19, 27], [1, 10, 7, 12], [1, 10, 18, 15]])  # by its counters
_AMBIGUOUS_WEIGHT = 0.5  # of an attack that a harmless network could match
_PEERS_LOST, _HAS_PEERS = FEATURES.index("peers_lost"), FEATURES.index("has_peers")
_UNSTABLE = 18  # in `peers_lost`: one mote in fourteen has just lost the network
_CALM_BEFORE_S, _RECOVERY_S = 300.0, 200.0
_SIMULATED_PERIODS_S = (*[5] * 11, 2, 10, 15, 15, 30, 60, 60, 60, 300)
_CONTIKIMAC_PERIODS_S, _TSCH_PERIODS_S = (*[0] * 8, 15, 60, 60, 300), (0, 0, 10, 15, 30, 60, 60)
_LONG_RUN_S, _LONG_RUN_SHARE = 4 * 3600.0, 0.03  # a baseline sinks as it meets quieter spells
_AWAKE_SHARE, _PARTLY_HEARD_SHARE, _THINNED_SHARE = 0.08, 0.25, 0.5
_LATE_SHARE, _ALONE_SHARE = 0.4, 0.15  # watched from within the attack; with no peers, as on a mote
_TROUBLE = [FEATURES.index(name) for name in ("heard_rise", "fine_transmit_fall")]
_PLAIN_TROUBLE, _TROUBLE_WEIGHT = 14, 1.6
_PLAIN_WORMHOLE = 0.85  # of the acknowledgements withheld
_SHORTEST_CALM_S = 600.0

Rows = tuple[Floats, Labels]


def student_options(options: TrainOptions) -> TrainOptions:
    strategy = options.strategy or (None if options.teacher else "direct")
    return replace(
        options, arch=options.arch or ARCH, strategy=strategy, epochs=options.epochs or _EPOCHS
    )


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
            rows += _run_rows(run, share, _FEWEST_RUN_ROWS / len(runs), rng)
        x, y = (np.concatenate(column) for column in zip(*rows, strict=True))
        groups = np.repeat(np.arange(len(rows)), [len(labels) for _, labels in rows])
        parts.append(
            Examples(x=x, y=y, groups=groups, features=FEATURES, classes=CLASSES, augmented=True)
        )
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
        reports = np.zeros(labels.shape, REPORT)
        reports["time"], reports["mote"] = np.indices(labels.shape)
        reports["time"] *= period_s
        reports["period"] = reports["counted"] = round(period_s * STEPS_PER_S)
        reports["packets"] = NOT_COUNTED
        for place, name in enumerate(STATES):
            reports[name] = ticks[..., place]
        trace = Trace(reports.ravel(), labels.ravel().clip(min=NORMAL))  # an attacker is no victim
        # With no calm before it, only a strong wormhole differs from a bad link.
        if all(one.attack.unacked > _PLAIN_WORMHOLE for one in scenario.episodes):
            trace = _perhaps_late(trace, rng)
        rows.append(_sampled(trace, False, _ROWS_PER_NETWORK, rng))
    return np.concatenate([x for x, _ in rows]), np.concatenate([y for _, y in rows])


def _keep_awake(ticks: Counts, rng: np.random.Generator) -> None:
    """For all or part of the run, radios stay on: always, or in windows of the protocol's own."""
    span = ticks[slice(*np.sort(rng.integers(-len(ticks), 2 * len(ticks), 2)).clip(min=0))]
    idle = span[..., 0] + span[..., 1] - span[..., 2] - span[..., 3]
    share = 1.0 if rng.random() < 0.4 else rng.uniform(0.1, 0.6)
    awake = rng.random((len(span), 1)) < rng.choice([1, rng.uniform(0.2, 1)])
    span[..., 3] += (idle * share * awake).astype(np.int64)


def _run_rows(run: Run, share: float, fewest: float, rng: np.random.Generator) -> list[Rows]:
    if run.labels is None or run.records.is_empty():
        return []
    trace = Trace(reports_of(run.records), run.labels)
    tsch, times = is_tsch(trace.reports), trace.reports["time"]
    repeats = _SHORT_RUN_REPEATS if tsch and len(times) < _SHORT_RUN_REPORTS else 1
    count, share = max(_ROWS_PER_VERSION, fewest / _VERSIONS) / repeats, share * repeats

    def sampled(version: Trace, count: float) -> Rows:
        period_s = rng.choice(_TSCH_PERIODS_S if tsch else _CONTIKIMAC_PERIODS_S)
        return _sampled(
            _perhaps_late(augmentation.less_often(version, period_s), rng), tsch, count, rng
        )

    rows = [sampled(trace, count) for _ in range(round(share * _VERSIONS))]
    calm_s = times[run.labels > NORMAL].min(initial=times[-1]) - times[0]
    if tsch and calm_s > _SHORTEST_CALM_S and trace.reports["mote"].any():
        calm = trace.take(times < times[0] + calm_s)
        for turn in range(round(share * _UPSET_VERSIONS)):
            upset = augmentation.with_upset(calm, UPSETS[turn % len(UPSETS)], rng)
            rows.append(sampled(upset, count / 2))
    return rows


def _perhaps_late(trace: Trace, rng: np.random.Generator) -> Trace:
    return augmentation.watched_late(trace, rng) if rng.random() < _LATE_SHARE else trace


def _sampled(trace: Trace, tsch: bool, count: float, rng: np.random.Generator) -> Rows:
    """About `count` rows, as another build of the firmware on another radio might give them."""
    if rng.random() < _PARTLY_HEARD_SHARE:
        trace = augmentation.partly_heard(trace, 0 if tsch else int(rng.integers(1, 4)))
    if tsch and rng.random() < _THINNED_SHARE:
        trace = augmentation.thinned(trace, rng)
    reports, labels = trace
    rebuilt = augmentation.on_other_tsch_motes if tsch else augmentation.on_other_contikimac_motes
    x = fresh_features(reports := rebuilt(reports, rng))
    if rng.random() < _ALONE_SHARE:
        x[:, len(OWN_FEATURES) :] = 0
    weights = _tsch_weights(reports, x, labels) if tsch else _CONTIKIMAC_WEIGHTS[labels]
    weights *= labels != UNLABELLED
    # Motes that overhear an attack, or have just come out of one, are the likeliest mistakes.
    troubled = (x[:, _TROUBLE] > _PLAIN_TROUBLE).any(axis=1)
    weights *= np.where(troubled & (labels == NORMAL), _TROUBLE_WEIGHT, 1)
    # With replacement, or a log of few reports could not give its attacks their weight.
    drawn = np.repeat(np.arange(len(x)), rng.poisson(weights * count / max(weights.sum(), 1)))
    x = x[drawn]
    if tsch:  # a 0 may stand for what is not known, so it gets no noise
        x += np.rint(rng.normal(0, _FEATURE_NOISE, x.shape)) * (x != 0)
    return x, labels[drawn]


def _tsch_weights(reports: Reports, x: Floats, labels: Labels) -> NDArray[np.float64]:
    """To learn an attack from rows that a harmless network also gives is to learn false alarms."""
    onset, times = (labels > NORMAL).argmax(), reports["time"]
    has_link, has_ip = reports["packets"][onset, [LINK_TX, UDP_RX]] >= 0
    is_unstable, is_wormhole = x[:, _PEERS_LOST] > _UNSTABLE, labels == WORMHOLE
    # Failing routes look like a wormhole, whose own victims go on to make the network unstable.
    ambiguous = is_wormhole & is_unstable[onset]
    if not has_ip:  # their repairs and loops then look like the other attacks too
        ambiguous |= (labels > NORMAL) & ((is_unstable & ~is_wormhole) | (x[:, _HAS_PEERS] == 0))
        if times[onset] < times[0] + _CALM_BEFORE_S:  # and a busy relay looks like a victim
            ambiguous |= (labels == BARRAGE) | (is_wormhole & ~has_link)
    weights = np.where(ambiguous, _AMBIGUOUS_WEIGHT, _TSCH_WEIGHTS[int(has_link) + has_ip, labels])
    # Until a wormhole's victim has a parent again, nothing shows that the attack has ended.
    was_victim = np.isin(reports["mote"], reports["mote"][is_wormhole])
    since_s = times - times[is_wormhole].max(initial=-np.inf)
    return np.where(was_victim & (since_s > 0) & (since_s < _RECOVERY_S), 0, weights)
