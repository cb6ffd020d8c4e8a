"""Keeps a process that runs for months from holding memory that it no longer uses."""

import ctypes
import os

M_MMAP_THRESHOLD, M_ARENA_MAX = -3, -8  # see mallopt(3)
LARGE_BYTES = 512 * 1024

_c_library = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_c_library, "gnu_get_libc_version")


def limit_heaps() -> None:
    """Or each thread keeps a heap as large as its largest batch. Call it before any import."""
    os.environ.setdefault("POLARS_MAX_THREADS", "1")  # live batches are too small to gain from more
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    if _IS_GLIBC:
        _c_library.mallopt(M_ARENA_MAX, 1)
        _c_library.mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)


def trim_heap() -> None:
    """Return freed memory to the system."""
    if _IS_GLIBC:
        _c_library.malloc_trim(0)
