"""From a Powertrace log to incidents, against a loop that only splits lines and converts them."""

import gzip
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import data_folder, race, report, report_race, spoken

import edgewarden
from edgewarden.detectors.sleep import start
from edgewarden.detectors.sleep.readers.logs import LogReader
from edgewarden.sources import Intake

TARGET = 2
LIVE_LINES = 2_000


def split_and_convert(path: Path) -> int:
    """Keeps nothing, checks nothing and detects nothing."""
    count = 0
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as log:
        for line in log:
            if " P " in line:
                prefix, clock, _, _, *fields = line.split()
                time_us, mote, _ = prefix.split(":")
                count += len([int(time_us), int(mote), int(clock), *map(int, fields[:13])])
    return count


def compare(what: str, path: Path, rounds: int) -> None:
    model = edgewarden.load("sleep")
    runners = {
        "edgewarden": partial(edgewarden.detect, model, path),
        "the loop": partial(split_and_convert, path),
    }
    reports = len(edgewarden.predict(model, path))
    work = f"sleep log to incidents, {what} ({reports:,} reports)"
    report_race(work, race(runners, rounds), TARGET)


def time_live(path: Path) -> None:
    lines = path.read_bytes().splitlines(keepends=True)[:LIVE_LINES]
    reader, detector = LogReader(), start(edgewarden.load("sleep"), Intake())
    began = time.perf_counter()
    for line in lines:
        detector.feed(reader.read([line]).records)
    each = spoken((time.perf_counter() - began) / len(lines))
    report("sleep log to incidents, one line at a time", "measured", f"{each} a line")


def main() -> None:
    cooja = data_folder() / "sleep/cooja"
    with TemporaryDirectory() as scratch:
        for run in ("b16_flood_12", "a_udp_flood"):
            plain = Path(scratch, f"{run}.log")
            plain.write_bytes(gzip.decompress((cooja / run / "mote.log.gz").read_bytes()))
            compare(f"COOJA {run}", plain, 15)
        compare("COOJA a_udp_flood, gzip", cooja / "a_udp_flood/mote.log.gz", 15)
        for hours in (4, 40):
            simulated = Path(scratch, f"{hours}h.log")
            edgewarden.simulate("sleep", simulated, devices=40, duration_s=hours * 3_600.0)
            compare(f"{hours} simulated hours", simulated, 3)
        time_live(plain)


if __name__ == "__main__":
    main()
