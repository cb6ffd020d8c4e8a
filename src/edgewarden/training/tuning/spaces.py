"""Each architecture's default settings, and the ranges that a search draws from.

The defaults are the best settings of the sleep paper (its Table 4). It publishes the LSTM's
ranges. For the other models it names the parameters, and the ranges here are ours.
"""

from collections.abc import Callable
from typing import Any

from optuna import Trial

PAPER_SETTINGS: dict[str, dict[str, Any]] = {
    "logistic": {
        "l1_ratio": 0.0,
        "solver": "lbfgs",
        "C": 965.9184849666412,
        "tol": 1.9148577409664156e-5,
        "class_weight": None,
    },
    "svm": {
        "kernel": "rbf",
        "C": 194.94884560528726,
        "gamma": 0.639323158597893,
        "class_weight": "balanced",
    },
    "knn": {"n_neighbors": 5, "weights": "distance", "metric": "cosine"},
    "tree": {
        "criterion": "gini",
        "splitter": "random",
        "max_depth": 40,
        "min_samples_split": 2,
        "min_samples_leaf": 2,
        "max_features": 1.0,
        "class_weight": None,
        "ccp_alpha": 0.0,
    },
    "forest": {
        "criterion": "log_loss",
        "n_estimators": 410,
        "max_depth": 29,
        "min_samples_split": 10,
        "min_samples_leaf": 7,
        "max_features": 0.8430774202347376,
        "bootstrap": True,
        "class_weight": "balanced",
        "ccp_alpha": 0.0,
    },
    "ann": {
        "n_hidden_layers": 2,
        "units_0": 1024,
        "units_1": 256,
        "activation": "relu",
        "use_bn": True,
        "dropout": 0.07816451844305984,
        "l2": 0.0018067201114756084,
        "optimizer": "nadam",
        "lr": 0.0024901124769445967,
        "lr_schedule": "cosine",
        "batch_size": 512,
        "epochs": 130,
    },
    "lstm": {
        "units_1": 128,
        "bidir_1": False,
        "drop_1": 0.372,
        "use_second": True,
        "units_2": 96,
        "bidir_2": False,
        "drop_2": 0.251,
        "dense_units": 256,
        "dense_drop": 0.021,
        "optimizer": "nadam",
        "lr": 0.0018,
        "batch_size": 64,
        "epochs": 120,
    },
}


def _class_weight(trial: Trial) -> None:
    trial.suggest_categorical("class_weight", [None, "balanced"])


def _logistic(trial: Trial) -> None:
    l1_ratio = trial.suggest_categorical("l1_ratio", [0.0, 1.0])
    if not l1_ratio:  # only saga can fit an L1 penalty
        trial.suggest_categorical("solver", ["lbfgs", "saga"])
    trial.suggest_float("C", 1e-3, 1e3, log=True)
    trial.suggest_float("tol", 1e-5, 1e-2, log=True)
    _class_weight(trial)


def _svm(trial: Trial) -> None:
    if trial.suggest_categorical("kernel", ["rbf", "linear", "poly"]) != "linear":
        trial.suggest_float("gamma", 1e-3, 10, log=True)
    trial.suggest_float("C", 1e-2, 1e3, log=True)
    _class_weight(trial)


def _knn(trial: Trial) -> None:
    trial.suggest_int("n_neighbors", 1, 50, log=True)
    trial.suggest_categorical("weights", ["uniform", "distance"])
    trial.suggest_categorical("metric", ["cosine", "euclidean", "manhattan"])


def _growth(trial: Trial) -> None:
    trial.suggest_categorical("criterion", ["gini", "log_loss"])
    trial.suggest_int("max_depth", 3, 50)
    trial.suggest_int("min_samples_split", 2, 20)
    trial.suggest_int("min_samples_leaf", 1, 20)
    trial.suggest_float("max_features", 0.2, 1.0)
    trial.suggest_categorical("ccp_alpha", [0.0, 1e-5, 1e-4, 1e-3])
    _class_weight(trial)


def _tree(trial: Trial) -> None:
    trial.suggest_categorical("splitter", ["best", "random"])
    _growth(trial)


def _forest(trial: Trial) -> None:
    trial.suggest_int("n_estimators", 50, 500, step=10)
    trial.suggest_categorical("bootstrap", [True, False])
    _growth(trial)


def _descent(trial: Trial) -> None:
    trial.suggest_categorical("optimizer", ["adam", "nadam", "rmsprop"])
    trial.suggest_float("lr", 1e-4, 1e-2, log=True)
    trial.suggest_categorical("batch_size", [64, 128, 256, 512])


def _ann(trial: Trial) -> None:
    for depth in range(trial.suggest_int("n_hidden_layers", 1, 4)):
        trial.suggest_categorical(f"units_{depth}", [32, 64, 128, 256, 512, 1024])
    trial.suggest_categorical("activation", ["relu", "elu", "tanh"])
    trial.suggest_categorical("use_bn", [True, False])
    trial.suggest_float("dropout", 0, 0.5)
    trial.suggest_float("l2", 1e-6, 1e-2, log=True)
    trial.suggest_categorical("lr_schedule", ["constant", "cosine"])
    trial.suggest_int("epochs", 30, 150, step=10)
    _descent(trial)


def _lstm(trial: Trial) -> None:
    for layer in (1, 2) if trial.suggest_categorical("use_second", [True, False]) else (1,):
        trial.suggest_categorical(f"units_{layer}", [32, 64, 96, 128, 192])
        trial.suggest_categorical(f"bidir_{layer}", [False, True])
        trial.suggest_float(f"drop_{layer}", 0, 0.5)
    if trial.suggest_categorical("dense_units", [0, 32, 64, 128, 256]):
        trial.suggest_float("dense_drop", 0, 0.5)
    trial.suggest_int("epochs", 30, 120)
    _descent(trial)


def _mlp(trial: Trial) -> None:
    """The user chose the shape, so this searches only how it is trained."""
    trial.suggest_float("learning_rate", 1e-3, 1e-1, log=True)
    trial.suggest_categorical("batch_rows", [None, 64, 256, 1024])
    trial.suggest_categorical("l2", [0.0, 1e-6, 1e-5, 1e-4, 1e-3])
    trial.suggest_float("cooling", 0.3, 1.0)
    _class_weight(trial)


_SPACES: dict[str, Callable[[Trial], None]] = {
    "logistic": _logistic,
    "svm": _svm,
    "knn": _knn,
    "tree": _tree,
    "forest": _forest,
    "ann": _ann,
    "lstm": _lstm,
}


def draw_settings(arch: str, trial: Trial) -> dict[str, Any]:
    _SPACES.get(arch, _mlp)(trial)
    return ({"solver": "saga"} if arch == "logistic" else {}) | trial.params
