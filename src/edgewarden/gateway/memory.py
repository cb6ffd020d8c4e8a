"""Keeps a process that runs for months from holding memory that it no longer uses."""

import ctypes

_M_ARENA_MAX = -8
_C_LIBRARY = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_C_LIBRARY, "gnu_get_libc_version")


def share_one_heap() -> None:
    """Call before any thread starts."""
    if _IS_GLIBC:
        # Otherwise each thread keeps a heap as large as its largest batch ever was.
        _C_LIBRARY.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    if _IS_GLIBC:
        _C_LIBRARY.malloc_trim(0)
