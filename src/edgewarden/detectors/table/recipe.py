"""Training on a table: choose the columns, split by group, and search for the best small model."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.budget import BudgetFitter
from edgewarden.detectors.table import leakage
from edgewarden.detectors.table.encoding import Encoding, category, class_indices, whole_numbers
from edgewarden.detectors.table.reader import GROUP, LABEL, Kind, key, read_rows, survey
from edgewarden.errors import InputError
from edgewarden.models.model import Model
from edgewarden.sources import Intake, Source
from edgewarden.tables.columns import position_of
from edgewarden.training.examples import Examples
from edgewarden.training.fitting import Fitter, assemble
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import Split, split_by_group

MAX_CLASSES = 100
SMALL_BYTES, BYTES_PER_FEATURE = 8 << 10, 64  # the flash that a search may use unless told
CHANCE_AUC = 0.55
MIN_GROUPS = 20  # for an id column to be taken as the group
MIN_DISTINCT_ROWS = 1_000  # with fewer, equal rows are how the table is, and not copies


def train_model(
    sources: Sequence[Source], options: TrainOptions, intake: Intake, fit: Fitter
) -> Model:
    if options.false_alarms is not None:
        raise InputError("A table model raises no incidents, so it has no --false-alarms.")
    roles, kinds = survey(sources[0], intake)
    rows = pl.concat(read_rows(source, kinds, intake, roles) for source in sources)
    if unlabelled := rows[LABEL].null_count():
        intake.skip("no label", sources[0].name, unlabelled)
    rows = rows.drop_nulls(LABEL)
    classes = _classes(rows[LABEL], roles[LABEL])

    left_out = {name: why for name in kinds if (why := leakage.unusable(name, rows[key(name)]))}
    names = _named(options.features, kinds) or [name for name in kinds if name not in left_out]
    ids = [name for name, why in left_out.items() if why == leakage.AN_ID and name not in names]
    groups, unit = _groups(rows, roles, names, ids)
    y = class_indices(rows[LABEL], classes)
    places = Examples(x=np.arange(len(y)), y=y, groups=groups, features=(), classes=classes)
    parts = split_by_group(places, options.seed, unit)

    training = rows[parts.train.x]
    if not options.features:
        labels = pl.Series(parts.train.y)
        second = (name for name in names if leakage.is_second_label(training[key(name)], labels))
        left_out |= dict.fromkeys(second, leakage.A_LABEL)
        names = [name for name in names if name not in left_out]
        _tell(left_out, names, intake)
    encoding = Encoding.learn(training, names, roles[LABEL])
    examples = encoding.examples(rows, groups, classes, intake)
    train, validation, test = (examples.take(part.x) for part in parts.parts.values())
    split = Split(train, validation, test, parts.method)

    # The trees' default settings are the sleep paper's, which make them large.
    searches = options.arch is None or (options.arch in ("tree", "forest") and not options.tune)
    if searches and not isinstance(fit, BudgetFitter):
        fit = BudgetFitter(max(SMALL_BYTES, BYTES_PER_FEATURE * len(train.features)), options)
    card = f"Tells {roles[LABEL]} from {', '.join(names)}."
    settings = msgspec.to_builtins(encoding)
    model = assemble("table", fit(split, options), split, options.seed, settings, card)
    if model.origin.test and (model.origin.test.macro_auc or 1) < CHANCE_AUC:
        intake.note(
            f"The model is little better than a guess: these columns do not tell {roles[LABEL]}."
        )
    return model


def _classes(labels: pl.Series, column: str) -> tuple[str, ...]:
    """Each under its first spelling."""
    spellings = pl.DataFrame({"text": labels, "class": category(labels)})
    first = spellings.unique("class", keep="first").sort("class")
    if not 2 <= len(first) <= MAX_CLASSES:
        raise InputError(
            f"The label column, {column}, has {len(first):,} different values, and a model needs "
            f"2 to {MAX_CLASSES} classes. Name another with --column label=NAME."
        )
    return tuple(whole_numbers(first["text"]))


def _named(features: Sequence[str] | None, kinds: Mapping[str, Kind]) -> list[str]:
    names, chosen = list(kinds), []
    for feature in features or ():
        if (position := position_of(feature, names)) is None:
            raise InputError(f"{feature} is not a column to learn from. Found: {', '.join(names)}.")
        chosen.append(names[position])
    return chosen


def _groups(
    rows: pl.DataFrame, roles: Mapping[str, str], names: Sequence[str], ids: Sequence[str]
) -> tuple[NDArray[Any], str]:
    """What a split keeps together, and its name: the user's group, an id, or else equal rows."""

    def numbered(cells: pl.Series) -> NDArray[Any]:
        return cells.rank("dense").fill_null(0).to_numpy()

    if GROUP in roles:
        return numbered(rows[GROUP]), f"{roles[GROUP]} value"
    for name in ids:
        if MIN_GROUPS <= rows[key(name)].n_unique() <= len(rows) / 2:
            return numbered(rows[key(name)]), f"{name} value"
    whole = rows.select(map(key, names)).to_struct() if names else rows[LABEL]
    if min(MIN_DISTINCT_ROWS, len(rows) / 2) <= whole.n_unique() < len(rows):
        return numbered(whole), "distinct row"
    return np.arange(len(rows)), "row"


def _tell(left_out: Mapping[str, str], kept: Sequence[str], intake: Intake) -> None:
    listing = ", ".join(f"{name} ({why})" for name, why in left_out.items())
    if not kept:
        raise InputError(
            f"No column is left to learn from{listing and ' without ' + listing}. "
            "--features names columns to use all the same."
        )
    if left_out:
        intake.note(f"Columns left out: {listing}. --features chooses the columns instead.")
