"""An Optuna search, in this process alone or shared among workers through a database."""

import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import optuna
from optuna.exceptions import ExperimentalWarning, UpdateFinishedTrialError
from optuna.pruners import BasePruner, NopPruner
from optuna.samplers import BaseSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from edgewarden.errors import InputError
from edgewarden.progress import track
from edgewarden.training.tuning.storage import Database

Objective = Callable[[optuna.Trial], float]
Turn = Callable[[], AbstractContextManager[object]]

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
        turn: Turn = database.turn if database else nullcontext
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
                # A seed for each trial, so that workers and resumed searches draw no repeats.
                if not _run_next(study, objective, trials, turn, first, sampler, seed):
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


def _run_next(
    study: optuna.Study,
    objective: Objective,
    trials: int,
    turn: Turn,
    first: Mapping[str, Any] | None,
    sampler: Callable[[int], BaseSampler],
    seed: int,
) -> bool:
    """Run one trial, unless all that remain are in other workers' hands."""
    with ExitStack() as my_turn:
        my_turn.enter_context(turn())
        optuna.storages.fail_stale_trials(study)
        for other in study.get_trials(False, [TrialState.RUNNING]):
            # Its worker died in the middle of its turn, before there was a heartbeat to miss.
            if other.user_attrs.get("begun") != other.number:
                study.tell(other.number, state=TrialState.FAIL)
        begun = len(study.get_trials(False, (*_FINISHED, TrialState.RUNNING)))
        if begun >= trials:
            return False
        if first and not begun and not study.get_trials(False, [TrialState.WAITING]):
            study.enqueue_trial(dict(first))
        study.sampler = sampler((seed + len(study.get_trials(False))) % 2**32)

        def end_turn_and_run(trial: optuna.Trial) -> float:
            trial.set_user_attr("begun", trial.number)
            my_turn.close()
            return objective(trial)

        # A worker that was taken for dead finds its trial closed, and goes on to another.
        with suppress(UpdateFinishedTrialError):
            study.optimize(end_turn_and_run, n_trials=1)
    return True


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
