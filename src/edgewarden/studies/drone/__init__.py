"""The drone paper's three experiments, under its random split and under one free of leaks."""

from collections.abc import Sequence
from pathlib import Path

from edgewarden.extras import require
from edgewarden.sources import Intake, Source
from edgewarden.training.options import StudyOptions


def run(sources: Sequence[Source], output: Path, options: StudyOptions, intake: Intake) -> None:
    require("deep", "The drone study")
    from edgewarden.studies.drone.experiments import run_experiments
    from edgewarden.studies.drone.write_up import write_up

    write_up(run_experiments(sources, options, intake), intake.account()).write(output)
