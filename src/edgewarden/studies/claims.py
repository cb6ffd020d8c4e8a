"""What a paper claims, and whether a study's results bear it out."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from edgewarden.reports.document import Document

VERDICTS = {True: "holds", False: "does not hold", None: "not tested"}


class Claim(NamedTuple):
    statement: str
    holds: bool | None
    evidence: str


def add_claims(document: Document, claims: Iterable[Claim], rule: str) -> None:
    """`rule` tells the reader what it takes for a claim to hold."""
    rows = [(claim.statement, VERDICTS[claim.holds], claim.evidence) for claim in claims]
    table = pl.DataFrame(rows, ("The paper says", "Here", "Measured"), orient="row")
    document.table("claims", "Which of the paper's claims hold on this data", table, rule)
