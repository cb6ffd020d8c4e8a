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
    "cpu_unusable": _level("cpu_stuck", 1),
    "scanning": _level("scanning_fast", 8_192),
    "scanning_slow": _level("scanning_slow", 2_048),
    "listen": _level("listen_mid", 512),
    "listen_over_least": _level("listen_mid", 32, less="least_listen"),
    "fine_transmit_fast": _level("fine_transmit_fast", 128),
    "fine_transmit": _level("fine_transmit_mid", 64),
    "fine_transmit_baseline": _level("fine_transmit_baseline", 64),
    "fine_transmit_fall": _level("fine_transmit_slow", 32, less="fine_transmit_mid"),
    "unsteady": _level("unsteady_slow", 4_096),
    "fine_heard_rise": _rise("fine_heard_mid", 64),
    "fine_transmit_slow": _level("fine_transmit_slow", 64),
    "unsent": _level("unsent", 4_096),
    "unsent_peak": _level("unsent_peak", 4_096),
    "counters": _level("counters", 1),
    "tx_rate_slow": _level("link_tx_slow", 64),
    "unacked_rate": _level("link_tx_mid", 64, less="link_acked_mid"),
    "ack_rate": _level("link_acked_mid", 32),
    "ack_rate_slow": _level("link_acked_slow", 32),
    "rx_surplus": _level("link_rx_mid", 64, less="link_acked_mid"),
    "forward_rate": _level("ip_forwarded_mid", 64),
    "udp_rx_rate_fast": _level("udp_rx_fast", 128),
    "udp_rx_rate_slow": _level("udp_rx_slow", 128),
    "udp_tx_rate": _level("udp_tx_mid", 128),
    "icmp_rx_rate": _level("icmp_rx_mid", 64),
    "no_parent": _level("no_parent_slow", 8_192),
    "no_parent_baseline": _level("no_parent_baseline", 16_384),
}
# The same kind of quantity, over the motes that have it. A feature takes a quartile or the mean
# of theirs, and gives the logarithm of the mote's ratio to that, of its excess over that, or of
# that itself, which says how the network fares. With no peers it is 0.
_MEAN, _LOW, _MEDIAN, _HIGH, _TOP = range(5)
_RATIO, _EXCESS, _THEIRS = range(3)
_AGAINST_PEERS = {
    "transmit_to_peers": (*_level("transmit_mid", 16), ALL, _MEDIAN, _RATIO),
    "transmit_to_top": (*_level("transmit_mid", 16), ALL, _TOP, _RATIO),
    "transmit_rise_to_peers": (*_rise("transmit_mid", 32), ALL, _MEDIAN, _RATIO),
    "transmit_rise_to_top": (*_rise("transmit_mid", 32), ALL, _TOP, _RATIO),
    "transmit_slow_to_peers": (*_level("fine_transmit_slow", 32), SYNCED, _MEDIAN, _RATIO),
    "listen_over_peers": (*_level("listen_mid", 32), SYNCED, _MEDIAN, _EXCESS),
    "listen_to_top": (*_level("listen_mid", 32), SYNCED, _TOP, _RATIO),
    "fine_heard_to_top": (*_level("fine_heard_mid", 64), SYNCED, _TOP, _RATIO),
    "quiet_cpu_to_peers": (*_level("quiet_cpu_mid", 32), ALL, _MEDIAN, _RATIO),
    "acked_to_peers": (*_level("link_acked_slow", 32), LINK, _MEDIAN, _RATIO),
    "udp_rx_to_peers": (*_level("udp_rx_mid", 128), IP, _MEDIAN, _RATIO),
    "peers_transmit": (*_level("fine_transmit_slow", 32), SYNCED, _LOW, _THEIRS),
    "peers_transmit_rise": (*_rise("fine_transmit_mid", 64), SYNCED, _LOW, _THEIRS),
    "peers_high_rise": (*_rise("fine_transmit_mid", 64), SYNCED, _HIGH, _THEIRS),
    "peers_top_rise": (*_rise("fine_transmit_mid", 64), SYNCED, _TOP, _THEIRS),
    "peers_unsteady": (*_level("unsteady_slow", 4_096), SYNCED, _MEAN, _THEIRS),
    "peers_lost": (*_level("lost", 2_048), ALL, _MEAN, _THEIRS),
    "peers_unsent": (*_level("unsent", 1_024), SYNCED, _MEAN, _THEIRS),
    "peers_unsent_peak": (*_level("unsent_peak", 1_024), SYNCED, _MEAN, _THEIRS),
    "peers_high_unsent": (*_level("unsent_peak", 4_096), SYNCED, _HIGH, _THEIRS),
    "peers_slow_rise": (*_rise("fine_transmit_slow", 64), SYNCED, _MEDIAN, _THEIRS),
    "peers_high_slow_rise": (*_rise("fine_transmit_slow", 64), SYNCED, _HIGH, _THEIRS),
    "slow_rise_to_top": (*_rise("fine_transmit_slow", 64), SYNCED, _TOP, _RATIO),
    "peers_unacked": (*_level("link_tx_slow", 64, less="link_acked_slow"), LINK, _HIGH, _THEIRS),
    "peers_no_parent": (*_level("no_parent_slow", 2_048), IP, _MEAN, _THEIRS),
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
            if survey[k] >= 0 and words[mote, WATCHED + against_peers[k, 3]]:
                value = max(words[mote, against_peers[k, 0]] - words[mote, against_peers[k, 1]], 0)
                unit, quartile, form = against_peers[k, 2], against_peers[k, 4], against_peers[k, 5]
                compared = _compared(value, int(survey[k]), unit, form)
                # The survey is older than the report, which may have passed its top.
                is_capped = quartile == _TOP and form == _RATIO
                features[row, len(own) + 1 + k] = min(compared, 0) if is_capped else compared


@kernel
def _peers_figure(
    words: Words,
    heard_at: NDArray[np.float64],
    now: float,
    definition: NDArray[np.int64],
    ordered: Words,
) -> int:
    word, other, _, subset, quartile, _ = definition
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
    if quartile == _MEAN:
        return int(ordered[:count].sum() // count)
    return int(ordered[(count - 1) * quartile // _TOP])


@device_function
def _compared(value: int, peers: int, unit: int, form: int) -> int:
    if form == _RATIO:
        return _log2(value + unit) - _log2(peers + unit)
    return _log2((max(value - peers, 0) if form == _EXCESS else peers) + unit) - _log2(unit)


@device_function
def _log2(value: int) -> int:
    """The place of the leading bit, then the LOG_BITS bits after it."""
    # A float32 holds exactly that: its exponent, then the top of its mantissa.
    return (np.float32(value).view(np.int32) >> 23 - LOG_BITS) - (127 << LOG_BITS)  # type: ignore[return-value]
