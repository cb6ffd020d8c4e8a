"""Every command and API call on a small input, a large one, and ten times the large one.

The inputs are simulated with a seed that nothing was tuned on. Peers are in the other scripts.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import race, report, spoken

import edgewarden

SEED = 20_270_102
HOUR_S, DAY_S = 3600, 86_400
SIZES = {  # a file's name, then (devices, seconds) for each size
    "lorawan": ("log.csv", [(12, 2 * DAY_S), (100, 4 * DAY_S), (1000, 4 * DAY_S)]),
    "sleep": ("motes.log", [(8, HOUR_S / 2), (10, 3 * HOUR_S), (10, 30 * HOUR_S)]),
    "drone": ("sky.mp4", [(None, 2), (None, 6), (None, 60)]),
}
PHOTOS = (1, 100, 1000)


def command(*words: object, env: dict[str, str] | None = None) -> str:
    line = [sys.executable, "-m", "edgewarden", *map(str, words)]
    done = subprocess.run(
        line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=env
    )
    if done.returncode:
        sys.exit(done.stderr)
    return done.stderr


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def scaling(work: str, runs: list[Callable[[], object]]) -> None:
    runs[0]()  # compiles
    small, large, tenfold = (seconds(run) for run in runs)
    measured = f"{spoken(small)}, {spoken(large)}, {spoken(tenfold)}: {tenfold / large:.1f}x"
    report(work, "small, large, 10x large in at most 12x", measured, tenfold <= 12 * large)


def both_ways(verb: str, model: str, inputs: list[Path], *more: object) -> None:
    call = getattr(edgewarden, verb)
    scaling(f"`{verb} {model}`", [partial(command, verb, model, one, *more) for one in inputs])
    scaling(f'`edgewarden.{verb}("{model}")`', [partial(call, model, one) for one in inputs])


def simulated(folder: Path, detector: str) -> list[Path]:
    name, sizes = SIZES[detector]
    paths = [folder / f"{detector}{place}" / name for place in range(len(sizes))]
    runs = [
        partial(edgewarden.simulate, detector, path, devices=devices, duration_s=span, seed=SEED)
        for path, (devices, span) in zip(paths, sizes, strict=True)
    ]
    scaling(f'`edgewarden.simulate("{detector}")`', runs)
    megabytes = ", ".join(f"{path.stat().st_size / 1e6:.3g}" for path in paths)
    report(f"The {detector} inputs", "", f"{megabytes} MB")
    return paths


def photo_folders(folder: Path) -> list[Path]:
    from PIL import Image

    picture = Image.effect_mandelbrot((640, 480), (-2, -1, 1, 1), 50).convert("RGB")
    folders = [folder / f"photos{count}" for count in PHOTOS]
    for place, count in zip(folders, PHOTOS, strict=True):
        (place / "drone").mkdir(parents=True)
        for number in range(count):
            picture.rotate(number).save(place / "drone" / f"{number}.jpg")
    return folders


def starting(detector: str, small: Path, cache: Path) -> None:
    taken = race({"detect": partial(command, "detect", detector, small)}, rounds=3)["detect"]
    report(f"`detect {detector}`, a small file", "1.5 s", spoken(taken), taken < 1.5)
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    taken = seconds(partial(command, "detect", detector, small, env=fresh))
    report(f"`detect {detector}`, first run, compiling", "15 s", spoken(taken), taken < 15)
    shutil.rmtree(cache, ignore_errors=True)


def once(*words: object) -> None:
    shown = " ".join(word.name if isinstance(word, Path) else str(word) for word in words)
    report(f"`{shown}`", "", spoken(seconds(partial(command, *words))))


def main() -> None:
    taken = race({"help": partial(command, "--help")})["help"]
    report("`--help`", "0.3 s", spoken(taken), taken < 0.3)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for detector in SIZES:
            inputs = simulated(folder, detector)
            starting(detector, inputs[0], folder / "cache")
            both_ways("detect", detector, inputs, "--report", folder / "report.html")
            both_ways("evaluate", detector, inputs)
            records = photo_folders(folder) if detector == "drone" else inputs
            both_ways("predict", detector, records, "--json")
            if detector != "drone":
                both_ways("train", detector, inputs, "-o", folder / "model.ewm")
                once("export", detector, "--to", "c", "--int8", "-o", folder / "out")
            once("export", detector, "--to", "onnx", "-o", folder / "out")
            once("info", detector)
        fresh = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
        taken = seconds(partial(command, "demo", env=fresh))
        report("`demo`, first run, compiling", "60 s", spoken(taken), taken < 60)
        once("demo")


if __name__ == "__main__":
    main()
