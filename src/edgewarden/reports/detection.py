"""The page that `detect --report` writes: the incidents, worst first, then the fleet."""

from collections.abc import Sequence
from pathlib import Path

from edgewarden.detectors.protocol import Overview
from edgewarden.incidents import SEVERITIES, Incident, tally
from edgewarden.models.model import Model
from edgewarden.output import whole_file
from edgewarden.reports.charts import incident_svg
from edgewarden.reports.pages import render
from edgewarden.sources import Source

MOST_FLEET_ROWS = 25


def write_detection_report(
    path: Path,
    model: Model,
    sources: Sequence[Source],
    incidents: Sequence[Incident],
    fleet: Sequence[tuple[str, Overview]],
    account: Sequence[str],
) -> None:
    worst_first = sorted(incidents, key=lambda one: (-SEVERITIES.index(one.severity), one.raised))
    page = render(
        "detection.html",
        title=f"Edgewarden: {model.detector} report",
        summary=tally(incidents),
        inputs=sources[0].name + (f" and {len(sources) - 1} more" if sources[1:] else ""),
        model=model,
        account=account,
        incidents=[(incident, incident_svg(incident)) for incident in worst_first],
        fleet=fleet,
        most_rows=MOST_FLEET_ROWS,
    )
    with whole_file(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
