"""A module for each row of the table in `description.py`, named after its threat.

Its `HANDLERS` turn the kernel's events into verdicts.
"""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from edgewarden.detectors.lorawan.alerts.grouping import AlertGroups
from edgewarden.detectors.lorawan.alerts.student import Student
from edgewarden.detectors.lorawan.description import DESCRIPTION
from edgewarden.detectors.lorawan.stream.events import Event
from edgewarden.detectors.lorawan.stream.network import Network
from edgewarden.incidents import Verdict


class Context(NamedTuple):
    network: Network
    groups: AlertGroups
    student: Student


Handler = Callable[[Context, int, int], list[Verdict]]  # of an event's slot and detail


def handlers() -> dict[Event, Handler]:
    modules = (import_module(f"{__name__}.{threat.name}") for threat in DESCRIPTION.threats)
    return {event: handler for module in modules for event, handler in module.HANDLERS.items()}
