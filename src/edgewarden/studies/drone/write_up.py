"""The drone study as a page: our tables and figures, each beside the paper's."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from edgewarden.detectors.drone.training.photos.search import best_trial
from edgewarden.reports.document import Document, new_figure
from edgewarden.reports.figures import draw_confusion
from edgewarden.studies.drone import published
from edgewarden.studies.drone.experiments import DroneStudy, NetworkResult, SplitResults

RESULT_COLUMNS = (
    *("split", "model", "accuracy", "precision", "recall", "f1", "map"),
    *("size_mb", "training_s", "parameters"),
)
SPLIT_TITLES = {
    "random": "The paper's random split",
    "grouped": "Near-duplicates kept together",
}


def write_up(findings: DroneStudy, notes: Sequence[str]) -> Document:
    page, dataset, protocols = Document("Drone study"), findings.dataset, findings.protocols
    counts = zip(dataset.classes, np.bincount(dataset.labels), strict=True)
    page.text(
        f"{len(dataset.photos):,} photos ({', '.join(f'{n:,} {name}' for name, n in counts)}) in "
        f"{len(np.unique(dataset.groups)):,} groups of near-duplicates. The teacher is "
        f"{findings.recipe.teacher}, frozen, under a dense head. LDDm-CNN trains for "
        f"{findings.recipe.epochs} epochs on augmented photos and keeps the one that validates "
        f"best. Seed {findings.options.seed}."
    )
    for note in notes:
        page.text(note)
    _add_results(page, findings)
    _add_search(page, findings)
    for name, protocol in protocols.items():
        page.heading(SPLIT_TITLES[name])
        page.figure(
            "Learning curves (Figures 5 to 8)",
            _curves(protocol),
            "A distilled student's training loss includes the teacher's term; validation loss is "
            "cross-entropy alone.",
        )
        figure = new_figure(9, 3)
        for axes, (model, one) in zip(figure.subplots(1, 3), protocol.results.items(), strict=True):
            draw_confusion(axes, one.metrics, model)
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
    cached = f" Its outputs for {findings.cached_photos:,} photos were already cached."
    page.table(
        "results",
        "Test results (Table 2)",
        pl.DataFrame(ours + theirs, RESULT_COLUMNS, orient="row"),
        "Precision, recall, F1 and mAP are means over the classes; the paper defines mAP but gives "
        "none. Size is four bytes a parameter. The abstract's 96% and 102,000 parameters "
        "contradict the paper's Table 2, which is followed here. The teacher's time includes "
        f"running it over the photos.{cached if findings.cached_photos else ''}",
    )
    sizes = [
        (name, *map(len, protocol.split.parts.values()), protocol.leaked)
        for name, protocol in protocols.items()
    ]
    page.table(
        "splits",
        "Photos in each part",
        pl.DataFrame(sizes, ("split", "training", "validation", "test", "leaked"), orient="row"),
        "The paper's split is the random one. Leaked photos are test photos with a near-duplicate "
        "in training. Validation photos come out of the paper's 70% for training.",
    )
    columns = ("model", "accuracy", "recall", "precision", "size", "training_time", "parameters")
    page.table(
        "published_comparison",
        "The paper's comparison with other models (Table 3)",
        pl.DataFrame(published.TABLE_3, columns, orient="row"),
        "Quoted, not reproduced. Each was measured on its own data.",
    )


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
        {"split": name, "trials": len(protocol.trials), **asdict(best_trial(protocol.trials))}
        for name, protocol in protocols.items()
    ]
    paper = {"trials": published.TRIALS, "alpha": published.ALPHA}
    chosen.append({"split": "as published", **paper, "temperature": published.TEMPERATURE})
    page.table("best_settings", "The settings chosen", pl.DataFrame(chosen))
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
    scores.set(xlabel="DistillationTrial", ylabel="Validation accuracy")
    scores.xaxis.set_major_locator(MaxNLocator(integer=True))
    places.set(xlabel="α", ylabel="T", xlim=(-0.05, 1.08), ylim=(0.5, 10.7))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _curves(protocol: SplitResults) -> Figure:
    figure = new_figure(9, 4.6)
    columns = figure.subplots(2, 3, sharex="col").T
    for (accuracy, loss), (model, result) in zip(columns, protocol.results.items(), strict=True):
        epochs, curve = range(1, len(result.curve) + 1), result.curve
        accuracy.plot(epochs, [point.accuracy for point in curve], label="training")
        accuracy.plot(epochs, [point.validation_accuracy for point in curve], label="validation")
        loss.plot(epochs, [point.loss for point in curve])
        loss.plot(epochs, [point.validation_loss for point in curve])
        accuracy.set(title=model, ylabel="Accuracy", ylim=(0, 1.02))
        loss.set(xlabel="Epoch", ylabel="Loss")
        loss.xaxis.set_major_locator(MaxNLocator(integer=True))
    columns[0][0].legend(frameon=False)
    return figure
