"""What every output offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from edgewarden.gateway.config import OutputSettings
from edgewarden.gateway.events import Event
from edgewarden.gateway.storage.outbox import Subscription
from edgewarden.gateway.storage.store import Store
from edgewarden.incidents import Severity


@dataclass(frozen=True)
class RunningSite:
    """What an output may ask of the site, for a status or a digest."""

    identity: str  # of its state folder
    store: Store
    device_tables: Callable[[], Iterable[tuple[str, pl.DataFrame]]]  # with each feed's name


class Output(ABC):
    for_people = False
    own_only = False
    # Unless the site says otherwise.
    min_severity: Severity = "low"
    per_minute = 600.0  # deliveries

    def __init__(self, settings: OutputSettings, address: str) -> None:
        self.settings = settings
        self.address = address  # fit to show

    def subscription(self) -> Subscription:
        settings = self.settings
        return Subscription(
            settings.name,
            settings.min_severity or self.min_severity,
            threats=settings.threats,
            feeds=settings.feeds,
            tags=settings.tags,
            for_people=self.for_people,
            own_only=self.own_only,
        )

    @abstractmethod
    def send(self, events: Sequence[Event]) -> None:
        """Return once the events have arrived, or raise OSError."""

    def maintain(self) -> None:  # noqa: B027
        """Do what is due whether or not there are events, or raise OSError. Called often."""

    def close(self) -> None:  # noqa: B027
        """End any lasting connection."""
