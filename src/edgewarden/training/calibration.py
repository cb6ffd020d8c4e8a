"""Setting a detector's threshold for a rate of false alarms, by replaying the user's own logs."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TypeVar

from edgewarden.incidents import Incident

Threshold = TypeVar("Threshold")


def calibrate(
    candidates: Sequence[Threshold],
    false_alarms: Callable[[Threshold], Iterable[Incident]],
    allowed: float,
) -> tuple[Threshold, int]:
    """The first candidate that raises no more than `allowed`, or else the last, and its count.

    Candidates run from the most sensitive to the least. `false_alarms` should be lazy, as
    `IncidentTracker.replay` is, so that a replay can stop once it has raised too many.
    """
    for threshold in candidates[:-1]:
        count = len(list(islice(false_alarms(threshold), max(int(allowed), 0) + 1)))
        if count <= allowed:
            return threshold, count
    return candidates[-1], sum(1 for _ in false_alarms(candidates[-1]))
