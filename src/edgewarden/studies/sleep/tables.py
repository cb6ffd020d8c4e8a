"""The study's tables, each with the paper's figures beside those measured."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from edgewarden.detectors.sleep import paper
from edgewarden.detectors.sleep.records import CLASSES, STATES
from edgewarden.models.model import Floats, Labels, Metrics
from edgewarden.studies.sleep import published
from edgewarden.studies.sleep.experiments import BARE_STUDENT, STUDENT, Experiment, Results
from edgewarden.studies.sleep.protocols import Corpus
from edgewarden.training.metrics import macro_f1

NAMES = {
    "logistic": "Logistic regression",
    "svm": "SVM",
    "knn": "kNN",
    "tree": "Decision tree",
    "forest": "Random forest",
    "ann": "ANN",
    "lstm": "LSTM",
    STUDENT: "Student",
    BARE_STUDENT: "Student, no simulation",
}
DAY_S = 86_400


def _table(rows: Iterable[dict[str, Any]]) -> pl.DataFrame:
    return pl.DataFrame(list(rows), infer_schema_length=None).with_columns(
        pl.col(pl.Float64).round(4)
    )


def _f1_by_class(metrics: Metrics) -> dict[str, float | None]:
    return {name: one.f1 if one.rows else None for name, one in metrics.per_class.items()}


def _run_names(corpus: Corpus) -> list[str]:
    """Each path from where the runs' paths part."""
    paths = [Path(run.name).absolute() for run in corpus.runs]
    shared = os.path.commonpath([path.parent for path in paths])
    return [path.relative_to(shared).as_posix() for path in paths]


def runs(corpus: Corpus) -> pl.DataFrame:
    return _table(
        {
            "Run": name,
            "Minutes": round(corpus.duration_s[index] / 60),
            "In the paper's protocols": bool(corpus.is_long[index]),
            **{
                label: int((corpus.y[corpus.run_of == index] == k).sum())
                for k, label in enumerate(CLASSES)
            },
        }
        for index, name in enumerate(_run_names(corpus))
    )


def correlation_ratios(x: Floats, y: Labels) -> Floats:
    """For each feature, the share of its variance that lies between the classes' means."""
    centred = x - x.mean(axis=0, dtype=np.float64)
    between = sum((y == k).mean() * centred[y == k].mean(axis=0) ** 2 for k in np.unique(y))
    return np.asarray(between / np.maximum(centred.var(axis=0), 1e-30))


def correlations(corpus: Corpus) -> pl.DataFrame:
    examples = corpus.examples(paper.FEATURES).take(corpus.paper_rows)
    return _table(
        {"Feature": name, "η²": float(ratio), "η², paper": published.CORRELATION_RATIOS[name]}
        for name, ratio in zip(
            paper.FEATURES, correlation_ratios(examples.x, examples.y), strict=True
        )
    )


def comparison(results: Results) -> pl.DataFrame:
    rows = []
    for arch in results.settings:
        folds = [one.accuracy for one in results.each("cross-validation", arch)]
        rows.append(
            {
                "Model": NAMES[arch],
                "Accuracy": results.overall("paper's split", arch).accuracy,
                "Accuracy, paper": published.ACCURACY[arch][0],
                "Cross-validated": float(np.mean(folds)) if folds else None,
                "SD over folds": float(np.std(folds, ddof=1)) if folds else None,
                "Cross-validated, paper": published.ACCURACY[arch][1],
            }
        )
    return _table(rows)


def settings(results: Results) -> pl.DataFrame:
    return _table(
        {
            "Model": NAMES[arch],
            "Settings": ", ".join(
                f"{name}={float(f'{value:.4g}') if isinstance(value, float) else value}"
                for name, value in chosen.items()
            ),
        }
        for arch, chosen in results.settings.items()
    )


def class_f1(results: Results) -> pl.DataFrame:
    rows = []
    for arch in results.settings:
        metrics = results.overall("paper's split", arch)
        ours = _f1_by_class(metrics) | {"Macro F1": metrics.macro_f1}
        row: dict[str, Any] = {"Model": NAMES[arch]}
        for (name, value), theirs in zip(ours.items(), published.F1[arch], strict=True):
            row |= {name: value, f"{name}, paper": theirs}
        rows.append(row)
    return _table(rows)


def shown_beside_student(results: Results, experiment: Experiment) -> dict[str, Metrics]:
    """The paper's models on their ten counters, and the student, which has no cumulative ones."""
    its: Experiment = (
        "temporal, no cumulative" if experiment == "temporal" else "unseen runs, no cumulative"
    )
    metrics = {arch: results.overall(experiment, arch) for arch in results.settings}
    return metrics | {STUDENT: results.overall(its, STUDENT)}


def temporal(results: Results) -> pl.DataFrame:
    return _table(
        {
            "Model": NAMES[arch],
            "Accuracy": metrics.accuracy,
            "Accuracy, paper": None if arch == STUDENT else published.TEMPORAL[arch][0],
            "Macro F1": metrics.macro_f1,
            "Macro F1, paper": None if arch == STUDENT else published.TEMPORAL[arch][1],
        }
        for arch, metrics in shown_beside_student(results, "temporal").items()
    )


def ablation(results: Results) -> pl.DataFrame:
    rows: list[dict[str, Any]] = []
    for arch in results.settings:
        before = results.overall("temporal", arch).accuracy
        after = results.overall("temporal, no cumulative", arch).accuracy
        their_before, _, their_after = published.TEMPORAL[arch]
        rows.append(
            {
                "Model": NAMES[arch],
                "All ten": before,
                "All ten, paper": their_before,
                "No cumulative": after,
                "No cumulative, paper": their_after,
                "Change (points)": round(100 * (after - before), 1),
                "Change, paper": round(100 * (their_after - their_before), 1),
            }
        )
    for arch in (STUDENT, BARE_STUDENT):
        accuracy = results.overall("temporal, no cumulative", arch).accuracy
        rows.append({"Model": NAMES[arch], "No cumulative": accuracy})
    return _table(rows)


def _macro_f1_by_length(results: Results, experiment: Experiment, arch: str) -> dict[str, float]:
    """A few long runs can hold most records, and hide how a model does on all the others."""
    corpus, (rows, scores) = results.corpus, results.pooled(experiment, arch)
    truth, labels = corpus.y[rows], scores.argmax(axis=1)
    in_long = corpus.is_long[corpus.run_of[rows]]
    return {
        f"Macro F1, {name} runs": macro_f1(truth[part], labels[part], len(CLASSES))
        for name, part in (("longest", in_long), ("other", ~in_long))
        if part.any() and not part.all()
    }


def unseen_runs(results: Results) -> pl.DataFrame:
    reads: dict[Experiment, str] = {
        "unseen runs": "all ten counters",
        "unseen runs, no cumulative": "no cumulative counters",
    }
    rows = []
    for experiment, counters in reads.items():
        for arch in results.models(experiment):
            metrics = results.overall(experiment, arch)
            overall = {"Accuracy": metrics.accuracy, "Macro F1": metrics.macro_f1}
            overall |= _macro_f1_by_length(results, experiment, arch)
            by_class = {f"F1 {name}": f1 for name, f1 in _f1_by_class(metrics).items()}
            rows.append({"Model": NAMES[arch], "Reads": counters, **overall, **by_class})
    return _table(rows)


def accuracy_by_run(results: Results) -> pl.DataFrame:
    corpus = results.corpus
    table: list[dict[str, Any]] = [{"Run": name} for name in _run_names(corpus)]
    for arch in results.models("unseen runs, no cumulative"):
        rows, scores = results.pooled("unseen runs, no cumulative", arch)
        right = scores.argmax(axis=1) == corpus.y[rows]
        for index in np.unique(corpus.run_of[rows]):
            table[index][NAMES[arch]] = float(right[corpus.run_of[rows] == index].mean())
    return _table(table)


def confusions(metrics: dict[str, Metrics]) -> pl.DataFrame:
    return _table(
        {"Model": NAMES[arch], "Truth": truth, **dict(zip(CLASSES, counts, strict=True))}
        for arch, one in metrics.items()
        for truth, counts in zip(CLASSES, one.confusion, strict=True)
    )


def sizes(results: Results) -> pl.DataFrame:
    trained = {arch: results.outcomes["paper's split", arch][0] for arch in results.settings}
    trained[STUDENT] = results.outcomes["temporal, no cumulative", STUDENT][0]
    return _table(
        {
            "Model": NAMES[arch],
            "Parameters": outcome.parameters,
            "KB": round(outcome.model_bytes / 1000, 2),
            "KB, paper": published.MODEL_KB.get(arch),
        }
        for arch, outcome in trained.items()
    )


def bandwidth(corpus: Corpus) -> pl.DataFrame:
    rows = []
    for name, counters in (("The paper's ten", paper.FEATURES), ("The student's four", STATES)):
        size = published.REPORT_HEADER_BYTES + published.COUNTER_BYTES * len(counters)
        for period_s in sorted({round(corpus.period_s, 1), 60.0, published.IMPLIED_PERIOD_S}):
            theirs = (counters, period_s) == (paper.FEATURES, published.IMPLIED_PERIOD_S)
            rows.append(
                {
                    "Counters": name,
                    "Bytes a report": size,
                    "Period (s)": period_s,
                    "KiB a mote a day": round(size * DAY_S / period_s / 1024, 2),
                    "KiB, paper": published.DAILY_KIB if theirs else None,
                }
            )
    return _table(rows)
