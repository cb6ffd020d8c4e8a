"""Arguments and options that several commands share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, BadParameter, Option

from edgewarden.cli.printing import remark
from edgewarden.defaults import DEFAULT_PLATFORM
from edgewarden.detectors import DETECTORS, with_default_model
from edgewarden.errors import InputError
from edgewarden.text import printable

if TYPE_CHECKING:
    from edgewarden.sources import Intake


def _file_name(text: str) -> Path:
    if str(text).endswith("/"):  # which a Path would forget
        raise BadParameter(f"{text} is a folder. Give the name of a file to write.")
    return Path(text)


OutputFile = Annotated[
    Path, Option("--output", "-o", metavar="FILE", parser=_file_name, help="The file to write.")
]
ModelName = Annotated[
    str,
    Argument(
        metavar="MODEL", help=f"A model file, or a default: {', '.join(with_default_model())}."
    ),
]
DetectorName = Annotated[str, Argument(metavar="DETECTOR", help=f"One of {', '.join(DETECTORS)}.")]
Inputs = Annotated[list[str], Argument(metavar="INPUT...", help="Files (also .gz), folders, or -.")]
Data = Annotated[list[str], Argument(metavar="DATA...", help="Files (also .gz), folders, or -.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line, and nothing else.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same result.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="ROLE=NAME", help="Name a column, as in battery=vbat_raw."),
]
DateOrder = Annotated[
    Literal["dmy", "mdy"] | None,
    Option(case_sensitive=False, help="How to read 01/02/2024, where the file cannot tell."),
]
Names = Annotated[
    Path | None,
    Option(metavar="FILE", help="A table of names and tags for LoRaWAN devices and gateways."),
]
Platform = Annotated[str, Option(metavar="NAME", help="The motes' power profile.")]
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

_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def seconds(text: str | None) -> float | None:
    """A span such as 90s, 30m, 6h or 7d."""
    if text is None:
        return None
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", text.strip().lower())
    if not match or match[2] not in _SECONDS:
        raise InputError(f'"{text}" is not a span of time. Write it as 90s, 30m, 6h or 7d.')
    return float(match[1]) * _SECONDS[match[2]]


@contextmanager
def reading(
    columns: list[str] | None,
    date_order: Literal["dmy", "mdy"] | None,
    platform: str = DEFAULT_PLATFORM,
) -> Iterator["Intake"]:
    """Yield the reading options, and afterwards tell what was assumed or left out."""
    from edgewarden.sources import Intake

    roles = {}
    for pair in columns or ():
        role, _, name = pair.partition("=")
        if not role.strip() or not name.strip():
            raise InputError(f'--column takes role=name, as in battery=vbat_raw, not "{pair}".')
        roles[role.strip().lower()] = name.strip()
    intake = Intake(columns=roles, date_order=date_order, platform=platform)
    try:
        yield intake
    finally:
        for sentence in intake.account():
            remark(printable(sentence))
