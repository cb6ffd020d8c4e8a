"""A module for each row of the table in `description.py`, named after its threat.

Its `HANDLERS` turn the kernel's events into verdicts. It may also have:

- `BURSTS`, the rules for rare events that it counts;
- `describe_device(context, slot, episode, ended)` and `describe_gateway(context, slot, group,
  ended)`, which give a finding with the figures as they are now.
"""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from edgewarden.detectors.lorawan.alerts.bursts import Bursts
from edgewarden.detectors.lorawan.alerts.grouping import AlertGroups
from edgewarden.detectors.lorawan.alerts.student import Student
from edgewarden.detectors.lorawan.description import DESCRIPTION
from edgewarden.detectors.lorawan.stream.network import NetworkState


class Context(NamedTuple):
    network: NetworkState
    groups: AlertGroups
    bursts: Bursts
    student: Student


def modules() -> dict[str, ModuleType]:
    return {one.name: import_module(f"{__name__}.{one.name}") for one in DESCRIPTION.threats}
