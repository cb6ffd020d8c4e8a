"""What LoRaWAN labels mean, for training and evaluation."""

import re
from collections.abc import Iterable, Iterator

import polars as pl

from edgewarden.detectors.lorawan.description import DESCRIPTION
from edgewarden.detectors.lorawan.readers.standard import identifier
from edgewarden.detectors.lorawan.records import LABEL
from edgewarden.errors import InputError
from edgewarden.labels import NORMAL, Classes, label_records, read_spans
from edgewarden.sources import Intake, Source
from edgewarden.tables import Table

_NAMES = (NORMAL, *(threat.name for threat in DESCRIPTION.threats))
_ALIASES = (
    {"normal communication": NORMAL}
    | dict.fromkeys(("jam", "jammed", "jammer", "true", "yes"), "jamming")
    | dict.fromkeys(("depletion", "battery", "battery drain", "drain"), "battery_depletion")
)
_PAPER_CODES = {"0": NORMAL, "1": "jamming", "2": "battery_depletion"}
_OUTLIER_CODES = {"1": NORMAL, "-1": "jamming"}


def label_codes(tables: Iterable[Table], intake: Intake) -> dict[str, str]:
    """What numbers mean as labels. 1 is the attack beside 0, and the normal class beside -1."""
    numbered = [
        table
        for table in tables
        if LABEL in table.found and any(re.fullmatch(r"-?\d(\.0)?", c) for c in table.sample(LABEL))
    ]
    seen = {text.removesuffix(".0") for table in numbered for text in table.distinct(LABEL)}
    if not seen:
        return {}
    codes = _OUTLIER_CODES if "-1" in seen else _PAPER_CODES
    if seen == {"1"} or not seen <= codes.keys():
        raise InputError(
            f"{numbered[0].source.name} has the labels {', '.join(sorted(seen)[:6])}, whose "
            "meaning is not clear. Write them as normal, jamming or battery_depletion."
        )
    meanings = ", ".join(f"{code} as {codes[code]}" for code in sorted(seen))
    intake.note(f"Labels were read {meanings}.")
    return codes


def with_labels(
    batches: Iterable[pl.DataFrame], source: Source, codes: dict[str, str], intake: Intake
) -> Iterator[pl.DataFrame]:
    """Give a log's records their class, or null: by its own column, or else by its spans."""
    classes = Classes(_NAMES, _ALIASES | codes)
    spans = None
    if source.path:
        spans = read_spans(source.path, Classes(_NAMES, _ALIASES), intake, identifier)
    for batch in batches:
        labels: pl.Series | pl.Expr = pl.lit(None, pl.String)
        if LABEL in batch:
            labels = classes.parse(batch[LABEL], None, source.name)
        elif spans is not None and "time" in batch:
            labels = label_records(batch, spans)
        yield batch.with_columns(labels.alias(LABEL))
