"""The LoRaWAN detector on real logs, and on attacks injected into real traffic.

The default model was trained on the first week of LoED, so injection uses the second. `--week 1`
is for development. Each run attacks a few devices at scattered times, and an attack counts as
caught only if a new incident of the right threat names the victim while it lasts.
"""

import argparse
import math
import tempfile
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
from edgewarden.training.options import SimulateOptions

ATTACKS = ("jamming", "battery_depletion")
RUNS_A_ROUND = 4  # each attacks a quarter of the devices
WARM_UP_S = DAY_S
Rng, Frame = np.random.Generator, pl.DataFrame
Injected = tuple[Frame, float]


def read(paths: Path | list[Path]) -> pl.DataFrame:
    return pl.concat(read_records(find_sources(paths), Intake()))


def detect(model: Model, records: pl.DataFrame) -> list[Incident]:
    if "altitude" in model.features:  # the paper's model needs two columns that LoED lacks
        records = records.with_columns(altitude_m=6.0, battery_percent=94.0)
    changes = IncidentTracker(describe("lorawan")).apply(
        lorawan.start(model, Intake()).feed(records)
    )
    return list({change.incident.id: change.incident for change in changes}.values())


def utc(*parts: int) -> float:
    return datetime(*parts, tzinfo=UTC).timestamp()


def real_jammers(model: Model, folder: Path) -> None:
    quiet, first, last = utc(2023, 2, 8, 13, 59), utc(2023, 2, 8, 14, 16), utc(2023, 2, 8, 16, 59)
    found = detect(model, read(folder / "jammer_us915"))
    inside = [i for i in found if quiet <= i.raised <= last]
    delay_s = min((i.raised - first for i in inside if i.threat == "jamming"), default=np.inf)
    report(
        "US915 jammer",
        "jamming within 20 min; at most 3 incidents; none outside",
        f"{delay_s / 60:.0f} min; {len(inside)}; {len(found) - len(inside)} outside",
        delay_s <= 1200 and len(found) == len(inside) <= 3,
    )
    runs, flagged = Counter[str](), Counter[str]()
    for name, jammer, *_ in pl.read_csv(folder / "jammer_eu868.csv").iter_rows():
        threats = {i.threat for i in detect(model, read(folder / "jammer_eu868" / name))}
        runs[jammer] += 1
        flagged[jammer] += bool(
            threats if jammer == "none" else threats & {"jamming", "frame_loss"}
        )
    report(
        "EU868 jammers",
        "every static run; no clean run",
        ", ".join(f"{flagged[kind]} of {runs[kind]} {kind}" for kind in sorted(runs, reverse=True)),
        flagged["static"] == runs["static"] and not flagged["none"],
    )


def quiet_networks(model: Model, folder: Path) -> None:
    logs = [folder / "chirpstack4", *sorted((folder / "campusiot").iterdir())]
    for log in (log for log in logs if not log.name.startswith("FTD")):  # those are mobile
        found = [i for i in detect(model, read(log)) if i.threat in ATTACKS]
        told = "; ".join(f"{i.threat} of {i.subject}: {i.evidence.split('. ')[0]}" for i in found)
        allowed = [i for i in found if (i.threat, i.subject) == (ATTACKS[1], "7894e80000054e0c")]
        report(
            log.name, "no jamming or depletion but one real jump", told or "none", found == allowed
        )


def loed(model: Model, records: pl.DataFrame, name: str) -> list[Incident]:
    found = detect(model, records)
    days = round((records["time"].max() - records["time"].min()) / DAY_S)
    attack_rate = sum(i.threat in ATTACKS for i in found) / days
    silence_rate = sum(i.threat == "silence" for i in found) / days
    measured = f"{attack_rate:.2f} and {silence_rate:.2f} a day"
    met = attack_rate <= 1 and silence_rate <= 5
    report(f"LoED, {name}", "at most 1 attack and 5 silence incidents a day", measured, met)
    return found


def loed_events(found: list[Incident]) -> None:
    def about(threat: str, gateway: str, day: int | None = None) -> list[Incident]:
        start = utc(2020, 7, day or 1)
        when = (i for i in found if day is None or start <= i.start < start + DAY_S)
        return [i for i in when if i.threat == threat and i.subject.endswith(gateway)]

    for work, incidents in {
        "gateway 1793 is deaf": about("deaf_gateway", "1793"),
        "gateway 1914 stops on 7 July": about("silence", "1914", 7),
        "ten devices at 2804 vanish on 3 July": about("silence", "2804", 3),
    }.items():
        told = "; ".join(
            f"after {format_duration(i.raised - i.start)}, {len(i.devices)} devices"
            for i in incidents
        )
        report(f"LoED: {work}", "reported", told or "missed", bool(incidents))


@dataclass(frozen=True)
class Trial:
    """An attack on one device: its records, start, period and loss give records and a deadline."""

    name: str
    threat: str
    inject: Callable[[pl.DataFrame, float, float, float, Rng], Injected]
    targeted: bool = False
    max_loss: float = 0.3
    any_time: bool = False  # also while the device is having a worse spell than its week


def losing(loss: float, frames: int) -> Trial:
    def inject(rows: Frame, start: float, period_s: float, usual: float, rng: Rng) -> Injected:
        span = Interval(start, start + frames * period_s)
        attacked = attacks.reactive_jammer(rows, span, 1 - (1 - loss) / (1 - usual), rng)
        # The last lost frames show only when another arrives.
        return attacked, attacked.filter(pl.col("time") >= span.end)["time"].min() or span.end

    return Trial(
        f"loss to {loss:.0%} for {frames} frames", ATTACKS[0], inject, (loss, frames) == (0.8, 40)
    )


def hurrying(factor: int, max_loss: float = 0.3) -> Trial:
    def inject(rows: Frame, start: float, period_s: float, _: float, rng: Rng) -> Injected:
        span = Interval(start, start + (100 / factor + 1) * period_s)
        return attacks.forced_uplinks(rows, span, factor, rng), span.end

    name = f"{factor} times the rate for 100 frames"
    return Trial(name, ATTACKS[1], inject, factor == 5 and max_loss == 0.3, max_loss)


def stopping(max_loss: float) -> Trial:
    def inject(rows: Frame, start: float, period_s: float, *_: object) -> Injected:
        return rows.filter(pl.col("time") < start), start + max(10 * period_s, 6 * HOUR_S)

    return Trial("a stop, within 10 periods or 6 h", "silence", inject, max_loss == 0.3, max_loss)


TRIALS = (
    *(
        losing(loss, frames)
        for loss, frames in ((0.5, 40), (0.65, 40), (0.8, 20), (0.8, 40), (0.9, 40))
    ),
    replace(losing(0.8, 40), targeted=False, any_time=True),
    *(hurrying(factor) for factor in (2, 3, 5, 10)),
    hurrying(5, max_loss=0.8),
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
                if starts.height:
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
    targeted: bool,
    models: dict[str, Model],
    runs: Iterator[tuple[pl.DataFrame, list[Episode]]],
) -> None:
    delays_s: dict[str, list[float]] = {label: [] for label in models}
    for records, episodes in runs:
        for label, model in models.items():
            found = [i for i in detect(model, records) if i.threat == threat]
            for counts, span in episodes:
                raised = (
                    i.raised for i in found if counts(i) and span.start <= i.raised <= span.end
                )
                delays_s[label].append(min(raised, default=np.nan) - span.start)
    recalls = {label: np.isfinite(delays).mean() for label, delays in delays_s.items()}
    told = "; ".join(
        f"{label}: {recalls[label]:.0%} of {len(delays)}"
        + (f", median delay {format_duration(np.nanmedian(delays))}" if recalls[label] else "")
        for label, delays in delays_s.items()
    )
    met = recalls["default"] >= 0.9 if targeted else None
    report(f"Injected: {name}", "90%" if targeted else "", told, met)


def paper_model(days: list[Path]) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "paper.parquet")
        lorawan.simulate(find_sources(days), table, SimulateOptions(recipe="paper"), Intake())
        return edgewarden.train("lorawan", table, features=("rssi", "altitude", "battery_level"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="lorawan")
    parser.add_argument("--week", type=int, choices=(1, 2), default=2)
    parser.add_argument("--rounds", type=int, default=5, help="attacks on each device, for targets")
    parser.add_argument("--targets-only", action="store_true")
    args = parser.parse_args()
    folder, model = data_folder() / "lorawan", edgewarden.load(args.model)
    days = sorted((folder / "loed").iterdir())
    real_jammers(model, folder)
    quiet_networks(model, folder)
    loed_events(loed(model, read(days[: 7 * args.week]), f"days 1 to {7 * args.week}"))
    records = read(days[7 * args.week - 7 : 7 * args.week]).with_columns(label=pl.lit("normal"))
    if args.week == 2:
        loed(model, records, "days 8 to 14 alone")
    models = {"default": model, "paper": paper_model(days[:7])}
    devices, rng = campaign.survey(records), np.random.default_rng(0)
    for trial in (trial for trial in TRIALS if trial.targeted or not args.targets_only):
        runs = device_runs(trial, records, devices, args.rounds if trial.targeted else 2, rng)
        name = (
            f"{trial.name}, usual loss under {trial.max_loss:.0%}"
            + ", at any time" * trial.any_time
        )
        score(name, trial.threat, trial.targeted, models, runs)
    for share in (1.0,) if args.targets_only else (0.5, 0.8, 1.0):
        runs = channel_runs(records, share, 2 * args.rounds if share == 1 else 3, rng)
        score(f"a busy channel {share:.0%} blocked for 3 h", "jamming", share == 1, models, runs)


if __name__ == "__main__":
    main()
