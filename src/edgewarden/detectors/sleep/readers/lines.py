"""Finds the power lines in a log, and converts their numbers."""

from enum import IntEnum

import polars as pl

from edgewarden.detectors.sleep.records import EXTRA_COUNTERS, STATES

LONGEST_LINE = 1024  # a Powertrace line is under 300 bytes with every counter at its largest


class Kind(IntEnum):
    """The lines of a simple-energest block are numbered in the order they are printed."""

    GARBLED = 1
    POWERTRACE = 2
    POWERTRACE_NO_TAIL = 3
    ONE_LINE = 4
    SUMMARY = 5
    TOTAL = 6
    CPU = 7
    LPM = 8
    DEEP_LPM = 9
    RADIO_TX = 10
    RADIO_RX = 11


_NUMBERS = ("clock", "seqno", "seconds", "total", *STATES, *EXTRA_COUNTERS)
LINES = pl.Schema(
    {
        "line": pl.Int64(),  # from 0
        "kind": pl.Int64(),
        "mote": pl.String(),  # as the prefix names it
        "time": pl.Float64(),  # the prefix's, in seconds
        "stamp": pl.Float64(),  # in its place, a bare integer whose unit is not known
        "address": pl.String(),
        **dict.fromkeys(_NUMBERS, pl.Int64()),
    }
)

_MOTE = "(?P<mote>[0-9]+)"
_CLOCK = "(?:(?:(?P<hour>[0-9]+):)?(?P<minute>[0-9]+):)?(?P<second>[0-9]+[.,][0-9]+)"
_DATE = "(?P<date>[0-9]+-[0-9]+-[0-9]+)"
# Each prefix, and what must follow it. The first that matches holds.
_PREFIXES = [
    f"(?i)^(?P<prefix> *{prefix}){then}"
    for prefix, then in [
        (f"{_CLOCK} +ID: ?{_MOTE} ", ""),
        (f"(?P<stamp>[0-9]+) +ID: ?{_MOTE} ", ""),
        ("[0-9][0-9]?:[0-9][0-9]:[0-9][0-9]", "[^0-9]"),  # a terminal's 12:34:56 is not mote 34
        (f"(?P<microseconds>[0-9]+):{_MOTE}:", ""),
        (f"(?P<stamp>[0-9]+) +(?:node-)?{_MOTE} ", r" *(?:\[|[0-9]+ +P |Energest)"),
        (f"ID: ?{_MOTE} ", ""),
        (rf"\[{_DATE} +{_CLOCK}\] +[a-z]+:[a-z_-]+\.{_MOTE}: +[^ ]+ +< +b['\"]", ".*['\"] *$"),
        ("", ""),
    ]
]


def _numbers(*names: str) -> str:
    return "".join(f" +(?P<{name}>[0-9]+)" for name in names)


_POWERTRACE = (
    r"(?:^| )(?P<clock>[0-9]+) +P +(?P<address>[0-9]+\.[0-9]+)"
    + _numbers("seqno", "all_cpu", "all_lpm", "all_transmit", "all_listen")
    + f" +[0-9]+{_numbers('all_idle_listen', *STATES)} +[0-9]+{_numbers('idle_listen')}"
)
_SHARE, _REMARK = " *: *(?P<{}>[0-9]+)/ *(?P<total>[0-9]+)", r" +\(.*\)"
# Each message, and what must follow it. The first that matches holds.
_MESSAGES = [
    (Kind.POWERTRACE, _POWERTRACE, _REMARK),
    (Kind.POWERTRACE_NO_TAIL, _POWERTRACE, ""),
    (Kind.ONE_LINE, "Energest:" + _numbers("seqno", *STATES), ""),
    (Kind.SUMMARY, r"--- Period summary #(?P<seqno>[0-9]+) +\((?P<seconds>[0-9]+) seconds\)", ""),
    (Kind.TOTAL, "Total time *: *(?P<total>[0-9]+)", ""),
    (Kind.CPU, "CPU" + _SHARE.format("cpu"), _REMARK),
    (Kind.DEEP_LPM, "Deep LPM" + _SHARE.format("lpm"), _REMARK),
    (Kind.LPM, "LPM" + _SHARE.format("lpm"), _REMARK),
    (Kind.RADIO_TX, "Radio Tx" + _SHARE.format("transmit"), _REMARK),
    (Kind.RADIO_RX, "Radio Rx" + _SHARE.format("listen"), _REMARK),
]
_END = "['\"]? *$"
_CANDIDATE = r"\sP(?-u:\b)|Energest|\(radio "
_MEANT_AS_POWER = r"[0-9] +P( |$)|Energest: *[0-9]|\(radio "
# The next line run into a cut one, or digits that ran together.
_RUN_TOGETHER = "[0-9]:[0-9]+:|ID: ?[0-9]|[0-9]{17}"
_BLANK = "\x1b\\[[0-9;]*m|[^ -~]"  # Contiki-NG can colour its lines
_TEXT = pl.col("text")


def parse_lines(block: bytes) -> tuple[pl.DataFrame, int]:
    """A row of `LINES` for each power line or garbled one, and the count of all lines."""
    texts = block.decode(errors="replace").removesuffix("\n").split("\n")
    rest = pl.DataFrame({"text": texts}).with_row_index("line")
    rest = rest.filter(_TEXT.str.contains(_CANDIDATE))
    if rest.is_empty():
        return LINES.to_frame(), len(texts)
    rest = _without_prefixes(rest.with_columns(_TEXT.str.replace_all(_BLANK, " ")))
    parts = []
    for kind, message, then in _MESSAGES:
        if rest.is_empty():
            break
        # Groups are found far faster from a known start, so the start is found first.
        start = rest["text"].str.find(message + then + _END)
        found, rest = rest.filter(start.is_not_null()), rest.filter(start.is_null())
        if len(found):
            groups = _TEXT.str.slice(start.drop_nulls()).str.extract_groups("^" + message)
            parts.append(found.with_columns(groups.struct.unnest(), kind=pl.lit(kind.value)))
    parts.append(rest.filter(_TEXT.str.contains(_MEANT_AS_POWER)).with_columns(garbled=True))
    lines = pl.concat(map(_converted, parts), how="diagonal_relaxed")
    return lines.sort("line"), len(texts)


def _without_prefixes(rest: pl.DataFrame) -> pl.DataFrame:
    """Moves what each line's prefix says from its text into columns."""
    parts = []
    for pattern in _PREFIXES:
        matches = rest["text"].str.contains(pattern)
        found, rest = rest.filter(matches), rest.filter(~matches)
        if len(found):
            parts.append(_read_prefix(found, found["text"].str.extract_groups(pattern)))
        if rest.is_empty():
            break
    return pl.concat(parts, how="diagonal")


def _read_prefix(lines: pl.DataFrame, groups: pl.Series) -> pl.DataFrame:
    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64)

    names, columns = groups.struct.fields, {}
    message = _TEXT.str.slice(pl.col("prefix").str.len_bytes())
    garbled = _TEXT.str.len_bytes() > LONGEST_LINE
    if "mote" in names:
        columns["mote"] = pl.col("mote").str.replace("^0+(.)", "$1")
        garbled |= message.str.contains(_RUN_TOGETHER)
    if "stamp" in names:
        columns["stamp"] = number("stamp")
    if "microseconds" in names:
        columns["time"] = number("microseconds") / 1e6
    if "second" in names:
        minutes = 60 * number("hour").fill_null(0) + number("minute").fill_null(0)
        columns["time"] = 60 * minutes + number("second")
    if "date" in names:
        days = pl.col("date").str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64)
        columns["time"] += 86_400 * days
        garbled |= days.is_null()
    lines = lines.hstack(groups.struct.unnest())
    return lines.select("line", text=message, garbled=garbled, **columns)


def _converted(lines: pl.DataFrame) -> pl.DataFrame:
    numbers = [name for name in _NUMBERS if name in lines.columns]
    lines = lines.with_columns(pl.col(numbers).cast(pl.Int64, strict=False))
    unreadable = pl.any_horizontal("garbled", pl.col(numbers).is_null())
    kind = pl.col("kind") if numbers else pl.lit(None)
    lines = lines.with_columns(kind=pl.when(unreadable).then(Kind.GARBLED.value).otherwise(kind))
    return conform(lines)


def conform(lines: pl.DataFrame) -> pl.DataFrame:
    """Exactly the columns of `LINES`, null where they are missing."""
    whole = pl.concat([LINES.to_frame(), lines], how="diagonal_relaxed")
    return whole.select(LINES.names()).cast(LINES)
