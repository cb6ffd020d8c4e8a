"""What the model reads: a mote's averages, set against its own baselines and against its peers'.

Model files name their features, so a name keeps its meaning for good.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.stream.averages import (
    ALL,
    CHANNEL_COUNT,
    IP,
    LINK,
    SYNCED,
    WATCHED,
    WORD_COUNT,
    WORDS,
    Words,
    take_report,
)
from edgewarden.detectors.sleep.stream.reports import STEPS_PER_S, Reports
from edgewarden.jit import device_function, kernel
from edgewarden.models.model import Floats

LOG_BITS = 4  # 16 steps to an octave
CPU_REFERENCE = WORDS.index("quiet_cpu_baseline")
FEWEST_PEERS = 4  # the mote itself among them
_MOST_PEERS = 128  # a larger network is sampled
_SURVEY_S, _RECENT_PEER_S = 9.5, 1_200.0
_NO_PEERS = -1


def _level(word: str, unit: int, less: str = "nothing") -> tuple[int, int, int]:
    return WORDS.index(word), WORDS.index(less), unit


def _rise(word: str, unit: int) -> tuple[int, int, int]:
    return _level(word, unit, less=f"{word.rpartition('_')[0]}_baseline")


# A feature is log2(1 + max(word - other word, 0) / unit), and its unit is about its noise.
# CPU time depends on the compiler and the processor, so its unit is a share of the mote's own:
# -n stands for the word CPU_REFERENCE shifted right by n, plus 1.
_OWN = {
    "transmit_rise_fast": _rise("transmit_fast", 256),
    "transmit_rise": _rise("transmit_mid", 256),
    "transmit_slow": _level("transmit_slow", 128),
    "transmit_baseline": _level("transmit_baseline", 128),
    "transmit_peak": _level("peak", 512),
    "heard_rise_fast": _rise("heard_fast", 128),
    "heard_rise": _rise("heard_mid", 128),
    "heard_baseline": _level("heard_baseline", 64),
    "cpu_rise_fast": _rise("cpu_fast", -3),
    "cpu_rise": _rise("cpu_mid", -3),
    "quiet_cpu_rise_fast": _rise("quiet_cpu_fast", -4),
    "quiet_cpu_rise": _rise("quiet_cpu_mid", -4),
    "sending_fast": _level("sending_fast", 16_384),
    "sending": _level("sending_mid", 16_384),
    "sending_baseline": _level("sending_baseline", 8_192),
    "period": _level("period", 5 * STEPS_PER_S),
    "cpu_unusable": _level("cpu_baseline", 32_767),
    "scanning": _level("scanning_fast", 8_192),
    "scanning_slow": _level("scanning_slow", 2_048),
    "listen": _level("listen_mid", 512),
    "listen_rise": _rise("listen_mid", 32),
    "fine_transmit_fast": _level("fine_transmit_fast", 128),
    "fine_transmit": _level("fine_transmit_mid", 64),
    "fine_transmit_slow": _level("fine_transmit_slow", 64),
    "fine_transmit_baseline": _level("fine_transmit_baseline", 64),
    "fine_heard": _level("fine_heard_mid", 64),
    "fine_heard_rise_fast": _rise("fine_heard_fast", 128),
    "fine_heard_rise": _rise("fine_heard_mid", 64),
    "counters": _level("counters", 1),
    "tx_rate": _level("link_tx_mid", 64),
    "tx_rate_slow": _level("link_tx_slow", 64),
    "ack_rate": _level("link_acked_mid", 32),
    "ack_rate_slow": _level("link_acked_slow", 32),
    "rx_rate": _level("link_rx_mid", 32),
    "rx_rate_fast": _level("link_rx_fast", 32),
    "forward_rate": _level("ip_forwarded_mid", 64),
    "udp_rx_rate_fast": _level("udp_rx_fast", 128),
    "udp_rx_rate": _level("udp_rx_mid", 128),
    "udp_rx_rate_slow": _level("udp_rx_slow", 128),
    "udp_tx_rate": _level("udp_tx_mid", 128),
    "icmp_rx_rate": _level("icmp_rx_mid", 64),
    "no_parent": _level("no_parent_slow", 8_192),
    "no_parent_baseline": _level("no_parent_baseline", 16_384),
}
# The same kind of quantity, against the motes that have it: as the logarithm of its ratio to
# their median or to their highest, or of its excess over their median. With no peers it is 0.
_TO_MEDIAN, _TO_HIGHEST, _OVER_MEDIAN = range(3)
_AGAINST_PEERS = {
    "transmit_to_peers": (*_level("transmit_mid", 16), ALL, _TO_MEDIAN),
    "transmit_to_top": (*_level("transmit_mid", 16), ALL, _TO_HIGHEST),
    "transmit_rise_to_peers": (*_rise("transmit_mid", 32), ALL, _TO_MEDIAN),
    "transmit_rise_to_top": (*_rise("transmit_mid", 32), ALL, _TO_HIGHEST),
    "transmit_slow_to_peers": (*_level("fine_transmit_slow", 32), SYNCED, _TO_MEDIAN),
    "listen_over_peers": (*_level("listen_mid", 32), SYNCED, _OVER_MEDIAN),
    "listen_to_top": (*_level("listen_mid", 32), SYNCED, _TO_HIGHEST),
    "listen_rise_to_peers": (*_rise("listen_mid", 32), SYNCED, _TO_MEDIAN),
    "fine_heard_to_top": (*_level("fine_heard_mid", 64), SYNCED, _TO_HIGHEST),
    "quiet_cpu_to_peers": (*_level("quiet_cpu_mid", 32), ALL, _TO_MEDIAN),
    "scanning_to_peers": (*_level("scanning_slow", 2_048), ALL, _TO_MEDIAN),
    "unacked_to_peers": (*_level("link_tx_mid", 64, less="link_acked_mid"), LINK, _TO_MEDIAN),
    "acked_to_peers": (*_level("link_acked_slow", 32), LINK, _TO_MEDIAN),
    "udp_rx_to_peers": (*_level("udp_rx_mid", 128), IP, _TO_MEDIAN),
    "udp_rx_slow_to_peers": (*_level("udp_rx_slow", 128), IP, _TO_MEDIAN),
    "no_parent_to_peers": (*_level("no_parent_slow", 8_192), IP, _TO_MEDIAN),
}
OWN_FEATURES = tuple(_OWN)
FEATURES = (*_OWN, "has_peers", *_AGAINST_PEERS)
DEFINITIONS = np.array(list(_OWN.values()))
_PEER_DEFINITIONS = np.array(list(_AGAINST_PEERS.values()))
# The peers' figure for each feature, and when they were surveyed.
SURVEY = np.dtype([(name, np.float64) for name in (*_AGAINST_PEERS, "time")])


def new_survey() -> NDArray[Any]:
    return np.full(len(_AGAINST_PEERS) + 1, -np.inf).view(SURVEY)


def fresh_features(reports: Reports) -> Floats:
    """A row of `FEATURES` for each report of a whole run, in time order."""
    motes = reports["mote"].max(initial=0) + 1
    return advance(np.zeros((motes, WORD_COUNT), np.int32), np.zeros(motes), new_survey(), reports)


def advance(
    words: Words, heard_at: NDArray[np.float64], survey: NDArray[Any], reports: Reports
) -> Floats:
    """Take each report into its mote's row of `words` and `heard_at`, and give its features."""
    features = np.zeros((len(reports), len(FEATURES)), np.float32)
    figures = survey.view(np.float64)
    _advance(words, heard_at, figures, reports, DEFINITIONS, _PEER_DEFINITIONS, features)
    return features


@kernel
def _advance(
    words: Words,
    heard_at: NDArray[np.float64],
    survey: NDArray[np.float64],
    reports: Reports,
    own: NDArray[np.int64],
    against_peers: NDArray[np.int64],
    features: Floats,
) -> None:
    values, ordered = np.zeros(CHANNEL_COUNT, np.int32), np.zeros(_MOST_PEERS, np.int32)
    for row in range(len(reports)):
        report = reports[row]
        mote, now = report.mote, report.time
        take_report(words[mote], report, values)
        heard_at[mote] = now
        for column in range(len(own)):
            unit = own[column, 2]
            if unit < 0:
                unit = (words[mote, CPU_REFERENCE] >> -unit) + 1
            value = max(words[mote, own[column, 0]] - words[mote, own[column, 1]], 0)
            features[row, column] = _log2(value + unit) - _log2(unit)

        if abs(now - survey[-1]) >= _SURVEY_S:
            survey[-1] = now
            for k in range(len(against_peers)):
                survey[k] = _peers_figure(words, heard_at, now, against_peers[k], ordered)
        features[row, len(own)] = survey[0] >= 0
        for k in range(len(against_peers)):
            unit, subset, kind = against_peers[k, 2], against_peers[k, 3], against_peers[k, 4]
            if survey[k] >= 0 and words[mote, WATCHED + subset]:
                value = max(words[mote, against_peers[k, 0]] - words[mote, against_peers[k, 1]], 0)
                features[row, len(own) + 1 + k] = _compared(value, int(survey[k]), unit, kind)


@kernel
def _peers_figure(
    words: Words,
    heard_at: NDArray[np.float64],
    now: float,
    definition: NDArray[np.int64],
    ordered: Words,
) -> int:
    word, other, _, subset, kind = definition
    count = seen = 0
    for mote in range(len(words)):
        if words[mote, WATCHED + subset] and now - heard_at[mote] < _RECENT_PEER_S:
            seen += 1
    stride, turn = seen // _MOST_PEERS + 1, 0
    for mote in range(len(words)):
        if words[mote, WATCHED + subset] and now - heard_at[mote] < _RECENT_PEER_S:
            turn += 1
            if turn == stride:
                value, place = max(words[mote, word] - words[mote, other], 0), count
                while place and ordered[place - 1] > value:  # an insertion sort
                    ordered[place], place = ordered[place - 1], place - 1
                ordered[place], count, turn = value, count + 1, 0
    if count < FEWEST_PEERS:
        return _NO_PEERS
    return int(ordered[count - 1 if kind == _TO_HIGHEST else (count - 1) // 2])


@device_function
def _compared(value: int, peers: int, unit: int, kind: int) -> int:
    if kind == _OVER_MEDIAN:
        return _log2(max(value - peers, 0) + unit) - _log2(unit)
    ratio = _log2(value + unit) - _log2(peers + unit)
    return min(ratio, 0) if kind == _TO_HIGHEST else ratio


@device_function
def _log2(value: int) -> int:
    """The place of the leading bit, then the LOG_BITS bits after it."""
    # A float32 holds exactly that: its exponent, then the top of its mantissa.
    return (np.float32(value).view(np.int32) >> 23 - LOG_BITS) - (127 << LOG_BITS)  # type: ignore[return-value]
