"""The detectors. Adding one is a new folder that offers `protocol.Plugin`, and a name here."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, cast

from edgewarden.description import Description
from edgewarden.errors import InputError

if TYPE_CHECKING:
    from edgewarden.detectors.protocol import Plugin

DETECTORS = ("lorawan", "sleep", "drone", "table")


def plugin(detector: str) -> "Plugin":
    if detector.lower() not in DETECTORS:
        raise InputError(f'There is no detector "{detector}". Choose {", ".join(DETECTORS)}.')
    return cast("Plugin", import_module(f"{__name__}.{detector.lower()}"))


def describe(detector: str) -> Description:
    """Another site may send the incidents of a detector that this release lacks."""
    if detector not in DETECTORS:
        return Description(detector)
    return cast(Description, import_module(f"{__name__}.{detector}.description").DESCRIPTION)


def with_default_model() -> list[str]:
    return [name for name in DETECTORS if default_model_path(name).exists()]


def default_model_path(detector: str) -> Path:
    return Path(__file__).parent / detector / "default.ewm"
