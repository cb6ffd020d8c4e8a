"""A row that holds several time steps: the oldest step's features first, the newest last."""

from collections.abc import Sequence


def window_features(features: Sequence[str], steps: int) -> tuple[str, ...]:
    """Names such as `cpu[t-31]`, ..., `cpu[t-1]`, `cpu`."""
    past = (f"{name}[t-{lag}]" for lag in range(steps - 1, 0, -1) for name in features)
    return (*past, *features)


def newest_features(features: Sequence[str]) -> tuple[str, ...]:
    """The features of one step. For a row that is no window, these are all of them."""
    return tuple(name for name in features if "[t-" not in name)


def window_steps(features: Sequence[str]) -> int:
    newest = newest_features(features)
    steps = len(features) // max(len(newest), 1)
    return steps if tuple(features) == window_features(newest, steps) else 1
