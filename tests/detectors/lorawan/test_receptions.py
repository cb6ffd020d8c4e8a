"""A gateway as a whole: jammed, deaf or offline, and the healthy traffic that looks like it."""

import numpy as np
import polars as pl
import pytest
from uplinks import HOUR, at, between, eui, incidents, settled, start

from edgewarden.detectors.lorawan.records import conform
from edgewarden.detectors.lorawan.simulation import attacks
from edgewarden.detectors.lorawan.simulation.episodes import Interval
from edgewarden.detectors.lorawan.simulation.fleet import CHANNELS_HZ

MINUTE = 60.0
FAULT = Interval(at(8), at(9))


def site(devices=50, hours=10, period_s=300.0, first=0, spread=1.0, gateway="gw1", seed=0):
    """Steady devices, 600 frames an hour by default, on links of 1 to 35 dB of margin."""
    rng = np.random.default_rng(seed + first)
    frames = int(hours * HOUR / period_s)
    number, fcnt = np.divmod(np.arange(devices * frames), frames)
    snr_db = np.linspace(-5, 28, devices)[number] + rng.normal(0, 1.5, len(number))
    records = pl.DataFrame(
        {
            "time": at(0) + period_s * (fcnt + spread * rng.random(devices)[number]),
            "device": pl.Series([eui(first + n) for n in range(devices)]).gather(number),
            "gateway": gateway,
            "fcnt": fcnt + 100,
            "frequency_hz": rng.choice(CHANNELS_HZ, len(number)),
            "sf": 9,
            "rssi_dbm": (-115 + 10 * np.log10(1 + 10 ** (snr_db / 10))).round(),
            "snr_db": np.minimum(snr_db, 10).round(1),
            "label": "normal",
        }
    )
    return conform(records.filter(rng.random(len(number)) > 0.03)).sort("time")


def together(*parts):
    return pl.concat(map(conform, parts), how="diagonal").sort("time", maintain_order=True)


def events(kind, times, gateway="gw1", **columns):
    return pl.DataFrame({"time": times, "kind": kind, "gateway": gateway, **columns})


def statistics(gateway="gw1", usual=0, in_fault=0):
    """A report every 30 s, of so many frames on average."""
    times = np.arange(at(0), at(10), 30.0)
    means = np.where((times > FAULT.start) & (times <= FAULT.end), in_fault, usual)
    counts = np.random.default_rng(0).poisson(means)
    return events("stats", times, gateway, heard=counts, heard_ok=counts)


@pytest.mark.parametrize(
    ("fault", "threat"),
    [(attacks.noise_jammer, "jamming"), (attacks.antenna_fault, "deaf_gateway")],
)
def test_a_gateway_that_loses_most_frames_is_found_in_minutes_with_the_cause(fault, threat):
    (found,) = incidents(fault(site(), FAULT, "gw1", 34.0))
    assert (found.threat, found.scope, found.subject) == (threat, "gateway", "gw1")
    assert (found.severity, len(found.devices)) == ("high", 50)
    assert found.raised < FAULT.start + 5 * MINUTE
    assert FAULT.end < found.end < FAULT.end + 10 * MINUTE
    assert "were due in 6" in found.evidence  # minutes: the whole episode


def test_an_open_incident_has_the_figures_of_now():
    detector, records = start(), attacks.noise_jammer(site(), FAULT, "gw1", 34.0)
    detector.feed(records.filter(between(0, 8.5)))
    (verdict,) = detector.refresh()
    assert "rose from -115 to -79 dBm" in verdict.evidence
    assert "due in 30 min" in verdict.evidence
    (gateway,) = detector.gateways().iter_rows(named=True)
    assert gateway["per_hour"] < 0.3 * gateway["usual_per_hour"]
    assert gateway["noise_dbm"] - gateway["usual_noise_dbm"] > 25


@pytest.mark.parametrize(("rise_db", "severity"), [(7.0, "low"), (14.0, "medium")])
def test_noise_that_costs_few_frames_is_raised_by_its_strength(rise_db, severity):
    records = attacks.noise_jammer(site().with_columns(sf=12), FAULT, "gw1", rise_db)
    first, *_ = start().feed(records)
    assert (first.threat, first.scope, first.severity) == ("jamming", "gateway", severity)
    assert first.evidence.startswith("The noise at the gateway rose")


def test_online_but_hearing_nothing_is_told_from_offline_and_no_later():
    records = together(site().filter(~FAULT.inside), site(first=100, gateway="gw2"))
    (offline,), (deaf,) = incidents(records), incidents(together(records, statistics()))
    assert (offline.threat, deaf.threat) == ("silence", "deaf_gateway")
    assert deaf.raised <= offline.raised <= FAULT.start + 5 * MINUTE


def test_a_very_busy_gateway_is_found_too():
    during = Interval(at(2), at(3))
    (found,) = incidents(attacks.antenna_fault(site(1000, 2.2), during, "gw1", 34.0))
    assert (found.threat, found.raised < during.start + 4 * MINUTE) == ("deaf_gateway", True)


def test_a_burst_of_frames_does_not_end_a_drop():
    bursts = site(20, 4, first=5000, spread=0.01)
    weakened = together(bursts, site(10, 4, first=6000)).with_columns(
        pl.col("rssi_dbm") - 20 * between(2)
    )
    (found,) = incidents(together(site(500, 2), weakened))
    assert (found.threat, found.end) == ("deaf_gateway", None)


def switched_off(records, every=5):
    """From the fault on, only one device in so many is left, weak and strong alike."""
    left = pl.col("device").is_in([eui(number) for number in range(0, 200, every)])
    return records.filter(left | between(0, 8))


@pytest.mark.parametrize(("devices", "every"), [(50, 5), (200, 20)])
def test_devices_that_are_switched_off_are_their_own_silence(devices, every):
    (found,) = incidents(switched_off(site(devices, 10, 60.0), every))
    assert (found.threat, found.is_about_devices) == ("silence", True)
    assert len(found.devices) == devices - 10


def test_deafness_is_taken_back_once_slow_devices_have_had_time_to_show_otherwise():
    deaf, silence = incidents(switched_off(site()))
    assert deaf.end < FAULT.start + 20 * MINUTE
    assert "the missing ones have stopped" in deaf.evidence
    assert "antenna" not in deaf.evidence
    assert (silence.threat, len(silence.devices)) == ("silence", 40)


def at_random(records):
    return records.filter(between(0, 8) | (pl.int_range(pl.len()).shuffle(0) % 5 == 0))


DEAFENED = {
    "at random": at_random,
    "to the weak": lambda site: site.filter(between(0, 8) | (pl.col("rssi_dbm") > -93)),
    "to an antenna": lambda site: attacks.antenna_fault(site, Interval(at(8), at(10)), "gw1", 34.0),
    "to a neighbour": lambda site: together(
        switched_off(site), site.with_columns(pl.col("rssi_dbm") - 5, gateway=pl.lit("gw2"))
    ),
}


@pytest.mark.parametrize("period_s", [60.0, 300.0])
@pytest.mark.parametrize("loses", DEAFENED)
def test_a_gateway_that_hears_worse_stays_deaf(loses, period_s):
    (found,) = incidents(DEAFENED[loses](site(period_s=period_s)))
    assert (found.threat, found.subject, found.end) == ("deaf_gateway", "gw1", None)


def test_statistics_show_the_loss_of_other_peoples_frames():
    (found,) = incidents(together(site(2), statistics(usual=6, in_fault=1.2)))
    assert (found.threat, found.raised < FAULT.start + 5 * MINUTE) == ("deaf_gateway", True)
    assert FAULT.end < found.end < FAULT.end + 10 * MINUTE


def test_frames_that_it_counts_but_does_not_pass_on_point_to_its_forwarder():
    detector = start()
    records = together(site().filter(~FAULT.inside), statistics(usual=6, in_fault=6))
    (found,) = settled(detector.feed(records.filter(between(0, 8.5))))
    assert (found.threat, "packet forwarder" in found.evidence) == ("deaf_gateway", True)


def test_small_gateways_that_stop_together_are_the_server_too():
    records = together(*(site(2, first=10 * n, gateway=f"gw{n}") for n in range(5)))
    (found,) = incidents(records.filter(~FAULT.inside))
    assert found.subject == "network server"


def test_frames_that_only_a_neighbour_heard_are_evidence():
    neighbour = site(24, gateway="gw2").with_columns(pl.col("rssi_dbm") + 1, pl.col("snr_db") + 1)
    (found,) = incidents(together(attacks.antenna_fault(site(24), FAULT, "gw1", 34.0), neighbour))
    assert found.raised < FAULT.start + 7 * MINUTE
    assert "that its neighbours heard" in found.evidence


@pytest.mark.parametrize(("offline_s", "expected"), [(1.5, 0), (HOUR, 1)])
def test_the_servers_word_that_a_quiet_gateway_is_offline(offline_s, expected):
    connection = events(["offline", "online"], [at(8), at(8) + offline_s], "gw2")
    long_gone = events("offline", [at(0)], "gw3")
    quiet = site(2, first=100, gateway="gw2").filter(~between(8, 8 + offline_s / HOUR))
    found = [
        i for i in incidents(together(site(), quiet, connection, long_gone)) if i.scope != "device"
    ]
    assert [(one.threat, one.subject) for one in found] == [("silence", "gw2")] * expected
    assert all(one.raised < at(8.1) < one.end for one in found)


def test_statistics_that_pass_a_stopped_server_do_not_make_its_gateways_deaf():
    records = together(site(), site(first=100, gateway="gw2")).filter(~FAULT.inside)
    (found,) = incidents(together(records, statistics(), statistics("gw2")))
    assert (found.threat, found.subject) == ("silence", "network server")
    assert found.raised < FAULT.start + 5 * MINUTE


HEALTHY = {
    "a reboot": lambda: site(200).filter(~between(8, 8.05)),
    "a talkative device leaves": lambda: together(site(10), site(1, 8, 2.0, first=100)),
    "a surge passes": lambda: together(
        site(), site(first=100, period_s=40.0).filter(between(7, 8))
    ),
    "all send on the hour": lambda: together(site(300, 10, HOUR, spread=0.02), statistics()),
    "times to the minute": lambda: site(300).with_columns(pl.col("time") // 60 * 60),
    "SNR sticks at 0": lambda: site().with_columns(pl.col("snr_db") * between(0, 8)),
    "metadata is left out": lambda: site().with_columns(
        pl.when(~FAULT.inside).then(pl.col("gateway", "rssi_dbm", "snr_db"))
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_gateway_raises_nothing(name):
    found = incidents(HEALTHY[name]())
    assert [one.title for one in found if one.threat != "silence" or not one.devices] == []


def test_a_daily_lull_is_learned():
    by_day = site(60, 96, first=100).filter((pl.col("time") - at(0)) % (24 * HOUR) < 10 * HOUR)
    found = incidents(together(site(10, 96), by_day))
    assert all(one.start < at(48) for one in found if one.threat == "deaf_gateway")


def test_a_backlog_is_only_the_gateways_silence():
    held = pl.when(between(6, 9)).then(at(9) + (pl.col("time") - at(6)) / 200).otherwise("time")
    (found,) = incidents(site(20, 14).with_columns(time=held).sort("time", maintain_order=True))
    assert (found.threat, found.subject) == ("silence", "gw1")


@pytest.mark.parametrize(("channels", "blocked"), [(64, 0), (64, 63), (96, 70)])
def test_each_channel_of_a_large_plan_is_judged_apart(channels, blocked):
    records = site(20, 16, 60.0)
    hz = 902_300_000 + 200_000 * np.random.default_rng(0).integers(channels, size=records.height)
    lost = between(12) & (pl.col("frequency_hz") == 902_300_000 + 200_000 * blocked)
    records = records.with_columns(frequency_hz=hz).filter(~lost)
    (found,) = (one for one in incidents(records) if one.scope == "channel")
    assert found.subject.startswith(f"{902.3 + 0.2 * blocked:g} MHz")


def test_ticks_cuts_and_a_restart_change_nothing():
    jammed = attacks.noise_jammer(site(), Interval(at(6), at(7)), "gw1", 34.0)
    records = together(jammed, site(first=100, gateway="gw2")).filter(~FAULT.inside)
    detector, verdicts = start(), []
    for hour in np.arange(0, 10, 0.11):
        verdicts += detector.tick(at(hour)) + detector.feed(
            records.filter(between(hour, hour + 0.11))
        )
        if hour > 5.9:
            state, detector = detector.save(), start()
            detector.restore(state)
    assert len(settled(verdicts)) == 2
    assert settled(verdicts) == incidents(records)


def test_a_clock_that_steps_back_raises_nothing_and_blinds_nothing():
    records, detector = attacks.antenna_fault(site(), FAULT, "gw1", 34.0), start()
    ahead = records.filter(between(0, 5)).with_columns(pl.col("time") + 0.5 * HOUR)
    verdicts = detector.feed(ahead)
    detector.rewind(at(5))
    (found,) = settled(verdicts + detector.feed(records.filter(between(5))))
    assert (found.threat, found.raised < FAULT.start + 5 * MINUTE) == ("deaf_gateway", True)


def test_a_backlog_that_comes_after_idle_ticks_keeps_its_own_pace():
    records, detector = together(site(), site(first=100, gateway="gw2")), start()
    verdicts = detector.feed(records.filter(between(0, 8))) + detector.tick(at(8) + 40 * MINUTE)
    detector.rewind(at(8))
    (found,) = settled(verdicts + detector.feed(records.filter(between(8))))
    assert (found.subject, found.end is not None) == ("network server", True)
