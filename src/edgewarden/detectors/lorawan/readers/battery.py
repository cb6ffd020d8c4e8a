"""Battery readings, which have no standard name or unit, and the altitude that a codec reports."""

import re
from functools import lru_cache
from typing import Any, Literal, cast

import numpy as np
import polars as pl

Unit = Literal["percent", "volts", "unknown"]
# Percent, volts, the flag for a low battery, and altitude in metres.
Readings = tuple[float | None, float | None, bool | None, float | None]

NO_READINGS: Readings = (None, None, None, None)
MAX_CODEC_DEPTH = 4
# No battery of a LoRaWAN device is above this, nor any reading in millivolts below the next.
_MAX_VOLTS = 15
_MIN_MILLIVOLTS = 500
_CELL_VOLTS = (1.5, 4.5)  # from one alkaline cell to a charged lithium one

_BATTERY = re.compile(
    r"(?:device|sensor|node)?(?P<supply>vbatt?|vdd|vcc|supplyvoltage)?(?(supply)|bat(?:t|tery)?)"
    r"(?:level|lvl|value|capacity|remaining)?"
    r"(?:(?P<volts>(?:voltage|volts?|vol)?m?v|voltage|volts?|vol)|(?P<percent>percent(?:age)?|pct))?"
)
_ALTITUDE = re.compile(r"(?:gps|gnss)?(?:alt|altitude)m?")
_LOW = re.compile(
    r"(?:is)?(?:lowbat(?:t|tery)?|bat(?:t|tery)?(?:low|alarm|warning))(?:flag|alarm|alert|warning)?"
)
_STATE = re.compile(r"bat(?:t|tery)?(?:status|state)")  # in words, since its numbers have no rule
_MEANINGS = {"altitude": _ALTITUDE, "low": _LOW, "state": _STATE, "level": _BATTERY}
_LOW_WORDS = dict.fromkeys(("low", "verylow", "ultralow", "critical", "empty"), True)
_LOW_WORDS |= dict.fromkeys(("ok", "good", "normal", "high", "full"), False)
_TRUTH = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)
_PUNCTUATION = re.compile(r"[\W_]")


def unit_named(name: str) -> Unit:
    """The unit that a column or key states. Volts may be millivolts."""
    found = _BATTERY.fullmatch(_plain(name))
    if found and found["percent"]:
        return "percent"
    return "volts" if found and (found["volts"] or found["supply"]) else "unknown"


def reading(value: float, unit: Unit) -> tuple[float | None, float | None]:
    """A lone value as percent and volts. With no unit, its size tells.

    >>> [reading(value, "unknown") for value in (93, 8, 3, 10.875, 3611, 0)]
    [(93, None), (8, None), (None, 3), (None, 10.875), (None, 3.611), (None, None)]
    """
    if unit == "percent":
        return value, None
    if value >= _MIN_MILLIVOLTS:
        return None, value / 1000
    if unit == "volts":
        return None, value
    if value > _MAX_VOLTS or (value > _CELL_VOLTS[1] and value % 1 == 0):
        return value, None
    return None, value if value >= _CELL_VOLTS[0] else None


def is_low(flag: object) -> bool | None:
    """What a flag named like "battery low" says."""
    text = _plain(str(flag).removesuffix(".0"))
    return _TRUTH.get(text, _LOW_WORDS.get(text))


def from_codec(decoded: Any, depth: int = 1) -> Readings:
    """Find the battery and the altitude among what a payload codec decoded."""
    if type(decoded) is not dict:
        return NO_READINGS
    percent = volts = low = altitude = None
    for key, meaning, unit in _keys_of_use(frozenset(decoded)):
        value = decoded[key]
        if type(value) is dict:
            value = value.get("value")
        if meaning == "low":
            low = bool(value) if value in (0, 1) else is_low(value)
            continue
        if type(value) is str:
            low = low if meaning == "altitude" else _LOW_WORDS.get(_plain(value), low)
            value = _number(value)
        if (type(value) is not float and type(value) is not int) or not -1e9 < value < 1e9:
            continue
        if meaning == "altitude":
            altitude = value
        elif meaning == "level":
            as_percent, as_volts = reading(value, unit)
            percent, volts = percent if as_percent is None else as_percent, as_volts or volts
    found: Readings = percent, volts, low, altitude
    if percent is None and volts is None and depth < MAX_CODEC_DEPTH:
        for key, value in decoded.items():
            if type(value) is dict:
                inner = from_codec(_prefixed(key, value), depth + 1)
                pairs = zip(found, inner, strict=True)
                found = cast(Readings, tuple(own if own is not None else new for own, new in pairs))
    return found


class BatteryColumn:
    """Splits a table's column into percent and volts, which its devices may not agree on.

    Unlike a lone message, a table shows a device's other readings: 3.2 after 40 is a percentage.
    """

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._in_percent = pl.Series(dtype=pl.String)

    def split(self, values: pl.Series, devices: pl.Series) -> tuple[pl.Series, pl.Series]:
        distinct = values.drop_nulls().unique().sort()
        meanings = np.array(
            [*(reading(value, self._unit) for value in distinct), (None, None)], float
        )
        places = distinct.to_numpy().searchsorted(values.to_numpy())  # NaN comes after all
        percent, volts = (pl.Series(new.take(places), nan_to_null=True) for new in meanings.T)
        if self._unit != "unknown":
            return percent, volts
        clearly = values.is_between(_MAX_VOLTS, 100, closed="right")
        if clearly.sum() * 2 > values.count():
            clearly = values.is_between(0, 100) & ~values.is_between(*_CELL_VOLTS)
        self._in_percent = pl.concat([self._in_percent, devices.filter(clearly)]).unique()
        known = (devices.is_in(self._in_percent.implode()) & (values <= 100)).fill_null(False)
        return values.zip_with(known, percent), volts.set(known, None)


def _plain(name: str) -> str:
    return _PUNCTUATION.sub("", name.lower().replace("%", "pct"))


@lru_cache(maxsize=1024)
def _meaning(key: str) -> str | None:
    return next((name for name, form in _MEANINGS.items() if form.fullmatch(_plain(key))), None)


@lru_cache(maxsize=256)
def _keys_of_use(keys: frozenset[str]) -> tuple[tuple[str, str, Unit], ...]:
    return tuple((key, m, unit_named(key)) for key in sorted(keys) if (m := _meaning(key)))


def _prefixed(key: str, inner: dict[str, Any]) -> dict[str, Any]:
    """Let {"battery": {"voltage": 3}} read as {"batteryvoltage": 3}."""
    return {key + name: value for name, value in inner.items()} if _meaning(key) else inner


def _number(text: str) -> float | None:
    found = re.fullmatch(r"(-?\d+(?:\.\d+)?) ?(?:m?v|%|m)?", text.strip(), re.IGNORECASE)
    return float(found[1]) if found else None
