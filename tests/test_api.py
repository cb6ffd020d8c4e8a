import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import blob_examples

import edgewarden
from edgewarden import extras

ROWS = blob_examples()
NAMES = np.array(ROWS.classes)[ROWS.y]
ARRAYS = {"device": ROWS.groups, **dict(zip(ROWS.features, ROWS.x.T, strict=True)), "label": NAMES}


@pytest.fixture(scope="module")
def model():
    return edgewarden.train("lorawan", ARRAYS, strategy="direct")


def test_arrays_frames_and_files_are_the_same_input(model, tmp_path):
    pl.DataFrame(ARRAYS).write_parquet(tmp_path / "t.parquet")
    expected = edgewarden.evaluate(model, ROWS.x, ROWS.y)
    assert edgewarden.evaluate(model, ROWS.x, NAMES) == expected
    for form in (ARRAYS, pl.DataFrame(ARRAYS), pd.DataFrame(ARRAYS), tmp_path / "t.parquet"):
        assert edgewarden.evaluate(model, form) == expected
        assert edgewarden.predict(model, form)["label"].equals(
            edgewarden.predict(model, ROWS.x)["label"]
        )


@pytest.mark.parametrize("labels", [None, ROWS.y[1:], ROWS.y + 1])
def test_labels_that_do_not_fit_are_refused(model, labels):
    with pytest.raises(edgewarden.InputError, match="label"):
        edgewarden.evaluate(model, ROWS.x, labels)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda package: None)
    with pytest.raises(edgewarden.InputError, match=r'pip install "\.\[train\]"'):
        edgewarden.train("lorawan", ARRAYS, arch="forest")
