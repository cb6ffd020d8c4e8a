"""The command that trains a model."""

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
    OutputFile,
    Platform,
    Seed,
    Storage,
    Teacher,
    TuneOn,
    reading,
)
from edgewarden.cli.printing import print_model, remark
from edgewarden.defaults import DEFAULT_PLATFORM
from edgewarden.training.options import DEFAULT_SEED, Strategy


def train(
    detector: DetectorName,
    data: Data,
    output: OutputFile,
    arch: Annotated[
        str | None,
        Option(metavar="A", help="mlp:8, mlp:64,32, logistic, svm, knn, tree, forest, lddm, ..."),
    ] = None,
    features: Annotated[
        str | None, Option(metavar="F,...", help="Train on these columns as they are.")
    ] = None,
    strategy: Annotated[
        Strategy | None,
        Option(case_sensitive=False, help="How the teacher is used. Default: the best validated."),
    ] = None,
    teacher: Teacher = None,
    alpha: Annotated[
        float | None, Option(metavar="A", help="The ground truth's weight in soft distillation.")
    ] = None,
    temperature: Annotated[
        float | None, Option(metavar="T", help="The temperature of soft distillation.")
    ] = None,
    epochs: Epochs = None,
    tune: Annotated[int, Option(metavar="TRIALS", help="Search the settings with Optuna.")] = 0,
    tune_on: TuneOn = "proxy",
    storage: Storage = None,
    budget: Annotated[
        str | None, Option(metavar="SIZE", help="The best model that fits this flash, as in 2KB.")
    ] = None,
    false_alarms: Annotated[
        float | None, Option(metavar="PER_DAY", help="Incidents a day to allow on these logs.")
    ] = None,
    seed: Seed = DEFAULT_SEED,
    column: Columns = None,
    date_order: DateOrder = None,
    platform: Platform = DEFAULT_PLATFORM,
    json: Json = False,
) -> None:
    """Train a model on labelled data or a site's own logs.

    Example: edgewarden train lorawan logs/ -o site.ewm
    """
    from edgewarden.output import check_writable
    from edgewarden.sources import find_sources

    with reading(column, date_order, platform) as intake:
        sources = find_sources(data, intake)
        check_writable(output, sources)
        plot = output.with_suffix(".budget.html")
        model = edgewarden.train(
            detector,
            sources,
            budget=budget,
            budget_plot=plot,
            intake=intake,
            arch=arch and arch.lower().replace(" ", ""),
            features=None if features is None else tuple(f.strip() for f in features.split(",")),
            strategy=strategy,
            teacher=teacher,
            alpha=alpha,
            temperature=temperature,
            epochs=epochs,
            tune=tune,
            tune_on=tune_on,
            storage=storage,
            false_alarms=false_alarms,
            seed=seed,
        )
        edgewarden.save(model, output)
        print_model(model, json)
    remark(f"Wrote {output}" + (f" and {plot}." if budget else "."))
