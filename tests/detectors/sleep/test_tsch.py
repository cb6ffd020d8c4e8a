"""The shipped model on TSCH runs. It trained on them, so these tests measure no accuracy."""

import shutil

import numpy as np
import polars as pl
import pytest

import edgewarden
from edgewarden.detectors.sleep.readers.runs import read_runs
from edgewarden.detectors.sleep.records import PACKET_COUNTERS
from edgewarden.detectors.sleep.simulation.injection import inject
from edgewarden.detectors.sleep.simulation.tsch import is_tsch
from edgewarden.detectors.sleep.stream.reports import reports_of
from edgewarden.sources import Intake, find_sources


def run_in(path):
    return read_runs(find_sources(path), Intake())[0]


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ("t05_flood_routed_orch", [("udp_flood", ("14",), ["1"])]),
        ("t08_flood_boot_min7", [("udp_flood", ("3",), ["8"])]),
        ("t17_noack_boot_min7", [("wormhole", ("7",), [])]),
        ("t42_barrage_orch", [("barrage", ("14", "5"), ["1"])]),
        ("t29_benign_surge_min7", []),
        ("t65_benign_poll_surge_orch", []),
    ],
)
def test_victims_are_named_apart_from_the_attacker(data, run, expected):
    found = edgewarden.detect("sleep", data / "sleep/tsch" / run)
    attacks = [(i.threat, i.devices, i.details["attackers"]) for i in found if i.threat != "drain"]
    assert attacks == expected


def test_a_flood_is_found_from_energy_alone(data):
    records = run_in(data / "sleep/tsch/t02_flood_strong_orch").records.drop(PACKET_COUNTERS)
    (incident,) = edgewarden.detect("sleep", records)
    assert (incident.threat, incident.devices) == ("udp_flood", ("6",))
    assert incident.details["attackers"] == ["2"]


def test_a_log_shows_its_mac_with_no_counters(data):
    names = {"tsch/t37_benign_quiet_min7": True, "cooja/b15_benign_quiet": False}
    names |= {
        "public/energest_tsch.txt.gz": True,
        "public/oneline_firefly_contikimac.log.gz": False,
    }
    for name, expected in names.items():
        records = run_in(data / "sleep" / name).records.drop(PACKET_COUNTERS)
        assert is_tsch(reports_of(records)) == expected, name


def test_an_injected_flood_costs_what_a_recorded_one_does(data):
    def cost_ms(run):
        """The victims' time for each datagram, beyond the same motes' time before the attack."""
        victims = run.records["device"].filter(run.labels == 1).unique().implode()
        own = pl.col("device").is_in(victims) & (pl.col("time") > 400)
        means = [
            run.records.filter(own & pl.lit(pl.Series(run.labels == label))).mean()
            for label in (1, 0)
        ]
        extra = means[0]["transmit", "listen", "udp_rx"] - means[1]["transmit", "listen", "udp_rx"]
        return np.array(extra.row(0)[:2]) / extra["udp_rx"].item() / 1_000

    calm = run_in(data / "sleep/tsch/t28_benign_quiet_orch")
    injected = cost_ms(inject(calm, ["udp_flood"], 0.9, np.random.default_rng(0)))
    assert injected == pytest.approx(
        cost_ms(run_in(data / "sleep/tsch/t05_flood_routed_orch")), rel=0.5
    )


def test_attacks_laid_over_a_tsch_log_keep_its_counters_and_are_found(data, tmp_path):
    shutil.copy(data / "sleep/tsch/t28_benign_quiet_orch/mote.log.gz", tmp_path)
    edgewarden.simulate(
        "sleep", tmp_path / "a.csv", base=tmp_path / "mote.log.gz", recipe="barrage"
    )
    run = run_in(tmp_path / "a.csv")
    (incident,) = edgewarden.detect("sleep", tmp_path / "a.csv")
    assert incident.threat == "barrage"
    assert set(incident.devices) == set(run.records["device"].filter(run.labels > 0))
