import msgspec
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.typing import NDArray

from edgewarden import checkpoint

FIELDS = [("last_s", "f8"), ("healthy", "?"), ("ring", "f4", 5), ("link", [("snr", "f4")])]


class Before(msgspec.Struct):
    devices: NDArray[np.void]
    names: pl.DataFrame
    dropped: int


class After(msgspec.Struct):
    devices: NDArray[np.void]
    names: pl.DataFrame
    added: float = 1.5


def saved():
    devices = np.zeros(3, np.dtype(FIELDS, align=True))
    devices["last_s"], devices["healthy"], devices["link"]["snr"] = [1, 2, 3], True, -7
    devices["ring"] = np.arange(15).reshape(3, 5)
    return devices, checkpoint.dump(Before(devices, pl.DataFrame({"id": ["a"]}), np.int64(4)))


@given(st.permutations([*FIELDS[:3], ("link", [("new", "i2"), ("snr", "f8")]), ("flag", "?")]))
def test_state_opens_by_name_whatever_fields_are_added_and_wherever(fields):
    devices, state = saved()
    loaded, target = checkpoint.load(state, After), np.ones(3, fields)
    checkpoint.copy_fields(loaded.devices, target)
    assert (loaded.added, loaded.names["id"].to_list()) == (1.5, ["a"])
    assert all((target[name] == devices[name]).all() for name in ("last_s", "healthy", "ring"))
    assert target["link"].tolist() == [(1, -7)] * 3
    assert target["flag"].all()


def test_a_large_array_comes_back_whole_from_its_pieces():
    devices = np.zeros(300_000, FIELDS)
    devices["last_s"] = np.arange(len(devices))
    pieces = checkpoint.load(checkpoint.dump(checkpoint.in_pieces(devices)), list[checkpoint.Piece])
    checkpoint.copy_pieces(pieces, target := np.ones(len(devices) + 1, FIELDS))
    assert len(pieces) > 1
    assert (target[:-1] == devices).all()
    assert target[-1] == np.ones(1, FIELDS)[0]


def test_a_field_that_changed_shape_is_refused():
    with pytest.raises(checkpoint.StateError, match="another shape"):
        checkpoint.copy_fields(saved()[0], np.zeros(3, [("ring", "f4", 6)]))


@given(st.data())
def test_state_that_is_cut_short_is_refused_in_words(data):
    state = saved()[1]
    with pytest.raises(checkpoint.StateError):
        checkpoint.load(state[: data.draw(st.integers(0, len(state) - 1))], After)


def test_only_the_first_format_goes_to_its_own_reader():
    assert checkpoint.load(b"\x05", int, lambda raw: raw[0]) == 5
    assert checkpoint.load(checkpoint.dump(7), int, lambda raw: 0) == 7
    with pytest.raises(checkpoint.StateError, match="newer release"):
        checkpoint.load(checkpoint.dump(7).replace(b"EWS2", b"EWS3"), int, lambda raw: 0)
