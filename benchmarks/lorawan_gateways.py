"""How soon a failing LoRaWAN gateway is found, and how often a real network wakes someone.

`--held-out` takes the last eight days of `loed_later`, which did not shape the design.
"""

import argparse
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from harness import data_folder, report

import edgewarden
from edgewarden.detectors import describe, lorawan
from edgewarden.detectors.lorawan.radio import DAY_S, HOUR_S, MINUTE_S
from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.simulation import attacks
from edgewarden.detectors.lorawan.simulation.episodes import IS_UPLINK, Interval
from edgewarden.detectors.lorawan.simulation.fleet import simulate_fleet
from edgewarden.incidents import Incident, IncidentTracker, format_duration
from edgewarden.sources import Intake, find_sources

MODEL = edgewarden.load("lorawan")
LOST, BUSY_AN_HOUR, DEADLINE_S = 0.8, 500, 5 * MINUTE_S
HISTORY_S, FAULT_S = 8 * HOUR_S, 15 * MINUTE_S
KNOWN_STOPS = {  # the day of July, and the gateway
    "ten devices vanish": (3, "2804"),
    "gateway 1914 stops": (7, "1914"),
    "gateway 1794 stops": (23, "1794"),
    "gateway 1914 stops again": (28, "1914"),
    "gateway 1793 stops": (28, "1793"),
}
Fault = Callable[[pl.DataFrame, Interval, str, float], pl.DataFrame]  # of so many dB


def read(paths: Path | list[Path]) -> pl.DataFrame:
    return pl.concat(read_records(find_sources(paths), Intake()))


def detect(records: pl.DataFrame) -> list[Incident]:
    """Each incident as it was when it first became worth waking someone for."""
    verdicts = lorawan.start(MODEL, Intake()).feed(records)
    waking: dict[str, Incident] = {}
    tracker = IncidentTracker(describe("lorawan"))
    for change in (change for verdict in verdicts for change in tracker.apply([verdict])):
        if change.incident.severity != "low":
            waking.setdefault(change.incident.id, change.incident)
    return list(waking.values())


def at_random(records: pl.DataFrame, during: Interval, gateway: str, _: float) -> pl.DataFrame:
    hit = pl.Series(np.random.default_rng(int(during.start)).random(records.height) < LOST)
    return records.filter(~(during.inside & pl.col("gateway").eq_missing(gateway) & hit))


FAULTS: dict[str, tuple[Fault, str]] = {
    "noise": (attacks.noise_jammer, "jamming"),
    "a lost antenna": (attacks.antenna_fault, "deaf_gateway"),
    "chance": (at_random, "deaf_gateway"),
}


def busy_moments(records: pl.DataFrame, count: int) -> Iterator[tuple[str, float]]:
    """Gateways and times, each after an hour in which that gateway was busy."""
    hourly = records.filter(IS_UPLINK).group_by("gateway", hour=pl.col("time") // HOUR_S).len()
    first, last = records["time"][0] + HISTORY_S, records["time"][-1] - 2 * HOUR_S
    busy = hourly.filter(
        pl.col("len") >= BUSY_AN_HOUR, (pl.col("hour") * HOUR_S).is_between(first, last)
    ).sort("gateway", "hour")
    rng = np.random.default_rng(0)
    for gateway, hour, _ in busy[rng.integers(busy.height, size=count)].iter_rows():
        yield gateway, (hour + 1) * HOUR_S + rng.uniform(0, 10 * MINUTE_S)


def strength_db(fault: Fault, own: pl.DataFrame, gateway: str) -> float:
    """The least whole number of dB at which a gateway loses LOST of these uplinks."""
    always, low, high = Interval(-np.inf, np.inf), 0, 64
    while high - low > 1:
        middle = (low + high) // 2
        enough = fault(own, always, gateway, middle).height <= (1 - LOST) * own.height
        low, high = (low, middle) if enough else (middle, high)
    return high


def drops(name: str, records: pl.DataFrame, trials: int) -> None:
    records = records.with_columns(label=pl.lit("normal"))
    for cause, (fault, threat) in FAULTS.items():
        delays_s, named = [], 0
        for gateway, start in busy_moments(records, trials):
            window = records.filter(Interval(start - HISTORY_S, start + FAULT_S).inside)
            own = window.filter(IS_UPLINK, pl.col("time") > start - HOUR_S, gateway=gateway)
            db = 0 if fault is at_random else strength_db(fault, own, gateway)
            found = detect(fault(window, Interval(start, np.inf), gateway, db))
            found = [i for i in found if i.subject == gateway and i.as_of >= start]
            found = [i for i in found if i.threat in ("jamming", "deaf_gateway")]
            delays_s.append(found[0].as_of - start if found else np.inf)
            named += bool(found) and found[0].threat == threat
        in_time = np.mean(np.array(delays_s) <= DEADLINE_S)
        measured = (
            f"{in_time:.0%} of {trials} in 5 min; median {np.median(delays_s) / 60:.1f} min, "
            f"slowest {max(delays_s) / 60:.1f}; {named / trials:.0%} called {threat}"
        )
        report(f"{name}: a busy gateway loses 80% by {cause}", "5 min", measured, in_time >= 0.95)


def alerts(name: str, records: pl.DataFrame) -> None:
    days = records.select((pl.col("time") // HOUR_S).n_unique()).item() * HOUR_S / DAY_S
    found = detect(records)
    silences = sum(one.threat == "silence" for one in found)
    measured = f"{silences / days:.2f} a day: {silences} in {days:.0f} days"
    if name.startswith("LoED"):
        report(f"{name}: silence at medium or above", "1 a day", measured, silences <= days)
    for what, (day, gateway) in KNOWN_STOPS.items():
        start = datetime(2020, 7, day, tzinfo=UTC).timestamp()
        if records["time"][0] < start + HOUR_S < records["time"][-1]:
            stops = (i for i in found if i.threat == "silence" and 0 <= i.start - start < DAY_S)
            told = [i for i in stops if any(one.endswith(gateway) for one in i.gateways)]
            after = "; ".join(f"after {format_duration(i.as_of - i.start)}" for i in told)
            report(f"{name}: {what}", "medium or above", after or "missed", bool(told))
    whole = [one for one in found if one.scope != "device" and one.threat != "silence"]
    for threat in ("jamming", "deaf_gateway"):
        told = [f"{one.title}, {one.as_json()['raised']}" for one in whole if one.threat == threat]
        report(f"{name}: {threat} beyond one device", "", "; ".join(told) or "none")


def us915(folder: Path) -> None:
    labelled_from = datetime(2023, 2, 8, 14, 16, tzinfo=UTC).timestamp()
    found = [one for one in detect(read(folder / "jammer_us915")) if one.threat == "jamming"]
    delay_s = min(one.as_of for one in found) - labelled_from
    measured = f"{format_duration(delay_s)} after the first labelled row; {len(found)} in all"
    report("US915 jammer", "10 min", measured, 0 <= delay_s <= 10 * MINUTE_S)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--trials", type=int, default=100)
    args = parser.parse_args()
    folder = data_folder() / "lorawan"
    later = sorted((folder / "loed_later").iterdir(), key=lambda day: day.name.split("_")[::-1])
    stretches = {"LoED, 1 to 14 July": folder / "loed", "LoED, 23 to 29 July": later[:7]}
    if args.held_out:
        stretches = {"LoED, 30 July to 6 August": later[7:]}
    us915(folder)
    for name, days in stretches.items():
        alerts(name, records := read(days))
        drops(name, records, args.trials)
    fleet = simulate_fleet(devices=400, days=3, gateways=8, seed=int(args.held_out))
    alerts("Simulated", fleet)
    drops("Simulated", fleet, args.trials)


if __name__ == "__main__":
    main()
