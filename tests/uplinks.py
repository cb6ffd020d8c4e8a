"""Plain LoRaWAN traffic to build test cases from, and the default model's view of it."""

import numpy as np
import polars as pl

import edgewarden
from edgewarden.detectors import describe
from edgewarden.detectors.lorawan.detector import StreamingDetector
from edgewarden.detectors.lorawan.records import conform
from edgewarden.detectors.lorawan.simulation.fleet import CHANNELS_HZ, START_S
from edgewarden.incidents import IncidentTracker
from edgewarden.sources import Intake

HOUR = 3600.0
MODEL = edgewarden.load("lorawan")


def at(hours):
    return START_S + hours * HOUR


def between(start, end=1e6):
    return pl.col("time").is_between(at(start), at(end), closed="left")


def eui(number):
    return f"70b3d57e{number:08x}"


def device(number, hours=48, period_s=300.0, loss=0.03, gateway="gw1", link_db=8.0, **columns):
    rng = np.random.default_rng(number)
    times = np.arange(rng.uniform(0, period_s), hours * HOUR, period_s) + START_S
    count = len(times)
    frames = pl.DataFrame(
        {
            "time": times,
            "device": eui(number),
            "gateway": gateway,
            "fcnt": np.arange(count) + 1000,
            "frequency_hz": rng.choice(CHANNELS_HZ, count),
            "sf": 9,
            "rssi_dbm": rng.normal(-105 + link_db, 1.5, count).round(),
            "snr_db": rng.normal(link_db, 1.5, count).round(1),
            "label": "normal",
        }
    )
    return conform(frames.filter(rng.random(count) >= loss).with_columns(**columns))


def network(*parts, others=6, hours=48, **choices):
    """The parts, among other devices that nothing happens to."""
    company = [device(100 + number, hours, **choices) for number in range(others)]
    return pl.concat([*parts, *company]).sort("time", maintain_order=True)


def start(model=MODEL, **limits):
    return StreamingDetector(model, Intake(**limits))


def settled(verdicts):
    changes = IncidentTracker(describe("lorawan")).apply(verdicts)
    return list({change.incident.id: change.incident for change in changes}.values())


def incidents(records, model=MODEL):
    return settled(start(model).feed(records))
