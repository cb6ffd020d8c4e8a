"""The commands that make data, models and experiments: simulate, train and study."""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import edgewarden
from edgewarden.cli.options import (
    Columns,
    Data,
    DateOrder,
    DetectorName,
    Json,
    OutputFile,
    Platform,
    Seed,
    reading,
    seconds,
)
from edgewarden.cli.printing import print_json, print_model, remark, say
from edgewarden.defaults import DEFAULT_PLATFORM
from edgewarden.errors import InputError
from edgewarden.training.options import DEFAULT_SEED, Strategy, StudyOptions

Teacher = Annotated[
    str | None, Option(metavar="NAME", help="The teacher: an arch, or for photos a timm name.")
]
Epochs = Annotated[int | None, Option(metavar="N", help="The most epochs to train for.")]
TuneOn = Annotated[
    Literal["proxy", "student"],
    Option(help="For photos: score a trial by logistic regression, or by the real student."),
]
Storage = Annotated[
    str | None,
    Option(metavar="URL", help="Share the search through PostgreSQL. PGPASSWORD is honoured."),
]


def simulate(
    detector: DetectorName,
    output: OutputFile,
    base: Annotated[
        list[str] | None,
        Option("--from", metavar="INPUT...", help="Put the attacks into your own traffic."),
    ] = None,
    more: Annotated[list[str] | None, Argument(hidden=True, metavar="[INPUT...]")] = None,
    recipe: Annotated[
        str | None, Option(metavar="NAME", help="Which attacks; the docs list them by detector.")
    ] = None,
    devices: Annotated[int | None, Option(metavar="N", help="The size of the fleet.")] = None,
    duration: Annotated[str | None, Option(metavar="SPAN", help="As in 90s, 6h or 7d.")] = None,
    period: Annotated[
        str | None, Option(metavar="SPAN", help="The time between a mote's reports.")
    ] = None,
    label_noise: Annotated[
        float, Option(metavar="SHARE", help="The share of rows given a random label.")
    ] = 0.0,
    seed: Seed = DEFAULT_SEED,
    column: Columns = None,
    date_order: DateOrder = None,
    json: Json = False,
) -> None:
    """Make labelled attacks, on your own traffic if given.

    Example: edgewarden simulate lorawan --from logs/ -o attacked.csv
    """
    if more and not base:
        raise InputError(f"Put --from before {more[0]}, if that is the traffic to start from.")
    with reading(column, date_order) as intake:
        summary = edgewarden.simulate(
            detector,
            output,
            base=[*base, *(more or ())] if base else None,
            intake=intake,
            recipe=recipe and recipe.lower(),
            devices=devices,
            duration_s=seconds(duration),
            period_s=seconds(period),
            label_noise=label_noise,
            seed=seed,
        )
        print_json({"file": str(output), "summary": summary}) if json else say(summary)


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

    sources = find_sources(data)
    check_writable(output, sources)
    plot = output.with_suffix(".budget.html")
    with reading(column, date_order, platform) as intake:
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
    sources = find_sources(data)
    check_writable(output / REPORT_NAME, sources)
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
        run = import_module(f"edgewarden.studies.{detector.lower()}").run
        run(sources, output, options, intake)
    page = output / REPORT_NAME
    print_json({"report": str(page)}) if json else say(f"Wrote {page}, with its tables as CSV.")
