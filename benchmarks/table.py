"""WSN-DS with nodes held out: size against scikit-learn with emlearn, and time against its MLP."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from export import cost, emlearn_trees, ours
from harness import data_folder, race, report, report_race
from sklearn.metrics import f1_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import edgewarden
from edgewarden.export.c.boards import ATMEGA328P

LABEL, NODE = "Attack_type", "id"
EQUAL_F1 = 0.005
EPOCHS = (4, 8, 16, 32, 64, 100, 140, 200)
Part = tuple[np.ndarray, np.ndarray]


def macro_f1(estimator: object, part: Part) -> float:
    return f1_score(part[1], estimator.predict(part[0]), average="macro")


def flash(model: edgewarden.Model, train: Part, test: Part, folder: Path) -> None:
    """The peer is the smallest of scikit-learn's trees that reaches our score on the test part."""
    score = edgewarden.evaluate(model, *test).macro_f1
    size = cost(ATMEGA328P, ours(model, folder, test[0])).flash
    measured = f"{score:.3f} in {size:,} B, by a {model.arch}"
    report("WSN-DS, ATmega328P", "macro F1 0.94 in 2 KB", measured, score >= 0.94 and size < 2048)
    for limit, values in (("max_depth", range(2, 16)), ("max_leaf_nodes", range(4, 200, 2))):
        trees = (DecisionTreeClassifier(**{limit: n}, random_state=0).fit(*train) for n in values)
        tree = next((one for one in trees if macro_f1(one, test) >= score - EQUAL_F1), None)
        peer = tree and cost(ATMEGA328P, emlearn_trees(tree, test[0]))
        measured = f"{size:,} B against {peer.flash:,} B" if peer else "no such tree reaches it"
        met = not peer or 2 * size <= peer.flash
        report(f"Flash at equal macro F1, against emlearn by {limit}", "half", measured, met)


def fitting(train: Part, test: Part) -> None:
    def student(epochs: int = 100) -> object:
        return edgewarden.StudentClassifier(epochs=epochs, random_state=0).fit(*train)

    def mlp(epochs: int = 200) -> object:
        network = MLPClassifier((32,), max_iter=epochs, random_state=0)
        return make_pipeline(StandardScaler(), network).fit(*train)

    scores = macro_f1(student(), test), macro_f1(mlp(), test)
    work = "StudentClassifier.fit, each to its own stop (macro F1 {:.3f} and {:.3f})"
    report_race(work.format(*scores), race({"edgewarden": student, "MLPClassifier": mlp}, 1), 5)
    goal = min(scores) - EQUAL_F1
    few, their_few = (
        next(n for n in EPOCHS if macro_f1(fit(n), test) >= goal) for fit in (student, mlp)
    )
    least = {"edgewarden": lambda: student(few), "MLPClassifier": lambda: mlp(their_few)}
    work = f"StudentClassifier.fit, to macro F1 {goal:.3f} ({few} and {their_few} epochs)"
    report_race(work, race(least, 2), 5)


def main() -> None:
    warnings.simplefilter("ignore")  # the peers' own deprecations, and MLPs stopped early
    np.seterr(all="warn", under="ignore")  # importing emlearn makes every underflow an error
    table = pl.read_parquet(data_folder() / "tables/wsn_ds_fifth.parquet")
    held = pl.col(NODE).is_in(table[NODE].unique().sort().sample(fraction=0.25, seed=0).implode())
    rows = table.filter(~held), table.filter(held)
    intake = edgewarden.Intake(columns={"label": LABEL, "group": NODE})
    model = edgewarden.train("table", rows[0], budget="2KB", intake=intake)
    train, test = ((model.finite_rows(part), part[LABEL].to_numpy().astype(str)) for part in rows)
    with tempfile.TemporaryDirectory() as folder:
        flash(model, train, test, Path(folder))
    with threadpool_limits(1):
        fitting(train, test)


if __name__ == "__main__":
    main()
