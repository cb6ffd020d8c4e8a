"""What no single packet shows: channels, silence, deafness, and victims in numbers."""

import numpy as np
import polars as pl
import pytest
from uplinks import HOUR, at, between, device, eui, incidents, network, settled, start

from edgewarden.detectors.lorawan.records import conform
from edgewarden.detectors.lorawan.simulation import attacks
from edgewarden.detectors.lorawan.simulation.episodes import Interval

HZ, GATEWAY = pl.col("frequency_hz"), pl.col("gateway")


def two_sites(hours=48):
    second = (device(number, hours, gateway="gw2") for number in range(5))
    return network(*second, hours=hours)


def test_a_blocked_channel_is_one_incident_that_lists_its_users():
    (found,) = incidents(network(others=10).filter(~(between(24, 27) & (HZ == 868_300_000))))
    assert (found.threat, found.scope) == ("jamming", "channel")
    assert found.subject == "868.3 MHz at gateway gw1"
    assert len(found.devices) == 10
    assert at(24) < found.raised < at(25.2) < at(27) < found.end < at(29)


def test_a_device_whose_loss_began_long_before_does_not_keep_a_channels_incident_open():
    kept = ~between(20) | (pl.col("fcnt") % 4 == 0)
    records = network(device(1, period_s=1800.0).filter(kept), others=10)
    (alone,) = (one for one in incidents(records) if one.threat == "jamming")
    hour = (alone.raised - at(0)) / 3600
    blocked = between(hour - 1.5, hour + 1.5) & (HZ == 868_300_000) & (pl.col("device") != eui(1))
    by_scope = {one.scope: one for one in incidents(records.filter(~blocked))}
    assert by_scope["channel"].raised < alone.raised < by_scope["channel"].end < at(hour + 4)
    assert by_scope["device"].subject == eui(1)


def test_a_channel_that_stays_blocked_becomes_normal():
    (found,) = incidents(network(hours=120).filter(~(between(24) & (HZ == 868_300_000))))
    assert "new normal" in found.evidence


def test_a_chatty_device_on_one_channel_leaves_without_starving_it():
    chatty = device(1, period_s=10.0, frequency_hz=868_100_000).filter(between(0, 24))
    assert [found.threat for found in incidents(network(chatty))] == ["silence"]


def test_a_noise_jammer_makes_one_incident_of_many_victims():
    records = network(others=12, link_db=2.0)
    (found,) = incidents(attacks.noise_jammer(records, Interval(at(24), at(27)), "gw1", 13.0))
    assert (found.threat, found.scope, found.severity) == ("jamming", "gateway", "medium")
    assert len(found.devices) == 12


def test_evidence_never_says_minus_zero():
    records = network(others=12, link_db=2.0, rssi_dbm=-90 - 0.2 * between(24))
    verdicts = start().feed(records.with_columns(pl.col("snr_db") - 13 * between(24, 27)))
    assert any("RSSI moved +0 dB" in verdict.evidence for verdict in verdicts)
    assert not any("-0 dB" in verdict.evidence for verdict in verdicts)


@pytest.mark.parametrize("period_s", [60.0, 600.0, 3600.0])
def test_a_regular_device_that_stops_is_missed_in_time(period_s):
    (found,) = incidents(network(device(1, hours=30, period_s=period_s)))
    assert (found.threat, found.subject, found.end) == ("silence", eui(1), None)
    assert found.raised < at(30) + max(10 * period_s, HOUR)


@pytest.mark.parametrize(
    ("loss", "addressed", "severity"),
    [(0.03, False, "medium"), (0.03, True, "medium"), (0.7, False, "medium"), (0.7, True, "low")],
)
def test_a_lasting_silence_wakes_someone_unless_its_link_and_address_explain_it(
    loss, addressed, severity
):
    rows = device(
        1, hours=30, loss=loss, link_db=-4.0, address=pl.lit(eui(1) if addressed else None)
    )
    (found,) = incidents(network(rows, hours=60))
    assert (found.threat, found.severity) == ("silence", severity)


def test_a_fringe_device_that_keeps_coming_back_is_one_low_incident():
    rows = device(1, hours=150, period_s=60.0, loss=0.85, link_db=-10.0)
    away = between(30, 38) | between(50, 70) | between(90, 130)
    (found,) = incidents(network(rows.filter(~away), hours=150))
    assert (found.threat, found.severity) == ("silence", "low")
    assert found.evidence.startswith("It was not heard for 8.")


def test_an_irregular_device_may_stop():
    rows = device(1, loss=0)[:200]
    gaps_s = np.random.default_rng(0).lognormal(5, 1.5, 200)
    assert incidents(network(rows.with_columns(time=at(0) + gaps_s.cumsum()))) == []


def test_devices_that_stop_together_are_one_incident_and_others_are_not():
    together = (device(number, hours=20 + number / 10) for number in range(4))
    group, single = incidents(network(*together, device(9, hours=40)))
    assert (group.scope, group.subject, len(group.devices)) == ("gateway", "gw1", 4)
    assert single.devices == (eui(9),)


def test_a_gateway_outage_explains_its_devices_and_their_gaps():
    (found,) = incidents(two_sites().filter(~(between(24, 30) & (GATEWAY == "gw2"))))
    assert (found.threat, found.subject, len(found.devices)) == ("silence", "gw2", 5)
    assert found.raised < at(24.5) < at(30) < found.end < at(30.1)


def test_a_device_that_does_not_return_with_its_gateway_is_reported():
    lost = (between(24, 30) & (GATEWAY == "gw2")) | (between(24) & (pl.col("device") == eui(1)))
    _, found = incidents(two_sites().filter(~lost))
    assert (found.subject, found.end) == (eui(1), None)


def test_what_a_farther_gateway_loses_in_an_outage_is_no_attack():
    far = device(1, loss=0.8, gateway="gw1", link_db=-4.0, time=pl.col("time") + 0.1)
    records = pl.concat([two_sites(), far]).sort("time")
    (found,) = incidents(records.filter(~(between(24, 40) & (GATEWAY == "gw2"))))
    assert (found.threat, found.subject) == ("silence", "gw2")


def test_a_gateway_that_passes_nothing_intact_is_deaf():
    damaged = between(24, 30) & (GATEWAY == "gw2")
    records = two_sites().with_columns(
        kind=pl.when(damaged).then(pl.lit("bad_crc")).otherwise(pl.col("kind").cast(pl.String)),
        device=pl.when(~damaged).then("device"),
    )
    noise = {"time": np.arange(at(24), at(30), 10.0), "kind": "bad_crc", "gateway": "gw2"}
    noisy = pl.concat([conform(records), conform(pl.DataFrame(noise))], how="diagonal")
    (found,) = incidents(noisy.sort("time"))
    assert (found.threat, found.subject, len(found.devices)) == ("deaf_gateway", "gw2", 5)
    assert at(30) < found.end < at(30.5)


def test_deafness_shows_in_a_gateway_s_own_statistics():
    reports = pl.DataFrame({"time": np.arange(at(0), at(4), 30.0), "kind": "stats", "heard": 4})
    passed = pl.when(between(2)).then(0).otherwise(3)
    (found,) = incidents(conform(reports.with_columns(gateway=pl.lit("gw1"), heard_ok=passed)))
    assert found.threat == "deaf_gateway"


def test_when_everything_stops_it_is_one_incident_about_the_server():
    (found,) = incidents(two_sites().filter(~between(20, 30)))
    assert (found.scope, found.title) == ("network", "Silence at the network server")
    assert found.raised < at(20.5) < at(30) < found.end < at(30.1)


def test_the_end_of_last_month_s_log_is_no_silence():
    later = device(1, gateway="gw2", time=pl.col("time") + 30 * 24 * HOUR)
    assert incidents(network(later)) == []


@pytest.mark.parametrize("wild", [315_532_800.0, 4e9])
def test_a_wild_timestamp_raises_nothing_and_blinds_nobody(wild):
    records = network(device(1, hours=30))
    records = pl.concat([records[:999], records[999].with_columns(time=wild), records[1000:]])
    assert [(found.threat, found.subject) for found in incidents(records)] == [("silence", eui(1))]


@pytest.mark.parametrize("told", [True, False])
def test_our_own_outage_is_never_silence_or_jamming(told):
    records, detector, verdicts = network(), start(), []
    for hour in range(0, 48, 4):  # the feed is down for three hours of every four, from hour 12
        verdicts += detector.feed(records.filter(between(hour, hour + (4 if hour < 12 else 1))))
        if told and hour >= 12:
            detector.outage(at(hour + 1), at(hour + 4))
        verdicts += detector.tick(at(hour + 4))
    assert (verdicts == []) == told


def test_a_device_that_stops_is_still_missed_while_the_feed_flaps():
    records, detector, verdicts = network(device(1, hours=24)), start(), []
    for quarter in np.arange(0, 30, 0.25):
        detector.outage(at(quarter) - 5, at(quarter))
        verdicts += detector.feed(records.filter(between(quarter, quarter + 0.25)))
    assert [found.subject for found in settled(verdicts)] == [eui(1)]


def test_only_a_tick_makes_the_end_a_silence():
    detector = start()
    assert detector.feed(network()) == []
    (found,) = settled(detector.tick(at(48) + 3 * HOUR))
    assert (found.threat, found.subject, len(found.devices)) == ("silence", "gw1", 6)
