import gzip
import io
import zipfile
from datetime import UTC, date, datetime, time

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from edgewarden.errors import InputError
from edgewarden.sources import Intake, find_sources
from edgewarden.tables import (
    LINE,
    Column,
    containers,
    delimited,
    faults,
    read_table,
    workbooks,
    write_table,
)

COLUMNS = [
    Column("time", "time", ("date time",)),
    Column("device", "text", ("dev eui",), required=True),
    Column("snr"),
    Column("count", "whole"),
]
CLEAN = "time,device,snr,count\n2024-01-23T18:00:00Z,a,-8.5,31786\n2024-01-23T18:01:00Z,b,7,2\n"
ROWS = [(1706032800.0, "a", -8.5, 31786.0), (1706032860.0, "b", 7.0, 2.0)]


@pytest.fixture
def read(tmp_path):
    def read(content, intake=None, columns=COLUMNS):
        if isinstance(content, str | bytes):
            (tmp_path / "t.csv").write_bytes(content.encode() if type(content) is str else content)
            content = tmp_path / "t.csv"
        return read_table(find_sources(content)[0], columns, intake or Intake())

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n") + ",,,,\n",
        "sep=,\nExported by,me\n\nDevice,a\n" + CLEAN.replace("Z,b", "Z, b ") + "\n  \n",
        CLEAN.replace("31786\n", "31786\ntime,device,snr,count\n"),
        CLEAN.replace("31786", '"31,786"').replace("-8.5", "\u22128.5 dB"),
        '"time","device","snr","count"\n"1706032800000","a","-8.5","31786"\n1706032860000,b,7,2',
        "Date Time;DevEUI;SNR (dB);Count\n23/01/2024 18:00;a;-8,5;31.786\n23/01/2024 18:01;b;7;2",
        "Date;Time;Device;SNR;Count\n23.01.24;18:00;a;-8,5;31,786\n23.01.24;18:01:00;b;7;2\n",
        "time|info.devEui|snr_db|count\n1/23/2024 6:00 PM|a|-8.5|31786\n1/23/2024 6:01 pm|b|7|2\n",
        "time,device,snr,count\n45314.75,a,-8.5,31786\n45314.750694444,b,7,2\n",
        gzip.compress(CLEAN.encode()),
    ],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(read, text):
    intake = Intake()
    assert read(text, intake).drop(LINE).rows() == ROWS
    assert intake.account() == []


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        (("5.001", "10.002"), [5.001, 10.002]),
        (("5.0", "5.001"), [5.0, 5.001]),
        (("5,001", "10,002"), [5.001, 10.002]),
        (("5.001", "5.001,5"), [5001.0, 5001.5]),
    ],
)
def test_times_show_the_decimal_mark_where_no_other_column_does(read, times, seconds):
    text = "time;device;count\n" + "".join(f"{cell};a;7\n" for cell in times)
    assert read(text)["time"].to_list() == seconds


def test_frames_and_parquet_read_as_text_does(read, tmp_path):
    frame = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
    frame.write_parquet(tmp_path / "no extension")
    indexed = pd.read_csv(io.StringIO(CLEAN), parse_dates=["time"], index_col="time")
    packed = gzip.compress((tmp_path / "no extension").read_bytes())
    for table in (frame, indexed, tmp_path / "no extension", packed):
        assert read(table).drop(LINE).rows() == ROWS


def test_a_workbook_is_read_from_the_sheet_that_has_the_columns(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet().write(0, 0, "Notes")
        sheet = book.add_worksheet()
        sheet.write(0, 0, "Uplinks")
        sheet.write_row(2, 1, ["Date", "Time", "Device", "SNR", "Count"])
        for row, (minute, *cells) in enumerate([(0, *ROWS[0][1:]), (1, *ROWS[1][1:])], 3):
            sheet.write(row, 1, date(2024, 1, 23), book.add_format({"num_format": "dd/mm/yy"}))
            sheet.write(row, 2, time(18, minute), book.add_format({"num_format": "hh:mm"}))
            sheet.write_row(row, 3, cells)
    assert read(tmp_path / "t.xlsx").rows() == [(*ROWS[0], 4), (*ROWS[1], 5)]


def test_bad_rows_are_counted_on_their_lines_and_cost_nothing_else(read):
    intake = Intake()
    rows = ["1,a,1,1", "2,a,1", '3,"a,1,1', "4,a,1,1,9", "soon,a,1,1", "6,a,weak,1", '7,"a\nb",1,1']
    table = read("\n".join(["time,device,snr,count", *rows, "9,,1,1", "Total,,7,7"]), intake)
    assert table.select("time", "device", "snr", LINE).rows() == [
        (1, "a", 1, 2),
        (6, "a", None, 7),
        (7, "a\nb", 1, 8),
    ]
    assert {cause: places[0].split()[-1] for cause, places in intake.places.items()} == {
        "fewer cells than the table has columns": "3",
        "a quote that is not closed": "4",
        "more cells than the table has columns": "5",
        "no readable time": "6",
        "unreadable snr cells, whose rows were kept": "7",
        "no readable device": "10",
        "a row of totals": "11",
    }


def test_json_rows_may_leave_out_keys_mix_types_and_be_cut(read):
    plain = ['{"time": 1, "device": 7}'] * 5000
    odd = [
        '{"time": 2, "device": "a", "snr": NaN, "count": {"a": 1}}',
        '{"time": 3, "dev',
        '{"time": 4.5, "device": 7.0, "snr": 1.234, "count": "12"}',
    ]
    intake = Intake()
    assert read("\n".join(plain + odd), intake).tail(3).rows() == [
        (1, "7", None, None, 5000),
        (2, "a", None, None, 5001),
        (4.5, "7", 1.234, 12, 5003),
    ]
    assert intake.skipped == {"not valid JSON": 1}
    assert intake.places["not valid JSON"][0].endswith("line 5002")


def test_a_missing_column_is_named_with_what_was_found_and_can_be_given(read):
    columns = [Column("rssi"), Column("battery", required=True)]
    with pytest.raises(InputError, match=r"no battery column.\nFound: rssi, vbat_raw.*=vbat_raw"):
        read("rssi,vbat_raw\n-80,3\n", columns=columns)
    named = Intake({"battery": "VBAT raw"})
    assert read("rssi,vbat_raw\n-80,3\n", named, columns).row(0) == (-80, 3, 2)
    with pytest.raises(InputError, match="no column VBAT raw, which --column names"):
        read("rssi,battery\n-80,3\n", named, columns)


def test_ambiguous_dates_take_the_continuous_reading_and_say_so(read):
    intake = Intake()
    table = read("time,device\n2/2/2023 15:00,a\n2/3/2023 15:00,a\n2/4/2023 15:00,a\n", intake)
    assert table["time"][-1] == datetime(2023, 2, 4, 15, tzinfo=UTC).timestamp()
    assert "month first" in intake.notes[0]


@pytest.mark.parametrize("dates", [["1/7/2020"], ["13/7/2020", "7/14/2020"]])
def test_day_and_month_are_never_guessed(read, dates):
    text = "time,device\n" + "".join(f"{day} 12:00,a\n" for day in dates)
    with pytest.raises(InputError, match="--date-order"):
        read(text)
    first = read(text, Intake(date_order="dmy"))["time"][0]
    assert datetime.fromtimestamp(first, UTC).month == 7


@pytest.mark.parametrize("cell", ["5.001", "5,001"])
def test_a_lone_mark_between_semicolons_is_a_decimal_one(read, cell):
    rows = "1;a;5\n" * delimited.SAMPLE_ROWS
    assert read(f"time;device;snr\n{rows}1;a;{cell}\n")["snr"][-1] == 5.001


def test_a_comma_that_could_mean_either_is_refused(read):
    with pytest.raises(InputError, match="line 2: the comma in 1,234"):
        read('device,snr\na,"1,234"\n')


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "not text"),
        (b"PAR1 and then nothing", "damaged Parquet"),
        (b"PK\x03\x04 and then nothing", "damaged workbook"),
        (b"[" * 500_000, "no device column"),
        (b"device\n" + b"a" * (2 << 20), "line of over"),
    ],
    ids=range(7),
)
def test_what_is_no_table_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_workbook_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK_BYTES", 1 << 20)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * (2 << 20))
    with pytest.raises(InputError, match="unpacks to over 1 MB"):
        read(packed.getvalue())


@pytest.mark.parametrize(("sheet", "cell"), [(0, "XFD1048576"), (0, "AZ900000"), (1, "XFD9999")])
def test_a_stray_cell_is_refused_before_it_takes_the_memory(read, tmp_path, sheet, cell):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheets = book.add_worksheet(), book.add_worksheet()
        sheets[0].write_column(0, 0, ["device", "a"])
        sheets[0].write_blank("XFD1000000", None, book.add_format({"bold": True}))
        sheets[sheet].write(cell, "x")
    column = cell.rstrip("0123456789")
    with pytest.raises(InputError, match=f"column {column} and row {cell.removeprefix(column)}"):
        read(tmp_path / "t.xlsx")


@pytest.mark.parametrize("start", ["time,device,snr\n1,a,1\n", '{"time": 1, "device": "a"}\n'])
def test_an_input_that_is_nearly_all_faults_is_refused_early(read, monkeypatch, start):
    monkeypatch.setattr(faults, "MAX_FAULTS", 50)
    with pytest.raises(InputError, match=r"line \d{2,3}: \d+ records so far are unusable"):
        read(start + "{}\n" * 5000)


def test_text_is_not_a_formula_in_a_written_csv(tmp_path):
    write_table(pl.DataFrame({"device": ["=1+1", "@a"], "snr": [-1, 2]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "device,snr\n'=1+1,-1\n'@a,2\n"
    with pytest.raises(InputError, match=r"\.csv, \.csv\.gz, \.parquet"):
        write_table(pl.DataFrame(), tmp_path / "t.txt")


NAMES = st.text("ab\"',;=-é\n", min_size=1, max_size=6).map(str.strip).filter(bool)
NUMBERS = st.none() | st.floats(-1e9, 1e9)


@given(
    st.lists(st.tuples(st.floats(0, 2e9), NAMES, NUMBERS), min_size=1),
    st.sampled_from([".csv", ".csv.gz"]),
    st.integers(8, 200),
)
def test_a_written_table_reads_back_the_same_in_blocks_of_any_size(
    read, tmp_path, monkeypatch, rows, extension, block_bytes
):
    monkeypatch.setattr(containers, "BLOCK_BYTES", block_bytes)
    schema = {"time": pl.Float64, "device": pl.String, "snr": pl.Float64}
    write_table(pl.DataFrame(rows, schema, orient="row"), tmp_path / f"t{extension}")
    assert read(tmp_path / f"t{extension}").select(*schema).rows() == rows


@given(st.text('ab1,;"\n\r\0\t.-/: '))
def test_any_text_is_read_or_refused_with_a_message(read, text):
    try:
        assert read("time,device,snr\n" + text).columns[-1] == LINE
    except InputError as error:
        assert "t.csv" in str(error)
