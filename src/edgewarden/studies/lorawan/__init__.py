"""The LoRaWAN paper's Tables 1 to 6 and Figures 3 to 6, under its protocol and under ours."""

from collections.abc import Sequence
from pathlib import Path

from edgewarden.detectors.lorawan import paper
from edgewarden.detectors.lorawan.paper.columns import FEATURES, own_features
from edgewarden.sources import Intake, Source
from edgewarden.studies.lorawan.experiments import run_experiments
from edgewarden.studies.lorawan.write_up import write_up
from edgewarden.training.examples import Examples
from edgewarden.training.options import SimulateOptions, StudyOptions
from edgewarden.training.splits import split_by_group

LABEL_NOISE = 0.03  # what the paper's precision of 98% and recall of 78% imply
SEEDS, QUICK_SEEDS = 5, 2


def paper_examples(sources: Sequence[Source], intake: Intake, seed: int) -> Examples:
    """A table that has the paper's columns and labels as it is; any other log, augmented."""
    if own_features(sources, intake, streams=False) == FEATURES:
        return paper.labelled_examples(sources, FEATURES, intake)
    table = paper.augmented(sources, SimulateOptions(seed=seed, label_noise=LABEL_NOISE), intake)
    intake.note(
        f"The attacks, batteries and altitudes were injected, with {LABEL_NOISE:.0%} label noise."
    )
    return paper.labelled_examples([Source("the logs", frame=table)], FEATURES, Intake())


def run(sources: Sequence[Source], output: Path, options: StudyOptions, intake: Intake) -> None:
    split = split_by_group(paper_examples(sources, intake, options.seed), options.seed, "device")
    seeds = range(options.seed, options.seed + (QUICK_SEEDS if options.quick else SEEDS))
    trials = run_experiments(split, seeds, options.epochs)
    write_up(split, trials, intake.account()).write(output)
