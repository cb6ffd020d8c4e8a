"""Lays the results out as one page, in the paper's order."""

from edgewarden.reports.document import Document
from edgewarden.studies.claims import add_claims
from edgewarden.studies.sleep import claims, figures, tables
from edgewarden.studies.sleep.experiments import (
    FEW_FOLDS,
    FEW_TREES,
    LSTM_TRIAL_EPOCHS,
    QUICK_ROWS,
    SAMPLE_ROWS,
    WINDOWS_PER_ROW,
    Results,
)
from edgewarden.studies.sleep.protocols import RUN_FOLDS
from edgewarden.training.options import StudyOptions


def compose(results: Results, options: StudyOptions, notes: list[str]) -> Document:
    document = Document("Denial of sleep: the paper's seven models, and runs they have never seen")
    document.text(
        "Columns marked “paper” are from “A Machine Learning Approach to Detect Denial of Sleep "
        "Attacks in Internet of Things (IoT)”. They were measured on its authors' data, and the "
        "other columns on the runs below, so compare patterns and not digits."
    )
    document.text(_method(results, options))
    for note in notes:
        document.text(note)
    add_claims(document, claims.claims(results), claims.RULE)
    document.table(
        "runs",
        "The runs, and their records of each label",
        tables.runs(results.corpus),
        "The paper's protocols use the longest runs. Attackers' records are left out throughout.",
    )
    _papers_split(document, results, options)
    _temporal_split(document, results)
    _unseen_runs(document, results)
    _costs(document, results)
    return document


def _method(results: Results, options: StudyOptions) -> str:
    def sample(rows: int) -> str:
        return f"at most {rows:,} records ({rows * WINDOWS_PER_ROW:,.0f} windows for the LSTM)"

    if options.quick:
        return (
            f"This is the quick form. The paper's models learn from {sample(QUICK_ROWS)}, with "
            f"fewer trees and epochs and {FEW_FOLDS} folds, and each test is on at most "
            f"{QUICK_ROWS:,} records. Their scores and sizes are not those of the full study. "
            "The student is trained in full."
        )
    search = (
        f"Each search scores its trials on {sample(SAMPLE_ROWS)} of the training part, in "
        f"{FEW_FOLDS} folds, or for the LSTM on its validation part after at most "
        f"{LSTM_TRIAL_EPOCHS} epochs. It starts from the paper's settings, and leaves its batch "
        f"sizes, epochs and ccp_alpha as they are. A searched forest has {FEW_TREES} trees. "
    )
    return search * bool(results.trials) + (
        "Under the paper's splits, models learn from every training record. In the ANN's "
        "cross-validation, and with whole runs held out, the paper's models learn from "
        f"{sample(SAMPLE_ROWS)}. Every test record is scored. Seed {options.seed}."
    )


def _papers_split(document: Document, results: Results, options: StudyOptions) -> None:
    document.heading("The paper's random split")
    document.text(
        "A stratified 75/25 split of records. A mote's successive reports fall on both sides, and "
        "its cumulative counters tell which mote and moment it is, so these scores overstate what "
        "a model would do at another site. The LSTM has its own protocol: each run's windows are "
        "split 70/15/15 in time."
    )
    document.table("table3", "Table 3. Correlation ratios", tables.correlations(results.corpus))
    document.table("table4", "Table 4. The models compared", tables.comparison(results))
    source = f"the best of {results.trials} trials" if results.trials else "from the paper"
    source += ", cut down for the quick form" * options.quick
    document.table("settings", f"Their settings, {source}", tables.settings(results))
    document.text('The class barrage is the one that the paper calls "Legitimate Request".')
    document.table("table5", "Table 5. F1 of each class", tables.class_f1(results))
    curves, areas = figures.roc_curves(results)
    document.figure("Figures 1 to 4. ROC curves, each class against the rest", curves)
    document.data("roc_auc", areas)


def _temporal_split(document: Document, results: Results) -> None:
    document.heading("The paper's temporal split")
    document.text(
        "The first two thirds of each run train, and the last third tests. The motes and their "
        "roles are the same on both sides. The student, Edgewarden's default architecture, is "
        "trained afresh for every split and never reads a cumulative counter. Its recipe adds "
        "simulated networks to the training runs; Table 7 also shows it without them."
    )
    document.table("table6", "Table 6. Accuracy and macro F1", tables.temporal(results))
    metrics = tables.shown_beside_student(results, "temporal")
    document.figure("Figure 5. Confusion matrices", figures.confusion_matrices(metrics))
    document.data("temporal_confusion", tables.confusions(metrics))
    document.table(
        "table7", "Table 7. Accuracy without the cumulative counters", tables.ablation(results)
    )


def _unseen_runs(document: Document, results: Results) -> None:
    document.heading("Whole runs held out")
    if not results.models("unseen runs"):
        document.text(f"Not run: it needs {RUN_FOLDS} runs or more, with attacks in two of them.")
        return
    document.text(
        f"This protocol is not in the paper. All the runs are dealt into {RUN_FOLDS} folds, and "
        "each is scored by models that saw none of it. The folds' records are pooled, so a long "
        "run counts for more. The paper's models keep its settings even after a search, since the "
        "search saw these runs."
    )
    document.table("unseen_runs", "Scores on unseen runs", tables.unseen_runs(results))
    metrics = tables.shown_beside_student(results, "unseen runs")
    document.figure(
        "Confusion matrices on unseen runs",
        figures.confusion_matrices(metrics),
        "The paper's models read all ten counters here.",
    )
    document.data("unseen_confusion", tables.confusions(metrics))
    document.table(
        "unseen_by_run",
        "Accuracy on each run, with no cumulative counters",
        tables.accuracy_by_run(results),
    )


def _costs(document: Document, results: Results) -> None:
    document.heading("Section 4.6. What it costs")
    document.table(
        "model_sizes",
        "Model sizes",
        tables.sizes(results),
        "The arrays or the graph in the model file. The paper gives no size for the SVM or LSTM.",
    )
    document.table(
        "bandwidth",
        "Report bandwidth",
        tables.bandwidth(results.corpus),
        "Payload only: 4 bytes a counter and 8 of header. The paper's daily figure implies a "
        "report every 300 s, though its models were trained on one every 5 s.",
    )
