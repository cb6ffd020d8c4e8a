"""A figure with a panel for each model."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edgewarden.reports.document import new_figure

COLUMNS = 4
PANEL_IN = 3.4


def new_panels(models: Sequence[str]) -> tuple[Figure, dict[str, Axes]]:
    rows = math.ceil(len(models) / COLUMNS)
    figure = new_figure(COLUMNS * PANEL_IN, rows * PANEL_IN)
    return figure, {name: figure.add_subplot(rows, COLUMNS, k) for k, name in enumerate(models, 1)}
