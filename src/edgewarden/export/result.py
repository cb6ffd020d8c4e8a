"""What an export wrote, and what was checked."""

from dataclasses import dataclass, field
from pathlib import Path

from edgewarden.export.agreement import Fidelity


@dataclass(frozen=True)
class Footprint:
    """The smallest firmware that asks for the class, read from its binary and its emulator."""

    board: str
    flash_bytes: int
    ram_bytes: int  # static, and the deepest stack seen
    ticks: int  # the most that one call took
    tick: str  # "cycles" or "instructions"


@dataclass(kw_only=True)
class Exported:
    files: list[Path] = field(default_factory=list)
    checked: bool = False  # whether what was written has been run on the probes
    passed: list[str] = field(default_factory=list)  # a sentence for each check
    notes: list[str] = field(default_factory=list)  # checks that did not run, and cautions
    fidelity: Fidelity | None = None
    footprints: list[Footprint] = field(default_factory=list)
