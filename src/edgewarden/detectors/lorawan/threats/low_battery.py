"""A battery that is nearly spent."""

import math

from edgewarden.detectors.lorawan.alerts import charts
from edgewarden.detectors.lorawan.alerts.findings import (
    SURE,
    Episode,
    Finding,
    Grouping,
    battery_level,
)
from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.detectors.lorawan.stream.battery import RECOVERED_PERCENT, days_left
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.stream.layout import Record
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Chart, Verdict, format_duration
from edgewarden.text import counted

THREAT = "low_battery"
GROUPING = Grouping("have low batteries", "Plan a visit to replace them.", alone=True)
REPLACE = "Replace it."


def _low(context: Context, slot: int, _: int) -> list[Verdict]:
    finding = describe_device(context, slot, Episode(context.network.now), ended=False)
    return context.groups.raise_device(slot, finding, GROUPING)


def _recovered(context: Context, slot: int, _: int) -> list[Verdict]:
    episode = context.groups.episode(THREAT, slot)
    final = describe_device(context, slot, episode, ended=True) if episode else None
    return context.groups.clear_device(THREAT, slot, final=final)


def describe_device(context: Context, slot: int, episode: Episode, ended: bool) -> Finding:
    batteries, now = context.network.devices["battery"][slot : slot + 1], context.network.now
    battery, lasted = batteries[0], format_duration(now - episode.start)
    if ended:
        was = "was flagged as" if battery["flagged_at"] >= episode.start else "was"
        evidence = f"Its battery {was} low for {lasted}."
        evidence += f" It is now at {battery_level(battery)}." if battery["weight"] else ""
        advice = "If it was not replaced, the cold may have pulled it down."
    elif not battery["weight"]:
        evidence, advice = f"It has flagged its battery as low for {lasted}.", REPLACE
    elif battery["in_percent"] and battery["level"] > RECOVERED_PERCENT:
        evidence = f"It flags its battery as low, though it reports {battery_level(battery)}."
        advice = "Measure the battery: a gauge can read high until the end."
    else:
        evidence, advice = _level_and_trend(battery, float(days_left(batteries)[0])), REPLACE
    return Finding(
        threat=THREAT,
        start=episode.start,
        severity="low",
        score=SURE,
        evidence=evidence,
        advice=advice,
        chart=charts.battery_chart(battery, now)
        if battery["weight"]
        else _flag_chart(episode.start, now, ended),
    )


def _level_and_trend(battery: Record, days: float) -> str:
    level = f"Its battery is at {battery_level(battery)}"
    if not battery["in_percent"] and battery["highest"] > battery["level"]:
        level += f", down from {battery['highest']:.2f} V"
    if battery["flagged"]:
        level += ", and it flags that as low"
    if math.isnan(days):
        return f"{level}. Its fall is not yet steady enough to tell the days left."
    return f"{level}. By the last week's trend, it has {counted(round(days), 'day')} left."


def _flag_chart(start: float, now: float, ended: bool) -> Chart:
    times = (start - DAY_S, start - 1, start, now, now)
    return Chart("Battery flagged as low", times, (0, 0, 1, 1, 0 if ended else 1))


HANDLERS = {Trigger.BATTERY_LOW: _low, Trigger.BATTERY_RECOVERED: _recovered}
