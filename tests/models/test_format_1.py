"""Files that releases wrote. Never write them again with later code.

Beside each model is what that release found in it, and its answers to a few rows. Those with
no version in their name are of 0.1.0.
"""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

import edgewarden
from edgewarden.models.file import _KINDS

FOLDER = Path(__file__).parent / "format_1"
FILES = sorted(FOLDER.glob("*.ewm"))


def test_there_is_a_file_of_every_kind():
    assert {edgewarden.load(path).predictor.kind for path in FILES} == set(_KINDS)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_released_model_opens_whole_and_answers_the_same(path):
    model, then = edgewarden.load(path), json.loads(path.with_suffix(".json").read_text())
    for name, value in then["holds"].items():
        assert json.loads(msgspec.json.encode(getattr(model, name))) == value, name
    assert model.predict(then["x"]).tolist() == then["labels"]
    parts = {"main": model.predictor, **model.auxiliary}
    assert set(parts) == set(then["scores"])
    for role, part in parts.items():
        scores = part.scores(np.float32(then["x"]))
        np.testing.assert_allclose(scores, then["scores"][role], atol=1e-5)


def test_a_released_table_model_still_reads_its_columns():
    rows = {"Protocol": ["UDP", "tcp"], "Rate (1/s)": [90.0, None], "size": [700, 700]}
    labels = edgewarden.predict(FOLDER / "table-0_2_0.ewm", rows)["label"]
    assert labels.to_list() == ["Flood", "Benign"]
