"""Attack detection for IoT sites, with models small enough for a gateway or a microcontroller."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgewarden.api import (
        detect,
        evaluate,
        export_model,
        load,
        predict,
        save,
        simulate,
        train,
    )
    from edgewarden.errors import InputError
    from edgewarden.incidents import Incident
    from edgewarden.models.model import Metrics, Model
    from edgewarden.sources import Intake

__all__ = [
    "Incident",
    "InputError",
    "Intake",
    "Metrics",
    "Model",
    "detect",
    "evaluate",
    "export_model",
    "load",
    "predict",
    "save",
    "simulate",
    "train",
]


def __getattr__(name: str) -> Any:
    # Lazily, so that `edgewarden --help` waits for neither Polars nor Numba.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module("edgewarden.api"), name)
    return globals()[name]
