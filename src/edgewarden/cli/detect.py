"""The commands that run a model or describe it: detect, predict, evaluate and info."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import edgewarden
from edgewarden.cli.options import (
    Columns,
    Data,
    DateOrder,
    Inputs,
    Json,
    ModelName,
    Names,
    Platform,
    reading,
)
from edgewarden.cli.printing import (
    print_incidents,
    print_json,
    print_metrics,
    print_model,
    print_table,
    remark,
    say,
)
from edgewarden.defaults import DEFAULT_PLATFORM

if TYPE_CHECKING:
    import polars as pl

PREDICTIONS_SHOWN = 50


def detect(
    model: ModelName,
    inputs: Inputs,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page with charts.")
    ] = None,
    annotate: Annotated[
        Path | None,
        Option(metavar="FILE|DIR", help="Also write each clip with its tracks drawn."),
    ] = None,
    snapshots: Annotated[
        Path | None, Option(metavar="DIR", help="Also write each camera incident's ID.jpg.")
    ] = None,
    zone: Annotated[
        list[str] | None,
        Option(
            metavar="X,Y,X,Y", help="Watch only this part of the frame, from 0 to 1. Repeat it."
        ),
    ] = None,
    mask: Annotated[
        list[str] | None, Option(metavar="X,Y,X,Y", help="Ignore this part of the frame.")
    ] = None,
    names: Names = None,
    column: Columns = None,
    date_order: DateOrder = None,
    platform: Platform = DEFAULT_PLATFORM,
    json: Json = False,
) -> None:
    """Find incidents in recorded input.

    Example: edgewarden detect lorawan uplinks.ndjson --report today.html
    """
    with reading(column, date_order, platform) as intake:
        intake.names = names
        intake.zones, intake.masks = tuple(zone or ()), tuple(mask or ())
        incidents = edgewarden.detect(
            model, inputs, report=report, annotate=annotate, intake=intake
        )
        print_incidents(incidents, json, intake.coverage)
    if snapshots:
        from edgewarden.output import whole_folder

        with whole_folder(snapshots) as folder:
            for incident in incidents:
                if incident.snapshot:
                    (folder / f"{incident.id}.jpg").write_bytes(incident.snapshot)
    for written in (report, annotate, snapshots):
        if written and written.exists():
            remark(f"Wrote {written}.")


def predict(
    model: ModelName,
    inputs: Inputs,
    column: Columns = None,
    date_order: DateOrder = None,
    platform: Platform = DEFAULT_PLATFORM,
    json: Json = False,
) -> None:
    """Give one label for each record or image.

    Example: edgewarden predict drone photos/ --json
    """
    from collections import Counter

    from edgewarden.api import predictions

    counts: Counter[str] = Counter()
    shown: list[tuple[object, ...]] = []
    with reading(column, date_order, platform) as intake:
        for batch in predictions(edgewarden.load(model), inputs, intake):
            rows = _with_json_times(batch)
            if json:
                sys.stdout.buffer.write(rows.write_ndjson().encode())
                continue
            counts.update(dict(rows["label"].value_counts().iter_rows()))
            for *keys, label, scores in rows.head(PREDICTIONS_SHOWN - len(shown)).iter_rows():
                shown.append((*keys, label, f"{scores[label]:.3f}"))
        if shown:
            print_table((*rows.columns[:-1], "score"), shown)
            tally = ", ".join(f"{count:,} {label}" for label, count in counts.most_common())
            more = f" The first {len(shown)} are shown; --json gives all."
            say(f"{tally}.{more if counts.total() > len(shown) else ''}", "bold")


def _with_json_times(batch: "pl.DataFrame") -> "pl.DataFrame":
    import polars as pl

    from edgewarden.incidents import CALENDAR_FROM_S

    if "time" not in batch.columns or not (batch["time"] >= CALENDAR_FROM_S).any():
        return batch
    moment = (pl.col("time") * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    return batch.with_columns(moment.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))


def evaluate(
    model: ModelName,
    data: Data,
    column: Columns = None,
    date_order: DateOrder = None,
    platform: Platform = DEFAULT_PLATFORM,
    json: Json = False,
) -> None:
    """Measure a model on labelled data.

    Example: edgewarden evaluate site.ewm labelled.csv
    """
    with reading(column, date_order, platform) as intake:
        metrics = edgewarden.evaluate(model, data, intake=intake)
        (print_json if json else print_metrics)(metrics)


def info(model: ModelName, json: Json = False) -> None:
    """Describe a model and where it came from.

    Example: edgewarden info lorawan
    """
    print_model(edgewarden.load(model), json, card=True)
