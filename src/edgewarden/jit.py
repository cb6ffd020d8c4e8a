"""The one way that hot loops are compiled."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from edgewarden.progress import announce

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(rb"^from edgewarden([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class _FirstCompile(event.Listener):
    """Explains the one slow start after an install."""

    told = False

    def on_start(self, _: event.Event) -> None:
        if not self.told:
            self.told = True
            announce("Compiling for this machine. Later runs use the cached result.")

    def on_end(self, _: event.Event) -> None:
        pass


event.register("numba:compile", _FirstCompile())


class _NotCachedError(Exception):
    pass


class _RefuseCompile(event.Listener):
    def on_start(self, _: event.Event) -> None:
        raise _NotCachedError

    def on_end(self, _: event.Event) -> None:
        pass


def is_cached(work: Callable[[], object]) -> bool:
    """Whether `work` runs with no compiling. It is stopped at the first kernel that needs any."""
    with suppress(_NotCachedError), event.install_listener("numba:compile", _RefuseCompile()):
        work()
        return True
    return False


def kernel(function: Function) -> Function:
    """Compile at first use and cache on disk. Threads may run kernels side by side."""
    # Numba names its cache after the function, and watches only the function's own file.
    function.__qualname__ += f"_{_digest(Path(function.__code__.co_filename))}"
    compiled = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):  # nowhere is writable, so each run compiles
        compiled.enable_caching()
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A part of several kernels, compiled into each so that a call counts no references."""
    return cast(Function, numba.njit(inline="always")(function))


def device_function(function: Function) -> Function:
    """A piece of a kernel that Python never calls: it has no wrapper, and LLVM must inline it."""
    bare: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **bare)(function))


@cache
def _digest(module: Path) -> str:
    """Of a module's source and of all that it imports from this package, however indirectly."""
    digests: dict[Path, bytes] = {}
    waiting = [module]
    while waiting:
        if (path := waiting.pop()) not in digests:
            digests[path], imports = _read(path)
            waiting += imports
    return hashlib.sha256(b"".join(digests.values())).hexdigest()[:12]


@cache
def _read(module: Path) -> tuple[bytes, list[Path]]:
    """A module's digest, and the files that it imports from."""
    source, imports = module.read_bytes(), []
    for origin, names in _IMPORT.findall(source):
        place = _PACKAGE.joinpath(*origin.decode().split("."))
        if place.is_dir():
            files = [place / f"{name}.py" for name in re.findall(r"\w+", names.decode())]
            imports += [file if file.exists() else place / "__init__.py" for file in files]
        else:
            imports.append(place.with_suffix(".py"))
    return hashlib.sha256(source).digest(), imports
