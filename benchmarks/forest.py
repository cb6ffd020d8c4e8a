"""The sleep paper's forest of 410 trees, against scikit-learn, ONNX Runtime and TL2cgen.

The first run trains the forest and builds the peers' forms of it, which takes minutes. They are
kept under ~/.cache/edgewarden.
"""

import hashlib
import os
from collections.abc import Callable
from itertools import cycle
from pathlib import Path

import numpy as np
import onnxruntime
import tl2cgen
import treelite
from harness import data_folder, race, report, report_race
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

from edgewarden.detectors.sleep import paper
from edgewarden.detectors.sleep.readers.runs import read_runs
from edgewarden.detectors.sleep.records import CLASSES
from edgewarden.models.model import Model
from edgewarden.output import whole_file
from edgewarden.sources import Intake, find_sources
from edgewarden.studies.sleep.protocols import Corpus, random_plan
from edgewarden.training.classical import as_trees
from edgewarden.training.examples import Examples
from edgewarden.training.tuning.spaces import PAPER_SETTINGS

RUNS = ("a_udp_flood", "a_wormhole", "a_barrage")  # 58,000 records, as in the paper
SEED = 42
SINGLE_ROWS = 200
# At -O3 gcc needs five times as long for these half a million nodes.
TL2CGEN_OPTIONS = os.environ.get("TL2CGEN_OPTIONS", "-O1")


def cached(path: Path, write: Callable[[Path], object]) -> Path:
    if not path.exists():
        with whole_file(path) as draft:
            write(draft)
    return path


def trained_forest(train: Examples, cache: Path) -> RandomForestClassifier:
    forest = RandomForestClassifier(**PAPER_SETTINGS["forest"], random_state=SEED, n_jobs=-1)

    def grow(path: Path) -> None:
        states = [tree.tree_.__getstate__() for tree in forest.fit(train.x, train.y)]
        np.savez(path, **{f"{k} {key}": s[key] for k, s in enumerate(states) for key in s})

    with np.load(cached(cache / "forest.npz", grow)) as saved:
        # A forest of the right shape, whose trees are then replaced by the saved ones.
        forest.set_params(n_jobs=1).fit(train.x[: len(CLASSES)], np.arange(len(CLASSES)))
        for k, tree in enumerate(forest):
            tree_class, shape, keys = tree.tree_.__reduce__()
            tree.tree_ = tree_class(*shape)
            tree.tree_.__setstate__({key: saved[f"{k} {key}"][()] for key in keys})
    return forest


def onnx_runtime(forest: RandomForestClassifier, x: np.ndarray, cache: Path) -> Callable:
    def convert(path: Path) -> None:
        path.write_bytes(to_onnx(forest, x[:1], options={"zipmap": False}).SerializeToString())

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(cached(cache / "forest.onnx", convert), options)
    return lambda rows: session.run(["label"], {"X": rows})[0]


def compiled(forest: RandomForestClassifier, cache: Path, quantize: bool) -> Callable:
    def build(path: Path) -> None:
        params = {"parallel_comp": 41, "quantize": int(quantize)}
        model = treelite.sklearn.import_model(forest)
        tl2cgen.export_lib(model, "gcc", path, params, options=TL2CGEN_OPTIONS.split())

    library = cache / f"forest{'' if quantize else '-plain'}{TL2CGEN_OPTIONS}.so"
    predictor = tl2cgen.Predictor(cached(library, build), nthread=1)
    return lambda rows: predictor.predict(tl2cgen.DMatrix(rows))[:, 0].argmax(1)


def main() -> None:
    sources = find_sources([data_folder() / "sleep" / "cooja" / name for name in RUNS])
    corpus = Corpus(read_runs(sources, Intake(), labelled=True))
    plan = random_plan(corpus, SEED)
    train = corpus.examples(paper.FEATURES, np.union1d(plan.train, plan.validation))
    test = corpus.examples(paper.FEATURES, np.random.default_rng(SEED).permutation(plan.test))
    x = test.x
    key = hashlib.sha256(f"{train.digest()}{PAPER_SETTINGS['forest']}".encode()).hexdigest()
    cache = Path.home() / ".cache" / "edgewarden" / f"forest-{key[:12]}"

    forest = trained_forest(train, cache)
    trees = as_trees(forest.estimators_, forest.classes_, len(CLASSES))
    model = Model(
        detector="sleep", arch="forest", features=paper.FEATURES, classes=CLASSES, predictor=trees
    )
    runners = {
        "edgewarden": model.predict,
        "scikit-learn": forest.predict,
        "ONNX Runtime": onnx_runtime(forest, x, cache),
        "TL2cgen": compiled(forest, cache, quantize=False),
        "TL2cgen quantised": compiled(forest, cache, quantize=True),
    }
    expected = forest.predict(x)
    differing = {name: int((run(x) != expected).sum()) for name, run in runners.items()}
    del differing["scikit-learn"]
    report(
        f"Forest of 410 trees, labels that differ from scikit-learn's in {len(x):,} rows",
        "0",
        ", ".join(f"{name} {count}" for name, count in differing.items()),
        differing["edgewarden"] == 0,
    )

    accuracy = (model.predict(x) == test.y).mean()
    report("Forest of 410 trees, accuracy under the paper's random split", "", f"{accuracy:.4f}")

    def on_each(batches: list[np.ndarray], calls: int, rounds: int) -> dict[str, float]:
        """Each call gets the next batch, as a row seen again would find its path in the cache."""

        def feed(run: Callable) -> Callable[[], object]:
            queue = cycle(batches)
            return lambda: run(next(queue))

        return race({name: feed(run) for name, run in runners.items()}, rounds, calls)

    report_race(f"Forest of 410 trees, {len(x):,} rows in one call", on_each([x], 1, 5), 2)
    report_race("Forest of 410 trees, 100 rows", on_each(np.split(x[:14_000], 140), 20, 5), 2)
    report_race("Forest of 410 trees, one row", on_each(list(x[:, None]), SINGLE_ROWS, 3), 2)


if __name__ == "__main__":
    main()
