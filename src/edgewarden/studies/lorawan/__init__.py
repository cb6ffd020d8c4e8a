"""The LoRaWAN paper's Tables 1 to 6 and Figures 3 to 6, under its protocol and under ours."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from edgewarden.detectors.lorawan import paper
from edgewarden.detectors.lorawan.paper.augmentation import augment
from edgewarden.detectors.lorawan.paper.columns import FEATURES
from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.records import LABEL
from edgewarden.sources import Intake, Source
from edgewarden.studies.lorawan.experiments import run_experiments
from edgewarden.studies.lorawan.write_up import write_up
from edgewarden.training.examples import Examples
from edgewarden.training.options import StudyOptions
from edgewarden.training.splits import split_by_group

LABEL_NOISE = 0.03  # what the paper's precision of 98% and recall of 78% imply
SEEDS, QUICK_SEEDS = 5, 2


def paper_examples(sources: Sequence[Source], intake: Intake, seed: int) -> list[Examples]:
    """Labelled data as it is. Or logs with injected attacks: with label noise, then without."""
    own = replace(intake, notes=[], skipped=Counter(), places={})  # labelled data is read again
    records = pl.concat(read_records(sources, own, labels=True, needs=("device", "rssi")))
    if records[LABEL].count():
        return [paper.labelled_examples(sources, FEATURES, intake)]
    for sentence in own.account():
        intake.note(sentence)
    intake.note(
        "The logs have no labels, so the attacks, batteries and altitudes were injected, with "
        f"{LABEL_NOISE:.0%} label noise."
    )
    tables = (Source("the logs", frame=augment(records, seed, noise)) for noise in (LABEL_NOISE, 0))
    return [paper.labelled_examples([table], FEATURES, Intake()) for table in tables]


def run(sources: Sequence[Source], output: Path, options: StudyOptions, intake: Intake) -> None:
    examples = paper_examples(sources, intake, options.seed)
    split, *noiseless = (split_by_group(rows, options.seed, "device") for rows in examples)
    seeds = range(options.seed, options.seed + (QUICK_SEEDS if options.quick else SEEDS))
    trials = run_experiments(split, seeds, options.epochs)
    clean = run_experiments(noiseless[0], seeds, options.epochs, ablate=False) if noiseless else []
    write_up(split, trials, clean, options, intake.account()).write(output)
