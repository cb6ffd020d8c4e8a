"""One device against its own past: what is an attack, and what only looks like one."""

import numpy as np
import polars as pl
import pytest
from uplinks import HOUR, at, between, device, eui, incidents, network, settled, start

import edgewarden
from edgewarden import Intake
from edgewarden.detectors.lorawan.radio import airtime_s
from edgewarden.detectors.lorawan.records import conform
from edgewarden.detectors.lorawan.simulation import attacks
from edgewarden.detectors.lorawan.simulation.episodes import Interval

FCNT, TIME = pl.col("fcnt"), pl.col("time")
ADDRESS = pl.lit("26011f01")
NEW_ADDRESS = pl.when(between(24)).then(pl.lit("26011f02")).otherwise(ADDRESS)


def one_in_five(start, end):
    return ~between(start, end) | (FCNT % 5 == 0)


def test_a_jump_in_loss_is_one_incident_that_ends():
    (found,) = incidents(network(device(1).filter(one_in_five(24, 28))))
    assert (found.threat, found.scope, found.devices) == ("jamming", "device", (eui(1),))
    assert at(23.5) < found.start < found.raised < at(26) < at(28) < found.end < at(31)
    assert "its usual loss is " in found.evidence
    assert found.chart.baseline < 10 < 70 < max(found.chart.values)


def test_a_jammer_that_pauses_is_one_incident():
    spells = (one_in_five(start, start + 3) for start in (24, 28.5, 33))
    (found,) = incidents(network(device(1, period_s=60.0).filter(*spells)))
    assert found.raised < at(25) < at(36) < found.end < at(39)


def test_detect_says_what_a_log_cannot_show():
    whole, partial = Intake(), Intake()
    edgewarden.detect("lorawan", network(), intake=whole)
    edgewarden.detect("lorawan", network().drop("frequency_hz"), intake=partial)
    assert not whole.notes
    assert partial.notes == ["The log has no frequencies, so it cannot show a jammed channel."]


def test_an_attack_is_not_learned_so_the_next_is_caught_too():
    victim = device(1, hours=96).filter(one_in_five(12, 60), one_in_five(80, 84))
    first, second = incidents(network(victim, hours=96))
    assert first.end > at(60)
    assert at(80) < second.raised < at(82)


@pytest.mark.parametrize("change", ["loss", "rate"])
def test_a_lasting_change_becomes_normal(change):
    rows = device(1, hours=200, period_s=60.0, loss=0)
    if change == "loss":
        rows = rows.filter(one_in_five(24, 200))
    else:
        rows = rows.filter(one_in_five(0, 24)).with_columns(fcnt=pl.int_range(pl.len()))
    (found,) = incidents(network(rows, hours=200))
    assert found.end == pytest.approx(at(24 + 72), abs=HOUR)
    assert "new normal" in found.evidence


@pytest.mark.parametrize(
    ("attack", "said"),
    [
        (lambda *given: attacks.forced_uplinks(*given, 5, np.random.default_rng(0)), "an hour"),
        (lambda *given: attacks.retransmissions(*given, 7), "repeated a frame"),
        (lambda *given: attacks.rejoins(*given, 5), "were joins"),
        (attacks.slow_rate, "slow data rate"),
    ],
)
def test_each_way_to_drain_a_battery_is_told(attack, said):
    (found,) = incidents(network(attack(device(1), Interval(at(24), at(26)))))
    assert (found.threat, found.subject) == ("battery_depletion", eui(1))
    assert at(24) < found.raised < at(26) < found.end
    assert said in found.evidence


@pytest.mark.parametrize(("hours", "wakes"), [(1.5, False), (6, True)])
def test_a_device_that_sends_bursts_wakes_someone_only_for_a_long_one(hours, wakes):
    rows, rng = device(1), np.random.default_rng(0)
    for began, span in ((8, 0.2), (14, 0.3), (20, 0.2), (30, hours)):
        rows = attacks.forced_uplinks(rows, Interval(at(began), at(began + span)), 6, rng)
    found = incidents(network(rows))[-1]
    assert (found.threat, found.severity != "low") == ("battery_depletion", wakes)
    assert found.raised > at(30)


@pytest.mark.parametrize(("fade_db", "severity"), [(0, "medium"), (8, "low")])
def test_a_short_silence_after_a_fade_wakes_nobody(fade_db, severity):
    faded = pl.col("snr_db", "rssi_dbm") - fade_db * between(23, 24)
    rows = device(1, link_db=0.0).with_columns(faded).filter(~between(24, 25))
    (found,) = incidents(network(rows))
    assert (found.threat, found.severity) == ("silence", severity)
    assert found.end < at(25.5)


def test_a_battery_that_falls_with_no_uplinks_to_show_for_it():
    rows = device(1, battery_percent=pl.lit(90.0))
    (found,) = incidents(network(attacks.hidden_drain(rows, Interval(at(24), at(36)), 60)))
    assert (found.threat, found.chart.quantity) == ("battery_depletion", "Battery (%)")


def restarted(hour):
    return pl.when(between(hour)).then(FCNT - FCNT.filter(between(hour)).first()).otherwise(FCNT)


def twice(rows, later_s, **columns):
    return pl.concat([rows, rows.filter(between(24)).with_columns(TIME + later_s, **columns)])


def test_a_gateways_frames_beside_the_servers_uplinks_change_nothing():
    uplinks = network(device(1).filter(one_in_five(24, 28)))
    uplinks = uplinks.with_columns(address=pl.col("device").str.tail(8))
    frames = uplinks.with_columns(TIME - 0.2, device="address")
    both = pl.concat([uplinks, frames]).sort("time")
    (alone,), (found,) = incidents(uplinks), incidents(both)
    assert (found.devices, found.raised, found.evidence) == (
        alone.devices,
        alone.raised,
        alone.evidence,
    )
    detector = start()
    detector.feed(both)
    assert set(detector.devices()["device"]) == set(uplinks["device"])
    assert detector.device_count == uplinks["device"].n_unique()


COLD = (-(((TIME - at(30)) / (3 * HOUR)) ** 2)).exp()
DELAYS_S = (FCNT.hash() % 10 < 3) * (10 + FCNT.hash(1) % 290)
BENIGN = {
    "16-bit wrap": lambda: device(1, fcnt=(FCNT + 64_300) % 2**16),
    "32-bit counter": lambda: device(1, fcnt=FCNT + 64_300),
    "rejoin": lambda: device(1, fcnt=restarted(24)),
    "reboot under an address": lambda: device(
        1, device=ADDRESS, address=ADDRESS, fcnt=restarted(24)
    ),
    "rejoin to a new address": lambda: device(
        1,
        device=NEW_ADDRESS,
        address=NEW_ADDRESS,
        fcnt=restarted(24),
    ),
    "shared address": lambda: pl.concat(
        [
            device(1, device=ADDRESS, address=ADDRESS),
            device(2, device=ADDRESS, address=ADDRESS, fcnt=FCNT + 30),
        ]
    ),
    "a chatty newcomer to an address": lambda: pl.concat(
        [
            device(1, device=ADDRESS, address=ADDRESS),
            device(2, period_s=30.0, device=ADDRESS, address=ADDRESS).filter(between(24)),
        ]
    ),
    "second gateway": lambda: twice(device(1), 1.2, gateway=pl.lit("gw2")),
    "gateway with a slow clock": lambda: twice(device(1), 700, gateway=pl.lit("gw2")),
    "log that overlaps itself": lambda: twice(device(1), 0),
    "three transmissions a frame": lambda: attacks.retransmissions(
        device(1), Interval(at(24), at(48)), 2
    ),
    "cold night, in volts": lambda: device(1, battery_v=(3.4 - 0.4 * COLD).round(2)),
    "cold night, in percent": lambda: device(1, battery_percent=(80 - 12 * COLD).round()),
    "poor link": lambda: device(1, loss=0.9, link_db=-11.0),
    "weather on a frail link": lambda: device(1, link_db=-10.0).filter(one_in_five(24, 30)),
    "counter that stays 0": lambda: device(1, fcnt=0),
    "MAC answers withheld": lambda: device(1, fcnt=FCNT + (FCNT - 1288).clip(0)),
    "late frames": lambda: device(1, period_s=60.0, time=TIME + DELAYS_S * between(24)),
    "times that run ahead": lambda: device(1, time=TIME + 1810 * (FCNT % 10 == 0)),
    "SNR stuck at 0": lambda: device(1, snr_db=pl.col("snr_db") * ~between(24)),
    "SNR absent": lambda: device(1, snr_db=pl.when(~between(24)).then("snr_db")),
    "slower on a weaker link": lambda: device(
        1, link_db=-3.0, sf=9 + 3 * between(24), snr_db=pl.col("snr_db") - 8 * between(24)
    ),
    "no counter": lambda: device(1, fcnt=None),
    "no signal": lambda: device(1, rssi_dbm=None, snr_db=None, frequency_hz=None, sf=None),
    "wild values": lambda: device(
        1, rssi_dbm=90.0, snr_db=float("inf"), sf=99, size_bytes=-4, frequency_hz=-1, fcnt=2**62
    ),
}


@pytest.mark.parametrize("name", BENIGN)
def test_what_is_ordinary_raises_nothing(name):
    assert incidents(network(BENIGN[name]())) == []


def test_a_name_as_long_as_an_address_is_not_taken_for_one():
    name = pl.when(between(24)).then(pl.lit("pump-002")).otherwise(pl.lit("pump-001"))
    (found,) = incidents(network(device(1, device=name, fcnt=restarted(24))))
    assert (found.threat, found.subject) == ("silence", "pump-001")


def test_a_device_has_the_last_name_that_was_read():
    name = pl.when(between(10, 20)).then(pl.lit("Old")).when(between(20, 30)).then(pl.lit("New"))
    detector = start()
    detector.feed(device(1, name=name))
    assert detector.devices()["name"].to_list() == ["New"]


@pytest.mark.parametrize("joins", [False, True])
def test_a_device_whose_counter_never_advances_is_judged_on_its_rate(joins):
    def sent(rows):
        before = rows.with_columns(TIME - 6, kind=pl.lit("join", rows["kind"].dtype), fcnt=None)
        return pl.concat([rows.with_columns(FCNT * 0), *[before] * joins], how="vertical_relaxed")

    faster = attacks.forced_uplinks(
        device(1), Interval(at(24), at(30)), 8, np.random.default_rng(0)
    )
    found = incidents(network(sent(faster), sent(device(4, hours=20))))
    assert [(one.threat, one.subject) for one in found] == [
        ("silence", eui(4)),
        ("battery_depletion", eui(1)),
    ]


def test_a_log_with_no_counters_says_that_loss_is_not_judged():
    intake = Intake()
    edgewarden.detect("lorawan", network().drop("fcnt", "label"), intake=intake)
    assert any("loss is not judged" in note for note in intake.notes)


def test_frames_lost_just_after_a_join_are_not_jamming():
    rows = device(1, fcnt=restarted(24)).filter((FCNT > 40) | (FCNT % 5 == 0))
    join = conform(pl.DataFrame({"time": [at(24)], "kind": "join", "device": eui(1)}))
    assert incidents(network(rows, join.with_columns(label=pl.lit("normal")))) == []


DAYS = (TIME - at(0)) / (24 * HOUR)


@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"battery_percent": (20 - 2 * DAYS).round()}, "it has 4 days left"),
        ({"battery_v": (3.3 - 0.15 * DAYS).round(2)}, "down from 3.30 V"),
        ({"battery_v": 2.1}, "at 2.10 V"),
        ({"battery_low": between(24) & (FCNT % 3 == 0)}, "flagged its battery as low for 5 days"),
    ],
)
def test_a_low_battery_is_one_low_incident(columns, said):
    detector = start()
    verdicts = detector.feed(device(1, hours=144, **columns))
    (found,) = (one for one in settled(verdicts) if one.threat == "low_battery")
    assert (found.severity, found.end) == ("low", None)
    assert any(said in one.evidence for one in detector.refresh())
    assert detector.devices()["warning"].item().endswith(" low")


def test_a_new_battery_ends_the_incident():
    (found,) = incidents(device(1, battery_percent=4 + 95 * between(24)))
    assert at(24) < found.end < at(24.5)


def test_one_hole_is_a_silence_and_not_jamming():
    (found,) = incidents(network(device(1).filter(~between(24, 30))))
    assert found.threat == "silence"


def test_heavy_loss_from_the_start_is_frame_loss_until_it_heals():
    rows = device(1, hours=96, loss=0).filter(~between(0, 6) | (FCNT % 2 == 0))
    (found,) = incidents(network(rows, hours=96))
    assert (found.threat, found.severity) == ("frame_loss", "low")
    assert found.raised < at(4) < at(6) < found.end


def test_a_log_with_no_times_is_judged_on_loss_alone():
    records = network(device(1).filter(one_in_five(24, 28)), device(2).filter(between(0, 9)))
    found = incidents(conform(records.drop("time")))
    assert [(one.threat, one.subject) for one in found] == [("jamming", eui(1))]


def test_the_overview_shows_what_needs_a_visit():
    days = (TIME - at(0)) / (24 * HOUR)
    ageing = device(1, hours=144, battery_percent=(60 - 2 * days).round())
    stray = pl.when(FCNT == 2700).then(10.875).otherwise(3.3)
    looping = attacks.rejoins(device(2, hours=144, battery_v=stray), Interval(at(143), at(144)), 1)
    newcomer = device(4, hours=144).filter(between(143.5))
    detector = start()
    detector.feed(network(ageing, looping, device(3, 144, loss=0.7), newcomer, hours=144))
    devices = detector.devices().rows_by_key("device", named=True, unique=True)
    assert devices[eui(3)]["loss_percent"] == pytest.approx(70, abs=5)
    assert devices[eui(1)]["battery_percent"] == pytest.approx(48, abs=1)
    assert [id for id, row in devices.items() if row["learning"]] == [eui(4)]
    assert detector.gateways()["gateway"].to_list() == ["gw1"]


@pytest.mark.parametrize(("sf", "size", "seconds"), [(7, 23, 0.0617), (12, 23, 1.4828)])
def test_airtime_is_that_of_the_data_sheet(sf, size, seconds):
    assert airtime_s(sf, size) == pytest.approx(seconds, abs=1e-4)
