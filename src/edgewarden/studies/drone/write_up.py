"""The drone study as a page: our tables and figures, each beside the paper's."""

from collections.abc import Sequence
from dataclasses import asdict, astuple

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from edgewarden.detectors.drone.training.photos.search import best_trial
from edgewarden.reports.document import Document, new_figure
from edgewarden.reports.figures import draw_confusion
from edgewarden.studies.claims import add_claims
from edgewarden.studies.drone import claims, published
from edgewarden.studies.drone.experiments import DroneStudy, NetworkResult, SplitResults
from edgewarden.studies.panels import new_panels
from edgewarden.training.examples import UNLABELLED

RESULT_COLUMNS = (
    *("Split", "Model", "Accuracy", "Precision", "Recall", "F1", "mAP"),
    *("Size (MB)", "Training (s)", "Parameters"),
)
DECIMALS = 3  # of a score: one test photo in a thousand
SPLIT_TITLES = {
    "random": "The paper's random split",
    "grouped": "Near-duplicates kept together",
}


def write_up(findings: DroneStudy, notes: Sequence[str]) -> Document:
    page, dataset, protocols = Document("Drone study"), findings.dataset, findings.protocols
    labelled = dataset.labels != UNLABELLED
    counts = zip(dataset.classes, np.bincount(dataset.labels[labelled]), strict=True)
    page.text(
        f"{labelled.sum():,} photos ({', '.join(f'{n:,} {name}' for name, n in counts)}) in "
        f"{len(np.unique(dataset.groups[labelled])):,} groups of near-duplicates. The teacher is "
        f"{findings.recipe.teacher}, frozen, under a dense head. The other networks train for "
        f"{findings.recipe.epochs} epochs on the photos and their mirror images, and keep the "
        f"epoch that validates best. The teacher sees both views. Seed {findings.options.seed}."
    )
    if not labelled.all():
        page.text(
            f"One student also learns from {(~labelled).sum():,} photos that only the teacher has "
            "labelled, with the paper's α and T. Each of its epochs draws as many of them as there "
            "are training photos, so it has half the epochs for as many steps. This is not in the "
            "paper."
        )
    for note in notes:
        page.text(note)
    add_claims(page, claims.claims(protocols["random"].results), claims.RULE)
    _add_results(page, findings)
    _add_search(page, findings)
    for name, protocol in protocols.items():
        page.heading(SPLIT_TITLES[name])
        page.figure("Accuracy by epoch (Figures 5, 7 and 9b)", _curves(protocol, "accuracy"))
        page.figure(
            "Loss by epoch (Figures 6 and 8)",
            _curves(protocol, "loss"),
            "A distilled student's training loss includes the teacher's term; validation loss is "
            "cross-entropy alone.",
        )
        figure, panels = new_panels(list(protocol.results))
        for model, axes in panels.items():
            draw_confusion(axes, protocol.results[model].metrics, model)
        page.figure("Test photos", figure)
    points = [
        {"split": name, "model": model, "epoch": epoch, **asdict(point)}
        for name, protocol in protocols.items()
        for model, result in protocol.results.items()
        for epoch, point in enumerate(result.curve, 1)
    ]
    page.data("curves", pl.DataFrame(points))
    return page


def _add_results(page: Document, findings: DroneStudy) -> None:
    protocols = findings.protocols
    page.heading("Results")
    ours = [
        (name, model, *_figures(result))
        for name, protocol in protocols.items()
        for model, result in protocol.results.items()
    ]
    theirs = [("as published", *row[:5], None, *row[5:]) for row in published.TABLE_2]
    baselines = [("as published", *row, *[None] * 7) for row in published.FIGURE_9]
    cached = f" Its outputs for {findings.cached_views:,} views were already cached."
    page.table(
        "results",
        "Test results (Table 2 and Figure 9a)",
        _frame(RESULT_COLUMNS, [*ours, *theirs, *baselines]),
        "Precision, recall, F1 and mAP are means over the classes; the paper defines mAP but gives "
        "none. Size is four bytes a parameter. The abstract's 96% and 102,000 parameters "
        "contradict the paper's Table 2, which is followed here. The teacher's time includes "
        "running it over the photos. The paper does not describe its plain and lightweight CNNs, "
        "so ours are stand-ins, trained without a teacher. Its YOLO is not run."
        f"{cached if findings.cached_views else ''}",
    )
    sizes = [
        (name, *map(len, protocol.split.parts.values()), protocol.leaked)
        for name, protocol in protocols.items()
    ]
    page.table(
        "splits",
        "Photos in each part",
        _frame(("Split", "Training", "Validation", "Test", "Leaked"), sizes),
        "The paper's split is the random one. Leaked photos are test photos with a near-duplicate "
        "in training. Validation photos come out of the paper's 70% for training.",
    )
    columns = ("Model", "Accuracy", "Recall", "Precision", "Size", "Training time", "Parameters")
    page.table(
        "published_comparison",
        "The paper's comparison with other models (Table 3)",
        _frame(columns, published.TABLE_3),
        "Quoted, not reproduced. Each was measured on its own data.",
    )


def _frame(header: Sequence[str], rows: Sequence[Sequence[object]]) -> pl.DataFrame:
    frame = pl.DataFrame(rows, list(header), orient="row")
    return frame.with_columns(pl.col(pl.Float64).round(DECIMALS))


def _figures(result: NetworkResult) -> tuple[float, ...]:
    present = [one for one in result.metrics.per_class.values() if one.rows]
    return (
        result.metrics.accuracy,
        float(np.mean([one.precision for one in present])),
        float(np.mean([one.recall for one in present])),
        result.metrics.macro_f1,
        result.mean_average_precision,
        round(4 * result.parameters / 2**20, 2),
        round(result.seconds, 1),
        result.parameters,
    )


def _add_search(page: Document, findings: DroneStudy) -> None:
    protocols = findings.protocols
    scorer = "a logistic regression" if findings.options.tune_on == "proxy" else "LDDm-CNN itself"
    page.heading("The search for α and T")
    page.text(
        f"A Gaussian process chooses the trials, and each is scored by {scorer} on the validation "
        "photos. α weighs the true labels, as in the paper's equation 3. Its equations 8 and 9 "
        f"have α weigh the teacher; read that way, its α is {1 - published.ALPHA:.3f} here."
    )
    chosen = [
        (name, len(protocol.trials), *astuple(best_trial(protocol.trials)))
        for name, protocol in protocols.items()
    ]
    theirs = ("as published", published.TRIALS, published.ALPHA, published.TEMPERATURE, None)
    columns = ("Split", "Trials", "α", "T", "Validation accuracy")
    page.table("best_settings", "The settings chosen", _frame(columns, [*chosen, theirs]))
    page.figure(
        "Search trace (Figure 4)",
        _trace(protocols),
        "The line is the best so far. At α = 1 the teacher is ignored.",
    )
    trials = [
        {"split": name, "trial": number, **asdict(trial)}
        for name, protocol in protocols.items()
        for number, trial in enumerate(protocol.trials, 1)
    ]
    page.data("search", pl.DataFrame(trials))


def _trace(protocols: dict[str, SplitResults]) -> Figure:
    figure = new_figure()
    scores, places = figure.subplots(1, 2)
    for name, protocol in protocols.items():
        accuracies = [trial.validation_accuracy for trial in protocol.trials]
        numbers = range(1, len(accuracies) + 1)
        (line,) = scores.step(numbers, np.maximum.accumulate(accuracies), where="post", label=name)
        scores.plot(numbers, accuracies, "o", color=line.get_color())
        for number, trial in zip(numbers, protocol.trials, strict=True):
            place = (trial.alpha, trial.temperature)
            places.plot(*place, "o", color=line.get_color())
            places.annotate(number, place, (4, 2), textcoords="offset points", fontsize=8)
    places.plot(published.ALPHA, published.TEMPERATURE, "k*", label="as published")
    scores.set(xlabel="Trial", ylabel="Validation accuracy")
    scores.xaxis.set_major_locator(MaxNLocator(integer=True))
    places.set(xlabel="α", ylabel="T", xlim=(-0.05, 1.08), ylim=(0.5, 10.7))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _curves(protocol: SplitResults, measure: str) -> Figure:
    figure, panels = new_panels(list(protocol.results))
    for model, axes in panels.items():
        curve = protocol.results[model].curve
        for name, field in (("training", measure), ("validation", f"validation_{measure}")):
            axes.plot(range(1, len(curve) + 1), [getattr(one, field) for one in curve], label=name)
        axes.set(title=model, xlabel="Epoch", ylim=(0, 1.02 if measure == "accuracy" else None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.axes[0].legend(frameon=False)
    return figure
