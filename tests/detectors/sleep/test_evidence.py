"""From scores to incidents, with given scores in place of the model's."""

import numpy as np
import polars as pl
import pytest

import edgewarden
from edgewarden.detectors.sleep import start
from edgewarden.detectors.sleep.alerts.overview import caveats
from edgewarden.detectors.sleep.description import DESCRIPTION
from edgewarden.detectors.sleep.inputs import ModelInputs
from edgewarden.detectors.sleep.records import PACKET_COUNTERS
from edgewarden.incidents import IncidentTracker
from edgewarden.sources import Intake

TICKS = 10 * 32_768
MOTES = ("sink", "relay", "leaf", "other")
CALM = pl.DataFrame(
    [
        (10.0 * turn, mote, 10.0, 4_000, TICKS - 4_000, 100, 6_600, 0.0)
        for turn in range(1, 361)
        for mote in MOTES
    ],
    ["time", "device", "period_s", "cpu", "lpm", "transmit", "listen", "flood"],
    orient="row",
)


@pytest.fixture(autouse=True)
def given_scores(monkeypatch):
    def scores(_, records, rows):
        chance = records["flood"].to_numpy()
        barrage = records.get_column("barrage", default=0 * records["flood"]).to_numpy()
        columns = [1 - chance - barrage, chance, 0 * chance, barrage]
        return np.column_stack(columns).astype(np.float32)

    monkeypatch.setattr(ModelInputs, "scores", scores)


def during(mote, first_s, last_s=np.inf):
    return (pl.col("device") == mote) & pl.col("time").is_between(first_s, last_s)


def changed(records, when, **values):
    return records.with_columns(
        pl.when(when).then(pl.lit(value)).otherwise(name).alias(name)
        for name, value in values.items()
    )


def fresh():
    return start(edgewarden.load("sleep"), Intake())


def incidents(records):
    detector, tracker = fresh(), IncidentTracker(DESCRIPTION)
    found = {one.incident.id: one.incident for one in tracker.apply(detector.feed(records))}
    return list((found | {one.id: one for one in tracker.refreshed(detector.refresh())}).values())


FLOODED = changed(CALM, during("leaf", 600, 1_800), flood=0.95, transmit=1_000, listen=12_000)


def test_counters_tell_the_attacker_and_the_relay_from_the_victim():
    records = FLOODED.with_columns(pl.lit(1).alias(name) for name in PACKET_COUNTERS)
    for mote, counter in (("leaf", "udp_rx"), ("relay", "ip_forwarded"), ("sink", "udp_tx")):
        records = changed(records, during(mote, 600, 1_800), **{counter: 50})
    (incident,) = incidents(records)
    roles = [incident.details[key] for key in ("victims", "attackers", "relays")]
    assert (incident.devices, roles) == (("leaf",), [["leaf"], ["sink"], ["relay"]])
    assert "It received 300 UDP datagrams a minute" in incident.evidence
    assert "for 20 min" in incident.evidence


@pytest.mark.parametrize(
    ("loaded", "attackers", "relays"),
    [(["other"], ["other"], []), (MOTES[:2], [], ["relay", "sink"])],
)
def test_without_counters_only_a_lone_sender_is_called_the_attacker(loaded, attackers, relays):
    records = FLOODED
    for mote in loaded:
        records = changed(records, during(mote, 600, 1_800), transmit=5_000)
    (incident,) = incidents(records)
    assert (incident.details["attackers"], incident.details["relays"]) == (attackers, relays)


def test_a_mote_that_sends_less_than_the_victim_hears_is_not_its_attacker():
    (incident,) = incidents(changed(FLOODED, during("other", 0), transmit=2_000))
    assert incident.details["attackers"] == incident.details["relays"] == []


def test_a_mote_that_only_overhears_a_flood_is_drained_but_no_victim():
    (incident,) = incidents(changed(FLOODED, during("other", 600, 1_800), flood=0.9, listen=9_500))
    assert (incident.devices, incident.details["victims"]) == (("leaf", "other"), ["leaf"])
    assert "Also drained: mote other." in incident.evidence


def test_a_doubtful_mote_that_far_outsends_the_victim_is_its_attacker():
    records = changed(FLOODED, during("other", 600, 800), flood=0.9)
    (incident,) = incidents(changed(records, during("other", 600, 1_800), transmit=9_000))
    assert (incident.details["victims"], incident.details["attackers"]) == (["leaf"], ["other"])
    assert "Also" not in incident.evidence


def test_the_relay_of_a_barrage_is_not_its_subject_though_it_drains_most():
    records = CALM.with_columns(barrage=0.0)
    for mote, transmit in (("leaf", 4_000), ("relay", 8_000)):
        records = changed(records, during(mote, 600, 1_800), barrage=0.9, transmit=transmit)
    (incident,) = incidents(records)
    assert (incident.subject, incident.details["victims"]) == ("leaf", ["leaf"])


def test_sending_a_flood_does_not_become_a_motes_usual_power():
    def usual_mw(until_s):
        records = changed(FLOODED, during("other", 600), transmit=100_000)
        (detector := fresh()).feed(records.filter(pl.col("time") < until_s))
        return detector.devices().filter(device="other")["usual_mw"].item()

    assert usual_mw(1_000) == pytest.approx(usual_mw(600), rel=0.25)


def test_new_and_worsening_motes_are_shown_with_no_incident():
    hours = pl.concat(CALM.with_columns(pl.col("time") + 3_600 * hour) for hour in range(9))
    detector, records = fresh(), changed(hours, during("relay", 8 * 3_600), transmit=9_000)
    assert detector.feed(records.filter(~during("leaf", 0, 2_000))) == []
    motes = detector.devices()
    warnings = motes.drop_nulls("warning")["device", "warning"].rows()
    assert warnings == [("relay", "draws more power than it used to")]
    assert motes.filter(pl.col("first_seen") > 10)["device"].to_list() == ["leaf"]


def test_an_open_incident_has_the_figures_of_now_and_asking_changes_nothing():
    detector = fresh()
    detector.feed(FLOODED.filter(pl.col("time") <= 1_490))
    saved = detector.save()
    (verdict,) = detector.refresh()
    assert (verdict.time, verdict.chart.times[-1]) == pytest.approx((1_490, 1_480), abs=20)
    assert "for 15 min" in verdict.evidence
    assert detector.save() == saved
    usual_mw = detector.devices().filter(device="leaf")["usual_mw"].item()
    assert f"its usual {usual_mw:.2f}" in verdict.evidence


def test_a_victim_that_goes_quiet_keeps_its_incident_and_hides_no_later_attack():
    records = changed(FLOODED, during("other", 2_400), flood=0.95).filter(~during("leaf", 900))
    first, silence, second = incidents(records)
    assert (first.threat, first.end, silence.threat, silence.end) == (
        "udp_flood",
        None,
        "silence",
        None,
    )
    assert "No more reports have come from mote leaf" in first.evidence
    assert (silence.devices, second.devices) == (("leaf",), ("other",))


def test_a_victim_that_scans_keeps_its_incident_and_raises_no_drain():
    (incident,) = incidents(changed(FLOODED, during("leaf", 900, 1_500), flood=0.0, listen=TICKS))
    assert incident.end > 1_800


def test_motes_that_fall_silent_together_are_one_incident_until_the_last_is_back():
    records = CALM.filter(~during("relay", 600, 2_000), ~during("leaf", 700, 2_400))
    (incident,) = incidents(records)
    assert (incident.threat, incident.devices) == ("silence", ("leaf", "relay"))
    assert (incident.start, incident.raised, incident.end) == (590, 1_190, 2_410)


def test_a_pause_in_the_whole_log_or_in_our_own_feed_is_no_silence():
    assert incidents(CALM.filter(~pl.col("time").is_between(600, 2_000))) == []
    detector = fresh()
    detector.feed(CALM)
    detector.outage(3_600, 5_000)
    assert detector.tick(5_500) == []
    assert [len(verdict.devices) for verdict in detector.tick(5_700)] == [len(MOTES)]


def test_a_clock_that_ran_ahead_hides_no_silence():
    detector = fresh()
    detector.feed(CALM.with_columns(pl.col("time") + 1e6))
    detector.rewind(0.0)
    assert [verdict.devices for verdict in detector.feed(CALM.filter(device="leaf"))] == [
        ("other", "relay", "sink")
    ]


@pytest.mark.parametrize("awake", [{"listen": TICKS - 100}, {"cpu": TICKS, "lpm": 0}])
def test_a_mote_that_stops_sleeping_drains(awake):
    (incident,) = incidents(changed(CALM, during("leaf", 600, 1_800), **awake))
    assert (incident.threat, incident.devices, incident.severity) == ("drain", ("leaf",), "high")
    assert 880 < incident.raised < 950
    assert 1_800 < incident.end < 2_200
    assert "in 20 min" in incident.evidence


def test_a_mote_that_rejoins_once_does_not_drain_but_one_that_keeps_rejoining_does():
    assert incidents(changed(CALM, during("leaf", 600, 720), listen=TICKS)) == []
    again = during("leaf", 600) & (pl.col("time") % 300 < 80)
    assert [one.threat for one in incidents(changed(CALM, again, listen=TICKS))] == ["drain"]


def test_a_radio_that_never_sleeps_is_not_judged_and_that_is_said():
    records = changed(CALM, pl.col("device") == "sink", listen=TICKS, flood=1.0)
    assert incidents(records) == []
    detector = fresh()
    detector.feed(records)
    unjudged = detector.devices().filter("learning")
    assert unjudged["device"].to_list() == ["sink"]
    assert "never sleeps" in unjudged["warning"].item()
    assert "1 mote hardly ever sleeps" in caveats(records)[0]


def test_a_cpu_that_never_reports_sleep_is_left_out_of_the_power():
    detector, records = fresh(), CALM.with_columns(cpu=TICKS, lpm=0)
    assert detector.feed(records) == []
    assert detector.devices()["power_mw"].max() < 1.5
    assert detector.measurements(records)["power_mw"].max() < 1.5
    assert "CPU time is unusable" in caveats(records)[0]


def test_a_motes_own_verdict_speaks_for_its_lost_reports():
    lossy = FLOODED.filter(~during("leaf", 600) | (pl.col("time") % 300 == 0))
    assert incidents(lossy) == []
    own = pl.when(during("leaf", 600, 1_800)).then(pl.lit("udp_flood"))
    assert [one.raised for one in incidents(lossy.with_columns(verdict=own))] == [900]


def test_a_retired_mote_leaves_its_incidents():
    detector = fresh()
    both = changed(FLOODED, during("other", 600), flood=0.95).filter(pl.col("time") < 1_500)
    detector.feed(both.filter(~during("leaf", 800)))
    verdicts = detector.forget("leaf", 1_500)
    assert [(v.threat, v.ongoing) for v in verdicts] == [("udp_flood", True), ("silence", False)]
    assert [verdict.devices for verdict in detector.refresh()] == [("other",)]
