"""The command that makes labelled attacks."""

from typing import Annotated

from typer import Argument, Option

import edgewarden
from edgewarden.cli.options import (
    Columns,
    DateOrder,
    DetectorName,
    Json,
    OutputFile,
    Seed,
    reading,
    seconds,
)
from edgewarden.cli.printing import print_json, say
from edgewarden.errors import InputError
from edgewarden.training.options import DEFAULT_SEED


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
