"""The drone paper's claims, judged on its own random split."""

from collections.abc import Iterator, Mapping

from scipy.stats import binomtest

from edgewarden.studies.claims import Claim
from edgewarden.studies.drone import published
from edgewarden.studies.drone.experiments import (
    ALONE,
    AS_PUBLISHED,
    DISTILLED,
    LIGHTWEIGHT,
    PLAIN,
    TEACHER,
    NetworkResult,
)

SIGNIFICANCE = 0.05
RULE = (
    "Judged on the paper's random split, with one seed. An accuracy holds if it is within the "
    f"{1 - SIGNIFICANCE:.0%} interval of ours, or below it. One model beats another if McNemar's "
    f"exact test on the test photos gives a one-sided p under {SIGNIFICANCE}."
)
COMPARISONS = (
    ("LDDm-CNN beats its teacher", DISTILLED, TEACHER),
    ("Distillation helps, with the α and T that the search finds", DISTILLED, ALONE),
    ("Distillation helps, with the paper's α and T", AS_PUBLISHED, ALONE),
    ("LDDm-CNN beats a plain CNN", DISTILLED, PLAIN),
    ("LDDm-CNN beats a lightweight CNN", DISTILLED, LIGHTWEIGHT),
)


def claims(results: Mapping[str, NetworkResult]) -> Iterator[Claim]:
    student, teacher = results[DISTILLED], results[TEACHER]
    right = student.right
    low, high = binomtest(int(right.sum()), len(right)).proportion_ci(1 - SIGNIFICANCE)
    yield Claim(
        f"LDDm-CNN is {published.ACCURACY:.0%} accurate",
        bool(high >= published.ACCURACY),
        f"{right.mean():.1%}, between {low:.1%} and {high:.1%}",
    )
    for statement, better, worse in COMPARISONS:
        yield _beats(statement, results[better], results[worse])
    yield Claim("LDDm-CNN matches YOLO", None, "YOLO is not run")
    yield Claim(
        "LDDm-CNN is at most a fifth the size of its teacher",
        5 * student.parameters <= teacher.parameters,
        f"{student.parameters:,} parameters against {teacher.parameters:,}",
    )


def _beats(statement: str, one: NetworkResult, other: NetworkResult) -> Claim:
    wins, differences = int((one.right & ~other.right).sum()), int((one.right != other.right).sum())
    p = float(binomtest(wins, differences, alternative="greater").pvalue) if differences else 1.0
    evidence = f"{one.right.mean():.1%} against {other.right.mean():.1%}, p = {p:.3f}"
    return Claim(statement, p < SIGNIFICANCE, evidence)
