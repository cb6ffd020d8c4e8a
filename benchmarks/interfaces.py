"""Every command and API call on a small input, a large one, and ten times the large one.

The inputs are simulated with a seed that nothing was tuned on. Peers and `watch` are in the other
scripts. What takes minutes in full is run once, in a short form. Arguments choose among `PARTS`.
"""

import os
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from harness import race, report, spoken
from PIL import Image
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import edgewarden

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from gateway_rig import Watch

SEED = 20_270_102
HOUR_S, DAY_S = 3600, 86_400
SIZES = {  # a file's name, then (devices, seconds) for each size
    "lorawan": ("log.csv", [(12, 2 * DAY_S), (100, 4 * DAY_S), (1000, 4 * DAY_S)]),
    "sleep": ("motes.log", [(8, HOUR_S / 2), (10, 3 * HOUR_S), (10, 30 * HOUR_S)]),
    "drone": ("sky.mp4", [(None, 2), (None, 6), (None, 60)]),
}
PHOTOS = (1, 100, 1000)
TABLE_ROWS = (300, 20_000, 200_000)
ARRAY_ROWS = (1, 100_000, 1_000_000)
TRAINING_PHOTOS, TRAINING_CLIPS = 20, 4  # the photos of each class; each clip is a scene
SMALL_TEACHER = "mobilenetv3_small_100"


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


def both_ways(verb: str, model: str | Path, inputs: list[Path], *more: object) -> None:
    call, name = getattr(edgewarden, verb), Path(model).name
    scaling(f"`{verb} {name}`", [partial(command, verb, model, one, *more) for one in inputs])
    scaling(f'`edgewarden.{verb}("{name}")`', [partial(call, model, one) for one in inputs])


def simulated(folder: Path, detector: str) -> list[Path]:
    name, sizes = SIZES[detector]
    paths = [folder / f"{detector}{place}" / name for place in range(len(sizes))]
    runs = [
        partial(edgewarden.simulate, detector, path, devices=devices, duration_s=span, seed=SEED)
        for path, (devices, span) in zip(paths, sizes, strict=True)
    ]
    scaling(f'`edgewarden.simulate("{detector}")`', runs)
    if detector == "lorawan":
        write_ten_sites(paths[1], paths[2])
    megabytes = ", ".join(f"{path.stat().st_size / 1e6:.3g}" for path in paths)
    report(f"The {detector} inputs", "", f"{megabytes} MB")
    return paths


def write_ten_sites(log: Path, tenfold: Path) -> None:
    """Exactly ten times the rows: a simulated fleet of ten times the devices sends 13 times."""
    rows = pl.read_csv(log, infer_schema=False)
    ids = pl.col("device", "gateway")
    sites = (rows.with_columns(ids.str.replace("^.", str(site))) for site in range(10))
    pl.concat(sites).sort(pl.col("time").cast(float), maintain_order=True).write_csv(tenfold)


def photo_folders(folder: Path) -> list[Path]:
    picture = Image.effect_mandelbrot((640, 480), (-2, -1, 1, 1), 50).convert("RGB")
    folders = [folder / f"photos{count}" for count in PHOTOS]
    for place, count in zip(folders, PHOTOS, strict=True):
        (place / "drone").mkdir(parents=True)
        for number in range(count):
            picture.rotate(number).save(place / "drone" / f"{number}.jpg")
    return folders


def starting(detector: str, small: Path, cache: Path) -> None:
    runners = {
        "detect": partial(command, "detect", detector, small),
        "imports": partial(subprocess.run, [sys.executable, "-c", "import numba, polars"]),
    }
    taken, imports = race(runners, rounds=5).values()
    measured = f"{taken / imports:.1f}x: {spoken(taken)} against {spoken(imports)}"
    work = f"`detect {detector}` on a small file, against importing Numba and Polars"
    report(work, "at most 2x", measured, taken <= 2 * imports)
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    taken = seconds(partial(command, "detect", detector, small, env=fresh))
    report(f"`detect {detector}`, first run, compiling", "8 s", spoken(taken), taken < 8)
    shutil.rmtree(cache, ignore_errors=True)


def once(*words: object) -> None:
    shown = " ".join(word.name if isinstance(word, Path) else str(word) for word in words)
    report(f"`{shown}`", "", spoken(seconds(partial(command, *words))))


def called_once(call: str, work: Callable[[], object]) -> None:
    report(f"`{call}`", "", spoken(race({call: work}, rounds=1)[call]))


def model_calls(detector: str, folder: Path) -> None:
    model = edgewarden.load(detector)
    called_once(f'edgewarden.load("{detector}")', partial(edgewarden.load, detector))
    called_once(f"edgewarden.save({detector})", partial(edgewarden.save, model, folder / "a.ewm"))
    to = "c" if model.features else "onnx"
    export = partial(edgewarden.export_model, model, folder / "out", to=to)
    called_once(f'edgewarden.export_model({detector}, to="{to}")', export)
    if model.features:
        random, width = np.random.default_rng(SEED), len(model.features)
        arrays = [random.random((rows, width), np.float32) for rows in ARRAY_ROWS]
        for method in (model.predict, model.scores):
            scaling(f"`Model.{method.__name__}`, {detector}", [partial(method, x) for x in arrays])


def searches(detector: str, log: Path, folder: Path) -> None:
    train = ("train", detector, log, "-o", folder / "model.ewm")
    once(*train, "--budget", "8KB", "--epochs", 1)
    once(*train, "--arch", "tree", "--tune", 2)
    if detector == "lorawan":  # labelled logs need the paper's altitude and battery
        edgewarden.simulate(detector, log := folder / "paper.csv", recipe="paper", seed=SEED)
    once("study", detector, log, "--quick", "--epochs", 1, "-o", folder / "study")


def drone_training(folder: Path) -> None:
    photos, clips = folder / "classes", folder / "clips"
    random = np.random.default_rng(SEED)
    for channel, name in enumerate(("airplane", "bird", "drone")):
        (photos / name).mkdir(parents=True)
        for number in range(TRAINING_PHOTOS):
            coarse = random.integers(0, 160, (6, 8, 3), np.uint8)  # so that no two are alike
            coarse[..., channel] += 90
            picture = Image.fromarray(coarse).resize((640, 480), Image.Resampling.BICUBIC)
            picture.save(photos / name / f"{number}.jpg")
    for number in range(TRAINING_CLIPS):
        edgewarden.simulate("drone", clips / f"{number}.mp4", duration_s=4, seed=SEED + number)
    scenes = "".join(f"{number}.mp4,{number}\n" for number in range(TRAINING_CLIPS))
    (clips / "scenes.csv").write_text(f"file,scene\n{scenes}")
    short = ("--epochs", 1, "--teacher", SMALL_TEACHER)
    once("train", "drone", photos, *short, "-o", folder / "model.ewm")
    once("train", "drone", clips, "--epochs", 1, "-o", folder / "model.ewm")
    once("study", "drone", photos, "--quick", *short, "-o", folder / "study")


def detector_calls(detector: str, folder: Path) -> None:
    inputs = simulated(folder, detector)
    starting(detector, inputs[0], folder / "cache")
    both_ways("detect", detector, inputs, "--report", folder / "report.html")
    both_ways("evaluate", detector, inputs)
    records = photo_folders(folder) if detector == "drone" else inputs
    both_ways("predict", detector, records, "--json")
    once("simulate", detector, "-o", folder / "simulated" / inputs[0].name)
    if detector == "drone":
        regions = ("--zone", "0,0,1,0.8", "--mask", "0,0,0.1,0.1", "--snapshots", folder / "shots")
        once("detect", detector, inputs[1], *regions)
    else:
        searches(detector, inputs[1], folder)
        both_ways("train", detector, inputs, "-o", folder / "model.ewm")
        once("export", detector, "--to", "c", "--int8", "-o", folder / "out")
    once("export", detector, "--to", "onnx", "-o", folder / "out")
    once("info", detector)
    model_calls(detector, folder)


def labelled_table(rows: int) -> pl.DataFrame:
    x, y = make_classification(rows, 16, n_informative=8, n_classes=4, random_state=SEED)
    protocol = np.random.default_rng(SEED).choice(["tcp", "udp", "icmp"], rows)
    return pl.DataFrame(x).with_columns(protocol=protocol, node=np.arange(rows) % 97, label=y)


def table_calls(folder: Path) -> None:
    tables, model = [labelled_table(rows) for rows in TABLE_ROWS], folder / "table.ewm"
    files = [folder / f"rows{len(table)}.csv" for table in tables]
    for table, file in zip(tables, files, strict=True):
        table.write_csv(file)
    both_ways("train", "table", files, "-o", model)
    both_ways("evaluate", model, files)
    both_ways("predict", model, files, "--json")
    once("train", "table", files[1], "--budget", "2KB", "-o", model)
    once("export", model, "--data", files[1], "-o", folder / "out")
    parts = [(table[:, :16].to_numpy(), table["label"].to_numpy()) for table in tables]
    student = edgewarden.StudentClassifier(random_state=0)
    scaling("`StudentClassifier.fit`", [partial(student.fit, *part) for part in parts])
    scaling("`StudentClassifier.predict`", [partial(student.predict, x) for x, _ in parts])
    forest = RandomForestClassifier(10, max_depth=8, random_state=0).fit(*parts[1])
    export = partial(edgewarden.export_model, forest, folder / "forest")
    scaling("`edgewarden.export_model(forest)`", [partial(export, data=x) for x, _ in parts])


def operator_calls(folder: Path) -> None:
    """A table of names, and `backup` beside a gateway that has learned each log."""
    logs, runs = simulated(folder, "lorawan"), defaultdict(list)
    with ExitStack() as gateways:
        for log in logs:
            names, feed = log.with_name("names.csv"), log.with_name("live.ndjson")
            ids = pl.read_csv(log, columns="device", infer_schema=False).unique().drop_nulls()
            ids.select(id="device", name="Meter " + pl.col("device"), tags=pl.lit("a")).write_csv(
                names
            )
            feed.touch()
            watch = Watch(log.parent, "lorawan", feed, "--warm", log).start(healthy=False)
            gateways.callback(watch.stop)
            runs["`detect --names`"].append(("detect", "lorawan", log, "--names", names))
            runs["`backup`"].append(("backup", watch.folder, "-o", log.with_name("backup.tar.gz")))
        for work, lines in runs.items():
            scaling(work, [partial(command, *words) for words in lines])


def command_line(folder: Path) -> None:
    taken = race({"help": partial(command, "--help")})["help"]
    report("`--help`", "0.3 s", spoken(taken), taken < 0.3)
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    taken = seconds(partial(command, "demo", env=fresh))
    report("`demo`, first run, compiling", "60 s", spoken(taken), taken < 60)
    once("demo")


PARTS = {
    **{detector: partial(detector_calls, detector) for detector in SIZES},
    "drone-training": drone_training,
    "table": table_calls,
    "operator": operator_calls,
    "demo": command_line,
}


def main() -> None:
    for part in sys.argv[1:] or PARTS:
        with TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch))


if __name__ == "__main__":
    main()
