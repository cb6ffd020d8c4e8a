"""An Optuna search, in this process alone or shared among workers through a database."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import optuna
from optuna.exceptions import ExperimentalWarning, UpdateFinishedTrialError
from optuna.pruners import BasePruner, NopPruner
from optuna.samplers import BaseSampler, TPESampler
from optuna.trial import FrozenTrial, Trial, TrialState

from edgewarden.errors import InputError
from edgewarden.progress import track
from edgewarden.training.tuning.storage import Database

Objective = Callable[[Trial], float]

POLL_S = 1.0  # while waiting for other workers' trials
_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)


def search(
    objective: Objective,
    *,
    name: str,
    trials: int,
    fingerprint: str,
    seed: int,
    storage: str | None = None,
    sampler: Callable[[int], BaseSampler] = lambda seed: TPESampler(seed=seed),
    pruner: BasePruner | None = None,
    first: Mapping[str, Any] | None = None,
) -> list[FrozenTrial]:
    """Maximise `objective`, trying `first` first. Returns the trials that ran to their end.

    `trials` counts those of all workers, past and present, and each worker waits for the last.
    `fingerprint` stands for everything that a score depends on, and must be the same for all.
    """
    if trials < 1:
        raise InputError(f"--tune must be at least 1, not {trials}.")
    with _quiet_optuna(), ExitStack() as stack:
        database = Database(storage) if storage else None
        turn = database.turn if database else nullcontext
        if database:
            stack.enter_context(database.in_use())
        with turn():
            study = optuna.create_study(
                study_name=f"{database.prefix}: {name}" if database else name,
                storage=database.storage if database else None,
                direction="maximize",
                pruner=pruner or NopPruner(),
                load_if_exists=True,
            )
            _join(study, fingerprint)
        for wanted in track(range(1, trials + 1), f"Tuning {name}"):
            while len(study.get_trials(False, _FINISHED)) < wanted:
                with ExitStack() as running:
                    with turn():
                        # A seed a trial, so that workers and resumed searches draw no repeats.
                        study.sampler = sampler((seed + len(study.get_trials(False))) % 2**32)
                        trial = _claim(study, trials, first)
                        if trial and database:
                            running.enter_context(database.heartbeat(trial))
                            trial.set_user_attr("beating", trial.number)
                    if trial:
                        _run(study, trial, objective)
                    else:
                        time.sleep(POLL_S)
        completed = study.get_trials(states=[TrialState.COMPLETE])
    if not completed:
        raise InputError(f"No trial of {name} ran to its end. Raise --tune.")
    return completed


def _join(study: optuna.Study, fingerprint: str) -> None:
    if study.user_attrs.get("fingerprint", fingerprint) != fingerprint:
        raise InputError(
            f'The search "{study.study_name}" in --storage began with different data or options, '
            "so its scores cannot be compared with this worker's.\n"
            "Use the same data, seed and options, or start another search: "
            "end the URL with ?search=NAME."
        )
    study.set_user_attr("fingerprint", fingerprint)


def _claim(study: optuna.Study, trials: int, first: Mapping[str, Any] | None) -> Trial | None:
    """A dead worker's trial or a new one, unless all that remain are in other workers' hands."""
    optuna.storages.fail_stale_trials(study)
    for other in study.get_trials(False, [TrialState.RUNNING]):
        # Its worker died in the middle of its turn, before there was a heartbeat to miss.
        if other.user_attrs.get("beating") != other.number:
            study.tell(other.number, state=TrialState.FAIL)
    begun = len(study.get_trials(False, (*_FINISHED, TrialState.RUNNING)))
    if begun >= trials:
        return None
    if first and not begun and not study.get_trials(False, [TrialState.WAITING]):
        study.enqueue_trial(dict(first))
    return study.ask()


def _run(study: optuna.Study, trial: Trial, objective: Objective) -> None:
    """A worker that was taken for dead finds its trial closed, and drops it."""
    with suppress(UpdateFinishedTrialError):
        try:
            value, state = objective(trial), TrialState.COMPLETE
        except optuna.TrialPruned:
            value, state = None, TrialState.PRUNED
        study.tell(trial, value, state, skip_if_finished=True)


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            warnings.filterwarnings("ignore", "Heartbeat of storage is supposed to be used with")
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
