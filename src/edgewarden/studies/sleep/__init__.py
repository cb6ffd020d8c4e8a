"""The denial-of-sleep paper's experiments, and a third protocol with whole runs held out."""

from collections.abc import Sequence
from pathlib import Path

from edgewarden.detectors.sleep import paper
from edgewarden.detectors.sleep.readers.runs import Run, read_runs
from edgewarden.errors import InputError
from edgewarden.extras import installed
from edgewarden.sources import Intake, Source
from edgewarden.studies.sleep.experiments import Experiments
from edgewarden.studies.sleep.protocols import Corpus
from edgewarden.studies.sleep.report import compose
from edgewarden.studies.sleep.result_cache import ResultCache
from edgewarden.training.fitting import CLASSICAL_ARCHS
from edgewarden.training.options import StudyOptions


def run(sources: Sequence[Source], output: Path, options: StudyOptions, intake: Intake) -> None:
    """Write the report and its tables into `output`, going on from any interrupted run there."""
    archs: Sequence[str] = paper.ARCHS
    if not installed("deep"):
        archs = CLASSICAL_ARCHS
        intake.note('The ANN and the LSTM were left out. For them: pip install ".[deep]"')
    corpus, cache = Corpus(_labelled_runs(sources, intake)), ResultCache(output)
    results = Experiments(corpus, options, cache).run(archs)
    compose(results, options, intake.account()).write(output)
    cache.close()


def _labelled_runs(sources: Sequence[Source], intake: Intake) -> list[Run]:
    runs = read_runs(sources, intake)
    for one in runs:
        if one.labels is None:
            intake.skip("logs with no labels", one.name)
    if labelled := [one for one in runs if one.labels is not None]:
        return labelled
    raise InputError(
        f"{runs[0].name} has no labels, which a study needs. "
        "Put a labels.csv beside each log, or give a table with a label column."
    )
