"""What the paper's models read: ten Powertrace counters, or for the LSTM 32 reports of them.

The counters stay in ticks, as printed, so a model holds only at the report period and the tick
rate that it was trained on.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.sleep.records import INTERVAL_COUNTERS, STATES, TOTAL_COUNTERS
from edgewarden.errors import InputError
from edgewarden.models.model import Floats
from edgewarden.training.fitting import CLASSICAL_ARCHS, NEURAL_ARCHS
from edgewarden.training.windows import newest_features, window_features, window_steps

ARCHS = CLASSICAL_ARCHS + NEURAL_ARCHS
FEATURES = (*TOTAL_COUNTERS, *INTERVAL_COUNTERS)  # the paper's Table 2
WINDOW_STEPS = 32
WINDOW_STRIDE = 4


def owns(features: Sequence[str]) -> bool:
    """Whether a model with these features is one of the paper's."""
    return bool(features) and set(newest_features(features)) <= set(FEATURES)


def features_for(arch: str | None, counters: Sequence[str] | None = None) -> tuple[str, ...]:
    """The columns of a model that reads these counters, or all ten."""
    if unknown := [name for name in counters or () if name not in FEATURES]:
        raise InputError(f"{unknown[0]} is not a counter. Choose from {', '.join(FEATURES)}.")
    return window_features(counters or FEATURES, WINDOW_STEPS if arch == "lstm" else 1)


def training_rows(records: pl.DataFrame, features: Sequence[str]) -> NDArray[np.bool_]:
    """The records to learn from: all, or those that end a mote's every fourth whole window."""
    steps = window_steps(features)
    shift = pl.int_range(pl.len()).over("device") - (steps - 1)
    stride = WINDOW_STRIDE if steps > 1 else 1
    return records.select((shift >= 0) & (shift % stride == 0)).to_series().to_numpy()


class CounterRows:
    """Turns records, in time order, into rows for one of the paper's models.

    A window ends at its record. Until a mote has filled one, its first report stands in for the
    steps that came before.
    """

    def __init__(self, features: Sequence[str]) -> None:
        self._counters, self._steps = newest_features(features), window_steps(features)
        self._recent: dict[str, Floats] = {}  # (steps - 1, counters) for each mote

    def feed(self, records: pl.DataFrame) -> Floats:
        """One row for each record."""
        if absent := [name for name in self._counters if records[name].has_nulls()]:
            raise InputError(
                f"The input has no {absent[0]} counter, which only Powertrace prints.\n"
                f"Use the default model, or train one with --features {','.join(STATES)}."
            )
        values = np.ascontiguousarray(records.select(self._counters).to_numpy(), np.float32)
        if self._steps == 1:
            return values
        windows = np.empty((len(values), self._steps, len(self._counters)), np.float32)
        for device, places in records.with_row_index().group_by("device").agg("index").rows():
            new = values[places]
            before = self._recent.get(device, new[:1].repeat(self._steps - 1, axis=0))
            series = np.concatenate([before, new])
            windows[places] = series[np.arange(len(new))[:, None] + np.arange(self._steps)]
            self._recent[device] = series[len(new) :].copy()
        return windows.reshape(len(values), self._steps * len(self._counters))

    def forget(self, device: str) -> None:
        self._recent.pop(device, None)

    def save(self) -> bytes:
        recent = {device: rows.tolist() for device, rows in self._recent.items()}
        return msgspec.msgpack.encode((self._counters, self._steps, recent))

    def restore(self, state: bytes) -> None:
        """State that was saved under other features is dropped."""
        counters, steps, recent = msgspec.msgpack.decode(state)
        if (tuple(counters), steps) == (self._counters, self._steps):
            self._recent = {device: np.array(rows, np.float32) for device, rows in recent.items()}
