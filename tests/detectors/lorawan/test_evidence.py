"""An incident says only what its numbers support, names its devices, and stays current."""

import numpy as np
import polars as pl
import pytest
from uplinks import at, between, device, eui, incidents, network, settled, start

from edgewarden.detectors.lorawan.simulation import attacks
from edgewarden.detectors.lorawan.simulation.episodes import Interval

FCNT, TIME, RSSI, SNR = (pl.col(name) for name in ("fcnt", "time", "rssi_dbm", "snr_db"))


def jammed(number, start, end, **columns):
    return device(number, **columns).filter(~between(start, end) | (FCNT % 5 == 0))


def test_a_fade_is_a_warning_and_not_jamming():
    weaker = device(
        1, link_db=-2.0, rssi_dbm=RSSI - 10 * between(24), snr_db=SNR - 10 * between(24)
    )
    detector = start()
    assert detector.feed(network(weaker.filter(SNR > -12.0))) == []
    row = detector.devices().row(by_predicate=pl.col("device") == eui(1), named=True)
    assert row["warning"] in ("link has got weaker", "loses most frames")
    assert row["recent_rssi_dbm"] < row["rssi_dbm"] - 6


@pytest.mark.parametrize("far_loss", [0.02, 0.8])
def test_losing_the_near_gateway_is_not_jamming(far_loss):
    near = device(1, rssi_dbm=RSSI + 35).filter(~between(24, 40))
    far = device(1, loss=far_loss, gateway="gw2", link_db=-9.0, time=TIME + 0.1)
    assert "jamming" not in {one.threat for one in incidents(network(near, far))}


def test_severity_grows_with_the_frames_lost():
    found = [incidents(network(jammed(1, 24, end)))[0] for end in (25.4, 27.5, 36)]
    assert [one.severity for one in found] == ["low", "medium", "high"]


@pytest.mark.parametrize(
    ("columns", "kept", "severity"),
    [
        ({"rssi_dbm": RSSI + 40}, FCNT % 2 == 0, "low"),
        ({"rssi_dbm": RSSI + 40}, FCNT % 5 == 0, "medium"),
        ({"rssi_dbm": RSSI + 40, "snr_db": SNR - 14 * (FCNT % 8 == 0)}, FCNT % 2 == 0, "medium"),
        ({}, FCNT % 5 == 0, "low"),
    ],
)
def test_loss_from_the_start_is_medium_only_beside_the_gateway(columns, kept, severity):
    (found,) = incidents(device(1, hours=6, loss=0, **columns).filter(kept))
    assert (found.threat, found.severity) == ("frame_loss", severity)


def test_an_open_incident_follows_the_data_and_an_ended_one_tells_it_all():
    records, detector = network(jammed(1, 24, 34, loss=0)), start()
    verdicts = detector.feed(records.filter(between(0, 30)))
    saved = detector.save()
    (current,) = detector.refresh()
    assert detector.save() == saved
    assert " has lost 54 of 68 frames (79%)" in current.evidence
    assert current.chart.times[-1] > at(29.5)
    (ended,) = settled(verdicts + detector.feed(records.filter(between(30))))
    assert "It lost 96 of 121 frames (79%) in 10.1 h" in ended.evidence


def test_an_incident_has_current_names_tags_and_a_place():
    name = pl.when(between(0, 27)).then(pl.lit("Old")).otherwise(pl.lit("Freezer"))
    told = {"tags": pl.lit("site=North"), "latitude": 51.5, "longitude": -0.14}
    victim = jammed(1, 24, 48, name=name, gateway_name=pl.lit("Roof"), **told)
    detector = start()
    detector.feed(network(victim))
    (found,) = detector.refresh()
    assert found.names == {eui(1): "Freezer", "gw1": "Roof"}
    assert (found.tags, found.gateways) == ({eui(1): ("site=North",)}, ("gw1",))
    assert found.place == "51.5000, -0.1400"


def test_only_what_began_together_is_grouped():
    early, late = device(1, period_s=6 * 3600.0, hours=200), (device(n, hours=221) for n in (2, 3))
    found = incidents(network(early, *late, hours=260))
    assert sorted(one.devices for one in found) == [(eui(1),), (eui(2), eui(3))]


def test_a_rollout_across_gateways_is_one_incident():
    def faster(number):
        rows, begins = device(number, gateway=f"gw{number % 3}"), at(12 + 2 * number)
        return attacks.forced_uplinks(rows, Interval(begins, at(48)), 5, np.random.default_rng(0))

    (found,) = incidents(network(*map(faster, range(12))))
    assert (found.threat, found.severity, len(found.devices)) == ("battery_depletion", "medium", 12)
    assert "rollout" in found.evidence


def test_a_large_group_is_not_sent_again_for_every_victim():
    fleet = (device(number, hours=6, loss=0) for number in range(200, 500))
    verdicts = start().feed(network(*fleet, hours=9))
    found = settled(verdicts)[-1]
    assert (found.threat, len(found.devices)) == ("silence", 300)
    assert len(verdicts) < 75
