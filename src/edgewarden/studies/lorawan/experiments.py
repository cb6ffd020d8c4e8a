"""Train every network of the paper over the seeds, under both protocols."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import combinations

from edgewarden.models.model import Floats, Metrics, Model
from edgewarden.progress import track
from edgewarden.training.dense import Schedule, fit_dense
from edgewarden.training.distillation import targets_for
from edgewarden.training.fitting import Fit, assemble
from edgewarden.training.options import STRATEGIES, Strategy
from edgewarden.training.splits import Split

TEACHER = "Teacher"
NETWORKS = {TEACHER: (64, 32), "Student (8)": (8,), "Student (4)": (4,), "Student (2)": (2,)}
PAPER, OURS = "measured, paper's settings", "measured, default trainer"

# Section 3.3 for the students; scikit-learn's defaults, as section 3.4 has it, for the teacher.
_PAPER_STUDENT = Schedule(
    learning_rate=0.001,
    batch_rows=1024,
    starts=1,
    epochs=100,
    patience=10,
    cooling=1.0,
    initial_weights="torch",
)
_PAPER_TEACHER = Schedule(
    learning_rate=0.001,
    batch_rows=200,
    starts=1,
    epochs=500,
    patience=11,
    cooling=1.0,
    l2=1e-4,
    watch="training_loss",
)


@dataclass(frozen=True, eq=False)
class TrainedNetwork:
    protocol: str
    network: str
    strategy: Strategy
    seed: int
    model: Model
    test: Metrics
    training_s: float


def run_experiments(
    split: Split, seeds: Sequence[int], epochs: int | None, ablate: bool = True
) -> list[TrainedNetwork]:
    features = split.train.features
    sizes = range(1, len(features)) if ablate else ()
    subsets = [one for size in sizes for one in combinations(features, size)]

    def train(
        part: Split,
        protocol: str,
        network: str,
        seed: int,
        strategy: Strategy = "direct",
        teacher_scores: Floats | None = None,
    ) -> TrainedNetwork:
        published = _PAPER_TEACHER if network == TEACHER else _PAPER_STUDENT
        schedule = published if protocol == PAPER else Schedule()
        schedule = replace(schedule, epochs=epochs or schedule.epochs)
        hidden, start = NETWORKS[network], time.thread_time()
        targets = targets_for(strategy, part.train.y, teacher_scores)
        dense = fit_dense(part, hidden, targets, schedule, seed)
        training_s = time.thread_time() - start
        arch = "mlp:" + ",".join(map(str, hidden))
        model = assemble("lorawan", Fit(dense, arch, strategy), part, seed)
        assert model.origin.test
        return TrainedNetwork(
            protocol, network, strategy, seed, model, model.origin.test, training_s
        )

    def teacher_and_students(protocol: str, seed: int) -> list[TrainedNetwork]:
        teacher = train(split, protocol, TEACHER, seed)
        scores = teacher.model.scores(split.train.x)
        return [teacher] + [
            train(split, protocol, network, seed, strategy, scores)
            for network in NETWORKS
            if network != TEACHER
            for strategy in STRATEGIES
        ]

    def ablation(subset: tuple[str, ...], seed: int) -> list[TrainedNetwork]:
        return [train(split.with_features(subset), PAPER, TEACHER, seed)]

    train(split, OURS, "Student (8)", seeds[0])  # so that no trial's time includes compiling
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        jobs = [pool.submit(teacher_and_students, p, seed) for p in (PAPER, OURS) for seed in seeds]
        jobs += [pool.submit(ablation, subset, seed) for subset in subsets for seed in seeds]
        return [trial for job in track(jobs, "Training the networks") for trial in job.result()]
    finally:
        pool.shutdown(cancel_futures=True)
