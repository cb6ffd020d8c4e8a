"""A CUSUM for each channel of a gateway, on whether it carries its share of the uplinks."""

import math

import numpy as np

from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.detectors.lorawan.stream.counters import COUNTER, NO_COUNTER, counter_of
from edgewarden.detectors.lorawan.stream.events import Event, report
from edgewarden.detectors.lorawan.stream.gateway import CROWD, bit, channel_place, count_bits
from edgewarden.detectors.lorawan.stream.gateway_state import CHANNEL_PLACES, NO_CHANNEL
from edgewarden.detectors.lorawan.stream.layout import ACCEPT_AFTER_S, LEARNING_UPLINKS, Record
from edgewarden.detectors.lorawan.stream.link import is_regular
from edgewarden.jit import device_function

PLAN_UPLINKS = 8  # enough to show most of the channels that a device hops over
LEAK = 0.05  # the share of its usual traffic that a jammed channel is taken to keep
CHANNEL_HITS = 300.0  # the memory of a channel's baseline
HOLD_NATS = 6.0
# Chance alone passes h nats once in e^h uplinks. The bar is ln(uplinks a day) plus this, which
# allows a gateway one false alarm in about 250 days however busy it is.
BLOCKED_NATS = 5.5
MIN_BLOCKED_NATS = 12.0
LEAKY_NATS = 2.5  # more for each of its first uplinks: neighbours thin a channel out for a while
CEILING_NATS = 25.0


@device_function
def note_uplink(
    clock: Record, device: Record, slot: int, gateway: Record, gateway_slot: int, row: Record
) -> None:
    place, fcnt = channel_place(row), counter_of(row)
    if place == NO_CHANNEL:
        return
    gateway.channels[place].hz = row.frequency_hz
    frame = slot * COUNTER + (int(clock.now) % COUNTER if fcnt == NO_COUNTER else fcnt)
    if gateway.frame == frame:  # a second antenna, or a ghost on the next channel
        return
    gateway.frame = frame
    if is_regular(device):
        gateway.regulars |= bit(slot)
    used = device.channels | device.older_channels
    was_blocked, mature = gateway.blocked != 0, device.transmissions >= PLAN_UPLINKS
    blocked = _test_channels(gateway, used if mature else np.uint64(0), place, slot, clock.now)
    device.channels |= bit(place)
    if blocked != NO_CHANNEL:
        gateway.blocked |= bit(blocked)
        gateway.blocked_since = clock.now
        report(clock, Event.CHANNEL_BLOCKED, gateway_slot, 0)
    elif was_blocked:
        lasted = clock.now - gateway.blocked_since > ACCEPT_AFTER_S
        if lasted:
            _accept(gateway)
        if not gateway.blocked:
            report(clock, Event.CHANNELS_RESTORED, gateway_slot, int(lasted))


@device_function
def _test_channels(gateway: Record, used: np.uint64, place: int, slot: int, now: float) -> int:
    """Test each channel that the device uses on whether this uplink came by it.

    The chance of that follows from how many channels this device hops over, so a change in the
    mix of devices blocks nothing. Returns the place of a newly blocked channel, or NO_CHANNEL.
    """
    blocked, worst = NO_CHANNEL, 0.0
    choices = count_bits(used)
    rest = (used if choices > 1 else np.uint64(0)) | bit(place)
    even = 1 / choices if choices > 1 else 0.0
    while rest:
        lowest = rest & (~rest + np.uint64(1))
        rest ^= lowest
        at = count_bits(lowest - np.uint64(1))
        channel, hit = gateway.channels[at], at == place
        chance = even if used & lowest else 0.0
        if channel.carried >= LEARNING_UPLINKS:
            if channel.level == 0:
                channel.start, channel.devices = now, 0
                channel.chances = channel.expected = channel.hits = 0.0
                channel.surplus_before, channel.variance_before = gateway.surplus, gateway.variance
            share = min(chance * channel.carried / channel.offered, 0.5)
            # ln((1 - LEAK * share) / (1 - share)), from below
            step = math.log(LEAK) if hit else share * (1 - LEAK + share / 2)
            channel.level = min(max(channel.level + step, 0.0), CEILING_NATS)
            channel.chances += chance > 0
            channel.expected += share
            channel.hits += hit
            channel.devices |= bit(slot)
            worst = max(worst, channel.level)
        if channel.level < HOLD_NATS:
            keep = 1 - chance * (1 / CHANNEL_HITS)
            channel.offered = keep * channel.offered + chance
            channel.carried = keep * channel.carried + (hit and chance > 0)
            if channel.level == 0:
                gateway.blocked &= ~lowest
        elif not gateway.blocked & lowest and _is_blocked(gateway, channel):
            blocked = at
    gateway.channel_evidence = worst if choices > 1 else gateway.channel_evidence
    return blocked


@device_function
def _is_blocked(gateway: Record, channel: Record) -> bool:
    """Frames sent on a jammed channel leave counter gaps too, which adds to the evidence."""
    surplus = max(gateway.surplus - channel.surplus_before, 0.0)
    from_gaps = surplus**2 / (gateway.variance - channel.variance_before + 1) / 2
    bar = max(math.log(DAY_S / max(gateway.interval_s, 0.1)) + BLOCKED_NATS, MIN_BLOCKED_NATS)
    bar += LEAKY_NATS * min(channel.hits, 2.0)
    evidence = channel.level + min(from_gaps, channel.level / 2)
    return bool(evidence > bar and count_bits(channel.devices) >= CROWD)


@device_function
def _accept(gateway: Record) -> None:
    """Take the blocked channels as they now are."""
    for at in range(CHANNEL_PLACES):
        if gateway.blocked & bit(at):
            channel = gateway.channels[at]
            channel.level = channel.offered = channel.carried = 0.0
    gateway.blocked = 0
