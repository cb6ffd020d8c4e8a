"""The sleep paper's claims, judged on the study's results."""

from collections.abc import Iterator, Mapping

from edgewarden.studies.claims import Claim
from edgewarden.studies.sleep import published
from edgewarden.studies.sleep.experiments import Experiment, Results
from edgewarden.studies.sleep.tables import NAMES
from edgewarden.training.fitting import CLASSICAL_ARCHS, NEURAL_ARCHS

MARGIN = 0.02
RULE = (
    "The data is not the paper's, so one of its scores holds if ours is at most "
    f"{100 * MARGIN:.0f} points lower. A claim about a model that was left out is not tested."
)
SMALL_BYTES = 10_000  # the paper's two smallest models


def claims(results: Results) -> Iterator[Claim]:
    def accuracies(experiment: Experiment) -> dict[str, float]:
        return {arch: results.overall(experiment, arch).accuracy for arch in results.settings}

    random, temporal = accuracies("paper's split"), accuracies("temporal")
    bare = accuracies("temporal, no cumulative")
    lowest = min(test for test, _ in published.ACCURACY.values())
    yield _reach(f"Every model is {lowest:.0%} accurate on the random split", random, lowest)
    yield _leads("The forest is the most accurate on the random split", random, "forest")
    losses = {arch: random[arch] - temporal[arch] for arch in CLASSICAL_ARCHS}
    yield _most_lose("Most classical models lose accuracy under the temporal split", losses)
    networks = {arch: temporal[arch] for arch in NEURAL_ARCHS if arch in temporal}
    kept = min(published.TEMPORAL[arch][0] for arch in NEURAL_ARCHS)
    yield _reach(f"The ANN and the LSTM keep {kept:.0%} under the temporal split", networks, kept)
    losses = {arch: temporal[arch] - bare[arch] for arch in temporal}
    yield _most_lose("Most models lose accuracy without the cumulative counters", losses)
    yield _leads("The LSTM is the most accurate without the cumulative counters", bare, "lstm")
    lstm, kept = (
        {arch: bare[arch] for arch in bare if arch == "lstm"},
        published.TEMPORAL["lstm"][2],
    )
    yield _reach(f"The LSTM keeps {kept:.0%} without them", lstm, kept)
    yield _small_models(results)
    yield _carries_over(results, max(temporal, key=temporal.__getitem__))


def _reach(statement: str, accuracies: Mapping[str, float], target: float) -> Claim:
    if not accuracies:
        return Claim(statement, None, "")
    evidence = ", ".join(f"{NAMES[arch]} {value:.1%}" for arch, value in accuracies.items())
    return Claim(statement, min(accuracies.values()) >= target - MARGIN, evidence)


def _leads(statement: str, accuracies: Mapping[str, float], arch: str) -> Claim:
    if arch not in accuracies:
        return Claim(statement, None, "")
    rival = max((one for one in accuracies if one != arch), key=accuracies.__getitem__)
    evidence = f"{accuracies[arch]:.1%}; the best other is {NAMES[rival]}, {accuracies[rival]:.1%}"
    return Claim(statement, accuracies[arch] >= accuracies[rival], evidence)


def _most_lose(statement: str, losses: Mapping[str, float]) -> Claim:
    losers = sum(loss > MARGIN for loss in losses.values())
    evidence = f"{losers} of {len(losses)} lose more than {100 * MARGIN:.0f} points"
    return Claim(statement, 2 * losers > len(losses), evidence)


def _small_models(results: Results) -> Claim:
    sizes = {a: results.outcomes["paper's split", a][0].model_bytes for a in ("logistic", "tree")}
    return Claim(
        f"Logistic regression and the tree fit a mote, in {SMALL_BYTES // 1000} KB",
        max(sizes.values()) <= SMALL_BYTES,
        ", ".join(f"{NAMES[arch]} {size / 1000:,.1f} KB" for arch, size in sizes.items()),
    )


def _carries_over(results: Results, arch: str) -> Claim:
    statement = "The temporal split shows how a model will do on unseen data"
    if not results.models("unseen runs"):
        return Claim(statement, None, "")
    seen = results.overall("temporal", arch).macro_f1
    unseen = results.overall("unseen runs", arch).macro_f1
    evidence = (
        f"its best, {NAMES[arch]}, has a macro F1 of {seen:.2f}, and {unseen:.2f} on new runs"
    )
    return Claim(statement, unseen >= seen - MARGIN, evidence)
