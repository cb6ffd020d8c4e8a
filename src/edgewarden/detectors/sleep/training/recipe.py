"""Trains a sleep model from labelled runs, or from a site's own logs with attacks injected."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from edgewarden.detectors.sleep import paper
from edgewarden.detectors.sleep.alerts.detector import SleepDetector
from edgewarden.detectors.sleep.description import DESCRIPTION
from edgewarden.detectors.sleep.inputs import chosen, examples_of
from edgewarden.detectors.sleep.platforms import platform_named
from edgewarden.detectors.sleep.readers.runs import Run
from edgewarden.detectors.sleep.records import CLASSES, NORMAL
from edgewarden.detectors.sleep.simulation.injection import inject
from edgewarden.detectors.sleep.simulation.scenarios import THREATS
from edgewarden.detectors.sleep.stream.evidence import RAISING_EVIDENCE_S
from edgewarden.detectors.sleep.stream.features import FEATURES
from edgewarden.detectors.sleep.stream.reports import mote_numbers
from edgewarden.detectors.sleep.training import dataset
from edgewarden.errors import InputError
from edgewarden.incidents import Incident, IncidentTracker
from edgewarden.models.model import Labels, Model
from edgewarden.sources import Intake
from edgewarden.training.calibration import calibrate
from edgewarden.training.examples import UNLABELLED, Examples
from edgewarden.training.fitting import Fitter, assemble
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import Split, split_by_group

_TRAIN, _VALIDATION, _TEST = range(3)
_STRETCHES = 10  # of time, that a run is cut into when it has too few motes to split by
_WEAKEST_INJECTED = 0.2
_FALSE_INCIDENTS_PER_MOTE_DAY = 0.25  # allowed on logs with no attack, unless the user says
_RAISING_EVIDENCE_S = [RAISING_EVIDENCE_S * times for times in (1, 1.5, 2, 3, 5, 8)]


def train_model(runs: Sequence[Run], options: TrainOptions, intake: Intake, fit: Fitter) -> Model:
    benign = [run for run in runs if _is_benign(run)]
    card = f"Trained on {len(runs)} log{'s' * (len(runs) > 1)}"
    if any(run.labels is None for run in runs):
        intake.note("Logs with no labels were taken to hold no attack.")
    if injected := len(benign) == len(runs):
        intake.note("The attacks in training and in the test figures are injected, not real.")
        card += " with simulated attacks injected"
    versions = _labelled_versions(runs, injected, options.seed)
    if paper.owns(options.features or ()) or (options.arch in paper.ARCHS and not options.features):
        split = _paper_split(
            versions, paper.features_for(options.arch, options.features), options.seed
        )
        card += ". It reads raw counters, so it holds only for that firmware and report period."
    else:
        split = _student_split(versions, options.features or FEATURES, options.seed)
        options = dataset.student_options(options)
        card += f", and on {dataset.NETWORKS:,} simulated networks."
    if injected:
        split = replace(split, method=f"{split.method}; attacks injected")
    model = assemble("sleep", fit(split, options), split, options.seed, card=card)
    return _calibrated(model, benign, options.false_alarms, intake)


def _is_benign(run: Run) -> bool:
    return run.labels is None or not (run.labels > NORMAL).any()


def _labelled_versions(runs: Sequence[Run], injected: bool, seed: int) -> list[Run]:
    """Each run with labels and, where asked, once more under each attack."""
    rng = np.random.default_rng(seed)
    plain = [
        replace(run, labels=np.full(len(run.records), NORMAL)) if run.labels is None else run
        for run in runs
    ]
    attacked, refusal = [], None
    for run in runs if injected else ():
        try:
            attacked += [inject(run, [threat], _WEAKEST_INJECTED, rng) for threat in THREATS]
        except InputError as error:
            refusal = error  # such a run still shows what is normal
    if refusal and not attacked:
        raise refusal
    return plain + attacked


def _assign_parts(runs: Sequence[Run], labels: Labels, seed: int) -> tuple[Labels, str]:
    """Each record's part: _TRAIN, _VALIDATION, _TEST or UNLABELLED. Also the method.

    Whole runs are held out if there are enough to leave every class in training and an attack
    in the test. Failing that it is motes, and then stretches of time.
    """
    names = {name: number for number, name in enumerate(dict.fromkeys(run.name for run in runs))}
    run_of = np.concatenate([np.full(len(run.records), names[run.name]) for run in runs])
    mote_of = np.concatenate([mote_numbers(run.records)[1] for run in runs])
    stretch_of = np.concatenate(
        [np.linspace(0, _STRETCHES, len(run.records), False) for run in runs]
    )
    groupings = {
        "run": run_of,
        "mote": run_of * (mote_of.max() + 1) + mote_of,
        "time block": run_of * _STRETCHES + stretch_of.astype(np.int64),
    }
    rows = np.flatnonzero(labels != UNLABELLED)
    present, y = np.unique(labels[rows], return_inverse=True)
    classes = tuple(CLASSES[label] for label in present)
    for unit, groups in groupings.items():
        places = Examples(x=rows, y=y, groups=groups[rows], features=(), classes=classes)
        try:
            split = split_by_group(places, seed, unit)
        except InputError:
            continue
        if (labels[split.test.x] > NORMAL).any():
            parts = np.full(len(labels), UNLABELLED)
            for number, part in enumerate(split.parts.values()):
                parts[part.x] = number
            return parts, split.method
    raise InputError(
        f"{runs[0].name} has too few labelled attacks to both train and test on. Give longer logs "
        "or more of them, and check that the motes and times in the labels match the log."
    )


def _paper_split(runs: Sequence[Run], features: tuple[str, ...], seed: int) -> Split:
    examples = examples_of(runs, features)
    used = np.concatenate([paper.training_rows(run.records, features) for run in runs])
    labels = np.where(used, examples.y, UNLABELLED)
    if missing := [name for label, name in enumerate(CLASSES) if label not in labels]:
        raise InputError(
            f"No record is labelled {missing[0]}, so a model of the paper's cannot learn it. "
            "Add such a run, or leave out --arch: the default also learns from simulated attacks."
        )
    parts, method = _assign_parts(runs, labels, seed)
    train, validation, test = (
        examples.take(parts == part) for part in (_TRAIN, _VALIDATION, _TEST)
    )
    return Split(train, validation, test, method)


def _student_split(runs: Sequence[Run], features: tuple[str, ...], seed: int) -> Split:
    examples = examples_of(runs, features)
    parts, method = _assign_parts(runs, examples.y, seed)
    visible = np.where(parts == _TEST, UNLABELLED, examples.y)
    per_run = np.split(visible, np.cumsum([len(run.records) for run in runs])[:-1])
    visible_runs = [
        replace(run, labels=own)
        for run, own in zip(runs, per_run, strict=True)
        if (own != UNLABELLED).any()
    ]
    train, validation = (
        replace(part, x=chosen(part.x, features), features=features)
        for part in dataset.training_sets(visible_runs, seed, dataset.NETWORKS)
    )
    method += "; the validation part joined training, and fresh simulations took its place"
    return Split(train, validation, examples.take(parts == _TEST), method)


def _calibrated(
    model: Model, benign: Sequence[Run], per_day: float | None, intake: Intake
) -> Model:
    """Ask for more evidence until the logs with no attack raise few enough incidents."""
    if not benign:
        if per_day is not None:
            raise InputError("--false-alarms needs a log with no attack to count them on.")
        return model
    frames, platform = [run.records for run in benign], platform_named(intake.platform)
    mote_days = sum(frame.select(pl.sum("period_s")).item() for frame in frames) / 86_400
    days = sum(frame["time"][-1] - frame["time"][0] for frame in frames) / 86_400
    allowed = _FALSE_INCIDENTS_PER_MOTE_DAY * mote_days if per_day is None else per_day * days

    def false_alarms(candidate: Model) -> Iterator[Incident]:
        for frame in frames:
            verdicts = SleepDetector(candidate, platform).feed(frame)
            yield from IncidentTracker(DESCRIPTION).replay([verdicts])

    candidates = [replace(model, settings={"raising_evidence_s": s}) for s in _RAISING_EVIDENCE_S]
    calibrated, raised = calibrate(candidates, false_alarms, allowed)
    if raised <= allowed:
        return calibrated
    intake.note(
        f"The logs taken to hold no attack still raise {raised} incidents, so they may hold one. "
        "The model keeps the default threshold. Run `detect` on them."
    )
    return replace(model, settings={})
