"""The columns a reader asks for, and finding them under the names that people write."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

# The column that every batch carries: a row's line in its file, or its row in a frame.
LINE = "line"

_LONGEST_NAME = 200  # characters that count in matching
_BRACKETED = re.compile(r"[(\[]([^)\]]*)[)\]]")
_WORD = re.compile(r"[^\W_]+|%")
_CAMEL_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_PATH_OR_TYPE = re.compile(r".*\.|^(?:u?int\d*|float|double|string|bytes|time) ")
_UNITS = frozenset(
    {"dbm", "db", "hz", "khz", "mhz", "v", "volts", "mv", "%", "pct", "percent", "m", "s", "ms"}
    | {"sec", "seconds", "us", "ns", "utc", "bytes", "px"}
)


@dataclass(frozen=True)
class Column:
    """One role in a table.

    It is found under `aliases`, best first, then under `role`, whatever the letter case,
    punctuation or unit: "rssi" finds "RSSI (dBm)". A table without a `required` column is
    refused, and a row that leaves it empty is skipped. Only a `shared` role may take a column
    that another role has. A "whole" number is a float too, but 31,786 is never a fraction.
    """

    role: str
    holds: Literal["text", "number", "whole", "time"] = "number"
    aliases: tuple[str, ...] = ()
    required: bool = False
    shared: bool = False


@dataclass(frozen=True)
class _Heading:
    whole: str
    bare: str  # without its unit
    leaf: str  # without a path or a type, as in rxInfo.0.rssi or "double RSSI"
    unit: str


@lru_cache(maxsize=4096)
def _heading(name: str) -> _Heading:
    text = _CAMEL_HUMP.sub(" ", unicodedata.normalize("NFKC", name[:_LONGEST_NAME])).casefold()
    words = _WORD.findall(_BRACKETED.sub(" ", text))
    unit = ""
    if bracketed := _BRACKETED.search(text):
        unit = "".join(_WORD.findall(bracketed[1]))
    elif len(words) > 1 and words[-1] in _UNITS:
        unit = words.pop()
    bare = "".join(words)
    half = bare[: len(bare) // 2]
    return _Heading(
        whole="".join(_WORD.findall(text)),
        bare=half if bare == half * 2 else bare,  # a key and its caption run together: snrSNR
        leaf="".join(_WORD.findall(_PATH_OR_TYPE.sub("", text))),
        unit=unit,
    )


def unit_of(name: str) -> str:
    """The unit that a column's name states, in lower case, or "".

    >>> unit_of("Battery (mV)"), unit_of("battery_percent"), unit_of("battery")
    ('mv', 'percent', '')
    """
    return _heading(name).unit


def position_of(wanted: str, names: Sequence[str]) -> int | None:
    """Where the header has the column that a user named, however it is capitalised or spaced."""
    if wanted in names:
        return names.index(wanted)
    key = _heading(wanted).whole
    return next((i for i, name in enumerate(names) if _heading(name).whole == key), None)


def match(
    columns: Sequence[Column], names: Sequence[str], renamed: Mapping[str, str]
) -> dict[str, int]:
    """The position of each role that the header has."""
    headings = [_heading(name) for name in names]
    spellings: dict[str, list[tuple[bool, bool, int]]] = {}
    for position, heading in enumerate(headings):
        spellings.setdefault(heading.whole, []).append((False, False, position))
        spellings.setdefault(heading.bare, []).append((False, True, position))
        spellings.setdefault(heading.leaf, []).append((True, False, position))
    # Candidates compete across roles, so that "battery_v" goes to the role of exactly that name.
    candidates = sorted(
        (is_leaf, rank, is_bare, position, column.role)
        for column in columns
        if column.role not in renamed
        for rank, alias in enumerate((*column.aliases, column.role))
        for is_leaf, is_bare, position in spellings.get(_heading(alias).whole, ())
    )
    found = {
        column.role: named
        for column in columns
        if column.role in renamed
        and (named := position_of(renamed[column.role], names)) is not None
    }
    shared = {column.role for column in columns if column.shared}
    taken = set(found.values())
    for *_, position, role in candidates:
        if role not in found and (role in shared or position not in taken):
            found[role] = position
            taken |= set() if role in shared else {position}
    return {column.role: found[column.role] for column in columns if column.role in found}
