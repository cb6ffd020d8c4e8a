"""Keeps a process that runs for months from holding memory that it no longer uses."""

import ctypes
import os

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
LARGE_BYTES = 512 * 1024
_C_LIBRARY = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_C_LIBRARY, "gnu_get_libc_version")


def be_frugal() -> None:
    """Call before NumPy and Polars are imported.

    By default each thread keeps a heap as large as its largest batch ever was.
    """
    os.environ["_RJEM_MALLOC_CONF"] = "narenas:1,dirty_decay_ms:0,muzzy_decay_ms:0"  # Polars
    os.environ["NUMPY_MADVISE_HUGEPAGE"] = "0"
    if _IS_GLIBC:
        _C_LIBRARY.mallopt(_M_ARENA_MAX, 1)
        _C_LIBRARY.mallopt(_M_MMAP_THRESHOLD, LARGE_BYTES)


def give_back() -> None:
    if _IS_GLIBC:
        _C_LIBRARY.malloc_trim(0)
