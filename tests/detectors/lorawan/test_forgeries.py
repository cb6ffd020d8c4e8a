"""Replays, spoofing and joins: what a server's events and a frame's counter and signal show."""

import numpy as np
import polars as pl
import pytest
from uplinks import HOUR, at, between, device, eui, incidents, network, settled, start

from edgewarden.detectors.lorawan.records import conform

FCNT, TIME, RSSI = pl.col("fcnt"), pl.col("time"), pl.col("rssi_dbm")


def events(kind, count, hours=(24, 24.5), **columns):
    times = np.linspace(at(hours[0]), at(hours[1]), count)
    rows = {"time": times, "kind": kind, "device": eui(1), "label": "normal"} | columns
    return conform(pl.DataFrame(rows))


def requests(count, hours=(24, 24.5), **columns):
    columns = {"dev_nonce": np.arange(count), "gateway": "gw1"} | columns
    return events("join", count, hours, **columns)


def told(*parts):
    return [(one.threat, one.severity) for one in incidents(network(*parts))]


@pytest.mark.parametrize(
    ("kind", "threat", "severity"),
    [
        ("mic_failure", "spoofing", "medium"),
        ("nonce_reuse", "replay", "medium"),
        ("unacknowledged", "frame_loss", "low"),
    ],
)
def test_a_burst_of_the_server_s_errors_is_one_incident_and_two_are_none(kind, threat, severity):
    (found,) = incidents(network(device(1), events(kind, 200)))
    assert (found.threat, found.severity, found.devices) == (threat, severity, (eui(1),))
    assert found.start == at(24) < found.raised < at(24.1) < found.end < at(28)
    assert "200 " in found.evidence
    assert told(device(1), events(kind, 2)) == []


def test_forged_frames_do_not_hide_that_the_device_has_stopped():
    found = told(device(1, hours=24), events("mic_failure", 600, (24, 48)))
    assert found == [("spoofing", "medium"), ("silence", "medium")]


@pytest.mark.parametrize("hours", [(24, 24.5), (24, 24)])
def test_a_repeated_join_request_is_a_replay_and_not_the_device_s_doing(hours):
    assert told(device(1), requests(200, hours, dev_nonce=7)) == [("replay", "medium")]


def test_a_join_request_that_many_gateways_hear_is_one_request():
    copies = (requests(12, (12, 40), gateway=f"gw{number}") for number in range(1, 9))
    assert told(*copies) == []


@pytest.mark.parametrize("behind", [3, 20, 200])
@pytest.mark.parametrize("in_a_row", [1, 6])
def test_old_frames_among_live_ones_are_a_replay_and_no_loss(behind, in_a_row):
    rows = device(1, loss=0)
    live = rows.filter(between(24, 25))
    old = (
        live.with_columns(TIME + 10 * (number + 1), FCNT - behind - in_a_row + number)
        for number in range(in_a_row)
    )
    assert told(rows, *old) == [("replay", "medium")]


def test_frames_that_the_server_refused_as_old_are_a_replay_if_the_counter_goes_on():
    assert told(device(1), events("reset", 20)) == [("replay", "medium")]
    stopped = device(1).filter(~between(24, 30)).with_columns(FCNT - 71 * between(24))
    assert "replay" not in dict(told(stopped, events("reset", 70, (24, 30))))


def test_under_an_address_a_replay_may_be_another_device_so_it_is_low():
    frames = {"time": at(0) + 60 * np.arange(8), "fcnt": [0, 1, 2, 3, 4, 5, 0, 6]}
    rows = conform(pl.DataFrame(frames | dict.fromkeys(("device", "address"), "26011f01")))
    assert [(one.threat, one.severity) for one in incidents(rows)] == [("replay", "low")]


def carried(where, gain_db=70):
    snr = pl.when(where).then(10.5).otherwise("snr_db")
    return device(1, link_db=-5.0, rssi_dbm=RSSI + gain_db * where, snr_db=snr)


def test_frames_that_leap_and_fall_back_are_a_wormhole():
    (found,) = incidents(network(carried(between(24, 26) & (FCNT % 3 == 0))))
    assert (found.threat, found.severity, found.subject) == ("spoofing", "medium", eui(1))
    assert at(24) < found.raised < at(24.3) < found.end < at(33)


def test_a_device_that_is_moved_beside_its_gateway_wakes_nobody():
    (found,) = incidents(network(carried(between(24))))
    assert found.severity == "low"
    assert found.end


def test_a_collision_or_a_nearer_gateway_is_no_leap():
    rows, some = device(1, link_db=-5.0), between(24) & (FCNT % 7 == 0)
    assert told(rows.with_columns(RSSI + 60 * some)) == []
    nearer = rows.filter(some).with_columns(RSSI + 70, snr_db=10.0, gateway=pl.lit("gw2"))
    assert told(rows, nearer) == []


def test_one_device_s_join_storm_needs_no_baseline_and_is_no_flood():
    (found,) = incidents(network(requests(1500, (20, 26))))
    assert (found.threat, found.severity) == ("battery_depletion", "medium")
    assert "1,500 join requests" in found.evidence
    assert found.raised < at(20.5) < at(26) < found.end


def test_joins_at_the_standard_s_pace_are_no_storm():
    assert told(requests(500, (20, 44))) == []


@pytest.mark.parametrize("named", [True, False])
def test_joins_from_unknown_devices_are_one_flood(named):
    senders = pl.Series([f"ff{n:014x}" if named else None for n in range(900)], dtype=pl.String)
    (found,) = incidents(network(requests(900, device=senders)))
    assert (found.threat, found.severity, found.subject) == ("join_flood", "medium", "gw1")
    assert at(24) < found.raised < at(24.1) < at(24.5) < found.end < at(24.8)
    assert "900 joins" in found.evidence


def test_a_fleet_that_is_switched_on_or_always_joins_is_no_flood():
    fleet = [f"ff{number % 100:014x}" for number in range(100 * 48)]
    assert told(events("join", len(fleet), (0, 12), device=fleet, accepted=True)) == []


def test_a_burst_ends_at_the_same_time_through_ticks_and_restarts():
    records = network(device(1), events("mic_failure", 40))
    before, after = start(), start()
    verdicts = before.feed(records.filter(between(0, 24.2)))
    after.restore(before.save())
    for hour in np.arange(24.2, 48, 0.7):
        verdicts += after.tick(at(hour)) + after.feed(records.filter(between(hour, hour + 0.7)))
    assert settled(verdicts) == incidents(records)
    assert settled(verdicts)[0].end == pytest.approx(at(24.5) + HOUR, abs=60)
