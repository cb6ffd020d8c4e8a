"""Which device ids a feed follows. At the limit new ones are refused, never swapped in."""

import secrets

import numpy as np
import polars as pl
from numpy.typing import NDArray

_SEED = secrets.randbits(63)  # so that nobody can choose an id that passes for another


class Admission:
    """Holds sorted hashes, which take a twelfth of the memory of a set of strings."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._keys = np.empty(0, np.uint64)

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, device: str) -> bool:
        return bool(self._knows(_keys(pl.Series([device])))[0])

    @property
    def is_full(self) -> bool:
        return len(self) >= self._limit

    def reset(self, devices: pl.Series) -> None:
        self._keys = np.unique(_keys(devices))

    def admit(self, records: pl.DataFrame) -> pl.DataFrame:
        """The records of known devices, of new ones while there is room, and of no device."""
        keys, named = _keys(records["device"]), records["device"].is_not_null().to_numpy()
        if not len(unknown := keys[named & ~self._knows(keys)]):
            return records
        new, first_at = np.unique(unknown, return_index=True)
        taken = np.sort(new[np.argsort(first_at)[: max(self._limit - len(self), 0)]])
        self._keys = np.insert(self._keys, np.searchsorted(self._keys, taken), taken)
        return records if len(taken) == len(new) else records.filter(~named | self._knows(keys))

    def _knows(self, keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
        known = self._keys
        return np.asarray(known.searchsorted(keys, "right") > known.searchsorted(keys))


def _keys(devices: pl.Series) -> NDArray[np.uint64]:
    return devices.hash(_SEED).to_numpy()
