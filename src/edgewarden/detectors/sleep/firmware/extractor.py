"""The streaming features as C, so that a mote can judge itself from its own Energest counters.

`extractor.c.j2` is the twin of `features._advance`. It takes every constant from there, and each
export checks that the two give the same bits.
"""

from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep.stream import features
from edgewarden.export.c.feature_extractor import FeatureExtractor, Readings
from edgewarden.models.model import Floats

FASTEST_CLOCK = 2**32 // (features.STEPS_PER_S + 1)  # ticks a second; the period needs that room
FLASH_BYTES = 1750  # a test holds this against real binaries

# Duty cycles of CPU, sending and listening, each with how far it varies in octaves.
_SPELLS = {
    "idle": ((0.01, 0.001, 0.007), 0.3),
    "busy": ((0.05, 0.02, 0.03), 1.0),
    "woken": ((0.08, 0.001, 0.04), 0.5),
    "always on": ((0.02, 0.004, 0.99), 0.1),
    "wild": ((0.01, 0.01, 0.01), 4.0),
}
_PERIODS_S = (5, 60, 0.05, 20, 300, 2000)
_CLOCKS = (32_768, 65_536, 1_000_000, 125)
# Kind, period and readings: a boot, all of it in the self-test; then hours for baselines to creep.
_OPENING = (
    ("idle", 5, 20),
    ("busy", 5, 12),
    ("woken", 5, 12),
    ("always on", 60, 10),
    ("idle", 300, 10),
    ("woken", 300, 400),
)
_READINGS_PER_SPELL = 400


def feature_extractor() -> FeatureExtractor:
    here = Path(__file__)
    constants = {name: value for name, value in vars(features).items() if name.isupper()}
    return FeatureExtractor(
        features=features.FEATURES,
        declarations=here.with_suffix(".h.j2").read_text(),
        definitions=here.with_suffix(".c.j2").read_text(),
        constants=constants | {"FASTEST_CLOCK": FASTEST_CLOCK},
        flash_bytes=FLASH_BYTES,
        sample=sample_readings,
        reference=features_of_readings,
    )


def features_of_readings(readings: Readings) -> tuple[Floats, NDArray[np.bool_]]:
    """The features after each of a mote's readings since boot, and which readings had any."""
    rates = readings[:, -1].astype(np.int64)
    ready = (rates > 0) & (rates <= FASTEST_CLOCK)
    clock = readings[ready, 0] + readings[ready, 1]
    ready[ready] = np.diff(clock, prepend=np.uint32(0)) != 0
    ticks = np.diff(readings[ready, :-1], axis=0, prepend=np.uint32(0)).astype(np.int64).T
    elapsed = (ticks[0] + ticks[1]) % 2**32
    ticks[1] = elapsed - ticks[0]
    steps = (elapsed * features.STEPS_PER_S + rates[ready] // 2) // rates[ready]
    x = np.zeros((len(readings), len(features.FEATURES)), np.float32)
    reports = np.ascontiguousarray(np.vstack([ticks, steps]))
    x[ready] = features.fresh_features(np.zeros(ready.sum(), np.int64), reports)
    return x, ready


def sample_readings() -> Readings:
    """Spells of every kind at every period, with totals that wrap and readings to skip."""
    random, parts = np.random.default_rng(0), []
    every_pair = product(_SPELLS, _PERIODS_S, [_READINGS_PER_SPELL])
    for turn, (kind, period_s, count) in enumerate([*_OPENING, *every_pair]):
        (typical, octaves), rate = _SPELLS[kind], _CLOCKS[turn % len(_CLOCKS)]
        elapsed = np.rint(rate * period_s * random.uniform(0.95, 1.05, (count, 1)))
        duties = np.minimum(typical * 2 ** random.normal(0, octaves, (count, 3)), [1, 1.1, 1.1])
        cpu, transmit, listen = np.rint(elapsed * duties).T
        part = np.column_stack([cpu, elapsed[:, 0] - cpu, transmit, listen, np.full(count, rate)])
        part[3, :-1] *= turn % 3 != 1  # read twice in one tick
        parts.append(part.astype(np.int64))
    readings = np.vstack(parts)
    readings[:, :-1] = readings[:, :-1].cumsum(axis=0)
    readings[[21, 42], -1] = 0, FASTEST_CLOCK + 1
    return readings.astype(np.uint32)
