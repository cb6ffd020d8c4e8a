"""A process that has compiled keeps the compiler's memory, which a large fleet has need of."""

import os
import sys
from collections.abc import Iterable

from edgewarden import jit
from edgewarden.detectors import plugin
from edgewarden.gateway.pipelines.readers import UplinkReader
from edgewarden.models.model import Model
from edgewarden.sources import Intake

# Where the cache cannot be written, every run compiles.
_RESTARTED = "_EDGEWARDEN_RESTARTED"
_UPLINK = b'{"deviceInfo": {"devEui": "01"}, "fCnt": 1, "rxInfo": [{"gatewayId": "02"}]}'


def restart_if_compiling(models: Iterable[Model | None]) -> None:
    """Rehearse each LoRaWAN feed. If that compiled, become a fresh process that finds it cached."""
    for model in models:
        if model and model.detector == "lorawan":
            records, _ = UplinkReader().read([("", _UPLINK, 0.0)])
            plugin(model.detector).start(model, Intake()).feed(records)
    if jit.has_compiled() and _RESTARTED not in os.environ:
        os.execve(sys.executable, sys.orig_argv, os.environ | {_RESTARTED: "1"})
