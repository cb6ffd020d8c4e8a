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
from edgewarden.detectors.lorawan.stream.battery import days_left
from edgewarden.detectors.lorawan.stream.events import Trigger
from edgewarden.detectors.lorawan.threats import Context
from edgewarden.incidents import Chart, Verdict, format_duration
from edgewarden.text import counted

THREAT = "low_battery"
GROUPING = Grouping("have low batteries", "Plan a visit to replace them.", alone=True)


def _low(context: Context, slot: int, _: int) -> list[Verdict]:
    finding = describe_device(context, slot, Episode(context.network.now), ended=False)
    return context.groups.raise_device(slot, finding, GROUPING)


def _recovered(context: Context, slot: int, _: int) -> list[Verdict]:
    episode = context.groups.episode(THREAT, slot)
    final = describe_device(context, slot, episode, ended=True) if episode else None
    return context.groups.clear_device(THREAT, slot, final=final)


def describe_device(context: Context, slot: int, episode: Episode, ended: bool) -> Finding:
    batteries, now = context.network.devices["battery"][slot : slot + 1], context.network.now
    battery, days = batteries[0], float(days_left(batteries)[0])
    level = f"Its battery is at {battery_level(battery)}"
    if ended:
        evidence = f"Its battery was low for {format_duration(now - episode.start)}."
        evidence += f" It is now at {battery_level(battery)}." if battery["weight"] else ""
    elif not battery["weight"]:
        evidence = f"It has flagged its battery as low for {format_duration(now - episode.start)}."
    else:
        if not battery["in_percent"] and battery["highest"] > battery["level"]:
            level += f", down from {battery['highest']:.2f} V"
        evidence = f"{level}, and it flags that as low." if battery["flagged"] else f"{level}."
        if math.isnan(days):
            evidence += " Its fall is not yet steady enough to tell the days left."
        else:
            evidence += f" By the last week's trend, it has {counted(round(days), 'day')} left."
    flag = Chart("Battery flagged as low", (episode.start - DAY_S, episode.start, now), (0, 1, 1))
    return Finding(
        threat=THREAT,
        start=episode.start,
        severity="low",
        score=SURE,
        evidence=evidence,
        advice="If it was not replaced, the cold may have pulled it down."
        if ended
        else "Replace it.",
        chart=charts.battery_chart(battery, now) if battery["weight"] else flag,
    )


HANDLERS = {Trigger.BATTERY_LOW: _low, Trigger.BATTERY_RECOVERED: _recovered}
