"""What holds for every detector, on its own simulated attacks."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
import pytest

import edgewarden
from edgewarden.detectors import default_model_path, describe, plugin, with_default_model
from edgewarden.incidents import IncidentTracker
from edgewarden.sources import Intake, find_sources

CASES = {
    "lorawan": ("lorawan", "t.parquet", {"devices": 24}),
    "lorawan paper": ("lorawan", "t.parquet", {"devices": 24, "recipe": "paper"}),
    "sleep": ("sleep", "motes.log", {}),
    "drone": ("drone", "sky.mp4", {}),
}


@dataclass
class Case:
    model: edgewarden.Model
    path: object
    records: object

    def start(self):
        return plugin(self.model.detector).start(self.model, Intake())

    def incidents(self, verdicts):
        return IncidentTracker(describe(self.model.detector)).apply(verdicts)


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    detector, name, choices = CASES[request.param]
    path = tmp_path_factory.mktemp("attack") / name
    edgewarden.simulate(detector, path, **choices)
    trained = "recipe" in choices and edgewarden.train(detector, path, strategy="direct")
    model = trained or edgewarden.load(detector)
    records = []
    for recording in plugin(detector).recordings(model, find_sources(path), Intake()):
        records += recording.batches
    whole = pl.concat(records) if detector != "drone" else [one for part in records for one in part]
    return Case(model, path, whole)


@pytest.fixture(scope="module")
def expected(case):
    return case.incidents(case.start().feed(case.records))


def test_it_finds_its_simulated_attack_and_explains_it(expected):
    assert expected
    for change in expected:
        incident = change.incident
        assert incident.start <= incident.raised <= (incident.end or np.inf)
        assert 0 <= incident.score <= 1
        assert any(letter.isdigit() for letter in incident.evidence)
        assert incident.chart or incident.snapshot


@pytest.mark.parametrize("seed", range(2))
def test_any_cut_into_batches_gives_the_same_incidents(case, expected, seed):
    size, detector = len(case.records), case.start()
    cuts = sorted({0, 1, size, *np.random.default_rng(seed).integers(size, size=60).tolist()})
    verdicts = [v for a, b in pairwise(cuts) for v in detector.feed(case.records[a:b])]
    assert case.incidents(verdicts) == expected


def test_a_restart_changes_nothing(case, expected):
    if case.model.detector == "drone":
        cut = len(case.records)  # tracks last seconds, so only the open cases are saved
    else:
        cut = case.records["time"].search_sorted(expected[0].incident.raised, "right")
    before, after = case.start(), case.start()
    verdicts = before.feed(case.records[:cut])
    after.restore(before.save())
    assert after.devices().equals(before.devices())
    assert case.incidents(verdicts + after.feed(case.records[cut:])) == expected


def test_a_refresh_changes_no_state_and_ends_no_incident(case, expected):
    cut, detector = len(case.records) * 2 // 3, case.start()
    verdicts = detector.feed(case.records[:cut])
    state = detector.save()
    assert all(verdict.ongoing for verdict in detector.refresh())
    assert detector.save() == state
    assert case.incidents(verdicts + detector.feed(case.records[cut:])) == expected


def test_an_empty_batch_and_an_unknown_device_are_harmless(case):
    detector = case.start()
    assert detector.feed(case.records[:0]) == detector.tick(1.0) == detector.forget("x", 2.0) == []
    assert {"device", "last_seen", "learning"} <= set(detector.devices().columns)


def test_the_report_shows_every_incident_and_needs_nothing_else(case, tmp_path):
    incidents = edgewarden.detect(case.model, case.path, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert all(f'id="{incident.id}"' in page for incident in incidents)
    assert incidents
    assert "://" not in page


def test_the_default_models_are_small_and_have_cards():
    assert sum(default_model_path(name).stat().st_size for name in with_default_model()) < 8_000_000
    for name in with_default_model():
        origin = edgewarden.load(name).origin
        assert origin.card
        assert origin.test
