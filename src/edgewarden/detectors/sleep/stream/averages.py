"""One mote's moving averages of its duty cycles and packet rates.

Everything is an integer below 2^32, so that a mote can compute the same bits (`firmware/`). A
channel has some of a fast, a mid and a slow average, and perhaps a baseline, which is the lowest
that the slow average has been.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.stream.reports import (
    IP_FORWARDED,
    LINK_TX,
    RPL_PARENT,
    STEPS_PER_S,
)
from edgewarden.jit import device_function

DUTY_BITS = 17  # a duty cycle of 1 is 2^17, so a 16-bit word saturates at a half
FINE_BITS = 2  # more, for the 0.02% of its time that a TSCH mote transmits
ELAPSED_BITS = 15  # ticks are shifted down to this many bits, which leaves room for DUTY_BITS
RATE_BITS = 13  # a packet each step is 2^13, so one a minute is 34
ALWAYS = 1 << 15  # in a channel that is a share of the reports
WORD_MAX = 0xFFFF
WEIGHT_BITS = 12

LONGEST_PERIOD = 1_200 * STEPS_PER_S
TIME_CONSTANTS = (12 * STEPS_PER_S, 50 * STEPS_PER_S, 180 * STEPS_PER_S)  # fast, mid, slow
SETTLING = 150 * STEPS_PER_S  # until then the baseline is simply the slow average
# A baseline creeps up by a factor of e in 6 hours, and a floor in a day: slowly enough to
# outlast the raising of an incident, and fast enough to accept a lasting change of traffic.
CREEP_INTERVAL, BASELINE_CREEP_SHIFT, FLOOR_CREEP_SHIFT = 340 * STEPS_PER_S, 6, 8

ACK_WAIT_EIGHTHS = 3  # ContikiMAC listens for about 3/8 of the time that it transmits
QUIET_DUTY = 400  # 0.3%, less than most single frames cost in a 5 s report
LONG_PERIOD = 20 * STEPS_PER_S  # from here no report is that quiet, so below average will do
SENDING_DUTY, SENDING_SHIFT = 256, 7
SCANNING_DUTY = 10_000  # 8%: this much more listening is a search for the network, not traffic
# Under TSCH a frame takes at most 4 times as long to receive as to acknowledge. The slack is for
# the slots that fall into one report or the next: 8 ms, and 0.01% of the time.
FRAME_PER_ACK, SLOT_SLACK, DUTY_SLACK = 4, 16_000, 64
UNSTEADY_UNIT = 32  # 0.006%, about what a mote's beacons cost
# A mote that listens for a fifth of a report has lost its network. Its peers' features recall that
# for 17 minutes. No feature of its own does, so the C leaves it out.
LOST_DUTY, LOST_FADE_PER_STEP = 26_000, 8
# A mote with no parent keeps the schedule, but stops even its beacons. What it sends short of
# them, 0.006%, is summed for about a minute and a half. The sum's peak fades in 12 minutes.
BEACON_DUTY, MOST_UNSENT, UNSENT_FADE_PER_STEP = 30, 6_000, 2

# A channel takes in only some reports. Each such subset counts the time that it has watched.
SUBSETS = ("all", "quiet", "synced", "link", "ip")
ALL, QUIET, SYNCED, LINK, IP, SUBSET_COUNT = range(len(SUBSETS) + 1)
SPEEDS = ("fast", "mid", "slow", "baseline")
FAST, MID, SLOW, BASELINE = range(len(SPEEDS))
# Each channel's subset, and the first and last speed that it keeps.
CHANNELS = {
    "transmit": (ALL, FAST, BASELINE),
    # Listening beyond ContikiMAC's channel checks and waits for acknowledgements:
    "heard": (ALL, FAST, BASELINE),
    "cpu": (ALL, FAST, BASELINE),
    # With next to no sending, a flood's victim works and a bystander does not:
    "quiet_cpu": (QUIET, FAST, BASELINE),
    # The share of reports with any. Retries come in bursts, and replies steadily:
    "sending": (ALL, FAST, BASELINE),
    "scanning": (ALL, FAST, SLOW),  # the share of reports in which it searched for its network
    "listen": (SYNCED, MID, BASELINE),
    "fine_transmit": (SYNCED, FAST, BASELINE),
    "fine_heard": (SYNCED, MID, BASELINE),  # beyond TSCH's schedule, as far as it was acknowledged
    # How far sending strays from its average. An attack is steadier than a routing fault:
    "unsteady": (SYNCED, SLOW, SLOW),
    "link_tx": (LINK, MID, SLOW),
    "link_acked": (LINK, MID, SLOW),
    "link_rx": (LINK, MID, MID),
    "ip_forwarded": (IP, MID, MID),
    "udp_rx": (IP, FAST, SLOW),
    "udp_tx": (IP, MID, MID),
    "icmp_rx": (IP, MID, MID),
    "no_parent": (IP, SLOW, BASELINE),
}
TRANSMIT, HEARD, CPU, QUIET_CPU, SENDING, SCANNING, LISTEN, FINE_TRANSMIT, FINE_HEARD = range(9)
UNSTEADY, PACKETS, CHANNEL_COUNT = FINE_HEARD + 1, FINE_HEARD + 2, len(CHANNELS)
_AVERAGES = {
    f"{name}_{SPEEDS[speed]}": (channel, subset, speed)
    for channel, (name, (subset, first, last)) in enumerate(CHANNELS.items())
    for speed in range(first, last + 1)
}
AVERAGES = np.array(list(_AVERAGES.values()))

# A mote's state is these 16-bit words, all 0 at first. They are saved by name.
WORDS = (
    *_AVERAGES,
    *(f"watched_{subset}" for subset in SUBSETS),
    *("peak", "lost", "period", "listen_floor", "least_listen", "since_creep", "counters"),
    *("cpu_stuck", "unsent", "unsent_peak", "nothing"),
)
WATCHED, WORD_COUNT = len(AVERAGES), len(WORDS)
PEAK, LOST, PERIOD, LISTEN_FLOOR, LEAST_LISTEN, SINCE_CREEP, COUNTERS, CPU_STUCK = range(
    WORDS.index("peak"), WORDS.index("unsent")
)
UNSENT, UNSENT_PEAK = map(WORDS.index, ("unsent", "unsent_peak"))
TRANSMIT_SLOW, LISTEN_BASELINE, FINE_TRANSMIT_MID = map(
    WORDS.index, ("transmit_slow", "listen_baseline", "fine_transmit_mid")
)
Words = NDArray[np.int32]


@device_function
def take_report(words: Words, report: Any, values: Words) -> None:
    """Take a `REPORT` into one mote's words. `values` is room for a value of each channel."""
    period = words[PERIOD] = min(max(report.period, 1), LONGEST_PERIOD)
    counted = min(max(report.counted, 1), LONGEST_PERIOD)
    words[SINCE_CREEP] += period
    creeps = words[SINCE_CREEP] >= CREEP_INTERVAL
    if creeps:
        words[SINCE_CREEP] = 0
    quiet = _read_duties(words, report, creeps, values)
    for counter in range(RPL_PARENT):
        count = min(max(report.packets[counter], 0), WORD_MAX)
        values[PACKETS + counter] = min((count << RATE_BITS) // counted, WORD_MAX)
    values[PACKETS + RPL_PARENT] = ALWAYS * (report.packets[RPL_PARENT] == 0)

    has_link, has_ip = report.packets[LINK_TX] >= 0, report.packets[IP_FORWARDED] >= 0
    words[COUNTERS] = has_link + 2 * has_ip
    synced = values[SCANNING] == 0
    is_lost = values[LISTEN] >= LOST_DUTY and words[WATCHED + SYNCED]
    words[LOST] = ALWAYS if is_lost else max(words[LOST] - LOST_FADE_PER_STEP * period, 0)
    shortfall = (BEACON_DUTY - values[FINE_TRANSMIT]) * period * synced
    words[UNSENT] = min(max(words[UNSENT] + shortfall, 0), MOST_UNSENT)
    words[UNSENT_PEAK] = max(words[UNSENT], words[UNSENT_PEAK] - UNSENT_FADE_PER_STEP * period)
    steps = (period, period * quiet, period * synced, counted * has_link, counted * has_ip)
    for subset in range(SUBSET_COUNT):
        # Old counts must not speak for a report that has none.
        forgets = subset >= LINK and not steps[subset]
        watched = min(words[WATCHED + subset] + steps[subset], WORD_MAX)
        words[WATCHED + subset] = 0 if forgets else watched

    decayed = _approach(words[PEAK], 0, _weights(period, words[WATCHED])[MID])
    words[PEAK] = max(values[TRANSMIT], decayed)
    weights, weighed = (0, 0, 0), -1
    for word in range(WATCHED):
        channel, subset, speed = AVERAGES[word, 0], AVERAGES[word, 1], AVERAGES[word, 2]
        watched, average = words[WATCHED + subset], words[word]
        if subset != weighed and watched:
            weights, weighed = _weights(steps[subset], watched), subset
        if speed < BASELINE:
            words[word] = watched and _approach(average, values[channel], weights[speed])
        else:
            slow, crept = words[word - 1], _crept(average, creeps, BASELINE_CREEP_SHIFT)
            words[word] = slow if watched <= max(SETTLING, period) else min(crept, slow)


@device_function
def _read_duties(words: Words, report: Any, creeps: bool, values: Words) -> bool:
    """Fill in the channels of time. Returns whether the report is a quiet one."""
    elapsed, shift = report.cpu + report.lpm, 0
    while elapsed >> shift >> ELAPSED_BITS:
        shift += 1
    transmit, listen = _duty(report.transmit, elapsed, shift), _duty(report.listen, elapsed, shift)
    fine = _duty(min(report.transmit, elapsed >> FINE_BITS) << FINE_BITS, elapsed, shift)
    first, period = words[WATCHED] == 0, words[PERIOD]

    floor = listen if first else _crept(words[LISTEN_FLOOR], creeps, FLOOR_CREEP_SHIFT)
    words[LISTEN_FLOOR] = floor = min((floor + listen) >> 1 if listen < floor else floor, WORD_MAX)
    least = listen if first else _crept(words[LEAST_LISTEN], creeps, FLOOR_CREEP_SHIFT)
    words[LEAST_LISTEN] = least = min(least, listen)
    usual_listen = words[LISTEN_BASELINE] or SCANNING_DUTY
    acknowledged = FRAME_PER_ACK * fine + SLOT_SLACK // period + DUTY_SLACK

    values[TRANSMIT], values[LISTEN], values[FINE_TRANSMIT] = transmit, listen, fine
    values[HEARD] = max(listen - floor - (ACK_WAIT_EIGHTHS * transmit >> 3), 0)
    values[CPU] = values[QUIET_CPU] = _duty(report.cpu, elapsed, shift)
    words[CPU_STUCK] = values[CPU] == WORD_MAX
    values[SENDING] = min(transmit, SENDING_DUTY) << SENDING_SHIFT
    values[SCANNING] = ALWAYS * (listen >= min(usual_listen + transmit + SCANNING_DUTY, WORD_MAX))
    values[FINE_HEARD] = min((listen - least) << FINE_BITS, acknowledged, WORD_MAX)
    recent = words[FINE_TRANSMIT_MID] or fine
    values[UNSTEADY] = ALWAYS * abs(fine - recent) // (fine + recent + UNSTEADY_UNIT)
    usual_transmit = words[TRANSMIT_SLOW] if period >= LONG_PERIOD else 0
    return bool(first or transmit <= max(QUIET_DUTY, usual_transmit))


@device_function
def _duty(ticks: int, elapsed: int, shift: int) -> int:
    return min((min(ticks, elapsed) >> shift << DUTY_BITS) // max(elapsed >> shift, 1), WORD_MAX)


@device_function
def _crept(floor: int, creeps: bool, shift: int) -> int:
    return floor + creeps * ((floor >> shift) + 1)


@device_function
def _weights(period: int, watched: int) -> tuple[int, int, int]:
    """A report's share in each average. A young average is the plain mean of what it has seen."""
    fast, mid, slow = TIME_CONSTANTS
    whole = period << WEIGHT_BITS
    return (
        whole // min(watched, period + fast),
        whole // min(watched, period + mid),
        whole // min(watched, period + slow),
    )


@device_function
def _approach(average: int, value: int, weight: int) -> int:
    """The step is rounded up, or a slow average would stop short of its value."""
    step = (abs(value - average) * weight + (1 << WEIGHT_BITS) - 1) >> WEIGHT_BITS
    return average + step if value > average else average - step
