import re
import subprocess

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from made_up_models import dense, model

from edgewarden.export import export_model
from edgewarden.export.c.compiler import STRICT
from edgewarden.export.c.text import identifiers, number, table

AWKWARD = (
    '"; int broken; //',
    "*/ #error out /*",
    "ends in \\",
    "two\nlines\r",
    "??/",
    "température °C",
    "温度",
    "{{ 7 * 7 }} %s @",
    "\x011",
    "",
    "int",
    "INT",
    "int 11",
)


def test_names_stay_text(tmp_path, host_only):
    size = len(AWKWARD)
    named = model(dense(size, size), features=AWKWARD, classes=AWKWARD[::-1], arch="*/ x")
    export_model(named, tmp_path, to="c", int8=True, name="m")
    (tmp_path / "names.c").write_text("""
        #include <stdio.h>
        #include "m.h"
        static const char *names[2][M_FEATURES] = {M_NAMES_OF_FEATURES, M_NAMES_OF_CLASSES};
        int main(void) {
            for (int i = 0; i < 2 * M_FEATURES; i++)
                printf("%s|", names[i / M_FEATURES][i % M_FEATURES]);
        }
    """)
    subprocess.run(["cc", *STRICT, "names.c"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(tmp_path / "a.out").decode()
    assert printed.split("|") == [*AWKWARD, *AWKWARD[::-1], ""]


@given(st.lists(st.text() | st.sampled_from(["a", "A", "a_1", "a 2", "1", "_"])))
def test_identifiers_are_plain_and_distinct(names):
    endings = identifiers(names)
    assert len(set(endings)) == len(names)
    assert all(re.fullmatch("[A-Z0-9]+(_[A-Z0-9]+)*", ending) for ending in endings)


@given(st.floats(width=32, allow_nan=False, allow_infinity=False))
def test_a_float_reads_back_exactly(value):
    text = number(np.float32(value))
    assert re.fullmatch(r"-?\d+(\.\d+|(\.\d+)?e[+-]\d+)f", text)
    assert np.float32(text[:-1]).tobytes() == np.float32(value).tobytes()


@given(st.lists(st.integers(-(2**31) + 1, 2**32), min_size=1, max_size=200))
def test_a_table_loses_nothing_at_its_line_ends(values):
    assert [int(word) for word in table(values).split(",")] == values
