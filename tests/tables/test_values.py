import math
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewarden.tables.numbers import parse_numbers
from edgewarden.tables.text import translate
from edgewarden.tables.times import parse_times

MOMENTS = st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1), timezones=st.just(UTC))


@given(st.lists(MOMENTS, min_size=1, max_size=4))
@pytest.mark.parametrize(
    ("form", "order"),
    [
        ("%Y-%m-%dT%H:%M:%S%z", None),
        ("%Y/%m/%d %H:%M:%S UTC", None),
        ("%d.%m.%y %H:%M:%S", "dmy"),
        ("%m/%d/%Y, %I:%M:%S %p", "mdy"),
        ("%a, %d %b %Y %H:%M:%S GMT", None),
        ("%B %d, %Y at %H:%M:%S", None),
        ("%d-%b-%y %H:%M:%S", None),
    ],
)
def test_times_in_any_spelling(form, order, moments):
    cells = pl.Series([moment.strftime(form) for moment in moments])
    assert parse_times(cells, order).to_list() == [math.floor(m.timestamp()) for m in moments]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2023-11-14T22:13:20.123456789Z", 1700000000.123456),
        ("2023-11-14 23:13:20,5 CET", 1700000000.5),
        ("2023-11-15 03:43:20 +0530", 1700000000),
        ("2023-11-15 08:13:20 AEST", 1700000000),
        ("2023-11-14 14:13:20 PST", 1700000000),
        ("2023-11-14 3:13:20 p.m. MST", 1700000000),
        ("20231114221320", 1700000000),
        ("1700000000", 1700000000),
        ("1700000000500000", 1700000000.5),
        ("1700000000500000000", 1700000000.5),
        ("12.5", 12.5),
        ("2023-11-14 22:13:20 IST", None),
        ("2023-02-30 10:00", None),
        ("03/04/2023 10:00", None),
        ("25:61", None),
    ],
)
def test_zones_epochs_and_what_is_no_time(text, seconds):
    assert parse_times(pl.Series([text])).item() == seconds


@given(st.decimals(-1e8, 1e8, places=3), st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]))
def test_numbers_with_any_separators(number, marks):
    text = f"{number:,}".translate(str.maketrans(",.", marks))
    assert parse_numbers(pl.Series([text]), marks[1]).item() == float(number)


def test_negative_numbers_and_what_is_no_number():
    cells = pl.Series(["(3)", "3-", "\u22123", "-3e0", "inf", "NaN", "#DIV/0!", "about 3", None])
    assert parse_numbers(cells).to_list() == [-3] * 4 + [None] * 5


@given(st.lists(MOMENTS, min_size=1), st.sampled_from("T "), st.sampled_from(["", "Z", "+00:00"]))
def test_iso_times_are_read_to_the_microsecond(moments, separator, zone):
    cells = [moment.replace(tzinfo=None).isoformat(separator) + zone for moment in moments]
    seconds = parse_times(pl.Series([*cells, "2023-11-15T03:43:20.5+05:30"]))
    assert seconds.to_list() == [*(moment.timestamp() for moment in moments), 1700000000.5]


def test_text_that_is_kept_is_not_cleaned():
    cells = pl.Series(["'=1", "'=2"])
    assert translate(cells).to_list() == ["=1", "=2"]
    assert translate(cells, kept=r"'=\d").equals(cells)
