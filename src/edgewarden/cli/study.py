"""The command that reproduces a paper."""

from pathlib import Path
from typing import Annotated

from typer import Option

import edgewarden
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
from edgewarden.training.options import DEFAULT_SEED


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
    unlabelled: Annotated[
        list[Path] | None, Option(metavar="DIR", help="More photos for the teacher to label.")
    ] = None,
    seed: Seed = DEFAULT_SEED,
    column: Columns = None,
    date_order: DateOrder = None,
    platform: Platform = DEFAULT_PLATFORM,
    json: Json = False,
) -> None:
    """Reproduce a paper's tables and figures on your data.

    Example: edgewarden study lorawan logs/ -o study/
    """
    with reading(column, date_order, platform) as intake:
        page = edgewarden.study(
            detector,
            data,
            output,
            intake=intake,
            quick=quick,
            teacher=teacher,
            epochs=epochs,
            tune=tune,
            tune_on=tune_on,
            storage=storage,
            unlabelled=unlabelled,
            seed=seed,
        )
    print_json({"report": str(page)}) if json else say(f"Wrote {page}, with its tables as CSV.")
