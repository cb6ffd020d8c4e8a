"""Joins: one device's repeated nonces and storms, and floods over the whole network."""

import math

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream.events import Trigger, report
from edgewarden.detectors.lorawan.stream.layout import ACCEPT_AFTER_S, Record
from edgewarden.detectors.lorawan.stream.state import JOIN_HISTORY, NONCES
from edgewarden.jit import device_function

COPY_S, ANSWER_S = 2.5, 8.0  # after a request: other gateways' copies, and the server's acceptance
ANTENNAS = 4  # the most copies that one gateway makes of a request, ghosts included
JOINS_PER_REPORT = 10

WINDOW_S = 5 * MINUTE_S
USUAL_WINDOWS = DAY_S / WINDOW_S  # the memory of the usual count
FLOOD_JOINS, FLOOD_FACTOR = 30.0, 6.0  # in a window: at least this many, and this times the usual
# A request whose sender the log does not tell may be one device's storm, of one every few seconds.
ANONYMOUS_WEIGHT = 0.4
START_UP_S = HOUR_S  # a network that is being switched on joins all at once


@device_function
def note_join(clock: Record, device: Record, slot: int, gateway: int, row: Record) -> bool:
    """Returns whether this is a transmission of the device's: no copy, answer or replay."""
    now, since_s = clock.now, clock.now - device.joined_at
    has_nonce = 0 <= row.dev_nonce < 2**16
    reused = has_nonce and _remember_nonce(device, int(row.dev_nonce))
    if 0 <= since_s < (ANSWER_S if row.accepted else COPY_S) and (reused or not has_nonce):
        again = reused and gateway == device.join_gateway
        if again and device.join_copies == ANTENNAS:
            report(clock, Trigger.NONCE_REUSED, slot, 0)
        device.join_copies = min(device.join_copies + again, ANTENNAS)
        return False
    device.joined_at, device.join_gateway, device.join_copies = now, gateway, 0
    if reused:
        report(clock, Trigger.NONCE_REUSED, slot, 0)
        return False
    device.joined = True
    device.joins = 1 + device.joins * DAY_S / (DAY_S + max(since_s, 0.0))
    device.lone_joins += 1
    if device.lone_joins % JOINS_PER_REPORT == 0:
        report(clock, Trigger.JOINING, slot, JOINS_PER_REPORT)
    return True


@device_function
def _remember_nonce(device: Record, nonce: int) -> bool:
    """Returns whether it is among the device's latest."""
    for at in range(min(device.nonce_count, NONCES)):
        if device.nonces[at] == nonce:
            return True
    device.nonces[device.nonce_count % NONCES] = nonce
    device.nonce_count += 1
    return False


@device_function
def count_join(clock: Record, device: Record, gateway: int, row: Record) -> None:
    """Count a join towards a flood. `device` is blank where the log does not tell it."""
    joins, now = clock.joins, clock.now
    if clock.untimed or (device.joined_at and device.joined_at >= joins.window_at):
        return  # each device counts once in a window
    if not joins.flooding and not joins.weight:
        joins.start, joins.total, joins.known = now, 0, 0
    joins.weight += 1.0 if row.has_device else ANONYMOUS_WEIGHT
    joins.history[joins.windows % JOIN_HISTORY] += 1
    joins.total += 1
    joins.known += device.uplinks > 0
    starting = row.accepted > 0 and joins.windows * WINDOW_S < START_UP_S
    if not (joins.flooding or starting) and joins.weight >= _flood_bar(joins):
        joins.flooding, joins.latest = True, now
        joins.gateway = gateway if gateway else device.primary
        report(clock, Trigger.JOIN_FLOOD, joins.gateway, 0)
    elif joins.weight >= _flood_bar(joins) / 2:
        joins.latest = now


@device_function
def close_windows(clock: Record) -> None:
    """Learn from the windows that have ended by now, and end a flood that has ebbed."""
    joins, window_at = clock.joins, math.floor(clock.now / WINDOW_S) * WINDOW_S
    ended = (window_at - joins.window_at) / WINDOW_S if joins.window_at else 0.0
    for _ in range(int(min(max(ended, 0.0), JOIN_HISTORY))):
        count = joins.history[joins.windows % JOIN_HISTORY]
        lasted = clock.now - joins.start > ACCEPT_AFTER_S
        joins.windows += 1
        if joins.flooding and lasted:
            joins.usual, joins.usual_weight = count, joins.weight
        if not joins.flooding:
            share = 1 / min(joins.windows, USUAL_WINDOWS)
            joins.usual += share * (count - joins.usual)
            joins.usual_weight += share * (joins.weight - joins.usual_weight)
        elif joins.weight < _flood_bar(joins) / 2:
            joins.flooding = False
            report(clock, Trigger.JOIN_FLOOD_ENDED, joins.gateway, 0)
        joins.weight = joins.history[joins.windows % JOIN_HISTORY] = 0
    joins.window_at = window_at


@device_function
def _flood_bar(joins: Record) -> float:
    return float(max(FLOOD_JOINS, FLOOD_FACTOR * joins.usual_weight))
