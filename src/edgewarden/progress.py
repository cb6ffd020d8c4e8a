"""Progress bars. The library is silent unless the command line turns them on."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

Item = TypeVar("Item")

_console: Callable[[], "Console"] | None = None  # a function, as Rich takes a while to import

_announced: set[str] = set()  # a log gets each line once, however often the work repeats


@contextmanager
def shown_on(console: Callable[[], "Console"]) -> Iterator[None]:
    global _console
    _console = console
    try:
        yield
    finally:
        _console = None


@cache
def _bars(console: "Console") -> "Progress":
    from rich.progress import Progress

    return Progress(console=console, transient=True, redirect_stdout=False)


def announce(sentence: str) -> None:
    if _console:
        _console().print(sentence, style="dim", soft_wrap=True)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, under a bar on a terminal and after one line anywhere else."""
    if not (_console and _console().is_terminal):
        if _console and description not in _announced:
            _announced.add(description)
            announce(f"{description}...")
        yield from items
        return
    from rich.markup import escape

    bars = _bars(_console())
    task = bars.add_task(
        escape(description), total=len(items) if isinstance(items, Sized) else total
    )
    bars.start()
    try:
        for item in items:
            yield item
            bars.advance(task)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()
