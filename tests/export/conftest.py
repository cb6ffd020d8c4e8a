import pytest

from edgewarden.export import c_export
from edgewarden.export.boards import BOARDS


@pytest.fixture
def host_only(program, monkeypatch):
    """Leaves out the emulated boards, which take most of an export's time."""
    program("cc")
    monkeypatch.setattr(c_export, "BOARDS", ())


@pytest.fixture
def boards(program):
    for board in BOARDS:
        program(f"{board.tool_prefix}gcc")
        program(board.emulator[0])
    return BOARDS
