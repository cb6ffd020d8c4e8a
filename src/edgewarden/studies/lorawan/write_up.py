"""The report: the tables, and Figures 3 to 6."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from edgewarden.reports.document import Document, new_figure
from edgewarden.reports.figures import draw_bars, draw_confusion
from edgewarden.studies.claims import add_claims
from edgewarden.studies.lorawan import claims, published, tables
from edgewarden.studies.lorawan.experiments import NETWORKS, OURS, PAPER, TEACHER, TrainedNetwork
from edgewarden.studies.lorawan.tables import PUBLISHED, STRATEGY_NAMES, select
from edgewarden.training.options import StudyOptions
from edgewarden.training.splits import Split, overlaps

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STUDENTS = [network for network in NETWORKS if network != TEACHER]


def write_up(
    split: Split,
    trials: Sequence[TrainedNetwork],
    clean: Sequence[TrainedNetwork],
    options: StudyOptions,
    account: Sequence[str],
) -> Document:
    """`clean` repeats the networks without the label noise, where that was added."""
    seeds = sorted({trial.seed for trial in trials})
    page = Document("LoRaWAN: distillation against direct training")
    page.text(
        "The experiments of “Lightweight Multi-Attribute Physical Layer Authentication in "
        "LoRaWAN”. The data is not the paper's, and it does not publish its attack sizes, so "
        "compare the pattern of the results and not their digits. Injected attacks say nothing "
        "about accuracy on real ones."
    )
    page.text(
        f"Only the rows “{PUBLISHED}” are its authors' figures. “{PAPER}” rows use one "
        "start, Adam at 0.001, batches of 1,024, a patience of 10, and scikit-learn's settings for "
        f"the teacher. “{OURS}” rows use what `edgewarden train` does: the best of several starts "
        "at a higher rate. Soft-KD has α 0.5 and T 3. Metrics are in percent on the test devices, "
        f"as the mean ± standard deviation over seeds {seeds[0]} to {seeds[-1]}."
    )
    if options.quick:
        page.text(f"This is the quick form: {len(seeds)} seeds, where the paper has five.")
    if options.epochs:
        page.text(f"Training was cut short, at {options.epochs} epochs.")
    add_claims(page, claims.claims(trials), claims.RULE)
    page.text(_finding(trials))

    shared = "; ".join(f"{a} and {b}, {count}" for (a, b), count in overlaps(split).items())
    note = f"Split {split.method}. Devices in common: {shared}."
    page.table("table1_partitions", "Table 1. Partitions", tables.partitions(split), note)
    page.table("table2_architectures", "Table 2. Architectures", tables.architectures(trials))
    page.table("table3_performance", "Table 3. Performance", tables.performance(trials))
    if clean:
        note = (
            "The label noise was chosen to match the paper's precision and recall, so agreement "
            "with its figures proves little. Here the same traffic and kinds of attack have none."
        )
        comparison = tables.without_noise(trials, clean)
        page.table("table3b_without_noise", "Table 3b. Without label noise", comparison, note)
        page.data("trials_without_noise", tables.every_trial(clean))
    page.table("table4_per_class", "Table 4. Performance by class", tables.per_class(trials))
    page.figure(
        f"Figure 3. Student (8), trained directly, seed {seeds[0]}",
        _confusions(trials),
        "The paper's text gives three of its errors: 19 normal rows were missed, and 288 jamming "
        "and 231 battery rows were called normal.",
    )
    page.figure("Figure 4. Macro F1 by student, with the teacher dashed", _students(trials))
    page.table("table5_ablation", "Table 5. Features of the teacher", tables.ablation(trials))
    page.figure("Figure 5. Macro F1 by features", _features(trials))
    costs = tables.efficiency(trials, split.test.x)
    note = "The machines differ. Our size is the whole model file, with its test metrics."
    page.table("table6_efficiency", "Table 6. Efficiency", costs, note)
    page.figure("Figure 6. Size and throughput, relative to the teacher", _relative_costs(costs))
    if account:
        page.heading("How the data was read")
    for sentence in account:
        page.text(sentence)
    page.data("trials", tables.every_trial(trials))
    return page


def _finding(trials: Sequence[TrainedNetwork]) -> str:
    worst = {}
    for protocol in (PAPER, OURS):
        teachers = {one.seed: one.test.macro_f1 for one in select(trials, protocol, TEACHER)}
        students = [one for one in trials if one.protocol == protocol and one.network != TEACHER]
        worst[protocol] = 100 * max(teachers[one.seed] - one.test.macro_f1 for one in students)
    return (
        "Over every student, strategy and seed, the furthest that a student fell behind its "
        f"teacher was {worst[PAPER]:.2f} points of macro F1 with the paper's settings, and "
        f"{worst[OURS]:.2f} with the default trainer."
    )


def _f1(runs: Sequence[TrainedNetwork]) -> tuple[float, float]:
    return tables.mean_and_spread([100 * run.test.macro_f1 for run in runs])


def _confusions(trials: Sequence[TrainedNetwork]) -> "Figure":
    figure = new_figure()
    for axes, protocol in zip(figure.subplots(1, 2), (PAPER, OURS), strict=True):
        draw_confusion(axes, select(trials, protocol, "Student (8)")[0].test, protocol)
    return figure


def _students(trials: Sequence[TrainedNetwork]) -> "Figure":
    def f1(source: str, network: str, strategy: str) -> tuple[float, float]:
        if source != PUBLISHED:
            return _f1(select(trials, source, network, strategy))
        return tables.quoted_f1(published.PERFORMANCE[network, strategy])

    figure = new_figure(10)
    panels = figure.subplots(1, 3, sharey=True)
    for axes, source in zip(panels, (PUBLISHED, PAPER, OURS), strict=True):
        bars = {
            name: [f1(source, student, strategy) for student in _STUDENTS]
            for strategy, name in STRATEGY_NAMES.items()
        }
        draw_bars(axes, _STUDENTS, bars, source)
        axes.axhline(f1(source, TEACHER, "direct")[0], color="black", linestyle="--", linewidth=1)
    panels[0].set_ylabel("Macro F1 (%)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    return figure


def _features(trials: Sequence[TrainedNetwork]) -> "Figure":
    figure = new_figure()
    bars = {
        PUBLISHED: [tables.quoted_f1(row) for row in published.ABLATION.values()],
        PAPER: [_f1(select(trials, PAPER, TEACHER, features=one)) for one in published.ABLATION],
    }
    axes = figure.subplots()
    draw_bars(axes, ["\n".join(features) for features in published.ABLATION], bars, "Macro F1 (%)")
    axes.legend()
    return figure


def _relative_costs(costs: pl.DataFrame) -> "Figure":
    figure = new_figure()
    names = [TEACHER, *(f"Student (8)\n{name}" for name in STRATEGY_NAMES.values())]
    for axes, cost in zip(figure.subplots(1, 2), ("Size (KB)", "Rows a second"), strict=True):
        measured: Mapping[str, np.ndarray] = {
            source: costs.filter(Source=source)[cost].to_numpy() for source in (PUBLISHED, PAPER)
        }
        bars = {source: [(v / one[0], 0.0) for v in one] for source, one in measured.items()}
        draw_bars(axes, names, bars, cost.removesuffix(" (KB)"))
        axes.set(xlabel="Network and training", ylabel="Times the teacher's")
        axes.legend()
    return figure
