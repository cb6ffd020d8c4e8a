"""Labels: the names in a `label` column, and the spans of a labels.csv beside a log.

What no span covers is normal, and the order of the spans never matters.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from edgewarden.errors import InputError
from edgewarden.sources import Intake, Source
from edgewarden.tables import LINE, Column, read_table, write_table

NORMAL = "normal"
UNKNOWN = "unknown"  # a label that leaves its records out of training and scores
ATTACKER = "attacker"  # a role that does the same

_SHARED_NAME = "labels.csv"
_NORMAL_ALIASES = ("benign", "clean", "none", "no attack", "ok", "false", "no")
_DEVICE_ALIASES = ("device id", "dev eui", "dev addr", "device address", "mote", "mote id")
_COLUMNS = (
    Column("device", "text", (*_DEVICE_ALIASES, "node", "node id", "id")),
    Column("label", "text", ("class", "attack", "jamming"), required=True),
    Column("start_s", "time", ("start", "start time", "from"), required=True),
    Column("end_s", "time", ("end", "end time", "to", "until")),
    Column("role", "text"),
    Column("gateway", "text", ("gateway id",)),
    Column("log", "text"),
)


@dataclass(frozen=True)
class Classes:
    """The labels that a detector accepts, in any letter case or spacing, or by position.

    Attributes:
        names: `normal`, then the attacks. Where spans overlap, the earlier attack wins.
        aliases: Other spellings, each with its name, or None to leave its records out.
    """

    names: tuple[str, ...]
    aliases: Mapping[str, str | None] = field(default_factory=dict)

    def parse(self, cells: pl.Series, lines: pl.Series | None, file: str) -> pl.Series:
        """The class name of each cell, or null. `lines` and `file` place an error.

        >>> cells = pl.Series(["UDP Flood attack", "BENIGN", "1.0", "unknown"])
        >>> Classes(("normal", "udp_flood")).parse(cells, None, "a.csv").to_list()
        ['udp_flood', 'normal', 'udp_flood', None]
        """
        spellings = {
            **dict.fromkeys(_NORMAL_ALIASES, NORMAL),
            **{str(number): name for number, name in enumerate(self.names)},
            **{name: name for name in self.names},
            UNKNOWN: None,
            **self.aliases,
        }
        known = {_key(spelling): name for spelling, name in spellings.items()}
        names = {}
        for text in cells.drop_nulls().unique(maintain_order=True):
            if _key(text) not in known:
                place = file if lines is None else f"{file} line {lines.filter(cells == text)[0]}"
                raise InputError(
                    f'{place}: "{text[:40]}" is not a label. Use {", ".join(self.names)}.'
                )
            names[text] = known[_key(text)]
        return cells.replace_strict(names, default=None, return_dtype=pl.String)


@dataclass(frozen=True)
class Span:
    """One row of a labels.csv. With no device it covers all, or all that `gateway` heard."""

    device: str | None
    label: str
    start_s: float
    end_s: float | None = None
    role: str | None = None
    gateway: str | None = None


def is_spans_file(source: Source) -> bool:
    name = Path(source.name).name.lower()
    return name == _SHARED_NAME or name.endswith(f".{_SHARED_NAME}")


def spans_path(log: Path) -> Path | None:
    """The file that labels a log: its own NAME.labels.csv, or else the folder's labels.csv."""
    return next(filter(Path.is_file, _candidate_paths(log)), None)


def have_spans(sources: Iterable[Source]) -> bool:
    """Whether a spans file labels any of the sources."""
    logs = [source.path for source in sources if source.path]
    folders = {folder for folder in {log.parent for log in logs} if _spans_files(folder)}
    return any(spans_path(log) for log in logs if log.parent in folders)


def free_spans_path(log: Path) -> Path:
    """Where to write a log's spans: labels.csv, unless that holds other labels."""
    own, shared = _candidate_paths(log)
    taken = shared.exists() and set(_read(shared, Intake())["log"].drop_nulls()) != {log.name}
    return own if own.exists() or taken else shared


def read_spans(
    log: Path, classes: Classes, intake: Intake, canonical_id: Callable[[str], str | None] = str
) -> pl.DataFrame | None:
    """The spans that label a log, weakest first, or None if it has none.

    The columns are `device`, `gateway`, `label` (null to leave records out), `start_s` and
    `end_s`. `canonical_id` spells an id as the log's reader does.
    """
    if (path := spans_path(log)) is None:
        return None
    spans = _read(path, intake)
    # Spans that name another log in the folder are that log's. One that is gone was renamed.
    if named := set(spans["log"].drop_nulls()):
        others = {name for name in named - {log.name} if (log.parent / name).exists()}
        spans = spans.filter(~pl.col("log").is_in(others).fill_null(False))
        if spans.is_empty():
            return None
    if len(backwards := spans.filter(pl.col("end_s") < pl.col("start_s"))):
        raise InputError(f"{path} line {backwards[LINE][0]}: the span ends before it starts.")
    names = classes.parse(spans["label"], spans[LINE], str(path))
    weakest_first = pl.Enum([NORMAL, *reversed(classes.names[1:])])
    return spans.select(
        pl.col("device", "gateway").replace("*", None).map_elements(canonical_id, pl.String),
        "start_s",
        pl.col("end_s").fill_null(np.inf),
        label=pl.when(pl.col("role").str.to_lowercase().ne_missing(ATTACKER)).then(names),
    ).sort(pl.col("label").cast(weakest_first), nulls_last=True)


def label_records(records: pl.DataFrame, spans: pl.DataFrame) -> pl.Series:
    """The class name of each record, by its `time`, `device` and any `gateway`, or null."""
    times = records["time"].to_numpy()
    rows_of = records.select("device", row=pl.int_range(pl.len())).partition_by(
        "device", as_dict=True
    )
    winners = np.zeros(len(records), np.intp)  # 0, or the number of the span from 1
    for number, (device, gateway, start_s, end_s, _) in enumerate(spans.iter_rows(), 1):
        if device is not None and (device,) not in rows_of:
            continue
        rows = np.arange(len(records)) if device is None else rows_of[device,]["row"].to_numpy()
        rows = rows[(start_s <= times[rows]) & (times[rows] <= end_s)]
        if gateway is not None and "gateway" in records:
            rows = rows[records["gateway"].gather(rows).eq_missing(gateway).to_numpy()]
        winners[rows] = number
    return pl.Series("label", [NORMAL, *spans["label"]], pl.String).gather(winners)


def write_spans(spans: Iterable[Span], path: Path, log: str | None = None) -> None:
    """Write a labels.csv. `log` names the one file in its folder that the spans are for."""
    table = pl.DataFrame(list(spans)).with_columns(log=pl.lit(log, pl.String))
    unused = [name for name in ("role", "gateway", "log") if not table[name].count()]
    write_table(table.drop(unused), path)


def _key(spelling: str) -> str:
    """A spreadsheet's 1.0 is 1, and "Jamming Attack" is jamming."""
    return re.sub(r"[.,]0+$|(?<=.)attack$|(?!-\d)[\W_]", "", spelling.strip().lower())


def _spans_files(folder: Path) -> dict[str, str]:
    """The names that end in "labels.csv", by what comes before that."""
    names = (file.name for file in folder.glob("*.[cC][sS][vV]"))
    size = len(_SHARED_NAME)
    return {name[:-size]: name for name in names if name[-size:].lower() == _SHARED_NAME}


def _candidate_paths(log: Path) -> tuple[Path, Path]:
    """A log's own spans file and its folder's, with "labels.csv" in the case that it has."""
    own = f"{Path(log.name.removesuffix('.gz')).stem}."
    found = _spans_files(log.parent)
    return (
        log.with_name(found.get(own, own + _SHARED_NAME)),
        log.with_name(found.get("", _SHARED_NAME)),
    )


def _read(path: Path, intake: Intake) -> pl.DataFrame:
    return read_table(Source(str(path), path), _COLUMNS, intake, renamed={})
