import gzip
import io
import json
import random
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lorawan_messages import (
    START,
    b64,
    chirpstack3,
    chirpstack4,
    chirpstack4_event,
    iso,
    join_request,
    lines,
    read,
    semtech,
    things_stack,
)

from edgewarden.detectors.lorawan.readers import json_logs, sorting
from edgewarden.errors import InputError
from edgewarden.sources import Intake
from edgewarden.tables import containers, faults, json_records

DAY = 86_400
MESSAGES = [things_stack(START + 60 * n, n, decoded_payload={"a": '}{"\\'}) for n in range(5)]


@pytest.fixture
def write(tmp_path):
    def write(text, name="log"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def table(times, device="a"):
    rows = (f"{time},{device},{fcnt}\n" for fcnt, time in enumerate(times))
    return "time,device,fcnt\n" + "".join(rows)


@pytest.mark.parametrize("block_bytes", [50, 1 << 18])
@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + lines(MESSAGES).replace("\n", "\r\n\r\n"),
        lines(MESSAGES).rstrip(),
        gzip.compress(lines(MESSAGES).encode()),
        json.dumps(MESSAGES),
        json.dumps(MESSAGES[::-1], indent=2),
        "".join(json.dumps(message, indent=1) for message in MESSAGES),
        "".join(f"v3/app/devices/well/up {json.dumps(message)}\n" for message in MESSAGES),
        lines(MESSAGES).replace("\n", "\r"),
        json.dumps({"events": MESSAGES}),
        json.dumps({"paging": {"next": "}"}, "result": MESSAGES, "totalCount": 5}, indent=2),
        json.dumps({"data": {"uplinks": MESSAGES}}),
        lines([{"result": MESSAGES[:2]}, {"result": MESSAGES[2:]}]),
    ],
    ids=range(12),
)
def test_json_in_any_layout_reads_as_lines_do(write, monkeypatch, text, block_bytes):
    monkeypatch.setattr(json_records, "BLOCK_BYTES", block_bytes)
    intake = Intake()
    assert read(write(text), intake).equals(read(write(lines(MESSAGES))))
    assert not intake.skipped


def test_a_wrapper_may_be_longer_than_any_line(write):
    events = [chirpstack4(START + n, n) for n in range(4000)]
    assert read(write(json.dumps({"result": events})))["fcnt"].to_list() == list(range(4000))


def test_standard_input(write, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(lines(MESSAGES).encode())))
    assert read("-").equals(read(write(lines(MESSAGES))))


def test_malformed_lines_are_counted_with_their_places(write):
    text = lines(MESSAGES).splitlines()
    text[0], text[3] = text[0][40:], text[3][:40]
    path, intake = write("\n".join([*text, "", '{"hello": 1}'])), Intake()
    assert read(path, intake)["fcnt"].to_list() == [1, 2, 4]
    assert intake.places["not valid JSON"] == [f"{path} line 1", f"{path} line 4"]
    assert intake.skipped.total() == 3


def test_an_array_that_is_cut_off_keeps_its_whole_messages(write):
    text, intake = json.dumps(MESSAGES, indent=2), Intake()
    assert read(write(text[:-30]), intake).height == 4
    line = text[: text.rindex("\n  {")].count("\n") + 2
    assert intake.places["not valid JSON"][0].endswith(f"line {line}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines([chirpstack4_event(margin=1)] * 2), "no usable uplink.*Found status events: 2"),
        ('{"temperature": 3}\n', r"no usable uplink.*not from a known.*line 1\)"),
        ("time,devaddr,crc\n1,26011f01,-1\n", "receptions that failed CRC: 1"),
        ("time,device\nsoon,a\n", r"no readable time: 1 \(first at .* line 2"),
        ("time,rssi,mote\n1,-80,a\n", "no device column.\nFound: time, rssi, mote"),
        ('{"time": 1, "rssi": -80, "mote": "a"}', "no device column.\nFound: time, rssi, mote"),
        ("[]", "no usable uplink"),
        (json.dumps(chirpstack3(), indent=1)[:-1] + ",}", "no usable uplink.*not valid JSON"),
        ('[{"a": "' + "a" * (2 << 20), "has a line of over 1 MB"),
    ],
    ids=range(9),
)
def test_a_file_with_no_usable_uplink_says_what_was_found(write, text, message):
    with pytest.raises(InputError, match=message):
        read(write(text))


def test_a_log_of_join_requests_alone_is_read(write):
    requests = [semtech(START + n, data=b64(join_request(n))) for n in range(3)]
    assert read(write(lines(requests)))["dev_nonce"].to_list() == [0, 1, 2]


def test_a_folder_may_hold_other_files_but_a_named_file_must_be_a_log(write, tmp_path):
    log = write(lines(MESSAGES))
    strays = [
        write("file,frames\nlog,5\n", "index.csv"),
        write("dev_eui,name\n70b3d57e,well\n", "devices.csv"),
        write(b"\x89PNG\0", "map.png"),
        write('{"site": 1}', "site.json"),
    ]
    intake = Intake()
    assert read(tmp_path, intake).equals(read(log))
    assert intake.skipped.total() == len(strays)
    for stray in strays:
        with pytest.raises(InputError, match=stray.name):
            read([log, stray])


def test_a_list_of_devices_in_a_folder_is_not_taken_for_uplinks(write, tmp_path):
    write("dev_eui,created_at\na,2023-11-14 10:00\nb,2023-11-14 11:00\n", "devices.csv")
    assert read(write(lines(MESSAGES))).equals(read(tmp_path))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(("start", "between", "end"), [("", "", ""), ("[", ",", "]")])
@given(st.integers(0, 4), st.integers(30, 300))
def test_a_cut_message_costs_only_itself(write, indent, start, between, end, which, length):
    texts = [json.dumps(chirpstack4(START + n, n), indent=indent) for n in range(5)]
    texts[which] = texts[which][:length]
    intake = Intake()
    found = read(write(start + between.join(texts) + end), intake)
    assert found["fcnt"].to_list() == [n for n in range(5) if n != which]
    assert intake.skipped == {"not valid JSON": 1}


def test_a_log_that_is_nearly_all_faults_is_refused_early(write, monkeypatch):
    monkeypatch.setattr(faults, "MAX_FAULTS", 50)
    with pytest.raises(InputError, match="line 556: 551 records so far are unusable, and 5 usable"):
        read(write(lines(MESSAGES) + "{}\n" * 5000))


def test_the_names_of_files_say_nothing_of_time(write, tmp_path, monkeypatch):
    monkeypatch.setattr(json_logs, "BATCH_MESSAGES", 120)
    times, intake = [START + 600 * n for n in range(300)], Intake()
    for fcnt, time in enumerate(times):
        write(json.dumps(chirpstack4(time, fcnt)), f"{fcnt}.json")
    assert read(tmp_path, intake)["time"].to_list() == times
    assert intake.account() == []


def test_whatever_a_folder_holds_is_read_or_counted(write, tmp_path):
    for folder in ("logs", "disk"):
        (tmp_path / folder).mkdir()
    write(lines(MESSAGES[:2]), "logs/1")
    write(lines(MESSAGES[2:]), "disk/2")
    write(lines(MESSAGES), "logs/.3")
    for link, target in {"more": "../disk", "loop": ".", "gone": "../unmounted"}.items():
        (tmp_path / "logs" / link).symlink_to(target)
    intake = Intake()
    assert read(tmp_path / "logs", intake).height == len(MESSAGES)
    assert intake.skipped == {"hidden files and folders": 1, "broken links and special files": 1}


@pytest.mark.parametrize("written", [lambda t: f"{t * 1000:.5E}", lambda t: iso(t)[:13] + ":00"])
def test_times_too_coarse_to_tell_uplinks_apart_give_only_the_order(write, written):
    intake = Intake()
    found = read(write(table([written(START + 600 * n) for n in range(99)])), intake)
    assert found.select("time", "fcnt").rows() == [(None, n) for n in range(99)]
    assert "too coarse" in intake.notes[0]


@pytest.mark.parametrize("in_local_order", [False, True])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("Europe/Berlin", "2026-03-29T01:00Z"),
        ("Europe/Lisbon", "2026-10-25T01:00Z"),
        ("America/Denver", "2025-11-02T08:00Z"),
        ("Australia/Sydney", "2026-10-03T16:00Z"),
    ],
)
def test_local_times_stay_continuous_when_the_clocks_change(write, zone, change, in_local_order):
    times = [datetime.fromisoformat(change).timestamp() + 421 * n for n in range(-200, 200)]

    def steps(zone):
        header, *rows = table(
            f"{datetime.fromtimestamp(time, ZoneInfo(zone)):%Y-%m-%d %H:%M:%S}" for time in times
        ).splitlines(keepends=True)
        intake = Intake()
        found = read(write(header + "".join(sorted(rows) if in_local_order else rows)), intake)
        assert found["fcnt"].to_list() == list(range(400))
        return set(found["time"].diff().drop_nulls()), len(intake.notes)

    assert steps(zone) == ({421}, 1)
    assert steps("UTC") == ({421}, 0)


def test_daily_files_settle_their_dates_together(write, tmp_path):
    for day in (1, 2, 3):
        write(table([f"0{day}/07/2020 00:00"]), f"{day}.csv")
    assert read(tmp_path)["time"].to_list() == [1593561600 + n * DAY for n in range(3)]


@given(
    st.lists(st.lists(st.integers(0, 40), min_size=1, max_size=30), min_size=1, max_size=3),
    st.integers(60, 400),
    st.integers(1, 2000),
)
def test_any_order_and_any_cut_give_one_stable_time_order(
    write, monkeypatch, files, block_bytes, held_bytes
):
    monkeypatch.setattr(containers, "BLOCK_BYTES", block_bytes)
    for name, value in {"HELD_BYTES": held_bytes, "BATCH_ROWS": 7, "PAGE_ROWS": 3}.items():
        monkeypatch.setattr(sorting, name, value)
    monkeypatch.setattr(sorting, "HOUR_S", 2)
    paths = [write(table([START + t for t in times], n), f"{n}") for n, times in enumerate(files)]
    rows = [(START + t, str(n), i) for n, times in enumerate(files) for i, t in enumerate(times)]
    assert read(paths).select("time", "device", "fcnt").rows() == sorted(rows)


@pytest.mark.parametrize("block_bytes", [200, 1 << 20])
def test_a_newest_first_table_stamped_to_the_minute_gets_its_true_order(
    write, monkeypatch, block_bytes
):
    monkeypatch.setattr(containers, "BLOCK_BYTES", block_bytes)
    rows = [f"{START + n // 3 * 60},{'ab'[n % 2]},{n}\n" for n in range(90)]
    found = read(write("time,device,fcnt\n" + "".join(reversed(rows))))
    assert found["time"].is_sorted()
    assert found.filter(device="a")["fcnt"].to_list() == list(range(0, 90, 2))


@pytest.mark.parametrize("wild", [0, 315_964_800, START - 3 * DAY, START + 9 * DAY, 2**32])
def test_a_wild_time_is_replaced_by_its_neighbours(write, wild):
    times = [START + 600 * n for n in range(100)]
    intake = Intake()
    found = read(write(table([*times[:50], wild, wild, *times[52:]])), intake)
    assert found["time"].to_list() == pytest.approx(times, abs=300)
    assert "2 (first at" in intake.notes[0]
    assert "line 52" in intake.notes[0]


def test_a_wild_time_with_no_neighbours_to_go_by_is_left_out(write):
    times = [START + 600 * n for n in range(100)]
    shuffled = random.Random(0).sample([*times, 0, START + 90 * DAY], 102)
    intake = Intake()
    assert read(write(table(shuffled)), intake)["time"].to_list() == times
    assert intake.skipped.total() == 2


def test_gaps_and_logs_joined_end_to_end_are_not_wild(write):
    day = [START + 60 * n for n in range(1440)]
    times = [*day, *(time + 60 * DAY for time in day[:5])]
    intake = Intake()
    assert read(write(table(day + day)), intake)["time"].to_list() == sorted(day + day)
    assert read(write(table(times)), intake)["time"].to_list() == times
    assert intake.account() == []


def test_a_log_may_run_on_into_the_future(write):
    times = [START + 30 * DAY * n for n in range(400)]
    assert read(write(table(times)))["time"].to_list() == times


def test_a_message_with_no_time_takes_its_place_in_the_file(write):
    untimed = chirpstack3(rxInfo=[{"rssi": -90}])
    messages = [chirpstack3(START + 60 * n) for n in range(9)]
    found = read(write(lines([*messages[:4], untimed, *messages[5:]])))
    assert found["time"].to_list() == [START + 60 * n for n in range(9)]


@pytest.mark.parametrize(
    ("path", "counts", "devices"),
    [
        ("chirpstack4", {"uplink": 14_428, "status": 131, "join": 46, "retransmission": 10}, 25),
        ("jammer_eu868", {"uplink": 655, "join": 33, "online": 2, "offline": 2}, None),
        ("jammer_us915", {"uplink": 31_919}, 5),
        ("things_stack", {"uplink": 997, "join": 1}, 1),
        ("campusiot", {"uplink": 149_675, "status": 804}, 6),
        ("loed", {"uplink": 266_201, "bad_crc": 84_818, "join": 17_474, "other": 17_101}, None),
    ],
)
def test_real_logs_are_read_whole(data, path, counts, devices):
    intake = Intake()
    found = read(data / "lorawan" / path, intake)
    assert dict(found["kind"].value_counts().rows()) == counts
    assert found["time"].is_sorted()
    assert not intake.skipped
    assert devices in (None, found.filter(kind="uplink")["device"].n_unique())
    assert found.filter(pl.col("kind") == "bad_crc")["device"].is_null().all()
