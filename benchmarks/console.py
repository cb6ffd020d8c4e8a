"""The console's views on a large site, the cost of its history, and a city's report."""

import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import data_folder, race, report, spoken

from edgewarden.gateway.storage.history import FILE_NAME
from edgewarden.gateway.storage.store import FeedIncident, Store
from edgewarden.incidents import SEVERITIES, Chart, Incident

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from gateway_rig import Watch

DEVICES, GATEWAYS, INCIDENTS, OPEN_INCIDENTS = 100_000, 200, 20_000, 2_000
UPLINKS, PERIOD_S, DAYS = 36, 300, 30
HOUR_S, DAY_S = 3600, 86_400
IDLE_S = 11  # in which the gateway gives back the memory that it does not use


def eui(number: int) -> str:
    return f"70b3d5{number * 2_654_435_761 % 2**40:010x}"


def write_log(path: Path, now: float) -> None:
    rng, rows = np.random.default_rng(0), DEVICES * UPLINKS
    numbers = np.tile(np.arange(DEVICES), UPLINKS)
    link_db = rng.uniform(-10, 10, DEVICES)[numbers]
    columns = {
        "time": now - UPLINKS * PERIOD_S + np.arange(rows) * PERIOD_S / DEVICES,
        "device": pl.Series([eui(n) for n in range(DEVICES)]).gather(numbers),
        "name": pl.Series([f"meter {n}" for n in range(DEVICES)]).gather(numbers),
        "gateway": pl.Series([f"gateway-{n}" for n in range(GATEWAYS)]).gather(numbers % GATEWAYS),
        "fcnt": np.arange(rows) // DEVICES + 100,
        "frequency_hz": 867_100_000 + 200_000 * rng.integers(8, size=rows),
        "rssi_dbm": rng.normal(link_db - 105, 2).round(),
        "snr_db": rng.normal(link_db, 2).round(1),
        "battery_v": rng.uniform(3.3, 3.6, DEVICES).round(2)[numbers],
    }
    pl.DataFrame(columns).filter(rng.random(rows) > 0.05).write_parquet(path)


def add_incidents(folder: Path, now: float) -> None:
    def incident(number: int) -> Incident:
        start = now - DAY_S - 100 * number
        devices = tuple(eui(5 * number + more) for more in range(1 if number % 10 else 5))
        return Incident(
            id=f"{number:016x}",
            detector="lorawan",
            threat=("jamming", "silence", "frame_loss")[number % 3],
            scope="device",
            subject=devices[0],
            devices=devices,
            gateways=(f"gateway-{5 * number % GATEWAYS}",),
            names={devices[0]: f"meter {5 * number}"},
            start=start,
            raised=start + 600,
            end=None if number < OPEN_INCIDENTS else start + HOUR_S,
            severity=SEVERITIES[number % 7 % 3],
            score=0.9,
            evidence="It lost 32 of its last 40 frames; its usual loss is 5%. Check its antenna.",
            chart=Chart("Frames lost (%)", tuple(start + 60.0 * n for n in range(48)), (5.0,) * 48),
        )

    store = Store(folder)
    store.record(FeedIncident("lorawan", incident(number)) for number in range(INCIDENTS))
    store.database.close()


def fill_history(path: Path) -> None:
    """Repeat the fullest step of each series over the month before it."""
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        for (series,) in database.execute("SELECT DISTINCT series FROM blocks").fetchall():
            fullest = (
                "SELECT time FROM blocks WHERE series = ? GROUP BY 1 ORDER BY sum(length(block))"
            )
            [*_, (model,)] = database.execute(fullest, (series,))
            step_s = DAY_S if series == "links" else HOUR_S
            database.executemany(
                "INSERT OR IGNORE INTO blocks SELECT feed, series, time - ?, shard, block"
                " FROM blocks WHERE feed = 'lorawan' AND series = ? AND time = ?",
                ((back_s, series, model) for back_s in range(step_s, DAYS * DAY_S, step_s)),
            )


def views(now: float) -> dict[str, list[str]]:
    """The requests that each view makes, after the one for the header."""
    device, week = eui(5 * 40), f"since={now - 7 * DAY_S}"
    page = "limit=50&sort=-attention"
    return {
        "overview": [
            "devices?limit=0",
            "gateways?limit=5&sort=-attention",
            f"incidents?{week}&limit=200",
            "incidents?open=false&limit=4",
        ],
        "incidents, the last page": [f"incidents?offset={INCIDENTS - 50}"],
        "incidents, searched": ["incidents?text=meter+77&threat=jamming"],
        "an incident": [f"incidents/{40:016x}", f"devices/{device}"],
        "devices": [f"devices?{page}"],
        "devices, sorted, the last page": [
            f"devices?sort=-rssi_dbm&limit=50&offset={DEVICES - 50}"
        ],
        "devices, searched": [f"devices?search=meter+77&{page}"],
        "a device": [f"devices/{device}", f"incidents?device={device}&limit=100"],
        "gateways": [f"gateways?{page}"],
        "a gateway": [
            "gateways/gateway-0",
            "incidents?gateway=gateway-0&limit=100",
            f"devices?gateway=gateway-0&{page}",
        ],
    }


def large_site(folder: Path) -> None:
    write_log(log := folder / "uplinks.parquet", now := time.time())
    watch = Watch(folder, "lorawan", "webhook", "--warm", log).start()
    watch.stop()
    fill_history(history := watch.folder / FILE_NAME)
    cost = f"{history.stat().st_size / DEVICES / 1000:.1f} KB"
    report(f"History on disk, for each device over {DAYS} days", "", cost)
    try:
        watch.start()
        add_incidents(watch.folder, now)  # a start would close those that no detector holds

        def timed(paths: list[str]) -> float:
            began = time.perf_counter()
            for path in ("state?open=6&closed=0", *paths):
                watch.http.get(f"/api/{path}").raise_for_status()
            return time.perf_counter() - began

        for name, paths in views(now).items():
            time.sleep(IDLE_S)
            first_s, next_s = timed(paths), float(np.median([timed(paths) for _ in range(5)]))
            measured = f"{spoken(next_s)}; {spoken(first_s)} after an idle spell"
            report(f"View: {name}", "200 ms", measured, max(first_s, next_s) < 0.2)
        status = Path(f"/proc/{watch.process.pid}/status").read_text()
        peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1000
        report("The gateway's peak memory meanwhile", "500 MB", f"{peak_mb:.0f} MB", peak_mb < 500)
    finally:
        watch.kill()


def city_report(folder: Path) -> None:
    page, logs = folder / "report.html", data_folder() / "lorawan" / "loed"
    command = [sys.executable, "-m", "edgewarden", "detect", "lorawan", logs, "--report", page]
    [seconds] = race(
        {"": lambda: subprocess.run(command, check=True, capture_output=True)}, 3
    ).values()
    size_mb = page.stat().st_size / 1e6
    measured = f"{size_mb:.1f} MB in {spoken(seconds)}"
    report(
        "`detect --report` on LoED's 14 days", "5 MB, 3 s", measured, size_mb < 5 and seconds < 3
    )


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        city_report(Path(scratch))
        large_site(Path(scratch))
