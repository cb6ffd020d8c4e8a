"""Small sets as bits. A set of devices is approximate: their slots wrap round at 64."""

import numpy as np

from edgewarden.jit import device_function


@device_function
def bit(place: int) -> np.uint64:
    return np.uint64(1) << np.uint64(place & 63)


@device_function
def count_bits(bits: np.uint64) -> int:
    """In this form, LLVM makes it one instruction."""
    count = 0
    while bits:
        bits &= bits - np.uint64(1)
        count += 1
    return count
