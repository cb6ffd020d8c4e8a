"""A progress bar that the training loop moves."""

from collections.abc import Callable

from edgewarden.progress import track


def epoch_bar(title: str, epochs: int) -> Callable[[object], object]:
    bar = track(range(epochs), title)
    next(bar)
    return lambda _: next(bar, None)
