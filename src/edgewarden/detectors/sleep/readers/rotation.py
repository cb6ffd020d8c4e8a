"""Finds the files that logrotate and its like made of one log."""

import re
from collections.abc import Sequence
from pathlib import Path

from edgewarden.sources import Source

# As in mote.log.2.gz, mote.log-20260301 and mote.log.2026-03-01_12.
_ROTATED = re.compile(
    r"(?P<log>.+?\.[a-z]+)(?:\.(?P<age>\d{1,4})|[.-](?P<date>\d{4}-?\d\d-?\d\d[-_T\d]*))?(\.gz)?",
    re.IGNORECASE,
)


def group_rotated(sources: Sequence[Source]) -> list[list[Source]]:
    """The sources, with the parts of each rotated log together and the oldest part first."""
    logs: dict[object, list[tuple[tuple[int, str], Source]]] = {}
    for source in sources:
        if source.path and (name := _ROTATED.fullmatch(source.path.name)):
            order = (-int(name["age"]) - 1 if name["age"] else 0, name["date"] or "now")
            logs.setdefault(source.path.with_name(name["log"]), []).append((order, source))
        else:
            logs[source] = [((0, ""), source)]
    groups = []
    for parts in logs.values():
        if len(by_age := dict(parts)) == len(parts):
            groups.append([by_age[order] for order in sorted(by_age)])
        else:  # such as a log beside its own compressed copy
            groups += [[source] for _, source in parts]
    return groups


def current_path(part: Path) -> Path:
    """The log that this file was rotated from, or the file itself."""
    name = _ROTATED.fullmatch(part.name)
    return part.with_name(name["log"]) if name and (name["age"] or name["date"]) else part
