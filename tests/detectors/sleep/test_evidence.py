"""What the other motes make of a score, with given scores in place of the student's."""

import numpy as np
import polars as pl
import pytest

import edgewarden
from edgewarden.detectors.sleep import start
from edgewarden.detectors.sleep.inputs import ModelInputs
from edgewarden.sources import Intake

TICKS = 5 * 32_768
TRANSMIT = {"sink": 0.001, "leaf": 0.004, "other": 0.005, "relay": 0.01}


@pytest.fixture
def listed(monkeypatch):
    def listed(flood_chances, transmit=TRANSMIT):
        """The motes in an incident after 20 minutes in which nobody's duty cycles change."""

        def scores(_, records, rows):
            chance = records["device"].replace_strict(flood_chances, default=0.0).to_numpy()
            return np.column_stack([1 - chance, chance, 0 * chance, 0 * chance]).astype(np.float32)

        monkeypatch.setattr(ModelInputs, "scores", scores)
        rows = [
            (5.0 * turn, mote, 5.0, 4_000, TICKS - 4_000, int(duty * TICKS), 2_000)
            for turn in range(1, 241)
            for mote, duty in transmit.items()
        ]
        names = ["time", "device", "period_s", "cpu", "lpm", "transmit", "listen"]
        detector = start(edgewarden.load("sleep"), Intake())
        verdicts = detector.feed(pl.DataFrame(rows, names, orient="row"))
        return {mote for verdict in verdicts for mote in verdict.devices}

    return listed


def test_a_sink_that_always_looked_flooded_is_only_busy(listed):
    assert listed({"leaf": 0.95}) == {"leaf"}
    assert listed({"sink": 0.95}) == set()


def test_a_mote_alone_is_not_taken_for_a_sink(listed):
    assert listed({"leaf": 0.95}, {"leaf": 0.004}) == {"leaf"}


def test_a_doubtful_flood_is_believed_beside_an_open_incident(listed):
    assert listed({"leaf": 0.5}) == set()
    assert listed({"leaf": 0.5, "other": 0.95}) == {"leaf", "other"}


def test_a_doubtful_flood_is_believed_beside_a_talker_but_not_a_busy_relay(listed):
    assert listed({"leaf": 0.5}, TRANSMIT | {"relay": 0.2}) == {"leaf"}
    assert listed({"leaf": 0.5}, TRANSMIT | {"relay": 0.2, "other": 0.2}) == set()
