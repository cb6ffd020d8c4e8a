import math
import shutil
from dataclasses import replace

import polars as pl
from lorawan_messages import EUI, START, chirpstack4
from polars.testing import assert_frame_equal
from servers import until
from uplinks import HOUR, at, between, device, eui, network, start

from edgewarden.detectors.display import Measure, Quantity
from edgewarden.gateway.storage.history import History

DEVICES = start().display.history[0]


def read(history, series=DEVICES):
    return history.read("fields", series, [eui(1)], -math.inf).sort("time")


def add(history, detector, records):
    detector.feed(records)
    history.add("fields", detector, records)


def test_an_hour_that_is_saved_in_parts_reads_as_a_whole(tmp_path):
    records, detector = network(device(1, 3), hours=3), start()
    (tmp_path / "whole").mkdir()
    whole, parts = History(tmp_path / "whole"), History(tmp_path)
    add(whole, start(), records)
    for span in (between(0, 1.3), between(1.3, 1.6)):
        add(parts, detector, records.filter(span))
        parts.save()
    parts = History(tmp_path)
    add(parts, detector, records.filter(between(1.6)))
    assert read(whole)["uplinks"].sum() == len(records.filter(device=eui(1)))
    assert_frame_equal(read(parts), read(whole), abs_tol=0.05)


def test_a_month_is_kept_even_if_the_clock_leaps_ahead(tmp_path):
    history, detector = History(tmp_path), start()
    records = device(1, hours=40 * 24, period_s=HOUR, loss=0)
    add(history, detector, records)
    add(history, detector, records.tail(1).with_columns(time=at(90_000), fcnt=5000))
    history.save()
    hours = (read(history)["time"] - at(0)) / HOUR
    assert hours.to_list() == [*range(9 * 24 + 1, 40 * 24), 90_000]


def test_a_measure_that_was_added_later_is_unknown_in_older_hours(tmp_path):
    history = History(tmp_path)
    add(history, start(), device(1, 2, loss=0))
    history.save()
    added = Measure(Quantity("sf", "Spreading factor"), pl.col("frames"), pl.col("sf"))
    rows = read(history, replace(DEVICES, measures=(*DEVICES.measures, added)))
    assert rows.select("uplinks", "sf").rows() == [(12, None), (12, None)]


def test_a_damaged_block_costs_only_its_hour(tmp_path):
    history = History(tmp_path)
    add(history, start(), device(1, 3))
    history.save()
    history.database.write("UPDATE blocks SET block = x'789c00' WHERE time = ?", at(1))
    assert read(history)["time"].to_list() == [at(0), at(2)]


def test_a_restart_or_a_crash_neither_loses_history_nor_counts_it_twice(serve, tmp_path):
    def uplinks(site):
        page = site.http.get(f"/api/devices/{EUI}")
        return page.is_success and sum(page.json()["history"][0]["columns"]["uplinks"])

    def send(site, counts):
        for fcnt in counts:
            site.http.post("/hooks/lorawan?event=up", json=chirpstack4(START + 300 * fcnt, fcnt))
        until(lambda: uplinks(site) == counts.stop, every_s=0.2)

    send(site := serve("lorawan", "webhook"), range(20))
    site.stop()
    send(site := serve("lorawan", "webhook"), range(20, 30))
    with site.service.components.processor.lock:  # the files, as a power cut would leave them
        crashed = shutil.copytree(site.service.folder, tmp_path / "crashed")
    assert uplinks(serve("lorawan", "webhook", site={"state": str(crashed)})) == 30
