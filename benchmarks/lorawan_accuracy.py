"""The LoRaWAN detector on real logs, and on attacks injected into real traffic.

The default model was trained on LoED's 1 to 7 and 23 to 30 July, so injection uses other days.
Each run attacks a few devices at scattered times, and an attack counts as caught only if a new
incident of the right threat names the victim while it lasts.
"""

import argparse
import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from harness import data_folder, report

import edgewarden
from edgewarden.detectors import describe, lorawan
from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S
from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.simulation import attacks, campaign
from edgewarden.detectors.lorawan.simulation.episodes import IS_UPLINK, Interval
from edgewarden.detectors.lorawan.stream.counters import COUNTER
from edgewarden.detectors.lorawan.stream.link import REGULAR_JITTER
from edgewarden.incidents import Incident, IncidentTracker, format_duration
from edgewarden.models.model import Model
from edgewarden.sources import Intake, find_sources

JAMMING, DEPLETION = "jamming", "battery_depletion"
FORGERIES = (JAMMING, "replay", "spoofing")
STRETCHES = {
    "1 to 7 July": "loed/0[1-7]_*",
    "8 to 14 July": "loed/0[89]_* loed/1*",
    "23 to 30 July": "loed_later/2* loed_later/30_*",
    "31 July to 6 August": "loed_later/31_* loed_later/0*",
}
RUNS_A_ROUND = 4  # each attacks a quarter of the devices
WARM_UP_S = DAY_S
Rng, Frame = np.random.Generator, pl.DataFrame
Injected = tuple[Frame, float]


class AlwaysSure:
    """In the student's place, this leaves the screens alone to decide."""

    def scores(self, x: np.ndarray) -> np.ndarray:
        return np.full((len(x), 3), 0.99, np.float32)


def read(paths: Path | list[Path]) -> pl.DataFrame:
    return pl.concat(read_records(find_sources(paths), Intake()))


def stretch(folder: Path, name: str) -> pl.DataFrame:
    return read([path for pattern in STRETCHES[name].split() for path in folder.glob(pattern)])


def revisions(model: Model, records: pl.DataFrame) -> list[Incident]:
    """Each incident, every time that it changed."""
    verdicts = lorawan.start(model, Intake()).feed(records)
    return [change.incident for change in IncidentTracker(describe("lorawan")).apply(verdicts)]


def detect(model: Model, records: pl.DataFrame) -> list[Incident]:
    return list({incident.id: incident for incident in revisions(model, records)}.values())


def urgent(incidents: list[Incident], *threats: str) -> list[Incident]:
    return [one for one in incidents if one.severity != "low" and one.threat in threats]


def utc(*parts: int) -> float:
    return datetime(*parts, tzinfo=UTC).timestamp()


def real_attacks(model: Model, folder: Path) -> None:
    for name, log, began, minutes in (
        ("US915", "jammer_us915", utc(2023, 2, 8, 14, 16), 10),
        ("Purdue", "jammer_purdue/indoor_2022-11-17.csv.gz", utc(2022, 11, 17, 20, 37), 4.35),
    ):
        found = urgent(revisions(model, read(folder / log)), JAMMING)
        delay = min((one.as_of - began for one in found), default=np.inf) / 60
        told = f"{delay:.1f} min, in {len({one.id for one in found})} incidents"
        report(f"{name} jammer", f"medium in {minutes:.1f} min", told, delay <= minutes)
    runs, flagged = Counter[str](), Counter[str]()
    for name, jammer, *_ in pl.read_csv(folder / "jammer_eu868.csv").iter_rows():
        found = detect(model, read(folder / "jammer_eu868" / name))
        runs[jammer] += 1
        flagged[jammer] += bool(found if jammer == "none" else urgent(found, JAMMING, "frame_loss"))
    report(
        "EU868 jammers",
        "medium on every static run; nothing on a clean run",
        ", ".join(f"{flagged[kind]} of {runs[kind]} {kind}" for kind in sorted(runs, reverse=True)),
        flagged["static"] == runs["static"] and not flagged["none"],
    )
    wormhole(model, folder / "wormhole_chirpotle")


def wormhole(model: Model, folder: Path) -> None:
    records = read(folder)
    labels = pl.read_csv(folder / "*.csv.gz", columns=["run", "attack_succeeded"])
    runs = records.hstack(labels).filter("attack_succeeded").partition_by("run")
    spans = [
        (one.raised, one.end or np.inf)
        for one in detect(model, records)
        if one.threat == "spoofing"
    ]
    covered = np.mean(
        [any(a <= run["time"][-1] and run["time"][0] <= b for a, b in spans) for run in runs]
    )
    alone = np.mean([any(i.threat == "spoofing" for i in detect(model, run)) for run in runs])
    told = f"{covered:.0%} of {len(runs)}; {alone:.0%} when each run is judged alone"
    report("ChirpOTLE's wormhole", "spoofing open during 90%", told, covered >= 0.9)


def quiet_networks(model: Model, folder: Path) -> None:
    logs = [folder / "chirpstack4", folder / "helium_outage", *(folder / "campusiot").iterdir()]
    for log in sorted(log for log in logs if not log.name.startswith("FTD")):  # those are mobile
        found = urgent(detect(model, read(log)), *FORGERIES, DEPLETION, "join_flood")
        told = "; ".join(f"{i.threat} of {i.subject}: {i.evidence.split('. ')[0]}" for i in found)
        allowed = [i for i in found if (i.threat, i.subject) == (DEPLETION, "7894e80000054e0c")]
        report(log.name, "no attack at medium but one real jump", told or "none", found == allowed)


def loed(models: dict[str, Model], records: pl.DataFrame, name: str) -> None:
    days = round((records["time"].max() - records["time"].min()) / DAY_S)
    found = {label: detect(model, records) for label, model in models.items()}
    weekly = {label: 7 * len(urgent(all_, *FORGERIES)) / days for label, all_ in found.items()}
    told = "; ".join(f"{label}: {rate:.1f}" for label, rate in weekly.items())
    work = f"LoED, {name}: jamming, replay and spoofing at medium"
    report(work, "2 a week", told, weekly["default"] <= 2)
    for severities in (("low",), ("medium", "high")):
        counts = Counter(one.threat for one in found["default"] if one.severity in severities)
        told = ", ".join(f"{count} {threat}" for threat, count in counts.most_common())
        report(f"LoED, {name}: all at {severities[0]}, in {days} days", "", told)


@dataclass(frozen=True)
class Trial:
    """An attack on one device: its records, start, period and loss give records and a deadline."""

    name: str
    threat: str
    inject: Callable[[pl.DataFrame, float, float, float, Rng], Injected]
    target: float = 0.0  # the share to catch
    max_loss: float = 0.3
    any_time: bool = False  # also while the device is having a worse spell than its week
    max_sf: int = 12


def losing(loss: float, frames: int) -> Trial:
    def inject(rows: Frame, start: float, period_s: float, usual: float, rng: Rng) -> Injected:
        span = Interval(start, start + frames * period_s)
        attacked = attacks.reactive_jammer(rows, span, 1 - (1 - loss) / (1 - usual), rng)
        # The last lost frames show only when another arrives.
        return attacked, attacked.filter(pl.col("time") >= span.end)["time"].min() or span.end

    return Trial(
        f"loss to {loss:.0%} for {frames} frames",
        JAMMING,
        inject,
        0.92 * ((loss, frames) == (0.8, 40)),
    )


def hurrying(factor: int, max_loss: float = 0.3) -> Trial:
    def inject(rows: Frame, start: float, period_s: float, _: float, rng: Rng) -> Injected:
        span = Interval(start, start + (100 / factor + 1) * period_s)
        return attacks.forced_uplinks(rows, span, factor, rng), span.end

    name = f"{factor} times the rate for 100 frames"
    return Trial(name, DEPLETION, inject, 0.98 * (factor == 5 and max_loss == 0.3), max_loss)


def stopping(max_loss: float) -> Trial:
    def inject(rows: Frame, start: float, period_s: float, *_: object) -> Injected:
        return rows.filter(pl.col("time") < start), start + max(10 * period_s, 6 * HOUR_S)

    return Trial(
        "a stop, within 10 periods or 6 h", "silence", inject, 0.99 * (max_loss == 0.3), max_loss
    )


def slowing() -> Trial:
    def inject(rows: Frame, start: float, period_s: float, *_: object) -> Injected:
        span = Interval(start, start + 40 * period_s)
        return attacks.slow_rate(rows, span), span.end

    return Trial("SF12 for 40 frames", DEPLETION, inject, max_sf=campaign.MAX_SLOWED_SF)


TRIALS = (
    *(
        losing(loss, frames)
        for loss, frames in ((0.5, 40), (0.65, 40), (0.8, 20), (0.8, 40), (0.9, 40))
    ),
    replace(losing(0.8, 40), target=0, any_time=True),
    *(hurrying(factor) for factor in (2, 3, 5, 10)),
    hurrying(5, max_loss=0.8),
    slowing(),
    *(stopping(max_loss) for max_loss in (0.3, 0.6, 0.8)),
)
Episode = tuple[Callable[[Incident], bool], Interval]  # whose incident would count, and when


def openings(rows: pl.DataFrame, period_s: float, earliest: float) -> pl.DataFrame:
    """When an attack on a device could `start`, and its `loss` over the 100 uplinks before."""
    step = pl.col("fcnt").diff() % COUNTER
    frames = rows.filter(IS_UPLINK).filter(step.ne_missing(0)).with_columns(step=step)
    sent = pl.col("step").rolling_mean(100, min_samples=campaign.PAST_UPLINKS)
    latest = rows["time"].max() - max(45 * period_s, 6 * HOUR_S)
    return (
        frames.filter(pl.col("step") <= attacks.LONGEST_STEP)
        .select(start=pl.col("time") + 1, loss=1 - 1 / sent)
        .filter(pl.col("start").is_between(earliest, latest), pl.col("loss").is_not_null())
    )


def device_runs(
    trial: Trial, records: pl.DataFrame, devices: pl.DataFrame, rounds: int, rng: Rng
) -> Iterator[tuple[pl.DataFrame, list[Episode]]]:
    pool = devices.filter(pl.col("jitter") < REGULAR_JITTER, pl.col("loss") < trial.max_loss)
    own = records.partition_by("device", as_dict=True)
    for _ in range(rounds):
        shuffled = pool[rng.permutation(pool.height)]
        for victims in shuffled.iter_slices(math.ceil(pool.height / RUNS_A_ROUND)):
            parts, episodes = dict(own), []
            for device, period_s, week_loss in victims["device", "period_s", "loss"].iter_rows():
                starts = openings(own[device,], period_s, records["time"][0] + WARM_UP_S)
                if trial.any_time:
                    starts = starts.with_columns(loss=week_loss)
                starts = starts.filter(pl.col("loss") < trial.max_loss)
                if starts.height and own[device,]["sf"].median() <= trial.max_sf:
                    start, loss = starts.row(int(rng.integers(starts.height)))
                    parts[device,], end = trial.inject(own[device,], start, period_s, loss, rng)
                    episodes.append((lambda i, one=device: one in i.devices, Interval(start, end)))
            hit = pl.col("device").is_in(victims["device"].implode()).fill_null(False)
            attacked = [records.filter(~hit), *(parts[device,] for device in victims["device"])]
            yield pl.concat(attacked).sort("time", maintain_order=True), episodes


def channel_runs(
    records: pl.DataFrame, share: float, runs: int, rng: Rng
) -> Iterator[tuple[pl.DataFrame, list[Episode]]]:
    """Once a day, block a channel that would have carried 30 uplinks or more, of 3 devices."""
    first = records["time"][0]
    for _ in range(runs):
        attacked, episodes = records, []
        for day in range(1, 7):
            start = first + day * DAY_S + rng.uniform(0, 18 * HOUR_S)
            span = Interval(start, start + 3 * HOUR_S)
            channels = records.filter(IS_UPLINK, span.inside).group_by("gateway", "frequency_hz")
            busy = channels.agg(pl.len(), pl.n_unique("device")).sort("gateway", "frequency_hz")
            busy = busy.filter(pl.col("len") >= 30, pl.col("device") >= 3)
            gateway, hz, *_ = busy.row(int(rng.integers(busy.height)))
            attacked = attacks.channel_jammer(attacked, span, gateway, hz, share, rng)
            episodes.append((lambda i, at=gateway: i.scope == "channel" and at in i.subject, span))
        yield attacked, episodes


def score(
    name: str,
    threat: str,
    target: float,
    models: dict[str, Model],
    runs: Iterator[tuple[pl.DataFrame, list[Episode]]],
) -> None:
    results: dict[str, list[tuple[float, bool]]] = {label: [] for label in models}
    for records, episodes in runs:
        for label, model in models.items():
            found = [i for i in detect(model, records) if i.threat == threat]
            for counts, span in episodes:
                new = [i for i in found if counts(i) and span.start <= i.raised <= span.end]
                delay_s = min((i.raised for i in new), default=np.nan) - span.start
                results[label].append((delay_s, bool(urgent(new, threat))))
    told, met = [], None
    for label, pairs in results.items():
        delays_s, woken = np.array(pairs).T
        caught = np.isfinite(delays_s).mean()
        delay = f", median delay {format_duration(np.nanmedian(delays_s))}" if caught else ""
        told.append(f"{label}: {caught:.0%} of {len(pairs)}, {woken.mean():.0%} at medium{delay}")
        if target and label == "default":
            met = round(caught, 2) >= target and woken.mean() >= 0.8
    report(f"Injected: {name}", f"{target:.0%}; 80% at medium" * bool(target), "; ".join(told), met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="lorawan")
    parser.add_argument("--inject-into", choices=STRETCHES, default="8 to 14 July")
    parser.add_argument("--rounds", type=int, default=5, help="attacks on each device, for targets")
    parser.add_argument("--targets-only", action="store_true")
    args = parser.parse_args()
    folder, model = data_folder() / "lorawan", edgewarden.load(args.model)
    models = {"default": model, "rules alone": replace(model, predictor=AlwaysSure())}
    real_attacks(model, folder)
    quiet_networks(model, folder)
    for name in STRETCHES:
        loed(models, stretch(folder, name), name)
    records = stretch(folder, args.inject_into).with_columns(label=pl.lit("normal"))
    devices, rng = campaign.survey(records), np.random.default_rng(0)
    for trial in (trial for trial in TRIALS if trial.target or not args.targets_only):
        runs = device_runs(trial, records, devices, args.rounds if trial.target else 2, rng)
        name = f"{trial.name}, usual loss under {trial.max_loss:.0%}"
        score(name + ", at any time" * trial.any_time, trial.threat, trial.target, models, runs)
    for share in (1.0,) if args.targets_only else (0.5, 0.8, 1.0):
        runs = channel_runs(records, share, 2 * args.rounds if share == 1 else 3, rng)
        name = f"a busy channel {share:.0%} blocked for 3 h"
        score(name, JAMMING, 0.98 * (share == 1), {"default": model}, runs)


if __name__ == "__main__":
    main()
