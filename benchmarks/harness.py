"""Timing and reporting, shared by the benchmarks."""

import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path


def data_folder() -> Path:
    if "EDGEWARDEN_DATA" not in os.environ:
        sys.exit("Set EDGEWARDEN_DATA to the folder of real data.")
    return Path(os.environ["EDGEWARDEN_DATA"]).resolve()


def race(
    runners: Mapping[str, Callable[[], object]], rounds: int = 7, calls: int = 1
) -> dict[str, float]:
    """Each runner's best seconds per call, after a warm-up. They take turns, to share any noise."""
    best = dict.fromkeys(runners, float("inf"))
    for run in runners.values():
        run()
    for _ in range(rounds):
        for name, run in runners.items():
            start = time.perf_counter()
            for _ in range(calls):
                run()
            best[name] = min(best[name], (time.perf_counter() - start) / calls)
    return best


def spoken(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def report(work: str, target: str, measured: str, met: bool | None = None) -> None:
    """Print one result as a JSON line, which `run.py` gathers into a table."""
    row = {"work": work, "target": target, "measured": measured}
    print(json.dumps(row | {"met": None if met is None else bool(met)}, ensure_ascii=False))
    sys.stdout.flush()


def report_race(work: str, seconds: Mapping[str, float], target: float) -> None:
    """Report "edgewarden" against the fastest of the other runners."""
    peers = {name: taken for name, taken in seconds.items() if name != "edgewarden"}
    ratio = min(peers.values()) / seconds["edgewarden"]
    times = ", ".join(f"{name} {spoken(taken)}" for name, taken in peers.items())
    measured = f"{ratio:.1f}x: {spoken(seconds['edgewarden'])} against {times}"
    report(work, f"{target:g}x", measured, ratio >= target)
