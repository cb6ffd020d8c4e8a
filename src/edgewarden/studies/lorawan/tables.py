"""Tables 1 to 6. Each row of ours follows the paper's row for the same thing."""

import timeit
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.paper.augmentation import CLASSES
from edgewarden.models.file import encode_model
from edgewarden.models.model import Floats, Metrics
from edgewarden.studies.lorawan import published
from edgewarden.studies.lorawan.experiments import NETWORKS, OURS, PAPER, TEACHER, TrainedNetwork
from edgewarden.training.examples import Examples
from edgewarden.training.splits import Split

PUBLISHED = "quoted from the paper"
ABSENT = "none in the data"
STRATEGY_NAMES = {"direct": "Direct", "hard": "Hard-KD", "soft": "Soft-KD"}
_CLASS_NAMES = dict(zip(CLASSES, ("Normal", "Jamming", "Battery"), strict=True))
_HEADLINES = (
    "Accuracy",
    "Macro F1",
    "Macro AUC",
    *(f"{name} recall" for name in _CLASS_NAMES.values()),
)
_ALL_FEATURES = max(published.ABLATION, key=len)


def select(
    trials: Iterable[TrainedNetwork],
    protocol: str,
    network: str,
    strategy: str = "direct",
    features: tuple[str, ...] = _ALL_FEATURES,
) -> list[TrainedNetwork]:
    wanted = (protocol, network, strategy, features)
    return [t for t in trials if (t.protocol, t.network, t.strategy, t.model.features) == wanted]


def mean_and_spread(values: Sequence[float]) -> tuple[float, float]:
    return float(np.mean(values)), float(np.std(values, ddof=1))


def _headlines(metrics: Metrics) -> list[float]:
    recalls = [metrics.per_class[c].recall if c in metrics.per_class else np.nan for c in CLASSES]
    area = np.nan if metrics.macro_auc is None else metrics.macro_auc
    return [100 * share for share in (metrics.accuracy, metrics.macro_f1, area, *recalls)]


def _summaries(rows: Iterable[Sequence[float]]) -> list[str]:
    columns = zip(*rows, strict=True)
    return [
        ABSENT if np.isnan(column).all() else "{:.3f} ± {:.3f}".format(*mean_and_spread(column))
        for column in columns
    ]


def _quoted(row: str) -> list[str]:
    return [cell.replace("±", " ± ") for cell in row.split()]


def quoted_f1(row: str) -> tuple[float, float]:
    mean, _, spread = row.split()[1].partition("±")
    return float(mean), float(spread or 0)


def _frame(header: Sequence[str], rows: Sequence[Sequence[object]]) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=list(header), orient="row", infer_schema_length=None)


def _class_counts(part: Examples) -> list[int]:
    counts = dict(zip(part.classes, part.class_counts().tolist(), strict=True))
    return [counts.get(name, 0) for name in CLASSES]


def partitions(split: Split) -> pl.DataFrame:
    counts = {
        name: np.array([len(part), len(np.unique(part.groups)), *_class_counts(part)])
        for name, part in split.parts.items()
    }
    counts["overall"] = np.sum(list(counts.values()), axis=0)
    rows = [
        (name, source, int(row[0]), int(row[1]), *(f"{n:,} ({n / row[0]:.2%})" for n in row[2:]))
        for name, ours in counts.items()
        for source, row in ((PUBLISHED, np.array(published.PARTITIONS[name])), ("this data", ours))
    ]
    return _frame(("Partition", "Source", "Records", "Devices", *_CLASS_NAMES.values()), rows)


def architectures(trials: Sequence[TrainedNetwork]) -> pl.DataFrame:
    models = {name: select(trials, PAPER, name)[0].model for name in NETWORKS}
    rows = [
        (name, len(m.features), m.arch, len(m.classes), m.parameters, published.PARAMETERS[name])
        for name, m in models.items()
    ]
    return _frame(("Model", "Inputs", "Arch", "Classes", "Parameters", "Published"), rows)


def performance(trials: Sequence[TrainedNetwork]) -> pl.DataFrame:
    rows = []
    for (network, strategy), theirs in published.PERFORMANCE.items():
        rows.append([network, STRATEGY_NAMES[strategy], PUBLISHED, *_quoted(theirs)])
        for protocol in (PAPER, OURS):
            runs = (_headlines(one.test) for one in select(trials, protocol, network, strategy))
            rows.append([network, STRATEGY_NAMES[strategy], protocol, *_summaries(runs)])
    return _frame(("Model", "Training", "Source", *_HEADLINES), rows)


def without_noise(noisy: Sequence[TrainedNetwork], clean: Sequence[TrainedNetwork]) -> pl.DataFrame:
    rows = []
    for network, strategy in published.PERFORMANCE:
        for protocol in (PAPER, OURS):
            runs = (select(trials, protocol, network, strategy) for trials in (noisy, clean))
            f1s = ([100 * run.test.macro_f1 for run in pair] for pair in zip(*runs, strict=True))
            rows.append([network, STRATEGY_NAMES[strategy], protocol, *_summaries(f1s)])
    header = ("Model", "Training", "Source", "Macro F1 with noise", "Macro F1 without")
    return _frame(header, rows)


def per_class(trials: Sequence[TrainedNetwork]) -> pl.DataFrame:
    rows = []
    for (network, strategy), theirs in published.PER_CLASS.items():
        for (label, name), quoted in zip(_CLASS_NAMES.items(), theirs, strict=True):
            keys = [network, STRATEGY_NAMES[strategy], name]
            rows.append([*keys, PUBLISHED, *_quoted(quoted)])
            for protocol in (PAPER, OURS) if label in trials[0].test.per_class else ():
                runs = select(trials, protocol, network, strategy)
                ones = [run.test.per_class[label] for run in runs]
                shares = [(m.precision, m.recall, m.f1, m.false_positive_rate) for m in ones]
                rows.append([*keys, protocol, *_summaries(100 * np.array(shares))])
    header = ("Model", "Training", "Class", "Source", "Precision", "Recall", "F1", "FPR")
    return _frame(header, rows)


def ablation(trials: Sequence[TrainedNetwork]) -> pl.DataFrame:
    rows = []
    for features, theirs in published.ABLATION.items():
        runs = (_headlines(one.test) for one in select(trials, PAPER, TEACHER, features=features))
        rows.append([" + ".join(features), PUBLISHED, *_quoted(theirs)])
        rows.append([" + ".join(features), PAPER, *_summaries(runs)])
    return _frame(("Features", "Source", *_HEADLINES), rows)


def _call_ms(trial: TrainedNetwork, x: Floats, warm_ups: int, calls: int) -> float:
    timer = timeit.Timer(partial(trial.model.predict, x))
    timer.timeit(warm_ups)
    return 1000 * timer.timeit(calls) / calls


def efficiency(trials: Sequence[TrainedNetwork], x: Floats) -> pl.DataFrame:
    """Timed as in section 4.3: one row 1,000 times, and the whole test part 30 times."""
    rows: list[tuple[object, ...]] = []
    for (network, strategy), theirs in published.EFFICIENCY.items():
        keys = (network, STRATEGY_NAMES[strategy])
        rows.append((*keys, PUBLISHED, published.PARAMETERS[network], *theirs))
        for protocol in (PAPER, OURS):
            runs = select(trials, protocol, network, strategy)
            model, bulk_ms = runs[0].model, _call_ms(runs[0], x, 5, 30) / len(x)
            training_s = round(float(np.mean([run.training_s for run in runs])), 2)
            size_kb = round(len(encode_model(model)) / 1024, 2)
            timings = (_call_ms(runs[0], x[:1], 100, 1000), bulk_ms)
            rounded = (float(f"{ms:.3g}") for ms in timings)
            speed = round(1000 / bulk_ms)
            rows.append((*keys, protocol, model.parameters, training_s, size_kb, *rounded, speed))
    costs = ("Training (s)", "Size (KB)", "One row (ms)", "In bulk (ms a row)", "Rows a second")
    return _frame(("Model", "Training", "Source", "Parameters", *costs), rows)


def every_trial(trials: Sequence[TrainedNetwork]) -> pl.DataFrame:
    rows = [
        (
            t.protocol,
            t.network,
            t.strategy,
            " + ".join(t.model.features),
            t.seed,
            *_headlines(t.test),
        )
        for t in trials
    ]
    return _frame(("Protocol", "Model", "Strategy", "Features", "Seed", *_HEADLINES), rows)
