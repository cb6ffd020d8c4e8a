"""LoRaWAN logs to incidents: against only reading them, and at ten times the size."""

import gzip
import json
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from harness import data_folder, race, report, report_race, spoken

import edgewarden

COPIES = 10
DATE = re.compile(rb"\d{4}-\d\d-\d\d(?=T)")
PEAK_MEMORY = """
import re, sys, edgewarden
edgewarden.detect("lorawan", sys.argv[1])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def loads_loop(path: Path) -> None:
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            json.loads(line)


def later(text: bytes, days: int) -> bytes:
    """A log with every date moved on."""
    found = sorted(set(DATE.findall(text)), reverse=True)
    for old in found if days else ():
        text = text.replace(old, str(date.fromisoformat(old.decode()) + timedelta(days)).encode())
    return text


def peak_megabytes(path: Path) -> float:
    command = [sys.executable, "-c", PEAK_MEMORY, str(path)]
    return int(subprocess.run(command, capture_output=True, check=True).stdout) / 1024


def against_polars(work: str, files: list[Path]) -> None:
    runners = {
        "edgewarden": lambda: edgewarden.detect("lorawan", files),
        "read": lambda: [pl.read_csv(file) for file in files],
        "read with times": lambda: [pl.read_csv(file, try_parse_dates=True) for file in files],
    }
    ours, *peers = race(runners, rounds=5).values()
    for name, peer in zip(list(runners)[1:], peers, strict=True):
        measured = f"{ours / peer:.1f}x: {spoken(ours)} against {spoken(peer)}"
        report(f"{work}, against Polars' {name}", "at most 1.6x", measured, ours <= 1.6 * peer)


def against_loads(work: str, path: Path, rounds: int = 7) -> None:
    runners = {
        "edgewarden": lambda: edgewarden.detect("lorawan", path),
        "json.loads": lambda: loads_loop(path),
    }
    report_race(work, race(runners, rounds), 1)


def scaling(work: str, once: Path, tenfold: Path) -> None:
    runners = {str(p): lambda p=p: edgewarden.detect("lorawan", p) for p in (once, tenfold)}
    short, long = race(runners, rounds=2).values()
    measured = f"{long / short:.1f}x: {spoken(short)} to {spoken(long)}"
    report(f"{work}, 10x the input: time", "at most 12x", measured, long <= 12 * short)
    small, large = peak_megabytes(once), peak_megabytes(tenfold)
    measured = f"{small:.0f} MB to {large:.0f} MB"
    report(f"{work}, 10x the input: peak memory", "not with rows", measured, large <= 1.5 * small)


def main() -> None:
    logs = data_folder() / "lorawan"
    days = sorted((logs / "loed").iterdir())
    against_polars(f"LoED CSV to incidents, {len(days)} days", days)

    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        events = gzip.decompress((logs / "chirpstack4/events.ndjson.gz").read_bytes())
        span = len(set(DATE.findall(events)))
        once, tenfold, third = (scratch / name for name in ("once", "tenfold", "version 3"))
        once.write_bytes(events)
        with tenfold.open("wb") as file:
            file.writelines(later(events, copy * span) for copy in range(COPIES))
        with third.open("wb") as file:
            for log in sorted(logs.glob("campusiot/d1d1*.ndjson.gz")):
                file.write(gzip.decompress(log.read_bytes()))
        against_loads("ChirpStack 4 JSON lines to incidents, 15 MB", once)
        against_loads("ChirpStack 4 JSON lines to incidents, 150 MB", tenfold, rounds=2)
        against_loads("ChirpStack 3 JSON lines to incidents, 60 MB", third, rounds=3)
        scaling("ChirpStack 4", once, tenfold)

        for name, copies in (("fortnight", 1), ("twenty weeks", COPIES)):
            (scratch / name).mkdir()
            for day in days:
                text = gzip.decompress(day.read_bytes())
                for copy in range(copies):
                    path = scratch / name / f"{copy} {day.stem}"
                    path.write_bytes(later(text, copy * len(days)))
        scaling("LoED", scratch / "fortnight", scratch / "twenty weeks")


if __name__ == "__main__":
    main()
