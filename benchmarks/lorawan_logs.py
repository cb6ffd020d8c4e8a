"""LoRaWAN logs to incidents: against the scripts that people write, and at ten times the size."""

import gzip
import json
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import data_folder, race, report, report_race, spoken
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import edgewarden

COPIES = 10
DATE = re.compile(rb"\d{4}-\d\d-\d\d(?=T)")
PEAK_MEMORY = """
import re, sys, edgewarden
edgewarden.detect("lorawan", sys.argv[1])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def paper_model() -> Pipeline:
    """The paper's student: RSSI, altitude and battery level into eight hidden units."""
    rows = np.random.default_rng(0).normal([-100, 200, 80], [12, 50, 15], (2000, 3))
    classes = np.where(rows[:, 0] > -70, 1, 2 * (rows[:, 2] < 50))
    network = MLPClassifier((8,), learning_rate_init=0.02, random_state=0)
    return make_pipeline(StandardScaler(), network).fit(rows, classes)


def pandas_script(files: list[Path], model: Pipeline) -> pd.DataFrame:
    """Classify each uplink, and call a device's alarms within an hour of each other an incident."""
    rows = pd.concat(pd.read_csv(file, dtype={"mtype": str}) for file in files)
    rows = rows[(rows.crc_status == 1) & rows.mtype.isin(["010", "100"])]
    rows = rows.assign(time=pd.to_datetime(rows.time, format="ISO8601"), altitude=200, battery=80)
    rows["threat"] = model.predict(rows[["rssi", "altitude", "battery"]].to_numpy(float))
    alarms = rows[rows.threat > 0].sort_values(["device_address", "time"])
    begins = ~(alarms.groupby("device_address").time.diff() < pd.Timedelta(hours=1))
    return alarms.groupby(begins.cumsum().to_numpy()).time.agg(["min", "max"])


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


def against_loads(work: str, path: Path, rounds: int = 7) -> None:
    runners = {
        "edgewarden": lambda: edgewarden.detect("lorawan", path),
        "json.loads": lambda: loads_loop(path),
    }
    report_race(work, race(runners, rounds), 2)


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
    days, model = sorted((logs / "loed").iterdir()), paper_model()
    for work, files in (("1 day", days[:1]), (f"{len(days)} days", days)):
        runners = {
            "edgewarden": lambda files=files: edgewarden.detect("lorawan", files),
            "pandas and scikit-learn": lambda files=files: pandas_script(files, model),
        }
        report_race(f"LoED CSV to incidents, {work}", race(runners, rounds=5), 2)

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
