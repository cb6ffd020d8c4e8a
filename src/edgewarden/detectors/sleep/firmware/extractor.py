"""The streaming features as C, so that a mote can judge itself from its own Energest counters.

`extractor.c.j2` is the twin of `stream/averages.py`. It takes every constant from there, and each
export checks that the two give the same bits. `contiki.c.j2` is the module that calls it.
"""

from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgewarden.detectors.sleep import records
from edgewarden.detectors.sleep.readers import power_report
from edgewarden.detectors.sleep.stream import averages, features
from edgewarden.detectors.sleep.stream.reports import (
    COUNTS,
    IP_FORWARDED,
    NOT_COUNTED,
    REPORT,
    STEPS_PER_S,
)
from edgewarden.export.c.feature_extractor import FeatureExtractor, Readings
from edgewarden.models.model import Floats

FASTEST_CLOCK = 2**32 // (STEPS_PER_S + 1)  # ticks a second; the period needs that room
FLASH_BYTES = 3270  # a test holds this against real binaries
# A row of readings: the totals of `STATES`, the tick rate, how many counts are given, and those.
_RATE, _GIVEN, _COUNTS = range(len(records.STATES), len(records.STATES) + 3)

# Duty cycles of CPU, sending and listening, each with how far it varies in octaves.
_SPELLS = {
    "idle": ((0.01, 0.001, 0.007), 0.3),
    "busy": ((0.05, 0.02, 0.03), 1.0),
    "woken": ((0.08, 0.001, 0.04), 0.5),
    "always on": ((0.02, 0.004, 0.99), 0.1),
    "scheduled": ((1.0, 0.0003, 0.02), 0.02),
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
    def template(name: str) -> str:
        return Path(__file__).with_name(f"{name}.j2").read_text()

    modules = (records, power_report, averages, features)
    constants = {
        name: value for one in modules for name, value in vars(one).items() if name.isupper()
    }
    return FeatureExtractor(
        features=features.FEATURES,
        always_zero=features.FEATURES[len(features.OWN_FEATURES) :],
        declarations=template("extractor.h"),
        definitions=template("extractor.c"),
        constants=constants | {"FASTEST_CLOCK": FASTEST_CLOCK},
        flash_bytes=FLASH_BYTES,
        sample=sample_readings,
        reference=features_of_readings,
        update=f"(@_count(&state, input + {_COUNTS}, input[{_GIVEN}]), @_update(&state, input))",
        files={
            "{{ name }}_contiki.c": template("contiki.c"),
            "module-macros.h": template("module-macros.h"),
        },
    )


def features_of_readings(readings: Readings) -> tuple[Floats, NDArray[np.bool_]]:
    """The features after each of a mote's readings since boot, and which readings had any."""
    rates = readings[:, _RATE].astype(np.int64)
    ready = (rates > 0) & (rates <= FASTEST_CLOCK)
    clock = readings[ready, 0] + readings[ready, 1]
    ready[ready] = np.diff(clock, prepend=np.uint32(0)) != 0
    taken, rates = readings[ready], rates[ready]
    reports = np.zeros(len(taken), REPORT)
    ticks = np.diff(taken[:, :_RATE], axis=0, prepend=np.uint32(0))
    for name, column in zip(records.STATES, ticks.T, strict=True):
        reports[name] = column
    elapsed = (reports["cpu"] + reports["lpm"]) % 2**32
    reports["lpm"] = elapsed - reports["cpu"]
    reports["period"] = reports["counted"] = (elapsed * STEPS_PER_S + rates // 2) // rates
    needed = np.where(np.arange(COUNTS) < IP_FORWARDED, IP_FORWARDED, COUNTS)
    is_given = taken[:, _GIVEN, None] >= needed
    reports["packets"] = np.where(is_given, taken[:, _COUNTS:].astype(np.int64), NOT_COUNTED)
    x = np.zeros((len(readings), len(features.FEATURES)), np.float32)
    x[ready] = features.fresh_features(reports)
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
        fixed = np.tile([rate, (0, COUNTS, COUNTS, IP_FORWARDED, COUNTS)[turn % 5]], (count, 1))
        counts = random.poisson(period_s * 10 ** random.uniform(-2, 1.5, COUNTS), (count, COUNTS))
        part = np.column_stack([cpu, elapsed[:, 0] - cpu, transmit, listen, fixed, counts])
        part[3, :_RATE] *= turn % 3 != 1  # read twice in one tick
        parts.append(part.astype(np.int64))
    readings = np.vstack(parts)
    readings[:, :_RATE] = readings[:, :_RATE].cumsum(axis=0)
    readings[[21, 42], _RATE] = 0, FASTEST_CLOCK + 1
    return readings.astype(np.uint32)
