"""A CUSUM for each channel of a gateway, on whether it carries its share of the uplinks."""

import math

import numpy as np

from edgewarden.detectors.lorawan.radio import DAY_S, MINUTE_S
from edgewarden.detectors.lorawan.stream.bits import bit, count_bits
from edgewarden.detectors.lorawan.stream.counters import COUNTER, NO_COUNTER, counter_of
from edgewarden.detectors.lorawan.stream.events import Trigger, report
from edgewarden.detectors.lorawan.stream.gateway import CROWD
from edgewarden.detectors.lorawan.stream.gateway_state import (
    CHANNEL_PLACES,
    CHANNEL_WORDS,
    GATEWAY_HISTORY,
)
from edgewarden.detectors.lorawan.stream.layout import ACCEPT_AFTER_S, LEARNING_UPLINKS, Record
from edgewarden.detectors.lorawan.stream.link import is_regular
from edgewarden.detectors.lorawan.stream.noise import frame_rate_hz
from edgewarden.jit import device_function

CHANNEL_STEP_HZ = 25_000
FIRST_PLACES = 61  # a prime, so that the channels of a small plan all get their first choice
PLAN_UPLINKS = 8  # enough to show most of the channels that a device hops over
ROUND_HOPS, LEAST_ROUND = 8, 64  # uplinks in a round: for each of its channels, and at the least
LEAK = 0.05  # the share of its usual traffic that a jammed channel is taken to keep
CHANNEL_HITS = 300.0  # the memory of a channel's baseline
HOLD_NATS = 6.0
# Chance alone passes h nats once in e^h uplinks. The bar is ln(uplinks a day) plus this, which
# allows a gateway one false alarm in about 250 days however busy it is.
BLOCKED_NATS = 5.5
MIN_BLOCKED_NATS = 12.0
LEAKY_NATS = 2.5  # more for each of its first uplinks: neighbours thin a channel out for a while
CEILING_NATS = 25.0
LEAST_BLOCK_S = 8 * MINUTE_S  # a neighbour's firmware update can hold a channel for less


@device_function
def note_uplink(
    clock: Record, device: Record, slot: int, gateway: Record, gateway_slot: int, row: Record
) -> None:
    if is_regular(device):
        gateway.regulars |= bit(slot)
    if not 0 < row.frequency_hz < 1e10:
        return
    place, fcnt = _place_of(clock, row.frequency_hz), counter_of(row)
    gateway.history_mark[(gateway.receptions - 1) % GATEWAY_HISTORY] = place
    gateway.channel_tests[place].hz = row.frequency_hz
    frame = slot * COUNTER + (int(clock.now) % COUNTER if fcnt == NO_COUNTER else fcnt)
    if gateway.frame == frame:  # a second antenna, or a ghost on the next channel
        return
    gateway.frame = frame
    blocked = gateway.blocked_channels
    before = blocked[0], blocked[1]
    _test_channels(gateway, device, slot, place, clock.now)
    _note_hop(device, place)
    if blocked[0] | blocked[1] and clock.now - gateway.blocked_since > ACCEPT_AFTER_S:
        _accept(gateway)
    if (blocked[0], blocked[1]) != before:
        report(clock, Trigger.JAMMING_CHANGED, gateway_slot, 0)


@device_function
def _note_hop(device: Record, place: int) -> None:
    """A channel that a device has not used for two such rounds is out of its plan."""
    device.hop_count += 1
    channels = count_bits(device.hops[0]) + count_bits(device.hops[1])
    if device.hop_count > max(ROUND_HOPS * channels, LEAST_ROUND):
        device.hop_count = 0
        for word in range(CHANNEL_WORDS):
            device.older_hops[word], device.hops[word] = device.hops[word], 0
    device.hops[place >> 6] |= bit(place)


@device_function
def _place_of(clock: Record, hz: float) -> int:
    """A channel's place in the network's hash table. If that is full, it shares a place."""
    key = max(round(hz / CHANNEL_STEP_HZ), 1)
    for probe in range(CHANNEL_PLACES):
        place = (key % FIRST_PLACES + probe * FIRST_PLACES) % CHANNEL_PLACES
        if clock.channel_keys[place] in (0, key):
            clock.channel_keys[place] = key
            return place
    return key % FIRST_PLACES


@device_function
def _test_channels(gateway: Record, device: Record, slot: int, place: int, now: float) -> None:
    """Test each channel that the device uses on whether this uplink came by it.

    The chance of that follows from how many channels this device hops over, so a change in the
    mix of devices blocks nothing.
    """
    worst, choices = 0.0, 0
    for word in range(CHANNEL_WORDS):
        choices += count_bits(device.hops[word] | device.older_hops[word])
    hops = choices > 1 and device.transmissions >= PLAN_UPLINKS
    for word in range(CHANNEL_WORDS):
        used = device.hops[word] | device.older_hops[word] if hops else np.uint64(0)
        rest = used | bit(place) if word == place >> 6 else used
        while rest:
            lowest = rest & (~rest + np.uint64(1))
            rest ^= lowest
            at = 64 * word + count_bits(lowest - np.uint64(1))
            channel = gateway.channel_tests[at]
            _advance(
                gateway, channel, 1 / choices if used & lowest else 0.0, at == place, slot, now
            )
            worst = max(worst, channel.level)
            if channel.level == 0:
                gateway.blocked_channels[word] &= ~lowest
            elif channel.level >= HOLD_NATS and _is_blocked(gateway, channel, now):
                if not gateway.blocked_channels[word] & lowest:
                    gateway.blocked_since = now
                gateway.blocked_channels[word] |= lowest
    gateway.channel_evidence = worst if hops else gateway.channel_evidence


@device_function
def _advance(
    gateway: Record, channel: Record, chance: float, hit: bool, slot: int, now: float
) -> None:
    if channel.carried >= LEARNING_UPLINKS:
        if channel.level == 0:
            channel.start, channel.devices = now, 0
            channel.chances = channel.expected = channel.hits = 0.0
            channel.loss_level_before = gateway.loss_level
        share = min(chance * channel.carried / channel.offered, 0.5)
        # ln((1 - LEAK * share) / (1 - share)), from below
        step = math.log(LEAK) if hit else share * (1 - LEAK + share / 2)
        channel.level = min(max(channel.level + step, 0.0), CEILING_NATS)
        channel.chances += chance > 0
        channel.expected += share
        channel.hits += hit
        channel.devices |= bit(slot)
    if channel.level < HOLD_NATS:
        keep = 1 - chance * (1 / CHANNEL_HITS)
        channel.offered = keep * channel.offered + chance
        channel.carried = keep * channel.carried + (hit and chance > 0)


@device_function
def _is_blocked(gateway: Record, channel: Record, now: float) -> bool:
    """Frames sent on a jammed channel leave counter gaps too. Gaps that began earlier say no."""
    from_gaps = max(gateway.loss_level - 2 * channel.loss_level_before, 0.0)
    bar = max(math.log(1 + DAY_S * frame_rate_hz(gateway)) + BLOCKED_NATS, MIN_BLOCKED_NATS)
    bar += LEAKY_NATS * min(channel.hits, 2.0)
    evidence = channel.level + min(from_gaps, channel.level)
    return bool(
        evidence > bar
        and count_bits(channel.devices) >= CROWD
        and now - channel.start >= LEAST_BLOCK_S
    )


@device_function
def _accept(gateway: Record) -> None:
    """Take the blocked channels as they now are."""
    for at in range(CHANNEL_PLACES):
        if gateway.blocked_channels[at >> 6] & bit(at):
            channel = gateway.channel_tests[at]
            channel.level = channel.offered = channel.carried = 0.0
    gateway.blocked_channels[0] = gateway.blocked_channels[1] = 0
