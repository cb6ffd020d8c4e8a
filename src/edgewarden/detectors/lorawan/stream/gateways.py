"""What no single device shows: a gateway that stops, goes deaf, or loses a channel."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.stream.links import PAUSE_MARGIN, PAUSE_MEMORY_S
from edgewarden.detectors.lorawan.stream.state import (
    CHANNEL_PLACES,
    DEAF,
    DOWN,
    GATEWAY_TRAIL,
    LEARNING_UPLINKS,
    UP,
    Record,
)
from edgewarden.jit import device_function

CROWD = 3  # with fewer devices, a gateway's or a channel's silence may be their own doing
INTERVAL_RECEPTIONS = 500.0
SILENT_INTERVALS = 20.0  # Poisson traffic pauses this long once in 500 million receptions
GATEWAY_PATIENCE_S = 10 * MINUTE_S  # the least wait before a silence is reported
SETTLED_S = HOUR_S  # what stops sooner than this was a test, and is not missed

DEAF_RUN = 100.0  # damaged receptions in a row
DEAF_SPAN_S = 15 * MINUTE_S
INTACT_WORTH = 50.0  # so a gateway stays deaf while under 1 reception in 50 is intact

LEAK = 0.05  # the share of its usual traffic that a jammed channel is taken to keep
CHANNEL_HITS = 300.0  # the memory of a channel's baseline
HOLD_NATS = 6.0
# Chance alone passes h nats once in e^h uplinks. The bar is ln(uplinks a day) plus this, which
# allows a gateway one false alarm in about 250 days however busy it is.
STARVED_NATS = 5.5
MIN_STARVED_NATS = 12.0
LEAKY_NATS = 2.5  # more for each of its first uplinks: neighbours thin a channel out for a while
CEILING_NATS = 25.0


@device_function
def channel_place(hz: float) -> int:
    return round(hz / 25_000) % CHANNEL_PLACES


@device_function
def bit(place: int) -> np.uint64:
    return np.uint64(1) << np.uint64(place & 63)


@device_function
def count_bits(bits: np.uint64) -> int:
    count = 0
    while bits:
        bits &= bits - np.uint64(1)
        count += 1
    return count


@device_function
def silent_at(gateway: Record, clock: Record) -> float:
    """When this gateway's silence will need explaining, or infinity if it is not one to judge."""
    watched = gateway.nameless >= LEARNING_UPLINKS or count_bits(gateway.regulars) >= CROWD
    settled = gateway.heard >= max(gateway.began + SETTLED_S, clock.resumed)
    if gateway.status == DOWN or not (watched and settled):
        return math.inf
    patience_s = max(
        SILENT_INTERVALS * gateway.interval_s, PAUSE_MARGIN * gateway.pause_s, GATEWAY_PATIENCE_S
    )
    return float(gateway.heard + patience_s + clock.blind_s - gateway.blind_s)


@device_function
def note_reception(gateway: Record, mark: int, now: float, blind_s: float) -> None:
    """Learn the gateway's rhythm. `mark` goes into its trail."""
    if not gateway.receptions:
        gateway.began = gateway.deaf_since = now
    elif blind_s == gateway.blind_s:
        pause_s = now - gateway.heard
        if gateway.status == DOWN:
            pause_s = min(pause_s, 2 * max(gateway.pause_s, GATEWAY_PATIENCE_S))
        share = 1 / min(float(gateway.receptions), INTERVAL_RECEPTIONS)
        gateway.interval_s += share * (pause_s - gateway.interval_s)
        gateway.pause_s = max(pause_s, gateway.pause_s * (1 - pause_s / PAUSE_MEMORY_S))
    at = gateway.receptions % GATEWAY_TRAIL
    gateway.trail_at[at], gateway.trail_mark[at] = now, mark
    gateway.receptions += 1
    gateway.heard, gateway.blind_s = now, blind_s


@device_function
def note_crc(gateway: Record, intact: float, damaged: float, now: float) -> int:
    """Count receptions by their CRC. Returns the status that the gateway now deserves."""
    bar = max(DEAF_RUN, 3.0 * gateway.longest_run)
    gateway.intact += int(intact)
    gateway.damaged += int(damaged)
    gateway.deafness = min(max(gateway.deafness + damaged - INTACT_WORTH * intact, 0.0), 2 * bar)
    gateway.damaged_run += damaged
    if intact:
        gateway.longest_run = max(gateway.longest_run * 0.9999, min(gateway.damaged_run, bar))
        gateway.damaged_run, gateway.intact_at = 0.0, now
        if gateway.status != DEAF:
            gateway.deaf_since = now
    if gateway.status == DEAF:
        return DEAF if gateway.deafness > 0 else UP
    deaf = gateway.damaged_run >= bar and now - gateway.deaf_since >= DEAF_SPAN_S
    return DEAF if deaf else UP


@device_function
def note_channel(gateway: Record, used: np.uint64, place: int, slot: int, now: float) -> int:
    """Test each channel that the device uses on whether this uplink came by it.

    The chance of that follows from how many channels this device hops over, so a change in the
    mix of devices starves nothing. Returns the place of a newly starved channel, or -1.
    """
    starved, worst = -1, 0.0
    choices = count_bits(used)
    rest = (used if choices > 1 else np.uint64(0)) | bit(place)
    even = 1 / choices if choices > 1 else 0.0
    while rest:
        at = int(np.int64(trailing_zeros(rest)))  # type: ignore[call-arg]
        lowest = bit(at)
        rest ^= lowest
        channel, hit = gateway.channels[at], at == place
        chance = even if used & lowest else 0.0
        if channel.carried >= LEARNING_UPLINKS:
            if channel.level == 0:
                channel.start, channel.witnesses = now, 0
                channel.chances = channel.expected = channel.hits = 0.0
                channel.surplus_before, channel.variance_before = gateway.surplus, gateway.variance
            share = min(chance * channel.carried / channel.offered, 0.5)
            # ln((1 - LEAK * share) / (1 - share)), from below
            step = math.log(LEAK) if hit else share * (1 - LEAK + share / 2)
            channel.level = min(max(channel.level + step, 0.0), CEILING_NATS)
            channel.chances += chance > 0
            channel.expected += share
            channel.hits += hit
            channel.witnesses |= bit(slot)
            worst = max(worst, channel.level)
        if channel.level < HOLD_NATS:
            keep = 1 - chance * (1 / CHANNEL_HITS)
            channel.offered = keep * channel.offered + chance
            channel.carried = keep * channel.carried + (hit and chance > 0)
            if channel.level == 0:
                gateway.starved &= ~lowest
        elif not gateway.starved & lowest and _is_starved(gateway, channel):
            starved = at
    gateway.starvation = worst if choices > 1 else gateway.starvation
    return starved


@device_function
def _is_starved(gateway: Record, channel: Record) -> bool:
    """Frames sent on a jammed channel leave counter gaps too, which adds to the evidence."""
    surplus = max(gateway.surplus - channel.surplus_before, 0.0)
    from_gaps = surplus**2 / (gateway.variance - channel.variance_before + 1) / 2
    bar = max(math.log(DAY_S / max(gateway.interval_s, 0.1)) + STARVED_NATS, MIN_STARVED_NATS)
    bar += LEAKY_NATS * min(channel.hits, 2.0)
    evidence = channel.level + min(from_gaps, channel.level / 2)
    return bool(evidence > bar and count_bits(channel.witnesses) >= CROWD)


@device_function
def accept_channels(gateway: Record) -> None:
    """Take the starved channels as they now are."""
    for at in range(CHANNEL_PLACES):
        if gateway.starved & bit(at):
            channel = gateway.channels[at]
            channel.level = channel.offered = channel.carried = 0.0
    gateway.starved = 0
