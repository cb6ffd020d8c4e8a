"""Progress bars. The library is silent unless the command line turns them on."""

from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

Item = TypeVar("Item")

_bars: ContextVar["Progress | None"] = ContextVar("bars", default=None)


@contextmanager
def shown_on(console: "Console") -> Iterator[None]:
    from rich.progress import Progress

    bars = Progress(console=console, transient=True, redirect_stdout=False)
    token = _bars.set(bars)
    try:
        yield
    finally:
        _bars.reset(token)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, under a bar on a terminal and after one line anywhere else."""
    bars = _bars.get()
    if bars is None:
        yield from items
    elif not bars.console.is_terminal:
        bars.console.print(f"{description}...", markup=False)
        yield from items
    else:
        from rich.markup import escape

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
