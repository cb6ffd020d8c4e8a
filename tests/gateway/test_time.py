"""A live feed's time, through its pipeline with a real detector. Hours take a second."""

import json
import math
from datetime import UTC, datetime
from functools import cache
from random import Random

import pytest

import edgewarden
from edgewarden.detectors.lorawan.live import UplinkReader
from edgewarden.gateway.config import FeedSettings
from edgewarden.gateway.pipelines.records import RecordPipeline
from edgewarden.gateway.storage.journal import Entry

START, HOUR, WEEK = 1_767_225_600.0, 3600.0, 7 * 86_400.0
END = START + 9 * HOUR
FLOODED, LOST = 7, 8


@cache
def fleet():
    """Time, device and counter of each uplink. From hour 6 one device floods, and one is lost."""
    random, uplinks = Random(1), []
    for device in range(18):
        time, fcnt = START + random.uniform(0, 300), 100
        while time < (START + 6 * HOUR if device == LOST else END):
            uplinks.append((round(time, 3), device, fcnt))
            flooding = device == FLOODED and time > START + 6 * HOUR
            time, fcnt = time + (60 if flooding else 300) + random.uniform(-1, 1), fcnt + 1
    return sorted(uplinks)


def body(time, device, fcnt):
    event = {
        "time": datetime.fromtimestamp(time, UTC).isoformat(),
        "deviceInfo": {"devEui": f"{device:016x}"},
        "fCnt": fcnt,
        "rxInfo": [
            {"gatewayId": f"{device % 3:016x}", "rssi": -80 - fcnt % 3, "snr": 7 + fcnt % 2}
        ],
        "txInfo": {"frequency": 867_100_000 + 200_000 * ((fcnt + device) % 8)},
    }
    return json.dumps(event).encode()


def arrivals(skew=lambda time, device: 0.0):
    return [(time, body(time + skew(time, device), device, fcnt)) for time, device, fcnt in fleet()]


class Site:
    def __init__(self, feeds=("lorawan",)):
        self.feeds, self.incidents = list(feeds), {}
        self.pipeline = self._pipeline()

    def _pipeline(self):
        settings = FeedSettings(name="lorawan", model="lorawan", url="webhook")
        reader = UplinkReader("lorawan", settings.intake())
        pipeline = RecordPipeline(settings, edgewarden.load("lorawan"), reader, redelivers=True)
        pipeline.feeds = self.feeds
        return pipeline

    def restart(self):
        saved, self.pipeline = self.pipeline.save(), self._pipeline()
        self.pipeline.restore(saved)

    def take(self, wall, bodies=(), feed="lorawan", **more):
        entry = Entry(feed, wall, [("", each) for each in bodies], **more)
        self.incidents |= {each.incident.id: each.incident for each in self.pipeline.take(entry)}

    def listen(self, arrivals, start=START, end=END, wall=lambda time: time, step_s=100.0):
        """In real time."""
        self.take(wall(start), resumed=True)
        ticks = {}
        for time, message in arrivals:
            ticks.setdefault(math.ceil((time - start) / step_s), []).append(message)
        for tick in range(1, round((end - start) / step_s) + 1):
            self.take(wall(start + tick * step_s), ticks.get(tick, ()), listened_s=step_s)
        return self

    def replay(self, arrivals, wall=END + 50 * WEEK, size=200):
        """As fast as they can be sent."""
        self.take(wall, resumed=True)
        for at in range(0, len(arrivals), size):
            self.take(wall, [message for _, message in arrivals[at : at + size]], listened_s=0.2)
        self.take(wall, listened_s=2.2)
        return self

    def found(self):
        return sorted((each.threat, each.subject) for each in self.incidents.values())


ATTACKS = [("battery_depletion", f"{FLOODED:016x}"), ("silence", f"{LOST:016x}")]


def of_others(incidents, is_wrong):
    return sorted(
        (each.threat, each.subject, each.devices, each.start, each.raised, each.end, each.severity)
        for each in incidents
        if not all(is_wrong(int(device, 16)) for device in each.devices)
    )


def detected(arrivals, folder):
    (log := folder / "uplinks.ndjson").write_bytes(b"\n".join(message for _, message in arrivals))
    return edgewarden.detect("lorawan", log)


@pytest.mark.parametrize("seed", range(9))
def test_any_one_wrong_clock_leaves_the_incidents_of_other_devices_unchanged(seed, tmp_path):
    random = Random(seed)
    is_wrong = random.choice([lambda device: device % 3 == 0, lambda device: device == 4])
    since, share = START + random.choice([0, 2, 6.5]) * HOUR, random.choice([0.2, 1, 1])
    by_s = random.choice([-1, 1]) * 10 ** random.uniform(1, 9.2)
    skewed = arrivals(
        lambda time, device: by_s * (is_wrong(device) and time > since and random.random() < share)
    )
    expected = of_others(detected(arrivals(), tmp_path), is_wrong)
    assert [each[:2] for each in expected] == ATTACKS
    assert of_others(detected(skewed, tmp_path), is_wrong) == expected
    assert of_others(Site().replay(skewed).incidents.values(), is_wrong) == expected
    if seed % 4 == 0:  # which takes longer
        site = Site().listen(skewed)
        assert of_others(site.incidents.values(), is_wrong) == expected
        assert abs(site.pipeline.now - END) < 120


@pytest.mark.parametrize("wall", [END, END + 50 * WEEK])
def test_one_fast_message_after_a_replay_raises_nothing(wall):
    site = Site().replay(arrivals(), wall)
    site.take(wall + 1, [body(END + 1800, 0, 999)], listened_s=1.0)
    site.take(wall + 20, listened_s=19.0)
    assert site.found() == ATTACKS


def test_every_clock_wrong_for_minutes_costs_nothing():
    site = Site().listen(arrivals(lambda time, _: 1024 * WEEK * (3 < (time - START) / HOUR < 3.1)))
    assert site.found() == ATTACKS
    assert all(each.raised < END for each in site.incidents.values())


def test_a_clock_that_began_with_a_wrong_source_comes_back():
    site = Site().listen(arrivals(lambda time, _: 30 * HOUR * (time < START + HOUR)))
    assert site.found() == ATTACKS
    assert abs(site.pipeline.now - END) < 120


def test_what_was_held_upstream_is_judged_at_its_own_times():
    def arrival(time):
        return START + 7 * HOUR if 5 < (time - START) / HOUR < 7 else time

    site = Site().listen([(arrival(time), message) for time, message in arrivals()])
    of_devices = [each for each in site.incidents.values() if each.scope == "device"]
    assert sorted((each.threat, each.subject) for each in of_devices) == ATTACKS
    ended = [each for each in site.incidents.values() if each.scope != "device"]
    assert ended and all(each.threat == "silence" and each.end >= each.raised for each in ended)
    assert abs(site.pipeline.now - END) < 120


@pytest.mark.parametrize("boot_wall", [60.0, START + 2 * HOUR + 20], ids=["1970", "stale"])
def test_a_power_cut_is_our_own_outage_whatever_the_clock_says_at_boot(boot_wall):
    site, back = Site().listen(arrivals(), end=START + 2 * HOUR), START + 5 * HOUR
    site.restart()
    site.listen(arrivals(), back, wall=lambda t: t if t > back + 600 else boot_wall + t - back)
    assert site.found() == ATTACKS


def test_time_runs_on_while_listening_but_not_while_away():
    site = Site().listen(arrivals(), end=START + 3 * HOUR)
    site.take(START + 5 * HOUR, resumed=True, listened_s=1.0)
    assert site.found() == []
    site.listen([], START + 5 * HOUR, START + 7 * HOUR)
    assert {threat for threat, _ in site.found()} == {"silence"}


def test_a_log_that_starts_again_on_its_own_clock_keeps_its_spacing():
    site = Site().replay(
        arrivals(lambda time, _: -START if time < START + 3 * HOUR else -START - 3 * HOUR)
    )
    assert site.found() == ATTACKS


def test_the_devices_of_a_merged_feed_that_is_down_are_not_silent():
    site = Site(feeds=["lorawan", "second"])
    for tick in range(9 * 12):
        now, is_down = START + 300 * (tick + 1), 36 <= tick < 60
        due = [uplink for uplink in fleet() if now - 300 <= uplink[0] < now]
        for time, device, fcnt in due:
            if not (device % 2 and is_down):
                site.take(time, [body(time, device, fcnt)], site.feeds[device % 2])
        site.take(now, listened_s=300.0)
        site.take(now, feed="second", down=35 <= tick < 59, resumed=tick == 59, listened_s=300.0)
    assert site.found() == ATTACKS
    assert abs(site.pipeline.now - END) < 120


def test_a_repeat_with_no_time_of_its_own_is_no_duplicate_unless_it_is_redelivered():
    error = b'{"devEUI": "70b3d50000000001", "type": "UPLINK_FCNT_RETRANSMISSION", "fCnt": 7}'
    site, uplink = Site(), body(START, 1, 7)
    for second in (0, 0.1, 4, 8):
        site.take(START + second, [error, uplink], listened_s=0.1)
    site.restart()
    site.take(START + 60, [error, uplink], resumed=True, listened_s=0.1)
    assert (site.pipeline.counts["records"], site.pipeline.counts["duplicate"]) == (3 + 1, 2 + 4)
