"""The page that `train --budget` writes: size against macro F1 for everything it tried."""

from pathlib import Path

import polars as pl

from edgewarden.budget import BudgetFitter
from edgewarden.output import whole_file
from edgewarden.reports.charts import scatter_svg
from edgewarden.reports.document import Document


def write_budget_report(path: Path, search: BudgetFitter) -> None:
    points = [(one.flash_bytes, one.macro_f1, one.label) for one in search.tried]
    chosen = next(place for place, one in enumerate(search.tried) if one is search.best)
    page = Document(f"The best model within {search.size_bytes:,} bytes of flash")
    page.chart(
        f"Chosen: {points[chosen][2]}",
        scatter_svg("Validation macro F1 by flash (bytes)", points, chosen, search.size_bytes),
        "The chosen model is ringed. The shaded ones are over the budget.",
    )
    header = ["Flash (bytes)", "Validation macro F1", "Model"]
    page.table("tried", "Every model tried", pl.DataFrame(sorted(points), header, orient="row"))
    with whole_file(path) as draft:
        draft.write_text(page.page(), encoding="utf-8")
