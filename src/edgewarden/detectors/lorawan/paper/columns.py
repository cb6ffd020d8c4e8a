"""A table's own columns as features, as the paper's model takes them."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.description import DESCRIPTION
from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.readers.json_logs import message_layout
from edgewarden.detectors.lorawan.readers.roles import COLUMNS, LABEL_COLUMN
from edgewarden.detectors.lorawan.records import KIND, LABEL, SCHEMA, Kind
from edgewarden.errors import InputError
from edgewarden.labels import NORMAL, is_spans_file
from edgewarden.models.model import Floats
from edgewarden.sources import Intake, Source
from edgewarden.tables import LINE, Column, Table, UnsuitableError
from edgewarden.tables.numbers import parse_numbers
from edgewarden.training.examples import UNLABELLED, Examples

FEATURES = ("rssi", "altitude", "battery_level")

# Features that the readers find under any usual name: the role to find, and the record's field.
_KNOWN = {
    "rssi": ("rssi", "rssi_dbm"),
    "snr": ("snr", "snr_db"),
    "sf": ("sf", "sf"),
    "altitude": ("altitude", "altitude_m"),
    "battery": ("battery", "battery_percent"),
    "battery_level": ("battery", "battery_percent"),
}
_RECIPE_COLUMN = "event_step"  # only the paper's recipe writes it
_NOT_FINITE = r"(?i)^[+-]?(nan|inf|infinity)$"


def field_of(feature: str) -> str:
    return _KNOWN[feature.lower()][1] if feature.lower() in _KNOWN else feature


def complete_uplinks(records: pl.DataFrame, features: Sequence[str]) -> tuple[pl.DataFrame, Floats]:
    """The uplinks that have every feature, and their values."""
    fields = [field_of(feature) for feature in features]
    if not set(fields) <= set(records.columns):
        return records.clear(), np.empty((0, len(fields)), np.float32)
    values = [pl.col(field).cast(pl.Float32).alias(str(n)) for n, field in enumerate(fields)]
    uplinks = records.filter(pl.col("kind") == Kind.UPLINK.value, *(v.is_finite() for v in values))
    return uplinks, np.array(uplinks.select(values).to_numpy(order="c"), np.float32)


def read_uplinks(
    sources: Sequence[Source], features: Sequence[str], intake: Intake, labels: bool = False
) -> Iterator[tuple[pl.DataFrame, Floats]]:
    """`complete_uplinks` of each batch, with an account of the others."""
    for name in features:
        if name == LABEL or SCHEMA.get(name) in (pl.String, KIND):
            raise InputError(f"{name} is not a number, so it cannot be a feature. Leave it out.")
    needs = ["device", *(_KNOWN[name.lower()][0] for name in features if name.lower() in _KNOWN)]
    extra = [name for name in features if field_of(name) not in SCHEMA]
    kept, lacking = 0, dict.fromkeys(features, 0)
    for records in read_records(sources, intake, labels=labels, extra=extra, needs=needs):
        uplinks, x = complete_uplinks(records, features)
        everything = records.filter(pl.col("kind") == Kind.UPLINK.value)
        if left_out := everything.height - uplinks.height:
            if not any(lacking.values()):
                _refuse_non_finite(sources, features, intake)
            intake.skip("uplinks that lack a feature", sources[0].name, left_out)
            for name in features:
                lacking[name] += everything[field_of(name)].null_count()
        kept += uplinks.height
        if uplinks.height:
            yield uplinks, x
    if not kept:
        raise InputError(
            f"No uplink in {sources[0].name} has a usable {max(lacking, key=lacking.__getitem__)}, "
            "which this model needs. The default `lorawan` model needs only what every log has."
        )


def read_examples(
    sources: Sequence[Source],
    features: tuple[str, ...],
    intake: Intake,
    classes: tuple[str, ...] | None = None,
) -> Examples:
    """Rows with a model's `classes`, or else with `normal` and the threats that the labels name."""
    batches = list(read_uplinks(sources, features, intake, labels=True))
    rows = pl.concat(uplinks.select("device", LABEL) for uplinks, _ in batches)
    present = set(rows[LABEL].drop_nulls().unique())
    classes = classes or (NORMAL, *(t.name for t in DESCRIPTION.threats if t.name in present))
    if unknown := sorted(present - set(classes)):
        raise InputError(
            f'{sources[0].name} has the label "{unknown[0]}". The model knows {", ".join(classes)}.'
        )
    y = rows[LABEL].cast(pl.Enum(classes)).to_physical().cast(pl.Int64).fill_null(UNLABELLED)
    return Examples(
        x=np.concatenate([x for _, x in batches]),
        y=np.array(y),
        groups=rows["device"].rank("dense").to_numpy(),
        features=features,
        classes=classes,
    )


def own_features(sources: Sequence[Source], intake: Intake) -> tuple[str, ...] | None:
    """What to train on when none is named, or None for logs that suit the streaming features.

    A labelled table that the paper's recipe made gets the paper's three columns. So does one that
    has them but no time or counter to follow a stream by; without them, it gets all it measures.
    """
    table = next(_tables(sources, [*COLUMNS, LABEL_COLUMN], intake), None)
    if table is None or LABEL not in table.found:
        return None
    first = next(table.batches(), pl.DataFrame())
    filled = {column.name for column in first if column.null_count() < first.height}
    filled |= {"battery"} if "battery_percent" in filled else set()
    if filled >= {"time", "fcnt"} and _RECIPE_COLUMN not in table.names:
        return None
    if filled >= {"rssi", "altitude", "battery"}:
        return FEATURES
    taken = {"", LINE, *table.found.values()}
    others = [Column(name, "text") for name in dict.fromkeys(table.names) if name not in taken]
    cells = next(Table(table.source, others, Intake()).batches(), ())
    numeric = [
        c.name for c in cells if c.name != LINE and parse_numbers(c, None).count() == c.count() > 0
    ]
    measured = [name for name, (role, _) in _KNOWN.items() if role in filled and name != "battery"]
    return (*measured, *numeric) or None


def _tables(sources: Sequence[Source], columns: list[Column], intake: Intake) -> Iterator[Table]:
    """The tables among the sources, for a look that adds nothing to the user's account."""
    for source in sources:
        try:
            if not message_layout(source, intake) and not is_spans_file(source):
                yield Table(source, columns, Intake(intake.columns, intake.date_order))
        except UnsuitableError:
            continue


def _refuse_non_finite(sources: Sequence[Source], features: Sequence[str], intake: Intake) -> None:
    """An empty cell is a missing reading, but NaN or infinity is a fault in what made the table."""
    roles = {_KNOWN.get(name.lower(), (name,))[0] for name in features}
    aliases = {column.role: column.aliases for column in COLUMNS}
    columns = [Column(role, "text", aliases.get(role, ())) for role in sorted(roles)]
    for table in _tables(sources, columns, intake):
        for cells in table.batches() if table.found else ():
            for role, name in table.found.items():
                if (faults := cells.filter(pl.col(role).str.contains(_NOT_FINITE))).height:
                    raise InputError(
                        f"{table.place(faults[LINE][0])}: {name} is {faults[role][0]}, which is "
                        "not a measurement. Correct such cells, or empty them to skip their rows."
                    )
