import gzip
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewarden.detectors.sleep.readers import logs
from edgewarden.detectors.sleep.readers.logs import LogReader
from edgewarden.detectors.sleep.records import SCHEMA, STATES
from edgewarden.errors import InputError

TAIL = "(radio 1.-79% / 2.39% tx 0.65% / 1.11% listen 0.95% / 1.27%)"
TICKS = (7_000, 156_840, 1_800, 2_000)


def powertrace(seqno, address="0.18", scale=1, tail=TAIL):
    cpu, lpm, transmit, listen = (round(scale * ticks) for ticks in TICKS)
    totals = " ".join(str((seqno + 1) * n % 2**32) for n in (cpu, lpm, transmit, listen, 0, 900))
    interval = f"{cpu} {lpm} {transmit} {listen} 0 900"
    return f" {640 * (seqno + 1)} P {address} {seqno} {totals} {interval} {tail}".rstrip()


def block(count, total=1_966_080, seconds=60):
    shares = {"CPU": 20_000, "LPM": 46_080, "Deep LPM": total - 66_080, "Radio Tx": 700}
    shares |= {"Radio Rx": 13_000, "Radio total": 13_700}
    lines = [f"--- Period summary #{count} ({seconds} seconds)", f"Total time  : {total:10}"]
    lines += [f"{name:12}: {ticks:10}/{total:10} (1 permil)" for name, ticks in shares.items()]
    return [f"[INFO: Energest  ] {line}" for line in lines]


def read(lines, end="\n"):
    return LogReader().read([end.join(lines).encode()])


@pytest.mark.parametrize(
    ("prefix", "first_s"),
    [
        (lambda s: f"{s * 10**6}:7:", 60),
        (lambda s: f"{s // 60:02}:{s % 60:02}.250\tID:7\t", 60.25),
        (lambda s: f"1:{s // 60:02}:{s % 60:02}.000\tID:7\t", 3_660),
        (lambda s: f"{s}.5\tID:7\t", 60.5),
        (lambda s: f"{s * 1000}\tID:7\t", 60),
        (lambda s: f"{s * 10**6}    ID:7    ", 60),
    ],
)
def test_every_cooja_prefix_gives_the_mote_and_the_time(prefix, first_s):
    records = read([prefix(60 + 5 * n) + powertrace(n) for n in range(4)]).records
    assert records.schema == SCHEMA
    assert records["time"].to_list() == pytest.approx([first_s + 5 * n for n in range(4)])
    assert records.select("device", "period_s", *STATES).unique().rows() == [("7", 5.0, *TICKS)]
    assert records["all_transmit"].to_list() == [1_800, 3_600, 5_400, 7_200]


def test_a_testbed_line_is_dated_and_needs_its_closing_quote():
    line = "[2025-05-28 02:21:27,664] INFO:firefly.5: 5.firefly < "
    line += "b'Energest: 0 10382 481138 812 13230'"
    reading = read([line, line[:-3], line.replace("05-28", "15-28")])
    assert reading.records.row(0)[:8] == (
        1_748_398_887.664,
        "5",
        15.0,
        10382,
        481138,
        812,
        13230,
        None,
    )
    assert reading.garbled.tolist() == [1, 2]


def test_lines_with_no_prefix_are_timed_through_a_missed_line_and_a_reboot():
    records = read([powertrace(seqno, "4.0") for seqno in (0, 1, 3, 0, 1)]).records
    assert records["time"].to_list() == [5, 10, 20, 25, 30]
    assert set(records["device"]) == {"4"}


def test_a_counter_that_wraps_leaves_the_interval_right():
    records = read([powertrace(seqno) for seqno in range(27_382, 27_386)]).records
    assert records["all_lpm"].diff().min() < 0
    assert set(records["lpm"]) == {TICKS[1]}


@pytest.mark.parametrize("tick_hz", [32_768, 65_536, 1_000_000, 250_000])
def test_the_tick_rate_is_found(tick_hz):
    lines = [f"{5_000 * (n + 1)}\tID:1\t{powertrace(n, scale=tick_hz / 32_768)}" for n in range(3)]
    assert read(lines).records["period_s"].to_list() == pytest.approx([5] * 3, rel=1e-3)


def test_the_motes_own_clock_outranks_an_emulators():
    lines = [f"{10_000 * (n + 1)}\tID:1\t{powertrace(n)}" for n in range(3)]
    assert set(read(lines).records["period_s"]) == {5}


def test_interleaved_blocks_are_joined_and_a_broken_one_is_skipped():
    one = [f"60.1\tID:1\t{line}" for line in block(0)]
    two = [f"60.2\tID:2\t{line}" for line in block(0, 6_000_000_000, 6_000)]
    broken = [f"61.0\tID:3\t{line}" for line in block(0) if "Tx" not in line] * 2
    reading = read([line for pair in zip(one, two, strict=True) for line in pair] + broken)
    assert reading.records.select("device", "period_s", *STATES, "idle_listen").rows() == [
        ("1", 60, 20_000, 1_946_080, 700, 13_000, None),
        ("2", 6_000, 20_000, 5_999_980_000, 700, 13_000, None),
    ]
    assert reading.garbled[0] == 16


def test_colour_codes_are_not_numbers():
    coloured = [f"\x1b[0;32m{line[:18]}\x1b[0m{line[18:]}\x1b[0m" for line in block(0)]
    assert read(coloured).records.equals(read(block(0)).records)


def test_other_lines_are_neither_read_nor_counted():
    sniffed = (
        "5:1: 65288 SP 0.18 101 58 39681 15 0 2231 0 0 11 29853 3538 0 0 (proto 58(39681) radio 1%)"
    )
    noise = [f"5:1:app {n:b} P{n:x} (r)".replace("0", "o") for n in range(3_000)]  # many shapes
    reading = read(
        ["\ufeff4:1:" + powertrace(0), sniffed, "", *noise, "9:1:" + powertrace(1)], "\r\n"
    )
    assert (len(reading.records), len(reading.garbled)) == (2, 0)


def test_a_log_whose_lines_all_lack_the_tail_is_read():
    assert len(read([powertrace(n, tail="") for n in range(3)]).records) == 3


GOOD = "5000000:7:" + powertrace(0)


@pytest.mark.parametrize(
    "line",
    [
        GOOD.replace("156840", "156#40"),
        GOOD.replace(" 1800 ", " ", 1),
        GOOD.replace(" 2000 0 900 (", " 99999999999999999999999 0 900 ("),
        GOOD.replace(" 2000 0 900 (", " 2000000 0 900 ("),
        GOOD.replace(" 7000 156840 1800 2000 0 900 (", " 0 0 0 0 0 0 ("),
        GOOD.replace(" 1800 2000 0 900 (", " -1800 2000 0 900 ("),
        GOOD[:13] + GOOD,
        GOOD[12:],
        GOOD.replace("(radio", "(radio" + " " * 2_000),
    ],
)
def test_a_garbled_line_is_counted_and_skipped(line):
    reading = read([GOOD, line, GOOD])
    assert (len(reading.records), reading.garbled.tolist()) == (2, [1])


def test_a_line_cut_anywhere_is_never_read():
    cuts = [GOOD[:end] for end in range(len(GOOD))]
    reading = read([GOOD] * len(cuts) + cuts)
    assert len(reading.records) == len(cuts)
    assert len(reading.garbled) == len(GOOD) - GOOD.index(" P") - 2


@given(st.lists(st.binary(max_size=60) | st.sampled_from(GOOD.encode().split(b" "))))
def test_any_bytes_are_safe(pieces):
    assert LogReader().read([b" ".join(pieces)]).records.schema == SCHEMA


@given(st.sets(st.integers(0, 30)))
def test_any_cut_with_a_restart_gives_the_same_records(cuts):
    lines = [f"{60 * n}.0\tID:{m}\t{line}\n" for n in (1, 2) for line in block(n) for m in (1, 2)]
    edges, reader, frames = sorted({0, len(lines), *cuts}), LogReader(), []
    for first, last in pairwise(edges):
        frames.append(reader.read(["".join(lines[first:last]).encode()]).records)
        saved, reader = reader.save(), LogReader()
        reader.restore(saved)
    assert pl.concat(frames).equals(read(lines, "").records)
    assert len(pl.concat(frames)) == 4


def test_lines_that_arrive_together_get_their_spacing_back():
    text = "".join(powertrace(n) + "\n" for n in range(3)).encode()
    records = LogReader("port").read([text], np.full(3, 100.0)).records
    assert records["time"].to_list() == pytest.approx([100, 105, 110], abs=0.2)
    assert set(records["device"]) == {"port"}


def test_a_log_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(logs, "MOST_POWER_LINES", 2)
    with pytest.raises(InputError, match="the limit"):
        read([GOOD] * 3)


@pytest.mark.parametrize("clock", ["12:{}:56.789 -> ", "9:{}:05", "[2026-03-01 12:{}:56.789] "])
def test_a_terminals_time_of_day_names_no_mote(clock):
    lines = [powertrace(n) for n in range(3)]
    stamped = [clock.format(34 + n) + line for n, line in enumerate(lines)]
    assert read(stamped).records.equals(read(lines).records)


@pytest.mark.parametrize("prefix", ["{} {} ", "{} node-{} "])
def test_contiki_ngs_own_cooja_scripts_name_the_motes(prefix):
    lines = [
        prefix.format(n * 60_000_000, mote) + line
        for n in (1, 2)
        for line in block(n)
        for mote in (1, 2)
    ]
    rows = read(lines).records.select("time", "device").rows()
    assert rows == [(60, "1"), (60, "2"), (120, "1"), (120, "2")]


def test_a_cut_line_that_passes_for_a_stamp_leaves_the_others_their_times():
    lines = [powertrace(0), powertrace(1), "1800 2000 " + powertrace(2), powertrace(3)]
    assert read(lines).records.filter(device="mote")["time"].to_list() == [5, 10, 20]


def test_a_reader_that_0_1_0_saved_within_a_block_goes_on():
    lines = [f"{n * 60_000_000}\tID:4\t{line}" for n in (1, 2, 3) for line in block(n)]
    reader = LogReader()
    reader.restore(gzip.decompress(Path(__file__).with_name("reader_1.npz.gz").read_bytes()))
    records = reader.read(["\n".join(lines[20:]).encode()]).records
    assert records.equals(read(lines).records.tail(1))


def test_iot_labs_prefix_names_the_motes_and_keeps_their_kinds_apart():
    nodes = ("m3-6", "m3-8", "node-a8-6")
    lines = [f"177240960{n}.25;{node};{powertrace(n)[1:]}" for n in (0, 5) for node in nodes]
    rows = read(lines).records.select("time", "device").rows()
    assert rows[:3] == [(1_772_409_600.25, mote) for mote in ("6", "8", "a8-6")]


@pytest.mark.parametrize("apart", [0, 40])
def test_motes_behind_an_unknown_prefix_are_refused(apart):
    lines = [f"<{m}> {powertrace(n + apart * m)}" for n in range(9) for m in (1, 2)]
    log = read(lines)
    assert (len(log.records), len(log.mixed)) == (0, 18)
    assert len(read([f"<1> {powertrace(n)}" for n in range(3)] * 9).records) == 27  # reboots


def counters(mote, udp_rx):
    counts = f"tx=9 ack=7 rx=5 drops=0 ip_rx=5 fwd=3 udp_rx={udp_rx} udp_tx=1 icmp_rx=2"
    return f"ID:{mote} [INFO: Counters  ] {counts} parent=4 joined=1"


def link_stats(mote, tx):
    return f"ID:{mote} [INFO: Link Stats] num packets: tx={tx} ack=2 rx=3 queue_drops=0 to=0001.01"


@given(st.sets(st.integers(0, 60), max_size=4))
def test_packet_counts_go_to_their_report_wherever_the_log_is_cut(cuts):
    lines = []
    for n in (1, 2, 3):
        texts = [link_stats(1, 50), *[link_stats(2, n)] * 2 * (n != 2)]
        texts += [f"ID:{mote} {line}" for mote in (2, 1) for line in block(n)]
        texts.insert(len(texts) if n == 2 else 0, counters(1, n))
        lines += [f"{60 * n}.0 {text}\n" for text in texts]
    reader, frames = LogReader(), []
    for first, last in pairwise(sorted({0, len(lines), *cuts})):
        frames.append(reader.read(["".join(lines[first:last]).encode()], np.zeros(60)).records)
        saved, reader = reader.save(), LogReader()
        reader.restore(saved)
    rows = pl.concat(frames).select("link_tx", "link_rx", "udp_rx", "rpl_parent", "counted_s")
    assert rows[1::2].rows() == [(9, 5, n, 4, None) for n in (1, 2, 3)]
    # How long the first counts of link-stats cover is not known.
    assert rows[::2].rows() == [(None,) * 5, (None,) * 5, (6, 6, None, None, 120)]
