"""ROC curves and confusion matrices, a panel for each model."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from sklearn.metrics import auc, roc_curve

from edgewarden.detectors.sleep.records import CLASSES
from edgewarden.models.model import Metrics
from edgewarden.reports.figures import draw_confusion
from edgewarden.studies.panels import new_panels
from edgewarden.studies.sleep.experiments import Results
from edgewarden.studies.sleep.tables import NAMES


def roc_curves(results: Results) -> tuple[Figure, pl.DataFrame]:
    """Each class against the rest, and their micro-average. The table holds the areas."""
    figure, panels = new_panels(list(results.settings))
    areas = []
    for arch, axes in panels.items():
        rows, scores = results.pooled("paper's split", arch)
        truth = results.corpus.y[rows, None] == np.arange(len(CLASSES))
        present = np.flatnonzero(truth.any(axis=0) & ~truth.all(axis=0))
        curves = [(CLASSES[k], f"C{k}", truth[:, k], scores[:, k]) for k in present]
        for name, style, positive, score in [*curves, ("micro", "k--", truth, scores)]:
            false_rate, true_rate, _ = roc_curve(positive.ravel(), score.ravel())
            area = float(auc(false_rate, true_rate))
            axes.plot(false_rate, true_rate, style, linewidth=1.2, label=f"{name} {area:.3f}")
            areas.append({"Model": NAMES[arch], "Class": name, "AUC": round(area, 4)})
        axes.set_title(NAMES[arch])
        axes.legend(loc="lower right", fontsize=8, title="AUC", title_fontsize=8)
    figure.supxlabel("False positive rate", fontsize=10)
    figure.supylabel("True positive rate", fontsize=10)
    return figure, pl.DataFrame(areas)


def confusion_matrices(metrics: dict[str, Metrics]) -> Figure:
    figure, panels = new_panels(list(metrics))
    for arch, axes in panels.items():
        draw_confusion(axes, metrics[arch], NAMES[arch])
    return figure
