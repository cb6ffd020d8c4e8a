"""Training: inject attacks where there are no labels, fit the student, then set its threshold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from edgewarden.detectors.lorawan.alerts.student import FIRM_SCORES, THRESHOLDS
from edgewarden.detectors.lorawan.description import DESCRIPTION
from edgewarden.detectors.lorawan.detector import StreamingDetector
from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S
from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.records import LABEL
from edgewarden.detectors.lorawan.simulation import campaign
from edgewarden.detectors.lorawan.simulation.attacks import DEPLETION, JAMMING, NORMAL
from edgewarden.detectors.lorawan.simulation.fleet import simulate_fleet
from edgewarden.detectors.lorawan.stream.features import CLASSES, FEATURES
from edgewarden.detectors.lorawan.stream.layout import LEARNING_UPLINKS
from edgewarden.detectors.lorawan.stream.network import NetworkState
from edgewarden.detectors.lorawan.stream.update import NOTABLE
from edgewarden.detectors.lorawan.streaming import Rows, as_examples
from edgewarden.detectors.lorawan.training.mishaps import with_mishaps
from edgewarden.errors import InputError
from edgewarden.incidents import Incident, IncidentTracker
from edgewarden.labels import have_spans
from edgewarden.models.model import Model
from edgewarden.progress import track
from edgewarden.sources import Intake, Source
from edgewarden.training.calibration import calibrate
from edgewarden.training.fitting import Fitter, assemble
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import split_by_group

EPISODES = 4000  # enough attacks to learn from
MIN_PASSES, MAX_PASSES = 5, 20  # attacked copies of the logs; a few devices soon teach all they can
FLEET_DEVICES, FLEET_DAYS = 70, 4.0  # a new simulated fleet in each pass fills out the real one
QUIET_SHARE = 0.015  # of the uplinks that no screen noticed, which are all much alike
EPISODE_ROWS = 15  # past this many notable uplinks in a day, a device's are kept ever more rarely
MARKED_COPIES = 5  # an operator's verdict on an incident counts this many times
AFTERMATH_ROWS = 30  # a device's features go on showing an attack for this long
FALSE_ALARMS_PER_DEVICE_DAY = 1 / 600
# The thresholds to try. Jamming leaves only a few uplinks to judge; depletion leaves plenty.
_SURER = (0.8, 0.9, 0.95, 0.98, 0.995, 0.999, 0.9999)
CANDIDATES = {DEPLETION: _SURER, JAMMING: (0.1, 0.2, 0.3, 0.4, 0.5, 0.65, *_SURER)}
# Of the false alarms, the share that may be jamming worth waking someone for.
FIRM_SHARE, FIRM_CANDIDATES = 0.1, (0.5, 0.65, 0.8, 0.85, 0.9, 0.93, *_SURER[2:])
NEVER = 1 - 1e-9
LEARNED_ATTACKS = (
    "channel",
    "noise",
    "reactive",
    "uplinks",
    "retransmissions",
    "rejoins",
    "drain",
    "slow_rate",
)
IS_ATTACK = pl.col(LABEL).is_in(CLASSES[1:])  # of a kind that the model is to find
_REPLAYED_ROWS = 1 << 16  # between looks at whether a threshold has already failed

Attacks = Mapping[str, NDArray[np.float64]]  # by device, the times of its attacked records


def train(sources: Sequence[Source], options: TrainOptions, intake: Intake, fit: Fitter) -> Model:
    records = pl.concat(read_records(sources, intake, labels=True, in_memory=True))
    # Spans are only an operator's marks, and leave most attacks to be injected.
    labelled = not have_spans(sources) and records[LABEL].null_count() < records.height
    rng = np.random.default_rng(options.seed)
    if labelled:
        parts, source = [_training_rows(records, rng, thin=False)], "labelled logs"
    else:
        parts, episodes = _injected(records, rng, intake)
        source = f"logs and a simulated fleet, with {episodes:,} injected attacks"
    examples = as_examples(parts, FEATURES, CLASSES)
    if options.features:
        examples = examples.with_features(options.features)
    split = split_by_group(examples, options.seed, "device")
    fitted = fit(split, options)
    card = f"Trained on {source}."
    if not labelled:
        card += " The test metrics are per uplink, on a sample that is mostly hard cases."
    return _with_threshold(
        assemble("lorawan", fitted, split, options.seed, card=card), records, options, intake
    )


def _injected(
    records: pl.DataFrame, rng: np.random.Generator, intake: Intake
) -> tuple[list[Rows], int]:
    marked = records[LABEL].is_not_null().any()
    records = records.with_columns(pl.col(LABEL).fill_null(NORMAL))
    devices = 0 if records["time"].has_nulls() else campaign.survey(records).height
    if not devices:
        raise InputError(
            f"No device in the logs has {2 * campaign.PAST_UPLINKS} timed uplinks on one counter, "
            "so there is nothing to learn from. Give longer logs, or use the default model."
        )
    parts = [_training_rows(records, rng, thin=False, notable_only=True)] * (MARKED_COPIES * marked)
    episodes = 0
    for _ in track(range(min(max(devices // 8, MIN_PASSES), MAX_PASSES)), "Injecting attacks"):
        fleet = simulate_fleet(FLEET_DEVICES, FLEET_DAYS, seed=int(rng.integers(1 << 32)))
        for network in (records, fleet):
            attacked, counts = campaign.attack(with_mishaps(network, rng), rng, LEARNED_ATTACKS)
            parts.append(_training_rows(attacked, rng, thin=True))
            episodes += counts.total()
        if episodes >= EPISODES:
            break
    intake.note(f"{episodes:,} attacks were injected to learn from; the logs are taken as benign.")
    return parts, episodes


def _training_rows(
    records: pl.DataFrame, rng: np.random.Generator, thin: bool, notable_only: bool = False
) -> Rows:
    """The features of the records, as the detector computes them. `thin` keeps the hard cases."""
    x, marks = NetworkState().trace(records)
    keep = marks == NOTABLE if notable_only else marks > 0
    keep &= records[LABEL].is_not_null().to_numpy()
    if thin:
        attacked = IS_ATTACK.cast(pl.Int8)
        lately = attacked.rolling_max(AFTERMATH_ROWS, min_samples=1).over("device") > attacked
        nth = pl.col("notable").cum_sum().over("device", pl.col("time") // DAY_S)
        share = pl.when("notable").then((EPISODE_ROWS / nth) ** 2).otherwise(QUIET_SHARE)
        wanted = ~lately & (share > pl.Series(rng.random(len(x))))
        keep &= records.with_columns(notable=marks == NOTABLE).select(wanted).to_series().to_numpy()
    return records.select("device", LABEL).filter(keep), x[keep]


def _with_threshold(
    model: Model, records: pl.DataFrame, options: TrainOptions, intake: Intake
) -> Model:
    """The lowest threshold at which the logs, outside their labelled attacks, keep to the rate."""
    hours = (pl.col("time") // HOUR_S).n_unique()
    days = records.select(hours).item() * HOUR_S / DAY_S
    devices = records.group_by("device").agg(pl.len(), days=(pl.col("time") // DAY_S).n_unique())
    device_days = int(devices.filter(pl.col("len") >= LEARNING_UPLINKS)["days"].sum())
    per_day = options.false_alarms
    if per_day is None:
        # At least one of each threat, or one real event in a short log would deafen the model.
        per_day = max(FALSE_ALARMS_PER_DEVICE_DAY * device_days, len(CANDIDATES)) / days
    attacked = records.filter(IS_ATTACK).select("device", "time")
    attacks = {device: rows["time"].to_numpy() for (device,), rows in attacked.group_by("device")}
    # What the rules raise is there at any threshold, and is not the model's doing.
    by_rules = {one.id for one in _replay(model, records, {THRESHOLDS: {JAMMING: NEVER}})}

    def false_alarms(threat: str, threshold: float, firm: float = 0.0) -> Iterator[Incident]:
        settings = {THRESHOLDS: {threat: threshold}, FIRM_SCORES: {threat: firm}}
        for one in _replay(model, records, settings):
            counts = one.threat == threat and one.id not in by_rules
            if counts and not _is_attack(one, attacks) and not (firm and one.severity == "low"):
                yield one

    thresholds, total = {}, 0
    for shares, (threat, candidates) in enumerate(CANDIDATES.items(), 1):
        # Each threat may spend its share, and what those before it left.
        allowed = per_day * days * shares / len(CANDIDATES) - total
        thresholds[threat], count = calibrate(candidates, partial(false_alarms, threat), allowed)
        total += count
    replay = partial(false_alarms, JAMMING, thresholds[JAMMING])
    firm, woken = calibrate(FIRM_CANDIDATES, replay, FIRM_SHARE * per_day * days)
    said = (
        f"With thresholds set for {per_day:.2g} false alarms a day, the logs give {total:,} in "
        f"{days:,.1f} days; jamming at medium or above is {woken:,} of them."
    )
    intake.note(said)
    card = f"{model.origin.card} {said}"
    origin = msgspec.structs.replace(model.origin, card=card)
    settings = {THRESHOLDS: thresholds, FIRM_SCORES: {JAMMING: firm}}
    return replace(model, settings=settings, origin=origin)


def _replay(model: Model, records: pl.DataFrame, settings: dict[str, Any]) -> Iterator[Incident]:
    detector = StreamingDetector(replace(model, settings=settings), Intake())
    batches = map(detector.feed, records.iter_slices(_REPLAYED_ROWS))
    return IncidentTracker(DESCRIPTION).replay(batches)


def _is_attack(incident: Incident, attacks: Attacks) -> bool:
    start, end = incident.start - HOUR_S, incident.end or np.inf
    attacked = (attacks[device] for device in incident.devices if device in attacks)
    return any(((start <= times) & (times <= end)).any() for times in attacked)
