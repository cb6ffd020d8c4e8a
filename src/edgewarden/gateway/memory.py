"""Keeps a process that runs for months from holding memory that it no longer uses."""

import ctypes


def trim_heap() -> None:
    """Return freed memory to the system, where the C library is glibc."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
