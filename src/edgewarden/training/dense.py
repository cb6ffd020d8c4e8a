"""Train a dense model: several starts, Adam, and the weights that validate best."""

from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean
from typing import Literal

import numpy as np

from edgewarden.models.dense import Dense
from edgewarden.models.model import Floats
from edgewarden.training.backprop import run_epoch
from edgewarden.training.distillation import SMALLEST_PROBABILITY, Targets
from edgewarden.training.examples import Examples
from edgewarden.training.metrics import macro_f1
from edgewarden.training.splits import Split

NARROW_UNITS = 16  # up to here a network often starts with the units it needs switched off
TINY_UNITS = 4  # too few to overfit, so the training rows help to tell good weights from lucky
TRIAL_EPOCHS = 4  # enough to tell a start that is stuck
MIN_STEPS_PER_EPOCH = 150  # a small table gets smaller batches, then several passes an epoch
MIN_BATCH_ROWS, MAX_BATCH_ROWS = 64, 1024
NORMAL_QUARTILE = 0.32  # a quarter of a normal distribution lies within this of its middle
SCALING_ROWS = 10_000
MAX_MAGNIFICATION = 30  # beyond it, a column's outliers swamp the others' gradients
MIN_GAIN = 1e-4  # scikit-learn's tolerance


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """How to train. What is left as None is chosen from the size of the network and the data."""

    learning_rate: float | None = None
    batch_rows: int | None = None
    starts: int | None = None
    epochs: int = 60
    patience: int = 6  # epochs with no gain before stopping
    cooling: float = 0.6  # what an epoch with no gain does to the learning rate
    annealed: bool = False  # the learning rate falls in a line to 0, and the last weights are kept
    l2: float = 0.0
    watch: Literal["validation_f1", "training_loss"] = "validation_f1"
    initial_weights: Literal["torch", "glorot"] = "glorot"
    class_weights: tuple[float, ...] | None = None
    robust_scaling: bool = False


def default_schedule(examples: Examples, epochs: int | None = None) -> Schedule:
    """A user's own columns may have long tails, beside which their detail is slow to learn."""
    schedule = Schedule()
    if examples.raw_columns:
        schedule = Schedule(epochs=100, patience=15, cooling=0.85, robust_scaling=True)
    elif examples.augmented:  # validation cannot tell when the recordings are being memorised
        schedule = Schedule(annealed=True, l2=0.3)
    return replace(schedule, epochs=epochs or schedule.epochs)


def fit_dense(
    split: Split, hidden: tuple[int, ...], targets: Targets, schedule: Schedule, seed: int
) -> Dense:
    """Scaling comes from the training part alone, and the test part is never read."""
    narrow = 0 < min(hidden, default=0) <= NARROW_UNITS
    rate = schedule.learning_rate or (0.03 if max(hidden, default=0) <= NARROW_UNITS else 0.01)
    data = TrainingSet(split, targets, schedule)
    random = np.random.default_rng(seed)
    runs = [
        Restart(data, data.new_network(hidden, random), rate, random)
        for _ in range(schedule.starts or (8 if narrow else 1))
    ]
    for run in runs:
        run.train(until_epoch=min(TRIAL_EPOCHS, schedule.epochs))
    leader = max(runs, key=lambda run: run.best_score)
    leader.train(until_epoch=schedule.epochs)
    return leader.best


class TrainingSet:
    """The data as the kernels take it, shared by every start."""

    def __init__(self, split: Split, targets: Targets, schedule: Schedule) -> None:
        self.split, self.targets, self.schedule = split, targets, schedule
        x = split.train.x
        columns = np.ascontiguousarray(x.T)
        self.mean = columns.mean(axis=1, dtype=np.float64).astype(np.float32)
        spread = columns.std(axis=1, dtype=np.float64).astype(np.float32)
        self.scale = np.where(spread > 1e-6 * np.abs(self.mean) + 1e-30, spread, np.float32(1))
        if schedule.robust_scaling:
            self.mean, self.scale = _robust_scaling(columns, self.scale)
        weights = np.array(schedule.class_weights or [1.0] * len(split.train.classes), np.float32)
        row_weights = weights[targets.labels]
        soft = [] if targets.soft is None else [targets.soft]
        taught = np.column_stack([row_weights / row_weights.mean(), targets.labels, *soft])
        self.table: Floats = np.concatenate([x, taught], axis=1, dtype=np.float32)
        fitting = min(max(len(x) // MIN_STEPS_PER_EPOCH, MIN_BATCH_ROWS), MAX_BATCH_ROWS)
        self.batch_rows = schedule.batch_rows or fitting - fitting % MIN_BATCH_ROWS
        wanted_rows = MIN_STEPS_PER_EPOCH * MIN_BATCH_ROWS
        self.passes = 1 if schedule.batch_rows else -(-wanted_rows // max(len(x), MIN_BATCH_ROWS))

    def new_network(self, hidden: tuple[int, ...], random: np.random.Generator) -> Dense:
        weights, biases = [], []
        for n, m in pairwise((len(self.mean), *hidden, len(self.split.train.classes))):
            bound = n**-0.5 if self.schedule.initial_weights == "torch" else (6 / (n + m)) ** 0.5
            weights.append(random.uniform(-bound, bound, (n, m)).astype(np.float32))
            biases.append(random.uniform(-bound, bound, m).astype(np.float32))
        return Dense(self.mean, self.scale, weights, biases)

    def score(self, network: Dense) -> float:
        """Higher is better."""
        if self.schedule.watch == "validation_f1":
            parts = [self.split.validation]
            if 0 < max(network.widths[1:-1], default=0) <= TINY_UNITS:
                parts.append(self.split.train)
            return fmean(macro_f1(p.y, network.predict(p.x), len(p.classes)) for p in parts)
        scores = network.scores(self.split.train.x)
        chances = np.take_along_axis(scores, self.targets.labels[:, None], axis=1)
        return float(np.log(np.maximum(chances, SMALLEST_PROBABILITY)).mean())


def _robust_scaling(columns: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and a spread from the nearest quarter of its other values."""
    sample = columns[:, :: -(-columns.shape[1] // SCALING_ROWS)]
    median = np.median(sample, axis=1)
    distances = np.abs(sample - median[:, None])
    near = [np.quantile(row[row > 0], 0.25) if row.any() else np.inf for row in distances]
    return median, np.clip(
        np.divide(near, NORMAL_QUARTILE), spread / MAX_MAGNIFICATION, spread
    ).astype(np.float32)


class Restart:
    """One start, which can be trained a few epochs at a time."""

    def __init__(
        self, data: TrainingSet, network: Dense, rate: float, random: np.random.Generator
    ) -> None:
        self.data, self.rate, self.random = data, rate, random
        self.best, self.best_score = network, -np.inf
        self.packed = network.packed.copy()
        self.moments = np.zeros((2, network.parameters), np.float32)
        self.steps = self.epochs = self.stale_epochs = 0

    def epoch(self) -> None:
        data = self.data
        rate = self.rate * (1 - data.schedule.annealed * self.epochs / data.schedule.epochs)
        for _ in range(data.passes):
            self.steps = run_epoch(
                self.packed,
                self.moments,
                self.steps,
                data.table,
                self.random.permutation(len(data.table)),
                data.batch_rows,
                float(data.targets.alpha),
                float(data.targets.temperature),
                float(rate),
                float(data.schedule.l2),
            )
        self.epochs += 1

    def train(self, until_epoch: int) -> None:
        schedule = self.data.schedule
        while self.epochs < until_epoch and self.stale_epochs < schedule.patience:
            self.epoch()
            network = self.best.with_packed(self.packed)
            score = self.data.score(network)
            gained = schedule.annealed or score > self.best_score + MIN_GAIN
            self.stale_epochs = 0 if gained else self.stale_epochs + 1
            self.rate *= 1 if gained else schedule.cooling
            if gained or score > self.best_score:
                self.best, self.best_score = network, score
