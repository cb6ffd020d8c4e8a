"""Trains and tests every model under every protocol."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import msgspec
import numpy as np

from edgewarden.detectors.sleep import paper
from edgewarden.detectors.sleep.inputs import rows_of_run
from edgewarden.detectors.sleep.records import CLASSES, INTERVAL_COUNTERS
from edgewarden.detectors.sleep.stream.features import FEATURES
from edgewarden.detectors.sleep.training.dataset import fit_student
from edgewarden.models.model import Floats, Metrics, Predictor
from edgewarden.progress import track
from edgewarden.studies.sleep import protocols
from edgewarden.studies.sleep.protocols import Corpus, Plan, Rows
from edgewarden.studies.sleep.result_cache import ResultCache
from edgewarden.training.distillation import Targets
from edgewarden.training.fitting import NEURAL_ARCHS
from edgewarden.training.metrics import measure
from edgewarden.training.options import StudyOptions, TrainOptions
from edgewarden.training.tuning.archs import Settings, best_settings, fit_settings, fold_count
from edgewarden.training.tuning.folds import Fold
from edgewarden.training.tuning.spaces import PAPER_SETTINGS

Experiment = Literal[
    "paper's split",
    "cross-validation",
    "temporal",
    "temporal, no cumulative",
    "unseen runs",
    "unseen runs, no cumulative",
]

STUDENT = "student"
BARE_STUDENT = "bare student"  # with no simulated networks, so on the same data as the seven
LSTM_SEEDS = 3  # 42 to 44 by default
QUICK_ROWS, QUICK_WINDOWS, QUICK_FOLDS = 5_000, 1_500, 3
QUICK_SETTINGS: dict[str, Settings] = {
    "forest": {"n_estimators": 40},
    "ann": {"epochs": 20},
    "lstm": {"epochs": 5},
}


class _Scored(msgspec.Struct):
    scores: bytes
    parameters: int
    model_bytes: int


@dataclass(frozen=True, eq=False)
class Outcome:
    """One trained model on its test rows."""

    rows: Rows
    scores: Floats
    parameters: int
    model_bytes: int


@dataclass(frozen=True, eq=False)
class Job:
    plan: Plan
    seed: int
    settings: Settings
    counters: tuple[str, ...] = paper.FEATURES


@dataclass(frozen=True, eq=False)
class Results:
    corpus: Corpus
    settings: dict[str, Settings]  # of each of the paper's models that was run
    outcomes: dict[tuple[Experiment, str], list[Outcome]]  # one for each fold or seed

    def models(self, experiment: Experiment) -> list[str]:
        return [arch for name, arch in self.outcomes if name == experiment]

    def each(self, experiment: Experiment, arch: str) -> list[Metrics]:
        outcomes = self.outcomes.get((experiment, arch), [])
        return [measure(self.corpus.y[one.rows], one.scores, CLASSES) for one in outcomes]

    def pooled(self, experiment: Experiment, arch: str) -> tuple[Rows, Floats]:
        outcomes = self.outcomes[experiment, arch]
        rows, scores = zip(*((one.rows, one.scores) for one in outcomes), strict=True)
        return np.concatenate(rows), np.concatenate(scores)

    def overall(self, experiment: Experiment, arch: str) -> Metrics:
        rows, scores = self.pooled(experiment, arch)
        return measure(self.corpus.y[rows], scores, CLASSES)


class Experiments:
    def __init__(self, corpus: Corpus, options: StudyOptions, cache: ResultCache) -> None:
        self._corpus, self._options, self._cache = corpus, options, cache
        self._temporal = protocols.temporal_plan(corpus)
        self._unseen = protocols.unseen_run_plans(corpus, options.seed)
        everything = corpus.examples(paper.FEATURES, np.arange(len(corpus.y)))
        self._digest = everything.digest() + _digest(corpus.mote_of)

    def run(self, archs: Sequence[str]) -> Results:
        own_plans = {arch: self._fitted_to(arch, self._own_plan(arch)) for arch in archs}
        settings = {arch: self._settings(arch, own_plans[arch]) for arch in archs}
        work = {
            (experiment, arch): jobs
            for arch in archs
            for experiment, jobs in self._jobs(arch, own_plans[arch], settings[arch]).items()
        }
        seed = self._options.seed
        work["temporal, no cumulative", STUDENT] = [Job(self._temporal, seed, {})]
        work["temporal, no cumulative", BARE_STUDENT] = [Job(self._temporal, seed, {"networks": 0})]
        work["unseen runs, no cumulative", STUDENT] = [Job(p, seed, {}) for p in self._unseen]
        work = {key: jobs for key, jobs in work.items() if jobs}
        outcomes = {}
        for step, ((experiment, arch), jobs) in enumerate(work.items(), 1):
            label = f"{step} of {len(work)}: {arch}, {experiment}"
            outcomes[experiment, arch] = [self._outcome(arch, job) for job in track(jobs, label)]
        return Results(self._corpus, settings, outcomes)

    def _own_plan(self, arch: str) -> Plan:
        if arch == "lstm":
            return protocols.chronological_plan(self._corpus)
        return protocols.random_plan(self._corpus, self._options.seed)

    def _jobs(self, arch: str, own: Plan, settings: Settings) -> dict[Experiment, list[Job]]:
        seed = self._options.seed
        seeds = range(seed, seed + (LSTM_SEEDS if arch == "lstm" else 1))
        folds = [] if arch == "lstm" else self._folds(arch, own)
        checks = [Plan(own.train[a], own.validation, own.train[b]) for a, b in folds]
        temporal = Job(self._fitted_to(arch, self._temporal), seed, settings)
        # A search has seen rows of the runs held out, so here the published settings stay.
        published = PAPER_SETTINGS[arch] | self._fixed(arch)
        unseen = [Job(self._fitted_to(arch, plan), seed, published) for plan in self._unseen]
        return {
            "paper's split": [Job(own, one, settings) for one in seeds],
            "cross-validation": [Job(plan, seed, settings) for plan in checks],
            "temporal": [temporal],
            "temporal, no cumulative": [replace(temporal, counters=INTERVAL_COUNTERS)],
            "unseen runs": unseen,
            "unseen runs, no cumulative": [replace(j, counters=INTERVAL_COUNTERS) for j in unseen],
        }

    def _fitted_to(self, arch: str, plan: Plan) -> Plan:
        """Only the networks stop early. The others learn from the validation rows too."""
        train, validation, limit = plan.train, plan.validation, QUICK_ROWS
        if arch == "lstm":
            train, validation = map(self._corpus.window_ends, (train, validation))
            limit = QUICK_WINDOWS
        elif arch not in NEURAL_ARCHS:
            train = np.union1d(train, validation)
        return Plan(self._thin(train, limit), self._thin(validation, limit // 4), plan.test)

    def _thin(self, rows: Rows, limit: int) -> Rows:
        if not self._options.quick or len(rows) <= limit:
            return rows
        return np.sort(np.random.default_rng(self._options.seed).choice(rows, limit, replace=False))

    def _folds(self, arch: str, plan: Plan) -> list[Fold]:
        count = QUICK_FOLDS if self._options.quick else fold_count(arch)
        if arch == "lstm":
            return protocols.forward_folds(self._corpus, plan.train, count)
        return protocols.stratified_folds(self._corpus, plan.train, count, self._options.seed)

    def _fixed(self, arch: str) -> Settings:
        fixed = QUICK_SETTINGS.get(arch, {}) if self._options.quick else {}
        epochs = self._options.epochs
        return fixed | {"epochs": epochs} if epochs and arch in NEURAL_ARCHS else fixed

    def _settings(self, arch: str, plan: Plan) -> Settings:
        options, fixed = self._options, self._fixed(arch)
        if not options.tune:
            return PAPER_SETTINGS[arch] | fixed
        search = TrainOptions(tune=options.tune, storage=options.storage, seed=options.seed)

        def find() -> Settings:
            split = self._corpus.split(paper.features_for(arch), plan)
            folds = self._folds(arch, plan)
            return best_settings(arch, split, Targets(split.train.y), folds, fixed, search)[0]

        inputs = (self._digest, arch, fixed, options.tune, options.seed, options.quick)
        return self._cache.recall(inputs, Settings, find)

    def _outcome(self, arch: str, job: Job) -> Outcome:
        job = replace(job, plan=replace(job.plan, test=self._thin(job.plan.test, QUICK_ROWS)))
        places = [_digest(rows) for rows in (job.plan.train, job.plan.validation, job.plan.test)]
        inputs = (self._digest, arch, places, job.seed, job.settings, job.counters)
        work = (
            partial(self._paper, arch, job) if arch in paper.ARCHS else partial(self._student, job)
        )
        scored = self._cache.recall(inputs, _Scored, work)
        scores = np.frombuffer(scored.scores, np.float32).reshape(-1, len(CLASSES))
        return Outcome(job.plan.test, scores, scored.parameters, scored.model_bytes)

    def _paper(self, arch: str, job: Job) -> _Scored:
        split = self._corpus.split(paper.features_for(arch, job.counters), job.plan)
        predictor = fit_settings(arch, split, Targets(split.train.y), job.settings, job.seed)
        return _scored(predictor, split.test.x)

    def _student(self, job: Job) -> _Scored:
        """Its recipe gets each training run only up to where the test begins."""
        corpus, runs = self._corpus, []
        known = np.union1d(job.plan.train, job.plan.validation)
        for index in np.unique(corpus.run_of[known]):
            run, first = corpus.runs[index], np.searchsorted(corpus.run_of, index)
            end = known[corpus.run_of[known] == index].max() + 1
            runs.append(
                replace(run, records=run.records[: end - first], labels=corpus.y[first:end])
            )
        x = np.concatenate([rows_of_run(run.records, FEATURES) for run in corpus.runs])
        return _scored(fit_student(runs, job.seed, **job.settings), x[job.plan.test])


def _scored(predictor: Predictor, x: Floats) -> _Scored:
    size = sum(tensor.nbytes for tensor in predictor.tensors().values())
    return _Scored(predictor.scores(x).tobytes(), predictor.parameters, size)


def _digest(rows: Rows) -> str:
    return hashlib.sha256(rows.tobytes()).hexdigest()
