"""Which records train a model and which test it, under each protocol."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold, train_test_split

from edgewarden.detectors.sleep import paper
from edgewarden.detectors.sleep.readers.runs import Run
from edgewarden.detectors.sleep.records import CLASSES, NORMAL
from edgewarden.errors import InputError
from edgewarden.training.examples import Examples
from edgewarden.training.splits import FRACTIONS, Split
from edgewarden.training.tuning.folds import Fold

Rows = NDArray[np.int64]

LONG_RUN_SHARE = 0.9  # of the longest run. The paper's protocols are for runs of one length.
TEST_SHARE = 0.25
TEMPORAL_TRAINING_SHARE = 2 / 3  # two hours of three
STOPPING_SHARE = 0.15  # of the training side, on which the networks stop early
RUN_FOLDS = 3
MIN_CLASS_RECORDS = 20  # leaves every one of ten folds a record of the class


@dataclass(frozen=True, eq=False)
class Plan:
    """Places in the corpus."""

    train: Rows
    validation: Rows
    test: Rows


class Corpus:
    """The records of every run, end to end. A label below zero is neither learned nor scored."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = runs
        self.y = np.concatenate([np.asarray(run.labels) for run in runs])
        self.run_of = np.repeat(np.arange(len(runs)), [len(run.records) for run in runs])
        records = pl.concat(run.records for run in runs).with_columns(run=self.run_of)
        if any(records[name].has_nulls() for name in paper.FEATURES):
            raise InputError(
                "The study needs the paper's ten counters, and some of the input lacks them. "
                "Give only Powertrace logs or ten-column tables."
            )
        elapsed = pl.col("time") - pl.col("time").min().over("run")
        self._elapsed_s = records.select(elapsed).to_series().to_numpy()
        self.duration_s = np.array([np.ptp(run.records["time"].to_numpy()) for run in runs])
        if not self.duration_s.all():
            name = runs[int(self.duration_s.argmin())].name
            raise InputError(f"Every record of {name} is at one moment. Check its times.")
        self.period_s = float(np.median(records["period_s"].to_numpy()))
        self.mote_of = records.select(pl.struct("run", "device").rank("dense")).to_numpy()[:, 0]
        self.is_long = self.duration_s >= LONG_RUN_SHARE * self.duration_s.max()
        self.paper_rows = np.flatnonzero((self.y >= 0) & self.is_long[self.run_of])
        counts = np.bincount(self.y[self.paper_rows])
        if (counts >= MIN_CLASS_RECORDS).sum() < max(2, np.count_nonzero(counts)):
            found = ", ".join(f"{n:,} {name}" for name, n in zip(CLASSES, counts, strict=False))
            raise InputError(
                f"The longest runs hold {found or 'no labelled'} records. The study needs two "
                f"labels or more, each with {MIN_CLASS_RECORDS} records. Give longer attack runs."
            )

    def examples(self, features: tuple[str, ...]) -> Examples:
        x = np.concatenate([paper.CounterRows(features).feed(run.records) for run in self.runs])
        return Examples(x=x, y=self.y, groups=self.run_of, features=features, classes=CLASSES)

    def split(self, features: tuple[str, ...], plan: Plan) -> Split:
        take = self.examples(features).take
        return Split(take(plan.train), take(plan.validation), take(plan.test), "a study's protocol")

    def window_ends(self, rows: Rows) -> Rows:
        """Those of `rows` at which one of the LSTM's strided windows ends."""
        features = paper.features_for("lstm")
        ends = np.concatenate([paper.training_rows(run.records, features) for run in self.runs])
        if not ends[rows].any():
            raise InputError(
                f"The runs are too short for the LSTM's windows of {paper.WINDOW_STEPS} reports "
                "on each side of a split. Give runs with at least 100 reports from each mote."
            )
        return rows[ends[rows]]

    def progress(self, rows: Rows) -> NDArray[np.float64]:
        """How far through its run each record is, from 0 to 1."""
        return np.asarray(self._elapsed_s[rows] / self.duration_s[self.run_of[rows]])


def random_plan(corpus: Corpus, seed: int) -> Plan:
    """The paper's stratified 75/25 split, which puts a mote's successive reports on both sides."""

    def cut(rows: Rows, share: float) -> list[Rows]:
        parts = train_test_split(rows, test_size=share, stratify=corpus.y[rows], random_state=seed)
        return [np.sort(part) for part in parts]

    rest, test = cut(corpus.paper_rows, TEST_SHARE)
    train, validation = cut(rest, STOPPING_SHARE)
    return Plan(train, validation, test)


def _in_time(corpus: Corpus, rows: Rows, first_cut: float, second_cut: float) -> Plan:
    part = np.digitize(corpus.progress(rows), [first_cut, second_cut])
    if len(np.unique(part)) < 3:
        raise InputError(
            "Too few records lie early or late in their runs to split them in time. "
            "Give longer runs, labelled from end to end."
        )
    return Plan(rows[part == 0], rows[part == 1], rows[part == 2])


def chronological_plan(corpus: Corpus) -> Plan:
    """The LSTM's own protocol: each run's windows, 70/15/15 in time."""
    return _in_time(corpus, corpus.window_ends(corpus.paper_rows), FRACTIONS[0], 1 - FRACTIONS[2])


def temporal_plan(corpus: Corpus) -> Plan:
    """The paper's first two hours against the third."""
    cut = TEMPORAL_TRAINING_SHARE
    return _in_time(corpus, corpus.paper_rows, cut * (1 - STOPPING_SHARE), cut)


def unseen_run_plans(corpus: Corpus, seed: int) -> list[Plan]:
    """Each run is tested once, and the runs of each attack are spread over the folds."""
    if len(corpus.runs) < RUN_FOLDS:
        return []
    rows = np.flatnonzero(corpus.y >= 0)
    counts = np.zeros((len(corpus.runs), len(CLASSES)), np.int64)
    np.add.at(counts, (corpus.run_of[rows], corpus.y[rows]), 1)
    counts[:, NORMAL] = 0
    order = np.lexsort((-counts.max(axis=1), counts.argmax(axis=1)))
    fold_of = (np.argsort(order) % RUN_FOLDS)[corpus.run_of[rows]]
    random, plans = np.random.default_rng(seed), []
    for fold in range(RUN_FOLDS):
        rest, test = rows[fold_of != fold], rows[fold_of == fold]
        if not len(test) or len(np.unique(corpus.y[rest])) < 2:
            return []
        motes = random.permutation(np.unique(corpus.mote_of[rest]))
        stops = np.isin(corpus.mote_of[rest], motes[: max(1, round(STOPPING_SHARE * len(motes)))])
        plans.append(Plan(rest[~stops], rest[stops], test))
    return plans


def stratified_folds(corpus: Corpus, rows: Rows, count: int, seed: int) -> list[Fold]:
    """The paper's cross-validation, blind to motes and to time."""
    return list(StratifiedKFold(count, shuffle=True, random_state=seed).split(rows, corpus.y[rows]))
