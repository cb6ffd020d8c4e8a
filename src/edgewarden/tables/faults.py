"""Counting the rows or messages of one input that cannot be used."""

from dataclasses import dataclass

import polars as pl

from edgewarden.errors import InputError
from edgewarden.sources import PLACES_SHOWN, Intake

# Each fault takes a slow path, so an input that is little else is refused early.
MAX_FAULTS = 100_000
MAX_FAULTS_PER_GOOD_ROW = 100


class UnsuitableError(InputError):
    """The input is not the kind of table that was asked for, as a stray file in a folder is not."""


@dataclass
class Faults:
    """Reports each fault to an `Intake`, with its place."""

    intake: Intake
    prefix: str = ""  # of a place, as in "uplinks.csv line"
    good_rows: int = 0
    count: int = 0

    def add(self, cause: str, line: int) -> None:
        self.intake.skip(cause, f"{self.prefix} {line}")
        self.count += 1
        if self.count > MAX_FAULTS + MAX_FAULTS_PER_GOOD_ROW * self.good_rows:
            raise UnsuitableError(
                f"{self.prefix} {line}: {self.count:,} records so far are unusable, and "
                f"{self.good_rows:,} usable. The last fault: {cause}. Check what wrote the file."
            )

    def add_all(self, cause: str, lines: pl.Series) -> None:
        shown = lines.head(PLACES_SHOWN)
        for index, line in enumerate(shown):
            count = 1 if index else len(lines) - len(shown) + 1
            self.intake.skip(cause, f"{self.prefix} {line}", count)
