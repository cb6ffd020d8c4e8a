"""Battery readings, which have no standard name or unit, and the altitude that a codec reports."""

import re
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import polars as pl

Unit = Literal["percent", "volts", "unknown"]
Readings = tuple[float | None, float | None, float | None]  # percent, volts, altitude in metres

NO_READINGS: Readings = (None, None, None)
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
_OF_USE = re.compile(f"{_BATTERY.pattern}|{_ALTITUDE.pattern}")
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


def from_codec(decoded: Any, depth: int = 1) -> Readings:
    """Find the battery and the altitude among what a payload codec decoded."""
    if type(decoded) is not dict:
        return NO_READINGS
    percent = volts = altitude = None
    for key, unit in _keys_of_use(frozenset(decoded)):
        value = decoded[key]
        if type(value) is dict:
            value = value.get("value")
        if type(value) is str:
            value = _number(value)
        if (type(value) is not float and type(value) is not int) or not -1e9 < value < 1e9:
            continue
        if unit is None:
            altitude = value
        else:
            as_percent, as_volts = reading(value, unit)
            percent, volts = percent if as_percent is None else as_percent, as_volts or volts
    if percent is None and volts is None and depth < MAX_CODEC_DEPTH:
        for key, value in decoded.items():
            if type(value) is dict:
                found = from_codec(_prefixed(key, value), depth + 1)
                percent, volts = percent if found[0] is None else found[0], volts or found[1]
                altitude = found[2] if altitude is None else altitude
    return percent, volts, altitude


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


def _is_of_use(key: str) -> bool:
    return bool(_OF_USE.fullmatch(_plain(key)))


@lru_cache(maxsize=256)
def _keys_of_use(keys: frozenset[str]) -> tuple[tuple[str, Unit | None], ...]:
    """The battery keys with their units, and the altitude keys with None."""
    return tuple(
        (key, None if _ALTITUDE.fullmatch(_plain(key)) else unit_named(key))
        for key in sorted(filter(_is_of_use, keys))
    )


def _prefixed(key: str, inner: dict[str, Any]) -> dict[str, Any]:
    """Let {"battery": {"voltage": 3}} read as {"batteryvoltage": 3}."""
    return {key + name: value for name, value in inner.items()} if _is_of_use(key) else inner


def _number(text: str) -> float | None:
    found = re.fullmatch(r"(-?\d+(?:\.\d+)?) ?(?:m?v|%|m)?", text.strip(), re.IGNORECASE)
    return float(found[1]) if found else None
