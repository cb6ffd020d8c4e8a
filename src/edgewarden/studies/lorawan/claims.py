"""The LoRaWAN paper's claims, judged on the networks that were trained with its settings."""

from collections.abc import Iterator, Sequence
from statistics import mean

from edgewarden.studies.claims import Claim
from edgewarden.studies.lorawan.experiments import OURS, PAPER, TEACHER, TrainedNetwork
from edgewarden.studies.lorawan.tables import STRATEGY_NAMES, select

MARGIN = 1.0  # points of macro F1
RULE = (
    "Each is judged on the mean macro F1 over the seeds, with the paper's training settings unless "
    f"it says otherwise. Two scores match if they are within {MARGIN:.0f} point."
)


def claims(trials: Sequence[TrainedNetwork]) -> Iterator[Claim]:
    def f1(runs: Sequence[TrainedNetwork]) -> float:
        return 100 * mean(run.test.macro_f1 for run in runs)

    teacher = f1(select(trials, PAPER, TEACHER))
    by_strategy = {
        name: f1(select(trials, PAPER, "Student (8)", strategy))
        for strategy, name in STRATEGY_NAMES.items()
    }
    direct, *distilled = by_strategy.values()
    each = ", ".join(f"{name} {score:.1f}" for name, score in by_strategy.items())
    yield Claim(
        "Student (8), trained directly, matches the teacher",
        direct >= teacher - MARGIN,
        f"{direct:.1f} against {teacher:.1f}",
    )
    yield Claim("Distillation adds nothing to it", max(distilled) <= direct + MARGIN, each)
    yield Claim(
        "Every strategy gives it the same score",
        all(abs(one - direct) <= MARGIN for one in distilled),
        each,
    )
    theirs, ours = (f1(select(trials, protocol, "Student (2)")) for protocol in (PAPER, OURS))
    yield Claim(
        "Two units are too few to match the teacher",
        max(theirs, ours) < teacher - MARGIN,
        f"{theirs:.1f} with the paper's settings, and {ours:.1f} with the default trainer",
    )
    pair = f1(select(trials, PAPER, TEACHER, features=("rssi", "battery_level")))
    evidence = f"{pair:.1f} without altitude, and {teacher:.1f} with it"
    yield Claim(
        "RSSI and battery level carry nearly everything", pair >= teacher - MARGIN, evidence
    )
