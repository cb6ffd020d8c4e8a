"""Attack detection for IoT sites, with models small enough for a gateway or a microcontroller."""

import os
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
        study,
        train,
    )
    from edgewarden.errors import InputError
    from edgewarden.estimator import StudentClassifier as StudentClassifier
    from edgewarden.incidents import Incident
    from edgewarden.models.model import Metrics, Model
    from edgewarden.sources import Intake

# These libraries report home unless told not to, and read the setting when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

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
    "study",
    "train",
]


def __getattr__(name: str) -> Any:
    # Lazily, so that `edgewarden --help` waits for neither Polars nor Numba.
    if name == "StudentClassifier":  # not in __all__, so that `import *` needs no extra
        import_module("edgewarden.extras").require("train", name)
        return import_module("edgewarden.estimator").StudentClassifier
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module("edgewarden.api"), name)
    return globals()[name]
