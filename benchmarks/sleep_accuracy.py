"""How the sleep detector does on runs that it never trained on, per report and per incident.

python benchmarks/sleep_accuracy.py              every accuracy figure
python benchmarks/sleep_accuracy.py --save FILE  also train on all the runs: the default model
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from harness import data_folder, report

import edgewarden
from edgewarden.detectors.sleep.alerts.detector import SleepDetector
from edgewarden.detectors.sleep.description import DESCRIPTION
from edgewarden.detectors.sleep.inputs import examples_of
from edgewarden.detectors.sleep.platforms import PLATFORMS
from edgewarden.detectors.sleep.readers.runs import Run, read_runs, read_spans
from edgewarden.detectors.sleep.records import CLASSES, IP_COUNTERS, NORMAL, PACKET_COUNTERS, STATES
from edgewarden.detectors.sleep.stream.features import FEATURES
from edgewarden.detectors.sleep.stream.reports import mote_numbers
from edgewarden.detectors.sleep.training import dataset
from edgewarden.detectors.sleep.training.augmentation import joined_places
from edgewarden.incidents import Incident, IncidentTracker
from edgewarden.models.model import Metrics, Model, Predictor
from edgewarden.sources import Intake, find_sources
from edgewarden.training.examples import UNLABELLED
from edgewarden.training.fitting import assemble, fit
from edgewarden.training.metrics import measure
from edgewarden.training.options import DEFAULT_SEED, TrainOptions
from edgewarden.training.splits import Split

# Each fold has a ContikiMAC run of each attack and a calm one, and a third of the TSCH runs.
CONTIKIMAC_FOLDS = ("b01 b02 b03 b04", "b05 b06 b07 b08", "b15 b16 b17 b18")
FIRST_TEST_RUN = "t66"  # the TSCH runs from here on had no part in the design
LATE_S = 60  # into an attack, when watching begins late
CARD = (
    "Trained on 78 emulated runs (COOJA) recorded for this project: 16 of Contiki 3.0 with "
    "ContikiMAC, and 62 of Contiki-NG with TSCH, over which more attacks were laid. Also on "
    f"{dataset.NETWORKS:,} networks from the energy model of `simulate sleep`, and on nine public "
    "logs taken to hold no attack, from jrm315/pervasive, roussieau/mobile, "
    "NomanAnjum09/SinkHole-DOS-HelloFlood-Simulation-Cooja, Adelsamir01/RPL-attacks, "
    "LukasVindbjerg/WirelessSensorNetworks, DaMole98/LPWN-project2 and "
    "TEXflip/LPW-networks-for-IoT-project. It has seen no attack on real hardware. Under TSCH it "
    "needs packet counters to find a weak attack, or one in a network whose routes are failing. "
    "An honest burst to one mote, such as a firmware update, looks like an attack. Rebuild it "
    "with: python benchmarks/sleep_accuracy.py --save default.ewm"
)
Judged = Sequence[tuple[Run, Model]]


@dataclass
class Tally:
    victims: int = 0
    named: int = 0  # in time, and under the right threat
    bystanders: int = 0  # listed in an attack's incident
    false_incidents: int = 0
    drains: int = 0
    calm_hours: float = 0.0
    delays_s: list[float] = field(default_factory=list)  # of the victims listed in time


def name_of(run: Run) -> str:
    return Path(run.name).parent.name


def as_model(predictor: Predictor) -> Model:
    return Model(
        detector="sleep", arch=dataset.ARCH, features=FEATURES, classes=CLASSES, predictor=predictor
    )


def without(run: Run, *counters: str) -> Run:
    return replace(run, records=run.records.drop(counters))


def each_minute(run: Run) -> Run:
    """A run of 5 s reports, summed. As in a log, a report is labelled by its end."""
    members = joined_places(mote_numbers(run.records)[1], 12)
    sums = {name: run.records[name].to_numpy()[members].sum(1) for name in ("period_s", *STATES)}
    last = members[:, -1]
    return Run(run.name, run.records[last].with_columns(**sums), run.labels[last])


def watched_late(run: Run) -> Run:
    """Only the attack, less its first minute."""
    times = run.records["time"].to_numpy()
    attacked = times[run.labels > NORMAL]
    seen = (times >= attacked[0] + LATE_S) & (times <= attacked[-1])
    return Run(run.name, run.records.filter(seen), run.labels[seen])


def per_report(judged: Judged) -> Metrics:
    truth = np.concatenate([run.labels for run, _ in judged])
    scores = np.concatenate(
        [model.scores(examples_of([run], model.features).x) for run, model in judged]
    )
    return measure(truth[truth != UNLABELLED], scores[truth != UNLABELLED], CLASSES)


def replay(run: Run, model: Model) -> list[tuple[float, Incident]]:
    """Each incident as it stood at each of its verdicts."""
    tracker, verdicts = IncidentTracker(DESCRIPTION), SleepDetector(model, PLATFORMS["sky"])
    return [
        (verdict.time, change.incident)
        for verdict in verdicts.feed(run.records)
        for change in tracker.apply([verdict])
    ]


def count(run: Run, model: Model, deadline_s: float, tally: Tally) -> None:
    """A victim is found when an open incident of an attack first lists it."""
    history = replay(run, model)
    final = {incident.id: incident for _, incident in history}
    spans = read_spans(Path(run.name), Intake()).filter(pl.col("label") != "normal")
    period_s = run.records["period_s"].median()
    joined_s = json.loads(Path(run.name).with_name("params.json").read_text()).get(
        "all_joined_s", 0
    )
    watched_from = max(run.records["time"][0] - period_s, joined_s)
    start, end = (spans["start_s"][0], spans["end_s"][0] + period_s) if len(spans) else (-1, -1)
    during = [(t, one) for t, one in history if one.threat in CLASSES and start <= t <= end]
    for victim, label in spans.select("device", "label").iter_rows():
        tally.victims += 1
        time, incident = next(((t, i) for t, i in during if victim in i.devices), (np.inf, None))
        if (delay_s := time - max(start, watched_from)) <= deadline_s:
            tally.delays_s.append(delay_s)
            tally.named += final[incident.id].threat == label
    tally.bystanders += len(
        {mote for _, one in during for mote in one.devices} - {*spans["device"]}
    )
    outside = [one.threat for one in final.values() if not start <= one.raised <= end]
    tally.false_incidents += sum(threat in CLASSES for threat in outside)
    tally.drains += outside.count("drain")
    calm = run.records.filter(~pl.col("time").is_between(start, end))
    tally.calm_hours += calm["period_s"].sum() / 3_600


def report_on(what: str, judged: Judged, deadline_s: int, target: float | None = None) -> None:
    tally = Tally()
    for run, model in judged:
        count(run, model, deadline_s, tally)
    found = len(tally.delays_s)
    report(
        f"sleep, {what}: victims within {deadline_s // 60} minutes",
        f"{target:.0%}" if target else "measured",
        f"{found} of {tally.victims}, median {np.median(tally.delays_s or [np.nan]):.0f} s; "
        f"{tally.named} rightly named; {tally.bystanders} other motes listed; "
        f"macro F1 {per_report(judged).macro_f1:.2f}",
        found >= target * tally.victims if target else None,
    )
    if tally.calm_hours >= 1:
        report(
            f"sleep, {what}: false attack incidents",
            "1 in 72 mote-hours",
            f"{tally.false_incidents} in {tally.calm_hours:.0f} mote-hours; {tally.drains} drains",
            tally.false_incidents <= tally.calm_hours / 72,
        )


def report_tsch(what: str, judged: Judged) -> None:
    report_on(f"{what}, all counters", judged, 300, 0.9)
    report_on(f"{what}, link counters", [(without(r, *IP_COUNTERS), m) for r, m in judged], 300)
    alone = [(without(run, *PACKET_COUNTERS), model) for run, model in judged]
    report_on(f"{what}, energy alone", alone, 300, 0.6)


def report_contikimac(judged: Judged) -> None:
    report_on("ContikiMAC", judged, 180, 0.88)
    report_on("ContikiMAC, a report a minute", [(each_minute(r), m) for r, m in judged], 300)
    late = [(watched_late(run), model) for run, model in judged if (run.labels > NORMAL).any()]
    report_on("ContikiMAC, watched from a minute into the attack", late, 300, 0.7)


def report_public(judged: Judged) -> None:
    threats = [
        one.threat for pair in judged for one in {i.id: i for _, i in replay(*pair)}.values()
    ]
    hours = sum(run.records["period_s"].sum() for run, _ in judged) / 3_600
    report("sleep, public logs", "measured", f"{len(judged)} in {hours:.0f} mote-hours: {threats}")


def public_logs() -> list[Run]:
    """Other people's networks, which hold no denial of sleep."""
    folders = [data_folder() / "sleep/public", data_folder() / "sleep/public_tsch"]
    runs = read_runs(find_sources(folders), Intake())
    return [replace(run, labels=np.full(len(run.records), NORMAL)) for run in runs]


def for_training(runs: Sequence[Run]) -> list[Run]:
    """Only attackers are unlabelled in these runs, and they are no victims."""
    return [replace(run, labels=run.labels.clip(min=NORMAL)) for run in runs]


def held_out(runs: Sequence[Run], unseen: Sequence[Run]) -> Judged:
    seen = for_training([run for run in runs if run not in unseen])
    model = as_model(dataset.fit_student(seen, DEFAULT_SEED))
    return [(run, model) for run in unseen]


def cross_validated(runs: Sequence[Run]) -> Judged:
    tsch = [run for run in runs if name_of(run)[0] == "t"]
    tsch.sort(key=lambda run: name_of(run).split("_")[1])
    public, judged = [run for run in runs if name_of(run)[0] == "p"], []
    for fold, names in enumerate(CONTIKIMAC_FOLDS):
        contikimac = [run for run in runs if name_of(run)[:3] in names.split()]
        judged += held_out(runs, contikimac + (tsch + public)[fold :: len(CONTIKIMAC_FOLDS)])
    return judged


def save_default(runs: Sequence[Run], test: Metrics, path: Path) -> None:
    train, validation = dataset.training_sets(for_training(runs), DEFAULT_SEED, dataset.NETWORKS)
    method = (
        "trained on every run; the test figures are those of the same recipe with whole runs held "
        "out, in 3 folds of 55 runs and the public logs, which also shaped the design"
    )
    split = Split(train, validation, validation, method)  # `test` replaces its figures below
    fitted = fit(split, dataset.student_options(TrainOptions()))
    model = assemble("sleep", fitted, split, DEFAULT_SEED, card=CARD)
    edgewarden.save(replace(model, origin=msgspec.structs.replace(model.origin, test=test)), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", type=Path)
    save = parser.parse_args().save
    logs = [
        log for part in ("cooja", "tsch") for log in (data_folder() / "sleep" / part).glob("*/*.gz")
    ]
    runs = read_runs(find_sources(sorted(logs)), Intake())
    test = [run for run in runs if name_of(run) >= FIRST_TEST_RUN]
    runs += public_logs()
    judged = cross_validated([run for run in runs if run not in test])
    report_contikimac([pair for pair in judged if name_of(pair[0])[0] == "b"])
    report_tsch("TSCH, cross-validated", [pair for pair in judged if name_of(pair[0])[0] == "t"])
    report_public([pair for pair in judged if name_of(pair[0])[0] == "p"])
    report_tsch("TSCH, the test runs", held_out(runs, test))
    if save:
        save_default(runs, per_report(judged), save)


if __name__ == "__main__":
    main()
