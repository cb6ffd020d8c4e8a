"""How the sleep student does on runs that it never trained on, per record and per incident.

python benchmarks/sleep_accuracy.py              every accuracy figure
python benchmarks/sleep_accuracy.py --save FILE  also train on all the runs: the default model
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from harness import data_folder, report

import edgewarden
from edgewarden.detectors import describe
from edgewarden.detectors.sleep.alerts.detector import SleepDetector
from edgewarden.detectors.sleep.platforms import PLATFORMS
from edgewarden.detectors.sleep.readers.runs import Run, read_runs, read_spans
from edgewarden.detectors.sleep.records import CLASSES, NORMAL, STATES
from edgewarden.detectors.sleep.simulation.simulator import simulated_run
from edgewarden.detectors.sleep.stream.features import FEATURES, mote_features, mote_numbers
from edgewarden.detectors.sleep.training import dataset
from edgewarden.incidents import Incident, IncidentTracker
from edgewarden.models.model import Metrics, Model, Predictor
from edgewarden.sources import Intake, find_sources
from edgewarden.training.examples import UNLABELLED
from edgewarden.training.fitting import assemble, fit
from edgewarden.training.metrics import measure
from edgewarden.training.options import DEFAULT_SEED, SimulateOptions, TrainOptions
from edgewarden.training.splits import Split

RECORDED_PERIOD_S = 5
TEMPORAL_SPLIT_S = 7_200
DEADLINE_S = 180
# Each fold has a run of each attack and a benign one. The 3-hour runs are a fold of their own.
FOLDS = (("b01", "b02", "b03", "b04"), ("b05", "b06", "b07", "b08"), ("b15", "b16", "b17", "b18"))
LONG = ("a_",)
LATE_S = 60  # into an attack, when watching begins late
CARD = (
    "Trained on 16 emulated runs (COOJA; Contiki 3.0 on Sky motes, RPL, ContikiMAC) recorded for "
    f"this project, and on {dataset.NETWORKS:,} networks from the energy model of `simulate "
    "sleep`. It has seen no attack on real hardware, and none under TSCH. It needs a few minutes "
    "of a mote at rest: an attack that starts at boot is found late or missed, and one under way "
    "when the log starts is nearly always missed. So is a barrage of one request in 5 s, and a "
    "flood where the CPU always reads 100%. It can take a mote that starts to relay for a "
    "barrage's victim, and congestion for a wormhole. Rebuild it with: python "
    "benchmarks/sleep_accuracy.py --save default.ewm"
)


@dataclass
class Tally:
    episodes: int = 0
    raised: int = 0
    in_time: int = 0
    named: int = 0
    named_in_time: int = 0
    attacks: int = 0
    incidents: int = 0
    false_incidents: int = 0
    peaceful_hours: float = 0.0
    delays_s: tuple[float, ...] = ()


def among(runs: Sequence[Run], prefixes: tuple[str, ...]) -> list[Run]:
    return [run for run in runs if Path(run.name).parent.name.startswith(prefixes)]


def as_model(predictor: Predictor) -> Model:
    return Model(
        detector="sleep", arch=dataset.ARCH, features=FEATURES, classes=CLASSES, predictor=predictor
    )


def every(run: Run, period_s: int) -> Run:
    """The run as if motes reported less often. As in a log, a report is labelled by its end."""
    members = dataset.joined_places(mote_numbers(run.records)[1], period_s // RECORDED_PERIOD_S)
    members = members[members[:, -1].argsort()]
    sums = {name: run.records[name].to_numpy()[members].sum(1) for name in ("period_s", *STATES)}
    last = members[:, -1]
    return Run(run.name, run.records[last].with_columns(**sums), run.labels[last])


def watched_late(run: Run) -> Run:
    """Only the attack, less its first minute."""
    times = run.records["time"].to_numpy()
    attacked = times[run.labels > NORMAL]
    seen = (times >= attacked[0] + LATE_S) & (times <= attacked[-1])
    return Run(run.name, run.records.filter(seen), run.labels[seen])


def per_record(judged: Sequence[tuple[Run, Predictor]]) -> Metrics:
    truth = np.concatenate([run.labels for run, _ in judged])
    scores = np.concatenate([one.scores(mote_features(run.records)) for run, one in judged])
    return measure(truth[truth != UNLABELLED], scores[truth != UNLABELLED], CLASSES)


def replay(run: Run, model: Model) -> tuple[list[Incident], list[tuple[float, Incident]]]:
    """The incidents as they ended, and each as it stood at each of its verdicts."""
    book, history = IncidentTracker(describe("sleep")), []
    for verdict in SleepDetector(model, PLATFORMS["sky"]).feed(run.records):
        history += [(verdict.time, change.incident) for change in book.apply([verdict])]
    return list({incident.id: incident for _, incident in history}.values()), history


def per_incident(judged: Sequence[tuple[Run, Predictor]], period_s: int) -> Tally:
    """An episode is raised when an open incident first lists its victim."""
    tally = Tally()
    for run, predictor in judged:
        incidents, history = replay(run, as_model(predictor))
        episodes = (
            read_spans(Path(run.name), Intake()).filter(pl.col("label") != "normal").drop("gateway")
        )
        watched_from = run.records["time"][0] - period_s
        episodes = episodes.with_columns(pl.col("start_s").clip(lower_bound=watched_from))
        attacks = episodes.select("start_s", "end_s").unique().rows()
        for victim, start_s, end_s, label in episodes.iter_rows():
            tally.episodes += 1
            listing = (
                (time, incident)
                for time, incident in history
                if victim in incident.devices and start_s <= time <= end_s + period_s
            )
            if first := next(listing, None):
                final = next(one for one in incidents if one.id == first[1].id)
                in_time, named = first[0] - start_s <= DEADLINE_S, final.threat == label
                tally.raised += 1
                tally.in_time += in_time
                tally.named += named
                tally.named_in_time += named and in_time
                tally.delays_s += (first[0] - start_s,)
        false = [
            incident
            for incident in incidents
            if not any(start <= incident.raised <= end + period_s for start, end in attacks)
        ]
        tally.attacks += len(attacks)
        tally.incidents += len(incidents) - len(false)
        tally.false_incidents += len(false)
        attacked = [pl.col("time").is_between(start, end) for start, end in attacks]
        benign = run.records.filter(~pl.any_horizontal(pl.lit(False), *attacked))
        tally.peaceful_hours += benign["period_s"].sum() / 3_600
    return tally


def report_unseen(what: str, judged: Sequence[tuple[Run, Predictor]], period_s: int) -> None:
    judged = [(every(run, period_s), predictor) for run, predictor in judged]
    metrics, tally = per_record(judged), per_incident(judged, period_s)
    aimed = period_s == RECORDED_PERIOD_S

    def line(figure: str, target: str, measured: str, met: bool) -> None:
        work = f"sleep, {what}, reports every {period_s} s: {figure}"
        report(work, target if aimed else "measured", measured, met if aimed else None)

    each = ", ".join(f"{name} {one.f1:.2f}" for name, one in metrics.per_class.items())
    line("macro F1", "0.80", f"{metrics.macro_f1:.3f} ({each})", metrics.macro_f1 >= 0.8)
    delay = f", median {np.median(tally.delays_s):.0f} s" if tally.delays_s else ""
    line(
        "victim episodes raised within 3 minutes",
        "90%",
        f"{tally.in_time} of {tally.episodes} ({tally.raised} at all{delay})",
        tally.in_time >= 0.9 * tally.episodes,
    )
    line(
        "with the right attack named",
        "80%",
        f"{tally.named_in_time} of {tally.episodes} ({tally.named} at all); "
        f"{tally.incidents} incidents for {tally.attacks} attacks",
        tally.named_in_time >= 0.8 * tally.episodes,
    )
    if tally.peaceful_hours >= 1:
        line(
            "false incidents",
            "1 per 24 mote-hours",
            f"{tally.false_incidents} in {tally.peaceful_hours:.1f} mote-hours",
            tally.false_incidents <= tally.peaceful_hours / 24,
        )


def report_temporal(runs: Sequence[Run]) -> None:
    def hide(run: Run, late: bool) -> Run:
        hidden = (run.records["time"].to_numpy() >= TEMPORAL_SPLIT_S) == late
        return replace(run, labels=np.where(hidden, UNLABELLED, run.labels))

    for networks, how in ((0, "those hours alone"), (dataset.NETWORKS, "with simulated networks")):
        predictor = dataset.fit_student([hide(run, True) for run in runs], DEFAULT_SEED, networks)
        accuracy = per_record([(hide(run, False), predictor) for run in runs]).accuracy
        report(
            f"sleep, temporal split, {how}: accuracy", "97%", f"{accuracy:.1%}", accuracy >= 0.97
        )


def report_public() -> None:
    runs = read_runs(find_sources(data_folder() / "sleep/public"), Intake())
    raised = [len(replay(run, edgewarden.load("sleep"))[0]) for run in runs]
    hours = sum(run.records["period_s"].sum() for run in runs) / 3_600
    measured = f"{len(runs)} logs, {hours:.1f} mote-hours, incidents in each: {raised}"
    report("sleep, public logs", "all read, none floods", measured, max(raised) <= 2)


def report_likeness(runs: Sequence[Run]) -> None:
    """Quartiles over motes of the mean duty cycles, in COOJA and in the energy model."""
    options, rng = SimulateOptions(duration_s=1_800.0), np.random.default_rng(DEFAULT_SEED)
    simulated = [simulated_run(threat, options, rng) for threat in CLASSES for _ in range(20)]

    def quartiles(some: Sequence[Run], label: int, state: str) -> str:
        duty = (pl.col(state) * 100 / (pl.col("cpu") + pl.col("lpm"))).mean()
        frames = (run.records.filter(run.labels == label) for run in some)
        means = pl.concat(frame.group_by("device").agg(duty) for frame in frames)[state]
        return "{1:.2f} ({0:.2f} to {2:.2f})".format(*np.percentile(means, (25, 50, 75)))

    for label, name in enumerate(CLASSES):
        measured = "; ".join(
            f"{state} {quartiles(runs, label, state)} and {quartiles(simulated, label, state)}"
            for state in ("cpu", "transmit", "listen")
        )
        report(f"sleep, {name}: duty in %, COOJA and simulated", "compared", measured)


def save_default(runs: Sequence[Run], test: Metrics, path: Path) -> None:
    train, validation = dataset.training_sets(runs, DEFAULT_SEED, dataset.NETWORKS)
    method = (
        "trained on every run; the test figures are those of the same recipe with whole runs held "
        "out, in 3 folds of the 12 shorter runs, which also shaped the design"
    )
    split = Split(train, validation, validation, method)  # `test` replaces its figures below
    fitted = fit(split, dataset.student_options(TrainOptions()))
    model = assemble("sleep", fitted, split, DEFAULT_SEED, card=CARD)
    edgewarden.save(replace(model, origin=msgspec.structs.replace(model.origin, test=test)), path)


def held_out(runs: Sequence[Run], unseen: Sequence[Run]) -> list[tuple[Run, Predictor]]:
    predictor = dataset.fit_student([run for run in runs if run not in unseen], DEFAULT_SEED)
    return [(run, predictor) for run in unseen]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path)
    save = parser.parse_args().save
    runs = read_runs(find_sources(data_folder() / "sleep/cooja"), Intake())
    judged = [pair for fold in FOLDS for pair in held_out(runs, among(runs, fold))]
    if save:
        save_default(runs, per_record(judged), save)
    for period_s in (RECORDED_PERIOD_S, 60, 300):
        report_unseen("unseen runs", judged, period_s)
    late = [(watched_late(run), one) for run, one in judged if (run.labels > NORMAL).any()]
    report_unseen("unseen runs watched from a minute into the attack", late, RECORDED_PERIOD_S)
    long = among(runs, LONG)
    report_unseen("runs attacked from boot, all held out", held_out(runs, long), RECORDED_PERIOD_S)
    singly = [pair for run in long for pair in held_out(runs, [run])]
    report_unseen("runs attacked from boot, one held out at a time", singly, RECORDED_PERIOD_S)
    report_temporal(long)
    report_public()
    report_likeness(runs)


if __name__ == "__main__":
    main()
