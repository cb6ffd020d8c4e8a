import pytest

from edgewarden.export.c import export
from edgewarden.export.c.boards import BOARDS


@pytest.fixture
def host_only(program, monkeypatch):
    """Leaves out the emulated boards, which take most of an export's time."""
    program("cc")
    monkeypatch.setattr(export, "BOARDS", ())


@pytest.fixture
def boards(program):
    for board in BOARDS:
        program(f"{board.tool_prefix}gcc")
        program(board.emulator[0])
    return BOARDS
