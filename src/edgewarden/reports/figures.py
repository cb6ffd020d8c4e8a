"""The Matplotlib drawings that studies share."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from edgewarden.models.model import Metrics

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_confusion(axes: "Axes", metrics: Metrics, title: str) -> None:
    """Counts, shaded by their share of the true class so that a rare class still shows."""
    counts = np.array(metrics.confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour, fontsize=8)
    names = [name.replace("_", "\n") for name in metrics.per_class]
    axes.set_xticks(range(len(names)), names, fontsize=8)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set(title=title, xlabel="Predicted", ylabel="True")


def draw_bars(
    axes: "Axes",
    groups: Sequence[str],
    series: Mapping[str, Sequence[tuple[float, float]]],
    title: str,
) -> None:
    """Each series gives a (height, error) for each group."""
    width = 0.8 / len(series)
    for place, (name, bars) in enumerate(series.items()):
        heights, errors = np.array(bars).T
        centres = np.arange(len(groups)) + (place - (len(series) - 1) / 2) * width
        axes.bar(centres, heights, width, yerr=errors if errors.any() else None, label=name)
    axes.set_xticks(range(len(groups)), groups, fontsize=8)
    axes.set_title(title)
    axes.spines[["top", "right"]].set_visible(False)
