"""A device's battery: its level without stray readings, its fall, and the days that are left."""

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.detectors.lorawan.stream.events import Trigger, report
from edgewarden.detectors.lorawan.stream.layout import Record, Records
from edgewarden.detectors.lorawan.stream.state import BATTERY_HISTORY
from edgewarden.jit import device_function

MEMORY_S = 7 * DAY_S  # long enough to average day and night
HISTORY_STEP_S = DAY_S / 4
MIN_FALLS = 4  # fewer are a coarse gauge stepping down
LEAST_V = 0.5  # a device that can transmit has more; codecs write 0 for "not in this frame"
EMPTY_SHARE = 0.7  # of the highest voltage seen: about where lithium and alkaline cells give out
SETTLED_SHARE = 0.93  # a fresh cell sheds this much early, and then holds its voltage
REPLACED_POINTS = 30  # a rise in percent that no warm day explains: the battery is new
LOW_PERCENT, RECOVERED_PERCENT = 10, 25
LOW_SHARE, RECOVERED_SHARE = 0.8, 0.9  # of the highest voltage seen
SPENT_V = (1.7, 2.3)  # too much for one alkaline cell, and too little for two or for lithium
FLAG_HOLD_S = DAY_S / 4  # a flag comes and goes with the load and the temperature
MIN_TREND_DAYS = 1.0  # the spread of reading times below which night and day make the slope


@device_function
def note_battery(battery: Record, percent: float, volts: float, now: float) -> bool:
    """Take a reading if there is one. Percent, once seen, is preferred to volts."""
    if percent > 0 and not battery.in_percent:
        battery.in_percent, battery.weight = True, 0.0
    reading = percent if battery.in_percent else volts
    if not LEAST_V < reading < 1000 or (battery.weight > 0 and now - battery.at < 1):
        return False
    if battery.weight == 0:
        battery.level = battery.previous = battery.earlier = reading
        battery.highest = battery.spread = battery.trend = 0.0
        battery.at = now
        for place in range(BATTERY_HISTORY):
            battery.history[place] = 0
    low, high = min(battery.previous, battery.earlier), max(battery.previous, battery.earlier)
    level = min(max(reading, low), high)
    battery.earlier, battery.previous = battery.previous, reading
    fell = level < battery.level - 1e-4
    battery.falls = 0 if level > battery.level + 1e-4 else battery.falls + fell
    if battery.in_percent and level > battery.mean + REPLACED_POINTS:
        battery.weight = 0.0
    battery.level = level
    _note_history(battery, now)
    battery.weight = 1 + battery.weight * MEMORY_S / (MEMORY_S + now - battery.at)
    battery.at = now
    share = 1 / battery.weight
    days, rise = (now - battery.mean_at) / DAY_S, level - battery.mean
    battery.mean_at += share * days * DAY_S
    battery.mean += share * rise
    battery.spread = (1 - share) * (battery.spread + share * days * days)
    battery.trend = (1 - share) * (battery.trend + share * days * rise)
    if battery.weight > 2:
        battery.highest = max(battery.highest, battery.mean)
    return bool(fell)


@device_function
def _note_history(battery: Record, now: float) -> None:
    step = int(now // HISTORY_STEP_S)
    for skipped in range(max(int(battery.at // HISTORY_STEP_S), step - BATTERY_HISTORY) + 1, step):
        battery.history[skipped % BATTERY_HISTORY] = 0
    battery.history[step % BATTERY_HISTORY] = min(round(100 * battery.level), 2**16 - 1)


@device_function
def screen_battery(clock: Record, battery: Record, slot: int, flag: float) -> None:
    """Report a battery that has become low, or is so no longer. `flag` is 1, 0 or NaN."""
    if flag == 1:
        battery.flagged, battery.flagged_at = True, clock.now
    elif flag == 0 and clock.now - battery.flagged_at > FLAG_HOLD_S:
        battery.flagged = False
    low = battery.flagged
    if battery.in_percent:
        low |= battery.level <= (RECOVERED_PERCENT if battery.low else LOW_PERCENT)
    elif battery.weight:
        low |= battery.level < (RECOVERED_SHARE if battery.low else LOW_SHARE) * battery.highest
        low |= SPENT_V[0] < battery.level <= SPENT_V[1]
    if low != battery.low:
        battery.low = low
        report(clock, Trigger.BATTERY_LOW if low else Trigger.BATTERY_RECOVERED, slot, 0)


@device_function
def battery_fall(battery: Record) -> float:
    """How far a steadily falling level is below its mean, as a share of a full reading."""
    if battery.falls < MIN_FALLS:
        return 0.0
    full = 100.0 if battery.in_percent else battery.mean
    return float(max(battery.mean - battery.level, 0.0) / full)


def days_left(batteries: Records) -> NDArray[np.float64]:
    """By the last week's trend. NaN where the level is not falling, or it is too soon to say."""
    falling = (batteries["spread"] >= MIN_TREND_DAYS**2) & (batteries["trend"] < -1e-5)
    falling &= batteries["in_percent"] | (batteries["level"] < SETTLED_SHARE * batteries["highest"])
    empty = np.where(batteries["in_percent"], 0.0, EMPTY_SHARE * batteries["highest"])
    left = np.maximum(batteries["level"] - empty, 0.0) * batteries["spread"]
    return np.where(falling, left / np.maximum(-batteries["trend"], 1e-5), np.nan)
