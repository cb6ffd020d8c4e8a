"""What the messages after an unexpected time say about it."""

from collections.abc import Sequence
from typing import NamedTuple

# A jump is certain once this many messages have gone on from it for this long, or very many.
CERTAIN_MESSAGES, CERTAIN_S, MAX_MESSAGES = 20, 3600.0, 20_000


class Continuation(NamedTuple):
    """The messages that go on from a time that the clock did not expect."""

    messages: int
    span_s: float
    contradicted: bool = False  # by one that goes on from the clock instead
    certain: bool = False
    caught_up: bool = False  # with the clock: they were only late


def run_ahead(
    times: Sequence[float], first: int, newest: float, tolerance_s: float, offsets: list[float]
) -> Continuation:
    """`times[first]` leaps past `newest`. `offsets` are those of clocks known to be wrong."""
    start = last = times[first]
    messages, rivals, others = 1, 0, 0
    for index in range(first + 1, len(times)):
        time = times[index]
        ignores_leap = time - newest <= last - start + tolerance_s
        if time >= start - tolerance_s:
            messages, others, last = messages + 1, 0, max(last, time)
        elif not time >= newest or _is_known(time - last, offsets, tolerance_s):
            others += 1
        elif ignores_leap or _is_known(start - time, offsets, tolerance_s):
            return Continuation(messages, last - start, contradicted=True)
        else:
            rivals += 1  # after a lull both clocks leap, so the majority decides
        # So many earlier times in a row are another stretch of a file, which proves nothing.
        if max(others, rivals) > CERTAIN_MESSAGES or _is_certain(messages, last - start):
            return Continuation(messages, last - start, rivals >= messages, certain=True)
    return Continuation(messages, last - start, contradicted=rivals >= messages)


def run_behind(times: Sequence[float], first: int, earliest: float) -> Continuation:
    """`times[first]` is before `earliest`. A backlog catches up; a wrong clock is left behind."""
    start = last = times[first]
    messages = 1
    for index in range(first + 1, len(times)):
        if (time := times[index]) >= earliest:
            if time - last < last - start:
                return Continuation(messages, last - start, caught_up=True)
            certain = _is_certain(messages, last - start)
            return Continuation(messages, last - start, not certain, certain)
        messages, last = messages + 1, max(last, time)
        if messages == MAX_MESSAGES:
            break
    return Continuation(messages, last - start, certain=_is_certain(messages, last - start))


def _is_known(offset_s: float, offsets: list[float], tolerance_s: float) -> bool:
    return any(abs(offset_s - known_s) <= tolerance_s for known_s in offsets)


def _is_certain(messages: int, span_s: float) -> bool:
    return messages >= MAX_MESSAGES or (messages >= CERTAIN_MESSAGES and span_s >= CERTAIN_S)
