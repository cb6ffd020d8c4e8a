"""Finds the power lines in a log, and converts their numbers."""

import re
from enum import IntEnum
from functools import cache

import polars as pl

from edgewarden.detectors.sleep.records import (
    EXTRA_COUNTERS,
    IP_COUNTERS,
    LINK_COUNTERS,
    PACKET_COUNTERS,
    STATES,
    conform,
)

LONGEST_LINE = 1024  # a Powertrace line is under 300 bytes with every counter at its largest


class LineKind(IntEnum):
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
    MODULE = 12  # what the exported Contiki-NG module prints
    COUNTERS = 13
    LINK_STATS = 14


_NUMBERS = ("clock", "seqno", "seconds", "total", *STATES, *EXTRA_COUNTERS, *PACKET_COUNTERS)
LINES = pl.Schema(
    {
        "line": pl.Int64(),  # from 0
        "kind": pl.Int64(),
        "mote": pl.String(),  # as the prefix names it
        "time": pl.Float64(),  # the prefix's, in seconds
        "stamp": pl.Float64(),  # in its place, a bare integer whose unit is not known
        "address": pl.String(),
        "verdict": pl.String(),
        **dict.fromkeys(_NUMBERS, pl.Int64()),
    }
)

_MOTE = "0*(?P<mote>[0-9]+)"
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
        # IoT-LAB numbers each kind of node apart, so all but its usual M3 keep their kind.
        (r"(?P<second>[0-9]+\.[0-9]+);(?:node-)?(?:m3-)?(?P<mote>[a-z0-9_-]+);", ""),
        (rf"\[{_DATE} +{_CLOCK}\] +[a-z]+:[a-z_-]+\.{_MOTE}: +[^ ]+ +< +b['\"]", ".*['\"] *$"),
        ("", ""),
    ]
]


def _numbers(*names: str) -> str:
    return "".join(f" +(?P<{name}>[0-9]+)" for name in names)


def _pairs(*names: str, **printed_as: str) -> str:
    keys = {name: name for name in names} | printed_as
    return "".join(f" +{key}=(?P<{name}>[0-9]+)" for name, key in keys.items())


_LINK_COUNTS = _pairs(link_tx="tx", link_acked="ack", link_rx="rx")
_COUNTERS = (
    rf"Counters *\]{_LINK_COUNTS} +drops=[0-9]+ +ip_rx=[0-9]+"
    + _pairs(ip_forwarded="fwd", udp_rx="udp_rx", udp_tx="udp_tx", icmp_rx="icmp_rx")
    + _pairs(rpl_parent="parent")
)
_MODULE = (
    f"Energest:{_pairs(address='mote')}{_pairs('seqno', 'seconds', *STATES)}"
    rf"(?:{_pairs(*LINK_COUNTERS)})?(?:{_pairs(*IP_COUNTERS)})? +\((?P<verdict>[a-z_]*)\)"
)
_POWERTRACE = (
    r"(?:^| )(?P<clock>[0-9]+) +P +(?P<address>[0-9]+\.[0-9]+)"
    + _numbers("seqno", "all_cpu", "all_lpm", "all_transmit", "all_listen")
    + f" +[0-9]+{_numbers('all_idle_listen', *STATES)} +[0-9]+{_numbers('idle_listen')}"
)
_SHARE, _REMARK = " *: *(?P<{}>[0-9]+)/ *(?P<total>[0-9]+)", r" +\(.*\)"
# Each message, and what must follow it. The first that matches holds.
_MESSAGES = [
    (LineKind.POWERTRACE, _POWERTRACE, _REMARK),
    (LineKind.POWERTRACE_NO_TAIL, _POWERTRACE, ""),
    (LineKind.ONE_LINE, "Energest:" + _numbers("seqno", *STATES), ""),
    (
        LineKind.SUMMARY,
        r"--- Period summary #(?P<seqno>[0-9]+) +\((?P<seconds>[0-9]+) seconds\)",
        "",
    ),
    (LineKind.TOTAL, "Total time *: *(?P<total>[0-9]+)", ""),
    (LineKind.CPU, "CPU" + _SHARE.format("cpu"), _REMARK),
    (LineKind.DEEP_LPM, "Deep LPM" + _SHARE.format("lpm"), _REMARK),
    (LineKind.LPM, "LPM" + _SHARE.format("lpm"), _REMARK),
    (LineKind.RADIO_TX, "Radio Tx" + _SHARE.format("transmit"), _REMARK),
    (LineKind.RADIO_RX, "Radio Rx" + _SHARE.format("listen"), _REMARK),
    (LineKind.COUNTERS, _COUNTERS, " +joined=[01]"),
    (LineKind.LINK_STATS, f"num packets:{_LINK_COUNTS}", "(?: +queue_drops=[0-9]+)? +to=.*"),
    (LineKind.MODULE, _MODULE, ""),
]
_END = "['\"]? *$"
_CANDIDATE = r" P(?-u:\b)|Energest|\(radio | ack="
_MEANT_AS_POWER = r"[0-9] +P( |$)|Energest: *[0-9m]|\(radio "
_SECOND_PREFIX = ":[0-9]+:|ID: ?[0-9]"  # the next line, run into a cut one
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")  # Contiki-NG can colour its lines
_PRINTABLE = bytes(byte if 32 <= byte < 127 or byte == ord("\n") else 32 for byte in range(256))
_MOST_DIGITS = 16  # more ran together
_TEXT = pl.col("text")


def parse_lines(block: bytes) -> tuple[pl.DataFrame, int]:
    """A row of `LINES` for each power line or garbled one, and the count of all lines."""
    text = _COLOUR.sub(b" ", block).translate(_PRINTABLE).decode()
    texts = pl.Series("text", [text.removesuffix("\n")]).str.split("\n").explode()
    wanted = texts.str.contains(_CANDIDATE)
    rest, parts = pl.DataFrame({"line": wanted.arg_true(), "text": texts.filter(wanted)}), []
    if rest.is_empty():
        return LINES.to_frame(), len(texts)
    rest = _without_prefixes(rest)
    for kind, message, then in _MESSAGES:
        # Groups are found far faster from a known start, so the start is found first.
        start = rest["text"].str.find(message + then + _END)
        if start.count():
            found, rest = rest.filter(start.is_not_null()), rest.filter(start.is_null())
            groups = found["text"].str.slice(start.drop_nulls()).str.extract_groups("^" + message)
            parts.append(found.hstack(groups.struct.unnest()).with_columns(kind=kind.value))
        if rest.is_empty():
            break
    else:
        parts.append(rest.filter(_TEXT.str.contains(_MEANT_AS_POWER)))
    return _converted(pl.concat(parts, how="diagonal")), len(texts)


def _without_prefixes(rest: pl.DataFrame) -> pl.DataFrame:
    """Moves what each line's prefix says from its text into columns."""
    parts = []
    for pattern in _PREFIXES:
        matches = rest["text"].str.contains(pattern)
        if matches.any():
            found, rest = rest.filter(matches), rest.filter(~matches)
            groups = found["text"].str.extract_groups(pattern).struct.unnest()
            parts.append(found.hstack(groups).select("line", **_meaning(tuple(groups.columns))))
        if rest.is_empty():
            break
    return pl.concat(parts, how="diagonal")


@cache
def _meaning(groups: tuple[str, ...]) -> dict[str, pl.Expr]:
    """The columns that a prefix with these groups gives."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64)

    message = _TEXT.str.slice(pl.col("prefix").str.len_bytes())
    columns = {"text": message, "garbled": _TEXT.str.len_bytes() > LONGEST_LINE}
    if "mote" in groups:
        columns["mote"] = pl.col("mote")
        columns["garbled"] |= message.str.contains(_SECOND_PREFIX)
    if "stamp" in groups:
        columns["stamp"] = number("stamp")
    if "microseconds" in groups:
        columns["time"] = number("microseconds") / 1e6
    if "second" in groups:
        columns["time"] = number("second")
    if "minute" in groups:
        columns["time"] += 3600 * number("hour").fill_null(0) + 60 * number("minute").fill_null(0)
    if "date" in groups:
        days = pl.col("date").str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64)
        columns["time"] += 86_400 * days
        columns["garbled"] |= days.is_null()
    return columns


def _converted(texts: pl.DataFrame) -> pl.DataFrame:
    too_long = [pl.col(name).str.len_bytes() > _MOST_DIGITS for name in _NUMBERS if name in texts]
    unreadable = pl.any_horizontal("garbled", *too_long).fill_null(False)
    kind = pl.when(~unreadable).then("kind" if "kind" in texts else None)
    return conform(
        texts.with_columns(kind=kind.fill_null(LineKind.GARBLED.value)).sort("line"), LINES
    )
