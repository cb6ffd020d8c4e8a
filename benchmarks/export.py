"""Exported C beside emlearn's and m2cgen's, on the emulated ATmega328P and Cortex-M3.

Every figure is a count, so it is the same on any machine. Each is for the smallest firmware that
asks for the class, built with the same flags; cycles and instructions are means over real rows.
"""

import tempfile
import warnings
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import emlearn
import m2cgen
import numpy as np
from harness import data_folder, report
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

import edgewarden
from edgewarden.detectors import plugin
from edgewarden.errors import InputError
from edgewarden.export.c.boards import ATMEGA328P, BOARDS, Board, image_size, run_trial
from edgewarden.export.c.compiler import Call, host_compiler, run_on_host
from edgewarden.models.dense import Dense
from edgewarden.models.model import Model
from edgewarden.models.quantized import fixed_point
from edgewarden.sources import Intake, find_sources
from edgewarden.training.classical import as_trees
from edgewarden.training.examples import Examples

TIMED_ROWS = 150
TREE_ROWS = 20_000
PAPER_FEATURES = ("rssi", "altitude", "battery_level")


@dataclass(frozen=True)
class Cost:
    flash: int
    ram: int
    ticks: float
    slowest: int

    def __str__(self) -> str:
        return f"{self.flash:,} B flash, {self.ram:,} B RAM, {self.ticks:,.0f}"


def cost(board: Board, call: Call) -> Cost | None:
    """None where it does not fit the board."""
    timed = Call(call.expression, call.prelude, call.arguments, call.rows[:TIMED_ROWS])
    try:
        size, trial = image_size(board, timed), run_trial(board, timed)
    except InputError:
        return None
    ram = size.static_ram_bytes + trial.stack_bytes
    return Cost(size.flash_bytes, ram, float(trial.ticks.mean()), int(trial.ticks.max()))


def differences(call: Call, labels: np.ndarray) -> int:
    answers = run_on_host(host_compiler() or ["cc"], call, np.dtype((np.float32, (1,))))
    return int((answers["label"] != labels).sum())


def ours(model: Model, folder: Path, x: np.ndarray, int8: bool = False) -> Call:
    edgewarden.export_model(model, folder, to="c", int8=int8, name="ours")
    if int8:
        x = fixed_point(x, edgewarden.load(folder / "ours_int8.ewm").predictor.input_scales)
    return Call("ours_predict(input)", '#include "ours.h"', ("-I", folder, folder / "ours.c"), x)


def emlearn_network(dense: Dense, x: np.ndarray) -> Call:
    """The same weights. emlearn exports no scaler, so that is the loop its user would write."""
    network = MLPClassifier()
    network.coefs_, network.intercepts_ = list(dense.weights), list(dense.biases)
    network.n_layers_, network.out_activation_ = len(dense.widths), "softmax"
    mean, factor = (", ".join(f"{v:.9e}f" for v in row) for row in (dense.mean, 1 / dense.scale))
    scaler = f"""
        static int scaled(const float *x) {{
            static const float mean[] = {{{mean}}}, factor[] = {{{factor}}};
            float z[{dense.inputs}];
            for (int i = 0; i < {dense.inputs}; i++) z[i] = (x[i] - mean[i]) * factor[i];
            return peer_predict(z, {dense.inputs});
        }}"""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):  # it builds under ./tmp
        code = emlearn.convert(network, method="loadable").save(name="peer")
    return Call("scaled(input)", code + scaler, ("-std=gnu99", "-I", emlearn.includedir, "-lm"), x)


def emlearn_trees(estimator: object, x: np.ndarray) -> Call:
    """In float: its default of int16 would need the features rescaled, and the trees retrained."""
    converted = emlearn.convert(estimator, method="inline", dtype="float")
    code = converted.save(name="peer", inference=["inline"])
    return Call(f"peer_predict(input, {x.shape[1]})", code, ("-std=gnu99", "-lm"), x)


def m2cgen_trees(estimator: object, x: np.ndarray, classes: int) -> Call:
    best_class = f"""
        static int peer(const float *x) {{
            double in[{x.shape[1]}], out[{classes}];
            int best = 0;
            for (int i = 0; i < {x.shape[1]}; i++) in[i] = x[i];
            score(in, out);
            for (int i = 1; i < {classes}; i++) if (out[i] > out[best]) best = i;
            return best;
        }}"""
    return Call("peer(input)", m2cgen.export_to_c(estimator) + best_class, ("-std=gnu99",), x)


def student(model: Model, x: np.ndarray, folder: Path) -> None:
    int8 = cost(ATMEGA328P, ours(model, folder / "int8", x, int8=True))
    report(
        "Student (8), int8, ATmega328P",
        "under 1,024 B flash, 64 B RAM, 5,000 cycles",
        f"{int8} cycles ({int8.slowest:,} at most)",
        int8.flash < 1024 and int8.ram < 64 and int8.slowest < 5000,
    )
    floats = cost(ATMEGA328P, ours(model, folder / "float", x))
    peer = cost(ATMEGA328P, emlearn_network(model.predictor, x))
    report(
        "Student (8), float, ATmega328P",
        "half of emlearn's flash and cycles",
        f"{floats} cycles; emlearn {peer}",
        2 * floats.flash <= peer.flash and 2 * floats.ticks <= peer.ticks,
    )


def trees(title: str, estimator: object, examples: Examples, folder: Path) -> None:
    classes = len(examples.classes)
    estimator.fit(examples.x[:TREE_ROWS], examples.y[:TREE_ROWS])
    predictor = as_trees(
        getattr(estimator, "estimators_", [estimator]), np.arange(classes), classes
    )
    names = {"features": examples.features, "classes": examples.classes}
    model = Model(detector="lorawan", arch="forest", predictor=predictor, **names)
    x = examples.x[TREE_ROWS:]
    calls = {
        "edgewarden": ours(model, folder, x),
        "emlearn": emlearn_trees(estimator, x),
        "m2cgen": m2cgen_trees(estimator, x, classes),
    }
    wrong = {name: differences(call, estimator.predict(x)) for name, call in calls.items()}
    counts = ", ".join(f"{name} {count}" for name, count in wrong.items())
    work = f"{title}: labels unlike scikit-learn's, of {len(x):,}"
    report(work, "0", counts, not wrong["edgewarden"])
    for board in BOARDS:
        costs = {name: cost(board, call) for name, call in calls.items()}
        own = costs["edgewarden"]
        report(
            f"{title}, {board.name} ({board.tick})",
            "no larger and no slower than either",
            "; ".join(f"{name} {one or 'does not fit'}" for name, one in costs.items()),
            all(own.flash <= one.flash and own.ticks <= one.ticks for one in costs.values() if one),
        )


def sleep(folder: Path) -> None:
    for form in ("int8", "float"):
        exported = edgewarden.export_model("sleep", folder / form, to="c", int8=form == "int8")
        for one in exported.footprints:
            report(
                f"Default sleep model with its features, {form}, {one.board}",
                "",
                f"{one.flash_bytes:,} B flash, {one.ram_bytes} B RAM, {one.ticks:,} {one.tick}",
            )


def main() -> None:
    warnings.simplefilter("ignore")  # the peers' own deprecations
    np.seterr(all="warn", under="ignore")  # importing emlearn makes every underflow an error
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        table, logs = folder / "attacked.csv", sorted((data_folder() / "lorawan/loed").iterdir())
        edgewarden.simulate("lorawan", table, base=logs[:3], recipe="paper", label_noise=0.03)
        model = edgewarden.train("lorawan", table, arch="mlp:8", features=PAPER_FEATURES)
        examples = plugin("lorawan").examples(model, find_sources(table), Intake())
        examples = examples.take(np.random.default_rng(0).permutation(len(examples)))
        student(model, examples.x, folder)
        for title, estimator in {
            "Tree of depth 4": DecisionTreeClassifier(max_depth=4),
            "Tree of depth 10": DecisionTreeClassifier(max_depth=10),
            "Forest of 5, depth 5": RandomForestClassifier(5, max_depth=5),
            "Forest of 10, depth 6": RandomForestClassifier(10, max_depth=6),
        }.items():
            trees(title, estimator.set_params(random_state=0), examples, folder / "trees")
        sleep(folder)


if __name__ == "__main__":
    main()
