"""The command that reproduces a paper."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Option

from edgewarden.cli.options import (
    Columns,
    Data,
    DateOrder,
    DetectorName,
    Epochs,
    Json,
    Platform,
    Seed,
    Storage,
    Teacher,
    TuneOn,
    reading,
)
from edgewarden.cli.printing import print_json, say
from edgewarden.defaults import DEFAULT_PLATFORM
from edgewarden.training.options import DEFAULT_SEED, StudyOptions


def study(
    detector: DetectorName,
    data: Data,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")],
    quick: Annotated[bool, Option("--quick", help="Fewer rows, seeds and epochs.")] = False,
    teacher: Teacher = None,
    epochs: Epochs = None,
    tune: Annotated[int | None, Option(metavar="TRIALS", help="Trials for each search.")] = None,
    tune_on: TuneOn = "proxy",
    storage: Storage = None,
    seed: Seed = DEFAULT_SEED,
    column: Columns = None,
    date_order: DateOrder = None,
    platform: Platform = DEFAULT_PLATFORM,
    json: Json = False,
) -> None:
    """Reproduce a paper's tables and figures on your data.

    Example: edgewarden study lorawan logs/ -o study/
    """
    from edgewarden.detectors import plugin
    from edgewarden.extras import require
    from edgewarden.output import check_writable
    from edgewarden.reports.document import REPORT_NAME
    from edgewarden.sources import find_sources

    plugin(detector)  # refuses an unknown name
    require("train", "A study")
    options = StudyOptions(
        quick=quick,
        teacher=teacher,
        epochs=epochs,
        tune=tune,
        tune_on=tune_on,
        storage=storage,
        seed=seed,
    )
    with reading(column, date_order, platform) as intake:
        sources = find_sources(data, intake)
        check_writable(output / REPORT_NAME, sources)
        run = import_module(f"edgewarden.studies.{detector.lower()}").run
        run(sources, output, options, intake)
    page = output / REPORT_NAME
    print_json({"report": str(page)}) if json else say(f"Wrote {page}, with its tables as CSV.")
