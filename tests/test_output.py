import pytest

from edgewarden.errors import InputError
from edgewarden.output import check_writable, whole_file, whole_folder
from edgewarden.sources import find_sources


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "f").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_file(tmp_path / "f") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"f": "old"}


def test_a_failed_folder_leaves_nothing(tmp_path):
    with pytest.raises(InputError), whole_folder(tmp_path / "out") as draft:
        (draft / "f").write_text("half")
        raise InputError
    assert not list(tmp_path.iterdir())


def test_a_folder_keeps_the_users_other_files(tmp_path):
    (tmp_path / "mine").write_text("mine")
    with whole_folder(tmp_path) as draft:
        (draft / "new").write_text("new")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine", "new"]


def test_an_input_is_never_overwritten(tmp_path):
    (tmp_path / "log").write_text("x")
    with pytest.raises(InputError, match="is an input"):
        check_writable(tmp_path / "log", find_sources(tmp_path))
