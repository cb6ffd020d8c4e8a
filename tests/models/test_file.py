import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from edgewarden.errors import InputError
from edgewarden.models import file
from edgewarden.models.dense import Dense
from edgewarden.models.file import encode_model, load_model, save_model
from edgewarden.models.model import Model


def small_model(names=("a", "b"), features=("x",)):
    dense = Dense([1.0], [2.0], [[[1.0, -1.0]]], [[0.0, 0.5]])
    return Model(
        detector="lorawan",
        arch="logistic",
        features=features,
        classes=tuple(names),
        predictor=dense,
        auxiliary={"spare": dense},
        settings={"threshold": 0.1},
    )


WHOLE = encode_model(small_model())


@given(st.lists(st.text(), min_size=2, max_size=2))
def test_any_names_survive(tmp_path, names):
    save_model(small_model(names), tmp_path / "m.ewm")
    loaded = load_model(tmp_path / "m.ewm")
    assert loaded.classes == tuple(names)
    assert encode_model(loaded) == (tmp_path / "m.ewm").read_bytes()


@given(st.integers(0, len(WHOLE) - 1))
def test_a_cut_off_file_is_refused(tmp_path, size):
    (tmp_path / "m.ewm").write_bytes(WHOLE[:size])
    with pytest.raises(InputError, match="cut off"):
        load_model(tmp_path / "m.ewm")


@settings(max_examples=200)
@given(st.integers(0, len(WHOLE) - 1), st.integers(1, 255))
def test_a_changed_byte_never_gives_another_model(tmp_path, place, flip):
    damaged = bytearray(WHOLE)
    damaged[place] ^= flip
    (tmp_path / "m.ewm").write_bytes(damaged)
    try:
        loaded = load_model(tmp_path / "m.ewm")
    except InputError:
        return
    assert encode_model(loaded) == WHOLE


def test_another_programs_safetensors_file_is_refused(tmp_path):
    safetensors.numpy.save_file({"weight": np.ones(3)}, tmp_path / "m.ewm")
    with pytest.raises(InputError, match="not an Edgewarden model"):
        load_model(tmp_path / "m.ewm")


def test_a_newer_format_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(file, "FORMAT_VERSION", file.FORMAT_VERSION + 1)
        save_model(small_model(), tmp_path / "m.ewm")
    with pytest.raises(InputError, match="Upgrade"):
        load_model(tmp_path / "m.ewm")


def test_weights_that_do_not_fit_the_features_are_refused(tmp_path):
    save_model(small_model(features=("x", "y")), tmp_path / "m.ewm")
    with pytest.raises(InputError, match="do not fit"):
        load_model(tmp_path / "m.ewm")
